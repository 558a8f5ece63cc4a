"""The input as rows. A binade is the inputs that share a sign and an exponent, and so lie at equal steps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Operand
from knotsmith.compiler.tabular.rom import plainest_words
from knotsmith.core.arrays import Bools, Ints
from knotsmith.core.format import Format

FREE = 1 << 40  # from -FREE to FREE means that any output will do

_FIXED_ROW_BITS = 6  # A fixed-point input has no exponent, so its top bits stand in.
_MAX_PATTERNS = 8  # ways for a flag to depend on the mantissa; with more, it is one table over the whole input


@dataclass(frozen=True, eq=False)
class Binades:
    """The fields of one input port. Arrays over the inputs have the shape (binades, mantissas)."""

    form: Format

    @property
    def mantissa_bits(self) -> int:
        return self.form.layout.mantissa_bits if self.form.floating else max(self.form.bits - _FIXED_ROW_BITS, 1)

    @property
    def bits(self) -> int:
        """Of a binade's number: the sign above the exponent."""
        return self.form.bits - self.mantissa_bits

    @property
    def shape(self) -> tuple[int, int]:
        return 1 << self.bits, 1 << self.mantissa_bits

    @cached_property
    def port(self) -> Node:
        return graph.port(self.form)

    @cached_property
    def number(self) -> Node:
        operand = Operand(self.port, self.form.bits, self.form.signed)
        return operand.offset(self.mantissa_bits, self.bits).named("binade")

    @cached_property
    def sign(self) -> Node:
        return graph.bits(self.number, self.bits - 1).named("sign")

    @cached_property
    def exponent(self) -> Node:
        return graph.bits(self.number, 0, self.bits - 1).named("exponent")

    @cached_property
    def mantissa(self) -> Node:
        return graph.bits(self.port, 0, self.mantissa_bits).named("mantissa")

    def choice(self, values: Ints | Bools, cared: Bools) -> Node:
        """The given value in each binade that is cared for. The others get whichever needs least logic."""
        wanted, signs = values[cared], np.flatnonzero(cared) >> (self.bits - 1)
        if len(np.unique(wanted)) < 2:
            return graph.constant(wanted[0] if len(wanted) else 0)
        if np.array_equal(wanted, signs):
            return self.sign
        low, high = (np.where(cared, values, end).astype(np.int64) for end in (wanted.min(), wanted.max()))
        either_sign = Corridor(low.reshape(2, -1).max(axis=0), high.reshape(2, -1).min(axis=0))
        if either_sign.is_open:
            return graph.table(self.exponent, plainest_words(either_sign))
        return graph.table(self.number, plainest_words(Corridor(low, high)))

    def flag(self, values: Bools, cared: Bools) -> Node:
        """One bit that can also depend on the mantissa, as being NaN does."""
        ones, zeros = (values & cared).max(axis=1), (~values & cared).max(axis=1)
        mixed = ones & zeros
        patterns, kinds = np.unique(values[mixed] & cared[mixed], axis=0, return_inverse=True)
        if len(patterns) > _MAX_PATTERNS:
            word = graph.concatenate(self.number, self.mantissa, self.mantissa_bits)
            return graph.table(
                word, plainest_words(Corridor((values & cared).ravel() * 1, (values | ~cared).ravel() * 1))
            )
        result = self.choice(ones, ones ^ zeros)
        for kind, pattern in enumerate(patterns):
            has_it = np.isin(np.arange(len(mixed)), np.flatnonzero(mixed)[kinds.ravel() == kind])
            is_mixed = self.choice(has_it, ones | zeros).named("depends_on_mantissa")
            result = graph.select(is_mixed, self._of_mantissa(pattern), result)
        return result

    def _of_mantissa(self, pattern: Bools) -> Node:
        if (pattern[1:] == pattern[0]).any():
            return graph.table(self.mantissa, pattern)
        is_zero = graph.equal(self.mantissa, graph.constant(0)).named("mantissa_is_zero")
        return is_zero if pattern[0] else graph.invert_bits(is_zero, 1)
