"""Spline activations without a module."""

from torch import Tensor

from knotsmith.kernels import ops
from knotsmith.nn.grid import Grid


def spline(
    x: Tensor, points: Tensor, *, basis: str = "hermite", domain: tuple[float, float] = (-4, 4), dim: int = 1
) -> Tensor:
    grid = Grid.checked(basis, "natural", points.shape[-1], domain)
    return ops.spline(x, points, grid.basis, grid.low, grid.high, dim, 0)
