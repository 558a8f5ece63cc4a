"""A layer's last table, kept for inference on the CPU: on a few dozen rows, building it outlasts the spline itself."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_FEWEST_POINTS = 8192  # below this, building is as quick as checking


class TableMemo:
    """Compares the control points' bytes, since writes through `.data` or a fused optimizer leave no other trace."""

    def __init__(self) -> None:
        self._entry: tuple[Any, list[bytes], Tensor] | None = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return TableMemo, ()  # a copy starts empty

    def recall(self, key: Any, build: Callable[[Tensor, Tensor], Tensor], points: Tensor, base: Tensor) -> Tensor:
        """`build(points, base)`, for contiguous tensors. `key` holds all else that decides it, their sizes included."""
        if points.numel() < _FEWEST_POINTS:
            return build(points, base)
        contents = [tensor.detach().view(torch.uint8).numpy().data for tensor in (points, base)]
        entry = self._entry
        # The key fixes the lengths, and `startswith` compares without making a copy.
        if entry is None or entry[0] != key or not all(map(bytes.startswith, entry[1], contents)):
            entry = self._entry = key, list(map(bytes, contents)), build(points, base)
        return entry[2]
