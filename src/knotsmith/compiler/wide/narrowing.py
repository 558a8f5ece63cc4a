"""How a wide input is brought down to a narrow core, and the corridor that this leaves for the core."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit.graph import Node, width_of
from knotsmith.compiler.request import MAX_LISTED_BITS
from knotsmith.compiler.wide.allowed import Allowance, Witnesses
from knotsmith.core.arrays import Ints
from knotsmith.core.format import Format


class CellBudget(NamedTuple):
    """Longer cells make a smaller core but a narrower corridor."""

    share: float  # of the spare accuracy, that the value may move by within a cell
    most_bits: int  # of a core; one that needs more takes the next budget


CELL_BUDGETS = (CellBudget(1 / 4, 19), CellBudget(1 / 2, 22), CellBudget(1, MAX_LISTED_BITS))

_CELLS_PER_BLOCK = 1 << 17
_FREE = 1 << 60  # a limit this far out is no limit


@dataclass(frozen=True, kw_only=True)
class InputRegion:
    """The input codes from `first` to `last`, on which the output is a constant or a line."""

    first: int
    last: int

    def witnesses(self, allowance: Allowance) -> Iterator[Witnesses]:
        yield allowance.around(np.array([self.first, self.last]))


@dataclass(frozen=True, kw_only=True)
class CoreRegion(InputRegion):
    """Codes that the core serves: `y = ((core[position] >> shift) + offset) >> guard`, with `~core` if `negated`.

    The position is `base + (sign * (x - origin) >> dropped)`, where a negative `dropped` shifts left.
    """

    origin: int
    dropped: int
    sign: int = 1
    base: int = 0
    negated: bool = False
    shift: int = 0
    offset: int = 0
    guard: int = 0
    clamped: bool = False  # y is then clipped to the output's range
    least: int = -_FREE  # limits on y that keep it in order with the neighbouring regions
    most: int = _FREE

    def positions(self, codes: Ints) -> Ints:
        distances = self.sign * (codes - self.origin)
        return self.base + (distances >> self.dropped if self.dropped >= 0 else distances << -self.dropped)

    def witnesses(self, allowance: Allowance) -> Iterator[Witnesses]:
        """Both ends of every cell, a block of cells at a time."""
        size = 1 << max(self.dropped, 0)
        start = self.first - (self.first - self.origin - (self.sign < 0)) % size
        for block in range(start, self.last + 1, size * _CELLS_PER_BLOCK):
            firsts = np.arange(block, min(block + size * _CELLS_PER_BLOCK, self.last + 1), size)
            yield allowance.around(np.clip(np.concatenate([firsts, firsts + size - 1]), self.first, self.last))

    def core_limits(self, witnesses: Witnesses, output: Format) -> tuple[Ints, Ints]:
        """The least and the greatest result of the core that give an allowed y."""
        low, high = np.maximum(witnesses.low, self.least), np.minimum(witnesses.high, self.most)
        room = _FREE >> self.shift
        lowest = np.clip((low << self.guard) - self.offset, -room, room) << self.shift
        highest = (np.clip(((high + 1) << self.guard) - self.offset, -room, room) << self.shift) - 1
        if self.clamped:
            lowest[low == output.min_code], highest[high == output.max_code] = -_FREE, _FREE
        return (~highest, ~lowest) if self.negated else (lowest, highest)


@dataclass(frozen=True)
class Narrowing:
    """Regions that cover the domain in order, and the logic that goes around the core."""

    step: str  # as it is listed among the reductions
    regions: Sequence[InputRegion]
    core_input: Format
    direction: int  # that the core must keep
    build: Callable[[Node, Callable[[Node], Node]], Node]  # from x and the core to y
    penalty: int = 0  # in bits of the core, for the logic around it
    shown: tuple[int, int] | None = None  # the codes that are worth a plot, if not all

    def corridor(self, allowance: Allowance) -> tuple[Corridor, Format]:
        """With the narrowest format that holds it. It is closed where cells that share a position disagree."""
        low, high = np.full(1 << self.core_input.bits, -_FREE), np.full(1 << self.core_input.bits, _FREE)
        for region in self.regions:
            if isinstance(region, CoreRegion):
                for witnesses in region.witnesses(allowance):
                    lowest, highest = region.core_limits(witnesses, allowance.request.output)
                    np.maximum.at(low, positions := region.positions(witnesses.codes), lowest)
                    np.minimum.at(high, positions, highest)
        bounded = [ends[abs(ends) < _FREE // 2] for ends in (low, high)]
        least, most = int(min(e.min(initial=0) for e in bounded)), int(max(e.max(initial=0) for e in bounded))
        form = Format(width_of(least, most), signed=least < 0)
        corridor = Corridor(np.maximum(low, form.min_code), np.minimum(high, form.max_code), self.direction)
        if self.direction:
            corridor.keep_monotone()
        return corridor, form
