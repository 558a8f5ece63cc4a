"""What one cell means: a number in one of its usual spellings, a missing value, or a word."""

import re
import unicodedata
from typing import NamedTuple

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "."})
# What a failed calculation leaves. It stands where a number should, and is never skipped as a gap or as a heading.
FAILED = re.compile(r"#(DIV/0!|VALUE!|REF!|NAME\?|NUM!|NULL!|SPILL!|CALC!|ERROR!)|Err:\d{3}|(?i:[-+]?inf(inity)?)")


def _grammar(fraction: str, point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d+)"
    return re.compile(
        r"(?!0[xX])"  # `0xff` is not a 0 with a unit
        r"(?P<sign>[-+(]?)(?P<currency>[$€£¥]?) ?(?P<inner>-?)"
        rf"(?P<digits>(?:{whole}(?:{fraction})?|[{point}]\d+)(?:[eE][-+]?\d+)?)"
        r"(?P<after>[-)]?) ?(?P<unit>(?:[%$€£¥°℃]|[^\W\d_])(?:[^\W\d_]|/){0,7})?"
    )


_GRAMMARS = {".": _grammar(r"\.\d*", ".", ","), ",": _grammar(r",\d+", ",", ".")}
_PLAIN_NUMBER = re.compile(r"-?\d{1,99}([.,]\d{1,99})?")  # a shortcut past the grammars
_TO_PYTHON = {".": str.maketrans("", "", ", '\u2019"), ",": str.maketrans(",", ".", ". '\u2019")}
# Not NFKC, which would turn ten squared into 102.
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("−\u00a0\u2009\u202f", "-   ")
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}


class Quantity(NamedTuple):
    value: float
    unit: str  # with the currency sign; empty for a bare number


def tidy(cell: str) -> str:
    """One form for full-width characters, accents, no-break spaces and the minus sign."""
    return (cell if cell.isascii() else unicodedata.normalize("NFC", cell).translate(_PLAIN)).strip()


def quantity(cell: str, decimal: str) -> Quantity | None:
    """A tidy cell such as `-1,234.5`, `(12)` or `3 kg`, read with this decimal mark; None for anything else."""
    found = _GRAMMARS[decimal].fullmatch(cell) if len(cell) < 400 else None
    if not found or not (sign := _SIGNS.get(found["sign"] + found["inner"] + found["after"])):
        return None
    value = sign * float(found["digits"].translate(_TO_PYTHON[decimal]))
    return Quantity(value, found["currency"] + (found["unit"] or ""))


def is_number(cell: str) -> bool:
    return bool(_PLAIN_NUMBER.fullmatch(cell) or quantity(cell, ".") or quantity(cell, ","))


def is_missing(cell: str) -> bool:
    return cell.casefold() in MISSING


def cell_text(cell: object) -> str:
    """A typed cell as a spreadsheet shows it: 2.0 is `2`."""
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)


def name_key(name: str) -> str:
    """Equal for `median_income`, `Median Income` and `medianIncome`, and for NumPy's header `# median_income`."""
    return re.sub(r"^#(?=.)|[\s_-]+", "", tidy(name).casefold())


def spelling_key(label: str) -> str:
    """Equal for `Red`, `red` and `red.`, and for `2` and `2.0`. A lone letter keeps its case."""
    label = tidy(label)
    return label if len(label) < 2 else re.sub(r"(?<=\d)\.0+$|\.$", "", label.casefold())
