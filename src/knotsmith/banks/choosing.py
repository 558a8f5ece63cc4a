"""Graph nodes that depend on the select port, built so that whatever two channels have in common exists once."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.core.arrays import Ints
from knotsmith.core.format import Format


def select_format(channels: int) -> Format:
    return Format(max((channels - 1).bit_length(), 1), False)


def bank_circuit(x: Node, select: Node, y: Node, input: Format, output: Format, channels: int) -> Circuit:
    return Circuit((x, select), (y,), (input, select_format(channels)), (output,), channels=channels)


class Chooser:
    """Channel k takes option `options[k]`. A select past the last channel acts as the last."""

    def __init__(self, options: Ints) -> None:
        self.select = graph.port(select_format(len(options)), "select")
        self._options = np.pad(options, (0, self.select.high + 1 - len(options)), mode="edge")
        self._by_shape: dict[Hashable, Node] = {}
        self._merged: dict[Node, Node] = {}

    def number(self) -> Node:
        """The option's own number."""
        if np.array_equal(self._options, np.arange(len(self._options))):
            return self.select
        return graph.table(self.select, self._options).named("section")

    def choose(self, nodes: Sequence[Node], name: str) -> Node:
        """The selected option's node, with one multiplexer input for each that differs."""
        nodes = [self.merged(node) for node in nodes]
        result, *others = dict.fromkeys(nodes)
        for other in others:
            takes = np.array([node is other for node in nodes])[self._options]
            result = graph.select(self._test(takes), other, result)
        return self.merged(result.named(name) if others else result)

    def merged(self, node: Node) -> Node:
        """The first node seen that computes the same thing in the same way."""
        if node not in self._merged:
            args = tuple(map(self.merged, node.args))
            words = None if node.words is None else node.words.tobytes()
            shape = node.op, args, node.low, node.high, node.amount, node.size, node.signed, words
            found = node if node.op is Op.INPUT else self._by_shape.setdefault(shape, replace(node, args=args))
            self._merged[node] = self._merged[found] = found
        return self._merged[node]

    def _test(self, takes: np.ndarray) -> Node:
        for place in range(self.select.width):
            if np.array_equal(takes, np.arange(len(takes)) >> place & 1):
                return graph.bits(self.select, place)
        return graph.table(self.select, takes).named("is_selected")
