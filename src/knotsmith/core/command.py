"""The command line that repeats a piece of work, for reports and the headers of sources."""

import shlex
from collections.abc import Iterable, Mapping


def command_line(words: Iterable[object], options: Mapping[str, object]) -> str:
    """`knotsmith`, the words, then each option that is not None. False is written --no-NAME."""
    parts = ["knotsmith", *words]
    for name, value in options.items():
        if value is not None:
            values = () if isinstance(value, bool) else value if isinstance(value, tuple) else (value,)
            parts += [f"--{'no-' * (value is False)}{name.replace('_', '-')}", *values]
    return shlex.join(map(str, parts))
