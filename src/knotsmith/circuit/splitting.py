"""Slow pieces of logic as several quicker ones, between which registers can go. The function stays exactly the same."""

from collections.abc import Callable
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.packing import ADDERS
from knotsmith.circuit.timing import suits_block_ram
from knotsmith.core.arrays import Ints
from knotsmith.core.format import MAX_BITS


class Grain(NamedTuple):
    """The largest pieces that are left whole. No multiplier is."""

    chain_bits: int  # of an adder or a comparison
    address_bits: int  # of a table


# From coarse to fine. At each, the slowest adder takes about as long as the slowest table.
GRAINS = (Grain(MAX_BITS, 10), Grain(36, 8), Grain(26, 7), Grain(18, 6), Grain(12, 5), Grain(8, 4))

_MAX_ADDRESS_BITS = 14  # a larger table fills an FPGA as logic, and would split into thousands of pieces


def split(circuit: Circuit, grain: Grain, *, hard_blocks: bool = False) -> Circuit:
    """The circuit itself if nothing is too large. Memories stay whole, as does whatever goes into a hard block."""

    def is_slow_block(node: Node) -> bool:
        if node.op is Op.MULTIPLY:
            return not hard_blocks and sum(arg.width for arg in node.args) < MAX_BITS
        is_logic = node.op is Op.TABLE and not node.memory and not (hard_blocks and suits_block_ram(node))
        return is_logic and grain.address_bits < node.args[0].width <= _MAX_ADDRESS_BITS

    def is_long_chain(node: Node) -> bool:
        if node.op in (Op.LESS, Op.EQUAL):
            return grain.chain_bits < max(arg.width for arg in node.args) < MAX_BITS - 1
        return node.op in ADDERS and node.width > grain.chain_bits

    # Blocks go first, since a multiplier's pieces are adders.
    circuit = _replaced(circuit, is_slow_block, lambda node: _block(node, grain.address_bits))
    return _replaced(circuit, is_long_chain, lambda node: _chain(node, grain.chain_bits))


def _replaced(circuit: Circuit, is_chosen: Callable[[Node], bool], pieces: Callable[[Node], Node]) -> Circuit:
    """`pieces` need only be right in the node's own bits. A wire then gives them its range and its name."""

    def rule(node: Node, args: tuple[Node, ...]) -> Node:
        copy = replace(node, args=args)
        if not is_chosen(node):
            return copy
        wire = Node(Op.SLICE, (pieces(copy),), node.low, node.high, size=node.width, signed=node.is_signed)
        return replace(wire, name=node.name, note=node.note, block=node.block, kept=node.kept)

    return circuit.rewritten(rule) if any(map(is_chosen, circuit.nodes)) else circuit


def _block(node: Node, address_bits: int) -> Node:
    if node.words is None:
        return _product(*sorted(node.args, key=lambda arg: (arg.op is Op.CONSTANT, -arg.width)))
    return _table(node.args[0], np.clip(node.words, node.low, node.high), address_bits, node.name)


def _product(factor: Node, multiplier: Node) -> Node:
    """A tree of adders over a row for each of the multiplier's bits."""
    if multiplier.width == 1:
        row = graph.select(graph.bits(multiplier, 0), factor, graph.constant(0))
        return graph.subtract(graph.constant(0), row) if multiplier.is_signed else row
    half = (multiplier.width + 1) // 2
    low, high = _product(factor, graph.bits(multiplier, 0, half)), graph.shift(multiplier, -half)
    if high.width == 1 and high.is_signed:
        above = graph.subtract(graph.shift(low, -half), _product(factor, graph.bits(high, 0)))
    else:
        above = graph.add(graph.shift(low, -half), _product(factor, high))
    return graph.concatenate(above, graph.bits(low, 0, half), half)


def _table(address: Node, words: Ints, address_bits: int, name: str) -> Node:
    """Tables of the low address bits, under a tree of choices by the high ones. Equal parts exist once."""
    low_address, made = graph.bits(address, 0, address_bits), {}

    def part(words: Ints) -> Node:
        if (key := words.tobytes()) not in made:
            made[key] = new_part(words)
        return made[key]

    def new_part(words: Ints) -> Node:
        least, most, half = int(words.min()), int(words.max()), len(words) // 2
        if least == most:
            return graph.constant(least)
        varying = (least ^ most).bit_length()
        if least ^ most > 0 and least >> varying:  # Neighbouring words often agree in their high bits.
            return graph.concatenate(graph.constant(least >> varying), part(words & (1 << varying) - 1), varying)
        if len(words) == 1 << address_bits:
            return graph.table(low_address, words).named(name and f"{name}_part")
        first, second = part(words[:half]), part(words[half:])
        return first if first is second else graph.select(graph.bits(address, half.bit_length() - 1), second, first)

    return part(words)


def _chain(node: Node, chain_bits: int) -> Node:
    a, b = node.args[-2:]
    if node.op in ADDERS:
        return _sum(node, chain_bits)
    difference = graph.subtract(a, b)
    if node.op is Op.LESS:
        is_decided = difference.op is not Op.SUBTRACT or not difference.is_signed
        return node if is_decided else graph.bits(_sum(difference, chain_bits), difference.width - 1)
    width = max(a.width, b.width) + (a.is_signed != b.is_signed)
    tests = (graph.equal(graph.bits(a, *span), graph.bits(b, *span)) for span in _spans(width, chain_bits))
    return reduce(lambda first, second: graph.bitwise(Op.AND, first, second), tests)


def _sum(node: Node, chain_bits: int) -> Node:
    """Shorter adders, each of which takes the carry of the one below through a spare low bit."""
    a, b = node.args[-2:]
    b, carry = (graph.invert(b), graph.constant(1)) if node.op is Op.SUBTRACT else (b, graph.constant(0))
    condition = node.args[0] if node.op is Op.ADD_IF else graph.constant(1)
    total = graph.constant(0)
    for start, size in _spans(node.width, chain_bits):
        first, second, spare = graph.bits(a, start, size), graph.bits(b, start, size), int(carry.high > 0)
        if spare:
            first, second = graph.concatenate(first, graph.constant(1), 1), graph.concatenate(second, carry, 1)
        piece = graph.add_if(condition, first, second)
        piece = piece.named(node.name and f"{node.name}_part") if piece.op in ADDERS else piece
        total = graph.concatenate(graph.bits(piece, spare, size), total, start)
        carry = graph.bits(piece, spare + size)
    return total


def _spans(width: int, most: int) -> list[tuple[int, int]]:
    """The start and the size of each of the fewest nearly equal parts."""
    count = -(-width // most)
    return [(start, stop - start) for start, stop in pairwise(width * part // count for part in range(count + 1))]
