"""Giving each table of a circuit its own network of LUTs, and the words that make that network smallest."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.luts import Lut, LutNetwork
from knotsmith.circuit.packing import Packing, Wire
from knotsmith.compiler.mapping.annealing import Wanted, anneal
from knotsmith.compiler.mapping.levels import FEW_RUNS, Aim, annealed_levels, remaining, runs_of
from knotsmith.compiler.mapping.regions import Cases, Region, regions_of, wrapping
from knotsmith.compiler.mapping.shannon import Expander
from knotsmith.core.arrays import Ints

_AREA_REACH, _SPEED_REACH = 7, 9  # inputs; each one more halves the sweeps that the annealer has time for
_SPARE_LEVELS = 2  # more than the least depth, where area counts
_MOST_SLACK = 3  # levels that any output may have beyond what the deepest needs
_NEARLY = 0.3  # of a level: a path that is no later than this still counts as in time


def with_tables_mapped(circuit: Circuit, lut_inputs: int, work: float, aim: Aim, seed: int = 0) -> Circuit:
    """`work` is shared among the tables: see `anneal`. Some ranges of the result are true only after `tighten`."""
    packing = Packing(circuit)
    after = remaining(packing)
    # For speed, each piece of logic that a region takes in can save a level.
    regions = list(regions_of(packing, _AREA_REACH if aim is Aim.AREA else _SPEED_REACH))
    starts = [_first_network(region, packing, lut_inputs, aim, after) for region in regions]
    shares = [len(network.luts) ** 2 for network, _ in starts]
    networks: dict[Node, tuple[Region, LutNetwork]] = {}
    for region, (first, choices), share in zip(regions, starts, shares, strict=True):
        # The output whose path is longest gets the depth that it needs, and the others what that leaves them.
        owners = [node for node, _ in _wires(region, packing)]
        needs = _needs(first, owners, lut_inputs, aim)
        longest = max(need + after[node] for node, need in needs.items())
        most = max(needs.values()) + _MOST_SLACK
        deadlines = np.array([min(int(longest - after[node] + _NEARLY), most) for node in owners])
        wanted = Wanted(choices, deadlines, _SPARE_LEVELS if aim is Aim.AREA else 0, is_strict=aim is Aim.SHALLOWEST)
        found = anneal(first, wanted, lut_inputs, work * share / max(sum(shares), 1), seed)
        networks |= _each_output(region, packing, found)
    return _replaced(packing, networks)


def _needs(network: LutNetwork, owners: Sequence[Node], lut_inputs: int, aim: Aim) -> dict[Node, int]:
    """The levels to allow each output. `owners` has the one that each bit of the word belongs to."""
    depths, signals, needs = network.depths(), network.signals(), {}
    for node in dict.fromkeys(owners):
        bits = [signal for signal, owner in zip(network.outputs, owners, strict=True) if owner is node]
        first, runs = max(1, *(depths[signal] for signal in bits)), runs_of(signals[bits])
        least = min(int(annealed_levels(runs, network.inputs, lut_inputs)), first)
        roomy = min(least + _SPARE_LEVELS + (runs > FEW_RUNS), first + 1)
        needs[node] = {Aim.AREA: roomy, Aim.SHALLOW: least, Aim.SHALLOWEST: first}[aim]
    return needs


def _wires(region: Region, packing: Packing) -> list[Wire]:
    return [(node, place) for node in region.outputs for place in packing.places[node]]


def _first_network(
    region: Region, packing: Packing, lut_inputs: int, aim: Aim, after: Mapping[Node, float]
) -> tuple[LutNetwork, list[Ints]]:
    """A network that follows the logic as it stands, and for each case the words that its outputs may make."""
    cases = region.cases()
    expander = Expander(len(region.inputs), lut_inputs, cases.possible, shallow=aim is Aim.SHALLOWEST)
    signals = {wire: index for index, wire in enumerate(region.inputs)}
    # A word that only adders wait for has a level to spare. Any other is shallowest straight from the inputs.
    least = min(after[node] for node in region.outputs)
    direct = (
        {node for node in region.outputs if after[node] > least or len(region.outputs) == 1}
        if aim is Aim.SHALLOWEST
        else set()
    )
    for node in region.inner:
        sources = list(dict.fromkeys(signals[read[:2]] for read in packing.reads[node]))
        for place in packing.places[node]:
            bit = cases.values[node] >> place & 1
            signals[node, place] = expander.signal(bit, range(len(region.inputs)) if node in direct else sources)
    wires = _wires(region, packing)
    return expander.network([signals[wire] for wire in wires]), _choices(region, cases, wires, packing)


def _choices(region: Region, cases: Cases, wires: Sequence[Wire], packing: Packing) -> list[Ints]:
    options = {node: cases.values[node][:, None] for node in region.outputs}
    read_inside = {read.signal for node in region.inner for read in packing.reads[node]}
    loose = [node for node in region.inner if node.leeway is not None]
    address = loose[-1].args[0] if loose else None
    # Tables on one address must all take the same choice, so none may change unless this region has them all.
    last = [node for node in packing.logic if node.leeway is not None and node.args[0] is address]
    if read_inside.isdisjoint(last) and all(node in region.inner or not packing.places[node] for node in last):
        for node in (node for node in last if node in options):
            assert node.leeway is not None
            options[node] = np.c_[options[node], node.leeway.take(cases.values[node.args[0]], axis=0, mode="wrap")]
    words = reduce(np.add, ((options[node] >> place & 1) << bit for bit, (node, place) in enumerate(wires)))
    return [np.unique(row)[: len(row) * is_possible] for row, is_possible in zip(words, cases.possible, strict=True)]


def _each_output(region: Region, packing: Packing, network: LutNetwork) -> dict[Node, tuple[Region, LutNetwork]]:
    """A bit that nothing reads is 0."""
    signals, zero = dict(zip(_wires(region, packing), network.outputs, strict=True)), network.inputs + len(network.luts)
    shared = network._replace(luts=(*network.luts, Lut((), 0)))
    return {
        node: (region, shared._replace(outputs=tuple(signals.get((node, place), zero) for place in range(node.width))))
        for node in region.outputs
    }


def _replaced(packing: Packing, networks: Mapping[Node, tuple[Region, LutNetwork]]) -> Circuit:
    """Bits that nothing reads have become 0, so the values that follow are right only in the bits that are read."""
    circuit = packing.circuit
    new: dict[Node, Node] = {node: node for node in circuit.inputs}
    addresses: dict[Region, Node] = {}
    partly_right = {node for node in networks if len(packing.places[node]) < node.width}
    for node in circuit.nodes:
        if node not in networks and not partly_right.isdisjoint(node.args):
            partly_right.add(node)

    def copy(node: Node) -> Node:
        if node in networks and node not in new:
            new[node] = table(node)
        elif node not in new:
            copied = replace(node, args=tuple(map(copy, node.args)))
            new[node] = wrapping(copied) if node in partly_right else copied
        return new[node]

    def table(node: Node) -> Node:
        region, network = networks[node]
        if region not in addresses:
            addresses[region] = _address([(copy(signal), place) for signal, place in region.inputs])
        words = graph.words_from_bits(network.signals()[list(network.outputs)], signed=node.is_signed)
        words = words[: 1 << addresses[region].width]
        low, high = min(node.low, int(words.min())), max(node.high, int(words.max()))
        return Node(
            Op.TABLE,
            (addresses[region],),
            low,
            high,
            words=words,
            name=node.name,
            note=node.note,
            block=node.block,
            luts=network,
        )

    for node in circuit.nodes:  # in order, which keeps the recursion shallow
        copy(node)
    return replace(circuit, outputs=tuple(map(copy, circuit.outputs)))


def _address(wires: Sequence[Wire]) -> Node:
    """Neighbouring bits of one signal are one slice."""
    address, size, first = graph.constant(0), 0, 0
    for index, (signal, place) in enumerate(wires):
        if wires[index + 1 : index + 2] != [(signal, place + 1)]:
            count = index + 1 - first
            address = graph.concatenate(graph.bits(signal, place + 1 - count, count), address, size)
            size, first = size + count, index + 1
    return address
