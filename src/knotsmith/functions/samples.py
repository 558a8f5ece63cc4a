"""Measured samples as a target: the function that interpolates them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats, Ints, as_array
from knotsmith.core.errors import InfeasibleError, InputError, require_choice
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.target import Target
from knotsmith.functions.curve import Curve
from knotsmith.functions.floats import ROUNDING
from knotsmith.functions.turns import turning_points

if TYPE_CHECKING:
    from flint import arb

MAX_SAMPLES = 100_000_000
INTERPOLATIONS = ("linear", "monotone-cubic")
# A table with more different x than this is a recording, in which the two interpolations differ only by its noise.
_SPARSE = 1000


class Nodes(NamedTuple):
    """Each different x once, with the least and the greatest y that was measured there, and their middle."""

    x: Floats
    lowest: Floats
    middle: Floats
    highest: Floats


@dataclass(frozen=True, eq=False)
class Samples:
    """`xs` ascend, and may repeat. Where they do, the interpolant passes midway between the extreme values."""

    xs: Floats
    ys: Floats
    name: str = "samples"
    interpolation: str = "linear"
    # Each sample's row in its file; None for arrays, whose rows are counted from 0.
    file_rows: Ints | None = None
    # Where each sample stood before sorting; None if none moved.
    order: Ints | None = None

    def __post_init__(self) -> None:
        spelling = str(self.interpolation).lower().replace("_", "-")
        object.__setattr__(self, "interpolation", "monotone-cubic" if spelling == "pchip" else spelling)
        require_choice("interpolation", self.interpolation, INTERPOLATIONS)

    @classmethod
    def sorted(cls, xs: Any, ys: Any, name: str = "samples", file_rows: Ints | None = None) -> "Samples":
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
        order = np.argsort(x) if (x[1:] < x[:-1]).any() else None
        if order is not None:
            x, y = x[order], y[order]
        if len(x) < 2 or x[0] == x[-1]:
            raise InputError("The samples span no range of x. Give at least two with different x.")
        return cls(np.ascontiguousarray(x), np.ascontiguousarray(y), name, file_rows=file_rows, order=order)

    @property
    def domain(self) -> tuple[float, float]:
        return float(self.xs[0]), float(self.xs[-1])

    @property
    def is_linear(self) -> bool:
        return self.interpolation == "linear"

    @cached_property
    def nodes(self) -> Nodes:
        first = np.r_[True, self.xs[1:] != self.xs[:-1]]
        if first.all():
            return Nodes(self.xs, self.ys, self.ys, self.ys)
        starts = np.flatnonzero(first)
        lowest, highest = np.minimum.reduceat(self.ys, starts), np.maximum.reduceat(self.ys, starts)
        return Nodes(self.xs[starts], lowest, (lowest + highest) / 2, highest)

    @cached_property
    def extremes(self) -> tuple[Target, ...]:
        """What a tolerance must hold to, for every row to be within it.

        That is the interpolant itself, unless repeated rows differ. Then it is two copies of it, moved down and up by
        half of their spread, which varies linearly between the rows.
        """
        x, lowest, middle, highest = self.nodes
        if np.array_equal(lowest, highest):
            return (self,)
        if self.is_linear:
            return tuple(Samples(x, y, self.name) for y in (lowest, highest))
        cubic, offsets = self._cubic.curve, (_joined(x, y - middle, 3) for y in (lowest, highest))
        return tuple(Curve(_bounded(x, cubic.coefficients + offset), self.name) for offset in offsets)

    def interpolant(self, degree: int) -> PiecewisePolynomial:
        """With a segment between each two rows, and coefficients up to a degree that is at least its own."""
        x, _, y, _ = self.nodes
        return _bounded(x, _joined(x, y, degree)) if self.is_linear else self._cubic.curve

    def require_agreement(
        self, allowed: Callable[[Floats], Floats], accuracy: str, domain: tuple[float, float], step: float = 0.0
    ) -> None:
        """Refuse repeated rows in the domain that are too far apart for one value to be within `allowed(y)` of each."""
        x, lowest, _, highest = self.nodes
        if len(x) < len(self.xs):
            apart = (domain[0] <= x) & (x <= domain[1]) & (highest - lowest > allowed(lowest) + allowed(highest))
            if apart.any():
                raise self.disagreement(int(apart.argmax()), accuracy, step)

    def disagreement(self, node: int, accuracy: str, step: float) -> InfeasibleError:
        """The refusal of the repeated rows at one node. `step` is the spacing of the values that an output can take."""
        enough = 1.01 * (np.max(self.nodes.highest - self.nodes.lowest) + step) / 2
        x, lowest, _, highest = (values[node] for values in self.nodes)
        rows = np.flatnonzero(self.xs == x)
        rows = np.sort(rows if self.order is None else self.order[rows])
        rows = rows if self.file_rows is None else self.file_rows[rows]
        listed = ", ".join(map(str, rows[:8])) + (f" and {len(rows) - 8:,} more" if len(rows) > 8 else "")
        source = ", counting from 0" if self.file_rows is None else f" of {self.name}"
        return InfeasibleError(
            f"The samples at x = {x:.9g} run from y = {lowest:.6g} to {highest:.6g} (rows {listed}{source}): no value "
            f"is {accuracy} for them all. Average repeated samples, or use atol={enough:.3g} or more."
        )

    def readings_note(self) -> str | None:
        """For a sparse table, how far the two interpolations lie apart: what the rows leave unknown between them."""
        x, _, y, _ = self.nodes
        if len(x) > _SPARSE:
            return None

        def difference(t: Floats) -> Floats:
            return self._cubic(t) - np.interp(t, x, y)

        places = np.r_[x[0], turning_points(difference, x)]
        gaps = np.abs(difference(places))
        if gaps.max() <= 1e-12 * np.abs(y).max():
            return None
        used, other = ("straight lines", "a monotone cubic")[:: 1 if self.is_linear else -1]
        switch = INTERPOLATIONS[self.is_linear]
        return (
            f"The rows are joined by {used}; {other} (interpolation {switch}) would differ by up to "
            f"{gaps.max():.3g}, at x = {places[gaps.argmax()]:.6g}."
        )

    def __call__(self, x: ArrayLike) -> Floats:
        if not self.is_linear:
            return self._cubic(x)
        points = np.asarray(x, dtype=np.float64)
        return np.asarray(np.interp(points, self.nodes.x, self.nodes.middle, left=np.nan, right=np.nan))

    def rounding_error(self, x: ArrayLike) -> Floats:
        if not self.is_linear:
            return np.nan_to_num(self._cubic.rounding_error(x))
        x, (xs, _, ys, _) = np.asarray(x, dtype=np.float64), self.nodes
        left = np.clip(np.searchsorted(xs, x, side="right") - 1, 0, len(xs) - 2)
        inexact = (xs[left] < x) & (x < xs[left + 1]) & (ys[left] != ys[left + 1])
        return np.where(inexact, (np.abs(ys[left]) + np.abs(ys[left + 1])) * (8 * ROUNDING), 0.0)

    def ball(self, x: "arb") -> "arb":
        from flint import arb

        from knotsmith.functions.balls import enclose_pieces

        if not self.is_linear:
            return self._cubic.ball(x)
        xs, _, ys, _ = self.nodes

        def line(piece: int) -> tuple[float, list[Any]]:
            if not 0 < piece < len(xs):
                return 0.0, [np.nan]
            rise, run = (arb(float(v[piece])) - float(v[piece - 1]) for v in (ys, xs))
            return xs[piece - 1], [ys[piece - 1], rise / run]

        return arb(float(ys[-1])) if x == float(xs[-1]) else enclose_pieces(xs, line, x)

    def kinks(self, low: float, high: float) -> Floats:
        xs = self.nodes.x
        return xs[np.searchsorted(xs, low, side="right") : np.searchsorted(xs, high)]

    @cached_property
    def _cubic(self) -> Curve:
        """SciPy's PCHIP, which between two rows stays between their values."""
        from scipy.interpolate import PchipInterpolator

        x, _, y, _ = self.nodes
        with np.errstate(all="ignore"):
            rows = PchipInterpolator(x, y).c[::-1].T
        # Rows so close that a coefficient overflows leave no room for a bend.
        return Curve(_bounded(x, np.where(np.isfinite(rows), rows, 0.0)), self.name)


def _joined(x: Floats, y: Floats, degree: int) -> Floats:
    """The coefficients of the lines that join the points, with zeros up to the degree."""
    return np.c_[y[:-1], np.diff(y) / np.diff(x), np.zeros((len(x) - 1, degree - 1))]


def _bounded(x: Floats, coefficients: Floats) -> PiecewisePolynomial:
    return PiecewisePolynomial(x, coefficients, np.full((2, coefficients.shape[1]), np.nan))


def as_floats(values: Any, what: str) -> Floats:
    """An array from a list, a column or a tensor."""
    try:
        if np.iscomplexobj(array := as_array(values)):
            raise TypeError("they are complex")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} are not real numbers ({error}). Give arrays of numbers.") from error
