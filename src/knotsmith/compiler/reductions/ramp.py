"""Taking out a linear or ReLU part, which an adder puts back."""

import math

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Build, Operand
from knotsmith.compiler.reductions.reduction import Reduction, below_centre
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.format import Format


def subtract_ramp(outer: Reduction, output: Format) -> Reduction | None:
    """Take out a ramp through the centre whose slope on each side is 0 or a signed power of two."""
    corridor = outer.corridor
    if corridor.direction:
        return None  # A monotone output does not make the remainder monotone.
    low, high, half = corridor.low, corridor.high, len(corridor.low) // 2
    stride = max(half >> 10, 1)
    sharp = np.flatnonzero(high[::stride] - low[::stride] < 1 << (output.bits - 1)) * stride
    x, y = sharp - half, (low[sharp] + high[sharp]) / 2
    if len(x) < 4:
        return None
    left, right = (_outer_slope(x[side], y[side]) for side in (x < 0, x >= 0))
    if not 0 < np.count_nonzero(x[1:-1] < 0) < len(x) - 2:
        left = right = left or right  # one side is free, and may as well follow the other
    steepest = max(abs(left), abs(right))
    left, right = (slope if abs(slope) * 4 >= steepest else 0.0 for slope in (left, right))
    if not steepest or np.ptp(y - np.where(x < 0, left, right) * x) * 2 > np.ptp(y):
        return None
    # The remainder carries as many fraction bits as the ramp does.
    fraction = max(0, *(-int(np.log2(abs(slope))) for slope in (left, right) if slope))
    slopes = [int(slope * 2**fraction) for slope in (left, right)]
    remainder = Corridor(low << fraction, high << fraction)
    for first, slope in zip((0, half), slopes, strict=True):
        ramp = np.arange(first - half, first) * slope
        remainder.low[first : first + half] -= ramp
        remainder.high[first : first + half] -= ramp - ((1 << fraction) - 1)

    def wrap(operand: Operand, core: Build) -> Node:
        negative = below_centre(operand)
        x = graph.concatenate(
            graph.bits(negative, 0, signed=True), operand.unflipped(0, operand.bits - 1), operand.bits - 1
        )
        total = core(operand).named("remainder")
        if slopes[0] == slopes[1]:
            sides = [(graph.constant(1), x, slopes[0])]
        else:
            upper = operand.unflipped(0, operand.bits - 1)
            sides = [(negative, x, slopes[0]), (graph.invert_bits(negative, 1), upper, slopes[1])]
        for active, value, slope in sides:
            if slope:
                term = graph.shift(value, abs(slope).bit_length() - 1)
                # a - b is ~(~a + b).
                total = graph.add_if(active, total if slope > 0 else graph.invert(total), term)
                total = total.named("with_ramp", f"adds {slope / 2**fraction:g} output codes per input code")
                total = total if slope > 0 else graph.invert(total)
        return graph.shift(total, -fraction)

    return outer.then(
        "linear part" if left == right else "ReLU part", remainder, wrap, corridor.bits * len({*slopes} - {0})
    )


def _outer_slope(x: Ints, y: Floats) -> float:
    """The signed power of two nearest the slope over the outer half of one side."""
    if len(x) < 2:
        return 0.0
    end, middle = (0 if x[0] < 0 else -1), (len(x) - (x[0] >= 0)) // 2
    rise = y[end] - y[middle]
    slope = rise / (x[end] - x[middle]) if abs(rise) >= 1 else 0.0
    return slope and math.copysign(2.0 ** round(math.log2(abs(slope))), slope)
