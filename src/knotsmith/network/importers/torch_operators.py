"""PyTorch's operators, at the level of its dispatcher, where every module and function comes down to a few of them.

A handler takes the operator's own arguments, with a `Signal` or an array in the place of each tensor.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from knotsmith.core.arrays import Floats
from knotsmith.network.importers import operators as ops
from knotsmith.network.importers.recording import Signal, Unsupported
from knotsmith.network.importers.windows import Slide, Spread, convolution, pooled

aten = torch.ops.aten

# Results that depend on the shape of their first argument, and on none of its values.
SHAPED_LIKE = {f"{kind}_like" for kind in ("empty", "full", "ones", "zeros")} | {
    f"new_{kind}" for kind in ("empty", "empty_strided", "full", "ones", "zeros")
}
# These copy elements of the arguments at the given places. Views need nothing, as they share their tensor's memory.
_MOVES = {
    **dict.fromkeys(("cat", "stack", "flip", "roll", "repeat", "index", "index_select", "gather"), (0,)),
    **dict.fromkeys(("pixel_shuffle", "pixel_unshuffle", "channel_shuffle"), (0,)),
    **{f"{kind}_pad{rank}d": (0,) for kind in ("reflection", "replication") for rank in (1, 2, 3)},
    **{f"{kind}{rank}d": (0,) for kind in ("upsample_nearest", "_upsample_nearest_exact") for rank in (1, 2, 3)},
    "constant_pad_nd": (0, 2),
    "index_put": (0, 2),
}
# Elementwise, though PyTorch does not tag them so.
_ALSO_ELEMENTWISE = {"hardswish", "floor_divide", "heaviside", "_prelu_kernel", "special_log_ndtr", "log_sigmoid"}
_REASONS = {
    **dict.fromkeys(("native_layer_norm", "native_group_norm", "_fused_rms_norm", "var", "std"), ops.NORMALISES),
    **dict.fromkeys(("mkldnn_rnn_layer", "_cudnn_rnn"), ops.RECURS),
    **dict.fromkeys(("argmax", "argmin"), ops.PICKS_CLASS),
}


def reason_against(name: str) -> str:
    return _REASONS.get(name, ops.UNKNOWN)


def handler(name: str, dtypes: Sequence[torch.dtype]) -> Callable[..., Any] | None:
    """`dtypes` are those of the tensors among the arguments."""
    if name == "index_put" and list(dtypes[1:-1]) == [torch.bool]:
        return _masked
    if name in _HANDLERS:
        return _HANDLERS[name]
    if name in _MOVES:
        return partial(_moved, name)
    packet = getattr(aten, name, None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    if name in _ALSO_ELEMENTWISE or any(torch.Tag.pointwise in overload.tags for overload in overloads):
        return partial(_elementwise, name, dtypes)
    return None


def _is_tensor(argument: object) -> bool:
    return isinstance(argument, Signal | np.ndarray)


@dataclass(frozen=True)
class _Call:
    """An elementwise operator on arrays. In `arguments`, a dtype stands for the next array."""

    name: str
    arguments: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...] = ()

    def __call__(self, *arrays: Floats) -> Floats:
        tensors = (torch.from_numpy(np.array(array)) for array in np.broadcast_arrays(*arrays))
        given = [next(tensors).to(each) if isinstance(each, torch.dtype) else each for each in self.arguments]
        return getattr(aten, self.name)(*given, **dict(self.options)).double().numpy()


def _elementwise(name: str, dtypes: Sequence[torch.dtype], *arguments: Any, **options: Any) -> Signal:
    kinds = (torch.float64 if dtype.is_floating_point else dtype for dtype in dtypes)
    template = tuple(next(kinds) if _is_tensor(argument) else argument for argument in arguments)
    return ops.elementwise(_Call(name, template, tuple(options.items())), *filter(_is_tensor, arguments))


def _moved(name: str, *arguments: Any) -> Signal:
    given: list[Any] = [*arguments, 0.0] if name == "constant_pad_nd" and len(arguments) == 2 else list(arguments)
    if name == "index_put" and any(given[3:]):
        raise Unsupported("it accumulates into chosen places. Add the tensors with + instead.")
    indices = given[1] if name in ("index", "index_put") else given[2:3] if name == "index_select" else []
    if name != "index_put" and len(indices) == 1 and isinstance(indices[0], Signal):
        return ops.looked_up(given[0], indices[0], given[1] if name == "index_select" else 0)
    places, several = _MOVES[name], name in ("cat", "stack")
    others = [argument for place, argument in enumerate(given) if place not in places]
    ops.require_constant("its indices", *indices, *others)

    def as_torch(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return [as_torch(each) for each in argument]
        return torch.from_numpy(argument) if isinstance(argument, np.ndarray) else argument

    def move(*positions: Floats) -> list[Any]:
        sources: list[Any] = [positions] if several else list(positions)
        if name == "constant_pad_nd":
            sources[1] = float(sources[1])
        for place, source in zip(places, sources, strict=True):
            given[place] = source
        return [getattr(aten, name)(*as_torch(given)).numpy()]

    return ops.moved(move, *(given[0] if several else [given[place] for place in places]))[0]


def _masked(x: Any, masks: Sequence[Any], value: Any, accumulate: bool = False) -> Signal:
    """`x[mask] = value`, which is elementwise if the value is one number."""
    if len(masks) == 1 and masks[0].shape == x.shape and value.ndim == 0 and not accumulate:
        return ops.where(masks[0], value, x)
    return _moved("index_put", x, masks, value, accumulate)


def _add(left: Any, right: Any, alpha: float = 1) -> Signal:
    return left + right * alpha


def _divide(left: Any, right: Any, rounding_mode: str | None = None) -> Signal:
    quotient = ops.elementwise(np.divide, left, right)
    return ops.elementwise(getattr(np, rounding_mode), quotient) if rounding_mode else quotient


def _addmm(bias: Any, left: Any, right: Any, beta: float = 1, alpha: float = 1) -> Signal:
    product = ops.matmul(left, right) if isinstance(left, Signal) or isinstance(right, Signal) else left @ right
    return product * alpha + bias * beta if beta else product * alpha


def _per_axis(values: Sequence[int], rank: int) -> list[int]:
    return list(values) * (rank // len(values))


def _slides(x: Signal, rank: int, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil: bool) -> list[Slide]:
    settings = (_per_axis(values, rank) for values in (kernel, stride or kernel, dilation, padding, padding))
    return [Slide(*values, ceil=ceil) for values in zip(x.shape[-rank:], *settings, strict=True)]  # type: ignore[misc]


def _convolution(x: Signal, weight: Any, bias: Any, *settings: Any) -> Signal:
    stride, padding, dilation, transposed, extra, groups = settings[:6]
    ops.require_constant("its weights", weight)
    rank = weight.ndim - 2
    axes = _slides(x, rank, weight.shape[2:], stride, padding, dilation, False)
    if transposed:
        axes = [axis.transposed(more) for axis, more in zip(axes, _per_axis(extra, rank), strict=True)]
    return convolution(x, weight, bias, groups, axes, transposed=transposed)


def _max_pool(
    rank: int, x: Signal, kernel: Any, stride: Any = (), padding: Any = (0,), dilation: Any = (1,), ceil: bool = False
) -> Signal:
    return pooled("max", x, _slides(x, rank, kernel, stride, padding, dilation, ceil))


def _average_pool(
    rank: int,
    x: Signal,
    kernel: Any,
    stride: Any = (),
    padding: Any = (0,),
    ceil: bool = False,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Signal:
    axes = _slides(x, rank, kernel, stride, padding, (1,), ceil)
    return pooled("sum", x, axes) * (1 / divisor) if divisor else pooled("mean", x, axes, count_padding=count_padding)


def _adaptive_pool(kind: str, x: Signal, counts: Sequence[int]) -> Signal:
    return pooled(kind, x, [Spread(*pair) for pair in zip(x.shape[-len(counts) :], counts, strict=True)])


def _batch_norm(x: Signal, gain: Any, bias: Any, mean: Any, variance: Any, training: bool, _: float, eps: float) -> Any:
    if training:
        raise Unsupported("it keeps no statistics to fold. Train it with track_running_stats=True.")
    return ops.batch_norm(x, gain, bias, mean, variance, eps)


def _frozen_batch_norm(x: Signal, gain: Any, bias: Any, mean: Any, variance: Any, _: float, eps: float) -> Signal:
    return ops.batch_norm(x, gain, bias, mean, variance, eps)


def _reduce(kind: str, x: Any, axes: Any = None, keep: bool = False, dtype: object = None) -> Signal:
    if _is_tensor(axes):  # torch.max(a, b)
        return ops.elementwise(np.maximum if kind == "max" else np.minimum, x, axes)
    return ops.reduced(kind, x, [axes] if isinstance(axes, int) else axes, keep)


def _softmax(x: Signal, axis: int, *_: Any) -> Signal:
    return x.recording.softmax(x, axis)


def _rrelu(x: Signal, _: Any, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, **__: Any) -> Signal:
    if training:
        raise Unsupported(ops.RANDOM)
    return ops.elementwise(_Call("leaky_relu", (torch.float64, (lower + upper) / 2)), x)


def _fake_quantize(x: Signal, scale: Any, zero: Any, low: int, high: int) -> Signal:
    codes = ops.elementwise(np.rint, ops.elementwise(np.divide, x, scale))
    return ops.clip(codes, low - zero, high - zero) * scale


def _spline(x: Signal, points: Any, basis: str, low: float, high: float, dim: int, order: int) -> Signal:
    """Our own operator, where it is called as a function. A `Spline` layer gives its curves itself."""
    ops.require_constant("its control points", points)

    def curve(row: Floats) -> Callable[[Floats], Floats]:
        own = torch.from_numpy(row[None].astype(np.float64))
        evaluate = partial(torch.ops.knotsmith.spline, points=own, basis=basis, low=low, high=high, dim=0, order=order)
        return lambda x: evaluate(torch.from_numpy(np.array(x)).reshape(-1)).numpy().reshape(x.shape)

    return ops.by_channel(x, [curve(row) for row in points], dim)


_HANDLERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("clone", "_to_copy", "lift_fresh_copy"), lambda x, **_: x),
    **dict.fromkeys(("copy", "fill"), lambda _, source, *__: source),
    "zero": lambda _: 0.0,
    "add": _add,
    "sub": lambda left, right, alpha=1: _add(left, ops.negated(right), alpha),
    "rsub": lambda right, left, alpha=1: _add(left, ops.negated(right), alpha),
    "neg": ops.negated,
    "mul": partial(ops.elementwise, np.multiply),
    "div": _divide,
    "lerp": lambda start, end, share: start * (1 + ops.negated(share)) + end * share,
    "addcmul": lambda base, left, right, value=1: base + left * right * value,
    "log": partial(ops.elementwise, np.log),
    "exp": partial(ops.elementwise, np.exp),
    "maximum": partial(ops.elementwise, np.maximum),
    "minimum": partial(ops.elementwise, np.minimum),
    "where": ops.where,
    "masked_fill": lambda x, mask, value: ops.where(mask, value, x),
    "log_sigmoid_forward": partial(_elementwise, "log_sigmoid", [torch.float64]),
    "rrelu_with_noise": _rrelu,
    "fake_quantize_per_tensor_affine_cachemask": _fake_quantize,
    "_fake_quantize_per_tensor_affine_cachemask_tensor_qparams": lambda x, scale, zero, _, low, high: _fake_quantize(
        x, scale, zero, low, high
    ),
    "spline": _spline,
    "embedding": lambda table, index, *_: ops.looked_up(table, index, 0),
    **dict.fromkeys(("mm", "bmm", "mv", "dot"), ops.matmul),
    **dict.fromkeys(("addmm", "baddbmm", "addmv"), _addmm),
    **dict.fromkeys(("convolution", "_convolution"), _convolution),
    **dict.fromkeys(("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm"), _batch_norm),
    "_native_batch_norm_legit_no_training": _frozen_batch_norm,
    **{f"max_pool{rank}d_with_indices": partial(_max_pool, rank) for rank in (2, 3)},
    **{f"avg_pool{rank}d": partial(_average_pool, rank) for rank in (2, 3)},
    **{f"adaptive_max_pool{rank}d": partial(_adaptive_pool, "max") for rank in (2, 3)},
    **{f"_adaptive_avg_pool{rank}d": partial(_adaptive_pool, "mean") for rank in (2, 3)},
    **{kind: partial(_reduce, kind) for kind in ("sum", "mean", "max", "min")},
    "amax": partial(_reduce, "max"),
    "amin": partial(_reduce, "min"),
    **dict.fromkeys(("_softmax", "_log_softmax"), _softmax),
}
