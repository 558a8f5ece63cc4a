"""The kernels in plain PyTorch: the definition that every device's kernels are tested against.

`x` and `grad` are contiguous, not empty, and shaped (outer, curves, inner). `table` is contiguous, shaped
(curves, rows, 4) as `basis` lays it out, and is float64 for a float64 `x` and float32 otherwise. Arithmetic is in
the table's dtype.
"""

import torch
from torch import Tensor

from knotsmith.splines.basis import Cells


def forward(x: Tensor, table: Tensor, cells: Cells) -> Tensor:
    """The curves at `x`, in its dtype. Differentiable to any order."""
    row, t, inside = _locate(x, table, cells)
    c0, c1, c2, c3 = table.reshape(-1, 4)[row].unbind(-1)
    # A flat tail stays flat at infinity, where 0 * t would be NaN.
    t = torch.where((c1 == 0) & (t.abs() == torch.inf), 0, t)
    return (c0 + t * (c1 + inside * (c2 + inside * c3))).to(x.dtype)


def backward(grad: Tensor, x: Tensor, table: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    """The gradients of `x`, in its dtype, and of the table, in the table's dtype or in float64.

    The last two columns of the tails are zero in a table, and zero in its gradient.
    """
    row, t, inside = _locate(x, table, cells)
    _, c1, c2, c3 = table.reshape(-1, 4)[row].unbind(-1)
    grad = grad.to(table.dtype)
    slope = (c1 + inside * (2 * c2 + 3 * inside * c3)) * cells.scale
    shares = torch.stack([grad, grad * t, grad * inside**2, grad * inside**3], dim=-1)
    bins = table.new_zeros(table.numel() // 4, 4, dtype=widest_float(table.device))
    bins = bins.index_add(0, row.flatten(), shares.reshape(-1, 4).to(bins.dtype)).view(table.shape)
    bins[:, :: table.shape[1] - 1, 2:].zero_()  # a list of the two rows could not be captured in a CUDA graph
    return (grad * slope).to(x.dtype), bins


def multiply(values: Tensor, matrix: Tensor, dtype: torch.dtype, base: Tensor | None = None) -> Tensor:
    """`(base + values) @ matrix` in the matrix's dtype, rounded to `dtype`: points to a flat table, or back."""
    values = (values if base is None else base + values).to(matrix.dtype)
    # float64 is out of the reach of autocast and of TF32, and keeps the differences of close control points exact.
    if matrix.dtype == torch.float64:
        return values.mm(matrix).to(dtype)
    with torch.autocast(matrix.device.type, enabled=False):
        return values.mm(matrix).to(dtype)


def widest_float(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else torch.float64


def _locate(x: Tensor, table: Tensor, cells: Cells) -> tuple[Tensor, Tensor, Tensor]:
    """Each element's row among all curves' rows, its t, and a t that is 0 in the tails. NaN takes the left tail."""
    curves, rows, _ = table.shape
    # As tensors, the two constants keep their precision in an exported graph.
    origin, scale = (torch.full((), value, dtype=table.dtype, device=x.device) for value in cells[:2])
    u = (x.to(table.dtype) - origin) * scale
    last = cells.first + rows - 1
    cell = torch.where(u >= cells.first, u.detach(), cells.first).clamp(max=last).floor()
    t = u - cell
    row = cell.long() - cells.first + rows * torch.arange(curves, device=x.device)[:, None]
    return row, t, torch.where(((cell == cells.first) | (cell == last)) & (t == t), 0, t)
