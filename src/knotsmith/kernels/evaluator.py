"""From any tensor and its control points to a device's kernels, and back."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from knotsmith.core.errors import InputError
from knotsmith.kernels.memo import TableMemo
from knotsmith.splines.basis import Cells, count_knots, locate_cells


class Spec(NamedTuple):
    """How control points (curves, points) apply to a tensor. Each curve takes an equal run of the channels on `dim`."""

    basis: str
    low: float
    high: float
    dim: int
    order: int = 0  # of the derivative that is evaluated

    def cells(self, points: int) -> Cells:
        return locate_cells(self.low, self.high, count_knots(self.basis, points))

    def matrix_key(self, points: int) -> tuple[str, int, int, float]:
        """The arguments of `table_matrix`, and the factor that turns its derivative in t into one in x."""
        return self.basis, points, self.order, self.cells(points).scale ** self.order


class TensorLayout(NamedTuple):
    """What it takes to allocate a tensor."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @classmethod
    def contiguous(cls, shape: tuple[int, ...], dtype: torch.dtype) -> "TensorLayout":
        return cls(tuple(shape), tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), dtype)


class Evaluator(NamedTuple):
    """One device's kernels, with what stays the same from call to call. It records no gradients."""

    kernels: Any  # has the `forward`, `backward` and `multiply` of `reference`
    cells: Cells
    matrix: Tensor  # (points, rows * 4)
    transposed: Tensor
    dim: int

    def evaluate(
        self, x: Tensor, points: Tensor, base: Tensor | None = None, memo: TableMemo | None = None
    ) -> tuple[Tensor, Tensor]:
        """The curves with control points `base + points` at `x`, and the table that `backward` takes.

        Only the CPU's own evaluators use a memo.
        """
        table = self.tabulate(points, x, base)
        return self.forward(x, table), table

    def tabulate(self, points: Tensor, x: Tensor, base: Tensor | None = None) -> Tensor:
        dtype = torch.float64 if x.dtype == torch.float64 else torch.float32
        return self.kernels.multiply(points, self.matrix, dtype, base).view(points.shape[0], -1, 4)

    def forward(self, x: Tensor, table: Tensor) -> Tensor:
        if x.numel() == 0:
            return torch.empty_like(x)
        x = _dense(x)
        y = self.kernels.forward(x.as_strided(*self.geometry(x, table)), table, self.cells)
        return y.as_strided_(x.shape, x.stride())  # in place, as autograd forbids changing a Function's view later

    def backward(self, grad: Tensor, x: Tensor, table: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of `x` and of `points`."""
        if x.numel() == 0:
            return torch.empty_like(x), points.new_zeros(points.shape)
        x = _dense(x)
        if grad.stride() != x.stride() or grad.dtype != x.dtype:
            grad = torch.empty_like(x).copy_(grad)
        view = self.geometry(x, table)
        grad_x, grad_table = self.kernels.backward(grad.as_strided(*view), x.as_strided(*view), table, self.cells)
        grad_points = self.kernels.multiply(grad_table.flatten(1), self.transposed, points.dtype)
        return grad_x.as_strided_(x.shape, x.stride()), grad_points

    def geometry(self, x: Tensor, table: Tensor) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        """The sizes and strides of (outer, curves, inner), in the order of a dense tensor's memory."""
        _, curves, inner = shape = fold_shape(x, x.stride(), table.shape[0], self.dim)
        return shape, (curves * inner, inner, 1)


def fold_shape(x: Tensor, strides: tuple[int, ...], curves: int, dim: int) -> tuple[int, int, int]:
    """(outer, curves, inner) for the elements of `x`, laid out by dense `strides`."""
    inner = x.numel() if curves == 1 else strides[dim] * group_size(x, curves, dim)
    return x.numel() // (curves * inner), curves, inner


def _dense(x: Tensor) -> Tensor:
    """`x` without gaps or overlaps, in the layout that a built-in activation gives its result."""
    return x if x.is_contiguous() or is_dense(x) else x.clone()


def is_dense(x: Tensor) -> bool:
    return x.stride() == dense_strides(x)


def dense_strides(x: Tensor) -> tuple[int, ...]:
    return torch.empty_like(x, device="meta").stride()


def group_size(x: Tensor, curves: int, dim: int) -> int:
    if x.shape[dim] % curves:
        raise InputError(f"{curves} curves cannot share the {x.shape[dim]} channels along dim={dim}. Check dim.")
    return x.shape[dim] // curves
