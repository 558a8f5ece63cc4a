"""Sizings of one datapath for many curves that share their segments, and what each would cost with its memory."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.banks.layout import segment_sizes
from knotsmith.circuit.graph import trailing_zeros, width_of
from knotsmith.compiler.cost import Device, Parts, add_unseen_table
from knotsmith.compiler.polynomial.datapath import Datapath
from knotsmith.compiler.polynomial.estimate import datapath_parts
from knotsmith.compiler.polynomial.segmenter import Memory, Scope, Sets, find_sets
from knotsmith.compiler.polynomial.space import EVERY_OFFSET, NO_LIMIT, TRIES, Sizing, Space
from knotsmith.core.arrays import Ints
from knotsmith.core.format import MAX_BITS

MAX_WORDS = 1 << 22

_MAX_PENALTY = 4  # times the memory, that keeping to the limit on logic may cost
_BITS_PER_CELL = 100  # of memory, for the price of one bit of an adder: about a small FPGA's proportion

# A curve's corridor by its row, with the real fits that are known for it.
Curves = Callable[[int], tuple[Corridor, Memory]]


class CommonFit(NamedTuple):
    """Several curves on the same segments."""

    point: Sizing
    starts: Ints
    coefficients: dict[int, Ints]  # by row, each (segments, degree + 1)
    widths: tuple[int, ...]  # of each coefficient, in two's complement
    score: float


@dataclass(frozen=True)
class Prices:
    device: Device
    input_bits: int
    curves: int
    logic_limit: float
    clipped_bits: int

    def sizes(self, starts: Ints) -> Ints:
        return segment_sizes(starts, self.input_bits)

    def score(self, datapath: Datapath, point: Sizing, starts: Ints, widths: Sequence[int]) -> float:
        """Logic and memory together, in the device's unit, and steeply more where the logic passes its limit."""
        device, sizes, count = self.device, self.sizes(starts), len(starts)
        if sum(widths) > MAX_BITS or count * self.curves > MAX_WORDS:
            return math.inf
        # The logic must take any coefficient that its field can hold.
        parts = datapath_parts(datapath, np.array([[1 - (1 << (width - 1)) for width in widths], [0] * len(widths)]))
        least, greatest = np.clip([sizes.min(), sizes.max()], point.least, point.greatest).tolist()
        shifts = (greatest - least).bit_length()
        parts["choice"] += min(datapath.digits, greatest) * shifts + 2 * self.clipped_bits
        parts["operation"] += 6 * shifts
        # The address is a table's word plus the row. Where the rows are a power of two, it is the two side by side.
        added = ((self.curves >> trailing_zeros(self.curves)) - 1).bit_length()
        parts["sum"] += added and added + (count - 1).bit_length()
        if np.ptp(sizes) or added:  # Equal segments are numbered by the input's own bits.
            cells = min(1 << (self.input_bits - int(sizes.min())), 2 * count)
            add_unseen_table(parts, cells, [(count - 1).bit_length() + added, shifts], device, False, spread=0.8)
        logic, bits = device.cost(parts), self.curves * count * sum(widths)
        adder_bits = bits / _BITS_PER_CELL / 2
        memory = device.cost(Parts(float, sum=adder_bits, multiple=adder_bits, byte=bits / 8))
        excess = max(logic / self.logic_limit, 1)
        return (logic + memory) * min(excess**12, _MAX_PENALTY * excess)


@dataclass(kw_only=True)
class CommonSpace(Space):
    """Its own corridor, which only shapes the walk's first steps, is that of one of the curves."""

    prices: Prices
    curves: Curves
    rows: list[int]  # the curves to fit, with those that last needed more than the others first
    needed: Ints  # cuts that every sizing starts with
    # Give up on a sizing as soon as it is no better than the best, which most often takes only the first few curves.
    is_strict: bool = False
    advance: Callable[[], None]
    winner: CommonFit | None = None
    fits: int = field(default=0, init=False)  # of one curve, so far

    def spent(self) -> float:
        """The work so far, in fits of all the curves."""
        return self.fits / len(self.rows)

    def neighbours(self, point: Sizing, found: Sets) -> Iterator[Sizing]:
        """A limit on the slope that suits some curves would cut up any steeper ones."""
        return (near for near in super().neighbours(point, found) if near.rise == NO_LIMIT)

    def fit(self, point: Sizing, *, tries: int, checked: int, room: int, keep: int = 1) -> Sets | None:
        """For the walk: one set for each segment, of the largest coefficients that any curve has there."""
        if (common := self.fit_all(point, room)) is None:
            return None
        self._last = common
        largest = np.max([np.abs(coefficients) for coefficients in common.coefficients.values()], axis=0)
        return Sets(common.starts, self.prices.sizes(common.starts), largest, largest[:, 0].copy())

    def score(self, point: Sizing, found: Sets, aligned: Ints) -> float:
        if self._last.score < self.best:
            self.winner = self._last
        return self._last.score

    def fit_all(self, point: Sizing, room: int) -> CommonFit | None:
        """Go round the curves, each adding the cuts that it needs, until all have been fitted on the same ones."""
        model, datapath = self.model(point), self.datapath(point)
        scope = Scope(point.least, point.greatest, TRIES, 1, EVERY_OFFSET, frugal=True)
        cuts, bar, order = self.needed, self.best if self.is_strict else math.inf, self.rows.copy()
        fitted: dict[int, Ints] = {}
        reach, score, place = np.zeros(self.degree + 1, np.int64), 0.0, 0
        while len(fitted) < len(order):
            row, place, self.fits = order[place], (place + 1) % len(order), self.fits + 1
            corridor, memory = self.curves(row)
            found = find_sets(corridor, model, scope, memory, room, cuts)
            self.advance()
            if found is None:
                self._blame(row)
                return None
            if len(found.start) > len(cuts):
                cuts, fitted, reach = found.start, {}, reach * 0
            found.coefficients[:, 0] = np.clip(0, found.coefficients[:, 0], found.most)
            fitted[row] = found.coefficients
            # The bits that some coefficient of each degree needs, beside its sign.
            wider = reach | np.bitwise_or.reduce(found.coefficients ^ (found.coefficients >> 63), axis=0)
            if len(fitted) == 1 or _widths(wider) != _widths(reach):
                self._blame(row)
                score = self.prices.score(datapath, point, cuts, _widths(wider))
                if score >= bar and self.best < math.inf:
                    return None
            reach = wider
        return CommonFit(point, cuts, fitted, _widths(reach), score)

    def _blame(self, row: int) -> None:
        self.rows.remove(row)
        self.rows.insert(0, row)


def _widths(reach: Ints) -> tuple[int, ...]:
    return tuple(width_of(-1, bits) for bits in reach.tolist())
