"""Taking out a linear or ReLU part, which an adder puts back."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Build, Operand
from knotsmith.compiler.reductions.centre import Slopes
from knotsmith.compiler.reductions.reduction import Reduction
from knotsmith.compiler.reductions.shift import adder_bits, from_centre
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.format import Format

RAMPS = _LINE, _RELU = "linear part", "ReLU part"

_SAMPLES = 2048
_KNEE_GRID = 16  # knees to try first, evenly spaced; finer ones are tried around the best
_BIT_PRICE = 4  # in bits of an adder: what one more bit of remainder adds to a core's tables, rows and sums


class Ramp(NamedTuple):
    """Each slope is 0 or a signed power of two."""

    knee: Fraction
    slopes: Slopes


class _KneeFit(NamedTuple):
    """The ramp that suits one knee, and the remainder that it leaves."""

    slopes: Slopes
    height: float
    has_level_side: bool  # as ELU's has. That side needs no segments, which is worth about a bit of height.


def likely_ramps(corridor: Corridor, output: Format) -> list[Ramp]:
    """The one that looks cheapest, then the one through the middle if that differs."""
    if corridor.direction:
        return []  # A monotone output does not make the remainder monotone.
    count = len(corridor.low)
    x: Ints = np.arange(0, count, max(count // _SAMPLES, 1))
    x = x[corridor.high[x] - corridor.low[x] < 1 << (output.bits - 1)]
    if len(x) < 4:
        return []
    y, middle = (corridor.low[x] + corridor.high[x]) / 2, count // 2
    fits: dict[int, _KneeFit] = {}

    def consider(knee: int) -> None:
        if 0 < knee < count:
            slopes = _outer_slopes(x - knee, y)
            rest = y - slopes.at(x - knee)
            level = any(len(side) and np.ptp(side) <= 1 for side in (rest[x < knee], rest[x >= knee]))
            fits[knee] = _KneeFit(slopes, float(np.ptp(rest)), level)

    def price(knee: int) -> float:
        bits = math.log2(fits[knee].height + 1) - fits[knee].has_level_side
        return _BIT_PRICE * bits + adder_bits(knee, corridor.bits)

    spacing = max(count // _KNEE_GRID, 1)
    for knee in range(0, count, spacing):
        consider(knee)
    while spacing > max(count // _SAMPLES, 1):
        best, spacing = min(fits, key=lambda knee: fits[knee].height), spacing // 2
        consider(best - spacing)
        consider(best + spacing)
    # Among so many knees, one will halve almost any rising curve. A true ramp does better than that.
    useful = [
        knee for knee, fit in fits.items() if any(fit.slopes) and fit.height <= np.ptp(y) / (2 if knee == middle else 3)
    ]
    knees = sorted(useful, key=price)[:1] + [middle] * (middle in useful)
    ramps = (Ramp(Fraction(knee), fits[knee].slopes) for knee in knees)
    # A straight line has no knee, so it may as well pass through the middle.
    return list(
        dict.fromkeys(ramp if len({*ramp.slopes}) > 1 else Ramp(Fraction(middle), ramp.slopes) for ramp in ramps)
    )


def _outer_slopes(x: Ints, y: Floats) -> Slopes:
    """`x` is measured from the knee."""
    left, right = (_outer_slope(x[side], y[side]) for side in (x < 0, x >= 0))
    if not 0 < np.count_nonzero(x[1:-1] < 0) < len(x) - 2:
        left = right = left or right  # one side is free, and may as well follow the other
    steepest = max(abs(left), abs(right))
    return Slopes(*(slope if abs(slope) * 4 >= steepest else 0.0 for slope in (left, right)))


def _outer_slope(x: Ints, y: Floats) -> float:
    """The signed power of two nearest the slope over the outer half of one side."""
    if len(x) < 2:
        return 0.0
    end, middle = (0 if x[0] < 0 else -1), (len(x) - (x[0] >= 0)) // 2
    rise = y[end] - y[middle]
    slope = rise / (x[end] - x[middle]) if abs(rise) >= 1 else 0.0
    return slope and math.copysign(2.0 ** round(math.log2(abs(slope))), slope)


def subtract_ramp(outer: Reduction, ramp: Ramp) -> Reduction:
    """`outer` has been shifted to the knee."""
    corridor, split, count = outer.corridor, math.ceil(ramp.knee), len(outer.corridor.low)
    # A knee between two positions gives the distance from it some fraction bits, which are the same for every input.
    parts = ramp.knee.denominator
    part = int((split - ramp.knee) * parts)
    # The remainder carries as many fraction bits as the ramp does.
    fraction = max(0, *(-int(math.log2(abs(slope) / parts)) for slope in ramp.slopes if slope))
    left, right = (int(slope / parts * 2**fraction) for slope in ramp.slopes)
    remainder = Corridor(corridor.low << fraction, corridor.high << fraction)
    for first, stop, slope in ((0, split, left), (split, count, right)):
        heights = np.arange((first - split) * parts + part, (stop - split) * parts, parts) * slope
        remainder.low[first:stop] -= heights
        remainder.high[first:stop] -= heights - ((1 << fraction) - 1)

    def wrap(operand: Operand, core: Build) -> Node:
        negative, difference = from_centre(operand)
        size = (max(split, count - split) - 1).bit_length()
        signed = graph.concatenate(graph.bits(negative, 0, signed=True), graph.bits(difference, 0, size), size)
        total = core(operand).named("remainder")
        if left == right:
            sides = [(graph.constant(1), signed, left)]
        else:
            above = graph.bits(difference, 0, (count - split - 1).bit_length())
            sides = [(negative, signed, left), (graph.invert_bits(negative, 1), above, right)]
        for active, whole, slope in sides:
            if slope:
                distance = graph.concatenate(whole, graph.constant(part), parts.bit_length() - 1)
                term = graph.shift(distance, abs(slope).bit_length() - 1)
                # a - b is ~(~a + b).
                total = graph.add_if(active, total if slope > 0 else graph.invert(total), term)
                total = total.named("with_ramp", f"adds {slope * parts / 2**fraction:g} output codes per input code")
                total = total if slope > 0 else graph.invert(total)
        return graph.shift(total, -fraction)

    step = _LINE if left == right else _RELU
    return outer.then(step, remainder, wrap, corridor.bits * len({left, right} - {0}), levels=0.7)
