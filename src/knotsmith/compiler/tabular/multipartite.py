"""Tables and adders only: one table of starting values, plus small tables of slope times a few offset bits.

The lower tables come from the corridor's slope. The first two then have to satisfy one difference constraint for
each of their joint entries, and propagation finds integers that do whenever there are any.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, width_of
from knotsmith.compiler.cost import Device, Parts, add_tables, add_unseen_table
from knotsmith.compiler.mapping.levels import ADDER_LEVELS, tree_levels
from knotsmith.compiler.operand import Core, Operand
from knotsmith.compiler.walk import Trial, Walk, stepped
from knotsmith.core.arrays import Floats, Ints

_MAX_TABLES = 4  # beside the first
MAX_ADDRESS_BITS = 18
_ROUNDS = 12
_CODES_PER_TRIAL = 1 << 13  # solving for this many takes as long as an ordinary trial


class Partition(NamedTuple):
    """Offset bits from the top: `head` of them address the first table, then come the fields. The rest are ignored."""

    head: int
    guard: int
    fields: tuple[tuple[int, int], ...]  # for each further table: its field's bits, and the top bits that pick a slope


def explore(corridor: Corridor, device: Device, polish: float) -> Walk[Partition]:
    # The side of a fold counts as one more offset bit, as heavy as the lowest.
    spread = (np.arange(2 << corridor.bits) + 1) >> 1 if corridor.folded else slice(None)
    low, high, bits = corridor.low[spread], corridor.high[spread], corridor.bits + corridor.folded
    widths = high - low
    sharp = np.flatnonzero(widths <= 4 * np.quantile(widths[:: max(len(low) >> 12, 1) | 1], 0.25) + 4)
    ideal = np.interp(np.arange(len(low)), sharp, (low[sharp] + high[sharp]) / 2)

    spent = 0.0

    def attempt(point: Partition) -> Trial[Partition] | None:
        nonlocal spent
        spent += len(low) / _CODES_PER_TRIAL
        tables = _solve(low, high, ideal, point, corridor.direction, corridor.folded)
        if tables is None:
            return None
        parts, slowest = Parts(float), 0.0
        for index, words in enumerate(tables):
            width = width_of(int(words.min()), int(words.max()))
            if not add_tables(parts, words.reshape(-1, 1), (words.size - 1).bit_length(), device):
                add_unseen_table(parts, words.size, [width], device, corridor.folded, spread=0.8)
            slowest = max(slowest, parts.pop("level", 0))
            parts["sum"] += width * (index < len(tables) - 1)
            parts["operation"] += 4 * (index > 0)
        parts["level"] = slowest + (tree_levels(len(tables)) if device.lut_inputs else ADDER_LEVELS * (len(tables) - 1))
        parts["choice"] += corridor.bits * corridor.folded
        summary = f"tables of {' + '.join(f'{words.size:,}' for words in tables)} words"
        core = Core("multipartite", summary, partial(_build, point, tables))
        return Trial(
            device.score(parts), filter(is_valid, _neighbours(point)), lambda: [core], (point.head, len(tables))
        )

    def is_valid(point: Partition) -> bool:
        return (
            1 <= point.head <= min(corridor.bits - 1, MAX_ADDRESS_BITS)
            and 0 <= point.guard <= 8
            and 1 <= len(point.fields) <= _MAX_TABLES
            and point.head + sum(size for size, _ in point.fields) <= bits
            and all(size > 0 and 0 <= top <= min(point.head, MAX_ADDRESS_BITS - size) for size, top in point.fields)
        )

    def starts() -> Iterator[Partition]:
        for head in range(max(corridor.bits // 3, 1), corridor.bits):
            sizes = [len(part) for part in np.array_split(range(bits - head), min((bits - head + 1) // 2, 3))]
            fields = [(size, max(head - sum(sizes[:index]) + index, 0)) for index, size in enumerate(sizes)]
            yield Partition(head, 3, tuple((size, min(top, MAX_ADDRESS_BITS - size)) for size, top in fields))

    return Walk(filter(is_valid, starts()), attempt, lambda: spent)


def _neighbours(point: Partition) -> Iterator[Partition]:
    flat = [point.head, point.guard, *(value for field in point.fields for value in field)]
    sizes = [0, *range(2, len(flat), 2)]
    steps = [{place: -1} for place in (*range(1, len(flat), 2), sizes[-1])]
    steps += [{place: -1, place + 2: 1} for place in sizes[:-1]]
    steps += [{place: -change for place, change in step.items()} for step in steps]
    for moved in stepped(flat, steps):
        fields = [(size, min(top, moved[0])) for size, top in zip(moved[2::2], moved[3::2], strict=True) if size]
        yield Partition(moved[0], moved[1], tuple(fields))
    for index, (size, top) in enumerate(point.fields):
        halves = ((size - size // 2, top), (size // 2, top))
        yield point._replace(fields=(*point.fields[:index], *halves, *point.fields[index + 1 :]))


def _solve(low: Ints, high: Ints, ideal: Floats, point: Partition, direction: int, folded: bool) -> list[Ints] | None:
    """The first table's words, then each further table as (slopes, field values)."""
    shape = (1 << point.head, *(1 << size for size, _ in point.fields), -1)
    cells, scale = ideal.reshape(shape), 1 << point.guard
    tables, rest = [], np.zeros((), np.int64)

    def spread_out(words: Ints, axis: int) -> Ints:
        full = np.repeat(words, shape[0] // len(words), axis=0)
        return np.expand_dims(full, [other for other in range(1, len(shape)) if other != axis])

    for axis, (_, top) in enumerate(point.fields, 1):
        profile = cells.mean(axis=tuple(other for other in range(1, len(shape)) if other != axis))
        profile = (profile - profile.mean(axis=1, keepdims=True)).reshape(1 << top, -1, shape[axis])
        middle = (profile.min(axis=1) + profile.max(axis=1)) / 2
        tables.append(np.rint((middle - middle.min(axis=1, keepdims=True)) * scale).astype(np.int64))
        rest = rest + spread_out(tables[-1], axis) * (axis > 1)

    by_slope = (len(tables[0]), shape[0] // len(tables[0]), shape[1], -1)
    floor = (low.reshape(shape) * scale - rest).reshape(by_slope).max(axis=3)
    ceiling = ((high.reshape(shape) + 1) * scale - 1 - rest).reshape(by_slope).min(axis=3)
    if (floor > ceiling).any():
        return None
    for _ in range(_ROUNDS):
        first = (floor - tables[0][:, None]).max(axis=2, keepdims=True)
        lowered = np.minimum(tables[0], (ceiling - first).min(axis=1))
        if np.array_equal(lowered, tables[0]):
            break
        tables[0] = lowered
    else:
        return None
    lowest = tables[0].min(axis=1, keepdims=True)
    tables[0], first = tables[0] - lowest, (first + lowest[:, None]).reshape(-1, 1)
    if direction:
        total = spread_out(first, 1) + spread_out(tables[0], 1) + rest
        outputs = np.broadcast_to(total >> point.guard, cells.shape).reshape(-1, 1 + folded)
        if (direction * np.diff(outputs, axis=0) < 0).any():
            return None
    return [first.ravel(), *tables]


def _build(point: Partition, tables: list[Ints], operand: Operand) -> Node:
    terms, below = [], operand.bits - point.head
    for index, ((size, top), words) in enumerate(zip(point.fields, tables[1:], strict=True), 1):
        below -= size
        slope, in_order = operand.address(top)
        address = graph.concatenate(slope, operand.offset(below, size), size).named(f"entry{index}")
        terms.append(graph.table(address, words[in_order(np.arange(len(words)))].ravel()).named(f"step{index}"))
    address, in_order = operand.address(point.head)
    total = graph.shift(operand.carry, point.guard)
    for term in (*reversed(terms), graph.table(address, in_order(tables[0])).named("base")):
        total = graph.add(total, term).named("total")
    return graph.shift(total, -point.guard)
