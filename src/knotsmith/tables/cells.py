"""What one cell means: a number in one of its usual spellings, a missing value, or a word."""

import re
import unicodedata

MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "--", "."})


def _grammar(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{group} '\u2019]\d{{3}})+|\d+)"
    return re.compile(
        r"(?P<sign>[-+(]?)(?P<currency>[$€£¥]?) ?(?P<inner>-?)"
        rf"(?P<digits>(?:{whole}(?:[{point}]\d*)?|[{point}]\d+)(?:[eE][-+]?\d+)?)"
        r"(?P<after>[-)]?) ?(?P<unit>(?:[%$€£¥°℃]|[^\W\d_])(?:[^\W\d_]|/){0,7})?"
    )


_GRAMMARS = {".": _grammar(".", ","), ",": _grammar(",", ".")}
# Not NFKC, which would turn ten squared into 102.
_PLAIN = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | str.maketrans("−\u00a0\u2009\u202f", "-   ")
_SIGNS = {"": 1, "+": 1, "-": -1, "()": -1}


def tidy(cell: str) -> str:
    """One form for full-width characters, accents, no-break spaces and the minus sign."""
    return unicodedata.normalize("NFC", cell).translate(_PLAIN).strip()


def quantity(cell: str, decimal: str) -> tuple[float, str] | None:
    """The value and the unit of a tidy cell such as `-1,234.5`, `(12)` or `3 kg`; None for anything else."""
    found = _GRAMMARS[decimal].fullmatch(cell) if len(cell) < 100 else None
    if not found or not (sign := _SIGNS.get(found["sign"] + found["inner"] + found["after"])):
        return None
    digits = re.sub(rf"[^\deE+\-{decimal}]", "", found["digits"]).replace(",", ".")
    return sign * float(digits), found["currency"] + (found["unit"] or "")


def is_number(cell: str) -> bool:
    return any(quantity(cell, decimal) for decimal in ".,")


def is_word(cell: str) -> bool:
    return cell.casefold() not in MISSING and not is_number(cell)


def name_key(name: str) -> str:
    """Equal for `median_income`, `Median Income` and `medianIncome`, and for NumPy's header `# median_income`."""
    return re.sub(r"^#\s|[\s_-]+", "", tidy(name).casefold())


def spelling_key(label: str) -> str:
    """Equal for `Red`, `red` and `red.`, and for `2` and `2.0`. A lone letter keeps its case."""
    label = tidy(label)
    return label if len(label) < 2 else re.sub(r"(?<=\d)\.0+$|\.$", "", label.casefold())
