"""Clipping after the core, so that it need not follow a kink."""

from dataclasses import replace

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Build, Operand, roundest
from knotsmith.compiler.reductions.reduction import Reduction, less_than
from knotsmith.core.arrays import Ints
from knotsmith.core.format import Format


def saturate(outer: Reduction, output: Format, *, at_range: bool = False) -> Reduction | None:
    """Where the output hits a floor or a ceiling with a kink, let the core run past it and clip afterwards.

    With `at_range`, do so wherever it reaches an end of the output range, kink or not.
    """
    low, high = outer.corridor.low, outer.corridor.high
    floor, ceiling, room = int(high.min()), int(low.max()), 16 << output.bits

    def has_kink(distance: Ints) -> bool:
        """A curve that merely flattens out, or only touches the limit, gains nothing."""
        reach = max(len(distance) >> 7, 1)
        edges = np.flatnonzero(np.diff(distance == 0))[:64, None]
        near, far = (distance[np.clip(edges + np.array([-k, k + 1]), 0, len(distance) - 1)] for k in (reach, 2 * reach))
        steady = (near.max(axis=1) >= 2) & (far.max(axis=1) <= 3 * near.max(axis=1))
        plateau = int(np.count_nonzero(distance == 0))
        return plateau > 2 and bool((steady & (near.max(axis=1) * plateau >= 12 * reach)).any())

    above, below = has_kink(np.maximum(ceiling - high, 0)), has_kink(np.maximum(low - floor, 0))
    if at_range:
        above, below = ceiling == output.max_code, floor == output.min_code
    if floor >= ceiling or not (above or below):
        return None
    wider = replace(
        outer.corridor,
        low=np.where(low <= floor, floor - room, low) if below else low,
        high=np.where(high >= ceiling, ceiling + room, high) if above else high,
    )

    def wrap(operand: Operand, core: Build) -> Node:
        # At the limit itself either answer is right, so the threshold is whichever compares fewer bits.
        value = core(operand).named("unclipped")
        under = less_than(value, roundest(floor, floor + 1)).named("under_floor") if below else graph.constant(0)
        inside = less_than(value, roundest(ceiling, ceiling + 1)).named("under_ceiling") if above else graph.constant(1)
        value = graph.select(under, graph.constant(floor), value)
        return graph.select(inside, value, graph.constant(ceiling)).named("saturated")

    return outer.then("saturation", wider, wrap, output.bits + 2, levels=2.5)
