"""What an architecture computes from, and what it gives back. It never sees the function, only a corridor."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.core.arrays import Ints


def roundest(low: int, high: int) -> int:
    """Among the narrowest integers in the range, the one with the most trailing zeros: it tends to need least logic."""
    if low <= 0 <= high:
        return 0
    low, high = (low, min(high, 2 * low - 1)) if low > 0 else (max(low, 2 * high + 1), high)
    unshared = ((int(low) - 1) ^ int(high)).bit_length() - 1
    return int(high) >> unshared << unshared


@dataclass(frozen=True, eq=False)
class Operand:
    """The signals that a core computes from.

    The offset is the low `bits` bits of `code`, inverted where `flip` is set, and the corridor's position is
    `offset + flip`. If `signed`, those bits are two's complement and the offset counts from the most negative.
    A core adds the bit `carry` to its result, wherever that is cheapest.
    """

    code: Node
    bits: int
    signed: bool = False
    flip: Node = field(default_factory=lambda: graph.constant(0))
    carry: Node = field(default_factory=lambda: graph.constant(0))

    def unflipped(self, start: int, size: int) -> Node:
        """Bits of the offset before `flip` acts. A negative start pads with zeros."""
        if start < 0:
            return graph.shift(self.unflipped(0, size + start), -start)
        if self.signed and size > 0 and start + size == self.bits:
            top = graph.invert_bits(graph.bits(self.code, self.bits - 1), 1)
            return graph.concatenate(top, graph.bits(self.code, start, size - 1), size - 1)
        return graph.bits(self.code, start, size)

    def flipped(self, value: Node, size: int) -> Node:
        return graph.select(self.flip, graph.invert_bits(value, size), value)

    def offset(self, start: int, size: int) -> Node:
        return self.flipped(self.unflipped(start, size), size) if size > 0 else graph.constant(0)

    def address(self, size: int) -> tuple[Node, Callable[[Ints], Ints]]:
        """The top `size` bits as a table's address, and how to put words that are in offset order into its order."""
        if self.signed and size > 0:
            return graph.bits(self.code, self.bits - size, size), lambda words: np.roll(words, 1 << (size - 1))
        return self.offset(self.bits - size, size).named("address"), lambda words: words


Build = Callable[[Operand], Node]


@dataclass(frozen=True)
class Core:
    """One way to stay inside a corridor."""

    architecture: str
    summary: str
    build: Build
    starts: tuple[int, ...] = ()  # the position at which each segment starts
