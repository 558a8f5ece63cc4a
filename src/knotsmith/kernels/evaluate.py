"""From any tensor and its control points to a device's kernels, and back. Nothing here records gradients."""

import math
from functools import cache, lru_cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor

from knotsmith.core.errors import InputError
from knotsmith.kernels import reference
from knotsmith.kernels.basis import Cells, count_knots, locate_cells, table_matrix


class Spec(NamedTuple):
    """How control points (curves, points) apply to a tensor. Each curve takes an equal run of the channels on `dim`."""

    basis: str
    low: float
    high: float
    dim: int
    order: int = 0  # of the derivative that is evaluated


class Plan(NamedTuple):
    """What stays the same from call to call."""

    kernels: Any
    cells: Cells
    matrix: Tensor  # (points, rows * 4)
    dim: int

    def tabulate(self, points: Tensor, dtype: torch.dtype) -> Tensor:
        """The table for an input of this dtype."""
        table = _multiply(points, self.matrix).view(points.shape[0], -1, 4)
        return table if dtype == torch.float64 else table.float()

    def forward(self, x: Tensor, table: Tensor) -> Tensor:
        if x.numel() == 0:
            return torch.empty_like(x)
        x = _dense(x)
        y = self.kernels.forward(x.as_strided(*self._geometry(x, table)), table, self.cells)
        return y.as_strided_(x.shape, x.stride())  # in place, since autograd forbids changing a view that it was given

    def backward(self, grad: Tensor, x: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of `x` and of the control points, the second in the matrix's dtype."""
        if x.numel() == 0:
            return torch.empty_like(x), self.matrix.new_zeros(len(table), len(self.matrix))
        x = _dense(x)
        if grad.stride() != x.stride() or grad.dtype != x.dtype:
            grad = torch.empty_like(x).copy_(grad)
        geometry = self._geometry(x, table)
        grad_x, grad_table = self.kernels.backward(
            grad.as_strided(*geometry), x.as_strided(*geometry), table, self.cells
        )
        return grad_x.as_strided_(x.shape, x.stride()), _multiply(grad_table.flatten(1), self.matrix.T)

    def _geometry(self, x: Tensor, table: Tensor) -> tuple[tuple[int, int, int], tuple[int, int, int]]:
        """The sizes and strides of (outer, curves, inner), in the order of a dense tensor's memory."""
        curves, size = table.shape[0], x.numel()
        inner = size if curves == 1 else x.stride(self.dim) * _channels(x, curves, self.dim) // curves
        return (size // (curves * inner), curves, inner), (curves * inner, inner, 1)


@lru_cache(maxsize=256)
def plan_for(spec: Spec, points: int, device: torch.device) -> Plan:
    cells = _cells(spec, points)
    # Layers differ far more often in domain than in basis, and only a derivative's matrix depends on the domain.
    matrix = _shared_matrix(spec.basis, points, spec.order, device)
    return Plan(
        device_kernels(device.type), cells, matrix * cells.scale**spec.order if spec.order else matrix, spec.dim
    )


@cache
def device_kernels(device_type: str) -> Any:
    """Something with the `forward` and `backward` that `reference` has."""
    if device_type == "cpu":
        return import_module("knotsmith.kernels.cpu").native_kernels()
    if device_type == "cuda" and find_spec("triton"):
        return import_module("knotsmith.kernels.gpu")
    return reference


def plain_forward(x: Tensor, points: Tensor, spec: Spec) -> Tensor:
    """`Plan.forward` in operators that every tracer and transform knows."""
    plan = _plain_plan(spec, points)
    return reference.forward(_fold(x, points, spec), plan.tabulate(points, x.dtype), plan.cells).reshape(x.shape)


def plain_backward(grad: Tensor, x: Tensor, points: Tensor, spec: Spec) -> tuple[Tensor, Tensor]:
    plan = _plain_plan(spec, points)
    grad, folded, table = _fold(grad, points, spec), _fold(x, points, spec), plan.tabulate(points, x.dtype)
    grad_x, grad_table = reference.backward(grad, folded, table, plan.cells)
    return grad_x.reshape(x.shape), _multiply(grad_table.flatten(1), plan.matrix.T).to(points.dtype)


def plain_table(points: Tensor, spec: Spec) -> Tensor:
    """The table at full precision, and differentiable."""
    return _plain_plan(spec, points).tabulate(points, torch.float64)


def _plain_plan(spec: Spec, points: Tensor) -> Plan:
    # A tensor made under a tracer or a transform belongs to it, so none is cached.
    cells = _cells(spec, points.shape[1])
    matrix = _matrix(spec.basis, int(points.shape[1]), spec.order, points.device)
    return Plan(reference, cells, matrix * cells.scale**spec.order, spec.dim)


def _cells(spec: Spec, points: int) -> Cells:
    return locate_cells(spec.low, spec.high, count_knots(spec.basis, int(points)))


def _matrix(basis: str, points: int, order: int, device: torch.device) -> Tensor:
    values = table_matrix(basis, points, order).reshape(points, -1)
    return torch.from_numpy(values).to(device=device, dtype=reference.widest_float(device))


_shared_matrix = lru_cache(maxsize=16)(_matrix)


def _multiply(values: Tensor, matrix: Tensor) -> Tensor:
    # float64 is out of the reach of autocast and of TF32, and keeps the differences of close control points exact.
    if matrix.dtype == torch.float64:
        return values.double().mm(matrix)
    with torch.autocast(matrix.device.type, enabled=False):
        return values.float().mm(matrix)


def _dense(x: Tensor) -> Tensor:
    """`x` without gaps or overlaps, in the layout that a built-in activation gives its result."""
    if x.is_contiguous() or x.stride() == torch.empty_like(x, device="meta").stride():
        return x
    return x.clone()


def _fold(x: Tensor, points: Tensor, spec: Spec) -> Tensor:
    curves = points.shape[0]
    if curves == 1:
        return x.reshape(1, 1, x.numel())
    dim = spec.dim % x.dim()
    inner = _channels(x, curves, dim) // curves * math.prod(x.shape[dim + 1 :])
    return x.reshape(math.prod(x.shape[:dim]), curves, inner)


def _channels(x: Tensor, curves: int, dim: int) -> int:
    if x.shape[dim] % curves:
        raise InputError(f"{curves} curves cannot share the {x.shape[dim]} channels on dim {dim}. Check dim.")
    return x.shape[dim]
