"""The float network: what every model becomes before it is quantised.

Values are numbered: the inputs first, then the results of each layer in order. A layer may read any earlier value, so
residual sums and concatenation need nothing of their own.

| layer    | result `i`                                                               |
|----------|--------------------------------------------------------------------------|
| `Sums`   | `curves[i](weight[i] @ values + bias[i])`, or the bare sum without curves |
| `Maxima` | the largest of `values[groups[i]]`                                       |
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError

MAX_WEIGHTS = 65_536

# A Target, a PiecewisePolynomial or a `CompiledUnit`. It maps an array of any shape, element by element.
Activation = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class CompiledUnit:
    """An activation that is hardware already. Quantising keeps its circuit and its two formats as they are."""

    circuit: Circuit  # one input and one output, without registers

    def __post_init__(self) -> None:
        for form in (*self.circuit.input_formats, *self.circuit.output_formats):
            form.require_fixed("A compiled unit inside a network")

    def __call__(self, x: Floats) -> Floats:
        codes = self.circuit.input_formats[0].encode(x)
        return self.circuit.output_formats[0].decode(evaluate(self.circuit, codes.reshape(-1, 1))).reshape(codes.shape)


@dataclass(frozen=True, eq=False)
class Sums:
    """A weighted sum for each neuron, then its own curve, if the layer has any.

    Neurons with the same curve hold the same object, so work on a curve can be shared by its `id`.
    """

    weight: sparse.csr_array  # (neurons, all the values before this layer)
    bias: Floats
    curves: tuple[Activation, ...] = ()

    def __len__(self) -> int:
        return len(self.bias)

    def sums(self, values: Floats) -> Floats:
        """(rows, neurons), from (rows, at least the earlier values). Column-major `values` are read without a copy."""
        return (self.weight @ values.T[: self.weight.shape[1]]).T + self.bias

    def activate(self, sums: Floats) -> Floats:
        if not self.curves:
            return sums
        results = np.empty(sums.shape, order="F")
        for curve, neurons in self._by_curve:
            results[:, neurons] = curve(sums[:, neurons])
        return results

    def __call__(self, values: Floats) -> Floats:
        return self.activate(self.sums(values))

    @cached_property
    def _by_curve(self) -> list[tuple[Activation, Ints]]:
        return by_curve(self.curves, range(len(self.curves)))


@dataclass(frozen=True, eq=False)
class Maxima:
    """The largest of each group of earlier values, as in max pooling."""

    groups: Ints  # (results, members); a smaller group repeats one of its members

    def __len__(self) -> int:
        return len(self.groups)

    def __call__(self, values: Floats) -> Floats:
        results = values[:, self.groups[:, 0]]
        for members in self.groups.T[1:]:
            np.maximum(results, values[:, members], out=results)
        return results


Layer = Sums | Maxima


@dataclass(frozen=True, eq=False)
class FloatNetwork:
    """An acyclic graph of sparse affine maps, curves and maxima, in float64.

    A `Sums` without curves is a last layer, or feeds a `Maxima`, or stands where folding it into its readers would
    have made more weights, as in a bottleneck or a long residual stream.
    """

    input_names: tuple[str, ...]
    layers: tuple[Layer, ...]
    outputs: tuple[int, ...]  # value numbers
    output_names: tuple[str, ...]

    def __post_init__(self) -> None:
        require_weights(self.weight_count)
        assert len(self.outputs) == len(self.output_names)
        for start, layer in zip(self.starts, self.layers, strict=False):
            if isinstance(layer, Maxima):
                assert layer.groups.max() < start
                continue
            assert layer.weight.shape == (len(layer), start)
            assert len(layer.curves) in (0, len(layer))
            if not (np.isfinite(layer.weight.data).all() and np.isfinite(layer.bias).all()):
                raise InputError("The network has a weight that is NaN or infinite. Train it again, with a lower rate.")

    @classmethod
    def chain(
        cls,
        layers: Iterable[tuple[Any, Any, Sequence[Activation]]],
        input_names: Sequence[str] | None = None,
        output_names: Sequence[str] | None = None,
    ) -> Self:
        """Layers that each read the one before: `(weight (neurons, inputs), bias, a curve for each neuron or ())`."""
        built: list[Layer] = []
        start = 0  # of the values that the next layer reads
        for weight, bias, curves in layers:
            own = sparse.csr_array(weight, dtype=np.float64)
            neurons, width = own.shape
            if not built:
                input_names = numbered("x", width) if input_names is None else input_names
                if len(input_names) != width:
                    raise InputError(f"There are {len(input_names)} input names for {width} inputs. Give one for each.")
            placed = sparse.csr_array((own.data, own.indices + start, own.indptr), shape=(neurons, start + width))
            built.append(Sums(placed, np.asarray(bias, dtype=np.float64), tuple(curves)))
            start += width
        assert input_names is not None
        count = len(built[-1])
        names = numbered("y", count) if output_names is None else tuple(output_names)
        return cls(tuple(input_names), tuple(built), tuple(range(start, start + count)), names)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The number of each layer's first value, and last the count of all values."""
        return tuple(np.cumsum([len(self.input_names), *map(len, self.layers)]).tolist())

    @property
    def weight_count(self) -> int:
        """The weights that are not 0, and the members of maxima."""
        return sum(layer.groups.size if isinstance(layer, Maxima) else layer.weight.nnz for layer in self.layers)

    def values(self, x: Floats) -> Floats:
        """Every value, (rows, values) in column-major order, for inputs (rows, inputs)."""
        values = np.empty((len(x), self.starts[-1]), order="F")
        values[:, : self.starts[0]] = x
        for start, layer in zip(self.starts, self.layers, strict=False):
            values[:, start : start + len(layer)] = layer(values)
        return values

    def __call__(self, x: Floats) -> Floats:
        """(rows, outputs). Rows go in blocks, so that memory does not grow with rows times values."""
        blocks = np.array_split(x, 1 + len(x) * self.starts[-1] // 2**22)
        return np.concatenate([self.values(block)[:, self.outputs] for block in blocks])


def by_curve(curves: Sequence[Activation | None], numbers: Iterable[int]) -> list[tuple[Activation, Ints]]:
    """Each different curve at these places in `curves`, with the places that hold it."""
    distinct: dict[int, Activation] = {}
    members: dict[int, list[int]] = {}
    for number in numbers:
        if (curve := curves[number]) is not None:
            distinct[id(curve)] = curve
            members.setdefault(id(curve), []).append(number)
    return [(curve, np.array(members[key])) for key, curve in distinct.items()]


def numbered(stem: str, count: int) -> tuple[str, ...]:
    """The names of inputs or outputs that have none of their own."""
    return tuple(f"{stem}{index}" for index in range(count))


def require_weights(count: int, what: str = "The network") -> None:
    if count > MAX_WEIGHTS:
        raise InputError(
            f"{what} has {count:,} weights, and a fully parallel circuit can have at most {MAX_WEIGHTS:,}. "
            "Train a smaller network, or prune it: weights of 0 do not count."
        )
