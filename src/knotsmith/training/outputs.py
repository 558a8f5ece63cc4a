"""Refusing an output folder before the long work, not after it."""

import os
from collections.abc import Collection
from pathlib import Path

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath


def require_unused(folder: StrPath, names: Collection[str], *, overwrite: bool) -> None:
    """A result that took minutes to compute is never replaced unasked, even though knotsmith wrote it."""
    folder = Path(folder)
    home = next(parent for parent in (folder, *folder.resolve().parents) if parent.exists())
    if not home.is_dir() or not os.access(home, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write to {folder}: {home} is not a writable folder. Choose another place.")
    for name in names:
        if (folder / name).exists() and not overwrite:
            raise InputError(
                f"{folder / name} exists already. Choose another place, or pass --force (overwrite=True) to replace it."
            )
