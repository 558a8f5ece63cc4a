"""Kernels that run a network under search on a batch of rows.

A value is held as planes, (`WINDOW`, rows / 64): each holds one of its bits for every row, so a table runs on hundreds
of rows in an instruction. A sum also keeps its integers, before saturation. Each part has two slots for these, one for
the network as it stands and one for an edit under trial, and `slot` says which is which.
"""

from typing import Any

import numpy as np

from knotsmith.area.kernels.records import INPUT, SUM, Records
from knotsmith.area.parts import BIT, FULL, SOURCE, WINDOW, Planes, Shorts, Singles
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import borrowing, compiled
from knotsmith.core.lanes import LANES, add_where, mask_of
from knotsmith.core.planes import choose, of_four

UNEDITED, CHANGED, NEW = range(3)  # a NEW part has no earlier value


@compiled
@borrowing
def slice_value(integers: Shorts, planes: Planes) -> None:
    """Saturate to the window, and split into planes."""
    for block in range(len(integers) // LANES):
        negative, over = mask_of(integers, block, -1 << 15), mask_of(integers, block, ~FULL)
        for bit in range(WINDOW):
            planes[bit, block] = (mask_of(integers, block, 1 << WINDOW - 1 - bit) | over) & ~negative


@compiled
def slice_input(column: Singles, low: float, span: float, planes: Planes) -> None:
    gain, start = np.float32((FULL + 1) / span), np.float32(low)
    integers = np.empty(len(column), np.int16)
    for row in range(len(column)):
        integers[row] = np.int16(min(max((column[row] - start) * gain, np.float32(0)), np.float32(FULL)))
    slice_value(integers, planes)


@compiled
@borrowing
def add_addend(total: Shorts, planes: Planes, bits: int, place: int, sign: int) -> None:
    for bit in range(bits):
        plane, weight = planes[bit], sign << place + bits - 1 - bit
        for block in range(len(total) // LANES):
            add_where(total, block, plane[block], weight)


@compiled
def addresses(planes: Planes, slot: Ints, taps: Ints, rows: int) -> np.ndarray:
    address = np.zeros(rows, np.uint8)
    for j in range(len(taps)):
        plane = planes[slot[taps[j, SOURCE]], taps[j, BIT]]
        for block in range(rows // LANES):
            add_where(address, block, plane[block], 1 << j)
    return address


@compiled
@borrowing
def _of_four(truth: np.int64, a: Planes, b: Planes, c: Planes, d: Planes, out: Planes) -> None:
    for k in range(len(out)):
        out[k] = of_four(truth, a[k], b[k], c[k], d[k])


@compiled
@borrowing
def _look_up(node: Any, planes: Planes, slot: Ints, out: Planes, quarters: Planes) -> None:
    # Six taps are always read. Those past the table's last are stale, but its truth table does not depend on them.
    source, bit = node.source, node.bits
    a, b = planes[slot[source[0]], bit[0]], planes[slot[source[1]], bit[1]]
    c, d = planes[slot[source[2]], bit[2]], planes[slot[source[3]], bit[3]]
    e, f = planes[slot[source[4]], bit[4]], planes[slot[source[5]], bit[5]]
    first, second, third, fourth = quarters[0], quarters[1], quarters[2], quarters[3]
    for column in range(node.width):
        truth, plane = np.int64(node.truth[column]), out[column][: len(first)]
        if node.count <= 4:
            _of_four(truth, a, b, c, d, plane)
            continue
        for quarter in range(4):
            _of_four(truth >> 16 * quarter, a, b, c, d, quarters[quarter])
        for k in range(len(plane)):
            plane[k] = choose(f[k], choose(e[k], fourth[k], third[k]), choose(e[k], second[k], first[k]))


@compiled
def propagate(
    old: Records,
    new: Records,
    order: Ints,
    edited: Ints,
    planes: Planes,
    sums: Shorts,
    slot: Ints,
    trial: Ints,
    rows: int,
) -> None:
    """Compute each edited part, and whatever depends on a part whose `trial` slot differs, in its other slot.

    `edited` says of each part whether it is `UNEDITED`, `CHANGED` or `NEW`. Only so many `rows` are run.
    """
    quarters = np.empty((4, rows // LANES), np.uint64)
    for index in order:
        before, node = old[index], new[index]
        if trial[index] != slot[index] or node.kind == INPUT:
            continue
        moved = 0
        for j in range(node.count):
            moved += trial[node.source[j]] != slot[node.source[j]]
        if not moved and edited[index] == UNEDITED:
            continue
        trial[index] = slot[index] ^ 1
        if node.kind != SUM:
            _look_up(node, planes, trial, planes[trial[index]], quarters)
            continue
        total = sums[trial[index]][:rows]
        # A long sum starts from its earlier value, with the `kept` addends in it, and only those that differ change.
        kept = before.count if edited[index] != NEW and node.count > 2 * moved else 0
        if kept:
            previous, step = sums[slot[index]], np.int16(node.bias - before.bias)
            for row in range(len(total)):
                total[row] = previous[row] + step
        else:
            total[:] = node.bias
        for j in range(max(node.count, kept)):
            if (
                j < min(node.count, kept)
                and _same_addend(before, node, j)
                and trial[node.source[j]] == slot[node.source[j]]
            ):
                continue
            if j < kept:
                add_addend(total, planes[slot[before.source[j]]], before.bits[j], before.place[j], -before.sign[j])
            if j < node.count:
                add_addend(total, planes[trial[node.source[j]]], node.bits[j], node.place[j], node.sign[j])
        if node.width:
            slice_value(total, planes[trial[index]])


@compiled
def _same_addend(a: Any, b: Any, j: int) -> bool:
    return a.source[j] == b.source[j] and a.bits[j] == b.bits[j] and a.place[j] == b.place[j] and a.sign[j] == b.sign[j]


@compiled
def nudge(integers: Shorts, step: int, is_word: bool, out: Shorts) -> None:
    """Move each by a step. A table's word stays where the step would take it out of the window."""
    for row in range(len(out)):
        moved = np.int16(integers[row] + np.int16(step))
        out[row] = integers[row] if is_word and (moved < 0 or moved > FULL) else moved
