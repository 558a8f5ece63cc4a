"""A chain of reductions, and the bits of logic that several of them use."""

from collections.abc import Callable
from dataclasses import dataclass

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, trailing_zeros
from knotsmith.compiler.operand import Build, Operand
from knotsmith.core.arrays import Ints

Wrap = Callable[[Operand, Build], Node]
Locate = Callable[[Ints], Ints]


@dataclass(frozen=True, eq=False)
class Reduction:
    """What is left for a core, and the logic that turns its result into the output."""

    corridor: Corridor
    around: Callable[[Build], Build] = lambda core: core
    steps: tuple[str, ...] = ()
    boundaries: Locate = lambda starts: starts  # from where a core's segments start, to those positions of the input
    overhead: int = 0  # roughly, in bits of logic
    levels: float = 0  # and in levels of logic on the longest path

    def then(
        self,
        step: str,
        corridor: Corridor,
        wrap: Wrap,
        overhead: int,
        locate: Locate = lambda starts: starts,
        *,
        levels: float = 1,
    ) -> "Reduction":
        """One more step. `locate` turns positions in its corridor into positions in this one."""
        around, boundaries = self.around, self.boundaries  # not `self`, which would keep its arrays alive
        return Reduction(
            corridor,
            lambda core: around(lambda operand: wrap(operand, core)),
            (*self.steps, step),
            lambda starts: boundaries(locate(starts)),
            self.overhead + overhead,
            self.levels + levels,
        )


def less_than(value: Node, limit: int) -> Node:
    """Compares only the bits above the limit's trailing zeros."""
    zeros = trailing_zeros(limit) if limit else value.width
    return graph.less(graph.shift(value, -zeros), graph.constant(limit >> zeros))
