"""One column, read as numbers, dates or labels from all of its own cells and from no others."""

import unicodedata
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError
from knotsmith.core.spelling import Spelling
from knotsmith.tables.cells import FAILED, cell_text, is_missing, is_number, quantity, spelling_key, tidy
from knotsmith.tables.dates import is_date, read_dates
from knotsmith.tables.marks import column_mark

_MAX_ORDINALS = 20


@dataclass(frozen=True, eq=False)
class Origin:
    """What the columns of one table share."""

    source: str
    rows: Ints  # each row's number in the file, counted from 1 as in a spreadsheet
    separator: str  # empty for a workbook
    spelling: Spelling
    notes: list[str]


class _Distinct(NamedTuple):
    """A column's different cells, sorted into kinds. The lists hold places in `texts`."""

    texts: list[str]  # tidy
    counts: Ints
    typed: list[int]  # a workbook's own numbers
    numbers: list[int]
    dates: list[int]
    failed: list[int]
    words: list[int]

    def rows(self, *kinds: list[int]) -> int:
        return sum(int(self.counts[kind].sum()) for kind in kinds)


@dataclass(frozen=True, eq=False)
class Column:
    """`cells` are plain numbers, or categories: the cells' text, beside any that a workbook holds as numbers."""

    name: str
    place: int  # in the file, from 0
    cells: np.ndarray | pd.Categorical
    origin: Origin

    @property
    def is_dates(self) -> bool:
        if isinstance(self.cells, np.ndarray):
            return False
        cells = self._distinct
        others = cells.rows(cells.typed, cells.numbers, cells.words)
        # A column of times must hold nothing else, since among labels `1:10` is more likely a ratio.
        only_times = not any(char in cells.texts[n] for n in cells.dates for char in "-/. ")
        return bool(cells.dates) and (not others if only_times else cells.rows(cells.dates) >= others)

    @property
    def is_numeric(self) -> bool:
        """Whether at least half of the filled cells are numbers, or dates."""
        if isinstance(self.cells, np.ndarray) or self.is_dates:
            return True
        cells = self._distinct
        if len(cells.texts) <= _MAX_ORDINALS and not cells.typed:
            # `1st`, `2nd` and `3rd` are labels: measurements share a unit.
            units = {found.unit for n in cells.numbers for mark in ".," if (found := quantity(cells.texts[n], mark))}
            if len(units) > 1 and "" not in units:
                return False
        return cells.rows(cells.typed, cells.numbers, cells.failed) >= cells.rows(cells.words, cells.dates)

    def numbers(self, way_out: str) -> Floats:
        """Floats, with NaN where a value is missing. Any other cell is refused with its row."""
        if isinstance(self.cells, np.ndarray):
            values = self.cells.astype(np.float64, copy=False)
            self._refuse(np.isinf(values), "finite numbers", way_out)
            return values
        cells = self._distinct
        values = self._days() if self.is_dates else self._quantities()
        faulty = np.isinf(values)
        filled = [*cells.typed, *cells.numbers, *cells.dates, *cells.failed, *cells.words]
        faulty[filled] |= np.isnan(values[filled])
        self._refuse(self._by_row(faulty, False), "dates" if self.is_dates else "finite numbers written alike", way_out)
        return self._by_row(values, np.nan)

    def labels(self, *, exact: bool) -> pd.Categorical:
        """Categories. Unless `exact`, stray spellings of a label join its commonest one."""
        codes, texts = self._as_text()
        labels = [unicodedata.normalize("NFC", text).strip() for text in texts]
        if not exact:
            failed = [label[:1] == "#" and bool(FAILED.fullmatch(label)) for label in labels]
            self._refuse(np.array([*failed, False])[codes], "labels", "Correct the cell, or empty it.")
            labels = self._respelt(labels, np.bincount(codes[codes >= 0], minlength=len(labels)))
        places, categories = pd.factorize(np.array([label or None for label in labels], dtype=object))
        return pd.Categorical.from_codes(np.append(places, -1)[codes], pd.Index(categories, dtype=object))

    def text(self) -> np.ndarray:
        """The cells as they stand, with None for an empty one."""
        codes, texts = self._as_text()
        return np.array([*texts, None], dtype=object)[codes]

    def _as_text(self) -> tuple[Ints, list[str]]:
        if isinstance(self.cells, np.ndarray):
            codes, distinct = pd.factorize(self.cells)
        else:
            codes, distinct = self.cells.codes, self.cells.categories
        return codes, [cell_text(cell) for cell in distinct.tolist()]

    def _respelt(self, labels: list[str], counts: Ints) -> list[str]:
        commonest: dict[str, str] = {}
        keys = [spelling_key(label) for label in labels]
        for n in np.argsort(-counts, kind="stable").tolist():
            commonest.setdefault(keys[n], labels[n])
        respelt = [commonest[key] for key in keys]
        merged = [f"{old!r} as {new!r}" for old, new in zip(labels, respelt, strict=True) if old != new]
        if merged:
            self._note(f": read {', '.join(merged[:3])}{', ...' if len(merged) > 3 else '.'}")
        return respelt

    @cached_property
    def _distinct(self) -> _Distinct:
        codes, texts = self._as_text()
        counts = np.bincount(codes[codes >= 0], minlength=len(texts))
        cells = _Distinct([tidy(text) for text in texts], counts, typed=[], numbers=[], dates=[], failed=[], words=[])
        for n, (cell, text) in enumerate(zip(self._categories, cells.texts, strict=True)):
            if not isinstance(cell, str):
                cells.typed.append(n)
            elif is_number(text):
                cells.numbers.append(n)
            elif not is_missing(text):
                kind = cells.dates if is_date(text) else cells.failed if FAILED.fullmatch(text) else cells.words
                kind.append(n)
        return cells

    @property
    def _categories(self) -> list[object]:
        return pd.Categorical(self.cells).categories.tolist()

    def _by_row(self, by_cell: np.ndarray, empty: object) -> np.ndarray:
        return np.append(by_cell, np.array([empty]))[pd.Categorical(self.cells).codes]  # The code -1 picks `empty`.

    def _quantities(self) -> Floats:
        """A value for each distinct cell that is a number with the column's mark and unit; NaN for the others."""
        cells, origin = self._distinct, self.origin
        texts, counts = [cells.texts[n] for n in cells.numbers], cells.counts[cells.numbers]
        mark = column_mark(texts, counts, origin.separator, origin.spelling.decimal)
        if mark.doubtful is not None:
            row = int(np.argmax(pd.Categorical(self.cells).codes == cells.numbers[mark.doubtful]))
            raise InputError(
                f"{self._where(row)}: in column {self.name!r}, {texts[mark.doubtful]!r} could have a decimal mark or a "
                "thousands mark, and the column's other cells do not settle it. Name the decimal mark with --decimal, "
                "or save the numbers with decimal points and without thousands marks."
            )
        parsed = [quantity(text, mark.decimal) for text in texts]
        units = Counter({"": cells.rows(cells.typed)})
        for found, count in zip(parsed, counts.tolist(), strict=True):
            if found:
                units[found.unit] += count
        # A workbook's own numbers are never the odd ones out.
        unit = "" if cells.typed else max(units, key=units.__getitem__)
        if unit:
            self._note(f": the unit {unit!r} beside each number was dropped.")
        values = np.full(len(cells.texts), np.nan)
        values[cells.numbers] = [found.value if found and found.unit == unit else np.nan for found in parsed]
        values[cells.typed] = np.array(self._categories, dtype=object)[cells.typed]
        return values

    def _days(self) -> Floats:
        cells = self._distinct
        values = np.full(len(cells.texts), np.nan)
        values[cells.dates] = read_dates(
            [cells.texts[n] for n in cells.dates],
            self.origin.spelling.dates,
            where=f"Column {self.name!r} of {self.origin.source}",
            way_out="Give their order with --dates dmy or --dates mdy.",
        )
        self._note(" holds dates or times, which count as numbers of days, as in a spreadsheet.")
        return values

    def _refuse(self, faulty: np.ndarray, needed: str, way_out: str) -> None:
        if faulty.any():
            first, others = int(faulty.argmax()), int(faulty.sum()) - 1
            more = f", and {others:,} more such cells follow" if others else ""
            raise InputError(
                f"{self._where(first)}: column {self.name!r} needs {needed}, "
                f"but has {cell_text(self.cells[first])[:60]!r}{more}. {way_out}"
            )

    def _where(self, index: int) -> str:
        origin = self.origin
        cell = "" if origin.separator else f" (cell {_letters(self.place)}{origin.rows[index]})"
        return f"{origin.source}, row {origin.rows[index]}{cell}"

    def _note(self, text: str) -> None:
        self.origin.notes.append(f"Column {self.name!r}{text}")


def _letters(place: int) -> str:
    """A spreadsheet's name for a column: A to Z, then AA."""
    return (_letters(place // 26 - 1) if place >= 26 else "") + chr(ord("A") + place % 26)
