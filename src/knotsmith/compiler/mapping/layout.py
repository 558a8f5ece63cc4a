"""The LUTs of a circuit's choices, gates and adders: how many they are, and the fences that hold synthesis to that.

`circuit/packing.py` explains the terms, and the two orders of an adder's LUTs and its carry chain.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.packing import ADDERS, BITWISE, SUMS, Packing, adds_constant, is_before_chain, lane_at
from knotsmith.circuit.wiring import ZERO, Bit


def logic_luts(packing: Packing) -> int:
    """The LUTs of all logic but tables, comparisons and products."""
    luts: set[Hashable] = set()  # a key for each, since synthesis builds equal ones once
    adder_luts = _luts_before_chain if is_before_chain(packing.lut_inputs) else _luts_after_chain
    for node in packing.logic:
        if node in packing.merged or not packing.places[node]:
            continue
        if node.op in BITWISE:
            luts.update(_gate_luts(packing, node))
        elif node.op in ADDERS:
            luts.update(adder_luts(packing, node))
    return len(luts)


def _gate_luts(packing: Packing, node: Node) -> list[Hashable]:
    """A lane that depends on one wire alone needs no LUT, unless it has taken in the logic that makes that wire."""

    def key(bit: Bit) -> Hashable:
        """Merged logic is known by what it reads, so that the copies of a sign bit are seen to be equal."""
        if bit.signal not in packing.merged or bit.signal.op in ADDERS:
            return bit
        return bit.inverted, *map(key, lane_at(packing.wiring.operands(bit.signal), bit.place))

    operands = packing.wiring.operands(node)
    found: list[Hashable] = []
    for lane in (lane_at(operands, place) for place in packing.places[node]):
        is_idle_choice = node.op is Op.SELECT and lane[1] == lane[2]
        wires = {(bit.signal, bit.place) for bit in (lane[1:] if is_idle_choice else lane) if bit.signal}
        if len(wires) > 1 or any(signal in packing.merged for signal, _ in wires):
            found.append((node.op, *map(key, lane)))
    return found


def _luts_after_chain(packing: Packing, node: Node) -> list[Hashable]:
    """A sum bit that nothing reads needs only its carry, and the carry out of the top needs no LUT."""
    first, top = packing.chain_start(node), packing.places[node][-1]
    is_carry_out = not any(bit.signal for bit in lane_at(packing.wiring.operands(node)[-2:], top))
    is_mere_inversion = adds_constant(node) and first == top
    is_top_free = node.op is not Op.ADD_IF and (is_carry_out or is_mere_inversion)
    return [(node, place) for place in packing.places[node] if first <= place <= top - is_top_free]


def _luts_before_chain(packing: Packing, node: Node) -> list[Hashable]:
    """Each place up to the top needs a LUT, unless only one wire comes in."""
    operands, places = packing.wiring.operands(node), range(packing.chain_start(node), packing.places[node][-1] + 1)
    return [
        (node, *lane)
        for lane in (lane_at(operands, place) for place in places)
        if sum(bool(bit.signal) for bit in lane) > 1 or any(bit.signal in packing.merged for bit in lane)
    ]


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
