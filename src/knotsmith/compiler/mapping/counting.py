"""How many LUTs a circuit's choices, gates and adders take.

`circuit/packing.py` explains the terms, and the two orders of an adder's LUTs and its carry chain.
"""

from collections.abc import Hashable

from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.packing import ADDERS, BITWISE, Packing, adds_constant, is_before_chain, lane_at
from knotsmith.circuit.wiring import Bit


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
