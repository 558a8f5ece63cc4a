"""Measured samples of a function, from two columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath
from knotsmith.tables.cells import quantity
from knotsmith.tables.reader import read_table


@dataclass(frozen=True, eq=False)
class SampleColumns:
    x: Floats  # finite, in the file's order
    y: Floats
    rows: Ints  # each sample's row in the file, for messages
    names: tuple[str, str]
    notes: list[str]


def read_samples(path: StrPath, columns: Sequence[str] | None = None, *, decimal: str | None = None) -> SampleColumns:
    """Read x and y from the two named `columns`, or from a table that has exactly two columns of numbers."""
    table = read_table(path, expected=columns or (), decimal=decimal)
    if columns is None:
        names = [name for name in table.names if table.cells[name].notna().any()]
        if len(names) > 2:
            names = [name for name in names if table.is_numeric(name)]
        if any((quantity(name, table.decimal) or (0, "unit"))[1] == "" for name in names):
            raise InputError(
                f"{path}, above row {table.rows[0]}: {names} are neither column names nor two numbers. Correct it."
            )
    else:
        names = [table.find(name) for name in columns]
    if len(names) != 2:
        raise InputError(
            f"Samples need two columns of numbers, x and y, and {path} gives {len(names)}: {names[:20]}. "
            "Keep two, or choose them with --columns X Y."
        )
    x, y = (table.numbers(name, way_out="Correct the cell, or remove the row.") for name in names)
    empty = np.isnan(x) | np.isnan(y)
    if empty.any():
        first = int(empty.argmax())
        raise InputError(
            f"{path}, row {table.rows[first]}: column {names[0 if np.isnan(x[first]) else 1]!r} has no value "
            f"(rows without one: {empty.sum():,}). A sample needs both x and y: fill the cell, or remove the row."
        )
    return SampleColumns(x, y, table.rows, (names[0], names[1]), table.notes)
