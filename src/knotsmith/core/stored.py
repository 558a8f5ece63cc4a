"""The envelope around every saved JSON file: its kind and its format version."""

import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import UnionType
from typing import Any, Literal, TypeVar, get_args, get_origin, get_type_hints

import msgspec

from knotsmith.core.errors import InputError
from knotsmith.core.files import STAMP, Files, StrPath, digest, listed_digest

Record = TypeVar("Record")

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
            raise InputError(f"{path} is not a saved knotsmith {kind}. Give a file that knotsmith saved as a {kind}.")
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


def typed(kind: type[Record], value: Any, name: str = "a field") -> Record:
    """A JSON value as a type, with dataclasses built by their annotations. Call it inside `reading`."""
    origin, parts = get_origin(kind) or kind, get_args(kind)
    result: Any = value
    if origin is UnionType:  # always `X | None`
        result = None if value is None else typed(parts[0], value, name)
    elif dataclasses.is_dataclass(kind):
        # A field whose default is None may be absent, as it is from a file written before the field was added.
        value = {field.name: None for field in dataclasses.fields(kind) if field.default is None} | value
        result = kind(**{key: typed(hint, value[key], key) for key, hint in get_type_hints(kind).items()})
    elif origin in (list, tuple, Sequence) and isinstance(value, list):
        hints = parts if origin is tuple and ... not in parts else parts[:1] * len(value)
        items = [typed(hint, item, name) for hint, item in zip(hints, value, strict=True)]
        result = tuple(items) if origin is tuple else items
    elif origin is float and type(value) in (int, float):
        result = float(value)
    elif origin is bool and value in (0, 1):
        result = bool(value)
    elif not (value in parts if origin is Literal else origin is Any or type(value) is origin):
        raise TypeError(f"{name} cannot be {value!r:.40}")
    elif origin is int and abs(value) >= 2**63:
        raise ValueError(f"{name} is too large")
    return result
