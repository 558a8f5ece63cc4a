"""A table, with the logic around it that reads only the same few wires: what one network of LUTs will replace."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import trace
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.luts import MAX_NETWORK_INPUTS
from knotsmith.circuit.packing import BITWISE, Packing, Wire, adds_constant
from knotsmith.circuit.wiring import WIRING
from knotsmith.compiler.mapping.levels import runs_of
from knotsmith.core.arrays import Bools, Ints
from knotsmith.core.format import MAX_BITS

_DETOUR = 2  # wires past its reach that a region may have for a while, since paths that part often meet again
_MAX_STORED_BITS = 1 << 14  # of a table, with a run of equal words as one; more would take the annealer minutes


def is_mappable(node: Node) -> bool:
    """Whether it is a table that the annealer can take, and that has no form in hardware yet."""
    if node.words is None or node.memory or node.kept or node.luts or node.args[0].width > MAX_NETWORK_INPUTS:
        return False
    return node.width * runs_of(node.words) <= _MAX_STORED_BITS


class Cases(NamedTuple):
    """A region at every value of its inputs."""

    values: dict[Node, Ints]
    possible: Bools  # false where the inputs spell a value outside their signal's range


@dataclass(frozen=True)
class Region:
    inputs: tuple[Wire, ...]  # from the lowest bit of its address
    inner: tuple[Node, ...]  # in order
    outputs: tuple[Node, ...]  # those of them that something else reads

    def cases(self) -> Cases:
        cases, possible = np.arange(1 << len(self.inputs)), np.ones(1 << len(self.inputs), bool)
        # Bits that nothing reads may come from other wires, and any value of those will do.
        read = (signal for node in self.inner for arg in node.args for signal in _behind(arg))
        given = {signal: 0 * cases for signal in read if signal not in self.inner}
        for index, (signal, place) in enumerate(self.inputs):
            is_sign = signal.is_signed and place == signal.width - 1
            given[signal] = given[signal] + ((cases >> index & 1) << place) * (-1 if is_sign else 1)
        for signal, values in given.items():
            unseen = next((p + 1 for p in reversed(range(signal.width)) if (signal, p) not in self.inputs), 0)
            if unseen < signal.width:  # The region has every bit from there up, so those must lie in the range.
                possible &= (signal.low >> unseen <= values >> unseen) & (values >> unseen <= signal.high >> unseen)
        # An impossible case can take a node out of its range, so each is wrapped as it would be in hardware.
        part, wrapped = Circuit(tuple(given), self.inner, (), ()), {signal: signal for signal in given}
        for node in part.nodes[len(given) :]:
            wrapped[node] = wrapping(replace(node, args=tuple(wrapped[arg] for arg in node.args)))
        found = dict(trace(replace(part, outputs=tuple(wrapped[node] for node in self.inner)), list(given.values())))
        return Cases({node: np.broadcast_to(found[new], cases.shape) for node, new in wrapped.items()}, possible)


def wrapping(node: Node) -> Node:
    """The node modulo its width, as hardware computes it, for where its arguments may take it out of its range."""
    if node.op in (Op.CONSTANT, Op.SLICE, Op.TABLE, Op.LESS, Op.EQUAL):
        return node
    return Node(Op.SLICE, (node,), node.low, node.high, size=node.width, signed=node.is_signed)


def _behind(node: Node) -> list[Node]:
    """The signals that a node is wired from."""
    return [signal for arg in node.args for signal in _behind(arg)] if node.op in WIRING else [node]


def regions_of(packing: Packing, reach: int) -> Iterator[Region]:
    """A region takes in the logic before its table while that leaves it at most `reach` inputs."""
    finder = _Finder(packing)
    for node in reversed(packing.logic):
        if is_mappable(node) and finder.is_free(node):
            siblings = (other for other in packing.logic if is_mappable(other) and other.args[0] is node.args[0])
            tables = set(filter(finder.is_free, siblings))
            # The largest that will do: the tables on this address with their logic, or without, or this table alone.
            for inner in (finder.with_followers(finder.grown(tables, reach)), tables, {node}):
                region = finder.region(inner)
                fits_one_word = sum(output.width for output in region.outputs) <= MAX_BITS
                if region.inputs and fits_one_word and not finder.loops(inner):
                    finder.taken |= dict.fromkeys(inner, region)
                    yield region
                    break


class _Finder:
    """`inner` is always the logic of a region that is being tried."""

    def __init__(self, packing: Packing) -> None:
        self.packing, self.order = packing, {node: index for index, node in enumerate(packing.wiring.signals)}
        self.taken: dict[Node, Region] = {}

    def is_free(self, node: Node) -> bool:
        return node not in self.taken and bool(self.packing.places.get(node))

    def inputs(self, inner: Collection[Node]) -> set[Wire]:
        return {read.wire for node in inner for read in self.packing.reads[node] if read.signal not in inner}

    def upstream(self, inner: Collection[Node]) -> set[Node]:
        """The inputs' signals and all that they wait for, once each region has become a table on all its inputs."""
        found, pending = set(), [signal for signal, _ in self.inputs(inner)]
        while pending:
            if (node := pending.pop()) not in found:
                found.add(node)
                region = self.taken.get(node)
                pending += [wire[0] for wire in region.inputs] if region else [s for a in node.args for s in _behind(a)]
        return found

    def loops(self, inner: set[Node]) -> bool:
        """Whether one of its inputs would wait for one of its own results."""
        return not inner.isdisjoint(self.upstream(inner))

    def grown(self, tables: set[Node], reach: int) -> set[Node]:
        """With the logic before them, taken in one piece at a time: whichever leaves the fewest inputs."""
        inner = best = tables
        reach = max(reach, len(self.inputs(tables)))
        while len(self.inputs(inner)) <= reach + _DETOUR:
            best = inner if len(self.inputs(inner)) <= reach and not self.loops(inner) else best
            sources = sorted({signal for signal, _ in self.inputs(inner)}, key=self.order.__getitem__)
            wider = [
                inner | {node} for node in sources if self.is_free(node) and (_is_plain(node) or adds_constant(node))
            ]
            if not wider:
                break
            inner = min(wider, key=lambda nodes: len(self.inputs(nodes)))
        return best

    def with_followers(self, inner: set[Node]) -> set[Node]:
        """With any other logic that needs no further input. What reads a table with leeway stays out, to keep that."""
        inputs, upstream, inner = self.inputs(inner), self.upstream(inner), set(inner)
        for node in self.packing.logic:
            if self.is_free(node) and _is_plain(node) and node not in upstream:
                reads = self.packing.reads[node]
                if all(read.wire in inputs or (read.signal in inner and read.signal.leeway is None) for read in reads):
                    inner.add(node)
        return inner

    def region(self, inner: set[Node]) -> Region:
        packing = self.packing
        read = {read.signal for node in packing.logic if node not in inner for read in packing.reads[node]}
        read |= {signal for signal, _ in packing.outputs}
        nodes = sorted(inner, key=self.order.__getitem__)
        inputs = sorted(self.inputs(inner), key=lambda wire: (-self.order[wire[0]], wire[1]))
        return Region(tuple(inputs), tuple(nodes), tuple(node for node in nodes if node in read))


def _is_plain(node: Node) -> bool:
    """Whether it is logic with no need of a carry chain."""
    return not node.kept and (node.op in BITWISE or node.op in (Op.LESS, Op.EQUAL) or is_mappable(node))
