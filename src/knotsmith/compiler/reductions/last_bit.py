"""Setting the last bit of a settled tail after the core, where that tail alone spoils an odd symmetry.

A sigmoid in u8.8 settles at 0 and at 255, while everywhere else its two sides sum to 256. A folded core gives 1 for the
lower tail, and clearing one bit there makes it exact.
"""

from dataclasses import replace

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Build, Operand, roundest
from knotsmith.compiler.reductions.centre import centres
from knotsmith.compiler.reductions.reduction import Reduction, less_than
from knotsmith.compiler.reductions.symmetry import is_odd


def free_last_bit(outer: Reduction) -> Reduction | None:
    corridor = outer.corridor
    for centre in centres(corridor):
        if is_odd(corridor, centre):
            return None
        for at_start in (True, False):
            if (inner := _freed(outer, at_start)) and is_odd(inner.corridor, centre):
                return inner
    return None


def _freed(outer: Reduction, at_start: bool) -> Reduction | None:
    corridor, inward = outer.corridor, slice(None, None, 1 if at_start else -1)
    low, high = corridor.low[inward], corridor.high[inward]
    code, count = int(low[0]), len(low)
    # The output must be `code` at the first `pinned` positions from this end, and may be at the first `allowed`.
    pinned = int(np.argmax((low != code) | (high != code)))
    allowed = int(np.argmax((low > code) | (high < code)))
    if not 0 < pinned <= allowed or not low[pinned] <= code ^ 1 <= high[pinned]:
        return None
    wider = replace(corridor, low=corridor.low.copy(), high=corridor.high.copy())
    edge = roundest(pinned, allowed)
    wider.low[inward][:edge], wider.high[inward][:edge] = code & ~1, code | 1

    def wrap(operand: Operand, core: Build) -> Node:
        before = less_than(operand.offset(0, operand.bits), edge if at_start else count - edge)
        settled = (before if at_start else graph.invert_bits(before, 1)).named("settled")
        value = core(operand).named("unsettled")
        last = graph.select(settled, graph.constant(code & 1), graph.bits(value, 0))
        return graph.concatenate(graph.shift(value, -1), last.named("last_bit", "makes the settled tail exact"), 1)

    return outer.then("settled last bit", wider, wrap, 3)
