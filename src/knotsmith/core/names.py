"""The one rule for names in generated code: a name is legal in Verilog, VHDL and C at once."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from knotsmith.core.comments import DIRECTIVE
from knotsmith.core.errors import InputError

MAX_LENGTH = 64

_SHAPE = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*")
# Type names and macros of the standard C headers.
_C_PATTERN = re.compile(r".*_t|M_[A-Z0-9_]+|(FP|SEEK|EXIT|HUGE|MATH|PRI|SCN)_\w+|[A-Z0-9_]+_(MIN|MAX|C)")
_LIBRARY = "the C library"
_OUTER = (_LIBRARY, "a cell of an FPGA")  # claims that a local name may hide
_MAX_STEM = MAX_LENGTH // 2  # of a default name, which leaves room for suffixes
# A product is not spelt, as in algebra.
_SPELLINGS = {"**": "pow", "^": "pow", "+": "plus", "-": "minus", "/": "over"}
# Words and products, with each call running to the end: the words alone then tell which formula it was.
_UNAMBIGUOUS = re.compile(r"(\w+[*(])*\w+\)*", re.ASCII)


@cache
def _reserved() -> dict[str, str]:
    """Each word in lower case, with what claims it."""
    claims: dict[str, str] = {}
    for section in files("knotsmith.core").joinpath("reserved.txt").read_text().split("# ")[1:]:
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
    return "starts like a synthesis directive" if DIRECTIVE.match(name) else ""


def check_name(name: object, suffix: str = "") -> str:
    """Return a name that can be a module, an entity and a C function, or refuse it with a suggestion.

    Give `suffix` where the code only ever uses the name with one: `tanh` is taken, and `tanh_table` is free.
    """
    if objection := _objection(name + suffix) if isinstance(name, str) else "must be text":
        raise InputError(f"The name {name!r} {objection}. Try {default_name(str(name), suffix)!r}.")
    return str(name)


def check_identifier(name: object) -> str:
    """Refuse only what is unsafe in code or as a file's name. For saved results, since reserved words get added."""
    if isinstance(name, str) and re.fullmatch(rf"[A-Za-z]\w{{0,{MAX_LENGTH - 1}}}", name, re.ASCII):
        return name
    return check_name(name)


def default_name(text: str, suffix: str = "") -> str:
    """A name that `check_name` accepts with this suffix, which is not appended. Different formulas get different names.

    `gelu` stays, `tanh` gives `tanh_unit`, `x*sin(x)` gives `x_sin_x` and `x+sin(x)` gives `x_plus_sin_x`. Where the
    words leave a doubt, as between `sin(x)+1` and `sin(x+1)`, four digits of a hash follow them.
    """
    spelt, is_lossy = text, any(character.isalnum() and not character.isascii() for character in _unaccented(text))
    if re.search(r"(?<![\w.])[\d.]*x(?![\w.])", text):  # a formula, and not a file's name
        spelt = re.sub(r"\*\*|[-+/^]", lambda sign: f"_{_SPELLINGS[sign[0]]}_", "".join(text.split()))
        spelt = re.sub(r"\.(?=\d)", "p", spelt)
        is_lossy |= not _UNAMBIGUOUS.fullmatch(spelt) or "_(" in spelt or "*_" in spelt
    name = _words(spelt)
    if is_lossy or len(name) > _MAX_STEM:
        digest = hashlib.sha256(ascii("".join(text.split())).encode()).hexdigest()
        name = f"{name[:_MAX_STEM].rstrip('_')}_{digest[:4]}"
    choices = (name, f"{name}_unit", f"unit_{name}", f"unit_{name}_0")
    return next(choice for choice in choices if not _objection(choice + suffix))


def _unaccented(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))


def _words(text: str) -> str:
    return "_".join(re.findall(r"[a-z0-9]+", _unaccented(text).lower())) or "activation"


class Namer:
    """Gives out distinct local names. Hints that will be asked for more than once are numbered from 1."""

    def __init__(self, top: str, hints: Iterable[str] = ()) -> None:
        self._taken = {top.lower()}
        self._repeated = {hint for hint, count in Counter(hints).items() if count > 1}
        self._numbers: Counter[str] = Counter()

    def __call__(self, hint: str) -> str:
        stem = hint if _SHAPE.fullmatch(hint) and hint.islower() else _words(hint)[:_MAX_STEM].rstrip("_")
        stem = stem if stem[0].isalpha() else f"n{stem}"
        name = "" if hint in self._repeated else stem
        while not name or name in self._taken or name.endswith("_t") or _reserved().get(name, _LIBRARY) not in _OUTER:
            self._numbers[stem] += 1
            name = f"{stem}_{self._numbers[stem]}"
        self._taken.add(name)
        return name
