"""The area of a finished network, counted bit by bit as synthesis will build it.

The search prices a sum before it is lowered, and learns to use whatever those prices miss. This count sees what was
really built, and so it is what must fit the budget.
"""

from collections.abc import Sequence

import numpy as np

from knotsmith.area.kernels.pricing import split_area
from knotsmith.area.parts import MAX_ADDRESS_BITS
from knotsmith.area.prices import Fabric, Tariff
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import Bit, Wiring
from knotsmith.compiler import decision_diagram
from knotsmith.network.firmware.flash import flash_bytes
from knotsmith.network.integer import IntegerNetwork

_ADDERS = (Op.ADD, Op.SUBTRACT)
_GATES_FOR_A_NODE = 1.1  # of a table's decision diagram: a gate or a multiplexer, and now and then an inverter
_TRUTH_BITS = 1 << MAX_ADDRESS_BITS


def area_of(network: IntegerNetwork, fabric: Fabric) -> float:
    """In the fabric's unit, for a network of sums, small tables and maxima, without registers."""
    return flash_bytes(network) if fabric.is_software else _logic(network.circuit, fabric) + fabric.fixed


def _logic(circuit: Circuit, fabric: Fabric) -> float:
    wiring, prices, area = Wiring(circuit), fabric.prices, 0.0
    # The bits that must be there as they are, or inverted: an output or a carry chain cannot invert for itself.
    needed = {bit for output in circuit.outputs for bit in wiring.bits(output, output.width)}
    read = {(bit.signal, bit.place) for bit in needed}
    for node in reversed(wiring.signals):
        used = [place for place in range(node.width) if (node, place) in read]
        if not used or node.op is Op.INPUT:
            continue
        operands = wiring.operands(node)
        if node.op is Op.TABLE:
            area += _table_in_luts(node, used, prices) if fabric.has_luts else _table_in_gates(node, used)
        elif node.op in _ADDERS:
            a, b = (bits[: used[-1] + 1] for bits in operands)
            b = [bit._replace(inverted=bit.inverted ^ (node.op is Op.SUBTRACT)) for bit in b]
            start = _first_carry(a, b, node.op is Op.SUBTRACT)
            area += _carry_chain(a[start:], b[start:], start in used, prices)
            operands = [a, b]
            needed.update(a[start:], b[start:])
        elif node.op is Op.LESS:
            area += prices.compare_bit * sum(bool(a.signal or b.signal) for a, b in zip(*operands, strict=True))
        else:
            area += len(used)  # Each bit of a choice is one cell, or one gate.
        read.update((bit.signal, bit.place) for bits in operands for bit in bits)
    return area + prices.inverter * sum(_needs_inverter(bit, needed) for bit in needed)


def _needs_inverter(bit: Bit, needed: set[Bit]) -> bool:
    """An adder can invert a bit of its own result, unless that is wanted both ways."""
    if bit.signal is None or not bit.inverted:
        return False
    return bit.signal.op not in _ADDERS or bit._replace(inverted=False) in needed


def _table_in_gates(node: Node, used: Sequence[int]) -> float:
    assert node.words is not None
    nodes, _ = decision_diagram.census(decision_diagram.columns(node.words, node.width)[list(used)])
    return _GATES_FOR_A_NODE * sum(nodes)


def _table_in_luts(node: Node, used: Sequence[int], prices: Tariff) -> float:
    """Bits of the words that are constant, or equal to another, take no logic.

    Only the tables that saturate a sum on LUT6s pass 64 words. The slice joins their halves without a LUT.
    """
    assert node.words is not None
    size = min(node.args[0].width, MAX_ADDRESS_BITS)
    blocks = np.resize(node.words, max(len(node.words), _TRUTH_BITS)).reshape(-1, _TRUTH_BITS)
    columns = np.vstack([blocks >> place & 1 for place in used])
    truths = set(np.packbits(columns, axis=1, bitorder="little").view("<i8").ravel().tolist()) - {0, -1}
    if prices.mux and size > prices.fan_in:
        return sum(split_area(truth, prices.mux) for truth in truths)
    return len(truths) * prices.table[size]


def _first_carry(a: Sequence[Bit], b: Sequence[Bit], carry: bool) -> int:
    """Under this place the carry is a constant, and the sum is only wiring."""
    for place, pair in enumerate(zip(a, b, strict=True)):
        constants = [bit.inverted for bit in pair if bit.signal is None]
        if len(constants) == 2:
            carry = sum(constants) + carry >= 2
        elif constants != [carry]:
            return place
    return len(a)


def _carry_chain(a: Sequence[Bit], b: Sequence[Bit], is_first_read: bool, prices: Tariff) -> float:
    both = sum(bool(x.signal and y.signal) for x, y in zip(a, b, strict=True))
    # A chain whose first carry is a plain signal takes a cell to bring that in.
    feeds = bool(a) and not (a[0].signal and b[0].signal) and is_first_read
    return both * prices.adder_bit + (len(a) - both) * prices.carry_bit + feeds * prices.carry_in
