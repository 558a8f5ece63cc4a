"""From any tensor and its control points to a device's kernels, and back."""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError
from knotsmith.kernels import reference
from knotsmith.kernels.basis import Cells, count_knots, locate_cells, table_factors, table_matrix


class Spec(NamedTuple):
    """How control points (curves, points) apply to a tensor. Each curve takes an equal run of the channels on `dim`."""

    basis: str
    low: float
    high: float
    dim: int
    order: int = 0  # of the derivative that is evaluated


class Plan(NamedTuple):
    """What stays the same from call to call. Its kernels record no gradients."""

    kernels: Any  # has the `forward`, `backward` and `multiply` of `reference`
    cells: Cells
    matrix: Any  # (points, rows * 4), in the form that `kernels.multiply` takes
    transposed: Any
    dim: int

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
        curves, size = table.shape[0], x.numel()
        inner = size if curves == 1 else x.stride(self.dim) * _group_size(x, curves, self.dim)
        return (size // (curves * inner), curves, inner), (curves * inner, inner, 1)


@lru_cache(maxsize=1024)
def plan_for(spec: Spec, points: int, device: torch.device) -> Plan:
    cells = _cells(spec, points)
    key = spec.basis, points, spec.order, cells.scale**spec.order
    matrices = _cpu_matrices(*key) if device.type == "cpu" else _device_matrices(*key, device)
    return Plan(device_kernels(device), cells, *matrices, spec.dim)


_bound: dict[tuple[Any, ...], Any] = {}


def cuda_plan_for(spec: Spec, x: Tensor, points: Tensor) -> Any:
    """`plan_for`, bound to the layout of `x` where it can be: the host's work can outlast a GPU's on any tensor."""
    key = spec, x.shape, x.stride(), x.dtype, x.get_device(), points.shape, points.dtype
    if plan := _bound.get(key):
        return plan
    plan = plan_for(spec, points.shape[1], x.device)
    if plan.kernels is not reference and x.numel() and _is_dense(x):
        from knotsmith.kernels.gpu_eager import BoundPlan

        bound = BoundPlan(plan, x, points)
        plan = bound if bound.is_usual else plan
    if len(_bound) >= 4096:
        _bound.clear()
    _bound[key] = plan
    return plan


@cache
def device_kernels(device: torch.device) -> Any:
    if device.type == "cpu":
        from knotsmith.kernels.cpu import native_kernels

        return native_kernels()
    if device.type == "cuda" and find_spec("triton"):
        from knotsmith.kernels import gpu

        if gpu.usable(device):
            return gpu
    return reference


@lru_cache(maxsize=64)
def _cpu_matrices(basis: str, points: int, order: int, factor: float) -> tuple[Any, Any]:
    from knotsmith.kernels.product import Sparse

    first, *others = table_factors(basis, points, order)
    matrices = [first * factor, *others]
    return Sparse(matrices), Sparse([matrix.T for matrix in reversed(matrices)])


@cache  # never evicted, since a captured CUDA graph keeps the address
def _device_matrices(basis: str, points: int, order: int, factor: float, device: torch.device) -> tuple[Any, Any]:
    # Made by another thread, or a first call during torch.compile's warm-up would leave it in a CUDA graph's pool.
    with ThreadPoolExecutor(1) as pool:
        matrix = pool.submit(_to_device, _matrix(basis, points, order, factor), device).result()
    return matrix, matrix.T


def _dense(x: Tensor) -> Tensor:
    """`x` without gaps or overlaps, in the layout that a built-in activation gives its result."""
    return x if x.is_contiguous() or _is_dense(x) else x.clone()


def _is_dense(x: Tensor) -> bool:
    return x.stride() == torch.empty_like(x, device="meta").stride()


# The same in operators that every tracer and transform knows, and that autograd can differentiate.


def plain_forward(x: Tensor, points: Tensor, spec: Spec) -> Tensor:
    plan = _plain_plan(spec, points)
    return reference.forward(_fold(x, points, spec), plan.tabulate(points, x), plan.cells).reshape(x.shape)


def plain_backward(grad: Tensor, x: Tensor, points: Tensor, spec: Spec) -> tuple[Tensor, Tensor]:
    plan = _plain_plan(spec, points)
    folded = _fold(grad, points, spec), _fold(x, points, spec)
    grad_x, grad_table = reference.backward(*folded, plan.tabulate(points, x), plan.cells)
    return grad_x.reshape(x.shape), reference.multiply(grad_table.flatten(1), plan.transposed, points.dtype)


def _plain_plan(spec: Spec, points: Tensor) -> Plan:
    # A tensor made under a tracer or a transform belongs to it, so none is cached.
    count = int(points.shape[1])
    cells = _cells(spec, count)
    matrix = _plain_matrix(spec.basis, count, spec.order, points.device)
    matrix = matrix * cells.scale**spec.order if spec.order else matrix
    return Plan(reference, cells, matrix, matrix.T, spec.dim)


def _plain_matrix(basis: str, points: int, order: int, device: torch.device) -> Tensor:
    return _to_device(_matrix(basis, points, order, 1), device)


# What `torch.compiler.assume_constant_result` does, without the seconds it takes to import the compiler.
vars(_plain_matrix)["_dynamo_marked_constant"] = True


def _fold(x: Tensor, points: Tensor, spec: Spec) -> Tensor:
    curves = points.shape[0]
    if curves == 1:
        return x.reshape(1, 1, x.numel())
    dim = spec.dim % x.dim()
    return x.reshape(math.prod(x.shape[:dim]), curves, _group_size(x, curves, dim) * math.prod(x.shape[dim + 1 :]))


def _group_size(x: Tensor, curves: int, dim: int) -> int:
    if x.shape[dim] % curves:
        raise InputError(f"{curves} curves cannot share the {x.shape[dim]} channels along dim={dim}. Check dim.")
    return x.shape[dim] // curves


def _cells(spec: Spec, points: int) -> Cells:
    return locate_cells(spec.low, spec.high, count_knots(spec.basis, points))


def _matrix(basis: str, points: int, order: int, factor: float) -> Floats:
    return table_matrix(basis, points, order).reshape(points, -1) * factor


def _to_device(matrix: Floats, device: torch.device) -> Tensor:
    return torch.from_numpy(matrix).to(device=device, dtype=reference.widest_float(device))
