"""How synthesis is likely to lay a circuit into four-input look-up tables: which bits it keeps, and what it merges."""

from collections import Counter, defaultdict
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import WIRING, Bit, Wiring

LUT_INPUTS = 4
ADDERS = frozenset({Op.ADD, Op.SUBTRACT, Op.ADD_IF})

_BITWISE = frozenset({Op.AND, Op.OR, Op.XOR, Op.SELECT})

Wire = tuple[Node, int]  # a signal, and the place of one of its bits


class Read(NamedTuple):
    """One wire into a piece of logic."""

    signal: Node
    place: int
    lane: int  # the lowest bit of the result that it can change
    steers: bool  # as the condition of a choice does
    inverted: bool  # on its way into a carry chain, which has no inverter of its own


class Packing:
    """Of a circuit without registers."""

    def __init__(self, circuit: Circuit) -> None:
        self.circuit, self.wiring = circuit, Wiring(circuit)
        self.logic = [node for node in self.wiring.signals if node.op is not Op.INPUT]
        ports = (bit for node in circuit.outputs for bit in self.wiring.bits(node, node.width))
        self.outputs: set[Wire] = {(bit.signal, bit.place) for bit in ports if bit.signal}
        self.fanout: Counter[Wire] = Counter(self.outputs)  # the look-up tables and ports that each wire drives
        self.places: dict[Node, list[int]] = {}  # the bits of each result that something reads, from the lowest
        self.reads: dict[Node, list[Read]] = {}
        for node in reversed(self.logic):
            self.places[node] = [place for place in range(node.width) if (node, place) in self.fanout]
            self.reads[node] = self._reads(node) if self.places[node] else []
        self.merged = self._merged()  # logic that shares the look-up tables of its only reader

    def _reads(self, node: Node) -> list[Read]:
        operands, places = self.wiring.operands(node), self.places[node]
        reads: list[Read] = []

        def take(bit: Bit, lane: int = 0, *, loads: int = 1, steers: bool = False, inverted: bool = False) -> None:
            if bit.signal:
                reads.append(Read(bit.signal, bit.place, lane, steers, inverted))
                self.fanout[bit.signal, bit.place] += loads

        if node.op in (Op.SELECT, Op.ADD_IF):
            take(operands.pop(0)[0], places[0], loads=len(places), steers=True)
        if node.op in _BITWISE:
            for bits in operands:
                for lane in places:
                    take(bits[lane], lane)
        elif node.op in ADDERS or node.op is Op.LESS:
            length = len(operands[0]) if node.op is Op.LESS else places[-1] + 1
            # No carry can arise under the lowest place at which both operands have a bit.
            first = max(_lowest_set(bits[:length]) for bits in operands) * (node.op in (Op.ADD, Op.ADD_IF))
            for bits, is_negated in zip(operands, (False, node.op in (Op.SUBTRACT, Op.LESS)), strict=True):
                for lane, bit in enumerate(bits[:length]):
                    take(bit, max(lane, first), inverted=bit.inverted != is_negated)
        else:
            for bits, others in zip(operands, reversed(operands), strict=True):
                loads = len(others) if node.op is Op.MULTIPLY else 1 if node.memory else len(places)
                for bit in bits:
                    take(bit, loads=loads)
        return reads

    def _merged(self) -> set[Node]:
        fenced = {node for node in self.logic if node.kept} | {signal for signal, _ in self.outputs}
        for node in self.circuit.nodes:
            if node.kept and node.op in WIRING:
                fenced.update(bit.signal for bit in self.wiring.source(node) if bit.signal)
        readers: defaultdict[Node, set[Node]] = defaultdict(set)
        for node, reads in self.reads.items():
            for read in reads:
                readers[read.signal].add(node)
        merged: set[Node] = set()
        inputs: dict[Node, dict[int, set[Wire]]] = {}  # for logic that is one look-up table a bit: each one's inputs
        for node in self.logic:
            if not (node.op in _BITWISE or (node.op in ADDERS and node not in fenced)):
                continue
            inputs[node] = self._lanes(node)
            if node.op in ADDERS:
                continue
            data = dict.fromkeys(read.signal for read in self.reads[node] if not read.steers)
            own = [source for source in data if source in inputs and source not in fenced and len(readers[source]) == 1]
            # Both halves of a four-way choice may fit where either alone does not, since they read the same bits.
            for group in [own, *([source] for source in own)] if own else []:
                joined = {
                    lane: {wire for s, place in wires for wire in (inputs[s][place] if s in group else [(s, place)])}
                    for lane, wires in inputs[node].items()
                }
                if all(len(wires) <= LUT_INPUTS for wires in joined.values()):
                    inputs[node] = joined
                    merged.update(group)
                    break
        return merged

    def _lanes(self, node: Node) -> dict[int, set[Wire]]:
        """For each bit of the result, what its look-up table reads. An adder's own bit stands for its carry."""
        operands = self.wiring.operands(node)
        lanes = {}
        for place in self.places[node]:
            bits = (operand[min(place, len(operand) - 1)] for operand in operands)
            lanes[place] = {(bit.signal, bit.place) for bit in bits if bit.signal}
            if node.op in ADDERS:
                lanes[place].add((node, place))
        return lanes


def _lowest_set(bits: list[Bit]) -> int:
    """The lowest place that is not always 0."""
    return next((place for place, bit in enumerate(bits) if bit.signal or bit.inverted), len(bits) - 1)
