"""Names that are legal in Verilog, VHDL and C at once, and comments that stay comments."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from knotsmith.core.errors import InputError

MAX_LENGTH = 64

_SHAPE = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
# Type names and macros of the standard C headers.
_C_PATTERN = re.compile(r".*_t|M_[A-Z0-9_]+|(FP|SEEK|EXIT|HUGE|MATH|PRI|SCN)_\w+|[A-Z0-9_]+_(MIN|MAX|C)")
# A comment that starts with one of these is an instruction to some tool.
_DIRECTIVE = re.compile(r"\s*(verilator|synopsys|synthesis|pragma|cadence|ambit|altera|xilinx|psl\b|lint\b)", re.I)
_LIBRARY = "the C library"


@cache
def _reserved() -> dict[str, str]:
    """Each word in lower case, with what claims it."""
    claims: dict[str, str] = {}
    for section in files("knotsmith.emit").joinpath("reserved.txt").read_text().split("# ")[1:]:
        owner, _, words = section.partition("\n")
        for word in words.split():
            stem = word.removesuffix("*")
            variants = ("", "f", "l", "f16", "f32", "f64", "f128", "f32x", "f64x") if stem != word else ("",)
            claims |= {stem + ending: owner for ending in variants}
    return claims


def _objection(name: str) -> str:
    if not _SHAPE.fullmatch(name) or len(name) > MAX_LENGTH:
        return f"must be a letter, then letters, digits and single underscores, {MAX_LENGTH} characters at most"
    if owner := _reserved().get(name.lower()):
        return f"is taken by {owner}"
    if _C_PATTERN.fullmatch(name):
        return f"is of a kind that {_LIBRARY} reserves"
    return "starts like a synthesis directive" if _DIRECTIVE.match(name) else ""


def check_name(name: object) -> str:
    """Return a name that can be the module, the entity and the C function, or refuse it with a suggestion."""
    if objection := _objection(name) if isinstance(name, str) else "must be text":
        raise InputError(f"The name {name!r} {objection}. Try {default_name(str(name))!r}.")
    return str(name)


def default_name(text: str) -> str:
    """A legal name from any text: `gelu` stays, `tanh` gives `tanh_unit`, and `x*sin(x)` gives `x_sin_x`."""
    name = _words(text)
    return next(choice for choice in (name, f"{name}_unit", f"unit_{name}", "unit_0") if not _objection(choice))


def _words(text: str) -> str:
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return "_".join(re.findall(r"[a-z0-9]+", plain.lower()))[: MAX_LENGTH // 2].rstrip("_") or "activation"


class Namer:
    """Gives out distinct local names. Hints that will be asked for more than once are numbered from 1."""

    def __init__(self, top: str, hints: Iterable[str] = ()) -> None:
        self._taken = {top.lower()}
        self._repeated = {hint for hint, count in Counter(hints).items() if count > 1}
        self._numbers: Counter[str] = Counter()

    def __call__(self, hint: str) -> str:
        stem = hint if _SHAPE.fullmatch(hint) and hint.islower() else _words(hint)
        stem = stem if stem[0].isalpha() else f"n{stem}"
        name = "" if hint in self._repeated else stem
        while not name or name in self._taken or name.endswith("_t") or _reserved().get(name, _LIBRARY) != _LIBRARY:
            self._numbers[stem] += 1
            name = f"{stem}_{self._numbers[stem]}"
        self._taken.add(name)
        return name


def comment(marker: str, text: str) -> str:
    """One line of ASCII that no preprocessor or tool takes for anything but a comment."""
    line = " ".join(text.splitlines()).encode("ascii", "backslashreplace").decode()
    line = re.sub(r"[\x00-\x1f\x7f]", " ", line).rstrip()
    line = re.sub(r"(?i)(translate|synthesis)_(?=o(n|ff))|(\?)(?=\?)|(\*)(?=/)|(/)(?=\*)", r"\g<0> ", line)
    if _DIRECTIVE.match(line) or line.endswith("\\"):
        line = f'"{line}"'
    return f"{marker} {line}".rstrip()
