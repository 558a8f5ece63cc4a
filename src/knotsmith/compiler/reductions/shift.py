"""Measuring the input from a centre other than the middle of its range."""

import math
from dataclasses import dataclass
from fractions import Fraction

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, trailing_zeros
from knotsmith.compiler.operand import Build, Operand
from knotsmith.compiler.reductions.reduction import Reduction

SHIFT = "input shift"


@dataclass(frozen=True, eq=False, kw_only=True)
class _Shifted(Operand):
    """The same input, with one subtraction that the ramp and the fold both read."""

    distance: Node


def shift(outer: Reduction, centre: Fraction) -> Reduction:
    """Leaves the corridor as it is. Later steps find `centre`, rounded up to a position, through `from_centre`."""
    split, bits = math.ceil(centre), outer.corridor.bits
    if split == 1 << (bits - 1):
        return outer

    def wrap(operand: Operand, core: Build) -> Node:
        distance = minus(operand.code, split - (operand.signed << (bits - 1)))
        return core(_Shifted(operand.code, operand.bits, operand.signed, distance=distance))

    # `overhead` counts two-way choices, and a bit of an adder costs about two of those.
    return outer.then(SHIFT, outer.corridor, wrap, 2 * adder_bits(split, bits))


def adder_bits(position: int, bits: int) -> int:
    """The logic that it takes to subtract a position. The lowest bit that changes is only inverted."""
    return bits - trailing_zeros(position) - 1


def minus(value: Node, constant: int) -> Node:
    """Subtracts only above the constant's trailing zeros."""
    zeros = trailing_zeros(constant)
    top = graph.add(graph.shift(value, -zeros), graph.constant(-(constant >> zeros))).named("shifted")
    return graph.concatenate(top, graph.bits(value, 0, zeros), zeros)


def from_centre(operand: Operand) -> tuple[Node, Node]:
    """The bit that is set below the centre, and a value whose low bits are those of the input less the centre."""
    if isinstance(operand, _Shifted):
        return graph.bits(operand.distance, operand.bits).named("negative"), operand.distance
    top = graph.bits(operand.code, operand.bits - 1)
    return (top if operand.signed else graph.invert_bits(top, 1)).named("negative"), operand.code
