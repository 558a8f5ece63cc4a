"""From tables that carry their own LUTs to a graph in which each LUT is a node: the graph that becomes hardware."""

from collections.abc import Sequence
from dataclasses import replace

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.luts import Lut


def expanded(circuit: Circuit) -> Circuit:
    """The same function, with each LUT as a kept table of one bit."""
    if not any(node.luts for node in circuit.nodes):
        return circuit
    built: dict[tuple[Node, tuple[Lut, ...]], list[Node]] = {}  # each network's signals, by its address and LUTs

    def rule(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op is Op.INPUT:
            return node
        if not (network := node.luts):
            return replace(node, args=args)
        if (key := (args[0], network.luts)) not in built:
            built[key] = signals = [graph.bits(args[0], place) for place in range(network.inputs)]
            for lut in network.luts:
                signals.append(_node_of(lut, signals))
        word = graph.joined([built[key][signal] for signal in network.outputs[: node.width]])
        return replace(node, op=Op.SLICE, args=(word,), size=node.width, signed=node.is_signed, words=None, luts=None)

    return circuit.rewritten(rule)


def _node_of(lut: Lut, signals: Sequence[Node]) -> Node:
    found = graph.table(graph.joined([signals[source] for source in lut.sources]), lut.words())
    return replace(found, name="lut", kept=True) if found.op is Op.TABLE else found
