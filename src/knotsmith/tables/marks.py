"""The decimal mark of one column. `1,234` and `1.234` can each be read in two ways, so other cells must settle it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.tables.cells import quantity

_EITHER_WAY = re.compile(r"[^\d.,]*[1-9]\d{0,2}([.,])\d{3}[^\d.,]*")
_OTHER = {".": ",", ",": "."}


class Mark(NamedTuple):
    decimal: str
    doubtful: int | None = None  # the place of a cell that the column leaves with two readings


def column_mark(cells: Sequence[str], counts: Ints, separator: str, stated: str | None) -> Mark:
    """The mark of a column, from its distinct tidy numbers and how often each occurs."""
    needing = {".": 0, ",": 0}  # cells that are numbers under this mark alone
    open_cells: dict[str, list[int]] = {".": [], ",": []}  # by the character that they hold
    grouped = set()  # characters that some cell proves to be a thousands mark
    for place, cell in enumerate(cells):
        if "." not in cell and "," not in cell:
            continue
        if not (found := _EITHER_WAY.fullmatch(cell)):
            mark = "." if quantity(cell, ".") else ","
            needing[mark] += counts[place]
            if _OTHER[mark] in cell:
                grouped.add(_OTHER[mark])
        elif cell.lstrip("-+(")[0] in "$£":  # These go with a decimal point.
            needing["."] += counts[place]
            grouped.add(",")
        else:
            open_cells[found[1]].append(place)
    if any(needing.values()):
        mark = stated if stated and needing[stated] else max(needing, key=needing.__getitem__)
        # One `2,5` among many like `1.125` may be a slip, and must not multiply the others by a thousand.
        thousands = open_cells[_OTHER[mark]]
        outvoted = counts[thousands].sum() >= needing[mark] and _OTHER[mark] not in grouped
        if not outvoted:
            return Mark(mark)
        return Mark(stated) if stated else Mark(mark, doubtful=thousands[0])
    if stated:
        return Mark(stated)
    if open_cells[","]:
        return Mark(".", doubtful=open_cells[","][0])
    if open_cells["."] and _point_may_group(separator, any(re.fullmatch(r"-?\d{3}", cell) for cell in cells)):
        return Mark(".", doubtful=open_cells["."][0])
    return Mark(".")


def may_hide_thousands(values: Floats, decimal: str, separator: str) -> bool:
    """Whether floats that a parser read with this mark could have come from text that `column_mark` doubts."""
    if separator == ",":
        return False
    sizes = np.abs(values[np.isfinite(values)])
    whole = sizes == np.round(sizes)
    fractional = sizes[~whole]
    # Only a number such as 1.234 or 987.654 can be read in two ways, and any other with a fraction settles the column.
    if ((fractional < 1) | (fractional >= 1000) | (fractional != np.round(fractional, 3))).any():
        return False
    # A long column of fixed decimals has the odd 273.000, which is no sign of a bare whole number.
    hundreds = (whole & (sizes >= 100) & (sizes < 1000)).sum()
    return decimal == "," or _point_may_group(separator, hundreds > 0.01 * (fractional >= 100).sum())


def settles(cell: str, decimal: str) -> bool:
    """Whether this number shows that the mark in it is a decimal mark."""
    return decimal in cell and not _EITHER_WAY.fullmatch(cell)


def _point_may_group(separator: str, bare_hundreds: bool) -> bool:
    """Semicolons come from locales that write 1.000 for a thousand. Elsewhere only 999 beside 1.000 suggests it."""
    return separator == ";" or (separator != "," and bare_hundreds)
