"""Which character parts the cells of a text file.

The sniffers of CleverCSV, DuckDB and the standard library split `1,5;2,5` or `1,5 2,5` at the commas often enough to
give wrong numbers, so the choice is made here, by which reading leaves the numbers whole.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

from knotsmith.core.errors import InputError
from knotsmith.core.spelling import SEPARATORS
from knotsmith.tables.cells import is_number, tidy
from knotsmith.tables.dates import is_date
from knotsmith.tables.shape import Row, is_marked, is_value, typical_rows

BLANKS = " "  # any run of spaces and tabs
GUTTERS = "  "  # a tab, or two or more spaces: cells may then hold single spaces
GUTTER = re.compile(r"[ \t]{2,}|\t")


def split_rows(lines: list[str], separator: str, quote: str = '"') -> tuple[list[Row], list[int]]:
    """The tidy cells of each row, and the line on which it starts: a quoted cell may hold line breaks."""
    reader = _reader(lines, separator, quote)
    rows, starts = [], [0]
    try:
        for row in reader:
            rows.append([tidy(cell) for cell in row])
            starts.append(reader.line_num)
    except csv.Error:
        pass  # An endless cell: the rows so far decide, and the full parse names the fault.
    if typical := typical_rows(rows):
        width = Counter(len(rows[n]) for n in typical).most_common(1)[0][0]
        if separator == BLANKS:
            rows = [_as_names(lines[start], row, width) for row, start in zip(rows, starts, strict=False)]
        else:
            _split_typed_names(rows, width, separator)
    return rows, starts


def split_line(line: str, separator: str) -> list[str]:
    try:
        return next(_reader([line], separator, '"'), [])
    except csv.Error:
        return []


def find_separator(lines: list[str], source: str, stated: str | None) -> str:
    """The separator that splits the most lines, the header among them, and then leaves the fewest cells badly cut."""
    typical = typical_rows([[line.strip()] for line in lines])
    sample = [lines[n] for n in typical]
    above = takewhile(str.strip, reversed(lines[: max(typical, default=-1) + 1]))
    block = [line for line in above if not is_marked(line.strip())]
    *delimited, gutters, blanks = (_Splitting(mark, sample, block) for mark in (*"\t;|,", GUTTERS, BLANKS))
    # Where the two agree, a gap may still shrink to one space further down.
    spaced = max([blanks, gutters] if gutters.rows == blanks.rows else [gutters, blanks], key=_Splitting.merit)
    if stated:
        return spaced.separator if SEPARATORS[stated] == BLANKS else SEPARATORS[stated]

    readings = [reading for reading in delimited if 3 * reading.split_in_sample >= len(sample) > 0]
    if not readings:
        return spaced.separator if spaced.is_table and not spaced.is_one_value else ","
    # The first wins a tie, since a decimal comma makes `1,5;2` look like CSV too.
    best = max(readings, key=_Splitting.merit)
    if not spaced.is_table or spaced.rows == best.rows or spaced.merit() < best.merit():
        return best.separator
    if spaced.merit() > best.merit():
        return spaced.separator
    if best.separator == "\t" or not spaced.has_values:
        return best.separator
    raise InputError(
        f"In {source}, a row such as {sample[0].strip()[:60]!r} could have {best.separator!r} or spaces between its "
        f"cells. Give --separator '{best.separator}' or --separator space."
    )


@dataclass(frozen=True, eq=False)
class _Splitting:
    """Lines split at one separator."""

    separator: str
    sample: list[str]  # lines of data
    block: list[str]  # all the lines from there up to a blank one, so usually the header too

    def merit(self) -> tuple[int, int, int]:
        """Greater is better, and the first figure that differs decides."""
        split_in_block = sum(self._splits(line) for line in self.block)
        badly_cut = sum(self._is_badly_cut(cell) for row in self.rows for cell in row)
        return self.split_in_sample, split_in_block, -badly_cut

    @cached_property
    def rows(self) -> list[Row]:
        return [[tidy(cell) for cell in split_line(line, self.separator)] for line in self.sample]

    @cached_property
    def width(self) -> int:
        return Counter(map(len, self.rows)).most_common(1)[0][0] if self.rows else 0

    @property
    def split_in_sample(self) -> int:
        return sum(map(self._splits, self.sample))

    @property
    def has_values(self) -> bool:
        return any(is_value(cell) for row in self.rows for cell in row)

    @property
    def is_table(self) -> bool:
        """Blanks are common inside cells, so they part columns only of values, or where every line agrees."""
        dangling = sum(cell.endswith((",", ";", "|")) for row in self.rows for cell in row)  # as in `1, 2`
        return self.width > 1 and dangling < len(self.rows) and (self.has_values or all(map(self._splits, self.block)))

    @property
    def is_one_value(self) -> bool:
        """Whether each line is a single cell, such as `12 kg`, under a single name."""
        lines = [tidy(line) for line in self.sample]
        if all(map(is_date, lines)):
            return True
        one_unit = len({row[-1] for row in self.rows}) == 1 and lines[0][-1].isalpha()
        return one_unit and all(map(is_number, lines)) and not all(map(self._splits, self.block))

    def _splits(self, line: str) -> bool:
        """Between blanks a row cannot leave cells out, so it must have the usual number."""
        cells = split_line(line, self.separator)
        if self.separator in (BLANKS, GUTTERS):
            return len(_as_names(line, cells, self.width)) == self.width > 1
        return len(cells) > 1

    def _is_badly_cut(self, cell: str) -> bool:
        """Whether it looks like several cells, as `5;2` and `5 2.5` do. `Room 5` does not."""
        first, *others = words = cell.split() or [""]
        if self.separator == GUTTERS and others and is_number(first):
            return True
        if is_value(cell):
            return False
        parts = re.split(r"[,;|\t]|  +", cell)
        if '"' in cell or (len(parts) > 1 and any(is_value(part.strip()) for part in parts)):
            return True
        return any(is_value(word) and not word.isdigit() for word in words) or sum(map(is_value, words)) > 1


def _reader(lines: list[str], separator: str, quote: str) -> Any:
    if separator in (BLANKS, GUTTERS):
        pattern, separator = (GUTTER, "\t") if separator == GUTTERS else (re.compile(r"\t"), " ")
        lines = [pattern.sub(separator, line.strip()) + "\n" for line in lines]
    escape = None if quote == '"' else "\\"
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, quotechar=quote, escapechar=escape)


def _as_names(line: str, words: list[str], width: int) -> list[str]:
    """A line with more words than the table has columns, regrouped if it is names such as `Temp (K)  Volts (V)`."""
    if len(words) <= width or is_number(words[-1]):
        return words
    comment = words[:1] if words[0] in ("#", "%", "//") else []
    text = line.strip().removeprefix("".join(comment)).strip()
    for names in (GUTTER.split(text), re.findall(r"\S+(?: (?:\([^)]*\)|\[[^]]*\]))?", text)):
        if len(names) == width and not any(map(is_number, names)):
            return comment + [tidy(name).strip('"') for name in names]
    return words


def _split_typed_names(rows: list[Row], width: int, separator: str) -> None:
    """Names are often typed with spaces, over cells that a program has parted with tabs, or in NumPy's comment."""
    first = next((n for n, row in enumerate(rows) if len(row) > 1), 0)
    if not first or len(rows[first - 1]) != 1 or not any(map(is_value, rows[first])):
        return
    (line,) = rows[first - 1]
    comment, text = ("# ", line[2:]) if line.startswith("# ") else ("", line)
    names = _as_names(text, text.split(), width)
    if (comment or separator == "\t") and len(names) == width and ":" not in text and not any(map(is_value, names)):
        rows[first - 1] = [comment + names[0], *names[1:]]
