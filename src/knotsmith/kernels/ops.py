"""Spline evaluation for any tensor."""

import math

import torch
from torch import Tensor

from knotsmith.kernels import reference
from knotsmith.kernels.basis import count_knots, locate_cells, table_matrix


def spline(x: Tensor, points: Tensor, basis: str, low: float, high: float, dim: int, order: int) -> Tensor:
    curves, count = points.shape
    cells = locate_cells(low, high, count_knots(basis, count))
    matrix = torch.tensor(table_matrix(basis, count, order) * cells.scale**order, device=x.device).flatten(1)
    table = (points.double() @ matrix).view(curves, -1, 4).to(torch.promote_types(x.dtype, torch.float32))
    outer = math.prod(x.shape[:dim]) if curves > 1 else 1
    inner = x.numel() // max(outer * curves, 1)
    return reference.forward(x.reshape(outer, curves, inner), table, cells).view(x.shape)
