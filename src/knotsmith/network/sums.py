"""One neuron's sum, as a tree of adders that synthesis keeps as carry chains."""

import heapq
from collections.abc import Sequence
from functools import reduce
from itertools import count, pairwise
from typing import NamedTuple

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node


class Operand(NamedTuple):
    """`sign * node * 2**place`"""

    node: Node
    place: int
    sign: int = 1


def neuron_sum(operands: Sequence[Operand], bias: int, name: str) -> Node:
    """The operands plus the bias. The adders' names start with `name`."""
    bias += sum(sign * node.low << place for node, place, sign in operands if node.low == node.high)
    varying = [operand for operand in operands if operand.node.low < operand.node.high]
    if not varying:
        return graph.constant(bias)
    if not are_disjoint(varying):
        # The negative operands are summed apart and negated once, where the inverter costs nothing.
        plus, minus = ([operand for operand in varying if operand.sign == sign] for sign in (1, -1))
        varying = [_tree(side, f"{name}_{label}") for side, label in ((plus, "plus"), (minus, "minus")) if side]
        if plus and minus and not bias:
            return _difference(*varying, f"{name}_net")
    # An inverted operand leaves a constant, which joins the bias.
    inversions = [inverted(operand) for operand in varying]
    total = _tree([operand for operand, _ in inversions], f"{name}_net")
    if bias := bias - sum(excess for _, excess in inversions):
        place = (bias & -bias).bit_length() - 1
        total = add(total, Operand(graph.constant(bias >> place), place), f"{name}_biased")
    return graph.shift(total.node, total.place)


def are_disjoint(operands: Sequence[Operand]) -> bool:
    """Whether no two have a bit in the same place, so that their sum is only wiring."""
    ordered = sorted(operands, key=lambda operand: operand.place)
    return all(not a.node.is_signed and a.place + a.node.width <= b.place for a, b in pairwise(ordered))


def inverted(operand: Operand) -> tuple[Operand, int]:
    """A positive operand, and the constant by which it exceeds this one."""
    node, place, sign = operand
    if sign > 0:
        return operand, 0
    if node.is_signed:
        return Operand(graph.invert(node), place), -1 << place
    return Operand(graph.invert_bits(node, node.width), place), (1 << node.width) - 1 << place


def add(a: Operand, b: Operand, name: str) -> Operand:
    """The sum of two operands of one sign. The bits under the higher one's place need no adder."""
    low, high = sorted((a, b), key=lambda operand: operand.place)
    gap = high.place - low.place
    upper = _chain(graph.shift(low.node, -gap), high.node, name)
    return low._replace(node=graph.concatenate(upper, graph.bits(low.node, 0, gap), gap))


def _difference(plus: Operand, minus: Operand, name: str) -> Node:
    place = min(plus.place, minus.place)
    whole, gap = graph.shift(plus.node, plus.place - place), minus.place - place
    upper = _chain(graph.shift(whole, -gap), minus.node, name, subtracts=True)
    return graph.shift(graph.concatenate(upper, graph.bits(whole, 0, gap), gap), place)


def _chain(a: Node, b: Node, name: str, *, subtracts: bool = False) -> Node:
    """One adder, with a spare low bit that never carries.

    Yosys merges an adder that feeds another into a carry-save tree, at two LUTs a bit. The spare bit hides the link
    from it, and is then optimised away.
    """
    if not subtracts and any(node.low == node.high == 0 for node in (a, b)):
        return graph.add(a, b)
    operation = graph.subtract if subtracts else graph.add
    return graph.shift(operation(graph.concatenate(a, graph.constant(1), 1), graph.shift(b, 1)).named(name), -1)


def _tree(operands: Sequence[Operand], name: str) -> Operand:
    """The two smallest go first, which keeps most adders narrow and the tree shallow."""
    order = count()

    def entry(operand: Operand) -> tuple[int, int, int, Operand]:
        return max(operand.node.high, -operand.node.low) << operand.place, operand.place, next(order), operand

    if are_disjoint(operands):
        return reduce(lambda a, b: add(a, b, name), sorted(operands, key=lambda operand: operand.place))
    queue = [entry(operand) for operand in operands]
    heapq.heapify(queue)
    while len(queue) > 1:
        heapq.heappush(queue, entry(add(heapq.heappop(queue)[-1], heapq.heappop(queue)[-1], name)))
    return queue[0][-1]
