"""Leaving out the inputs on which the output can be constant."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Build, Operand, roundest
from knotsmith.compiler.reductions.reduction import Reduction
from knotsmith.compiler.reductions.shift import minus
from knotsmith.core.arrays import Ints

TAILS = "flat tails"

_MAX_MOVED_BITS = 3  # of a window, that may need an adder; with more, a window twice as long costs less
_BLOCK = 1 << 16


class _Window(NamedTuple):
    """`2**bits` positions from `start`, which is a multiple of `2**grain`."""

    start: int
    bits: int
    grain: int

    @property
    def stop(self) -> int:
        return self.start + (1 << self.bits)

    @property
    def is_aligned(self) -> bool:
        """If so, a place in the window is the input's own low bits, read with or without a sign."""
        return self.grain == self.bits - 1

    def of(self, operand: Operand) -> Operand:
        if self.is_aligned:
            return replace(operand, bits=self.bits, signed=bool(self.start >> self.grain & 1))
        code = minus(graph.bits(operand.code, 0, self.bits), self.start % (1 << self.bits))
        return replace(operand, code=code, bits=self.bits, signed=False)

    def outside(self, operand: Operand) -> tuple[Node, Node]:
        """Whether the input is before the window, and whether it is past it."""
        top = operand.offset(self.grain, operand.bits - self.grain).named("window")
        ahead = graph.less(top, graph.constant(self.start >> self.grain)).named("in_first_tail")
        return ahead, graph.less(graph.constant((self.stop >> self.grain) - 1), top).named("in_last_tail")


def cut_tails(outer: Reduction) -> Iterator[Reduction]:
    """Give the core only a power-of-two window outside which the output can be constant.

    First comes the shortest aligned window, then any shorter one that an adder of a few bits can reach.
    """
    corridor = outer.corridor
    head, tail = curved_span(corridor)
    head = 0 if corridor.folded else head

    def shortest(most_moved: int) -> _Window | None:
        for bits in range(max(tail - head, 4).bit_length() - 1, corridor.bits):
            for grain in range(bits - 1, max(bits - 1 - most_moved, -1), -1):
                window = _Window(min(head >> grain << grain, (1 << corridor.bits) - (1 << bits)), bits, grain)
                if window.stop >= tail:
                    return window
        return None

    for window in filter(None, dict.fromkeys([shortest(1), shortest(_MAX_MOVED_BITS)])):
        yield _cut(outer, window, head, tail)


def _cut(outer: Reduction, window: _Window, head: int, tail: int) -> Reduction:
    """One value can serve all positions before `head`, and one all from `tail` on."""
    corridor, start, stop, bits = outer.corridor, window.start, window.stop, window.bits
    low, high, count = corridor.low, corridor.high, 1 << corridor.bits
    inner = replace(corridor, low=low[start : stop + corridor.folded], high=high[start : stop + corridor.folded])
    before = (int(low[:head].max()), int(high[:head].min())) if start else (0, 0)
    after = (int(low[tail:].max()), int(high[tail:].min())) if stop < len(low) else (0, 0)
    first, last = roundest(*before), roundest(*after)
    if corridor.direction:
        # The window's outputs must lie between those of the tails.
        least, most = [first if start else None, last if stop < len(low) else None][:: corridor.direction]
        inner = inner if least is None else replace(inner, low=np.maximum(inner.low, least))
        inner = inner if most is None else replace(inner, high=np.minimum(inner.high, most))
    moving = 2 * (bits - 1 - window.grain)

    def locate(starts: Ints) -> Ints:
        return starts + start

    def replace_output(operand: Operand, core: Build) -> Node:
        ahead, past = window.outside(operand)
        early, late = (
            graph.select(operand.carry, graph.constant(value + 1), graph.constant(value)) for value in (first, last)
        )
        return graph.select(past, late, graph.select(ahead, early, core(window.of(operand)))).named("with_tails")

    # Where the window's own ends are flat for a while, steering its top bits there is cheaper.
    spare = min(head - start if start else count, stop - tail if stop < count else count, 1 << (bits - 1))
    if spare < 1:
        width = graph.width_of(int(inner.low.min()), int(inner.high.max()))
        return outer.then(TAILS, inner, replace_output, width + 2 + moving, locate)
    kept = spare.bit_length() - 1
    inner = replace(inner, low=inner.low.copy(), high=inner.high.copy())
    for ends, rows, exists in (
        (before, slice(1 << kept), start),
        (after, slice((1 << bits) - (1 << kept), None), stop < count),
    ):
        if exists:
            inner.low[rows], inner.high[rows] = (roundest(*ends),) * 2 if corridor.direction else ends

    def steer_input(operand: Operand, core: Build) -> Node:
        (ahead, past), inside, size = window.outside(operand), window.of(operand), bits - kept
        lowest = inside.signed << (size - 1)
        top = graph.select(ahead, graph.constant(lowest), graph.bits(inside.code, kept, size))
        top = graph.select(past, operand.flipped(graph.constant(lowest ^ ((1 << size) - 1)), size), top)
        top = top.named("steered", "the tails repeat the window's ends")
        return core(replace(inside, code=graph.concatenate(top, graph.bits(inside.code, 0, kept), kept)))

    return outer.then(TAILS, inner, steer_input, bits - kept + 1 + moving, locate, levels=0.6)


def curved_span(corridor: Corridor, left: float = 0, right: float = 0) -> tuple[int, int]:
    """Where a line of slope `left` from the start gives out, and where one of slope `right` to the end can begin."""
    low, high = corridor.low, corridor.high
    return _straight_run(low, high, left), len(low) - _straight_run(low[::-1], high[::-1], -right)


def _straight_run(low: Ints, high: Ints, slope: float) -> int:
    """How many positions from the start one line can serve, once it is rounded down."""
    floor, ceiling = -np.inf, np.inf
    for start in range(0, len(low), _BLOCK):
        rows = slice(start, start + _BLOCK)
        line = slope * np.arange(*rows.indices(len(low))) if slope else 0
        floors = np.maximum(np.maximum.accumulate(low[rows] - line), floor)
        ceilings = np.minimum(np.minimum.accumulate(high[rows] + 1 - line), ceiling)
        if floors[-1] >= ceilings[-1]:
            return start + int(np.count_nonzero(floors < ceilings))
        floor, ceiling = floors[-1], ceilings[-1]
    return len(low)
