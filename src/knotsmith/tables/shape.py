"""What a table's rows of data look like, which tells them from titles, names and comments."""

import re
from collections import Counter
from dataclasses import dataclass

from knotsmith.tables.cells import FAILED, is_missing, is_number
from knotsmith.tables.dates import is_date

Row = list[str]  # tidy cells

_SAMPLE_ROWS = 20
_MARKED = re.compile(r"#(?!N/A$)|%|//|```")


@dataclass(frozen=True)
class Shape:
    """What a row of data looks like."""

    width: int  # its usual number of cells
    filled: int  # and of cells that are not empty
    numeric: list[int]  # the columns that hold numbers or dates
    spaced: bool  # only blanks part the cells, so a row with another number of cells cannot be placed

    def values(self, row: Row) -> int:
        return sum(is_value(row[c]) for c in self.numeric if c < len(row))

    def words(self, row: Row) -> int:
        """Words that stand where numbers belong."""
        return sum(is_word(row[c]) for c in self.numeric if c < len(row))

    def is_comment(self, row: Row, *, every_row: bool) -> bool:
        """A mark such as `#` opens a comment, unless the rest of the row is data, as in `# 1,Good,2`."""
        if not row or not is_marked(row[0]):
            return False
        if len(row) > self.width or (self.spaced and not any(map(str.isalnum, row[0]))):
            return True
        if not any(row[1:]):
            return len(row) < self.width or bool(re.match(r"#\s|#$|```", row[0]))
        if 0 in self.numeric and not every_row:
            return True
        return not self.values(row) and (len(row) < self.width or self.words(["", *row[1:]]) > 0)


def shape_of(sample: list[Row], spaced: bool) -> Shape:
    widths = Counter(map(len, sample))
    width = max(widths, key=lambda width: (width > 1, widths[width], width))
    full = [row for row in sample if len(row) > 1] or sample  # A lone cell is more likely a footnote than data.
    columns = [[row[c] for row in full if c < len(row)] for c in range(max(map(len, full)))]
    numeric = [c for c, cells in enumerate(columns) if sum(map(is_value, cells)) >= max(sum(map(is_word, cells)), 1)]
    return Shape(width, max(sum(map(bool, row)) for row in full), numeric, spaced)


def is_marked(cell: str) -> bool:
    return bool(_MARKED.match(cell)) and not FAILED.fullmatch(cell)


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell) or bool(FAILED.fullmatch(cell))


def is_word(cell: str) -> bool:
    return not is_missing(cell) and not is_value(cell)


def typical_rows(rows: list[Row]) -> list[int]:
    """Rows that are most likely data: the last few, since titles and names come first."""
    filled = [n for n, row in enumerate(rows) if any(row)]
    unmarked = [n for n in filled if not is_marked(rows[n][0])]
    # Where at most a header lacks the mark, it is part of the data, as in a column of colours such as #ff8800.
    likely = unmarked if len(unmarked) > 1 or (unmarked and any(map(is_value, rows[unmarked[0]]))) else filled
    wanted = min(max(len(likely) // 4, 5), _SAMPLE_ROWS)  # about a quarter of them
    middle = len(likely) // 2
    return likely[max(len(likely) - wanted, middle) :]
