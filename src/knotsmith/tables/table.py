"""A table that has been read. Columns are interpreted when asked for, so a messy one that nobody uses does no harm."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError
from knotsmith.tables.cells import MISSING, is_number, name_key, quantity, spelling_key, tidy


@dataclass(frozen=True, eq=False)
class DataTable:
    """`cells` has a numeric or a categorical column for each name, and the file's row numbers as its index."""

    source: str
    cells: pd.DataFrame
    decimal: str
    has_header: bool
    notes: list[str]  # what was skipped or reinterpreted; grows as columns are read

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    @property
    def rows(self) -> Ints:
        """Each row's number in the file, counted from 1 as in a spreadsheet."""
        return self.cells.index.to_numpy()

    def find(self, name: str) -> str:
        """The column of this name, in any letter case and spacing."""
        if name in self.cells.columns:
            return name
        matches = [column for column in self.names if name_key(column) == name_key(name)]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(f"{name!r} could be any of the columns {matches} of {self.source}. Spell it exactly.")
        nearest = get_close_matches(name, self.names, n=1)
        hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
        if not self.has_header:
            hint = " It has no row of column names."
        listed = ", ".join(map(repr, self.names[:20])) + (", ..." if len(self.names) > 20 else "")
        raise InputError(f"{self.source} has no column {name!r}.{hint} Its columns are: {listed}.")

    def is_numeric(self, name: str) -> bool:
        """Whether at least half of the filled cells are numbers."""
        column = self.cells[name]
        if column.dtype != "category":
            return True
        numbers = words = 0
        units: Counter[str] = Counter()
        for cell, count in column.value_counts().head(10_000).items():
            cell = tidy(cell)
            if is_number(cell):
                numbers += count
                units[(quantity(cell, self.decimal) or (0, ""))[1]] += count
            elif cell.casefold() not in MISSING:
                words += count
        # `1st`, `2nd` and `3rd` are labels: measurements share a unit.
        labels = "" not in units and len(+units) > 1 and column.nunique() <= 20
        return bool(numbers >= words and not labels)

    def numbers(self, name: str, *, way_out: str = "Correct the cell, or empty it.") -> Floats:
        """The column as floats, with NaN where a value is missing. Any other cell is refused with its row."""
        column = self.cells[name]
        if column.dtype == "category":
            values, faulty = self._parse(name)
        else:
            values = column.to_numpy(dtype=np.float64)
            faulty = np.zeros(len(values), dtype=bool)
        places = np.flatnonzero(faulty | np.isinf(values))
        if len(places):
            more = f", and {len(places) - 1:,} more such cells follow" if len(places) > 1 else ""
            raise InputError(
                f"{self.source}, row {self.rows[places[0]]}: column {name!r} needs finite numbers written alike, "
                f"but has {str(column.iloc[places[0]])[:60]!r}{more}. {way_out}"
            )
        return values

    def labels(self, name: str, *, exact: bool = False) -> pd.Categorical:
        """The column as categories. Unless `exact`, stray spellings of a label join its commonest one."""
        column = self.cells[name]
        if column.dtype != "category":
            column = column.astype("category").cat.rename_categories(lambda value: str(value).removesuffix(".0"))
        commonest: dict[str, str] = {}
        spelt, merged = {}, []
        for cell, count in column.value_counts().items():
            label = unicodedata.normalize("NFC", cell).strip()
            spelt[cell] = label if exact else commonest.setdefault(spelling_key(label), label)
            if count and spelt[cell] != label:
                merged.append(f"{label!r} as {spelt[cell]!r}")
        if merged:
            self.notes.append(f"Column {name!r}: read {', '.join(merged[:3])}{', ...' if len(merged) > 3 else '.'}")
        return pd.Categorical(column.astype(object).map(spelt))

    def _parse(self, name: str) -> tuple[Floats, np.ndarray]:
        column = self.cells[name]
        codes = column.cat.codes.to_numpy()  # -1, for an empty cell, picks the entry appended below
        cells = [*map(tidy, column.cat.categories), ""]
        parsed = [quantity(cell, self.decimal) for cell in cells]
        counts = np.bincount(codes % np.int64(len(cells)), minlength=len(cells))
        units: Counter[str] = Counter()
        for found, count in zip(parsed, counts.tolist(), strict=True):
            if found:
                units[found[1]] += count
        unit = max(units, key=units.__getitem__, default="")
        if unit:
            self.notes.append(f"Column {name!r}: the unit {unit!r} beside each number was dropped.")
        values = np.array([found[0] if found and found[1] == unit else np.nan for found in parsed])
        faulty = np.isnan(values) & np.array([cell.casefold() not in MISSING for cell in cells])
        return values[codes], faulty[codes]
