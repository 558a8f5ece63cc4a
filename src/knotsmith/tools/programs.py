"""Running outside programs, each in a scratch folder."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from knotsmith.core.errors import ToolError


def find(*names: str) -> str | None:
    """The first of these programs on PATH, or beside this Python, where a wheel puts its commands."""
    found = (shutil.which(name) or shutil.which(name, path=Path(sys.executable).parent) for name in names)
    return next((str(Path(path).absolute()) for path in found if path), None)


@contextmanager
def scratch(files: Mapping[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="knotsmith-") as name:
        for file, text in files.items():
            Path(name, file).write_text(text)
        yield Path(name)


@contextmanager
def deep_stacks() -> Iterator[None]:
    """Programs started in the block get all the stack that is allowed. GHDL builds a memory's first words on it."""
    if sys.platform != "linux":
        yield
        return
    import resource

    usual, most = resource.getrlimit(resource.RLIMIT_STACK)
    resource.setrlimit(resource.RLIMIT_STACK, (most, most))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_STACK, (usual, most))


def attempt(command: Sequence[str], folder: Path) -> tuple[bool, str]:
    """Whether a command succeeded, and all that it printed."""
    try:
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        raise ToolError(f"Cannot start {command[0]}: {error.strerror}. Check its installation.") from error
    return done.returncode == 0, done.stdout.decode(errors="replace")


def run(command: Sequence[str], folder: Path) -> str:
    succeeded, output = attempt(command, folder)
    if not succeeded:
        raise failure(command[0], output)
    return output


def failure(program: str, output: str) -> ToolError:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    telling = [line for line in lines if "error" in line.lower()][:3] or lines[-3:]
    return ToolError(f"{Path(program).name} failed: {' '.join(telling)[:600] or 'it printed nothing'}")
