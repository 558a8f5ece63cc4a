"""Spline activations without a module."""

from torch import Tensor

from knotsmith.core.errors import InputError, require_integer
from knotsmith.kernels import ops
from knotsmith.kernels.evaluator import Spec
from knotsmith.splines.grid import Grid

__all__ = ["spline"]


def spline(
    x: Tensor,
    points: Tensor,
    *,
    basis: str = "hermite",
    domain: tuple[float, float] = (-4, 4),
    dim: int = 1,
    ends: str = "natural",
    derivative: int = 0,
) -> Tensor:
    """Evaluate splines, or their `derivative`-th derivative, at each element of `x`.

    `points` is (knots,) for one curve, or (curves, knots), each curve taking an equal run of the channels on `dim`.
    They are the values at the knots, except that a B-spline passes near its points and not through them. Clamped
    ends take two more columns: the slope at each end, times the knot spacing.
    """
    if points.dim() not in (1, 2) or points.numel() == 0 or not points.is_floating_point():
        raise InputError(
            f"points is {points.dtype} of shape {tuple(points.shape)}. Give floats shaped (knots,) or (curves, knots)."
        )
    points = points[None] if points.dim() == 1 else points
    grid = Grid.checked(basis, ends, int(points.shape[1]) - 2 * (ends == "clamped"), domain)
    if points.shape[0] > 1:
        require_axis(x, dim, points.shape[0], exactly=False)
    order = require_integer("derivative", derivative, 0, 3)
    return ops.spline(x, points, Spec(grid.basis, grid.low, grid.high, dim, order))


def require_axis(x: Tensor, dim: int, channels: int, *, exactly: bool) -> None:
    """Refuse an input whose size along `dim` is not `channels`, or not a multiple of it."""
    shape = x.shape
    if -len(shape) <= dim < len(shape) and (shape[dim] == channels if exactly else shape[dim] % channels == 0):
        return
    axes = [axis for axis in range(len(shape)) if shape[axis] == channels]
    way_out = f"Set dim={-1 if axes[-1] == len(shape) - 1 else axes[-1]}" if axes else "Match it to the input"
    raise InputError(
        f"The spline expects {'' if exactly else 'a multiple of '}{channels} channels along dim={dim}, "
        f"but the input has shape {tuple(shape)}. {way_out}, or share one curve among all channels."
    )
