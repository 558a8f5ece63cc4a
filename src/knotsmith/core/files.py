"""The one rule for outputs.

1. A command never removes or replaces one of its own inputs, even with `overwrite`.
2. Without `overwrite` nothing is removed, and a file is replaced only by the same bytes. The one exception is the
   unedited report of a result whose other files are all the same: it may show other checks.
3. A result appears whole or not at all.

So only a report may depend on the time, or on how a command was spelt.
"""

import hashlib
import json
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

import msgspec

from knotsmith.core.errors import InputError
from knotsmith.core.publish import Writer, claimed, publish

StrPath = str | os.PathLike[str]
Files = Mapping[str, str | bytes]  # contents, by name within a folder; a name may start with subfolders

# Files carry this near their start, as a comment or as metadata, for whoever finds them.
STAMP = "written by knotsmith"
# In each output folder: the result that each file belongs to, and its digest as written.
MANIFEST = ".knotsmith.json"

_WAY_OUT = "Choose another place or name, or pass --force (overwrite=True) to replace it."
_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())


class _Listed(msgspec.Struct):
    owner: str
    sha256: str


@contextmanager
def protecting(inputs: Iterable[StrPath]) -> Iterator[None]:
    """Within the block, nothing is written over these files, by whatever path they are reached."""
    token = _inputs.set((*_inputs.get(), *map(Path, inputs)))
    try:
        yield
    finally:
        _inputs.reset(token)


def write_file(path: StrPath, content: str | bytes, *, overwrite: bool = False) -> Path:
    """Write a result that is one file. A link is followed."""
    path, data = Path(path), _as_bytes(content)
    _require_replaceable(path)
    real = Path(os.path.realpath(path))
    _require_writable(real.parent)
    with claimed(real.parent):
        if not overwrite and _differs(path, data):
            raise InputError(f"{path} exists, and holds something else. {_WAY_OUT}")
        publish(real.parent, {real.name: data})
    return path


def write_large_file(path: StrPath, writer: Writer, *, overwrite: bool = False) -> Path:
    """As `write_file`, for content that is not known until it is written. Any existing file is then in the way."""
    path, real = Path(path), Path(os.path.realpath(path))
    require_unused(path.parent, [path.name], overwrite=overwrite)
    with claimed(real.parent):
        publish(real.parent, {real.name: writer})
    return path


def write_folder(
    folder: StrPath, files: Files, *, owner: str, overwrite: bool = False, second_names: Mapping[str, str] | None = None
) -> Path:
    """Write a result that is a set of files.

    `owner` tells it from other results in the folder, as "design gelu" or "run" do. With `overwrite`, the unedited
    files of the owner's earlier set go too. A file in `second_names` takes that name if another result has its first.
    """
    folder = Path(folder)
    _require_writable(folder)
    new = {name: _as_bytes(content) for name, content in files.items()}
    with claimed(folder):
        listed = _read_manifest(folder)
        earlier = {name: entry.sha256 for name, entry in listed.items() if entry.owner == owner}
        for first, second in (second_names or {}).items():
            if second in earlier or (first in listed and first not in earlier):
                new[second] = new.pop(first)
        for name in new:
            _require_replaceable(folder / name)
        stale = []
        if overwrite:
            left = (name for name in earlier if name not in new and not _is_input(folder / name))
            stale = [name for name in left if digest((folder / name).read_bytes()) == earlier[name]]
            listed = {name: entry for name, entry in listed.items() if name not in earlier}
        else:
            _require_same_result(folder, new, listed, owner)
        listed |= {name: _Listed(owner, digest(data)) for name, data in new.items()}
        publish(folder, new | {MANIFEST: json.dumps(msgspec.to_builtins(listed), indent=1).encode()}, stale)
    return folder


def require_room(folder: StrPath, files: Files, *, owner: str, overwrite: bool) -> None:
    """Refuse at once what `write_folder` would refuse later for these files, which are part of a result."""
    folder = Path(folder)
    require_unused(folder, files, overwrite=True)
    if not overwrite:
        _require_same_result(
            folder, {name: _as_bytes(text) for name, text in files.items()}, _read_manifest(folder), owner
        )


def require_unused(folder: StrPath, names: Collection[str], *, overwrite: bool) -> None:
    """Refuse a folder before long work, and not after it. The result is not known yet, so any file is in the way."""
    _require_writable(Path(folder))
    for path in (Path(folder, name) for name in names):
        _require_replaceable(path)
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists already. {_WAY_OUT}")


def digest(data: str | bytes) -> str:
    return hashlib.sha256(_as_bytes(data)).hexdigest()


def listed_digest(path: Path) -> str | None:
    """The digest that a file had when it was written, if its folder says."""
    entry = _read_manifest(path.parent).get(path.name)
    return entry.sha256 if entry else None


def _require_same_result(folder: Path, new: Mapping[str, bytes], listed: Mapping[str, _Listed], owner: str) -> None:
    results = {name: entry for name, entry in listed.items() if entry.owner == owner and not name.endswith(".html")}
    is_repeat = all(name in new and digest(new[name]) == entry.sha256 for name, entry in results.items())
    for name, data in new.items():
        path, entry = folder / name, listed.get(name)
        if not _differs(path, data):
            continue
        if entry is None:
            raise InputError(f"{path} exists, and holds something else. {_WAY_OUT}")
        if digest(path.read_bytes()) != entry.sha256:
            raise InputError(f"{path} exists, and has been edited since knotsmith wrote it. {_WAY_OUT}")
        if entry.owner != owner or not is_repeat:
            raise InputError(f"{path} exists, and belongs to an earlier, different result ({entry.owner}). {_WAY_OUT}")


def _require_writable(folder: Path) -> None:
    home = next(parent for parent in (folder, *folder.absolute().parents) if os.path.lexists(parent))
    if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: {home} is not a writable folder. Choose another place.")


def _require_replaceable(path: Path) -> None:
    """What even `overwrite` does not allow."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is {'a folder' if path.is_dir() else 'a device or a pipe'}. Give the name of a file.")
    if _is_input(path):
        raise InputError(f"{path} is an input of this command, so even --force keeps it. Choose another place.")
    if any(parent.is_file() for parent in path.parents):
        _require_writable(path.parent)


def _is_input(path: Path) -> bool:
    return path.exists() and any(source.exists() and path.samefile(source) for source in _inputs.get())


def _differs(path: Path, data: bytes) -> bool:
    return path.exists() and (path.stat().st_size != len(data) or path.read_bytes() != data)


def _read_manifest(folder: Path) -> dict[str, _Listed]:
    """The listed files that are still there."""
    try:
        entries = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=dict[str, _Listed])
    except (FileNotFoundError, msgspec.DecodeError):
        return {}  # Without a readable list no file counts as ours, which is the safe side.
    # Version 0.1 listed a design under its bare name, which could be that of a run.
    bare = {entry.owner for name, entry in entries.items() if name == f"{entry.owner}.v"}
    home = folder.resolve()
    return {
        name: _Listed(f"design {entry.owner}" if entry.owner in bare else entry.owner, entry.sha256)
        for name, entry in entries.items()
        if (folder / name).is_file() and (folder / name).parent.resolve().is_relative_to(home)
    }


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content
