"""Finding the column names and the first row of data among a table's top rows."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace

from knotsmith.core.errors import InputError
from knotsmith.core.spelling import Spelling
from knotsmith.tables.cells import is_number, name_key
from knotsmith.tables.names import ColumnNames, place_of
from knotsmith.tables.shape import Row, Shape, is_marked, is_value, is_word, shape_of, typical_rows

HEAD_ROWS = 1200
MAX_COLUMNS = 10_000
_NAMES_BELOW_DATA = 50  # rows: a preamble can hold numbers, and so pass for the first row of data
_RULE = re.compile(r"[-\u2013\u2014=:+]*")


@dataclass(frozen=True, kw_only=True)
class ReadRequest:
    """What the caller of `read_table` asked for."""

    source: str
    expected: Collection[str]
    verbatim: Collection[str]
    numbered: bool
    every_row: bool
    spelling: Spelling


@dataclass(frozen=True)
class Layout:
    header: Row | None
    names: ColumnNames
    first_row: int  # the number of rows above the data
    width: int  # the most cells in the header or in any of the top rows of data
    shape: Shape
    notes: list[str]

    def places(self, names: Collection[str]) -> set[int]:
        found = {match for name in names for match in self.names.matches(name)}
        return {place for place, name in self.names.by_place.items() if name in found}


def find_layout(rows: list[Row], request: ReadRequest, *, spaced: bool = False, header: Row | None = None) -> Layout:
    """`header` is for a format that declares its names, and so has only data in `rows`."""
    source = request.source
    sample = [rows[n] for n in typical_rows(rows)]
    if not sample:
        raise InputError(f"{source} is empty. Give a table with a header row and data below it.")
    if (widest := max(map(len, sample))) > MAX_COLUMNS:
        raise InputError(f"{source} has {widest:,} columns, and the limit is {MAX_COLUMNS:,}. Keep fewer.")
    shape = shape_of(sample, spaced)
    content = [n for n, row in enumerate(rows) if any(row) and not shape.is_comment(row, every_row=request.every_row)]
    notes: list[str] = []
    body = content
    if header is None and content:
        top = _Top(rows, content, shape, request)
        at = top.header_row(notes)
        body = content[content.index(top.first_data_row()) :] if at is None else top.rows_below(at, notes)
        if body and content[0] < (start := body[0] if at is None else at):
            notes.insert(0, f"The table starts at row {start + 1}; the text above it was skipped.")
        header = None if at is None else top.names(at)
    if not body:
        raise InputError(f"{source} has column names but no rows of data. Check the export, or give --no-header.")
    if spaced:
        width = len(header) if header else shape.width
    else:
        width = max(len(header or ()), *(len(rows[n]) for n in body))
    # Without names, a row with more numbers than the others has a stray separator, and its cells have moved.
    if header is None and (long := [n for n in body if any(map(is_number, rows[n][shape.width :]))]):
        raise too_many_cells(source, long[0] + 1)
    names = ColumnNames(source, header, width, numbered=request.numbered)
    return Layout(header, names, body[0], width, shape, notes)


def too_many_cells(source: str, row: int) -> InputError:
    return InputError(
        f"{source}, row {row}: more cells than the table has columns. Look for a decimal comma, or a separator "
        "inside a cell, and put that cell in quotes; or name the true separator with --separator."
    )


@dataclass(frozen=True)
class _Top:
    """The top rows of a table. Rows are given by their place in `rows`."""

    rows: list[Row]
    content: list[int]  # neither blank nor comments
    shape: Shape
    request: ReadRequest

    def header_row(self, notes: list[str]) -> int | None:
        spelling, source = self.request.spelling, self.request.source
        if spelling.no_header:
            return None
        if spelling.header_row:
            if self._is_blank(spelling.header_row - 1):
                raise InputError(f"Row {spelling.header_row} of {source} is empty. Give --header-row the row of names.")
            return spelling.header_row - 1
        if (named := self._named_row()) is not None:
            return named
        by_place = any(place_of(name) is not None for name in self.request.expected)
        if not self.shape.numeric:
            return None if by_place else self._header_over_labels(notes)
        if (found := self._header_over_numbers()) is not None:
            if 2 * sum(map(is_value, self.rows[found])) >= len(self.rows[found]):
                notes.append(
                    f"Row {found + 1} was read as column names. If it is data, correct it or give --no-header."
                )
            return found
        if by_place:
            return None
        self._refuse_counted_names()
        return self._commented_header()

    def first_data_row(self) -> int:
        """The first full row with numbers and no words in the columns of numbers, or a gappy one just above it."""
        shape, rows = self.shape, self.rows
        if not shape.numeric:
            return self._fullest_top_row()
        for place, n in enumerate(self.content):
            if shape.values(rows[n]) and not shape.words(rows[n]) and 2 * sum(map(bool, rows[n])) > shape.filled:
                while place and self._is_gappy_data(rows[self.content[place - 1]]):
                    place -= 1
                # Told that there are no names, a row like these is data with a stray word, which is refused later.
                while place and self.request.spelling.no_header and self._runs_into_data(self.content[place - 1]):
                    place -= 1
                return self.content[place]
        return self.content[0]

    def rows_below(self, header: int, notes: list[str]) -> list[int]:
        body = [n for n in self.content if n > header]
        for _ in range(2):  # units, and a line of dashes
            if len(body) > 1 and self._is_units(body):
                notes.append(f"Row {body.pop(0) + 1} holds no numbers, and was skipped as a row of units.")
        return body

    def names(self, header: int) -> Row:
        names = self._uncommented(self.rows[header])
        if self.shape.spaced and len(names) != self.shape.width and header < self.content[-1]:
            raise InputError(
                f"{self.request.source}, row {header + 1}: {len(names)} names stand over {self.shape.width} columns. "
                "Give each column one name, and put two spaces between names that have spaces in them."
            )
        return names

    def _uncommented(self, row: Row) -> Row:
        """NumPy and MATLAB write the names as a comment. `# of rooms` is a name, and so is `#` over a column."""
        if self.shape.spaced and len(row) > self.shape.width and row[0] in ("#", "%", "//"):
            return row[1:]
        return [re.sub(r"^#\s+(?!of )", "", row[0]), *row[1:]]

    def _named_row(self) -> int | None:
        """The fullest of the rows that hold the most expected names: a title may repeat one."""
        expected = [name for name in self.request.expected if not is_number(name)]
        keys, first = set(map(name_key, expected)), self.first_data_row()
        if not keys:
            # Data hold numbers too, so names that are numbers count only if a model knows them and all are there.
            wanted = set() if self.request.numbered else set(self.request.expected)
            return next((n for n in self.content if n <= first and wanted and wanted <= set(self.rows[n])), None)
        merits = {}
        for n, row in enumerate(self.rows[: first + _NAMES_BELOW_DATA]):
            plausible = n <= first or self.shape.words(row) or not self.shape.numeric
            if plausible and (count := len(keys.intersection(map(name_key, row)))):
                fits = not self.shape.spaced or len(self._uncommented(row)) == self.shape.width
                is_no_comment = not is_marked(row[0]) or n in self.content
                merits[n] = count, fits, is_no_comment, sum(map(is_word, row))  # compared in this order
        return max(merits, key=merits.__getitem__, default=None)

    def _header_over_numbers(self) -> int | None:
        """The wordier of the two rows just above the data: the other may hold units or the names of groups."""
        first = self.first_data_row()
        above = [n for n in self.content if n < first and self.shape.words(self.rows[n])]
        above = [n for n in above if not all(map(_RULE.fullmatch, self.rows[n]))]
        last_two = [n for n in above[-2:] if n >= above[-1] - 1]
        # Above a blank row stands a title more often than a header, so there each column must have its name.
        full = [n for n in last_two if self._runs_into_data(n) or self._names_every_column(n)]
        return max(full, key=lambda n: sum(map(is_word, self.rows[n])), default=None)

    def _header_over_labels(self, notes: list[str]) -> int | None:
        """With no numbers to go by, a top row is data if most of its cells come again further down."""
        top = self._fullest_top_row()
        if 2 * self._recurring(top) > sum(map(bool, self.rows[top])):
            notes.append(f"Row {top + 1} repeats labels below it, and was read as data. If not, give --header-row.")
            return None
        notes.append(f"Row {top + 1} was read as column names. If it is data, give --no-header.")
        return top

    def _commented_header(self) -> int | None:
        above = self.first_data_row() - 1
        if above < 0 or above in self.content or not any(self.rows[above]):
            return None
        names = self._uncommented(self.rows[above])
        fits = len(names) == len(set(names)) == self.shape.width > 1 and all(map(is_word, names))
        return above if fits and not any(name.endswith(":") for name in names) else None

    def _refuse_counted_names(self) -> None:
        """pandas names a nameless frame's columns 0, 1, 2, after an empty name for its index."""
        first = self.first_data_row()
        row = self.rows[first]
        counted = row[1:] if row[0] == "" else row
        if len(row) > 2 and counted == [str(n) for n in range(len(counted))] and first < self.content[-1]:
            raise InputError(
                f"{self.request.source}, row {first + 1}: 0, 1, ... could be column names or data. "
                f"Give --header-row {first + 1} or --no-header."
            )

    def _fullest_top_row(self) -> int:
        return next((n for n in self.content if self._is_full(n)), self.content[0])

    def _is_blank(self, n: int) -> bool:
        return n >= len(self.rows) or not any(self.rows[n])

    def _is_full(self, n: int) -> bool:
        if self.shape.spaced:
            return len(self.rows[n]) == self.shape.width
        filled = sum(map(bool, self.rows[n]))
        return filled >= min(2, self.shape.filled) and 2 * filled >= self.shape.filled

    def _names_every_column(self, n: int) -> bool:
        return len(self.rows[n]) == self.shape.width and sum(map(bool, self.rows[n])) >= self.shape.filled

    def _runs_into_data(self, n: int) -> bool:
        return self._is_full(n) and not self._is_blank(n + 1)

    def _is_gappy_data(self, row: Row) -> bool:
        """No words stand over the numbers, and it is more than a title."""
        if self.shape.words(row):
            return False
        return bool(self.shape.values(row)) or any(row[1:]) or not is_word(row[0]) or self._is_label(row[0])

    def _is_label(self, cell: str) -> bool:
        return sum(self.rows[n][0] == cell for n in self.content) > 1

    def _recurring(self, top: int) -> int:
        """How many of a row's cells come again in their own column."""
        below = [self.rows[n] for n in self.content if n > top][:200]
        cells = [(c, cell) for c, cell in enumerate(self.rows[top]) if is_word(cell)]
        return sum(any(row[c : c + 1] == [cell] for row in below) for c, cell in cells)

    def _is_units(self, body: list[int]) -> bool:
        row = self.rows[body[0]]
        if all(map(_RULE.fullmatch, row)):
            return True
        # The shape's sample may take in this very row, so the columns of numbers are found again without it.
        below = [self.rows[n] for n in body[1:]]
        shape = replace(self.shape, numeric=shape_of(below[-5:], spaced=False).numeric)
        has_number = any(is_value(part) for cell in row for part in cell.split())
        if not shape.numeric or has_number or self._recurring(body[0]):
            return False
        # Without a word over a number it could be a row of gaps, and a caller who needs every row keeps it.
        return bool(shape.words(row)) or not self.request.every_row
