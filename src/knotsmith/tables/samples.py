"""Measured samples of a function, from two columns of a table."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.tables.cells import quantity
from knotsmith.tables.reader import read_table
from knotsmith.tables.table import DataTable


@dataclass(frozen=True, eq=False)
class SampleColumns:
    x: Floats  # finite, in the file's order
    y: Floats
    rows: Ints  # each sample's row in the file, for messages
    names: tuple[str, str]
    notes: list[str]


def read_samples(
    path: StrPath, columns: Sequence[str] | None = None, *, spelling: Spelling = UNSTATED
) -> SampleColumns:
    """Read x and y from two `columns`, given by name or number, or from a table with just two columns of numbers."""
    table = read_table(path, expected=columns or (), numbered=True, spelling=spelling)
    names = _only_columns(table) if columns is None else [table.find(name) for name in columns]
    if len(names) != 2:
        to_learn = " To predict one column from several, use knotsmith train." if len(names) > 2 else ""
        raise InputError(
            f"Samples need two columns of numbers, x and y, and {path} gives {len(names)}: {names[:20]}. "
            f"Keep two, or choose them with --columns X Y.{to_learn}"
        )
    x, y = (table.numbers(name, way_out="Correct the cell, or remove the row.") for name in names)
    empty = np.isnan(x) | np.isnan(y)
    # A datasheet's column stops where the part's range ends. A gap between samples is more likely a slip.
    from_first, up_to_last = np.logical_or.accumulate(~empty), np.logical_or.accumulate(~empty[::-1])[::-1]
    inside = (from_first & up_to_last) | empty.all()
    if (gaps := empty & inside).any():
        first = int(gaps.argmax())
        raise InputError(
            f"{path}, row {table.rows[first]}: column {names[0 if np.isnan(x[first]) else 1]!r} has no value "
            f"(rows without one: {gaps.sum():,}). A sample needs both x and y: fill the cell, or remove the row."
        )
    rows = table.rows[inside]
    if empty.any():
        table.notes.append(
            f"Rows {rows[0]} to {rows[-1]} were used. Those beyond them, {empty.sum():,} in all, "
            f"lack a value of {names[0]!r} or {names[1]!r}."
        )
    return SampleColumns(x[inside], y[inside], rows, (names[0], names[1]), table.notes)


def _only_columns(table: DataTable) -> list[str]:
    names = [name for name in table.names if not table.is_empty(name)]
    if len(names) > 2:
        names = [name for name in names if table.is_numeric(name)]
    if len(names) > 2:  # A logger's timestamp is not one of its two readings.
        names = [name for name in names if not table.is_dates(name)]
    bare_numbers = [found for name in names for mark in ".," if (found := quantity(name, mark)) and not found.unit]
    if bare_numbers and not table.origin.spelling.header_row:
        raise InputError(
            f"{table.source}, above row {table.rows[0]}: {names} are neither column names nor two numbers. Correct it."
        )
    return names
