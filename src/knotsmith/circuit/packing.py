"""How synthesis is likely to lay a circuit into look-up tables: which bits it keeps, and what it merges.

With four inputs, as on an iCE40, an adder's look-up table comes after its carry chain and can take in what follows it.
With six, as on a Xilinx FPGA, it comes before the chain, and can take in what makes the adder's second operand.

| term | meaning |
|---|---|
| signal | a node that is not mere wiring: an input, or a piece of logic |
| place | the number of one of a signal's bits, from the lowest |
| lane | the bits of a node's operands at one place, with the look-up table that reads them |
| fenced | kept apart from its readers, so that synthesis cannot merge it into them |
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.wiring import WIRING, Bit, Wiring

LUT_INPUTS = 4  # of an iCE40, which is the default
SUMS = frozenset({Op.ADD, Op.SUBTRACT})
ADDERS = SUMS | {Op.ADD_IF}
BITWISE = frozenset({Op.AND, Op.OR, Op.XOR, Op.SELECT})

Wire = tuple[Node, int]  # a signal, and the place of one of its bits


class Read(NamedTuple):
    """One wire into a piece of logic."""

    signal: Node
    place: int
    lane: int  # the lowest bit of the result that it can change
    steers: bool  # as the condition of a choice does
    inverted: bool  # on its way into a carry chain, which has no inverter of its own

    @property
    def wire(self) -> Wire:
        return self.signal, self.place


class Packing:
    """What each piece of logic reads and shares, in a circuit without registers."""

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
        self.merged = _Merger(self).merged()  # logic that shares the look-up tables of its readers

    def _reads(self, node: Node) -> list[Read]:
        """The wires into a node, which it adds to `fanout`. All its own readers must have been counted."""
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

    def chain_start(self, node: Node) -> int:
        """An adder's lowest place that needs logic. Under it, one operand is 0 and the other passes through."""
        a, b = self.wiring.operands(node)[-2:]
        return _lowest_set(b) if node.op is Op.SUBTRACT else max(_lowest_set(a), _lowest_set(b))


class _Merger:
    """Finds the gates and adders that fit into the look-up tables of what reads them."""

    def __init__(self, packing: Packing) -> None:
        self._packing, self._before_chain = packing, is_before_chain(packing.lut_inputs)
        self._fenced = {node for node in packing.logic if node.kept} | {signal for signal, _ in packing.outputs}
        for node in packing.circuit.nodes:
            if node.kept and node.op in WIRING:
                self._fenced.update(bit.signal for bit in packing.wiring.source(node) if bit.signal)
        self._readers: defaultdict[Node, set[Node]] = defaultdict(set)
        for node, reads in packing.reads.items():
            for read in reads:
                self._readers[read.signal].add(node)
        # For logic that is one look-up table a bit: each one's inputs, with those of whatever it has taken in.
        self._inputs = {node: self._lanes(node) for node in packing.logic if node.op in BITWISE | ADDERS}
        self._merged: set[Node] = set()

    def merged(self) -> set[Node]:
        self._merge_into_only_readers()
        if self._before_chain:  # Six inputs often leave room to repeat a gate in each look-up table that reads it.
            self._merge_into_all_readers()
        return self._merged

    def _merge_into_only_readers(self) -> None:
        for node in self._inputs:
            data = dict.fromkeys(read.signal for read in self._packing.reads[node] if not read.steers)
            own = [source for source in data if self._is_only_reader(node, source) and self._may_merge(source, node)]
            # Both halves of a four-way choice may fit where either alone does not, since they read the same bits.
            for group in [own, *([source] for source in own)] if own else []:
                if self._try_merging(group, [node]):
                    break

    def _merge_into_all_readers(self) -> None:
        inputs, merged = self._inputs, self._merged
        holders: defaultdict[Node, set[Node]] = defaultdict(set)  # the logic whose look-up tables now read each signal
        for node in (node for node in self._packing.logic if node not in merged):
            for wire in set().union(*inputs[node].values()) if node in inputs else self._packing.reads[node]:
                holders[wire[0]].add(node)
        for node in reversed(inputs):
            into = holders[node]
            may_merge = into and node not in merged and all(self._may_merge(node, holder) for holder in into)
            if may_merge and self._try_merging([node], into):
                for source, _ in set().union(*inputs[node].values()):
                    holders[source] = holders[source] - {node} | into

    def _is_only_reader(self, reader: Node, source: Node) -> bool:
        """An adder's carry out may go elsewhere, since it needs no look-up table."""
        reads = self._packing.reads
        others = (read for other in self._readers[source] - {reader} for read in reads[other] if read.signal is source)
        return all(source.op in ADDERS and read.place == source.width - 1 for read in others)

    def _may_merge(self, source: Node, reader: Node) -> bool:
        if source in self._fenced or source not in self._inputs or reader not in self._inputs:
            return False
        if reader.op in ADDERS:
            # The first operand goes to the carry chain as well, so it must exist as a wire.
            first = self._packing.wiring.operands(reader)[-2]
            return self._before_chain and source.op in BITWISE and all(bit.signal is not source for bit in first)
        return source.op in BITWISE or not self._before_chain

    def _try_merging(self, group: list[Node], into: Collection[Node]) -> bool:
        """Merge the group into these readers, if every one of their look-up tables then has enough inputs."""
        inputs = self._inputs
        joined = {
            reader: {
                lane: {wire for s, place in wires for wire in (inputs[s][place] if s in group else [(s, place)])}
                for lane, wires in inputs[reader].items()
            }
            for reader in into
        }
        if fits := all(len(wires) <= self._packing.lut_inputs for lanes in joined.values() for wires in lanes.values()):
            inputs.update(joined)
            self._merged.update(group)
        return fits

    def _lanes(self, node: Node) -> dict[int, set[Wire]]:
        """For each bit of the result, what its look-up table reads. An adder's own bit stands for its carry."""
        operands, places, lanes = self._packing.wiring.operands(node), self._packing.places[node], {}
        feeds_chain = node.op in ADDERS and self._before_chain  # Then even an unread bit has a look-up table.
        for place in range(max(places, default=-1) + 1) if feeds_chain else places:
            lanes[place] = {(bit.signal, bit.place) for bit in lane_at(operands, place) if bit.signal}
            if node.op in ADDERS and not feeds_chain:
                lanes[place].add((node, place))
        return lanes


def is_before_chain(lut_inputs: int) -> bool:
    """Whether an adder's look-up tables come before its carry chain, on an FPGA with this many inputs to each."""
    return lut_inputs > LUT_INPUTS


def lane_at(operands: list[list[Bit]], place: int) -> tuple[Bit, ...]:
    """Each operand's bit at one place. A condition's one bit serves every place."""
    return tuple(bits[min(place, len(bits) - 1)] for bits in operands)


def adds_constant(node: Node) -> bool:
    return node.op in ADDERS and any(arg.op is Op.CONSTANT for arg in node.args)


def _lowest_set(bits: list[Bit]) -> int:
    """The lowest place that is not always 0."""
    return next((place for place, bit in enumerate(bits) if bit.signal or bit.inverted), len(bits) - 1)
