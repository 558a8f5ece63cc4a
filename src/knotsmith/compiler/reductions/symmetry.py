"""Folding the input about its centre, so that the core serves one half."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Build, Operand, roundest
from knotsmith.compiler.reductions.reduction import Reduction, Wrap, below_centre, less_than
from knotsmith.core.arrays import Ints

MAGNITUDE = "exact magnitude"


def fold(outer: Reduction) -> Reduction | None:
    """Use one half for both where `f(-x) = f(x)` or `f(-x) = c - f(x)` stays inside the corridor."""
    corridor = outer.corridor
    half = len(corridor.low) // 2
    if half < 4:
        return None
    # Both sides by distance from the centre; only the left reaches `half`, and only the right 0.
    right = corridor.low[half:], corridor.high[half:]
    left = corridor.low[half - 1 :: -1], corridor.high[half - 1 :: -1]

    def both(near: tuple[Ints, Ints], far: tuple[Ints, Ints]) -> Corridor:
        low, high = np.concatenate([near[0], far[0][-1:]]), np.concatenate([near[1], far[1][-1:]])
        np.maximum(low[1:], far[0], out=low[1:])
        np.minimum(high[1:], far[1], out=high[1:])
        return Corridor(low, high, corridor.direction)

    def folded(operand: Operand) -> Operand:
        return Operand(operand.code, operand.bits - 1, flip=below_centre(operand))

    def locate(starts: Ints) -> Ints:
        return np.union1d(half + starts, half - starts)

    if not corridor.direction and (even := both(right, left)).is_open:
        return outer.then("even symmetry", even, lambda operand, core: core(folded(operand)), 4, locate)

    least, most, totals = _mirrored_sums(corridor)
    for total in totals:
        # The output is centre + z on the right and centre + ~z on the left, which alone sums to 2 * centre - 1.
        # An even total needs a carry of 1 on the right, except in tails where two's complement saturates unevenly.
        centre, carried = (total + 1) // 2, half if total % 2 == 0 else 0
        misses = 1 + np.flatnonzero((least > total) | (most < total))
        if len(misses) and carried:
            without = 1 + np.flatnonzero((least > total - 1) | (most < total - 1))
            carried = roundest(min(without.max(initial=0) + 1, misses[0]), misses[0])
        if len(misses) and not 0 < carried <= misses[0]:
            continue
        carry = np.arange(half) < carried
        odd = both((right[0] - centre - carry, right[1] - centre - carry), (~(left[1] - centre), ~(left[0] - centre)))
        # A monotone half must not cross the centre, or the two halves would meet the wrong way round.
        if corridor.direction > 0:
            odd = replace(odd, low=np.maximum(odd.low, -int(carried > 0)))
        elif corridor.direction < 0:
            odd = replace(odd, high=np.minimum(odd.high, -1))
        if odd.is_open:
            centring = max(abs(centre).bit_length() - (centre & -centre).bit_length(), 0)
            return outer.then("odd symmetry", odd, _mirror(folded, centre, carried), 6 + centring, locate)
    return None


def odd_misses(corridor: Corridor) -> int:
    """At how many distances from the centre `f(x) + f(-x)` cannot have its likeliest constant value."""
    least, most, (total, _) = _mirrored_sums(corridor)
    return int(np.count_nonzero((least > total) | (most < total)))


def _mirrored_sums(corridor: Corridor) -> tuple[Ints, Ints, list[int]]:
    """The least and most `f(x) + f(-x)` at each distance from 1 up, and the two likeliest constants, the best first."""
    half = len(corridor.low) // 2
    least, most = (ends[half + 1 :] + ends[half - 1 : 0 : -1] for ends in (corridor.low, corridor.high))
    spread = most - least
    middle = float(np.mean((least + most)[spread <= 2 * spread.min() + 2])) / 2
    return least, most, sorted((math.floor(middle), math.floor(middle) + 1), key=lambda whole: abs(whole - middle))


def _mirror(folded: Callable[[Operand], Operand], centre: int, carried: int) -> Wrap:
    def wrap(operand: Operand, core: Build) -> Node:
        inner = folded(operand)
        near = less_than(inner.unflipped(0, inner.bits), carried)
        carry = graph.select(near, graph.invert_bits(inner.flip, 1), graph.constant(0))
        carry = carry.named("carry", "makes the inversion below an exact negation")
        half = core(replace(inner, carry=carry)).named("half")
        mirrored = graph.select(inner.flip, graph.invert(half), half).named("mirrored", "f(-x) mirrors f(x)")
        return graph.add(mirrored, graph.constant(centre)).named("centred")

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

    return outer.then(MAGNITUDE, Corridor(low, high, corridor.direction), wrap, 2 * corridor.bits)
