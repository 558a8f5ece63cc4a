"""Telling a run's folder from other paths. Commands ask this of every path, so it loads no numerical library."""

from pathlib import Path

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath

RUN_FILES = ("run.json", "model.safetensors", "circuit.json", "rows.safetensors", "report.html")


def is_run(path: StrPath) -> bool:
    return (Path(path) / "run.json").is_file()


def refuse_near_run(path: Path) -> None:
    """Refuse a path that is one level off: a file of a run, or a folder that holds a front of runs."""
    if path.name in RUN_FILES and is_run(path.parent):
        raise InputError(f"{path} is one file of a run. Give the whole folder: {path.parent}")
    areas = sorted(int(found.parent.name) for found in path.glob("*/run.json") if found.parent.name.isdecimal())
    if areas:
        raise InputError(
            f"{path} holds a run for each of the areas {', '.join(map(str, areas))}. "
            f"Give one, such as {path / str(areas[0])}."
        )
