"""Watching a forward pass: which axis of each tensor holds its channels, and which activations are bare calls."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakTensorKeyDictionary

from knotsmith.kernels.internals import leaves
from knotsmith.nn.replace.sites import FUNCTION_NAMES

_CHANNELS_LAST = {"linear", "bilinear", "embedding", "embedding_bag", "lstm", "gru", "rnn_tanh", "rnn_relu"}
_CHANNELS_SECOND = {"batch_norm", "group_norm", "instance_norm", "prelu"}
_PRODUCTS = {"addmm", "baddbmm", "bmm", "einsum", "matmul", "mm", "scaled_dot_product_attention"}


class Watch(TorchFunctionMode):
    """Weights fix an axis's length, so a layer with weights names the channel axis, and other operations pass it on.

    Sizes alone would not do: a batch or a sequence may happen to be as long as the channels, and then change.
    """

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.names = {id(module): name for name, module in model.named_modules()}
        self.axes: Any = WeakTensorKeyDictionary()
        self.bare_calls: dict[tuple[str, str, str], None] = {}  # (module, function, place), in order
        self.paused = False

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        result = func(*args, **(kwargs or {}))
        if self.paused:
            return result
        name = getattr(func, "__name__", "").strip("_")
        if name in FUNCTION_NAMES:
            self._note_bare_call(name)
        inputs = [leaf for leaf in leaves((args, kwargs)) if _is_dense(leaf)]
        for output in result if isinstance(result, tuple | list) else [result]:
            if _is_dense(output) and output.dim() and (axis := self._axis(name, inputs, output)) is not None:
                self.axes[output] = axis
        return result

    def _axis(self, name: str, inputs: list[Tensor], output: Tensor) -> int | None:
        last = output.dim() - 1
        if name in _CHANNELS_LAST or name in ("layer_norm", "rms_norm"):
            return last
        if name in _CHANNELS_SECOND:
            return min(1, last)
        if name.startswith("conv") and name[-2:] in ("1d", "2d", "3d"):
            return last - int(name[-2])
        if name in _PRODUCTS:
            weight = inputs[-1]
            weighted = isinstance(weight, nn.Parameter) or isinstance(weight._base, nn.Parameter)
            return last if weighted and name != "einsum" and weight.dim() > 1 else None
        followed = (_follow(source, self.axes[source], output, name) for source in inputs if source in self.axes)
        return next((axis for axis in followed if axis is not None), None)

    def _note_bare_call(self, function: str) -> None:
        frame = inspect.currentframe()
        while frame and id(frame.f_locals.get("self")) not in self.names:
            frame = frame.f_back
        if frame:
            place = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
            self.bare_calls[self.names[id(frame.f_locals["self"])], function, place] = None


def _is_dense(value: object) -> bool:
    return isinstance(value, Tensor) and not (value.is_nested or value.is_sparse or value.is_sparse_csr)


def _follow(source: Tensor, axis: int, output: Tensor, name: str) -> int | None:
    """Where an operation without weights leaves the source's channel axis."""
    if axis >= source.dim():  # reshaped in place
        return None
    channels = source.shape[axis]
    if output._base is not None and output._base is (source if source._base is None else source._base):
        # A view keeps the axis's stride, and may take a part of it, as a gated unit does.
        sizes = enumerate(zip(output.shape, output.stride(), strict=True))
        return next((i for i, (size, step) in sizes if step == source.stride(axis) and 1 < size <= channels), None)
    if output.dim() < source.dim():
        return axis if axis == 1 and output.shape[:2] == source.shape[:2] else None
    axis += output.dim() - source.dim()
    return axis if output.shape[axis] == channels > 1 or name in ("cat", "concat") else None
