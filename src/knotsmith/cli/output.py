"""What a command prints: text for people, or one JSON object."""

import io
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any


def show(text: str, fields: Mapping[str, Any], *, as_json: bool) -> None:
    print(json.dumps(fields, allow_nan=False) if as_json else text)


def print_table(text: str) -> None:
    """Data goes out in UTF-8, as it would to a file, so that no label is lost to the encoding of a pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not sys.stdout.isatty():
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="")


def escape_unprintable() -> None:
    """From now on, a character that the output's encoding lacks is shown as an escape."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print("note:", note, file=sys.stderr)
