"""A plan bound to one layout of CUDA tensor, so that each pass costs the host little but its two launches."""

import math
from typing import Any

import torch
from torch import Tensor

from knotsmith.kernels import gpu
from knotsmith.kernels.evaluate import Plan

# Inductor's allocator, which skips the dispatcher. It takes the current device.
_allocate = torch._C._dynamo.guards._empty_strided_cuda  # type: ignore[attr-defined]


class BoundPlan:
    """Stands in for `plan` on a dense `x`, and hands it whatever is unusual."""

    def __init__(self, plan: Plan, x: Tensor, points: Tensor) -> None:
        self.plan, self.device = plan, x.get_device()
        (curves, count), width = points.shape, plan.matrix.shape[1]
        self.like_x = tuple(x.shape), x.stride(), x.dtype
        self.like_table = _contiguous((curves, width // 4, 4), torch.float32)
        self.like_points = _contiguous((curves, count), points.dtype)
        walk = self.device, plan.geometry(x, points)[0], width // 4, x.dtype, plan.cells
        self.to_values, forward = gpu.prepare_walk(*walk, (0, 0, None))
        self.to_gradients, backward = gpu.prepare_walk(*walk, (0, 0, 0))
        self.like_sums = _contiguous(backward.sums_shape, torch.float32)
        product = self.device, points.shape, width, plan.matrix.stride(), points.dtype, torch.float32
        self.to_table = {base: gpu.prepare_product(*product, base) for base in (None, torch.float64)}
        self.to_points = gpu.prepare_product(
            self.device, backward.sums_shape, count, plan.transposed.stride(), torch.float32, points.dtype, None
        )
        parts = backward.sums_shape[0] * backward.sums_shape[2]
        # Scratch means float64 or many knots, where the kernels outlast the host anyway.
        self.is_usual = not (forward.scratch_size or backward.scratch_size or parts > gpu.MOST_PARTS)

    def tabulate(self, points: Tensor, x: Tensor, base: Tensor | None = None) -> Tensor:
        launch = self.to_table.get(None if base is None else base.dtype)
        if launch is None or self.device != torch._C._cuda_getDevice():
            return self.plan.tabulate(points, x, base)
        table = _allocate(*self.like_table)
        launch(points.contiguous(), None if base is None else base.contiguous(), self.plan.matrix, table)
        return table

    def forward(self, x: Tensor, table: Tensor) -> Tensor:
        if x.data_ptr() % 16 or self.device != torch._C._cuda_getDevice():
            return self.plan.forward(x, table)
        y = _allocate(*self.like_x)
        self.to_values(x, None, y, table, None, None)
        return y

    def backward(self, grad: Tensor, x: Tensor, table: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        # A hook on saved tensors may have moved `x` and `table` since the forward pass.
        is_alike = grad.stride() == x.stride() == self.like_x[1] and grad.dtype == x.dtype == self.like_x[2]
        is_aligned = not (grad.data_ptr() | x.data_ptr() | table.data_ptr()) % 16
        if not (is_alike and is_aligned and self.device == torch._C._cuda_getDevice()):
            return self.plan.backward(grad, x, table, points)
        grad_x, sums = _allocate(*self.like_x), _allocate(*self.like_sums)
        self.to_gradients(x, grad, grad_x, table, sums, None)
        grad_points = _allocate(*self.like_points)
        self.to_points(sums, None, self.plan.transposed, grad_points)
        return grad_x, grad_points


def _contiguous(shape: tuple[int, ...], dtype: torch.dtype) -> tuple[Any, ...]:
    return shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))), dtype
