"""Finds the binary searches that a graph spells out level by level, so that the C can have a loop for each.

One level is `concatenate(index, less(table(index), key), 1)`, and the first is `less(constant, key)`.
"""

from typing import NamedTuple

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.emit.netlist import words_of


class BinarySearch(NamedTuple):
    """Gives the address of the last word of the table `starts` that is at most `key`, or 0."""

    key: Node
    starts: Node


def searches(circuit: Circuit) -> dict[Node, BinarySearch]:
    """By the node that holds the result."""
    tables = (node for node in circuit.nodes if node.op is Op.TABLE and not node.memory)
    return {table.args[0]: search for table in tables if (search := _search_of(table))}


def printed_nodes(circuit: Circuit) -> list[Node]:
    """The circuit's nodes, less those that the loops replace."""
    loops, needed = searches(circuit), {*circuit.inputs, *circuit.outputs}
    for node in reversed(circuit.nodes):
        if node in needed:
            needed.update([loops[node].key] if node in loops else node.args)
    return [node for node in circuit.nodes if node in needed]


def _search_of(table: Node) -> BinarySearch | None:
    """If the table's address is a binary search, and its words are the keys at which that address steps up."""
    index, tests = table.args[0], []
    while index.op is Op.CONCATENATE and index.size == 1:
        index, test = index.args
        tests.append((test, index))
    if not tests or index.op is not Op.LESS or index.args[0].op is not Op.CONSTANT:
        return None
    key, starts = index.args[1], words_of(table)[1 : table.args[0].high + 1]
    if not len(starts) or starts.min() <= key.low or starts.max() > key.high:
        return None
    # Whatever its thresholds, such a search never falls as the key rises, so both sides of each step settle it.
    keys = np.stack([starts - 1, starts])
    found = (index.args[0].low < keys).astype(np.int64)
    for test, prefix in reversed(tests):
        if test.op is not Op.LESS or test.args[1] is not key:
            return None
        threshold = test.args[0]
        if threshold.op is Op.CONSTANT:
            found = 2 * found + (threshold.low < keys)
        elif threshold.op is Op.TABLE and not threshold.memory and threshold.args[0] is prefix:
            found = 2 * found + (words_of(threshold).take(found, mode="clip") < keys)
        else:
            return None
    return BinarySearch(key, table) if (found == np.arange(len(starts)) + np.array([[0], [1]])).all() else None
