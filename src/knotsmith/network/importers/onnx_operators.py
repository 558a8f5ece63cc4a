"""ONNX's operators. A handler takes the node, then its inputs: each a `Signal`, an array, or None if left out."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import special

from knotsmith.functions import as_target
from knotsmith.network.importers import operators as ops
from knotsmith.network.importers.recording import Signal, Unsupported
from knotsmith.network.importers.windows import Slide, convolution, pooled


@dataclass(frozen=True)
class OnnxNode:
    attributes: dict[str, Any]
    opset: int
    dtype: np.dtype  # of its first result; float64 where that is not known
    run: Callable[..., list[Any]]  # ONNX's own reference implementation, on arrays

    def get(self, name: str, default: Any = None) -> Any:
        return self.attributes.get(name, default)


# Elementwise operators

_FUNCTIONS: dict[str, Any] = {
    **{name: getattr(np, name.lower()) for name in ("Abs", "Ceil", "Floor", "Sign", "Sqrt", "Reciprocal", "Exp")},
    **{name: getattr(np, name.lower()) for name in ("Log", "Expm1", "Log1p", "Equal", "Greater", "Less", "IsNaN")},
    **{name: getattr(np, name.lower()) for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh")},
    **{f"A{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{name: getattr(np, f"logical_{name.lower()}") for name in ("And", "Or", "Xor", "Not")},
    "GreaterOrEqual": np.greater_equal,
    "LessOrEqual": np.less_equal,
    "Round": np.rint,
    "Erf": special.erf,
    "Mul": np.multiply,
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
}
# In the language of our formulas, with each attribute's default.
_FORMULAS: dict[str, tuple[str, dict[str, float]]] = {
    **{name: (name, {}) for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Mish", "HardSwish")},
    "LeakyRelu": ("leaky_relu(x, {alpha})", {"alpha": 0.01}),
    "Elu": ("elu(x, {alpha})", {"alpha": 1.0}),
    "Celu": ("celu(x, {alpha})", {"alpha": 1.0}),
    "Selu": ("selu(x, {alpha}, {gamma})", {"alpha": 1.67326319217681884765625, "gamma": 1.05070102214813232421875}),
    "Swish": ("silu(x, {alpha})", {"alpha": 1.0}),
    "HardSigmoid": ("min(max({alpha}*x + {beta}, 0), 1)", {"alpha": 0.2, "beta": 0.5}),
    "ThresholdedRelu": ("where(x > {alpha}, x, 0)", {"alpha": 1.0}),
    "Shrink": ("where(x < -{lambd}, x + {bias}, where(x > {lambd}, x - {bias}, 0))", {"lambd": 0.5, "bias": 0.0}),
}
_target = cache(as_target)


def _function(function: Any, _: OnnxNode, *operands: Any) -> Signal:
    return ops.elementwise(function, *operands)


def _formula(text: str, defaults: dict[str, float], node: OnnxNode, x: Signal) -> Signal:
    numbers = {name: float(node.get(name, default)) for name, default in defaults.items()}
    return ops.elementwise(_target(text.format(**numbers)), x)


def _as_result(node: OnnxNode, x: Signal) -> Signal:
    """Floats of 16 bits or more count as exact."""
    if node.dtype.itemsize == 1 and node.dtype.name not in ("bool", "int8", "uint8"):
        raise Unsupported(f"it rounds to {node.dtype.name}. Export the model in float32: quantising comes later.")
    if node.dtype.kind == "b":
        return ops.elementwise(np.not_equal, x, 0.0)
    return ops.elementwise(np.trunc, x) if node.dtype.kind in "iu" else x


def _clip(node: OnnxNode, x: Any, low: Any = None, high: Any = None) -> Signal:
    return ops.clip(x, node.get("min", low), node.get("max", high))


def _is_infinite(node: OnnxNode, x: Signal) -> Signal:
    ends = [end for end, name in ((-np.inf, "detect_negative"), (np.inf, "detect_positive")) if node.get(name, 1)]
    return ops.elementwise(partial(np.isin, test_elements=ends), x)


def _quantize(node: OnnxNode, x: Signal, scale: Any, zero: Any = None, *, back: bool) -> Signal:
    ops.require_constant("its scale and zero point", scale, zero)
    if node.get("block_size") or not (back or node.dtype.kind in "iu"):
        raise Unsupported("it quantises in blocks, or to a type under 8 bits or a float. Export the float model.")
    axis = node.get("axis", 1) if scale.size > 1 else -1
    scale = ops.along(axis, x, scale.astype(np.float64))
    zero = 0.0 if zero is None else ops.along(axis, x, zero.astype(np.float64))
    if back:
        return (x + -zero) * scale
    codes = ops.elementwise(np.rint, ops.elementwise(np.divide, x, scale)) + zero
    return ops.clip(codes, np.iinfo(node.dtype).min, np.iinfo(node.dtype).max)


def _dropout(_: OnnxNode, x: Signal, ratio: Any = None, training: Any = None) -> Signal:
    if training is not None and training and (ratio is None or ratio):
        raise Unsupported("it was exported in training mode. Call model.eval() before exporting.")
    return x


# Rearrangements


def _moved(node: OnnxNode, data: Any, *settings: Any) -> list[Signal]:
    ops.require_constant("its shape, axes and indices", *settings)
    return ops.moved(lambda positions: node.run(positions, *settings), data)


def _gather(node: OnnxNode, data: Any, indices: Any) -> Any:
    if isinstance(indices, Signal):
        return ops.looked_up(data, indices, node.get("axis", 0))
    return _moved(node, data, indices)


def _gather_nd(node: OnnxNode, data: Any, indices: Any) -> Any:
    if isinstance(indices, Signal) and indices.shape[-1] == 1 and not node.get("batch_dims"):
        return ops.looked_up(data, indices[..., 0], 0)
    return _moved(node, data, indices)


def _scatter_nd(node: OnnxNode, data: Any, indices: Any, updates: Any) -> list[Signal]:
    ops.require_constant("its indices", indices)
    if node.get("reduction", "none") != "none":
        raise Unsupported("it accumulates into chosen places. Add the tensors with + instead.")
    return ops.moved(lambda old, new: node.run(old, indices, new), data, updates)


def _pad(node: OnnxNode, x: Signal, pads: Any = None, value: Any = None, axes: Any = None) -> Signal:
    ops.require_constant("its widths", pads, axes)
    widths = np.zeros((x.ndim, 2), dtype=np.int64)
    widths[slice(None) if axes is None else axes] = np.reshape(node.get("pads", pads), (2, -1)).T
    added, cut = widths.clip(0), -widths.clip(max=0)
    x.recording.require_elements(np.prod(added.sum(axis=1) + x.shape, dtype=object))
    kept = tuple(slice(before, -after or None) for before, after in cut)
    if (mode := node.get("mode", "constant")) != "constant":
        return x.holding(np.pad(x.tags[kept], added, mode))
    filler = x.recording.tags(node.get("value", 0.0) if value is None else value).item()
    return x.holding(np.pad(x.tags, added, constant_values=filler)[kept])


def _resize(node: OnnxNode, x: Signal, *settings: Any) -> list[Signal]:
    if node.get("mode", "nearest") != "nearest" or node.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unsupported("it interpolates or crops. Resize with the mode 'nearest', or use a transposed convolution.")
    return _moved(node, x, *settings)


def _shape(node: OnnxNode, x: Signal) -> Any:
    return np.array(x.shape[node.get("start") : node.get("end")], dtype=np.int64)


# Sums and maxima


def _gemm(node: OnnxNode, left: Any, right: Any, bias: Any = None) -> Signal:
    left = left.swapaxes(-1, -2) if node.get("transA") and left.ndim > 1 else left
    right = right.swapaxes(-1, -2) if node.get("transB") else right
    product = ops.matmul(left, right) * node.get("alpha", 1.0)
    return product if bias is None else product + bias * np.float64(node.get("beta", 1.0))


def _batch_norm(node: OnnxNode, x: Signal, *statistics: Any) -> Signal:
    if node.get("training_mode") or not node.get("spatial", 1):
        raise Unsupported("it was exported in training mode, or per element. Call model.eval() before exporting.")
    gain, bias, mean, variance = statistics
    return ops.batch_norm(x, gain, bias, mean, variance, node.get("epsilon", 1e-5))


def _slides(node: OnnxNode, x: Signal, kernel: Any, *, transposed: bool = False) -> list[Slide]:
    rank, automatic = len(kernel), node.get("auto_pad", "NOTSET")
    pads = node.get("pads", [0] * 2 * rank)
    axes = []
    for axis, size in enumerate(x.shape[2:]):
        stride, dilation = (node.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
        reach, extra = dilation * (kernel[axis] - 1) + 1, node.get("output_padding", [0] * rank)[axis]
        before, after = pads[axis], pads[rank + axis]
        if automatic.startswith("SAME") or node.get("output_shape"):
            if transposed:
                wanted = node.get("output_shape")[axis - rank] if node.get("output_shape") else size * stride
                total = (size - 1) * stride + reach + extra - wanted
            else:
                total = max((-(-size // stride) - 1) * stride + reach - size, 0)
            before = total // 2 if automatic == "SAME_UPPER" else total - total // 2
            after = total - before
        ceil = bool(node.get("ceil_mode")) and automatic == "NOTSET"
        slide = Slide(size, kernel[axis], stride, dilation, before, after, ceil)
        axes.append(slide.transposed(extra) if transposed else slide)
    return axes


def _convolution(transposed: bool, node: OnnxNode, x: Signal, weight: Any, bias: Any = None) -> Signal:
    ops.require_constant("its weights", weight)
    axes = _slides(node, x, weight.shape[2:], transposed=transposed)
    return convolution(x, weight, bias, node.get("group", 1), axes, transposed=transposed)


def _pool(kind: str, node: OnnxNode, x: Signal) -> Signal:
    axes = _slides(node, x, node.attributes["kernel_shape"])
    return pooled(kind, x, axes, count_padding=bool(node.get("count_include_pad")))


def _reduce(kind: str, node: OnnxNode, x: Signal, axes: Any = None) -> Signal:
    ops.require_constant("its axes", axes)
    chosen = node.get("axes", []) if axes is None else axes.ravel().tolist()
    if not chosen and node.get("noop_with_empty_axes"):
        return x
    result = ops.reduced(kind, x, chosen, bool(node.get("keepdims", 1)))
    return _as_result(node, result) if kind == "mean" else result


def _softmax(node: OnnxNode, x: Signal) -> Signal:
    if node.opset >= 13:
        return x.recording.softmax(x, node.get("axis", -1))
    return x.recording.softmax(x.reshape(*x.shape[: node.get("axis", 1)], -1), -1).reshape(*x.shape)


HANDLERS: dict[str, Callable[..., Any]] = {
    **{name: partial(_function, function) for name, function in _FUNCTIONS.items()},
    **{name: partial(_formula, *formula) for name, formula in _FORMULAS.items()},
    "Gelu": lambda node, x: _formula("gelu_tanh" if node.get("approximate") == "tanh" else "gelu", {}, node, x),
    **dict.fromkeys(("Add", "Sum"), lambda _, *terms: ops.joined(np.add, *terms)),
    "Mean": lambda _, *terms: ops.joined(np.add, *terms) * (1 / len(terms)),
    "Max": lambda _, *terms: ops.joined(np.maximum, *terms),
    "Min": lambda _, *terms: ops.joined(np.minimum, *terms),
    "Sub": lambda _, left, right: left + ops.negated(right),
    "Neg": lambda _, x: -x,
    "Div": lambda node, *pair: _as_result(node, ops.elementwise(np.divide, *pair)),
    "Pow": lambda node, *pair: _as_result(node, ops.elementwise(np.power, *pair)),
    "Mod": lambda node, *pair: ops.elementwise(np.fmod if node.get("fmod") else np.mod, *pair),
    "Clip": _clip,
    "IsInf": _is_infinite,
    "Where": lambda _, *operands: ops.where(*operands),
    "Cast": _as_result,
    "CastLike": lambda node, x, _: _as_result(node, x) if isinstance(x, Signal) else x.astype(node.dtype),
    "QuantizeLinear": partial(_quantize, back=False),
    "DequantizeLinear": partial(_quantize, back=True),
    "Identity": lambda _, x: x,
    "Dropout": _dropout,
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice", "Split"), _moved),
    **dict.fromkeys(("Expand", "Tile", "GatherElements", "DepthToSpace", "SpaceToDepth"), _moved),
    "Concat": lambda node, *parts: ops.moved(node.run, *parts),
    "Gather": _gather,
    "GatherND": _gather_nd,
    "ScatterND": _scatter_nd,
    "Pad": _pad,
    "Resize": _resize,
    "Shape": _shape,
    "Size": lambda _, x: np.array(x.tags.size, dtype=np.int64),
    "MatMul": lambda _, left, right: ops.matmul(left, right),
    "Gemm": _gemm,
    "BatchNormalization": _batch_norm,
    "Conv": partial(_convolution, False),
    "ConvTranspose": partial(_convolution, True),
    "MaxPool": partial(_pool, "max"),
    "AveragePool": partial(_pool, "mean"),
    "GlobalMaxPool": lambda _, x: ops.reduced("max", x, range(2, x.ndim), True),
    "GlobalAveragePool": lambda _, x: ops.reduced("mean", x, range(2, x.ndim), True),
    **{f"Reduce{kind.title()}": partial(_reduce, kind) for kind in ("sum", "mean", "max", "min")},
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
}

REASONS = {
    **{f"{kind}Normalization": ops.NORMALISES for kind in ("Layer", "Group", "Instance", "RMS", "MeanVariance")},
    **dict.fromkeys(
        ("DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul", "ConvInteger", "MatMulInteger"),
        "it belongs to a model that is quantised already. Give the float model, whose widths are then chosen here.",
    ),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), ops.RECURS),
    **dict.fromkeys(("ArgMax", "ArgMin", "Hardmax", "TopK"), ops.PICKS_CLASS),
}
