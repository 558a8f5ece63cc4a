"""Measured samples as a target: their linear interpolant."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError
from knotsmith.functions.floats import ROUNDING

if TYPE_CHECKING:
    from flint import arb

MAX_SAMPLES = 100_000_000


@dataclass(frozen=True, eq=False)
class Samples:
    """`xs` ascend, and may repeat. Where they do, the interpolant passes midway between the extreme values."""

    xs: Floats
    ys: Floats
    name: str = "samples"

    @classmethod
    def sorted(cls, xs: Any, ys: Any, name: str = "samples") -> "Samples":
        """Check and sort samples as users give them."""
        x, y = (np.atleast_1d(as_floats(values, "The samples").squeeze()) for values in (xs, ys))
        if x.ndim != 1 or x.shape != y.shape:
            raise InputError(f"xs has shape {x.shape} and ys has shape {y.shape}. Give two flat arrays of one length.")
        if len(x) > MAX_SAMPLES:
            raise InputError(f"{len(x):,} samples are too many. Thin them to {MAX_SAMPLES:,} or fewer.")
        if not (finite := np.isfinite(x) & np.isfinite(y)).all():
            row = finite.argmin()
            raise InputError(
                f"Sample row {row} (counting from 0) is x = {x[row]:g}, y = {y[row]:g}. "
                "Every sample must be finite: drop or fill that row."
            )
        if (x[1:] < x[:-1]).any():
            order = np.argsort(x)
            x, y = x[order], y[order]
        if len(x) < 2 or x[0] == x[-1]:
            raise InputError("The samples span no range of x. Give at least two with different x.")
        return cls(np.ascontiguousarray(x), np.ascontiguousarray(y), name)

    @property
    def domain(self) -> tuple[float, float]:
        return float(self.xs[0]), float(self.xs[-1])

    @cached_property
    def _nodes(self) -> tuple[Floats, Floats]:
        starts = np.flatnonzero(np.r_[True, self.xs[1:] != self.xs[:-1]])
        return self.xs[starts], (np.minimum.reduceat(self.ys, starts) + np.maximum.reduceat(self.ys, starts)) / 2

    def __call__(self, x: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(x, dtype=np.float64), *self._nodes, left=np.nan, right=np.nan))

    def rounding_error(self, x: ArrayLike) -> Floats:
        x, (xs, ys) = np.asarray(x, dtype=np.float64), self._nodes
        left = np.clip(np.searchsorted(xs, x, side="right") - 1, 0, len(xs) - 2)
        inexact = (xs[left] < x) & (x < xs[left + 1]) & (ys[left] != ys[left + 1])
        return np.where(inexact, (np.abs(ys[left]) + np.abs(ys[left + 1])) * (8 * ROUNDING), 0.0)

    def ball(self, x: "arb") -> "arb":
        from flint import arb

        from knotsmith.functions.balls import enclose_pieces

        xs, ys = self._nodes

        def line(piece: int) -> tuple[float, list[Any]]:
            if not 0 < piece < len(xs):
                return 0.0, [np.nan]
            rise, run = (arb(float(v[piece])) - float(v[piece - 1]) for v in (ys, xs))
            return xs[piece - 1], [ys[piece - 1], rise / run]

        return arb(float(ys[-1])) if x == float(xs[-1]) else enclose_pieces(xs, line, x)

    def kinks(self, low: float, high: float) -> Floats:
        xs = self._nodes[0]
        return xs[(low < xs) & (xs < high)]


def as_floats(values: Any, what: str) -> Floats:
    """An array from a list, a column or a tensor."""
    try:
        return np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} are not numbers ({error}). Give arrays of numbers.") from error
