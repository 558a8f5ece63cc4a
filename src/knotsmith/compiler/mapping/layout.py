"""The LUTs of a circuit's choices, gates and adders: how many they are, and the fences that hold synthesis to that."""

from collections import Counter
from dataclasses import replace

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.packing import ADDERS, BITWISE, LUT_INPUTS, Packing, adds_constant
from knotsmith.circuit.wiring import Bit

_SUMS = (Op.ADD, Op.SUBTRACT)


def logic_luts(packing: Packing) -> int:
    """All but those of tables, comparisons and products."""
    lanes: set[tuple[object, ...]] = set()  # synthesis builds equal ones once
    for node in packing.logic:
        if node in packing.merged or not packing.places[node]:
            continue
        if node.op in BITWISE:
            lanes.update(_gates(packing, node))
        elif node.op in ADDERS:
            lanes.update((_after_chain if packing.lut_inputs == LUT_INPUTS else _before_chain)(packing, node))
    return len(lanes)


def _lane(operands: list[list[Bit]], place: int) -> tuple[Bit, ...]:
    return tuple(bits[min(place, len(bits) - 1)] for bits in operands)


def _gates(packing: Packing, node: Node) -> list[tuple[object, ...]]:
    def key(bit: Bit) -> object:
        """Merged logic is known by what it reads, so that the copies of a sign bit are seen to be equal."""
        if bit.signal not in packing.merged or bit.signal.op in ADDERS:
            return bit
        return bit.inverted, *map(key, _lane(packing.wiring.operands(bit.signal), bit.place))

    operands, found = packing.wiring.operands(node), []
    for lane in (_lane(operands, place) for place in packing.places[node]):
        wires = {bit[:2] for bit in (lane[1:2] if node.op is Op.SELECT and lane[1] == lane[2] else lane) if bit.signal}
        if len(wires) > 1 or any(signal in packing.merged for signal, _ in wires):
            found.append((node.op, *map(key, lane)))
    return found


def _after_chain(packing: Packing, node: Node) -> list[tuple[object, ...]]:
    """A sum bit that nothing reads needs only its carry, and the carry out of the top needs no LUT."""
    operands, first, places = packing.wiring.operands(node)[-2:], packing.chain_start(node), packing.places[node]
    lanes = {place: _lane(operands, place) for place in places if place >= first}
    if node.op is not Op.ADD_IF and (
        not any(bit.signal for bit in lanes.get(places[-1], ())) or (adds_constant(node) and first == places[-1])
    ):
        lanes.pop(places[-1], None)
    return [(node, place) for place in lanes]


def _before_chain(packing: Packing, node: Node) -> list[tuple[object, ...]]:
    """Each place up to the top needs a LUT, unless only one wire comes in."""
    operands, found = packing.wiring.operands(node), []
    for lane in (_lane(operands, place) for place in range(packing.chain_start(node), packing.places[node][-1] + 1)):
        if sum(bool(bit.signal) for bit in lane) > 1 or any(bit.signal in packing.merged for bit in lane):
            found.append((node, *lane))
    return found


def fenced(circuit: Circuit, lut_inputs: int) -> Circuit:
    """With a fence after each piece of logic that is to have LUTs of its own, if synthesis could merge it onward.

    Synthesis maps for the least depth, and to save a level it copies logic into every LUT that reads it.
    """
    packing, exposed = Packing(circuit, lut_inputs), set()
    readers = Counter(signal for reads in packing.reads.values() for signal in {read.signal for read in reads})
    for node, reads in packing.reads.items():
        # A conditional adder ends in a choice, which synthesis maps as it does any other.
        is_mapped = node.op not in _SUMS or (lut_inputs > LUT_INPUTS and not adds_constant(node))
        if is_mapped and not (node.memory or node.op is Op.MULTIPLY):
            exposed |= {read.signal for read in reads if read.signal.op in BITWISE | {Op.ADD_IF}}
        elif node.op in _SUMS:
            # Yosys would join the two adders into a carry-save one, which takes a LUT a bit more.
            whole = (bits[0].signal for bits in packing.wiring.operands(node) if _is_whole_sum(bits))
            exposed |= {signal for signal in whole if signal and readers[signal] == 1}
    exposed -= packing.merged
    return circuit.rewritten(
        lambda node, args: node if node.op is Op.INPUT else replace(node, args=args, kept=node.kept or node in exposed)
    )


def _is_whole_sum(bits: list[Bit]) -> bool:
    """Whether an operand is all of a sum, with at most zeros above it."""
    signal = bits[0].signal
    if signal is None or signal.op not in _SUMS:
        return False
    return all(bit == (Bit(signal, place) if place < signal.width else Bit(None)) for place, bit in enumerate(bits))
