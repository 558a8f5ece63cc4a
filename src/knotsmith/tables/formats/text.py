"""Delimited text, columns lined up with spaces, and ARFF."""

import io
import re
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from charset_normalizer import from_bytes

from knotsmith.core.errors import InputError
from knotsmith.tables.cells import is_missing, is_number, tidy
from knotsmith.tables.formats.dialect import BLANKS, GUTTER, GUTTERS, find_separator, split_line, split_rows
from knotsmith.tables.layout import HEAD_ROWS, Layout, ReadRequest, find_layout, too_many_cells
from knotsmith.tables.marks import may_hide_thousands, settles
from knotsmith.tables.shape import Row, typical_rows
from knotsmith.tables.trimming import Body, categories

_HEAD_CHARACTERS = 500_000
_MIN_HEAD_LINES = 12
_GAPS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "?", "-"]  # the commonest; `Column` knows the others
# Before 3.1, the default converter of pandas stops after 17 digits, and counts leading zeros among them.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}
_ARFF = re.compile(r"(?:\s|%.*\n)*+@relation\s", re.IGNORECASE)


def read_text(path: Path, request: ReadRequest) -> Body:
    text = _decoded(path.read_bytes(), request.source)
    parser, text = _arff_parser(text, request) if _ARFF.match(text) else _delimited_parser(text, request)
    data = parser.prepared(text)
    del text  # so that a large file is in memory only once while it is parsed
    return parser.read(data)


def _delimited_parser(text: str, request: ReadRequest) -> tuple["_Parser", str]:
    """With the text of the rows of data."""
    head = _head(text)
    lines = head.copy()
    stated = request.spelling.separator
    if lines and (hint := re.fullmatch(r'"?sep=([\t;|,])"?[;,]*\s*', lines[0])):  # Excel's way to name the separator
        lines[0], stated = "\n", stated or hint[1].replace("\t", "tab")
    separator = find_separator(lines, request.source, stated)
    rows, starts = split_rows(lines, separator)
    layout = find_layout(rows, request, spaced=separator in (BLANKS, GUTTERS))
    above = sum(map(len, head[: starts[layout.first_row]]))
    return _Parser(request, layout, rows[layout.first_row :], separator), _from_line(text, above)


def _decoded(data: bytes, source: str) -> str:
    readings = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=np.inf)
    decoded = max(readings, key=lambda reading: reading.encoding == "utf_8", default=None)  # Valid UTF-8 is UTF-8.
    if decoded is None or (decoded.encoding != "utf_16" and data.count(0, 0, 1000) > 2):
        raise InputError(f"{source} is not a text table. Save it as CSV in UTF-8, or as an .xlsx workbook.")
    text = str(decoded).replace("\0", "\ufffd")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _from_line(text: str, start: int) -> str:
    """The text from the line that starts here, with a line break before it."""
    return text[start - 1 :] if start else "\n" + text


def _head(text: str) -> list[str]:
    lines: list[str] = []
    for line in re.finditer(r".*\n|.+", text):
        if len(lines) == HEAD_ROWS or (line.start() > _HEAD_CHARACTERS and len(lines) >= _MIN_HEAD_LINES):
            break
        lines.append(line[0])
    return lines


def _arff_parser(text: str, request: ReadRequest) -> tuple["_Parser", str]:
    """Weka's format: `@attribute NAME TYPE` for each column, then `@data` and rows with commas."""
    start = re.search(r"^[ \t]*@data.*\n", text, re.IGNORECASE | re.MULTILINE)
    if start is None:
        raise InputError(f"{request.source} is an ARFF file without a @data section. Check the export.")
    declared = re.findall(
        r"""^[ \t]*@attribute\s+(?:'([^']*)'|"([^"]*)"|([^\s{]+))""", text[: start.end()], re.IGNORECASE | re.MULTILINE
    )
    above = text.count("\n", 0, start.end())
    text = re.sub(r"(?m)^[ \t]*%.*", "", text[start.end() :])
    if text.lstrip().startswith("{"):
        raise InputError(f"{request.source} is a sparse ARFF file, which is not supported. Save it dense, or as CSV.")
    text = re.sub(r"(?m)(?<![^,\n]) *\? *(?=,|$)", "", text)  # A gap, in columns of labels too.
    quote = '"' if re.search(r'(?m)(^|,) *"', text) else "'"
    rows, _ = split_rows(_head(text), ",", quote)
    layout = find_layout(rows, request, header=[tidy("".join(spellings)) for spellings in declared])
    return _Parser(request, replace(layout, first_row=above), rows, ",", quote), _from_line(text, 0)


@dataclass(frozen=True)
class _Parser:
    """Reads the rows of data with the C parser of pandas."""

    request: ReadRequest
    layout: Layout
    top: list[Row]  # the first rows of data, which predict each column's type and so save a second pass
    separator: str
    quote: str = '"'

    def read(self, data: bytes) -> Body:
        layout, stated = self.layout, self.request.spelling.decimal
        sample = [self.top[n] for n in typical_rows(self.top)]
        seen = [[row[c] for row in sample if c < len(row) and not is_missing(row[c])] for c in range(layout.width)]
        marks = "".join(cell for cells in seen for cell in cells if is_number(cell))
        decimal = stated or ("," if self.separator != "," and marks.count(",") > marks.count(".") else ".")
        textual = layout.places(self.request.verbatim)
        textual |= {c for c, cells in enumerate(seen) if cells and not any(map(is_number, cells))}
        gaps = {c: [""] if c in textual else _GAPS for c in range(layout.width)}
        frame = self._parse(data, decimal=decimal, dtype=dict.fromkeys(textual, object), na_values=gaps)
        columns = {c: column.to_numpy() for c, column in frame.items()}

        def is_plain(c: int) -> bool:
            if columns[c].dtype.kind != "f":
                return columns[c].dtype.kind == "i"
            settled = stated or any(settles(cell, decimal) for cell in seen[c])
            return bool(settled) or not may_hide_thousands(columns[c], decimal, self.separator)

        if again := [c for c in columns if c not in textual and not is_plain(c)]:
            frame = self._parse(data, usecols=again, dtype=object, na_values=[""])
            columns |= {c: column.to_numpy() for c, column in frame.items()}
        cells = [categories(column) if column.dtype == object else column for column in columns.values()]
        body = Body(layout, self.separator, cells, np.arange(len(frame)) + layout.first_row + 1)
        return body.take(self._filled_rows(data, body))

    def prepared(self, text: str) -> bytes:
        """Without comments, and under a header of its own, which fixes the number of columns."""
        text = self._without_comments(text)
        if self.separator == GUTTERS:
            text = GUTTER.sub("\t", "\n".join(map(str.strip, text.split("\n"))))
        delimiter = "\t" if self.separator == GUTTERS else self.separator
        return delimiter.join(map(str, range(self.layout.width))).encode() + text.encode()

    def _without_comments(self, text: str) -> str:
        """Comments become blank lines, so that row numbers stay those of the file."""
        quotes = checked = skipped = 0  # the quotation marks in the text up to `checked`, and the comments so far

        def blanked(line: re.Match[str]) -> str:
            nonlocal quotes, checked, skipped
            quotes += text.count(self.quote, checked, line.start())
            checked = line.start()
            cells = [tidy(cell) for cell in split_line(line[1], self.separator)]
            # After an odd number of quotation marks the line is the rest of a cell.
            if quotes % 2 or not self.layout.shape.is_comment(cells, every_row=self.request.every_row):
                return line[0]
            checked, skipped = line.end(), skipped + 1
            return "\n"

        if any(mark in text for mark in "#%/`"):  # a much quicker search than the next
            text = re.sub(r"\n *+([#%/`].*)", blanked, text)
        if skipped:
            self.layout.notes.append(f"Comments among or below the rows were skipped: {skipped:,}.")
        return text

    def _filled_rows(self, data: bytes, body: Body) -> np.ndarray:
        """Which rows are not blank. A row of marks such as `NA` is data, but parses as a blank one does."""
        filled, spaced = body.filled_cells() > 0, self.layout.shape.spaced
        blanks = re.escape(self.separator[0] + " \t" + self.quote).encode()
        only_blanks = filled.all() or (~filled).sum() == len(re.findall(rb"\n(?!\Z)[%s]*+(?=\n|\Z)" % blanks, data))
        if only_blanks and not (spaced and (pd.isna(body.columns[-1]) & filled).any()):
            return filled
        with warnings.catch_warnings(action="ignore"):
            marked = self._parse(data, na_values=[""]).notna().to_numpy()
        filled = marked.any(axis=1)
        # Footnotes may be short too, and are dropped later.
        if spaced and (short := filled & ~marked[:, -1] & ~body.footnotes()).any():
            raise InputError(
                f"{self.request.source}, row {body.rows[short.argmax()]}: fewer cells than the table has columns, and "
                "blanks alone do not show which is missing. Write NA in the gap."
            )
        return filled

    def _parse(self, data: bytes, **options: Any) -> pd.DataFrame:
        source, first_row = self.request.source, self.layout.first_row
        try:
            with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
                warnings.simplefilter("error", pd.errors.ParserWarning)  # It would drop the first row's extra cells.
                return pd.read_csv(
                    io.BytesIO(data),
                    sep={BLANKS: r"\s+", GUTTERS: "\t"}.get(self.separator, self.separator),
                    quotechar=self.quote,
                    escapechar=None if self.quote == '"' else "\\",
                    header=0,
                    names=range(self.layout.width),
                    index_col=False,
                    skip_blank_lines=False,  # Blank rows keep their place, so that row numbers stay those of the file.
                    skipinitialspace=True,
                    keep_default_na=False,
                    **_EXACT,
                    **options,
                )
        except pd.errors.ParserWarning as error:
            raise too_many_cells(source, first_row + 1) from error
        except pd.errors.ParserError as error:
            if found := re.search(r"line (\d+), saw", str(error)):
                raise too_many_cells(source, first_row + int(found[1]) - 1) from error
            row = re.search(r"row (\d+)", str(error))
            where = f", row {first_row + int(row[1])}" if row else ""
            raise InputError(f"{source}{where}: a quotation mark is never closed. Close it, or remove it.") from error
