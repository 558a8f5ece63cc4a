"""The fences that hold synthesis to the LUTs that were counted. `circuit/packing.py` explains the terms."""

from collections import Counter
from dataclasses import replace

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Op
from knotsmith.circuit.packing import BITWISE, SUMS, Packing, adds_constant, is_before_chain
from knotsmith.circuit.wiring import ZERO, Bit


def fenced(circuit: Circuit, lut_inputs: int) -> Circuit:
    """With a fence after each piece of logic that is to have LUTs of its own, if synthesis could merge it onward.

    Synthesis maps for the least depth, and to save a level it copies logic into every LUT that reads it.
    """
    packing, exposed = Packing(circuit, lut_inputs), set()
    readers = Counter(signal for reads in packing.reads.values() for signal in {read.signal for read in reads})
    for node, reads in packing.reads.items():
        starts_with_luts = node.op not in SUMS or (is_before_chain(lut_inputs) and not adds_constant(node))
        if starts_with_luts and not (node.memory or node.op is Op.MULTIPLY):
            # A conditional adder ends in a choice, which synthesis may copy as it does any other.
            exposed |= {read.signal for read in reads if read.signal.op in BITWISE | {Op.ADD_IF}}
        elif node.op in SUMS:
            # Yosys would join the two adders into a carry-save one, which takes one more LUT for each bit.
            whole = (bits[0].signal for bits in packing.wiring.operands(node) if _is_whole_sum(bits))
            exposed |= {signal for signal in whole if signal and readers[signal] == 1}
    exposed -= packing.merged
    return circuit.rewritten(
        lambda node, args: node if node.op is Op.INPUT else replace(node, args=args, kept=node.kept or node in exposed)
    )


def _is_whole_sum(bits: list[Bit]) -> bool:
    """Whether an operand is all of a sum, with at most zeros above it."""
    signal = bits[0].signal
    if signal is None or signal.op not in SUMS:
        return False
    return all(bit == (Bit(signal, place) if place < signal.width else ZERO) for place, bit in enumerate(bits))
