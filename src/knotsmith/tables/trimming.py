"""A table's rows of data, and dropping those among them that are not data: repeated names, totals and footnotes."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Ints
from knotsmith.tables.cells import cell_text, quantity, tidy
from knotsmith.tables.layout import Layout
from knotsmith.tables.shape import Row, is_word

_SUMMARY = re.compile(r"(?i)(?P<sum>(grand )?totals?|sum):?|(average|mean):?")
_MAX_CLOSING_ROWS = 10


@dataclass(frozen=True, eq=False)
class Body:
    layout: Layout
    separator: str  # empty for a workbook
    columns: list[np.ndarray | pd.Categorical]  # by their place in the file; see `Column.cells`
    rows: Ints  # the file's row numbers, from 1

    def take(self, keep: np.ndarray) -> "Body":
        if keep.all():
            return self
        columns = [column[keep] for column in self.columns]
        # A dropped row's cells must not count when the column is judged.
        columns = [c.remove_unused_categories() if isinstance(c, pd.Categorical) else c for c in columns]
        return replace(self, columns=columns, rows=self.rows[keep])

    def filled_cells(self) -> Ints:
        """How many cells of each row are not empty."""
        counts = np.zeros(len(self.rows), dtype=np.int64)
        for column in self.columns:
            counts += pd.notna(column)
        return counts

    def row(self, index: int) -> Row:
        return ["" if pd.isna(cell := column[index]) else tidy(cell_text(cell)) for column in self.columns]

    def footnotes(self) -> np.ndarray:
        """Which rows are closing lines of text: below a blank row, and without a number where numbers belong."""
        shape, notes = self.layout.shape, np.zeros(len(self.rows), dtype=bool)
        filled = np.flatnonzero(self.filled_cells())[-_MAX_CLOSING_ROWS - 1 :].tolist()
        for above, index in zip(filled[-2::-1], filled[::-1], strict=False):
            row = self.row(index)
            is_text = shape.words(row) > shape.values(row) if shape.spaced else is_word(row[0]) and not any(row[1:])
            if not is_text or len(row) < 2:
                break
            if self.rows[index] - self.rows[above] > 1:
                notes[index:] = True
        return notes


def categories(cells: np.ndarray) -> pd.Categorical:
    """In order of appearance, since sorting a million different texts would take longer than reading them."""
    codes, distinct = pd.factorize(cells)
    return pd.Categorical.from_codes(codes, pd.Index(distinct, dtype=object), validate=False)


def trimmed(body: Body, *, every_row: bool) -> Body:
    notes = body.layout.notes
    if (repeats := _repeated_headers(body)).any():
        notes.append(f"Rows that repeat the column names were skipped, the first being row {body.rows[repeats][0]}.")
        body = body.take(~repeats)
    # Under a column of labels a lone word may be a row with gaps, which a caller who needs every row keeps.
    if (0 in body.layout.shape.numeric or not every_row) and (footnotes := body.footnotes()).any():
        notes.append(f"The text from row {body.rows[footnotes][0]} on was skipped.")
        body = body.take(~footnotes)
    while len(body.rows) > 1 and _ends_in_summary(body, every_row):
        notes.append(f"Row {body.rows[-1]} was skipped as a row of totals.")
        body = body.take(body.rows < body.rows[-1])
    return body


def _repeated_headers(body: Body) -> np.ndarray:
    """Files that were joined end to end have their header more than once."""
    named = [(name, column) for name, column in zip(body.layout.header or (), body.columns, strict=False) if name]
    repeats = np.full(len(body.rows), len(named) > 1)
    for name, column in named:
        if not repeats.any() or not isinstance(column, pd.Categorical):
            return np.zeros(len(body.rows), dtype=bool)
        repeats &= column == name
    return repeats


def _ends_in_summary(body: Body, every_row: bool) -> bool:
    row = body.row(-1)
    place = next((c for c, cell in enumerate(row) if cell), 0)
    found, column = _SUMMARY.fullmatch(row[place]), body.columns[place]
    if not found or (column == column[-1]).sum() > 1:
        return False
    # `Average` and `Total` can be labels. To lose a row of training data is harmless, but not to lose a prediction.
    return not every_row or place in body.layout.shape.numeric or (bool(found["sum"]) and _adds_up(body))


def _adds_up(body: Body) -> bool:
    """Whether each number in the last row is the sum of those above it."""

    def values(column: np.ndarray | pd.Categorical) -> np.ndarray:
        if isinstance(column, np.ndarray):
            return column
        texts = [tidy(cell_text(cell)) for cell in column.categories]
        parsed = [quantity(text, ".") or quantity(text, ",") for text in texts]
        return np.array([*(found.value if found else np.nan for found in parsed), np.nan])[column.codes]

    summed = [column for column in map(values, body.columns) if np.isfinite(column[-1])]
    return len(body.rows) > 2 and bool(summed) and all(np.isclose(np.nansum(c[:-1]), c[-1], 1e-3) for c in summed)
