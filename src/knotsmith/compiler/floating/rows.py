"""Packing the binades that need a core into its corridor, a row for each. Binades that agree share a row."""

from dataclasses import dataclass

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.floating.binades import FREE, Binades
from knotsmith.core.arrays import Bools, Ints

_MOST_NARROWED = 0.25  # of a row's positions, that may lose a choice when one more binade shares it


@dataclass(frozen=True, eq=False)
class Packed:
    corridor: Corridor
    row: Node  # the top of the core's input, above the mantissa


def pack(binades: Binades, low: Ints, high: Ints, members: Bools, guests: Bools) -> Packed:
    """Pack the `members`, if possible so that bits of the input number the rows. `guests` take any row that suits."""
    numbers = np.flatnonzero(members)
    loose = _Rows(1 << binades.bits, low, high)
    places = [loose.place(binade) for binade in numbers.tolist()]
    fewest = max(places).bit_length()
    # One more bit of rows costs less than a table that numbers them, as long as the extra rows are mostly free.
    for bits in range(fewest, min(fewest + 1, binades.bits) + 1):
        for with_sign in (False, True):
            if not 0 <= bits - with_sign < binades.bits:
                continue
            exponent_bits, rows = bits - with_sign, _Rows(1 << bits, low, high)
            wired = (numbers >> (binades.bits - 1)) * with_sign << exponent_bits | numbers % (1 << exponent_bits)
            if all(map(rows.add, numbers.tolist(), wired.tolist())) and len(rows.used) <= 1.5 * len(loose.used) + 2:
                row = graph.bits(binades.exponent, 0, exponent_bits)
                row = graph.concatenate(binades.sign, row, exponent_bits) if with_sign else row
                return rows.packed(_with_guests(binades, rows, row, members, guests))
    row = binades.choice(loose.of_binade, members).named("row")
    return loose.packed(_with_guests(binades, loose, row, members, guests))


def _with_guests(binades: Binades, rows: "_Rows", row: Node, members: Bools, guests: Bools) -> Node:
    if not guests.any():
        return row
    for binade in np.flatnonzero(guests).tolist():
        rows.place(binade)
    is_member = binades.choice(members, members | guests).named("has_own_row")
    return graph.select(is_member, row, binades.choice(rows.of_binade, guests).named("shared_row")).named("row")


class _Rows:
    """Rows of a corridor, which start free and narrow as binades are added."""

    def __init__(self, count: int, low: Ints, high: Ints) -> None:
        self.wanted_low, self.wanted_high = low, high
        self.low, self.high = np.full((count, low.shape[1]), -FREE), np.full((count, low.shape[1]), FREE)
        self.used: list[int] = []
        self.of_binade = np.zeros(len(low), np.int64)

    def add(self, binade: int, row: int) -> bool:
        """Narrow a row to serve this binade too, unless that would close it or take much of its freedom."""
        low = np.maximum(self.low[row], self.wanted_low[binade])
        high = np.minimum(self.high[row], self.wanted_high[binade])
        room = np.minimum(self.high[row] - self.low[row], self.wanted_high[binade] - self.wanted_low[binade])
        if (low > high).any() or np.mean(high - low < room) > _MOST_NARROWED:
            return False
        self.low[row], self.high[row], self.of_binade[binade] = low, high, row
        self.used += [row] * (row not in self.used)
        return True

    def place(self, binade: int) -> int:
        """In the first used row that suits, or else in the first unused one."""
        ends = [0, -1]  # A look at the two ends rules out most rows at once.
        low, high = self.wanted_low[binade, ends], self.wanted_high[binade, ends]
        near = (self.low[:, ends] <= high) & (low <= self.high[:, ends])
        row = next((row for row in self.used if near[row].all() and self.add(binade, row)), None)
        if row is None:
            row = min(set(range(len(self.low) + 1)) - set(self.used))
            if row == len(self.low):
                self.low = np.vstack([self.low, np.full_like(self.low, -FREE)])
                self.high = np.vstack([self.high, np.full_like(self.high, FREE)])
            self.add(binade, row)
        return row

    def packed(self, row: Node) -> Packed:
        count = 1 << row.high.bit_length()
        low, high = self.low[:count].ravel(), self.high[:count].ravel()
        # Free outputs stay within the range of the others, so that they widen nothing.
        least, most = sorted((int(high.min()), int(low.max())))
        least, most = int(low[low > -FREE].min(initial=least)), int(high[high < FREE].max(initial=most))
        return Packed(Corridor(np.clip(low, least, most), np.clip(high, least, most)), row)
