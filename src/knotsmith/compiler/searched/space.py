"""The walk over a searched core's precisions, its estimated bytes, and its graph."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, Op, width_of
from knotsmith.compiler.cost import DEVICES, SEARCH_OPERATIONS, Device, Parts, operations, word_bytes
from knotsmith.compiler.operand import Core, Operand
from knotsmith.compiler.polynomial import NAMES
from knotsmith.compiler.searched.greedy import Horner, longest_segments
from knotsmith.compiler.walk import Trial, Walk
from knotsmith.core.arrays import Ints

MAX_SEGMENTS = 4096

_SAMPLED = 2048  # positions of a segment that are checked while exploring; finishing checks all
_TRIAL_WEIGHT = 8  # a trial takes about as long as this many of another architecture's
_MAX_SHIFT, _MAX_GUARD = 30, 8


def explore(corridor: Corridor, device: Device, polish: float, *, degree: int) -> Walk[Horner]:
    """Minimises bytes of flash, whatever the device."""
    space = _Space(corridor, degree)
    return Walk(space.starts(), space.attempt, lambda: _TRIAL_WEIGHT * space.trials)


@dataclass
class _Space:
    corridor: Corridor
    degree: int
    room: int = MAX_SEGMENTS  # a fit with more segments than this cannot win
    best: float = math.inf
    trials: int = 0

    def starts(self) -> Iterator[Horner]:
        shift = max(self.corridor.bits - 3 - self.degree // 2, 0)
        yield Horner(self.degree, shift, guard=2, grid=0, coefficient_bits=32, product_bits=32)
        yield Horner(self.degree, shift * 2 // 3, guard=2, grid=0, coefficient_bits=32, product_bits=64)

    def fit(self, form: Horner, checked: int, room: int) -> Ints | None:
        """A row of (start, c0, c1, ...) for each segment."""
        corridor, rows = self.corridor, np.zeros((room, form.degree + 2), np.int64)
        count = longest_segments(corridor.low, corridor.high, corridor.direction, form, checked, rows)
        return rows[:count] if count > 0 else None

    def attempt(self, form: Horner) -> Trial[Horner] | None:
        self.trials += 1
        rows = self.fit(form, _SAMPLED, self.room)
        if rows is None:
            return None
        widths = [width_of(int(column.min()), int(column.max())) for column in (rows[:, 0] >> form.grid, *rows.T[1:])]
        parts = Parts(float, byte=len(rows) * sum(map(word_bytes, widths)), table=len(widths))
        parts["operation"] = SEARCH_OPERATIONS * (len(rows) > 1) + 3 + (form.guard > 0) + 2 * (form.grid > 0)
        parts["operation"] += form.degree * (3 * operations(Op.MULTIPLY, form.product_bits - 1))
        parts["long_product"] = form.product_bits > 32
        # Words grow in whole bytes, so a small charge for each bit gives the walk a slope between those steps.
        cost = DEVICES["cpu"].cost(parts) + sum(widths) / 8
        if cost < self.best:
            self.best, self.room = cost, min(2 * len(rows) + 4, MAX_SEGMENTS)
        onward = self.neighbours(form, widths) if cost <= 1.02 * self.best else iter(())
        return Trial(cost, onward, partial(self.finish, form), form)

    def neighbours(self, form: Horner, widths: list[int]) -> Iterator[Horner]:
        """`widths` are those of the starts and of each coefficient. Steps that narrow a whole table come first."""
        start_bits, constant_bits, *others = widths

        def excess(bits: int) -> int:
            return bits - 4 * word_bytes(bits) if bits > 8 else 0

        narrower = max(4 * word_bytes(max(others)), 8)
        steps: list[dict[str, int]] = [
            {"grid": form.grid + excess(start_bits)},
            {"guard": max(form.guard - excess(constant_bits), 0)},
            {"shift": form.shift + 1},
            {"shift": form.shift - 1},
            {"coefficient_bits": narrower},
            {"coefficient_bits": narrower, "shift": form.shift - math.ceil(excess(max(others)) / form.degree)},
            {"guard": form.guard + 1},
            {"guard": form.guard - 1},
            {"guard": form.guard - 1, "shift": form.shift + 1},
            {"guard": form.guard + 1, "shift": form.shift - 1},
            {"guard": 0, "shift": form.shift + form.guard},
            {"shift": form.shift + 3},
            {"shift": form.shift - 3},
            {"product_bits": 96 - form.product_bits},
            {"coefficient_bits": 32},
            {"grid": 0},
        ]
        for step in steps:
            near = form._replace(**step)
            if 0 <= near.shift <= _MAX_SHIFT and 0 <= near.guard <= _MAX_GUARD:
                yield near

    def finish(self, form: Horner) -> Iterator[Core]:
        """Checking every position can take more segments, so a finer form is offered too."""
        is_sampled = len(self.corridor.low) > _SAMPLED
        for each in (form, form._replace(guard=form.guard + 1))[: 1 + is_sampled]:
            rows = self.fit(each, len(self.corridor.low), min(2 * self.room, MAX_SEGMENTS))
            if rows is not None:
                name, summary = f"searched-{NAMES[form.degree]}", f"{len(rows):,} segment{'s' * (len(rows) > 1)}"
                yield Core(name, summary, partial(_build, each, rows), tuple(rows[:, 0].tolist()))


def _build(form: Horner, rows: Ints, operand: Operand) -> Node:
    if operand.signed:
        half = graph.constant(1 << (operand.bits - 1))
        position = graph.add(graph.bits(operand.code, 0, operand.bits, signed=True), half)
    else:
        position = graph.add(operand.offset(0, operand.bits), operand.flip)
    starts = rows[:, 0] >> form.grid
    segment = _binary_search(graph.shift(position, -form.grid), starts).named("segment")

    def table(words: Ints, name: str) -> Node:
        return graph.table(segment, np.pad(words, (0, segment.high + 1), mode="edge")).named(name)

    along = graph.subtract(position, graph.shift(table(starts, "start"), form.grid)).named("along")
    value = table(rows[:, -1], f"c{form.degree}")
    for k in reversed(range(form.degree)):
        value = graph.add(table(rows[:, 1 + k], f"c{k}"), graph.shift(graph.multiply(value, along), -form.shift))
    return graph.add(graph.shift(value, -form.guard), operand.carry)


def _binary_search(key: Node, starts: Ints) -> Node:
    """The number of the last start that is at most the key, a bit at a time. `emit.c_search` prints this as a loop."""
    levels = (len(starts) - 1).bit_length()
    before = np.pad(starts - 1, (0, (1 << levels) - len(starts)), constant_values=key.high)
    index = graph.constant(0)
    for level in reversed(range(levels)):
        threshold = graph.table(index, before[1 << level :: 2 << level])
        index = graph.concatenate(index, graph.less(threshold, key), 1)
    return index
