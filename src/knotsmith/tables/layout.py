"""Finding a table inside a text from its first rows: the separator, the header and the decimal mark."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from knotsmith.core.errors import InputError
from knotsmith.tables.cells import is_number, is_word, name_key, quantity, tidy

# In order of preference: a decimal comma makes a semicolon file look comma-separated too.
SEPARATORS = ("\t", ";", "|", ",", " ")
COMMENT = r"#\s|#$|```"
_HEAD_CHARACTERS = 1_000_000
_HEAD_ROWS = 300
_TOP_ROWS = 50


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    header: list[str] | None
    width: int  # the most cells in any of the first rows
    first_row: int  # rows above the data
    first_line: int  # lines above the data; more than the rows where a quoted cell holds a line break
    notes: list[str]


def find_layout(text: str, source: str, expected: Collection[str], decimal: str | None) -> Layout:
    """`expected` names, where the caller knows any, settle which row is the header."""
    head = text[:_HEAD_CHARACTERS]
    keys = {name_key(name) for name in expected}

    def merit(separator: str) -> tuple[int, float]:
        rows = _split(head, separator)[0]
        regularity = _regularity(rows, separator)
        return max(_matches(rows, keys), default=0) if regularity else 0, regularity

    separator = max(SEPARATORS, key=merit)
    rows, starts = _split(head, separator)
    rows = [[tidy(cell) for cell in row] for row in rows]
    content = [i for i, row in enumerate(rows) if any(row) and not re.match(f"{COMMENT}|sep=", row[0])]
    if not content:
        raise InputError(f"{source} is empty. Give a table with a header row and data below it.")
    numeric = _numeric_columns([rows[i] for i in content])
    header = _named_header(rows, keys)
    if header is None:
        header = _likely_header(rows, content, numeric)
    if header is None:
        body = content[content.index(_first_data_row(rows, content, numeric)) :]
    else:
        body = [i for i in content if i > header]
    notes = []
    if header is not None and len(body) > 1 and _is_units_row([rows[i] for i in body]):
        notes.append(f"Row {body[0] + 1} holds no numbers, and was skipped as a row of units.")
        body = body[1:]
    if not body:
        raise InputError(f"{source} has column names but no rows of data. Check the export.")
    top = body[0] if header is None else header
    if content[0] < top:
        notes.append(f"The table starts at row {top + 1}; the text above it was skipped.")
    names = None if header is None else rows[header]
    decimal = decimal or _decimal_mark([rows[i] for i in body], separator, source)
    width = max(len(names or ()), *(len(rows[i]) for i in body))
    return Layout(separator, decimal, names, width, body[0], starts[body[0]], notes)


def _split(head: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """The first rows, and the line on which each starts."""
    lines = (line.strip() if separator == " " else line for line in io.StringIO(head))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, starts = [], [0]
    try:
        for row in islice(reader, _HEAD_ROWS):
            rows.append(row)
            starts.append(reader.line_num)
    except csv.Error:
        pass  # An endless cell: the rows so far decide, and the full parse names the fault.
    return rows, starts


def _regularity(rows: list[list[str]], separator: str) -> float:
    """The share of rows with the commonest number of cells, rounded so that a few titles do not decide."""
    widths = [len(row) for row in rows if any(row) and not re.match(COMMENT, row[0])]
    counts = Counter(width for width in widths if width > 1)
    if not counts or sum(counts.values()) < len(widths) / 3:
        return 0.01 if separator == "," else 0
    if separator == " ":  # Spaces are common inside cells: they separate only numbers, and only as a last resort.
        return 0.02 if all(map(is_number, rows[len(rows) // 2])) else 0
    share = max(counts.values()) / len(widths)
    return 1 if share > 0.6 else share


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    lower = rows[len(rows) // 2 :][:20]  # Titles and names are in the upper half.
    columns = [[row[c] for row in lower if c < len(row)] for c in range(max(map(len, lower)))]
    return [c for c, cells in enumerate(columns) if sum(map(is_number, cells)) > sum(map(is_word, cells))]


def _matches(rows: list[list[str]], keys: set[str]) -> list[int]:
    """How many of the expected names each of the top rows holds."""
    return [len(keys.intersection(map(name_key, row))) for row in rows[:_TOP_ROWS] if keys]


def _named_header(rows: list[list[str]], keys: set[str]) -> int | None:
    """The fullest of the rows that hold the most expected names: a title may repeat one."""
    scores = [(count, count and sum(map(is_word, row))) for count, row in zip(_matches(rows, keys), rows, strict=False)]
    return scores.index(max(scores)) if scores and max(scores)[0] else None


def _first_data_row(rows: list[list[str]], content: list[int], numeric: list[int]) -> int:
    for i in content:
        cells = [rows[i][c] for c in numeric if c < len(rows[i])]
        if any(map(is_number, cells)) and not any(map(is_word, cells)):
            return i
    return content[0]


def _likely_header(rows: list[list[str]], content: list[int], numeric: list[int]) -> int | None:
    """The wordiest row of the block just above the first row of numbers."""
    if not numeric:
        return max(content[:10], key=lambda i: sum(map(bool, rows[i])))
    first = _first_data_row(rows, content, numeric)
    block: list[int] = []
    for i in content:
        if i < first:
            block = [*block, i] if block and block[-1] == i - 1 else [i]
    full = [i for i in block if 2 * sum(map(bool, rows[i])) > sum(map(bool, rows[first]))]
    return max(full, key=lambda i: sum(map(is_word, rows[i])), default=None)


def _is_units_row(body: list[list[str]]) -> bool:
    """Whether the first row has words over columns of numbers, no number, and no word that the data repeat."""
    first, numeric = body[0], _numeric_columns(body)
    repeated = any(cell and row[c : c + 1] == [cell] for c, cell in enumerate(first) for row in body[1:20])
    numbers = any(is_number(part) for cell in first for part in cell.split())
    return not repeated and not numbers and any(is_word(first[c]) for c in numeric if c < len(first))


def _decimal_mark(body: list[list[str]], separator: str, source: str) -> str:
    """The mark that more cells need. `1,234` and `1.234` could take either, so they give no vote."""
    votes: Counter[str] = Counter()
    doubtful = ""
    marked = (cell for row in body for cell in row if "," in cell or "." in cell)
    for cell in islice(marked, 5000):
        marks = [mark for mark in ".," if quantity(cell, mark)]
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and ("," in cell or separator == ";"):
            doubtful = doubtful or cell
    if doubtful and not votes:
        raise InputError(
            f"In {source}, {doubtful!r} could have a decimal mark or a thousands mark, and no other cell settles it. "
            "Save the numbers with decimal points and without thousands marks, or name the mark with --decimal."
        )
    return "," if votes[","] > votes["."] else "."
