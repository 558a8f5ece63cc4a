"""The envelope around every saved JSON file: its kind and its format version."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from knotsmith.core.errors import InputError
from knotsmith.core.files import STAMP, StrPath


def to_json(kind: str, version: int, body: Mapping[str, Any]) -> str:
    """Strict JSON with one top-level field to a line."""
    fields = {"kind": kind, "format_version": version, "generator": STAMP, **body}
    lines = [f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in fields.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


@contextmanager
def reading(path: StrPath, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """Yield a saved file's fields. A missing or ill-typed field met inside the block becomes one clear error."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open the saved {kind} {path}: {error.strerror}. Check the path.") from error
    try:
        fields = json.loads(data)
        if not isinstance(fields, dict) or fields.get("kind") != kind:
            raise InputError(f"{path} is not a saved knotsmith {kind}. Give a file that knotsmith saved as a {kind}.")
        if fields["format_version"] > version:
            raise InputError(
                f"{path} has format version {fields['format_version']}, and this knotsmith reads {kind}s up to "
                f"version {version}. Upgrade knotsmith."
            )
        yield fields
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InputError(
            f"The saved {kind} {path} is cut short or damaged ({type(error).__name__}: {error}). "
            "Restore it from a copy, or save it again."
        ) from error
