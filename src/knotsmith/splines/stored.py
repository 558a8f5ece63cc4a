"""A spline layer's state as plain arrays. `docs/formats.md` has the format.

Some devices cannot hold a float64, so each is kept as three float32 numbers that add up to it exactly: the nearest,
and two remainders.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError, require_integer
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.splines.basis import BASES
from knotsmith.splines.grid import MAX_KNOTS, Grid, checked_ends

KEYS = ("offset", "initial", "_extra_state")
MAX_POINTS = 2**26  # of one layer

_VERSION = 2
_GRID_FIELDS = 5  # version, basis, knots, low, high: all that version 1 had
_FIELDS = 8


class Placement(NamedTuple):
    """How a layer's curves meet its input."""

    channels: int
    dim: int
    inplace: bool


@dataclass(frozen=True, eq=False)
class StoredSpline:
    """A layer's curves. Each serves an equal run of consecutive channels."""

    grid: Grid
    initial: Floats  # (groups, points)
    offset: Floats  # (groups, points)
    placement: Placement | None  # None for several curves stored in version 1

    @property
    def groups(self) -> int:
        return len(self.initial)

    @property
    def channels(self) -> int:
        return self.placement.channels if self.placement else self.groups

    def curve(self, channel: int = 0) -> PiecewisePolynomial:
        group = require_integer("channel", channel, 0, self.channels - 1) * self.groups // self.channels
        return self.grid.curve(self.initial[group] + self.offset[group])

    def curves(self) -> list[PiecewisePolynomial]:
        """One for each group."""
        return [self.grid.curve(points) for points in self.initial + self.offset]


def grid_fields(grid: Grid) -> list[float]:
    """The numbers that follow the version."""
    return [BASES.index(grid.basis), grid.knots, grid.low, grid.high]


def encode_extra_state(grid: Grid, placement: Placement, initial: Floats) -> NDArray[np.float32]:
    header = _split(np.array([_VERSION, *grid_fields(grid), *placement], dtype=np.float64))
    return np.concatenate([header.ravel(), _split(initial)[1:].ravel()])


def decode_extra_state(extra: NDArray[Any]) -> tuple[Grid, Placement | None]:
    if not is_exact(extra):
        raise InputError(f"The stored spline grid {_shown(extra)} was rounded. Store the state without casting it.")
    numbers = extra.astype(np.float64)
    if len(numbers) >= 3 * _FIELDS:
        numbers = numbers[: 3 * _FIELDS].reshape(3, _FIELDS).sum(axis=0)
    # Averaging the states of several models may leave the whole numbers a little off.
    whole = [round(number) for number in numbers] if len(extra) and np.isfinite(numbers).all() else [0]
    if (whole[0], len(whole)) not in ((1, _GRID_FIELDS), (_VERSION, _FIELDS)) or whole[1] not in range(len(BASES)):
        raise InputError(f"The stored spline grid {_shown(extra)} is damaged or from a newer knotsmith. Try upgrading.")
    knots = require_integer("The stored knots", whole[2], 2, MAX_KNOTS)
    grid = Grid(BASES[whole[1]], knots, *checked_ends((numbers[3], numbers[4])))
    if whole[0] == 1:
        return grid, None
    channels, dim, inplace = whole[_GRID_FIELDS:]
    return grid, Placement(require_integer("The stored channels", channels, 1, MAX_POINTS), dim, bool(inplace))


def is_exact(extra: NDArray[Any]) -> bool:
    """Whether it is still as wide as it was written: float64 in version 1, and float32 since."""
    return extra.dtype == np.float64 or (extra.dtype == np.float32 and len(extra) != _GRID_FIELDS)


def restore_initial(initial: NDArray[Any], extra: NDArray[Any]) -> Floats:
    """`initial` with its remainders added, unless either array has since been cast or cut to another size."""
    remainders = extra[3 * _FIELDS :]
    if initial.dtype != np.float32 or not is_exact(extra) or remainders.size != 2 * initial.size:
        return initial.astype(np.float64)
    return initial + remainders.astype(np.float64).reshape(2, *initial.shape).sum(axis=0)


def decode_spline(offset: NDArray[Any], initial: NDArray[Any], extra: NDArray[Any]) -> StoredSpline:
    """From the arrays under `KEYS`."""
    grid, placement = decode_extra_state(extra.ravel())
    groups = len(offset) if offset.ndim == 2 else 0
    if placement is None and groups == 1:
        placement = Placement(channels=1, dim=1, inplace=False)  # one curve needs no axis
    if not groups or {offset.shape, initial.shape} != {(groups, grid.points)} or (placement and placement[0] % groups):
        raise InputError(
            f"Control points of shapes {offset.shape} and {initial.shape} do not suit the stored {grid.knots} knots "
            "and channels. The file is damaged: save it again."
        )
    return StoredSpline(grid, restore_initial(initial, extra.ravel()), offset.astype(np.float64), placement)


def _split(values: Floats) -> NDArray[np.float32]:
    """(3, *shape). A value past float32's range gets no remainders."""
    parts, rest = [], values
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(3):
            parts.append(rest.astype(np.float32))
            rest = np.nan_to_num(rest - parts[-1], posinf=0, neginf=0)
    return np.stack(parts)


def _shown(extra: NDArray[Any]) -> list[float]:
    return extra[:_GRID_FIELDS].astype(np.float64).tolist()
