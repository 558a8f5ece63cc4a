"""The cells of a finished circuit on an FPGA, counted bit by bit as synthesis will build them.

The search prices a sum before it is lowered, and learns to use whatever those prices miss. This count sees what was
really built, and so it is what must fit the budget.
"""

from collections.abc import Sequence

from knotsmith.area.kernels.structure import split_area
from knotsmith.area.prices import Tariff
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import Bit, Wiring

_ADDERS = (Op.ADD, Op.SUBTRACT)


def count_cells(circuit: Circuit, prices: Tariff) -> float:
    wiring, cells = Wiring(circuit), 0.0
    read = {bit[:2] for output in circuit.outputs for bit in wiring.bits(output, output.width)}
    # The bits that must be there as they are, or inverted: an output or a carry chain cannot invert for itself.
    needed = {bit for output in circuit.outputs for bit in wiring.bits(output, output.width)}
    for node in reversed(wiring.signals):
        used = [place for place in range(node.width) if (node, place) in read]
        if not used or node.op is Op.INPUT:
            continue
        operands = wiring.operands(node)
        if node.op is Op.TABLE:
            cells += _table(node, used, prices)
        elif node.op in _ADDERS:
            a, b = (bits[: used[-1] + 1] for bits in operands)
            b = [bit._replace(inverted=bit.inverted ^ (node.op is Op.SUBTRACT)) for bit in b]
            start = _first_carry(a, b, node.op is Op.SUBTRACT)
            cells += _chain(a[start:], b[start:], start in used, prices)
            operands = [a, b]
            needed.update(a[start:], b[start:])
        else:
            cells += len(used) * prices.clip
        read.update(bit[:2] for bits in operands for bit in bits)
    # An adder can invert a bit of its own result, unless that is wanted both ways.
    inversions = [bit for bit in needed if bit.signal and bit.inverted]
    unpaid = sum(
        bit.signal.op in _ADDERS and bit._replace(inverted=False) not in needed for bit in inversions if bit.signal
    )
    return cells + prices.inverter * (len(inversions) - unpaid)


def _table(node: Node, used: Sequence[int], prices: Tariff) -> float:
    """Bits of the words that are constant, or equal to another, take no logic."""
    assert node.words is not None
    words, size = node.words.tolist(), node.args[0].width
    truths = {sum((words[at % len(words)] >> place & 1) << at for at in range(64)) for place in used} - {0, 2**64 - 1}
    if size <= prices.fan_in:
        return len(truths) * prices.table[size]
    return sum(split_area((truth + 2**63) % 2**64 - 2**63, prices.mux) for truth in truths)


def _first_carry(a: Sequence[Bit], b: Sequence[Bit], carry: bool) -> int:
    """Under this place the carry is a constant, and the sum is only wiring."""
    for place, pair in enumerate(zip(a, b, strict=True)):
        constants = [bit.inverted for bit in pair if bit.signal is None]
        if len(constants) == 2:
            carry = sum(constants) + carry >= 2
        elif constants != [carry]:
            return place
    return len(a)


def _chain(a: Sequence[Bit], b: Sequence[Bit], is_first_read: bool, prices: Tariff) -> float:
    both = sum(bool(x.signal and y.signal) for x, y in zip(a, b, strict=True))
    # A chain whose first carry is a plain signal takes a cell to bring that in.
    feeds = bool(a) and not (a[0].signal and b[0].signal) and is_first_read
    return both * prices.adder_bit + (len(a) - both) * prices.carry_bit + feeds * prices.carry_in
