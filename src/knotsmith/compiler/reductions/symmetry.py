"""Folding the input about a centre, so that the core serves one side."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, trailing_zeros
from knotsmith.compiler.operand import Build, Operand, roundest
from knotsmith.compiler.reductions.reduction import Reduction, Wrap, less_than
from knotsmith.compiler.reductions.shift import from_centre
from knotsmith.core.arrays import Ints

MAGNITUDE = "exact magnitude"


class _Half(NamedTuple):
    """The corridor on one side of the centre, from the centre outwards."""

    low: Ints
    high: Ints


@dataclass(frozen=True)
class _Crease:
    """Where the inputs on each side of a centre land in the folded corridor.

    Inverting the bits of a negative difference numbers each side's inputs k = 0, 1, 2, ... from the centre outwards.

    | the centre is | input k on the right lands at | and on the left at |
    |---|---|---|
    | on a position | k | k + 1, since `Operand` adds the flip |
    | half way between two | k | k |
    | a quarter below one | 2k | 2k + 1 |
    | three eighths below one | 4k + 1 | 4k + 2 |

    In the last two, the difference gets constant fraction bits, and the sides interleave.
    """

    centre: Fraction
    count: int  # of positions before the fold

    @property
    def split(self) -> int:
        """The first position on the right."""
        return math.ceil(self.centre)

    @property
    def whole_bits(self) -> int:
        return (max(self.split, self.count - self.split) - 1).bit_length()

    @property
    def fraction_bits(self) -> int:
        return max(self.centre.denominator.bit_length() - 2, 0)

    @property
    def fraction(self) -> int:
        return int((self.split - self.centre) * (1 << self.fraction_bits))

    @property
    def is_on_position(self) -> bool:
        return self.centre == self.split

    def sides(self, corridor: Corridor) -> tuple[_Half, _Half]:
        """The right, then the left."""
        rightwards, leftwards = slice(self.split, None), slice(self.split - 1, None, -1)
        right, left = (_Half(corridor.low[rows], corridor.high[rows]) for rows in (rightwards, leftwards))
        return right, left

    def merged(self, right: _Half, left: _Half, direction: int) -> Corridor:
        stride = 1 << self.fraction_bits
        # No input gets past the longer side, so there a polynomial may run on as it likes.
        least, most = int(min(right.low.min(), left.low.min())), int(max(right.high.max(), left.high.max()))
        length = (stride << self.whole_bits) + self.is_on_position
        low, high = np.full(length, least - (most - least)), np.full(length, most + (most - least))
        if stride > 1:
            gaps = _between(max(right, left, key=lambda side: len(side.low)))
            low[: len(gaps.low) * stride], high[: len(gaps.low) * stride] = np.repeat(gaps, stride, axis=1)
        for side, first in ((right, self.fraction), (left, stride - 1 - self.fraction + self.is_on_position)):
            rows = slice(first, first + len(side.low) * stride, stride)
            if stride > 1:
                low[rows], high[rows] = side
            else:
                np.maximum(low[rows], side.low, out=low[rows])
                np.minimum(high[rows], side.high, out=high[rows])
        return Corridor(low, high, direction)

    def folded(self, negative: Node, difference: Node) -> Operand:
        if self.is_on_position:
            return Operand(difference, self.whole_bits, flip=negative)
        bits, whole = self.whole_bits + self.fraction_bits, graph.bits(difference, 0, self.whole_bits)
        finer = graph.concatenate(whole, graph.constant(self.fraction), self.fraction_bits)
        return Operand(graph.select(negative, graph.invert_bits(finer, bits), finer).named("distance"), bits)

    def locate(self, starts: Ints) -> Ints:
        outwards = starts >> self.fraction_bits
        positions = np.union1d(self.split + outwards, self.split - outwards)
        return positions[(positions >= 0) & (positions < self.count)]


def _between(side: _Half) -> _Half:
    """For the positions that no input lands on: wide enough for any curve through the inputs around them."""
    low, high = (np.pad(ends, 1, "reflect", reflect_type="odd") for ends in side)
    return _Half(
        np.minimum.reduce([low[:-2], low[1:-1], low[2:]]), np.maximum.reduce([high[:-2], high[1:-1], high[2:]])
    )


def fold(outer: Reduction, centre: Fraction) -> Reduction | None:
    """Use one side for both where `f(c - x) = f(c + x)` or `f(c - x) = total - f(c + x)` stays inside the corridor.

    `outer` has been shifted to the centre.
    """
    crease = _Crease(centre, len(outer.corridor.low))
    if min(crease.split, crease.count - crease.split) < 4:
        return None
    pairs = _Pairs.of(outer.corridor, crease)
    return _fold_even(outer, crease, pairs) or _fold_odd(outer, crease, pairs)


class _Pairs(NamedTuple):
    """Each input on the right that has a mirror image, and the inputs on either hand of that image."""

    first: int  # the first such input, counted from the centre
    right: _Half
    inner: _Half
    outer: _Half  # the same as `inner` where images are inputs
    share: float  # of the way from the inner to the outer

    @classmethod
    def of(cls, corridor: Corridor, crease: _Crease) -> "_Pairs":
        right, left = crease.sides(corridor)
        lag = 2 * (crease.split - crease.centre) - 1  # input k on the right mirrors k + lag on the left
        first, stop = int(lag < 0), min(len(right.low), len(left.low) - math.ceil(lag))
        right, inner, outer = (
            _Half(*(ends[first + later : stop + later] for ends in side))
            for side, later in ((right, 0), (left, math.floor(lag)), (left, math.ceil(lag)))
        )
        return cls(first, right, inner, outer, float(lag % 1))

    @property
    def image(self) -> _Half:
        if not self.share:
            return self.inner
        return _Half(np.minimum(self.inner.low, self.outer.low), np.maximum(self.inner.high, self.outer.high))

    def misses(self, total: int) -> Ints:
        """The inputs at which the two sides cannot sum to `total`."""
        image = self.image
        return self.first + np.flatnonzero(
            (self.right.low + image.low > total) | (self.right.high + image.high < total)
        )

    def totals(self) -> list[int]:
        """The two likeliest sums of the two sides, the best first."""
        least, most = (
            right + (inner + self.share * (outer - inner) if self.share else inner)
            for right, inner, outer in zip(self.right, self.inner, self.outer, strict=True)
        )
        spread = most - least
        middle = float(np.mean((least + most)[spread <= 2 * spread.min() + 2])) / 2
        return sorted((math.floor(middle), math.floor(middle) + 1), key=lambda whole: abs(whole - middle))


def is_odd(corridor: Corridor, centre: Fraction) -> bool:
    """Whether the two sides can have their likeliest sum everywhere."""
    pairs = _Pairs.of(corridor, _Crease(centre, len(corridor.low)))
    return len(pairs.right.low) > 0 and not len(pairs.misses(pairs.totals()[0]))


def _fold_even(outer: Reduction, crease: _Crease, pairs: _Pairs) -> Reduction | None:
    image = pairs.image
    if outer.corridor.direction or (pairs.right.low > image.high).any() or (pairs.right.high < image.low).any():
        return None

    def wrap(operand: Operand, core: Build) -> Node:
        return core(crease.folded(*from_centre(operand)))

    even = crease.merged(*crease.sides(outer.corridor), direction=0)
    return outer.then("even symmetry", even, wrap, 4 + _inverters(crease), crease.locate, levels=0.7)


def _fold_odd(outer: Reduction, crease: _Crease, pairs: _Pairs) -> Reduction | None:
    direction, (right, left) = outer.corridor.direction, crease.sides(outer.corridor)
    for total in pairs.totals():
        # The output is level + z on the right and level + ~z on the left, which alone sums to 2 * level - 1.
        # An even total needs a carry of 1 on the right, except in tails where two's complement saturates unevenly.
        level, carried = (total + 1) // 2, (total % 2 == 0) << crease.whole_bits
        misses = pairs.misses(total)
        if len(misses) and carried:
            needed = int(pairs.misses(total - 1).max(initial=0)) + 1
            carried = roundest(min(needed, misses[0]), misses[0])
        if len(misses) and not 0 < carried <= misses[0]:
            continue
        below = level + (np.arange(len(right.low)) < carried)
        odd = crease.merged(
            _Half(right.low - below, right.high - below), _Half(~(left.high - level), ~(left.low - level)), direction
        )
        if direction:
            _keep_monotone(odd, carried, len(right.low))
        if odd.is_open:
            overhead = 6 + _inverters(crease) + (level and abs(level).bit_length() - trailing_zeros(level) - 1)
            return outer.then("odd symmetry", odd, _mirror(crease, level, carried), overhead, crease.locate, levels=0.9)
    return None


def _inverters(crease: _Crease) -> int:
    """Those that a core does not count as its own."""
    return 0 if crease.is_on_position else crease.whole_bits


def _keep_monotone(odd: Corridor, carried: int, right_count: int) -> None:
    """Narrow one side, in place, so that if it is monotone then so is the whole output."""
    # It must not cross the level, or the two sides would meet the wrong way round.
    if odd.direction < 0:
        np.minimum(odd.high, -1, out=odd.high)
    else:
        np.maximum(odd.low, -int(carried > 0), out=odd.low)
    if odd.direction > 0 and 0 < carried < right_count:  # where the carry stops, it must rise to make up for that
        after = odd.high[carried]
        np.minimum(odd.high[:carried], after - 1, out=odd.high[:carried])
        np.maximum(odd.low[carried:], after, out=odd.low[carried:])
    odd.keep_monotone()


def _mirror(crease: _Crease, level: int, carried: int) -> Wrap:
    def wrap(operand: Operand, core: Build) -> Node:
        negative, difference = from_centre(operand)
        near = less_than(graph.bits(difference, 0, crease.whole_bits), carried)
        carry = graph.select(near, graph.invert_bits(negative, 1), graph.constant(0))
        carry = carry.named("carry", "makes the inversion below an exact negation")
        half = core(replace(crease.folded(negative, difference), carry=carry)).named("half")
        mirrored = graph.select(negative, graph.invert(half), half).named("mirrored", "f(-x) mirrors f(x)")
        return graph.add(mirrored, graph.constant(level)).named("centred")

    return wrap


def take_magnitude(outer: Reduction) -> Reduction:
    """After a fold, negate the input in full, so that the core need not know which side it is on.

    The most negative code then needs one more bit, and the other positions under that bit repeat it.
    """
    corridor = outer.corridor
    low, high = (np.pad(ends, (0, len(ends) - 2), "edge") for ends in (corridor.low, corridor.high))

    def wrap(operand: Operand, core: Build) -> Node:
        # Negating as ~(x - 1) lets the inversion share the adder's look-up tables.
        bits = operand.bits
        lowered = graph.subtract(operand.unflipped(0, bits), operand.flip).named("lowered")
        rest = operand.flipped(graph.bits(lowered, 0, bits), bits).named("magnitude")
        return core(Operand(graph.concatenate(graph.bits(lowered, bits), rest, bits), bits + 1, carry=operand.carry))

    return outer.then(MAGNITUDE, Corridor(low, high, corridor.direction), wrap, 2 * corridor.bits, levels=2)
