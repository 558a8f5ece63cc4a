"""A core for the window in which the function bends, and a constant or a line on each side of it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import roundest
from knotsmith.compiler.reductions.reduction import less_than
from knotsmith.compiler.request import MIN_INPUT_BITS
from knotsmith.compiler.wide.allowed import Allowance, longest_cell
from knotsmith.compiler.wide.lines import TailLine, fitted, possible_lines, served
from knotsmith.compiler.wide.narrowing import CELL_BUDGETS, CoreRegion, InputRegion, Narrowing
from knotsmith.core.format import Format

_BACKWARD = slice(None, None, -1)


def window_narrowings(allowance: Allowance) -> Iterator[Narrowing]:
    """The narrowest window, if its core is narrow enough once the low bits that do not matter are dropped."""
    corners = allowance.corners
    first, last = corners.codes[[0, -1]].tolist()
    sides = corners, corners.part(_BACKWARD)
    shapes = [possible_lines(side) for side in sides]
    # How many corners the best line serves, from each end.
    left, right = (max(served(line, side) for line in lines) for lines, side in zip(shapes, sides, strict=True))
    # The window must cover the codes from `head` to `tail`. If the lines overlap, any place in the overlap will do.
    head = int(corners.codes[left - 1]) + 1 if left else first
    tail = int(corners.codes[-right]) - 1 if right else last
    if head > tail:
        head = tail = roundest(max(tail, first), min(head, last))
    for bits in range(max((tail - head).bit_length(), MIN_INPUT_BITS), allowance.request.input.bits + 2):
        # A window starts on a multiple of half its size, so its codes are the low bits of x, signed or not.
        start = head >> (bits - 1) << (bits - 1)
        if start + (1 << bits) <= tail:
            continue
        window = CoreRegion(first=max(start, first), last=min(start + (1 << bits) - 1, last), origin=start, dropped=0)
        if (dropped := _dropped_bits(allowance, window, bits)) is None:
            return
        if narrowing := _with_tails(allowance, replace(window, dropped=dropped), bits, shapes):
            yield narrowing
            return


def _dropped_bits(allowance: Allowance, window: InputRegion, bits: int) -> int | None:
    """How many low bits of x the core can do without; None if it is too wide even so."""
    inside = next(InputRegion.witnesses(window, allowance))
    for share, most_bits in CELL_BUDGETS:
        dropped = int(np.log2(np.clip(longest_cell(inside, share), 1, 1 << (bits - MIN_INPUT_BITS))))
        if bits - dropped <= most_bits:
            return dropped
    return None


def _with_tails(allowance: Allowance, window: CoreRegion, bits: int, shapes: list[list[TailLine]]) -> Narrowing | None:
    """None if no line serves one of the tails. `shapes` has the lines to try on the left, and those on the right."""
    first, last = allowance.corners.codes[[0, -1]].tolist()
    before = after = None
    left, right = InputRegion(first=first, last=window.first - 1), InputRegion(first=window.last + 1, last=last)
    if first < window.first and not (before := fitted(shapes[0], next(left.witnesses(allowance)))):
        return None
    if window.last < last and not (after := fitted(shapes[1], next(right.witnesses(allowance)).part(_BACKWARD))):
        return None
    if direction := allowance.direction:
        # The core's outputs must lie between those of the tails next to it.
        unlimited = [window.least, window.most][::direction]
        edges = before.at(left.last) if before else unlimited[0], after.at(right.first) if after else unlimited[1]
        least, most = edges[::direction]
        window = replace(window, least=least, most=most)
    output = allowance.request.output
    core_input = Format(bits - window.dropped, signed=bool(window.origin >> (bits - 1) & 1))

    def narrowed(y: Node) -> Node:
        return graph.bits(y, 0, output.bits, signed=output.signed)  # which changes no value that is ever chosen

    def build(x: Node, core: Callable[[Node], Node]) -> Node:
        index = graph.bits(x, window.dropped, core_input.bits, signed=core_input.signed)
        y = narrowed(core(index.named("window", "the bits of x that matter where the function bends")))
        if before:
            y = graph.select(less_than(x, window.first).named("before_window"), narrowed(before.build(x)), y)
        if after:
            y = graph.select(less_than(x, right.first).named("not_past_window"), y, narrowed(after.build(x)))
        return y.named("whole_range")

    sloped = any(line and line.digits for line in (before, after))
    step = f"a window of 2^{bits} codes" + f" with {'straight' if sloped else 'flat'} tails" * bool(before or after)
    step += f", less {window.dropped} low bit{'s' * (window.dropped > 1)}" * (window.dropped > 0)
    regions = [region for region in (left, window, right) if region.first <= region.last]
    shown = (window.first - (1 << bits) // 8, window.last + (1 << bits) // 8) if bits > 8 else None
    return Narrowing(step, regions, core_input, direction, build, shown=shown)
