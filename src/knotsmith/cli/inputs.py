"""The files that a command reads."""

import os
from collections.abc import Iterator
from dataclasses import is_dataclass
from inspect import BoundArguments
from pathlib import Path
from typing import Any

from knotsmith.core.errors import InputError
from knotsmith.core.files import MANIFEST
from knotsmith.training.folder import RUN_FILES, is_run


def is_on_disk(word: str | Path) -> bool:
    """Whether a file or a folder has this name. `Path.exists` would raise on a formula too long to be one."""
    return os.path.exists(word)  # noqa: PTH110


def read_array(path: Path) -> Any:
    import numpy as np

    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is not a NumPy array of numbers ({error}). Save it with numpy.save.") from error


def input_files(bound: BoundArguments) -> Iterator[Path]:
    """Each file that is named by a positional word, or by a path option other than --out.

    They are found from the arguments, so that no command has to list its own.
    """
    options = [value for name, value in bound.kwargs.items() if name != "out"]
    named = [value for value in _leaves(bound.args) if isinstance(value, str | Path)]
    named += [value for value in _leaves(options) if isinstance(value, Path)]
    for path in map(Path, filter(is_on_disk, named)):
        yield from _model_files(path) if path.is_dir() else [path]


def _leaves(value: object) -> Iterator[object]:
    if is_dataclass(value):
        value = list(vars(value).values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _model_files(folder: Path) -> Iterator[Path]:
    """A folder may also hold outputs, such as earlier predictions, which stay free to be replaced."""
    yield from folder.glob("*.safetensors*")
    if is_run(folder):
        yield from (folder / name for name in (*RUN_FILES, MANIFEST))
