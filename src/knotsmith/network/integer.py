"""A network in integers: the one type that is evaluated, priced, saved, and lowered to a circuit or to C."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.core.arrays import Ints
from knotsmith.core.format import Format
from knotsmith.network import saved
from knotsmith.network.lowering import lower, value_names
from knotsmith.network.neuron import Clip, Largest, Lookup, Neuron, Range, Term, sum_magnitude, value_range

__all__ = ["Clip", "IntegerNetwork", "Largest", "Lookup", "Neuron", "Range", "Term"]

# Signed digits, inverted operands and each adder's spare bit take the rest of 63.
MAX_SUM_BITS = 58

_CHUNK_VALUES = 1 << 22  # held at once while evaluating


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """`neuron.py` has the specification. Parts that do not fit together raise ValueError."""

    input_formats: tuple[Format, ...]
    neurons: tuple[Neuron | Largest, ...]
    outputs: tuple[int, ...]  # value numbers
    output_formats: tuple[Format, ...]

    def __post_init__(self) -> None:
        if not self.input_formats or not self.outputs or len(self.outputs) != len(self.output_formats):
            raise ValueError("a network needs an input, an output, and a format for each output")
        for number, form in zip(self.outputs, self.output_formats, strict=True):
            if not 0 <= number < len(self.ranges):
                raise ValueError(f"there is no value {number} to be an output")
            if not form.min_code <= self.ranges[number].low <= self.ranges[number].high <= form.max_code:
                raise ValueError(f"value {number} has the {self.ranges[number]}, which does not fit {form}")

    @cached_property
    def ranges(self) -> tuple[Range, ...]:
        """Of each value, over all input codes."""
        ranges = [Range(form.min_code, form.max_code) for form in self.input_formats]
        for index, neuron in enumerate(self.neurons):
            if fault := _fault(neuron, ranges):
                raise ValueError(f"neuron {index} {fault}")
            ranges.append(value_range(neuron, ranges))
        return tuple(ranges)

    def __call__(self, codes: Ints) -> Ints:
        """Output codes (rows, outputs) for input codes (rows, inputs)."""
        return np.vstack([self.values(chunk)[list(self.outputs)].T for chunk in self._chunks(codes)])

    def values(self, codes: Ints) -> Ints:
        """Every value, (values, rows), for input codes (rows, inputs)."""
        values = np.empty((len(self.ranges), len(codes)), dtype=np.int64)
        values[: len(self.input_formats)] = codes.T
        for number, neuron in enumerate(self.neurons, len(self.input_formats)):
            values[number] = value_of(neuron, values)
        return values

    def saturations(self, codes: Ints) -> Ints:
        """How many neurons saturate in each row."""
        if not any(isinstance(neuron, Neuron) and any(neuron.saturates) for neuron in self.neurons):
            return np.zeros(len(codes), dtype=np.int64)
        counts = []
        for chunk in self._chunks(codes):
            values, count = self.values(chunk), np.zeros(len(chunk), dtype=np.int64)
            for neuron in self.neurons:
                if isinstance(neuron, Neuron) and neuron.clip and any(neuron.saturates):
                    z, (below, above) = shifted_sum(neuron, values), neuron.saturates
                    count += (z < neuron.clip.low) & below | (z > neuron.clip.high) & above
            counts.append(count)
        return np.concatenate(counts)

    def _chunks(self, codes: Ints) -> Iterator[Ints]:
        rows = max(_CHUNK_VALUES // len(self.ranges), 256)
        return (codes[start : start + rows] for start in range(0, len(codes) or 1, rows))

    @cached_property
    def circuit(self) -> Circuit:
        """Combinational."""
        return self.named_circuit()

    def named_circuit(self, input_names: Sequence[str] = (), output_names: Sequence[str] = ()) -> Circuit:
        """The same circuit, with its wires named after the inputs and outputs."""
        count = len(self.input_formats)
        given = dict(zip(self.outputs, output_names, strict=False)) | dict(enumerate(input_names))
        nodes = lower(self.input_formats, self.neurons, value_names(count, len(self.neurons), given))
        outputs = tuple(nodes[number] for number in self.outputs)
        return Circuit(nodes[:count], outputs, tuple(self.input_formats), tuple(self.output_formats))

    @cached_property
    def depths(self) -> list[int]:
        """For each value, the most neurons on a path to it."""
        depths = [0] * len(self.input_formats)
        for neuron in self.neurons:
            depths.append(1 + max((depths[source] for source in neuron.sources), default=0))
        return depths

    @property
    def widths(self) -> list[int]:
        """The number of inputs, of hidden neurons at each depth, and of outputs."""
        return self.widths_ending_in(self.outputs)

    def widths_ending_in(self, last: Sequence[int]) -> list[int]:
        """The same, with these values in place of the outputs."""
        hidden = np.bincount(np.delete(self.depths, [*last, *self.outputs]), minlength=1)[1:]
        return [len(self.input_formats), *hidden[hidden > 0].tolist(), len(last)]

    @property
    def read_inputs(self) -> list[int]:
        """The numbers of the inputs that a neuron or an output reads."""
        read = {*self.outputs, *(source for neuron in self.neurons for source in neuron.sources)}
        return sorted(read.intersection(range(len(self.input_formats))))

    def pruned(self) -> "IntegerNetwork":
        """Without the neurons that no output depends on."""
        count, needed = len(self.input_formats), set(self.outputs)
        for number in reversed(range(count, len(self.ranges))):
            if number in needed:
                needed.update(self.neurons[number - count].sources)
        kept = sorted(needed.union(range(count)))
        numbers = {old: new for new, old in enumerate(kept)}

        def renumbered(neuron: Neuron | Largest) -> Neuron | Largest:
            if isinstance(neuron, Largest):
                return replace(neuron, sources=tuple(numbers[source] for source in neuron.sources))
            return replace(neuron, terms=tuple(term._replace(source=numbers[term.source]) for term in neuron.terms))

        neurons = tuple(renumbered(self.neurons[number - count]) for number in kept[count:])
        return replace(self, neurons=neurons, outputs=tuple(numbers[number] for number in self.outputs))

    def to_fields(self) -> dict[str, Any]:
        """The whole network, ready for JSON."""
        return saved.to_fields(saved.NetworkFields(self.input_formats, self.neurons, self.outputs, self.output_formats))

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "IntegerNetwork":
        """Raises ValueError, LookupError or TypeError for damaged fields: call it inside `reading`."""
        return cls(*saved.from_fields(fields))


def shifted_sum(neuron: Neuron, values: Ints) -> Ints:
    """A neuron's z in each row, from the (values, rows) before it."""
    sources, weights, drops, bits = np.array(neuron.terms, dtype=np.int64).reshape(-1, 4).T
    read = values[sources]
    if drops.any() or bits.any():
        read = read >> drops[:, None] & np.where(bits > 0, (1 << bits) - 1, -1)[:, None]
    return np.einsum("t,tr->r", weights, read) + neuron.bias >> neuron.shift


def value_of(neuron: Neuron | Largest, values: Ints) -> Ints:
    """A neuron's value in each row, from the (values, rows) before it."""
    if isinstance(neuron, Largest):
        read = values[list(neuron.sources)]
        return read.argmax(axis=0) if neuron.position else read.max(axis=0)
    z, unit = shifted_sum(neuron, values), neuron.unit
    if isinstance(unit, Lookup):
        return unit.words[z & len(unit.words) - 1]
    if clip := neuron.clip:
        z = z.clip(clip.low, clip.high)
    return evaluate(unit, z[:, None])[:, 0] if isinstance(unit, Circuit) else z


def _fault(neuron: Neuron | Largest, earlier: Sequence[Range]) -> str:
    """What is wrong with a neuron, if anything."""
    if not all(0 <= source < len(earlier) for source in neuron.sources):
        return "reads a value that does not come before it"
    if isinstance(neuron, Largest):
        return "" if neuron.sources else "has no values to choose from"
    numbers = [neuron.bias, neuron.shift, *(number for term in neuron.terms for number in term)]
    unit, clip = neuron.unit, neuron.clip
    if isinstance(unit, Circuit) and (len(unit.inputs), len(unit.outputs), unit.stages) != (1, 1, 0):
        return "has a circuit that is not a combinational function of one input"
    if {*map(type, numbers), *map(type, (clip.low, clip.high) if clip else ())} != {int}:
        return "has a number that is not a Python int, and so could wrap"
    counts = [neuron.shift, *(count for term in neuron.terms for count in (term.drop, term.bits))]
    if not all(0 <= count <= MAX_SUM_BITS for count in counts):
        return f"has a shift or a count of bits outside 0 to {MAX_SUM_BITS}"
    limit = 1 << MAX_SUM_BITS
    if max(sum_magnitude(neuron, earlier), *map(abs, numbers)) >= limit:
        return f"has a sum of over {MAX_SUM_BITS} bits"
    if clip and not -limit < clip.low <= clip.high < limit:
        return "has a clip that is empty or too wide"
    if isinstance(unit, Lookup) and (unit.words.ndim != 1 or len(unit.words).bit_count() != 1):
        return "has a table whose length is not a power of two"
    return "has a table that is not of integers" if isinstance(unit, Lookup) and unit.words.dtype.kind != "i" else ""
