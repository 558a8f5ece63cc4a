"""The command line that repeats a piece of work, for reports and the headers of sources."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from knotsmith.core.comments import comment
from knotsmith.core.errors import InputError

ESCAPED = "--escaped"  # among a command's words: the others hold Python's backslash escapes


def flag(name: str) -> str:
    """How the command spells a keyword argument: `max_loss` is --max-loss."""
    return "--" + name.replace("_", "-")


def command_line(words: Iterable[object], options: Mapping[str, object]) -> str:
    """`knotsmith`, the words, then each option that is not None. False is written --no-NAME."""
    parts = ["knotsmith", *words]
    for name, value in options.items():
        if value is not None:
            values = () if isinstance(value, bool) else value if isinstance(value, tuple) else (value,)
            parts += [flag(f"no_{name}" if value is False else name), *values]
    return shlex.join(map(str, parts))


def for_comment(command: str) -> str:
    """The same command, spelt so that a comment holds it unchanged. Shells have no common way to write ° in ASCII."""
    if _fits_a_comment(command):
        return command
    words = [word.encode("unicode_escape").decode() for word in shlex.split(command)]
    # What `comment` would still break up, such as */, is made of these.
    words = [w if _fits_a_comment(f"'{w}'") else re.sub("[?/_]", lambda c: f"\\x{ord(c[0]):x}", w) for w in words]
    return shlex.join([*words, ESCAPED])


def unescaped(words: Sequence[str]) -> list[str]:
    """The arguments that were meant, if `for_comment` has spelt them."""
    if ESCAPED not in words:
        return list(words)
    try:
        return [word.encode("ascii", "backslashreplace").decode("unicode_escape") for word in words if word != ESCAPED]
    except UnicodeDecodeError as error:
        raise InputError(f"{error.object.decode()} has a broken escape. With {ESCAPED}, double a backslash.") from error


def _fits_a_comment(text: str) -> bool:
    return comment("//", text) == f"// {text}".rstrip()
