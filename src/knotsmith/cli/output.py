"""What a command prints: text for people, or one JSON object."""

import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any


def show(text: str, fields: Mapping[str, Any], *, as_json: bool) -> None:
    print(json.dumps(fields, allow_nan=False) if as_json else text)


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print("note:", note, file=sys.stderr)
