"""Comparing a long number with a small constant, without the carry chain and the LUT a bit that synthesis spends."""

from dataclasses import replace

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op

_SHORT = 4  # bits, up to which synthesis makes a comparison with a constant one LUT


def with_comparisons_split(circuit: Circuit) -> Circuit:
    """The same function. The high bits of each such number are only tested for being all equal."""

    def rule(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op is Op.LESS and args[1].op is Op.CONSTANT and not node.kept:
            value, limit = args[0], args[1].low
            if value.width > _SHORT and abs(limit) < 1 << _SHORT:
                return _under(value, limit).named(node.name, node.note)
        return node if node.op is Op.INPUT else replace(node, args=args)

    return circuit.rewritten(rule)


def _under(value: Node, limit: int) -> Node:
    """`value < limit`"""
    is_negative = graph.bits(value, value.width - 1) if value.is_signed else graph.constant(0)
    if not limit:
        return is_negative
    size = (abs(limit) - 1).bit_length()
    # The limit lies in, or just past, the block of 2**size codes that starts or ends at 0. Elsewhere the sign decides.
    block = -(limit < 0)
    in_block = graph.equal(graph.shift(value, -size), graph.constant(block))
    return graph.select(
        in_block, graph.less(graph.bits(value, 0, size), graph.constant(limit - (block << size))), is_negative
    )
