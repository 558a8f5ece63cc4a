"""An estimate of delay on an iCE40 HX, in nanoseconds. benchmarks/hardware_timing.py compares it with nextpnr."""

import math
from dataclasses import dataclass

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import Bit, Wiring

# Least-squares fits to 35 placed and routed circuits.
_REGISTER = 0.7  # clock to output, and setup
_TABLE = 0.55  # a table of up to four address bits
_ADDRESS = 1.15  # each further address bit
_CHOICE = 0.3  # a two-way choice or a gate, which often shares its neighbour's look-up table
_FANOUT = 0.24  # each doubling of the bits that one condition steers
_CHAIN = 1.4  # a route, then into a carry chain and out again
_CARRY = 0.12  # each bit of a chain
_PRODUCT = 1.0  # each level of a multiplier's tree
_SPREAD = 0.15  # the share by which routes lengthen, for each doubling of a circuit past _COMPACT bits of logic
_COMPACT = 512

MEMORY_NS = 1.0  # from an address to a block RAM's own register

_CHAINS = frozenset({Op.ADD, Op.SUBTRACT, Op.ADD_IF, Op.MULTIPLY})


@dataclass(frozen=True)
class Step:
    """When one piece of logic settles.

    Logic starts on an adder's low bits while the carry is still on its way up, so only a path's last ripple counts.
    """

    alone: float  # from registers to its low bits
    after: dict[Node, float]  # from the low bits of each piece of logic that it reads, to its own
    ripple: float  # from its low bits to its highest


def steps(wiring: Wiring) -> dict[Node, Step]:
    """For every signal but the inputs and registers, in order."""
    found: dict[Node, Step] = {}
    for node in wiring.signals:
        if node.op in (Op.INPUT, Op.REGISTER):
            continue
        operands = wiring.operands(node)
        lags = [_lag(node, index, operands) for index in range(len(operands))]
        after: dict[Node, float] = {}
        for bits, lag in zip(operands, lags, strict=True):
            after |= {bit.signal: max(after.get(bit.signal, 0), lag) for bit in bits if bit.signal in found}
        found[node] = Step(max(lags), after, _CARRY * (node.width - 1) * (node.op in _CHAINS))
    return found


def _lag(node: Node, index: int, operands: list[list[Bit]]) -> float:
    """The delay from one operand."""
    width = len(operands[index])
    if node.op in (Op.SELECT, Op.ADD_IF) and index == 0:
        return _CHOICE + _FANOUT * math.log2(node.width)
    if node.memory:
        return MEMORY_NS
    if node.words is not None:
        # A table with few changes is as shallow as a smaller one.
        bits = min(width, math.log2(np.count_nonzero(np.diff(node.words)) + 1) + 2)
        return _TABLE + _ADDRESS * max(bits - 4, 0)
    if node.op is Op.MULTIPLY:
        return _CHAIN + _PRODUCT * max(math.log(min(map(len, operands)), 1.5), 1)
    if node.op is Op.EQUAL:
        return _TABLE * max(math.log(width, 4), 0.5)
    if node.op is Op.LESS:
        return _CHAIN + _CARRY * width
    if node.op is Op.ADD_IF:
        return _CHAIN + _CHOICE
    return _CHAIN if node.op in _CHAINS else _CHOICE


def delay(circuit: Circuit) -> float:
    """The longest path between registers, counting the ports as registers: the shortest clock period."""
    settled: dict[Node, float] = {}
    longest = _CHAIN
    for node, step in steps(Wiring(circuit)).items():
        settled[node] = max([step.alone, *(settled[signal] + lag for signal, lag in step.after.items())])
        longest = max(longest, settled[node] + step.ripple)
    size = max(sum(node.width for node in settled), _COMPACT)
    return _REGISTER + longest * (1 + _SPREAD * math.log2(size / _COMPACT))
