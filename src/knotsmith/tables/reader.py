"""From a file to a `DataTable`."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from knotsmith.core.errors import InputError, require_choice
from knotsmith.core.files import StrPath
from knotsmith.tables.cells import name_key
from knotsmith.tables.layout import COMMENT, Layout, find_layout
from knotsmith.tables.table import DataTable

MAX_BYTES = 4 * 2**30
MAX_COLUMNS = 10_000
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_NOT_NUMBERS = ["", "NA", "N/A", "n/a", "NaN", "nan", "?"]


def read_table(
    path: StrPath, *, expected: Collection[str] = (), verbatim: Collection[str] = (), decimal: str | None = None
) -> DataTable:
    """Read a delimited text file or a workbook.

    `expected` lists column names that the caller needs, and helps to find the header. Columns in `verbatim` stay
    text even if they look like numbers, so `007` keeps its zeros. `decimal` is `"."` or `","`; without it the cells
    decide, and a file that they leave in doubt is refused.
    """
    source, notes = str(path), list[str]()
    if decimal is not None:
        require_choice("decimal mark", decimal, (".", ","))
    text = _load(Path(path), notes)
    layout = find_layout(text, source, expected, decimal)
    if layout.width > MAX_COLUMNS:
        raise InputError(f"{source} has {layout.width:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer.")
    notes += layout.notes
    body = text.split("\n", layout.first_line)[-1].encode()
    del text
    cells = _data_rows(_parse(body, layout, source, set(map(name_key, verbatim))), notes)
    return DataTable(source, _name_columns(cells, layout, source, notes), layout.decimal, bool(layout.header), notes)


def _load(path: Path, notes: list[str]) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GiB. Give a sample of its rows.")
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open the table {path}: {error.strerror}. Check the path.") from error
    if path.suffix.lower() in _WORKBOOKS:
        return _largest_sheet(data, path, notes)
    readings = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=np.inf)
    decoded = max(readings, key=lambda reading: reading.encoding == "utf_8", default=None)  # Valid UTF-8 is UTF-8.
    if decoded is None or (decoded.encoding != "utf_16" and data.count(0, 0, 1000) > 2):
        raise InputError(f"{path} is not a text table. Save it as CSV in UTF-8, or as an .xlsx workbook.")
    return str(decoded).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")


def _largest_sheet(data: bytes, path: Path, notes: list[str]) -> str:
    from python_calamine import CalamineError

    try:
        sheets = pd.read_excel(io.BytesIO(data), None, header=None, dtype=str, na_filter=False, engine="calamine")
    except (CalamineError, ValueError) as error:
        raise InputError(f"Cannot read the workbook {path} ({error}). Save it again, or export it as CSV.") from error
    name = max(sheets, key=lambda name: sheets[name].size)
    if sum(sheet.size > 0 for sheet in sheets.values()) > 1:
        notes.append(f"Read the largest sheet, {name!r}.")
    return sheets[name].to_csv(sep="\t", header=False, index=False, lineterminator="\n")


def _parse(body: bytes, layout: Layout, source: str, verbatim: set[str]) -> pd.DataFrame:
    """Columns of plain numbers come as numbers, at the C parser's speed; the rest as categories of their text."""

    def parse(**options: Any) -> pd.DataFrame:
        return pd.read_csv(
            io.BytesIO(body),
            decimal=layout.decimal,
            sep=r"\s+" if layout.separator == " " else layout.separator,
            header=None,
            names=range(layout.width),
            index_col=False,
            skip_blank_lines=False,  # Blank rows keep their place, so that row numbers stay those of the file.
            skipinitialspace=True,
            keep_default_na=False,
            **options,
        )

    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            # The first column keeps its markers as text, which tells a row of missing values from a blank row.
            cells = parse(na_values={c: _NOT_NUMBERS if c else [""] for c in range(layout.width)})
            asked = {c for c, name in enumerate(layout.header or ()) if name_key(name) in verbatim}
            if textual := [c for c in cells if c in asked or cells[c].dtype.kind not in "if"]:
                cells[textual] = parse(dtype=dict.fromkeys(textual, object), na_values=[""])[textual].astype("category")
    except pd.errors.ParserError as error:
        if found := re.search(r"line (\d+), saw", str(error)):
            raise _overlong(source, layout.first_row + int(found[1])) from error
        row = re.search(r"row (\d+)", str(error))
        where = f", row {layout.first_row + int(row[1]) + 1}" if row else ""
        raise InputError(f"{source}{where}: a quotation mark is never closed. Close it, or remove it.") from error
    cells.index = pd.RangeIndex(len(cells)) + layout.first_row + 1
    return cells


def _data_rows(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Without blank rows, comments and a closing row of totals."""
    keep = cells.notna().any(axis=1)
    if cells[0].dtype == "category":
        first = cells[0].astype(object)
        keep &= ~(cells[0].str.match(COMMENT, na=False) & cells.iloc[:, -1].isna())
        last = keep[::-1].idxmax()
        if re.fullmatch(r"(?i)(grand )?(totals?|sum|average|mean):?", str(first[last]).strip()) and (
            (first == first[last]).sum() == 1
        ):
            keep[last] = False
            notes.append(f"Row {last} was skipped as a row of totals.")
    return cells if keep.all() else cells[keep]


def _name_columns(cells: pd.DataFrame, layout: Layout, source: str, notes: list[str]) -> pd.DataFrame:
    if cells.empty:
        raise InputError(f"{source} has no rows of data. Check the export.")
    filled = [c for c in cells if cells[c].notna().any()]
    if layout.header is None:
        return cells[filled].set_axis([f"column {n + 1}" for n in range(len(filled))], axis=1)
    names = {c: name for c, name in enumerate(layout.header) if name}
    for c in filled:
        if c >= len(layout.header):
            raise _overlong(source, cells[c].first_valid_index())
        if c not in names:
            notes.append(f"Column {c + 1} has no name, and was left out.")
    name, count = Counter(names.values()).most_common(1)[0]
    if count > 1:
        raise InputError(f"{source} has {count} columns named {name!r}. Give each column its own name.")
    return cells[list(names)].set_axis(list(names.values()), axis=1)


def _overlong(source: str, row: int) -> InputError:
    return InputError(
        f"{source}, row {row}: more cells than the table has columns. "
        "Look for a decimal comma, or a separator inside a cell, and put that cell in quotes."
    )
