"""Which character parts the cells of a text file.

The sniffers of CleverCSV, DuckDB and the standard library split `1,5;2,5` or `1,5 2,5` at the commas often enough to
give wrong numbers, so the choice is made here, by which reading leaves the numbers whole.
"""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile
from typing import Any

from knotsmith.core.errors import InputError
from knotsmith.core.spelling import SEPARATORS
from knotsmith.tables.cells import is_number, tidy
from knotsmith.tables.dates import is_date
from knotsmith.tables.layout import Row, is_marked, is_value, typical_rows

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
    if separator == BLANKS and (typical := typical_rows(rows)):
        width = Counter(len(rows[n]) for n in typical).most_common(1)[0][0]
        rows = [_as_names(lines[start], row, width) for row, start in zip(rows, starts, strict=False)]
    return rows, starts


def split_line(line: str, separator: str) -> list[str]:
    try:
        return next(_reader([line], separator, '"'), [])
    except csv.Error:
        return []


def find_separator(lines: list[str], source: str, stated: str | None) -> str:
    sample = [lines[n] for n in typical_rows([[line.strip()] for line in lines])]
    # The unbroken block of lines above the sample's last, which takes in the header, bottom line first.
    last = max((n for n, line in enumerate(lines) if sample and line is sample[-1]), default=-1)
    block = [line for line in takewhile(str.strip, reversed(lines[: last + 1])) if not is_marked(line.strip())]
    blanks, gutters, *delimited = (_Reading(mark, sample, block) for mark in (BLANKS, GUTTERS, *"\t;|,"))
    spaced = gutters if _needs_gutters(gutters, blanks) else blanks
    if stated:
        return spaced.separator if SEPARATORS[stated] == BLANKS else SEPARATORS[stated]

    delimited = [reading for reading in delimited if reading.split_rows and 3 * reading.split_rows >= len(sample)]
    if not delimited:
        return spaced.separator if spaced.is_table else ","
    best = max(delimited, key=lambda reading: (reading.split_rows, reading.height, reading.whole_digits))
    if not spaced.is_table or spaced.whole_digits < best.whole_digits:
        return best.separator
    taller = spaced.even_height - best.height
    if best.separator == "," and (taller > 0 or spaced.even_rows > best.split_rows):
        return spaced.separator
    if taller >= 0 and best.glues_numbers:
        return spaced.separator
    if taller >= 0 and best.separator == "," and (cell := best.spaced_number):
        raise InputError(
            f"In {source}, {cell!r} could be one number, or parts of two that have decimal commas. "
            "Give --separator , or --separator space."
        )
    return best.separator


@dataclass(frozen=True)
class _Reading:
    """Lines split at one separator."""

    separator: str
    sample: list[str]
    block: list[str]

    @cached_property
    def rows(self) -> list[Row]:
        return [[tidy(cell) for cell in split_line(line, self.separator)] for line in self.sample]

    @cached_property
    def width(self) -> int:
        return Counter(map(len, self.rows)).most_common(1)[0][0] if self.rows else 0

    @property
    def split_rows(self) -> int:
        return sum(len(row) > 1 for row in self.rows)

    @property
    def even_rows(self) -> int:
        return sum(len(row) == self.width > 1 for row in self.rows)

    @cached_property
    def height(self) -> int:
        """How many lines of the block it splits. The true separator splits the header too."""
        return sum(len(split_line(line, self.separator)) > 1 for line in self.block)

    @cached_property
    def even_height(self) -> int:
        return sum(
            len(_as_names(line, split_line(line, self.separator), self.width)) == self.width for line in self.block
        )

    @cached_property
    def whole_digits(self) -> int:
        """The digits that end up in cells which are numbers or dates."""
        return sum(sum(map(str.isdigit, cell)) for row in self.rows for cell in row if is_value(cell))

    @property
    def glues_numbers(self) -> bool:
        """Whether most rows have a cell that is several numbers with blanks between them."""

        def is_glued(cell: str) -> bool:
            return not is_value(cell) and any(is_number(a) and is_number(b) for a, b in pairwise(cell.split()))

        return 2 * sum(any(map(is_glued, row)) for row in self.rows) > len(self.rows)

    @property
    def spaced_number(self) -> str | None:
        """A cell such as `5 200`."""
        return next((cell for row in self.rows for cell in row if re.search(r"\d \d", cell) and is_number(cell)), None)

    @property
    def is_table(self) -> bool:
        """Blanks are common inside cells, so they part columns only of numbers, or where every line agrees."""
        lone_values = [(is_value(line) and line[-1].isalpha()) or is_date(line) for line in map(tidy, self.sample)]
        if self.width < 2 or all(lone_values):  # one column, of cells such as `12 kg`
            return False
        return self.whole_digits > 0 or self.even_height == len(self.block)


def _needs_gutters(gutters: _Reading, blanks: _Reading) -> bool:
    """Whether cells hold single spaces, as `New York` does."""
    if gutters.width < 2 or list(map(len, gutters.rows)) == list(map(len, blanks.rows)):
        return False
    return gutters.even_height > blanks.even_height and not gutters.glues_numbers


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
