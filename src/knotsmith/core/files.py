"""Writing outputs whole or not at all, and never over a file that knotsmith did not write."""

import hashlib
import json
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

from knotsmith.core.errors import InputError

StrPath = str | PathLike[str]

# A lone file carries this near its start, as a comment or as metadata, to show who wrote it.
STAMP = "written by knotsmith"
# A folder lists the digest of each file, so that a file which the user has edited since is safe too.
MANIFEST = ".knotsmith.json"


def write_file(path: StrPath, content: str | bytes, *, overwrite: bool = False) -> Path:
    """Write one file. An existing one is replaced only if it carries the stamp or has this very content."""
    path, data = Path(path), _as_bytes(content)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give the name of a file.")
    if path.exists() and not overwrite:
        with path.open("rb") as old:
            head = old.read(max(len(data) + 1, 1024))
        if head != data and STAMP.encode() not in head[:1024]:
            raise _foreign(path)
    _publish(path.parent, {path.name: data}, [])
    return path


def write_folder(folder: StrPath, files: Mapping[str, str | bytes], *, owner: str, overwrite: bool = False) -> Path:
    """Write a set of files, and remove those left from the same `owner`'s last set, such as one design's."""
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and the output is a folder. Choose another name.")
    new = {name: _as_bytes(content) for name, content in files.items()}
    listed = _read_manifest(folder)

    def is_ours(name: str) -> bool:
        path = folder / name
        return path.is_file() and name in listed and listed[name]["sha256"] == _digest(path.read_bytes())

    for name, data in new.items():
        path = folder / name
        if path.is_dir() or (path.exists() and not overwrite and not is_ours(name) and path.read_bytes() != data):
            raise _foreign(path)
    stale = [name for name, entry in listed.items() if entry["owner"] == owner and name not in new and is_ours(name)]
    manifest = {name: entry for name, entry in listed.items() if entry["owner"] != owner}
    manifest |= {name: {"owner": owner, "sha256": _digest(data)} for name, data in new.items()}
    _publish(folder, {**new, MANIFEST: json.dumps(manifest, indent=1).encode()}, stale)
    return folder


def _read_manifest(folder: Path) -> dict[str, dict[str, str]]:
    try:
        entries = json.loads((folder / MANIFEST).read_bytes()).items()
        return {n: {"owner": e["owner"], "sha256": e["sha256"]} for n, e in entries if Path(n).name == n}
    except (FileNotFoundError, ValueError, AttributeError, KeyError, TypeError):
        return {}  # Without a readable list no file counts as ours, which is the safe side.


def _publish(folder: Path, files: Mapping[str, bytes], stale: list[str]) -> None:
    """Stage everything first: only renames, which need no space, touch the visible files."""
    home = next(parent for parent in (folder.resolve(), *folder.resolve().parents) if parent.exists())
    try:
        staging = Path(tempfile.mkdtemp(prefix=".knotsmith-", dir=home))
        try:
            for name, data in files.items():
                (staging / name).write_bytes(data)
            with _uninterrupted():
                folder.mkdir(parents=True, exist_ok=True)
                for name in files:
                    (staging / name).replace(folder / name)
                for name in stale:
                    (folder / name).unlink()
        finally:
            shutil.rmtree(staging)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from error


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C back until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    previous = signal.signal(signal.SIGINT, lambda number, _: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous)
        if held:
            signal.raise_signal(signal.SIGINT)


def _foreign(path: Path) -> InputError:
    return InputError(
        f"{path} exists, and is not a file that knotsmith wrote and left unchanged. "
        "Choose another place, or pass --force (overwrite=True) to replace it."
    )


def _as_bytes(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
