"""Splines in operators that every tracer and transform knows, and that autograd can differentiate."""

import math

import torch
from torch import Tensor

from knotsmith.kernels import internals, reference
from knotsmith.kernels.evaluator import Evaluator, Spec, group_size
from knotsmith.splines.basis import table_matrix


def plain_forward(x: Tensor, points: Tensor, spec: Spec) -> Tensor:
    evaluator = _plain_evaluator(spec, points)
    return reference.forward(_fold(x, points, spec), evaluator.tabulate(points, x), evaluator.cells).reshape(x.shape)


def plain_backward(grad: Tensor, x: Tensor, points: Tensor, spec: Spec) -> tuple[Tensor, Tensor]:
    evaluator = _plain_evaluator(spec, points)
    folded = _fold(grad, points, spec), _fold(x, points, spec)
    grad_x, grad_table = reference.backward(*folded, evaluator.tabulate(points, x), evaluator.cells)
    return grad_x.reshape(x.shape), reference.multiply(grad_table.flatten(1), evaluator.transposed, points.dtype)


def _plain_evaluator(spec: Spec, points: Tensor) -> Evaluator:
    # A tensor made under a tracer or a transform belongs to it, so none is cached.
    count = int(points.shape[1])
    cells = spec.cells(count)
    matrix = _plain_matrix(spec.basis, count, spec.order, points.device)
    matrix = matrix * cells.scale**spec.order if spec.order else matrix
    return Evaluator(reference, cells, matrix, matrix.T, spec.dim)


@internals.constant_to_compiler
def _plain_matrix(basis: str, points: int, order: int, device: torch.device) -> Tensor:
    return device_matrix(basis, points, order, 1, device)


def device_matrix(basis: str, points: int, order: int, factor: float, device: torch.device) -> Tensor:
    """(points, rows * 4): `factor` times the basis's matrix, in the device's widest floats."""
    matrix = table_matrix(basis, points, order).reshape(points, -1) * factor
    return torch.from_numpy(matrix).to(device=device, dtype=reference.widest_float(device))


def _fold(x: Tensor, points: Tensor, spec: Spec) -> Tensor:
    curves = points.shape[0]
    if curves == 1:
        return x.reshape(1, 1, x.numel())
    dim = spec.dim % x.dim()
    return x.reshape(math.prod(x.shape[:dim]), curves, group_size(x, curves, dim) * math.prod(x.shape[dim + 1 :]))
