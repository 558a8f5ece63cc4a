"""One neuron's sum, as a tree of adders that synthesis keeps as carry chains."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.network.adder_plan import CARRY_ONE, NO_CARRY, plan_with_bias


class Summand(NamedTuple):
    """`sign * node * 2**place`"""

    node: Node
    place: int
    sign: int = 1


def neuron_sum(operands: Sequence[Summand], bias: int, name: str) -> Node:
    """The operands plus the bias. The adders' names start with `name`."""
    bias += sum(sign * node.low << place for node, place, sign in operands if node.low == node.high)
    varying = [operand for operand in operands if operand.node.low < operand.node.high]
    if not varying:
        return graph.constant(bias)
    plus, minus = ([operand for operand in varying if operand.sign == sign] for sign in (1, -1))
    # The negative operands are summed apart and negated once, where the inverter costs nothing.
    negative = _tree(minus, 0, f"{name}_minus")[0] if minus else None
    if plus:
        positive, rest = _tree(plus, bias, f"{name}_plus")
        if negative and not rest and not are_disjoint(varying):
            return _difference(positive, negative, f"{name}_net")
        total, bias = positive, rest
    if negative:
        # An inverted operand leaves a constant, which joins the bias.
        inversion, excess = inverted(negative)
        total, bias = add(total, inversion, f"{name}_net") if plus else inversion, bias - excess
    if bias:
        place = graph.trailing_zeros(bias)
        total = add(total, Summand(graph.constant(bias >> place), place), f"{name}_biased")
    return graph.shift(total.node, total.place)


def are_disjoint(operands: Sequence[Summand]) -> bool:
    """Whether no two have a bit in the same place, so that their sum is only wiring."""
    ordered = sorted(operands, key=lambda operand: operand.place)
    return all(not a.node.is_signed and a.place + a.node.width <= b.place for a, b in pairwise(ordered))


def inverted(operand: Summand) -> tuple[Summand, int]:
    """A positive operand, and the constant by which it exceeds this one."""
    node, place, sign = operand
    if sign > 0:
        return operand, 0
    if node.is_signed:
        return Summand(graph.invert(node), place), -1 << place
    return Summand(graph.invert_bits(node, node.width), place), (1 << node.width) - 1 << place


def add(a: Summand, b: Summand, name: str, carry: Node | None = None) -> Summand:
    """The sum of two operands of one sign, and of one more bit at the higher one's place. Lower bits need no adder."""
    low, high = sorted((a, b), key=lambda operand: operand.place)
    gap = high.place - low.place
    upper = _chain(graph.shift(low.node, -gap), high.node, name, carry=carry)
    return low._replace(node=graph.concatenate(upper, graph.bits(low.node, 0, gap), gap))


def _difference(plus: Summand, minus: Summand, name: str) -> Node:
    place = min(plus.place, minus.place)
    whole, gap = graph.shift(plus.node, plus.place - place), minus.place - place
    upper = _chain(graph.shift(whole, -gap), minus.node, name, subtracts=True)
    return graph.shift(graph.concatenate(upper, graph.bits(whole, 0, gap), gap), place)


def _chain(a: Node, b: Node, name: str, *, subtracts: bool = False, carry: Node | None = None) -> Node:
    """One adder, with a spare low bit that carries only if there is a `carry` to bring in.

    Yosys merges an adder that feeds another into a carry-save tree, at two LUTs a bit. The spare bit hides the link
    from it, and is optimised away if it never carries.
    """
    if not (subtracts or carry) and any(node.low == node.high == 0 for node in (a, b)):
        return graph.add(a, b)
    operation = graph.subtract if subtracts else graph.add
    spared = graph.concatenate(a, graph.constant(1), 1), graph.concatenate(b, carry or graph.constant(0), 1)
    return graph.shift(operation(*spared).named(name), -1)


def _tree(operands: Sequence[Summand], bias: int, name: str) -> tuple[Summand, int]:
    """Their sum with what it can take of the bias for nothing, and the rest of the bias."""
    if are_disjoint(operands):
        return reduce(lambda a, b: add(a, b, name), sorted(operands, key=lambda operand: operand.place)), bias
    # To the plan, an operand with a sign must not look like a single bit.
    widths = [operand.node.width + operand.node.is_signed for operand in operands]
    adders, rest = plan_with_bias(widths, [operand.place for operand in operands], bias)
    made, constants = list(operands), {NO_CARRY: None, CARRY_ONE: graph.constant(1)}
    for a, b, carry in adders:
        made.append(add(made[a], made[b], name, constants[carry] if carry in constants else made[carry].node))
    return made[-1], rest
