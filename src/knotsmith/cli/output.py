"""What a command prints: text for people, or one JSON object."""

import json
from collections.abc import Mapping
from typing import Any


def show(text: str, fields: Mapping[str, Any], *, as_json: bool) -> None:
    print(json.dumps(fields, allow_nan=False) if as_json else text)
