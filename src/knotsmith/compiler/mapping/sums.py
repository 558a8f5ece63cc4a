"""Rebuilding each run of additions, with exactly the same value, in the order and form that suit an FPGA.

For area the narrowest terms go first, and for speed the earliest, which makes a tree. Full adders, which have no carry
chain, first make two terms of three where that saves the tree a level.

A one-bit term, or flag, enters through the adders' carry inputs if their weights add up to its own: for example, two
inputs worth 1/2 each.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.packing import BITWISE, is_before_chain
from knotsmith.circuit.wiring import WIRING
from knotsmith.compiler.mapping.levels import ADDER_LEVELS, arrival
from knotsmith.core.errors import InfeasibleError

_WORTH_FULL_ADDERS = 0.2  # levels that they must save, since they take twice the LUTs of an adder


class PlacedTerm(NamedTuple):
    """`value * 2**place`. The whole sum is rounded down to a whole number."""

    value: Node
    place: int

    @property
    def top(self) -> int:
        return self.place + self.value.width


class _Joined(NamedTuple):
    total: Node
    levels: float  # on the longest path to it
    carry_places: dict[int, int]  # by the number of each adder that has a carry input, the place of that input


def with_sums_rebuilt(circuit: Circuit, lut_inputs: int, *, for_speed: bool) -> Circuit:
    try:
        return _Rebuilder(circuit, is_before_chain(lut_inputs), for_speed).rebuilt()
    except InfeasibleError:  # The new order needs wider integers than the evaluator has.
        return circuit


class _Rebuilder:
    def __init__(self, circuit: Circuit, before_chain: bool, for_speed: bool) -> None:
        self.circuit, self.before_chain, self.for_speed = circuit, before_chain, for_speed
        self.uses = Counter([*circuit.outputs, *(arg for node in circuit.nodes for arg in node.args)])
        self.times: dict[Node, float] = {}  # what `arrival` remembers
        self.new: dict[Node, Node] = {}

    def rebuilt(self) -> Circuit:
        return replace(self.circuit, outputs=tuple(map(self.node, self.circuit.outputs)))

    def node(self, old: Node) -> Node:
        """Its counterpart in the new circuit."""
        if old.op is Op.INPUT:
            return old
        if old not in self.new:
            if len(terms := self.terms(old)) > 1:
                total = self.best_total([PlacedTerm(self.node(value), place) for value, place in terms], _label(old))
                self.new[old] = graph.within(total, old.low, old.high).named(old.name, old.note)
            else:
                self.new[old] = replace(old, args=tuple(map(self.node, old.args)))
        return self.new[old]

    def terms(self, node: Node) -> list[PlacedTerm]:
        """Those whose sum, rounded down, is the node. It is its own only term if it is no sum."""
        whole = [PlacedTerm(node, 0)]
        if node.op is Op.SHIFT:
            inner = self.inner(node.args[0])
            is_exact = node.amount < 0 or not _is_rounded(inner)
            return _moved(inner, node.amount) if is_exact and (len(inner) > 1 or node.amount > 0) else whole
        if node.op is Op.ADD and not any(arg.op is Op.CONSTANT for arg in node.args):
            first, second = map(self.inner, node.args)
        elif node.op is Op.ADD_IF and (self.for_speed or self.before_chain):
            condition, a, b = node.args
            first, second = self.inner(a), [PlacedTerm(graph.select(condition, b, graph.constant(0)).named("gated"), 0)]
            return first + second
        elif parts := _added_above(node):
            a, b = parts
            first, second = self.inner(a, uses=2), self.inner(b)  # a is read in two slices
            return first + _moved([PlacedTerm(b, 0)] if _is_rounded(second) else second, node.size)
        else:
            return whole
        # Two sums that each round down cannot be rounded together.
        return first + ([PlacedTerm(node.args[1], 0)] if _is_rounded(first) and _is_rounded(second) else second)

    def inner(self, node: Node, uses: int = 1) -> list[PlacedTerm]:
        """The terms of an operand, which the sum reads `uses` times. It stays whole if anything else reads it."""
        return self.terms(node) if self.uses[node] <= uses else [PlacedTerm(node, 0)]

    def best_total(self, terms: list[PlacedTerm], label: str) -> Node:
        best, rows = self.total(terms, label), 0
        while self.for_speed and (fewer := self.compressed(terms, f"{label}_saved{rows + 1}")):
            terms, rows = fewer, rows + 1
            if (other := self.total(terms, label)).levels < best.levels - _WORTH_FULL_ADDERS:
                best = other
        return best.total

    def compressed(self, terms: list[PlacedTerm], name: str) -> list[PlacedTerm] | None:
        """With a row of full adders on three of the terms: narrow ones, unless they come late."""
        times = {term: arrival(term.value, self.times) for term in terms}
        plain = [term for term in terms if not (_is_flag(term) or self.is_gated(term.value))]
        if len(plain) < 3:
            return None
        ready = sorted(times[term] for term in plain)[2]
        three = sorted((term for term in plain if times[term] < ready + 1), key=lambda term: term.value.width)[:3]
        lowest, second, _ = sorted(term.place for term in three)
        a, b, c = (graph.shift(value, place - lowest) for value, place in three)
        parity = graph.bitwise(Op.XOR, graph.bitwise(Op.XOR, a, b), c)
        either, both = graph.bitwise(Op.OR, a, b), graph.bitwise(Op.AND, a, b)
        majority = graph.bitwise(Op.OR, both, graph.bitwise(Op.AND, either, c))
        sums = parity.named(name, "with the carries, the sum of three terms")
        carries = graph.shift(majority.named(f"{name}_carries"), lowest - second)
        self.times[sums] = self.times[carries] = 1 + max(times[term] for term in three)
        others = list(terms)
        for term in three:
            others.remove(term)
        return [*others, PlacedTerm(sums, lowest), PlacedTerm(carries, second + 1)]

    def total(self, terms: list[PlacedTerm], label: str) -> _Joined:
        flag = next(filter(_is_flag, terms), None)
        others = [term for term in terms if term is not flag]
        if flag and len(others) > 1:
            # A sum without the flag shows the adders. The flag then goes into those whose weights add up to its own.
            left, carries, offered = 2.0**flag.place, {}, self.joined(others, label, {}).carry_places
            for number, place in sorted(offered.items(), key=lambda item: -item[1]):
                if 2.0**place <= left:
                    left, carries[number] = left - 2.0**place, flag.value
            if not left:
                total = self.joined(others, label, carries)
                places = total.carry_places
                # A carry can widen a sum, which can reorder the adders after it and so change their places.
                if sum(2.0 ** places[number] for number in carries if number in places) == 2.0**flag.place:
                    return total
        return self.joined(terms, label, {})

    def joined(self, terms: list[PlacedTerm], label: str, carries: dict[int, Node]) -> _Joined:
        """Add the terms two at a time. `carries` has the carry input of any adder, by its number from 1."""
        places: dict[int, int] = {}
        pending = [(arrival(term.value, self.times), term) for term in terms]
        for number in range(1, len(terms)):
            pending.sort(key=lambda entry: (entry[0] * self.for_speed, entry[1].top))
            (early, a), (late, b), *pending = pending
            a, b = sorted((a, b), key=lambda term: (term.place, self.is_gated(term.value)))
            # Bits under every other term's, and under the point, cannot change the result.
            floor = max(min(0, b.place, *(term.place for _, term in pending)), a.place)
            low, gap = graph.shift(a.value, a.place - floor), b.place - floor
            name = f"{label}_sum{number}" if pending else label
            if self.is_gated(b.value):
                condition, addend, _ = b.value.args
                upper = graph.add_if(condition, graph.shift(low, -gap), addend).named(name, b.value.note)
            else:
                upper, places[number] = self.adder(graph.shift(low, -gap), b.value, carries.get(number), name), b.place
            total = PlacedTerm(graph.concatenate(upper, graph.bits(low, 0, gap), gap), floor)
            pending.append((max(early, late) + ADDER_LEVELS, total))
        ((levels, whole),) = pending
        return _Joined(graph.shift(whole.value, whole.place), levels, places)

    def is_gated(self, node: Node) -> bool:
        """Whether a term is a value or 0, and the choice can share the LUTs that come after an adder's chain."""
        return not self.before_chain and node.op is Op.SELECT and node.args[2].low == node.args[2].high == 0

    def adder(self, a: Node, b: Node, carry: Node | None, name: str) -> Node:
        """`a + b + carry`. The graph has no carry input, so an extra lowest place makes one."""
        one = graph.constant(1)
        if self.before_chain and any(map(_is_gate, (a, b))):
            # Yosys may swap the operands of a sum, but not of a difference, whose second shares the adder's LUTs.
            a, b = sorted((a, b), key=lambda operand: (_is_gate(operand), operand.width))
            lower = graph.concatenate(a, carry or graph.constant(0), 1)
            total = graph.subtract(lower, graph.concatenate(graph.invert(b), one, 1))
            return graph.shift(total.named(name, "a + b, as a - ~b - 1"), -1)
        if carry:
            total = graph.add(graph.concatenate(a, one, 1), graph.concatenate(b, carry, 1))
            return graph.shift(total.named(name, "its lowest place only feeds the carry in"), -1)
        return graph.add(a, b).named(name)


def _behind_wiring(node: Node) -> Node:
    while node.op in WIRING and node.args:
        node = node.args[0]
    return node


def _label(node: Node) -> str:
    """A name for the adders that make a node."""
    return _behind_wiring(node).name or "total"


def _is_gate(node: Node) -> bool:
    return _behind_wiring(node).op in BITWISE


def _is_flag(term: PlacedTerm) -> bool:
    return (term.value.low, term.value.high) == (0, 1)


def _is_rounded(terms: list[PlacedTerm]) -> bool:
    return any(term.place < 0 for term in terms)


def _moved(terms: list[PlacedTerm], places: int) -> list[PlacedTerm]:
    return [PlacedTerm(value, place + places) for value, place in terms]


def _added_above(node: Node) -> tuple[Node, Node] | None:
    """If the node is `a + b * 2**size`, built with no adder under that place: a and b."""
    if node.op is not Op.CONCATENATE or node.args[0].op is not Op.ADD:
        return None
    (upper, b), lower = node.args[0].args, node.args[1]
    if upper.op is not Op.SHIFT or upper.amount != -node.size or lower.op is not Op.SLICE:
        return None
    is_low_part = lower.args[0] is upper.args[0] and (lower.amount, lower.size, lower.signed) == (0, node.size, False)
    return (upper.args[0], b) if is_low_part else None
