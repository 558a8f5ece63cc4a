"""A table that has been read. Columns are interpreted when asked for, so a messy one that nobody uses does no harm."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Floats, Ints
from knotsmith.tables.column import Column, Origin
from knotsmith.tables.names import ColumnNames


@dataclass(frozen=True, eq=False)
class DataTable:
    origin: Origin
    lookup: ColumnNames
    columns: dict[str, Column]

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def source(self) -> str:
        return self.origin.source

    @property
    def notes(self) -> list[str]:
        """What was skipped or reinterpreted. The list grows as columns are read."""
        return self.origin.notes

    @property
    def rows(self) -> Ints:
        """Each row's number in the file, counted from 1 as in a spreadsheet."""
        return self.origin.rows

    @property
    def names(self) -> list[str]:
        return list(self.columns)

    @property
    def has_header(self) -> bool:
        return self.lookup.has_header

    def find(self, name: str) -> str:
        """The column of this name, in any letter case and spacing."""
        return self.lookup.find(name)

    def is_empty(self, name: str) -> bool:
        return bool(pd.isna(self.columns[name].cells).all())

    def is_numeric(self, name: str) -> bool:
        """Whether at least half of the filled cells are numbers, or dates."""
        return self.columns[name].is_numeric

    def is_dates(self, name: str) -> bool:
        return self.columns[name].is_dates

    def numbers(self, name: str, *, way_out: str = "Correct the cell, or empty it.") -> Floats:
        """The column as floats, with NaN where a value is missing. Any other cell is refused with its row."""
        return self.columns[name].numbers(way_out)

    def labels(self, name: str, *, exact: bool = False) -> pd.Categorical:
        """The column as categories. Unless `exact`, stray spellings of a label join its commonest one."""
        return self.columns[name].labels(exact=exact)

    def text(self, name: str) -> np.ndarray:
        """The cells of a column that was read `verbatim`, with None for an empty one."""
        return self.columns[name].text()
