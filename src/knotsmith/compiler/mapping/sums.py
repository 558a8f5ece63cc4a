"""Rebuilding each run of additions, with exactly the same value, in the order and form that suit an FPGA.

For area the narrowest terms go first, and for speed the earliest, which makes a tree. A one-bit term, or flag, enters
through the adders' carry inputs if their weights add up to its own: for example, two inputs worth 1/2 each.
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


class Summand(NamedTuple):
    """`value * 2**place`. The whole sum is rounded down to a whole number."""

    value: Node
    place: int

    @property
    def top(self) -> int:
        return self.place + self.value.width


class _Joined(NamedTuple):
    total: Node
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
                total = self.total([Summand(self.node(value), place) for value, place in terms], _label(old))
                self.new[old] = graph.within(total, old.low, old.high).named(old.name, old.note)
            else:
                self.new[old] = replace(old, args=tuple(map(self.node, old.args)))
        return self.new[old]

    def terms(self, node: Node) -> list[Summand]:
        """Those whose sum, rounded down, is the node. It is its own only term if it is no sum."""
        whole = [Summand(node, 0)]
        if node.op is Op.SHIFT:
            inner = self.inner(node.args[0])
            is_exact = node.amount < 0 or not _is_rounded(inner)
            return _moved(inner, node.amount) if is_exact and (len(inner) > 1 or node.amount > 0) else whole
        if node.op is Op.ADD and not any(arg.op is Op.CONSTANT for arg in node.args):
            first, second = map(self.inner, node.args)
        elif node.op is Op.ADD_IF and (self.for_speed or self.before_chain):
            condition, a, b = node.args
            first, second = self.inner(a), [Summand(graph.select(condition, b, graph.constant(0)).named("gated"), 0)]
            return first + second
        elif parts := _added_above(node):
            a, b = parts
            first, second = self.inner(a, uses=2), self.inner(b)  # a is read in two slices
            return first + _moved([Summand(b, 0)] if _is_rounded(second) else second, node.size)
        else:
            return whole
        # Two sums that each round down cannot be rounded together.
        return first + ([Summand(node.args[1], 0)] if _is_rounded(first) and _is_rounded(second) else second)

    def inner(self, node: Node, uses: int = 1) -> list[Summand]:
        """The terms of an operand, which the sum reads `uses` times. It stays whole if anything else reads it."""
        return self.terms(node) if self.uses[node] <= uses else [Summand(node, 0)]

    def total(self, terms: list[Summand], label: str) -> Node:
        flag = next((term for term in terms if (term.value.low, term.value.high) == (0, 1)), None)
        others = [term for term in terms if term is not flag]
        if flag and len(others) > 1:
            # A sum without the flag shows the adders. The flag then goes into those whose weights add up to its own.
            left, carries, offered = 2.0**flag.place, {}, self.joined(others, label, {}).carry_places
            for number, place in sorted(offered.items(), key=lambda item: -item[1]):
                if 2.0**place <= left:
                    left, carries[number] = left - 2.0**place, flag.value
            if not left:
                total, places = self.joined(others, label, carries)
                # A carry can widen a sum, which can reorder the adders after it and so change their places.
                if sum(2.0 ** places[number] for number in carries if number in places) == 2.0**flag.place:
                    return total
        return self.joined(terms, label, {}).total

    def joined(self, terms: list[Summand], label: str, carries: dict[int, Node]) -> _Joined:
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
            total = Summand(graph.concatenate(upper, graph.bits(low, 0, gap), gap), floor)
            pending.append((max(early, late) + ADDER_LEVELS, total))
        ((_, whole),) = pending
        return _Joined(graph.shift(whole.value, whole.place), places)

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


def _is_rounded(terms: list[Summand]) -> bool:
    return any(term.place < 0 for term in terms)


def _moved(terms: list[Summand], places: int) -> list[Summand]:
    return [Summand(value, place + places) for value, place in terms]


def _added_above(node: Node) -> tuple[Node, Node] | None:
    """If the node is `a + b * 2**size`, built with no adder under that place: a and b."""
    if node.op is not Op.CONCATENATE or node.args[0].op is not Op.ADD:
        return None
    (upper, b), lower = node.args[0].args, node.args[1]
    if upper.op is not Op.SHIFT or upper.amount != -node.size or lower.op is not Op.SLICE:
        return None
    is_low_part = lower.args[0] is upper.args[0] and (lower.amount, lower.size, lower.signed) == (0, node.size, False)
    return (upper.args[0], b) if is_low_part else None
