"""Excel and OpenDocument workbooks. A cell that holds a number keeps that number, and never passes through text."""

import io
from datetime import date, datetime, time, timedelta
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from knotsmith.core.errors import InputError, require_choice
from knotsmith.tables.cells import cell_text, tidy
from knotsmith.tables.layout import HEAD_ROWS, ReadRequest, find_layout
from knotsmith.tables.trimming import Body, categories

_HEAD_CELLS = 100_000


def read_workbook(path: Path, request: ReadRequest) -> Body:
    notes: list[str] = []
    try:
        rows = _sheet_rows(CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes())), request, notes)
    except CalamineError as error:
        raise InputError(
            f"Cannot read the workbook {request.source} ({error}). Save it again, or export it as CSV."
        ) from error

    def as_text(row: list[Any]) -> list[str]:
        return ["" if cell is None else tidy(cell_text(cell)) for cell in map(_plain, row)]

    head = min(max(_HEAD_CELLS // len(rows[0]), 12), HEAD_ROWS) if rows and rows[0] else 0
    layout = find_layout([as_text(row) for row in rows[:head]], request)
    layout.notes[:0] = notes
    kept = [
        n
        for n, row in enumerate(rows[layout.first_row :], layout.first_row)
        if not (isinstance(row[0], str) and layout.shape.is_comment(as_text(row), every_row=request.every_row))
    ]
    columns = [_column(cells) for cells in zip_longest(*(rows[n] for n in kept))]
    body = Body(layout, "", columns, np.array(kept) + 1)
    return body.take(body.filled_cells() > 0)


def _sheet_rows(book: CalamineWorkbook, request: ReadRequest, notes: list[str]) -> list[list[Any]]:
    """The rows of the chosen sheet, from its cell A1."""
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if (asked := request.spelling.sheet) is not None:
        names = {sheet.name.casefold(): sheet.name for sheet in sheets}
        wanted = [names.get(asked.casefold(), asked)]
        require_choice("sheet", wanted[0], list(names.values()))
    else:
        wanted = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    loaded = [book.get_sheet_by_name(name, load_merged_cells=False) for name in wanted]
    filled = [sheet for sheet in loaded if sheet.height]
    if not filled:
        raise InputError(f"{request.source} has no visible sheet with cells in it. Choose a sheet with --sheet.")
    largest = max(filled, key=lambda sheet: sheet.height * sheet.width)
    if asked is None and (len(filled) > 1 or len(wanted) < len(sheets)):
        notes.append(f"Read the largest visible sheet, {largest.name!r}. To read another, give --sheet.")
    return largest.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)


def _plain(cell: Any) -> float | str | None:
    """A number, text, or None for a gap. Dates and times become ISO text, which has one reading."""
    if cell is None or type(cell) in (float, int):
        return cell
    if isinstance(cell, CellError):
        return None if cell.value == "#N/A" else cell.value if cell.value.startswith("#") else "#ERROR!"
    if isinstance(cell, timedelta):
        return cell / timedelta(days=1)
    if type(cell) is date:
        cell = datetime.combine(cell, time())
    return str(cell) if str(cell).strip() else None


def _column(cells: tuple[Any, ...]) -> Any:
    if set(map(type, cells)) <= {float, int, type(None)}:
        return np.array(cells, dtype=np.float64)
    return categories(np.array([_plain(cell) for cell in cells], dtype=object))
