"""The tensor operators that frameworks have in common. An operand is a `Signal`, or constants in an array."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.network.importers.expressions import Elementwise
from knotsmith.network.importers.recording import Recording, Signal, Unsupported

UNKNOWN = (
    "this operator is not supported. Build it from dense layers, convolutions, pooling, reshapes and elementwise "
    "functions, or compile the model's parts before and after it."
)
NORMALISES = "it divides by a spread that it computes from its input. Use batch norm, which folds into the weights."
RECURS = "a recurrent layer multiplies values by gates. Use a 1-D convolution or dense layers over a window."
RANDOM = "it draws random numbers even in evaluation mode. Draw them only in training."
PICKS_CLASS = "it gives a position. End the model at its scores, and ask for the class with argmax=True or --argmax."


def recording_of(*operands: Any) -> Recording:
    return next(operand.recording for operand in operands if isinstance(operand, Signal))


def require_constant(what: str, *operands: Any) -> None:
    if any(isinstance(operand, Signal) for operand in operands):
        raise Unsupported(f"{what} must be constant, but the model computes them from its input. Use fixed ones.")


def elementwise(function: Elementwise, *operands: Any) -> Any:
    if not any(isinstance(operand, Signal) for operand in operands):
        return function(*operands)
    recording = recording_of(*operands)
    # These two turn a softmax into a log-softmax and back, and both are dropped.
    if function in (np.log, np.exp) and recording.is_softmax(operands[0]):
        return operands[0]
    return recording.elementwise(function, *operands)


def joined(function: Elementwise, *operands: Any) -> Any:
    """The sum, maximum or minimum of any number of tensors."""
    return reduce(lambda left, right: elementwise(function, left, right), operands)


def negated(x: Any) -> Any:
    return -x if isinstance(x, Signal) else -np.asarray(x, dtype=np.float64)


def where(condition: Any, yes: Any, no: Any) -> Signal:
    recording = recording_of(condition, yes, no)
    if isinstance(condition, Signal):
        return recording.elementwise(np.where, condition, yes, no)
    return Signal(recording, np.where(condition, recording.tags(yes), recording.tags(no)))


def clip(x: Any, low: Any = None, high: Any = None) -> Any:
    x = x if low is None else elementwise(np.maximum, x, low)
    return x if high is None else elementwise(np.minimum, x, high)


def moved(move: Callable[..., Sequence[Any]], *operands: Any) -> list[Signal]:
    """For an operator that only copies elements: `move` runs it on their positions, to see where each one goes."""
    recording = recording_of(*operands)
    arrays = [recording.tags(operand) for operand in operands]
    pool = np.concatenate([array.ravel() for array in arrays])
    ends = np.cumsum([array.size for array in arrays])
    positions = [
        np.arange(end - array.size, end, dtype=np.float64).reshape(array.shape)
        for end, array in zip(ends, arrays, strict=True)
    ]
    return [Signal(recording, np.asarray(pool[np.asarray(result).astype(np.int64)])) for result in move(*positions)]


def looked_up(table: Any, index: Signal, axis: int) -> Signal:
    """`np.take` from a constant table, which makes each of its columns a function of the index."""
    require_constant("the entries of a table that is indexed by a value", table)
    axis %= table.ndim
    columns = np.moveaxis(table, axis, -1)
    index.recording.require_room(table.size)
    found = [elementwise(_reader(column), index).tags for column in columns.reshape(-1, columns.shape[-1])]
    tags = np.stack(found).reshape(*columns.shape[:-1], *index.shape)  # (before the axis, after it, index)
    return index.holding(np.moveaxis(tags, range(table.ndim - 1, tags.ndim), range(axis, axis + index.ndim)))


def _reader(column: Any) -> Elementwise:
    entries = column.astype(np.float64)

    def read(index: Floats) -> Floats:
        # The quantiser may try a value that the model never meets. That takes the nearest entry.
        return entries[np.nan_to_num(index).clip(-len(entries), len(entries) - 1).astype(np.int64)]

    return read


def matmul(left: Any, right: Any) -> Signal:
    """As in NumPy, with one side constant."""
    if isinstance(left, Signal) and isinstance(right, Signal):
        raise Unsupported(
            "it multiplies two tensors that both depend on the input, as attention does. "
            "Use constant weights, or compile only the model's activations with knotsmith.compile."
        )
    if left.ndim == 1:
        product = matmul(left[None], right)
        return product[..., 0] if right.ndim == 1 else product[..., 0, :]
    if right.ndim == 1:
        return matmul(left, right[:, None])[..., 0]
    if isinstance(right, Signal):
        return matmul(right.swapaxes(-1, -2), left.swapaxes(-1, -2)).swapaxes(-1, -2)
    if right.ndim == 2:
        return left.recording.linear(left, right.T)
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    rows, matrices = (np.broadcast_to(side, stack + side.shape[-2:]) for side in (left.tags, right))
    products = [matmul(left.holding(rows[index]), matrices[index]).tags for index in np.ndindex(stack)]
    return left.holding(np.reshape(products, (*stack, left.shape[-2], right.shape[-1])))


def along(axis: int, x: Signal, values: Any) -> Any:
    """One value for each position on an axis, shaped to broadcast against x."""
    return values.reshape(-1, *[1] * (x.ndim - 1 - axis % x.ndim))


def by_channel(x: Signal, curves: Sequence[Elementwise], axis: int) -> Signal:
    """Each curve on an equal run of the positions along an axis."""
    runs = np.split(x.tags, len(curves), axis) if len(curves) > 1 else [x.tags]
    results = [elementwise(curve, x.holding(run)).tags for curve, run in zip(curves, runs, strict=True)]
    return x.holding(np.concatenate(results, axis) if len(curves) > 1 else results[0])


def batch_norm(x: Signal, gain: Any, bias: Any, mean: Any, variance: Any, epsilon: float) -> Signal:
    require_constant("its statistics and weights", gain, bias, mean, variance)
    scale = (1.0 if gain is None else gain) / np.sqrt(variance.astype(np.float64) + epsilon)
    shift = (0.0 if bias is None else bias) - scale * mean
    axis = min(1, x.ndim - 1)
    return x * along(axis, x, scale) + along(axis, x, shift)


def reduced(kind: str, x: Signal, axes: Sequence[int] | None, keep: bool) -> Signal:
    """The "sum", "mean", "max" or "min" over some axes, or over all if none are given."""
    chosen = sorted({axis % x.ndim for axis in axes}) if axes and x.ndim else list(range(x.ndim))
    others = [size for axis, size in enumerate(x.shape) if axis not in chosen]
    count = math.prod(x.shape[axis] for axis in chosen)
    if not count:
        raise Unsupported("it reduces a tensor with no elements. Check the model's shapes.")
    groups = x.holding(np.moveaxis(x.tags, chosen, range(len(others), x.ndim)).reshape(*others, count))
    if kind in ("sum", "mean"):
        result = x.recording.linear(groups, np.full((1, count), 1 / count if kind == "mean" else 1.0))[..., 0]
    else:
        result = x.recording.largest(groups) if kind == "max" else -x.recording.largest(-groups)
    return x.holding(np.expand_dims(result.tags, chosen)) if keep else result
