"""How synthesis is likely to lay a circuit into look-up tables: which bits it keeps, and what it merges.

With four inputs, as on an iCE40, an adder's look-up table comes after its carry chain and can take in what follows it.
With six, as on a Xilinx FPGA, it comes before the chain, and can take in what makes the adder's second operand.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import WIRING, Bit, Wiring

LUT_INPUTS = 4
ADDERS = frozenset({Op.ADD, Op.SUBTRACT, Op.ADD_IF})

BITWISE = frozenset({Op.AND, Op.OR, Op.XOR, Op.SELECT})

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

    def __init__(self, circuit: Circuit, lut_inputs: int = LUT_INPUTS) -> None:
        self.circuit, self.wiring, self.lut_inputs = circuit, Wiring(circuit), lut_inputs
        self.logic = [node for node in self.wiring.signals if node.op is not Op.INPUT]
        ports = (bit for node in circuit.outputs for bit in self.wiring.bits(node, node.width))
        self.outputs: set[Wire] = {(bit.signal, bit.place) for bit in ports if bit.signal}
        self.fanout: Counter[Wire] = Counter(self.outputs)  # the look-up tables and ports that each wire drives
        self.places: dict[Node, list[int]] = {}  # the bits of each result that something reads, from the lowest
        self.reads: dict[Node, list[Read]] = {}
        for node in reversed(self.logic):
            self.places[node] = [place for place in range(node.width) if (node, place) in self.fanout]
            self.reads[node] = self._reads(node) if self.places[node] else []
        self.merged = self._merged()  # logic that shares the look-up tables of its readers

    def _reads(self, node: Node) -> list[Read]:
        operands, places = self.wiring.operands(node), self.places[node]
        reads: list[Read] = []

        def take(bit: Bit, lane: int = 0, *, loads: int = 1, steers: bool = False, inverted: bool = False) -> None:
            if bit.signal:
                reads.append(Read(bit.signal, bit.place, lane, steers, inverted))
                self.fanout[bit.signal, bit.place] += loads

        if node.op in (Op.SELECT, Op.ADD_IF):
            take(operands.pop(0)[0], places[0], loads=len(places), steers=True)
        if node.op in BITWISE:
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
        # For logic that is one look-up table a bit: each one's inputs.
        inputs = {node: self._lanes(node) for node in self.logic if node.op in BITWISE | ADDERS}
        before_chain = self.lut_inputs > LUT_INPUTS

        def has_to_itself(reader: Node, source: Node) -> bool:
            """An adder's carry out may go elsewhere, since it needs no look-up table."""
            others = (
                read for other in readers[source] - {reader} for read in self.reads[other] if read.signal is source
            )
            return all(source.op in ADDERS and read.place == source.width - 1 for read in others)

        def may_merge(source: Node, reader: Node) -> bool:
            if source in fenced or source not in inputs or reader not in inputs:
                return False
            if reader.op in ADDERS:
                *others, _ = self.wiring.operands(reader)
                return before_chain and source.op in BITWISE and all(bit.signal is not source for bit in others[-1])
            return source.op in BITWISE or not before_chain

        def merges(group: list[Node], into: Collection[Node]) -> bool:
            joined = {
                reader: {
                    lane: {wire for s, place in wires for wire in (inputs[s][place] if s in group else [(s, place)])}
                    for lane, wires in inputs[reader].items()
                }
                for reader in into
            }
            if fits := all(len(wires) <= self.lut_inputs for lanes in joined.values() for wires in lanes.values()):
                inputs.update(joined)
                merged.update(group)
            return fits

        for node in inputs:
            data = dict.fromkeys(read.signal for read in self.reads[node] if not read.steers)
            own = [source for source in data if has_to_itself(node, source) and may_merge(source, node)]
            # Both halves of a four-way choice may fit where either alone does not, since they read the same bits.
            for group in [own, *([source] for source in own)] if own else []:
                if merges(group, [node]):
                    break
        if before_chain:  # where there is often room to repeat a gate in each look-up table that reads it
            holders: defaultdict[Node, set[Node]] = defaultdict(set)
            for node in (node for node in self.logic if node not in merged):
                wires = set().union(*inputs[node].values()) if node in inputs else self.reads[node]
                for wire in wires:
                    holders[wire[0]].add(node)
            for node in reversed(inputs):
                is_free = holders[node] and node not in merged and all(may_merge(node, each) for each in holders[node])
                if is_free and merges([node], holders[node]):
                    for source, _ in set().union(*inputs[node].values()):
                        holders[source] = holders[source] - {node} | holders[node]
        return merged

    def chain_start(self, node: Node) -> int:
        """An adder's lowest place that needs logic. Under it, one operand is 0 and the other passes through."""
        operands = self.wiring.operands(node)[-2:]
        return max(map(_lowest_set, operands[node.op is Op.SUBTRACT :]))

    def _lanes(self, node: Node) -> dict[int, set[Wire]]:
        """For each bit of the result, what its look-up table reads. An adder's own bit stands for its carry."""
        operands, places, lanes = self.wiring.operands(node), self.places[node], {}
        before_chain = node.op in ADDERS and self.lut_inputs > LUT_INPUTS
        for place in range(max(places, default=-1) + 1) if before_chain else places:
            bits = (operand[min(place, len(operand) - 1)] for operand in operands)
            lanes[place] = {(bit.signal, bit.place) for bit in bits if bit.signal}
            if node.op in ADDERS and not before_chain:
                lanes[place].add((node, place))
        return lanes


def adds_constant(node: Node) -> bool:
    return node.op in ADDERS and any(arg.op is Op.CONSTANT for arg in node.args)


def _lowest_set(bits: list[Bit]) -> int:
    """The lowest place that is not always 0."""
    return next((place for place, bit in enumerate(bits) if bit.signal or bit.inverted), len(bits) - 1)
