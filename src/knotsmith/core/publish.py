"""Putting files in place: one writer at a time, and all of them or none. `core/files.py` decides whether to."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

Writer = Callable[[Path], object]  # makes a file at the given path, for content too large to copy in memory

_STAGING = ".knotsmith-staging-"
_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder and wait for other writers, as under `make -j`. A folder that stays empty is removed again."""
    made = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _locked(folder):
            yield
    finally:
        _remove_empty(made)


def publish(folder: Path, files: Mapping[str, bytes | Writer], stale: Iterable[str] = ()) -> None:
    """Stage everything first: only renames, which need no space, touch the visible files. Call it inside `claimed`."""
    try:
        with _uninterrupted():
            for abandoned in folder.glob(f"{_STAGING}*"):  # by a writer that was killed
                shutil.rmtree(abandoned, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
                staged = {name: Path(staging, str(number)) for number, name in enumerate(files)}
                for name, path in staged.items():
                    content = files[name]
                    content(path) if callable(content) else path.write_bytes(content)
                for name, path in staged.items():
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    path.replace(folder / name)
            for name in stale:
                (folder / name).unlink()
                _remove_empty(folder / parent for parent in Path(name).parents[:-1])
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(folder)) from error


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The lock is on the folder itself, so it leaves no file and ends with the process. Windows has no such lock."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            with suppress(OSError):  # Nor have some network file systems.
                fcntl.flock(handle, fcntl.LOCK_EX)
        yield


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C, `kill` and a closed terminal back until the block ends."""
    is_main = threading.current_thread() is threading.main_thread()
    # A handler that was not set from Python cannot be put back.
    numbers = [number for number in _SIGNALS if is_main and signal.getsignal(number) is not None]
    held: list[int] = []
    previous = {number: signal.signal(number, lambda number, _: held.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        for caught in held:
            signal.raise_signal(caught)
