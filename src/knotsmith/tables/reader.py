"""From a file to a `DataTable`."""

from collections.abc import Collection
from pathlib import Path

import pandas as pd

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.tables.column import Column, Origin
from knotsmith.tables.formats.text import read_text
from knotsmith.tables.formats.workbook import read_workbook
from knotsmith.tables.layout import ReadRequest, too_many_cells
from knotsmith.tables.table import DataTable
from knotsmith.tables.trimming import Body, trimmed

MAX_BYTES = 4 * 2**30
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def read_table(
    path: StrPath,
    *,
    expected: Collection[str] = (),
    verbatim: Collection[str] = (),
    numbered: bool = False,
    every_row: bool = False,
    spelling: Spelling = UNSTATED,
) -> DataTable:
    """Read a text table or a workbook. A file that can be read in two ways is refused, unless `spelling` settles it.

    - `expected` lists column names that the caller needs, and helps to find the header.
    - Columns in `verbatim` stay text even if they look like numbers, so `007` keeps its zeros.
    - With `numbered`, a name such as `3` that no column has means the third column. It is for names that users type.
    - With `every_row`, a row that could be data is kept, even if it looks like units, totals or a comment.
    """
    source = str(path)
    request = ReadRequest(
        source=source, expected=expected, verbatim=verbatim, numbered=numbered, every_row=every_row, spelling=spelling
    )
    body = trimmed(_read(Path(path), request), every_row=every_row)
    layout = body.layout
    if not len(body.rows):
        raise InputError(f"{source} has no rows of data. Check the export.")
    origin = Origin(source, body.rows, body.separator, spelling, layout.notes)
    columns = {}
    for place, cells in enumerate(body.columns):
        if name := layout.names.by_place.get(place):
            columns[name] = Column(name, place, cells, origin)
        elif (filled := pd.notna(cells)).any():
            if place >= len(layout.header or ()):
                raise too_many_cells(source, body.rows[filled.argmax()])
            layout.notes.append(f"Column {place + 1} has no name, and was left out.")
    return DataTable(origin, layout.names, columns)


def _read(path: Path, request: ReadRequest) -> Body:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB. Give a sample of its rows.")
        return (read_workbook if path.suffix.lower() in _WORKBOOKS else read_text)(path, request)
    except OSError as error:
        raise InputError(f"Cannot open the table {path}: {error.strerror}. Check the path.") from error
