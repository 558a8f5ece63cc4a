"""What an integer network is made of, and the range of every value in it.

Values are numbered: the network's inputs first, then its neurons in order. A neuron reads only earlier values.

| part | value |
|---|---|
| `Term` | `weight * (source >> drop)`, of which only the low `bits` bits are read, without a sign, if `bits > 0` |
| `Neuron` | `z = (sum of its terms + bias) >> shift`, put through its unit |
| no unit | z |
| `Clip` | z, held to `[low, high]` |
| `Lookup` | `words[z mod len(words)]` |
| `Circuit` | a function's circuit, of z held to its input format |
| `Largest` | the largest of its sources, or the position of the first such |

Every `>>` rounds down, and nothing wraps but a Lookup's address.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import width_of
from knotsmith.core.arrays import Ints
from knotsmith.core.format import Format


class Term(NamedTuple):
    source: int
    weight: int
    drop: int = 0
    bits: int = 0


@dataclass(frozen=True)
class Clip:
    low: int
    high: int


@dataclass(frozen=True, eq=False)
class Lookup:
    words: Ints  # as many as a power of two


@dataclass(frozen=True)
class Neuron:
    terms: tuple[Term, ...]
    bias: int = 0
    shift: int = 0
    unit: Clip | Lookup | Circuit | None = None
    # Whether holding z at the clip's low end, and at its high end, loses something and so counts as saturation. It
    # does not where the curve is flat anyway, as ReLU is below 0.
    saturates: tuple[bool, bool] = (False, False)
    # Whether it was planned down to an FPGA's cells, and so is built as it stands: it shares no adder with another
    # neuron, and synthesis is kept from merging its Lookup with what reads it.
    kept: bool = False

    @property
    def sources(self) -> tuple[int, ...]:
        return tuple(term.source for term in self.terms)

    @property
    def clip(self) -> Clip | None:
        """What z is held to, by the unit or on the way into it."""
        if isinstance(self.unit, Circuit):
            return Clip(self.unit.input_formats[0].min_code, self.unit.input_formats[0].max_code)
        return self.unit if isinstance(self.unit, Clip) else None


@dataclass(frozen=True)
class Largest:
    """Max pooling; with `position`, a classifier's choice."""

    sources: tuple[int, ...]
    position: bool = False


class Range(NamedTuple):
    """Both ends are included."""

    low: int
    high: int

    @property
    def width(self) -> int:
        return width_of(self.low, self.high)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def bits(self, drop: int, count: int = 0) -> "Range":
        """The range of what a Term reads."""
        low, high = self.low >> drop, self.high >> drop
        if not count:
            return Range(low, high)
        mask = (1 << count) - 1
        return Range(low & mask, high & mask) if low >> count == high >> count else Range(0, mask)

    def clipped(self, clip: Clip) -> "Range":
        return Range(*(min(max(end, clip.low), clip.high) for end in self))


def value_ranges(input_formats: Sequence[Format], neurons: Sequence[Neuron | Largest]) -> list[Range]:
    """The range of each value, over all input codes."""
    ranges = [Range(form.min_code, form.max_code) for form in input_formats]
    for neuron in neurons:
        ranges.append(value_range(neuron, ranges))
    return ranges


def sum_range(neuron: Neuron, ranges: Sequence[Range]) -> Range:
    """Of the terms and the bias, before the shift. Both ends are reached if the terms can vary independently."""
    low = high = neuron.bias
    for source, weight, drop, bits in neuron.terms:
        read = ranges[source].bits(drop, bits) if drop or bits else ranges[source]
        least, most = read if weight > 0 else read[::-1]
        low, high = low + weight * least, high + weight * most
    return Range(low, high)


def sum_magnitude(neuron: Neuron, ranges: Sequence[Range]) -> int:
    """A bound on every partial sum, in whatever order the terms are added."""
    return abs(neuron.bias) + sum(
        abs(weight) * ranges[source].bits(drop, bits).magnitude for source, weight, drop, bits in neuron.terms
    )


def value_range(neuron: Neuron | Largest, ranges: Sequence[Range]) -> Range:
    if isinstance(neuron, Largest):
        lows, highs = zip(*(ranges[source] for source in neuron.sources), strict=True)
        return Range(0, len(lows) - 1) if neuron.position else Range(max(lows), max(highs))
    z, unit = sum_range(neuron, ranges).bits(neuron.shift), neuron.unit
    if isinstance(unit, Lookup):
        address = z.bits(0, len(unit.words).bit_length() - 1) if len(unit.words) > 1 else Range(0, 0)
        reached = unit.words[address.low : address.high + 1]
        return Range(int(reached.min()), int(reached.max()))
    if isinstance(unit, Circuit):
        return Range(unit.outputs[0].low, unit.outputs[0].high)
    return z if unit is None else z.clipped(unit)
