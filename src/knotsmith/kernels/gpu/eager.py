"""An evaluator bound to one layout of CUDA tensor, so that each pass costs the host little but its two launches."""

import torch
from torch import Tensor

from knotsmith.kernels.evaluator import Evaluator, TensorLayout
from knotsmith.kernels.gpu.launch import MOST_PARTS, prepare_product, prepare_walk
from knotsmith.kernels.internals import allocate_on_current_gpu as _allocate
from knotsmith.kernels.internals import current_gpu
from knotsmith.kernels.memo import TableMemo


class BoundEvaluator:
    """Stands in for `evaluator` on a dense `x`, and hands it whatever is unusual."""

    def __init__(self, evaluator: Evaluator, x: Tensor, points: Tensor) -> None:
        self.evaluator, self.device = evaluator, x.get_device()
        (curves, count), width = points.shape, evaluator.matrix.shape[1]
        self.like_x = tuple(x.shape), x.stride(), x.dtype
        self.like_table = TensorLayout.contiguous((curves, width // 4, 4), torch.float32)
        self.like_points = TensorLayout.contiguous((curves, count), points.dtype)
        walk = self.device, evaluator.geometry(x, points)[0], width // 4, x.dtype, evaluator.cells
        self.to_values, forward = prepare_walk(*walk, (0, 0, None))
        self.to_gradients, backward = prepare_walk(*walk, (0, 0, 0))
        self.like_sums = TensorLayout.contiguous(backward.sums_shape, torch.float32)
        product = self.device, points.shape, width, evaluator.matrix.stride(), points.dtype, torch.float32
        self.to_table = {base: prepare_product(*product, base) for base in (None, torch.float64)}
        self.to_points = prepare_product(
            self.device, backward.sums_shape, count, evaluator.transposed.stride(), torch.float32, points.dtype, None
        )
        parts = backward.sums_shape[0] * backward.sums_shape[2]
        # Scratch means float64 or many knots, where the kernels outlast the host anyway.
        self.is_usual = not (forward.scratch_size or backward.scratch_size or parts > MOST_PARTS)

    def evaluate(
        self, x: Tensor, points: Tensor, base: Tensor | None = None, memo: TableMemo | None = None
    ) -> tuple[Tensor, Tensor]:
        table = self.tabulate(points, x, base)
        return self.forward(x, table), table

    def tabulate(self, points: Tensor, x: Tensor, base: Tensor | None = None) -> Tensor:
        launch = self.to_table.get(None if base is None else base.dtype)
        if launch is None or self.device != current_gpu():
            return self.evaluator.tabulate(points, x, base)
        table = _allocate(*self.like_table)
        launch(points.contiguous(), None if base is None else base.contiguous(), self.evaluator.matrix, table)
        return table

    def forward(self, x: Tensor, table: Tensor) -> Tensor:
        if x.data_ptr() % 16 or self.device != current_gpu():
            return self.evaluator.forward(x, table)
        y = _allocate(*self.like_x)
        self.to_values(x, None, y, table, None, None)
        return y

    def backward(self, grad: Tensor, x: Tensor, table: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        # A hook on saved tensors may have moved `x` and `table` since the forward pass.
        is_alike = grad.stride() == x.stride() == self.like_x[1] and grad.dtype == x.dtype == self.like_x[2]
        is_aligned = not (grad.data_ptr() | x.data_ptr() | table.data_ptr()) % 16
        if not (is_alike and is_aligned and self.device == current_gpu()):
            return self.evaluator.backward(grad, x, table, points)
        grad_x, sums = _allocate(*self.like_x), _allocate(*self.like_sums)
        self.to_gradients(x, grad, grad_x, table, sums, None)
        grad_points = _allocate(*self.like_points)
        self.to_points(sums, None, self.evaluator.transposed, grad_points)
        return grad_x, grad_points
