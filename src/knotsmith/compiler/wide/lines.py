"""Tails that are a constant or a straight line, such as the two sides of GELU."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import roundest
from knotsmith.compiler.wide.allowed import Witnesses, settled_run
from knotsmith.core.arrays import Floats

_MOST_GUARD_BITS = 3
_STEEPEST = 2.0**24  # so that a product fits the graph's integers
_FLOAT_ERROR = 2.0**-16  # of a line's value, in output codes


class SlopeDigit(NamedTuple):
    """`sign * 2**exponent`: one adder's part of a slope."""

    sign: int
    exponent: int


class TailLine(NamedTuple):
    """`floor(slope * x + constant)`, held at `limit` from where it gets there on its way out."""

    digits: tuple[SlopeDigit, ...] = ()
    limit: int | None = None
    outward: int = 0  # with a limit: 1 if it rises toward it, and -1 if it falls
    constant: int = 0  # with `guard` fraction bits

    @property
    def slope(self) -> float:
        return sum(math.ldexp(*digit) for digit in self.digits)

    @property
    def fraction_bits(self) -> int:
        return max((-digit.exponent for digit in self.digits), default=0)

    @property
    def guard(self) -> int:
        return min(max(self.fraction_bits, 0), _MOST_GUARD_BITS)

    def at(self, code: int) -> int:
        return self.build(graph.constant(code)).low

    def build(self, x: Node) -> Node:
        # From the smallest digit up. Rounding down before adding a whole number loses nothing, so the sum is exact.
        total, point = graph.constant(0), min((digit.exponent + self.guard for digit in self.digits), default=0)
        for sign, exponent in sorted(self.digits, key=lambda digit: digit.exponent):
            level = min(exponent + self.guard, 0)
            total, term = graph.shift(total, point - level), graph.shift(x, exponent + self.guard - level)
            total, point = graph.add(total, term) if sign > 0 else graph.subtract(total, term), level
        y = graph.shift(graph.add(graph.shift(total, point), graph.constant(self.constant)), -self.guard)
        if self.limit is None:
            return y
        limit = graph.constant(self.limit)
        return graph.select(graph.less(limit, y) if self.outward > 0 else graph.less(y, limit), limit, y)


def possible_lines(inward: Witnesses) -> list[TailLine]:
    """Shapes for the tail that starts at the first witness, the cheapest first, and as yet without a constant."""
    lines, moving = {TailLine()}, settled_run(inward.values, inward.values[0])
    if moving < len(inward.codes):
        distances = np.abs(inward.codes[moving:] - inward.codes[moving])
        length, side = int(distances[-1]), 1 if inward.codes[-1] > inward.codes[0] else -1
        # How far the straight part goes is not known yet, so chords of several lengths give the slope.
        for span in {length >> shift for shift in range(2, 30, 3)} - {0}:
            rise = float(np.interp(span, distances, inward.values[moving:]) - inward.values[moving])
            for digits in _ever_closer(side * rise / span, span):
                lines |= {TailLine(digits), TailLine(digits, round(inward.values[0]), -1 if rise > 0 else 1)}
    return sorted(lines, key=lambda line: (len(line.digits) + (line.limit is not None), line.digits, line.outward))


def served(line: TailLine, inward: Witnesses) -> int:
    """How many witnesses, from the first on, one constant can serve."""
    size = 1 << 10
    while True:  # Most lines fail early, so they are not tried on millions of witnesses at once.
        low, high = _constants(line, inward.part(slice(size)))
        count = int(np.count_nonzero(np.maximum.accumulate(low) <= np.minimum.accumulate(high)))
        if count < size:
            return count
        size *= 16


def fitted(lines: list[TailLine], inward: Witnesses) -> TailLine | None:
    """The first line that serves every witness, with its constant."""
    for line in lines:
        if served(line, inward) == len(inward.codes):
            low, high = _constants(line, inward)
            return line._replace(constant=roundest(int(low.max()), int(min(high.min(), low.max() + 2**40))))
    return None


def _ever_closer(slope: float, span: int) -> Iterator[tuple[SlopeDigit, ...]]:
    """Sums of more and more signed powers of two, until the rest of the slope makes no difference over the span."""
    digits: tuple[SlopeDigit, ...] = ()
    while abs(slope) * span > 1 / 64 and abs(slope) < _STEEPEST:
        digits += (SlopeDigit(1 if slope > 0 else -1, math.floor(math.log2(abs(slope) * 4 / 3))),)
        slope -= math.ldexp(*digits[-1])
        yield digits


def _constants(line: TailLine, inward: Witnesses) -> tuple[Floats, Floats]:
    """At each witness, the least and the greatest constant that keep the output accurate."""
    if not line.digits:
        return inward.low.astype(np.float64), inward.high.astype(np.float64)
    lost = 1 - 2.0 ** -max(line.fraction_bits, 0)  # the most that rounding down takes off
    low = np.maximum(inward.values - inward.reach + lost + _FLOAT_ERROR, inward.floor)
    high = np.minimum(inward.values + inward.reach - _FLOAT_ERROR, inward.ceiling + lost)
    if line.limit is not None:
        held = settled_run(inward.values, inward.values[0])
        # The innermost of those keeps its bound if codes that the limit does not serve lie unseen beside it.
        free = held - int(held < len(low) and abs(inward.codes[held] - inward.codes[held - 1]) > 1)
        (high if line.outward > 0 else low)[:free] = line.outward * np.inf
        spoiled = inward.low > line.limit if line.outward > 0 else inward.high < line.limit
        spoiled[:held] = (inward.low[:held] > line.limit) | (inward.high[:held] < line.limit)
        low[spoiled], high[spoiled] = np.inf, -np.inf
    # A slope of many digits makes the product inexact in floats.
    product, doubt = line.slope * inward.codes, _FLOAT_ERROR * (len(line.digits) > 1)
    return np.ceil((low - product + doubt) * 2**line.guard), np.floor((high - product - doubt) * 2**line.guard)
