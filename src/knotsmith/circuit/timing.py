"""An estimate of delay on an iCE40 HX, in nanoseconds, fitted to nextpnr by benchmarks/hardware_timing.py."""

import math
from dataclasses import dataclass

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import Bit, Wiring

REGISTER_NS = 0.6  # clock to output, and setup
LEVEL_NS = 1.3  # a route, then a look-up table
CHAIN_NS = 1.6  # a route, then into a carry chain and out again
CARRY_NS = 0.15  # for each bit of a chain
FANOUT_NS = 0.15  # for each doubling of the bits that one condition steers

_CHAINS = frozenset({Op.ADD, Op.SUBTRACT, Op.ADD_IF, Op.MULTIPLY})


@dataclass(frozen=True)
class Step:
    """When one piece of logic settles. Bit `i` of a carry chain follows its lowest bit by `i * CARRY_NS`.

    So a chain can start on the low bits of the one before it, while that one's high bits are still on their way.
    """

    alone: float  # from registers to the lowest bit
    after: dict[Node, float]  # from the lowest bit of each signal that it reads, to its own
    ripple: float  # from its lowest bit to its highest


def steps(wiring: Wiring) -> dict[Node, Step]:
    """For every signal but the inputs and registers, in order."""
    found: dict[Node, Step] = {}
    for node in wiring.signals:
        if node.op in (Op.INPUT, Op.REGISTER):
            continue
        operands = wiring.operands(node)
        after: dict[Node, float] = {}
        alone = 0.0
        for index, bits in enumerate(operands):
            lag, head_start = _lag(node, index, operands)
            alone = max(alone, lag)
            for place, (signal, source, _) in enumerate(bits):
                if signal in found:
                    late = CARRY_NS * source * (signal.op in _CHAINS) + lag - head_start * place
                    after[signal] = max(after.get(signal, -math.inf), late)
        found[node] = Step(alone, after, CARRY_NS * (node.width - 1) * (node.op in _CHAINS))
    return found


def _lag(node: Node, index: int, operands: list[list[Bit]]) -> tuple[float, float]:
    """The delay from the lowest bit of one operand, and how much less it is from each higher bit."""
    width = len(operands[index])
    if node.op in (Op.SELECT, Op.ADD_IF) and index == 0:
        return LEVEL_NS + FANOUT_NS * math.log2(node.width), 0
    if node.op is Op.TABLE:
        return LEVEL_NS * table_levels(node), 0
    if node.op is Op.MULTIPLY:
        rows = min(map(len, operands))
        return CHAIN_NS + LEVEL_NS * (1 + max(math.log(rows / 2, 1.5), 0)), 0
    if node.op is Op.EQUAL:
        return LEVEL_NS * max(math.log(2 * width, 4), 1), 0
    if node.op is Op.LESS:
        return CHAIN_NS + LEVEL_NS / 2 + CARRY_NS * width, CARRY_NS
    return (CHAIN_NS, CARRY_NS) if node.op in _CHAINS else (LEVEL_NS, 0)


def table_levels(table: Node) -> float:
    """Levels of four-input look-up tables. A table with few changes is as shallow as a smaller one."""
    assert table.words is not None
    changes = np.count_nonzero(np.diff(table.words))
    bits = min(table.args[0].width, math.log2(changes + 1) + 2)
    return 1 + 0.9 * max(bits - 4, 0)


def delay(circuit: Circuit) -> float:
    """The longest path between registers, counting the ports as registers: the shortest clock period."""
    lowest: dict[Node, float] = {}
    longest = LEVEL_NS
    for node, step in steps(Wiring(circuit)).items():
        lowest[node] = max([step.alone, *(lowest[signal] + lag for signal, lag in step.after.items())])
        longest = max(longest, lowest[node] + step.ripple)
    return REGISTER_NS + longest
