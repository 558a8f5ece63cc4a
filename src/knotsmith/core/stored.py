"""The envelope around every saved JSON file: its kind and its format version."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from knotsmith.core.errors import InputError
from knotsmith.core.files import STAMP, Files, StrPath, digest, listed_digest

# These three kinds are all saved as design.json, so they are easily taken for each other.
_LOADERS = {"design": "Design.load", "bank": "Bank.load", "network": "NetworkDesign.load"}
_SIGNS_OF_DAMAGE = (
    msgspec.DecodeError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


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
            other = _LOADERS.get(str(fields.get("kind"))) if isinstance(fields, dict) else None
            way_out = f"It opens with knotsmith.{other}." if other else f"Give a file that knotsmith saved as a {kind}."
            raise InputError(f"{path} is not a saved knotsmith {kind}. {way_out}")
        if fields["format_version"] > version:
            raise InputError(
                f"{path} has format version {fields['format_version']}, and this knotsmith reads {kind}s up to "
                f"version {version}. Upgrade knotsmith."
            )
        json.dumps(fields, allow_nan=False, ensure_ascii=False).encode()  # Refuses NaN, infinity and broken text.
        yield fields
    except InputError:
        raise
    except _SIGNS_OF_DAMAGE as error:
        raise InputError(
            f"The saved {kind} {path} is cut short or damaged ({type(error).__name__}: {error}). "
            "Restore it from a copy, or save it again."
        ) from error


def with_parts(body: Mapping[str, Any], parts: Files) -> dict[str, Any]:
    """A body that holds the digests of the other files of its result, so that `read_part` can tell them."""
    return {**body, "sha256": {name: digest(content) for name, content in parts.items()}}


def read_part(path: Path, fields: Mapping[str, Any]) -> bytes:
    """A file that belongs with the JSON file of these fields. Call it inside `reading`."""
    way_out = "Restore the whole folder from a copy, or save it again."
    try:
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} is missing or cannot be read: {error.strerror}. {way_out}") from error
    # Version 0.1 kept digests only in the folder's manifest.
    expected = fields["sha256"][path.name] if "sha256" in fields else listed_digest(path)
    if expected not in (None, digest(data)):
        raise InputError(f"{path} is cut short, damaged or from another {fields['kind']}. {way_out}")
    return data


def require_fields(entries: Iterable[Mapping[str, Any]], *names: str) -> None:
    """For fields that have defaults, which msgspec would put in their place unnoticed. Call it inside `reading`."""
    for entry in entries:
        if missing := [name for name in names if name not in entry]:
            raise KeyError(missing[0])
