"""From a fixed-point logarithm to a float, for tails that fall or rise exponentially.

Such a tail crosses many output exponents, and its rank has a kink at each. Its logarithm has none, so a core of few
segments can give that instead: the whole part is the exponent, and one small unit turns the fraction into the mantissa.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.graph import Node
from knotsmith.core.arrays import Ints
from knotsmith.core.floating import FloatLayout

# What gives the subnormals: the core, by aiming at whichever logarithm has that pattern; a shifter; or nothing.
Underflow = Literal["core", "shifter", "flush"]

_DEEPEST = 64  # exponents below the subnormals, for a core that runs on past the point of underflow


class AntilogAccuracy(NamedTuple):
    guard: int  # bits that the logarithm's fraction has beyond the mantissa's
    error: float  # in ULPs of the mantissa


def mantissa_corridor(layout: FloatLayout, accuracy: AntilogAccuracy) -> Corridor:
    """`2**fraction - 1`, as a mantissa."""
    size, count, error = 1 << layout.mantissa_bits, 1 << (layout.mantissa_bits + accuracy.guard), accuracy.error
    exact = size * (2.0 ** ((np.arange(count) + 0.5) / count) - 1)
    low, high = (np.clip(ends, 0, size - 1).astype(np.int64) for ends in (np.ceil(exact - error), exact + error))
    return Corridor(low, high)


@dataclass(frozen=True, eq=False)
class Antilog:
    """Its errors need no budget: the core's corridor is exactly the logarithms that this unit maps to allowed ranks."""

    layout: FloatLayout
    unit: Circuit  # inside a `mantissa_corridor`
    underflow: Underflow

    @property
    def fraction_bits(self) -> int:
        return self.unit.input_formats[0].bits

    @property
    def _least(self) -> int:
        return 0 if self.underflow == "core" else -_DEEPEST << self.fraction_bits

    @cached_property
    def _ranks(self) -> Ints:
        """For each logarithm from `_least` up."""
        size = self.layout.mantissa_bits
        mantissas = evaluate(self.unit, self.unit.input_formats[0].codes()[:, None])[:, 0]
        exponents = np.arange(self._least >> self.fraction_bits, 1 << self.layout.exponent_bits)[:, None]
        ranks = exponents << size | mantissas
        if self.underflow != "core":
            small = (1 << size | mantissas) >> np.clip(1 - exponents, 0, size + 1)
            ranks = np.where(exponents > 0, ranks, small * (self.underflow == "shifter"))
        return ranks.ravel()

    def logarithms(self, low: Ints, high: Ints) -> tuple[Ints, Ints]:
        """The run of logarithms whose ranks all lie from low to high. It is empty where the unit skips those."""
        rising, falling = np.maximum.accumulate(self._ranks), np.minimum.accumulate(self._ranks[::-1])[::-1]
        return self._least + np.searchsorted(falling, low), self._least + np.searchsorted(rising, high, "right") - 1

    def build(self, logarithm: Node, name: str) -> Node:
        size = self.layout.mantissa_bits
        (mantissa,) = self.unit.instantiate([graph.bits(logarithm, 0, self.fraction_bits)], "antilog_")
        mantissa = graph.bits(mantissa, 0, size).named("antilog", "2 to the power of the logarithm's fraction")
        exponent = graph.shift(logarithm, -self.fraction_bits).named(f"{name}_exponent")
        if self.underflow == "core":
            return graph.concatenate(exponent, mantissa, size)
        # A table is smaller than the comparisons and the subtraction that it stands for.
        width = ((1 << self.layout.exponent_bits) + _DEEPEST - 1).bit_length()
        values = np.arange(1 << width)
        values = np.where(values < 1 << self.layout.exponent_bits, values, values - (1 << width))
        address = graph.bits(exponent, 0, width)
        if self.underflow == "flush":
            mantissa = graph.select(graph.table(address, values > 0).named("is_normal"), mantissa, graph.constant(0))
        else:
            places = (size + 1).bit_length()
            amounts = np.where(values >= 1 - size, np.maximum(1 - values, 0), (1 << places) - 1)
            amount = graph.table(address, amounts).named("underflow", "places to shift a subnormal result")
            mantissa = graph.concatenate(graph.constant(1), mantissa, size)
            for place in range(places):
                shifted = graph.shift(mantissa, -(1 << place))
                mantissa = graph.select(graph.bits(amount, place), shifted, mantissa).named("denormalised")
            mantissa = graph.bits(mantissa, 0, size)
        is_negative = graph.less(exponent, graph.constant(0))
        return graph.concatenate(graph.select(is_negative, graph.constant(0), exponent), mantissa, size)
