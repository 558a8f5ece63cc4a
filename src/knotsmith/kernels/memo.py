"""A layer's last table, kept for inference: on a few rows, building it costs many times the spline itself."""

from typing import Any

import torch
from torch import Tensor

from knotsmith.kernels.evaluator import Evaluator

_FEWEST_POINTS = 2048  # below this, building is as quick as checking


class TableMemo:
    """Compares the control points' bytes, since writes through `.data` or a fused optimizer leave no other trace."""

    def __init__(self) -> None:
        self._entry: tuple[Any, list[bytes], Tensor] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return TableMemo, ()  # a copy starts empty

    def tabulate(self, evaluator: Evaluator, points: Tensor, x: Tensor, base: Tensor) -> Tensor:
        if not x.is_cpu or points.numel() < _FEWEST_POINTS:
            return evaluator.tabulate(points, x, base)
        key = evaluator.matrix, points.shape, points.dtype, base.dtype, x.dtype
        contents = [tensor.detach().contiguous().view(torch.uint8).numpy().data for tensor in (points, base)]
        entry = self._entry
        # The key fixes the lengths, and `startswith` compares without making a copy.
        if entry is None or entry[0] != key or not all(map(bytes.startswith, entry[1], contents)):
            entry = self._entry = key, list(map(bytes, contents)), evaluator.tabulate(points, x, base)
        return entry[2]
