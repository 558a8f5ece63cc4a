"""Leaving out the inputs on which the output can be constant."""

from dataclasses import replace

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Build, Operand, roundest
from knotsmith.compiler.reductions.reduction import Reduction
from knotsmith.core.arrays import Ints


def cut_tails(outer: Reduction) -> Reduction | None:
    """Give the core only the power-of-two window outside which the output can be constant."""
    corridor = outer.corridor
    low, high, count = corridor.low, corridor.high, 1 << corridor.bits
    head = 0 if corridor.folded else _flat_run(low, high)
    tail = len(low) - _flat_run(low[::-1], high[::-1])
    for bits in range(max(tail - head, 4).bit_length() - 1, corridor.bits):
        start = min(head >> (bits - 1) << (bits - 1), count - (1 << bits))
        stop = start + (1 << bits)
        if stop >= tail:
            break
    else:
        return None
    window = replace(corridor, low=low[start : stop + corridor.folded], high=high[start : stop + corridor.folded])
    before = (int(low[:head].max()), int(high[:head].min())) if start else (0, 0)
    after = (int(low[tail:].max()), int(high[tail:].min())) if stop < len(low) else (0, 0)
    signed = bool(start >> (bits - 1) & 1)

    def outside(operand: Operand) -> tuple[Node, Node]:
        top = operand.offset(bits - 1, operand.bits - bits + 1).named("window")
        ahead = graph.less(top, graph.constant(start >> (bits - 1))).named("in_first_tail")
        return ahead, graph.less(graph.constant((stop >> (bits - 1)) - 1), top).named("in_last_tail")

    def replace_output(operand: Operand, core: Build) -> Node:
        ahead, past = outside(operand)
        first, last = (
            graph.select(operand.carry, graph.constant(value + 1), graph.constant(value))
            for value in (roundest(*before), roundest(*after))
        )
        inside = core(replace(operand, bits=bits, signed=signed))
        return graph.select(past, last, graph.select(ahead, first, inside)).named("with_tails")

    # Where the window's own ends are flat for a while, steering its top bits there is cheaper.
    spare = min(head - start if start else count, stop - tail if stop < count else count, 1 << (bits - 1))
    if spare < 1:
        width = graph.width_of(int(window.low.min()), int(window.high.max()))
        return outer.then("flat tails", window, replace_output, width + 2, lambda starts: starts + start)
    kept = spare.bit_length() - 1
    window = replace(window, low=window.low.copy(), high=window.high.copy())
    for ends, rows, exists in (
        (before, slice(1 << kept), start),
        (after, slice((1 << bits) - (1 << kept), None), stop < count),
    ):
        if exists:
            window.low[rows], window.high[rows] = (roundest(*ends),) * 2 if corridor.direction else ends

    def steer_input(operand: Operand, core: Build) -> Node:
        (ahead, past), size = outside(operand), bits - kept
        first = signed << (size - 1)
        top = graph.select(ahead, graph.constant(first), graph.bits(operand.code, kept, size))
        top = graph.select(past, operand.flipped(graph.constant(first ^ ((1 << size) - 1)), size), top)
        code = graph.concatenate(
            top.named("steered", "the tails repeat the window's ends"), graph.bits(operand.code, 0, kept), kept
        )
        return core(replace(operand, code=code, bits=bits, signed=signed))

    return outer.then("flat tails", window, steer_input, bits - kept + 1, lambda starts: starts + start)


def _flat_run(low: Ints, high: Ints) -> int:
    """How many positions from the start one value can serve."""
    return int(np.count_nonzero(np.maximum.accumulate(low) <= np.minimum.accumulate(high)))
