"""A chain of reductions, and the bits of logic that several of them use."""

from collections.abc import Callable
from dataclasses import dataclass

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import Build, Operand

Wrap = Callable[[Operand, Build], Node]


@dataclass(frozen=True, eq=False)
class Reduction:
    """What is left for a core, and the logic that turns its result into the output."""

    corridor: Corridor
    around: Callable[[Build], Build] = lambda core: core
    steps: tuple[str, ...] = ()
    origin: int = 0  # the input position of the corridor's position 0
    overhead: int = 0  # roughly, in bits of logic

    def then(self, step: str, corridor: Corridor, wrap: Wrap, overhead: int, move: int = 0) -> "Reduction":
        around = self.around  # not `self`, which would keep its arrays alive
        return Reduction(
            corridor,
            lambda core: around(lambda operand: wrap(operand, core)),
            (*self.steps, step),
            self.origin + move,
            self.overhead + overhead,
        )


def less_than(value: Node, limit: int) -> Node:
    """Compares only the bits above the limit's trailing zeros."""
    zeros = (limit & -limit).bit_length() - 1 if limit else value.width
    return graph.less(graph.shift(value, -zeros), graph.constant(limit >> zeros))


def below_centre(operand: Operand) -> Node:
    top = graph.bits(operand.code, operand.bits - 1)
    return (top if operand.signed else graph.invert_bits(top, 1)).named("negative")
