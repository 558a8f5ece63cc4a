"""A rough count of the LUTs on each path, for laying out logic that does not yet have its LUTs.

Paths are counted in LUTs of four inputs on every device, since the delay model knows only those.
"""

import math
from enum import Enum, auto

import numpy as np

from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.packing import ADDERS, LUT_INPUTS, Packing
from knotsmith.circuit.wiring import WIRING
from knotsmith.core.arrays import Ints

ADDER_LEVELS = 1.4  # into a carry chain and out again; the ripple along it overlaps that of the next adder
CARRY_LEVELS = 0.15  # along one bit of a chain
FEW_RUNS = 16  # of equal words, which one more level of LUTs can tell apart


class Aim(Enum):
    """What a table is annealed for."""

    AREA = auto()
    SHALLOW = auto()  # as shallow as annealing usually gets without growing much
    SHALLOWEST = auto()  # from the shallowest first network, which it never deepens


def runs_of(words: Ints) -> int:
    """The stretches of equal words, for (words,) or (bits, words)."""
    return 1 + int(np.count_nonzero(np.diff(np.atleast_2d(words)).any(axis=0)))


def annealed_levels(runs: float, address_bits: int, lut_inputs: int = LUT_INPUTS) -> float:
    """The least depth that annealing usually reaches for a table with this many runs of equal words."""
    least = 1 + (address_bits > lut_inputs) + (address_bits > lut_inputs + 4 and runs > FEW_RUNS)
    # Past about eight runs, each doubling takes a level of two-way choices, or half a level of four-way ones.
    return max(math.log2(runs) - 3.1 if lut_inputs == LUT_INPUTS else (math.log2(runs) - 3) / 2, least)


def tree_levels(terms: int) -> float:
    """To add this many terms that all arrive together. A level of full adders makes two of every three."""
    by_adders = ADDER_LEVELS * (terms - 1).bit_length()
    return min(by_adders, 1 + tree_levels(terms - terms // 3)) if terms > 2 else by_adders


def levels_of(node: Node) -> float:
    if node.words is not None:
        return annealed_levels(runs_of(node.words), node.args[0].width)
    if node.op in ADDERS or node.op in (Op.LESS, Op.MULTIPLY):
        return ADDER_LEVELS
    is_outer_choice = node.op is Op.SELECT and all(arg.op is Op.SELECT for arg in node.args[1:])
    return 0 if node.op in WIRING or node.op is Op.INPUT or is_outer_choice else 1


def arrival(node: Node, known: dict[Node, float]) -> float:
    """The levels on the longest path to a node's result. `known` remembers them."""
    if node not in known:
        known[node] = levels_of(node) + max((arrival(arg, known) for arg in node.args), default=0)
    return known[node]


def remaining(packing: Packing) -> dict[Node, float]:
    """The levels on the longest path from each signal to an output."""
    found = dict.fromkeys(packing.wiring.signals, 0.0)
    for node in reversed(packing.logic):
        own = 0 if node in packing.merged and node.op not in ADDERS else max(levels_of(node), 1)
        for read in packing.reads[node]:
            found[read.signal] = max(
                found[read.signal],
                found[node] + own * (read.signal not in packing.merged or read.signal.op not in ADDERS),
            )
    return found
