"""Running a model on stand-ins for its inputs, and writing down what becomes of each element.

This is the one importer. A framework's reader only says which operation on a `Signal` each of its operators is.

A signal holds a tag for each element, so whatever only moves elements about is done to the tags.

| tag                             | the element is                                                           |
|---------------------------------|--------------------------------------------------------------------------|
| `expression << 32 \\| value`     | that expression of that value; a constant's value is `_NO_VALUE`          |
| `_OTHER_ROW`                    | from another row of the batch: only the first row is recorded             |
| `~(refusal << 32)`              | not to be had; the refusal is raised only if the element reaches an output |
| `~(refusal << 32 \\| 1 + index)` | the result of a softmax, for which an output can have its input instead    |
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.errors import InputError
from knotsmith.network import floating
from knotsmith.network.floating import Activation, Layer, Maxima, Sums
from knotsmith.network.importers.expressions import NO_BASE, VARIABLE, Elementwise, Expressions
from knotsmith.network.importers.folding import fold
from knotsmith.network.importers.imported import Imported

MAX_ELEMENTS = 2**25  # of one tensor, over the whole batch

_LOW = _NO_VALUE = 2**32 - 1
_OTHER_ROW = -1
# Folding, and dropping what no output reads, can shrink a network, so the recording may be this many times the limit.
_UNFOLDED = 16
_MIXES_ROWS = (
    "it mixes the rows of a batch, and the circuit sees one row at a time. "
    "Check the shape of the calibration rows, and keep to each row's own axes."
)
_TWO_VALUES = (
    "it combines two different values other than by a sum, a maximum or a minimum, as gates and attention do. "
    "Use a sum or a concatenation there, or compile only the model's activations with knotsmith.compile."
)
_INNER_SOFTMAX = "a softmax can only be the model's last step. End the model there, or use an elementwise activation."
_SOFTMAX_DROPPED = "The final softmax is dropped: the outputs are its inputs, and the largest is the same class."


class Unsupported(Exception):
    """The current operator cannot be recorded. The message is the reason, and then the way out."""


def first_line(error: Exception) -> str:
    """Of a framework's error, to quote in one of ours."""
    return (str(error).strip() or type(error).__name__).splitlines()[0][:300].rstrip(".")


@dataclass(frozen=True, eq=False)
class Signal:
    """A tensor that depends on the model's inputs."""

    recording: "Recording"
    tags: Ints

    __array_ufunc__ = None  # so that `array + signal` comes here

    @property
    def shape(self) -> tuple[int, ...]:
        return self.tags.shape

    @property
    def ndim(self) -> int:
        return self.tags.ndim

    def holding(self, tags: Any) -> "Signal":
        return Signal(self.recording, np.asarray(tags))

    def reshape(self, *shape: int) -> "Signal":
        return self.holding(self.tags.reshape(shape))

    def swapaxes(self, first: int, second: int) -> "Signal":
        return self.holding(self.tags.swapaxes(first, second))

    def __getitem__(self, index: Any) -> "Signal":
        return self.holding(self.tags[index])

    def __add__(self, other: Any) -> "Signal":
        return self.recording.elementwise(np.add, self, other)

    def __mul__(self, other: Any) -> "Signal":
        return self if np.isscalar(other) and other == 1 else self.recording.elementwise(np.multiply, self, other)

    def __neg__(self) -> "Signal":
        return self * -1.0

    __radd__, __rmul__ = __add__, __mul__


class Recording:
    """The layers so far, unfolded. Values are numbered as in a `FloatNetwork`."""

    def __init__(self) -> None:
        self.node = "the model"  # what is being run, for messages
        self._expressions = Expressions()
        self._layers: list[Layer] = []
        self._input_count = self._value_count = self._weight_count = 0
        self._curve_values: dict[int, int] = {}  # by tag
        self._refusals = [f"Cannot compile the model: {_MIXES_ROWS}"]
        self._softmax_inputs: dict[int, Ints] = {}  # by refusal

    def input(self, shape: Sequence[int], batch: int) -> Signal:
        """The next inputs, as the first row of a tensor (batch, *shape). All inputs come before any operation."""
        count = math.prod(shape)
        self.require_room(count)
        self.require_elements(batch * count)
        tags = np.full((batch, count), _OTHER_ROW)
        tags[0] = self._input_count + np.arange(count)
        self._input_count = self._value_count = self._input_count + count
        return Signal(self, tags.reshape(batch, *shape))

    def tags(self, tensor: Any) -> Ints:
        """Of a signal, or of constants."""
        if isinstance(tensor, Signal):
            return tensor.tags
        array = np.asarray(tensor, dtype=np.float64)
        numbers, places = np.unique(array, return_inverse=True)
        self.require_room(len(numbers))
        expressions = np.array([self._expressions.constant(number) for number in numbers.tolist()], dtype=np.int64)
        return (expressions << 32 | _NO_VALUE)[places].reshape(array.shape)

    # Limits and refusals

    def require_room(self, weights: int) -> None:
        """To be called before anything of that size is built."""
        if (total := self._weight_count + weights) > _UNFOLDED * floating.MAX_WEIGHTS:
            floating.require_weights(total, f"Up to {self.node}, the network")

    def require_elements(self, count: int) -> None:
        if count > MAX_ELEMENTS:
            raise InputError(
                f"A tensor of {self.node} has {count:,} elements, and the limit is {MAX_ELEMENTS:,}. "
                "Export the model with a batch of 1, or use a smaller one."
            )

    def message(self, reason: object) -> str:
        return f"Cannot compile {self.node}: {reason}"

    def refused(self, reason: object) -> int:
        """The tag for elements that the current node cannot give."""
        self._refusals.append(self.message(reason))
        return ~((len(self._refusals) - 1) << 32)

    def _blocked(self, operands: Ints) -> tuple[Bools, Ints]:
        """For (results, operands): which results can be recorded, and the tags of the others."""
        live = np.asarray((operands >= 0).all(axis=1))
        tags = np.full(len(operands), _OTHER_ROW)
        if (touched := ~live & (operands != _OTHER_ROW).any(axis=1)).any():
            rows = operands[touched]
            # The earliest refusal is the cause of the later ones.
            earliest = (rows | _LOW).max(axis=1, where=rows < _OTHER_ROW, initial=np.iinfo(np.int64).min)
            varies = ((rows >= 0) & (rows & _LOW != _NO_VALUE)).any(axis=1)
            mixed = np.where(varies, self.refused(_MIXES_ROWS), _OTHER_ROW)
            tags[touched] = np.where((rows < _OTHER_ROW).any(axis=1), earliest, mixed)
        return live, tags

    # Operations

    def elementwise(self, function: Elementwise, *operands: Any) -> Signal:
        """Operands broadcast. Only `np.add`, `np.maximum` and `np.minimum` can join two different values."""
        arrays = [self.tags(operand) for operand in operands]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        self.require_elements(math.prod(shape))
        table = np.stack([np.broadcast_to(array, shape).ravel() for array in arrays], axis=1)
        live, tags = self._blocked(table)
        table = table[live]
        values = (table & _LOW).min(axis=1)
        alone = ((table & _LOW == values[:, None]) | (table & _LOW == _NO_VALUE)).all(axis=1)
        distinct, places = np.unique(table[alone] >> 32, axis=0, return_inverse=True)
        self.require_room(len(distinct))
        expressions = [self._expressions.applied(function, tuple(row)) for row in distinct.tolist()]
        results = np.empty(len(table), dtype=np.int64)
        results[alone] = np.array(expressions, dtype=np.int64)[places.ravel()] << 32 | values[alone]
        if not alone.all():
            results[~alone] = self._joined(function, Signal(self, table[~alone]))
        tags[live] = results
        return Signal(self, tags.reshape(shape))

    def _joined(self, function: Elementwise, pairs: Signal) -> Ints | int:
        if function is np.add:
            return self.linear(pairs, np.ones((1, 2))).tags.ravel()
        if function is np.maximum:
            return self.largest(pairs).tags
        return (-self.largest(-pairs)).tags if function is np.minimum else self.refused(_TWO_VALUES)

    def linear(self, x: Signal, matrix: Any) -> Signal:
        """`x @ matrix.T`, for a dense or sparse matrix (results, the last axis of x)."""
        count, width = matrix.shape
        if x.shape[-1] != width:
            raise ValueError(f"it takes {width} values, but gets {x.shape[-1]}")
        items = x.tags.reshape(math.prod(x.shape[:-1]), width)
        self.require_elements(len(items) * count)
        live, blocked = self._blocked(items)
        tags = np.repeat(blocked[:, None], count, axis=1)
        if copies := int(live.sum()):
            weights = matrix.nnz if sparse.issparse(matrix) else int(np.count_nonzero(matrix))
            self.require_room(copies * max(weights, count))
            own = sparse.csr_array(matrix if sparse.issparse(matrix) else matrix.astype(np.float64))
            repeated = sparse.kron(sparse.eye_array(copies), own, format="csr")
            weight, bias = self._settled(items[live].ravel())
            tags[live] = self._appended(Sums(repeated @ weight, repeated @ bias)).reshape(copies, count)
        return Signal(self, tags.reshape(*x.shape[:-1], count))

    def largest(self, x: Signal) -> Signal:
        """The maximum along the last axis."""
        groups = x.tags.reshape(-1, x.shape[-1])
        live, tags = self._blocked(groups)
        if len(groups := groups[live]):
            self.require_room(groups.size)
            # Padding is minus infinity, which any other member can replace.
            padding = groups == self.tags(-np.inf)
            stand_ins = np.take_along_axis(groups, padding.argmin(axis=1, keepdims=True), axis=1)
            tags[live] = self._appended(Maxima(self._values(np.where(padding, stand_ins, groups))))
        return Signal(self, tags.reshape(x.shape[:-1]))

    def activated(self, x: Signal, curves: Any) -> Signal:
        """Curves that stay as they are, joined to nothing before or after. An array of them broadcasts against x."""
        live, tags = self._blocked(x.tags.reshape(-1, 1))
        chosen = np.broadcast_to(curves, x.shape).ravel()[live]
        tags[live] = self._appended(Sums(*self._settled(x.tags.ravel()[live]), tuple(chosen)))
        return Signal(self, tags.reshape(x.shape))

    def softmax(self, x: Signal, axis: int) -> Signal:
        groups = np.moveaxis(x.tags, axis, -1)
        live, blocked = self._blocked(groups.reshape(-1, groups.shape[-1]))
        tag = self.refused(_INNER_SOFTMAX)
        self._softmax_inputs[~tag >> 32] = groups
        tags = np.where(live[:, None], tag - 1 - np.arange(groups.size).reshape(len(live), -1), blocked[:, None])
        return Signal(self, np.moveaxis(tags.reshape(groups.shape), -1, axis))

    def is_softmax(self, x: Signal) -> bool:
        own = x.tags[x.tags != _OTHER_ROW]
        return bool(own.size and ((own < 0) & (~own & _LOW > 0)).all())

    # From tags to layers

    def _appended(self, layer: Layer) -> Ints:
        """The numbers of the layer's values, which are their tags too."""
        self._weight_count += layer.groups.size if isinstance(layer, Maxima) else max(layer.weight.nnz, len(layer))
        self.require_room(0)
        self._layers.append(layer)
        self._value_count += len(layer)
        return np.arange(self._value_count - len(layer), self._value_count)

    def _settled(self, tags: Ints) -> tuple[sparse.csr_array, Floats]:
        """The elements as `weight @ values + bias`. Here a run of elementwise operators ends, and becomes a curve."""
        expressions, places = np.unique(tags >> 32, return_inverse=True)
        lines = np.array([self._expressions.lines[each] for each in expressions.tolist()]).reshape(-1, 3)[places]
        bases, values = lines[:, 0].astype(np.int64), tags & _LOW
        curved = bases > VARIABLE
        values[curved] = self._curved(bases[curved] << 32 | values[curved])
        return self._selecting(np.where(bases == NO_BASE, 0, values), lines[:, 1]), lines[:, 2]

    def _curved(self, tags: Ints) -> list[int]:
        """A value for each, made once however many operators read it."""
        if new := [tag for tag in dict.fromkeys(tags.tolist()) if tag not in self._curve_values]:
            parts = {base: self._expressions.curve(base) for base in {tag >> 32 for tag in new}}
            curves: tuple[Activation, ...] = tuple(parts[tag >> 32][0] for tag in new)
            _, slopes, offsets = np.array([parts[tag >> 32][1] for tag in new]).T
            values = self._appended(Sums(self._selecting(np.array(new) & _LOW, slopes), offsets, curves))
            self._curve_values.update(zip(new, values.tolist(), strict=True))
        return [self._curve_values[tag] for tag in tags.tolist()]

    def _selecting(self, values: Ints, slopes: Floats) -> sparse.csr_array:
        rows = np.arange(len(values) + 1)
        return sparse.csr_array((slopes.copy(), values, rows), shape=(len(values), self._value_count))

    def _values(self, tags: Ints) -> Ints:
        """A value that equals each element."""
        distinct, places = np.unique(tags, return_inverse=True)
        # With no sum to fold into, a curve's last scale and shift are part of it.
        curved = np.array([self._expressions.lines[tag >> 32].base > VARIABLE for tag in distinct.tolist()])
        distinct[curved] = self._curved(distinct[curved])
        weight, bias = self._settled(distinct)
        values, scaled = weight.indices.astype(np.int64), (weight.data != 1) | (bias != 0)
        if scaled.any():
            values[scaled] = self._appended(Sums(weight[scaled], bias[scaled]))
        return values[places].reshape(tags.shape)

    def finish(self, outputs: Sequence[Any], batch: int) -> Imported:
        """The network from the inputs to the first row of each output."""
        tensors = [self.tags(output).ravel() for output in outputs]
        tags = np.concatenate([np.empty(0, np.int64), *(tensor[: -(-len(tensor) // batch)] for tensor in tensors)])
        dropped = tags < 0
        tags[dropped], choices = self._before_softmax(tags[dropped])
        if not len(tags) or any(len(tensor) % batch for tensor in tensors):
            raise InputError("The model gives no numbers for each row. Return a tensor whose first axis is the batch.")
        values = self._values(tags)
        network = fold(self._input_count, self._layers, values)
        is_classifier = bool(dropped.all()) and len(tags) > 1 and choices == 1
        return Imported(network, (_SOFTMAX_DROPPED,) if choices else (), classifier=is_classifier)

    def _before_softmax(self, tags: Ints) -> tuple[list[int], int]:
        """What went into the softmax that gave each of these outputs, and how many groups of classes they make up.

        A model with several heads has several groups. An output that was refused for any other reason raises that.
        """
        inputs, members = [], defaultdict(set)
        for tag in tags.tolist():
            refusal, number = divmod(~tag, 1 << 32)
            if not number:
                raise InputError(self._refusals[refusal])
            groups = self._softmax_inputs[refusal]
            inputs.append(int(groups.flat[number - 1]))
            members[refusal, (number - 1) // groups.shape[-1]].add(number)
        # One class's score says nothing of its probability without the scores of the others.
        for (refusal, _), given in members.items():
            if len(given) < (classes := self._softmax_inputs[refusal].shape[-1]):
                raise InputError(
                    f"Cannot compile the model: it gives {len(given)} of the {classes} results of a softmax, and the "
                    "circuit leaves the softmax out. Return them all. For one of two classes, sigmoid(b - a) of the "
                    "two scores is the same."
                )
        return inputs, len(members)
