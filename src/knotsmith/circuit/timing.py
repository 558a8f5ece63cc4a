"""The delay model: the shortest clock period of a circuit on an iCE40 HX, in nanoseconds.

A path takes a fixed time to leave and enter its registers, and then a route and a delay for each piece of logic on it.
A route is longer where a wire has many readers, and in a larger circuit. `benchmarks/hardware_timing.py` fits the
figures to nextpnr on some circuits, and checks them on others.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.expansion import expanded
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.packing import ADDERS, LUT_INPUTS, Packing, Read

MIN_BLOCK_RAM_WORDS = 64

_COMPACT_BITS = 256  # of logic, up to which a circuit's size does not lengthen its routes
_TILE_BITS = 8  # of logic in one tile, within which every route is short


class Delays(NamedTuple):
    """The model's figures. All but `spread`, `overlap` and `margin` are in nanoseconds."""

    register: float = 1.04  # clock to output, and the one long route that a slowest path nearly always has
    route: float = 0.47  # from a wire with one reader
    fanout: float = 0.06  # more for each doubling of its readers
    spread: float = 0.1  # the share by which routes lengthen, for each doubling of the circuit
    crowd: float = 0.12  # more for each doubling of the logic that lies at the reader's depth
    lut: float = 0.29
    overlap: float = 0.23  # the share of a route and a look-up table that synthesis saves where it may merge the two
    address: float = 1.04  # each address bit of a table past the fourth
    chain: float = 0.77  # into a carry chain and out again
    carry: float = 0.16  # each bit of a chain
    snag: float = 0.05  # a chain that the placer has to break in two
    product: float = 0.8  # each level of a multiplier's tree
    memory: float = 1.5  # a block RAM's clock to output, beyond a register's
    enable: float = 4.33  # from the register that drives `en` to every other
    control: float = 0.86  # each look-up table of a stream's handshake before that
    margin: float = 1.13  # from nextpnr's usual result to one that it nearly always reaches


HX = Delays()
_DSP = 3.0  # assumed, since the HX has none to measure


class Chip(NamedTuple):
    """What a circuit is placed in."""

    hard_blocks: bool = False  # whether products go to DSPs, and large tables to block RAM
    shares_cells: bool = True  # whether each look-up table has a flip-flop that it can use for nothing
    copies: int = 1
    control_levels: int = 0  # the look-up tables of a stream's handshake on the way to `en`; 0 without a stream


PLAIN_CHIP = Chip()


class Step(NamedTuple):
    """When one piece of logic settles.

    Logic starts on an adder's low bits while the carry is still on its way up, so times are for bit 0.
    """

    alone: float  # from a clock edge, if it reads only registers
    after: dict[Node, float]  # from each piece of logic that it reads
    ripple: float  # from bit 0 to the highest bit that is read


class Timing:
    """The delays of a circuit without registers, wherever they may later go. `rams` are the tables in block RAM."""

    def __init__(self, packing: Packing, rams: Collection[Node], chip: Chip = PLAIN_CHIP, delays: Delays = HX) -> None:
        self._packing, self._rams, self._chip, self._delays = packing, rams, chip, delays
        bits = chip.copies * sum(len(packing.places[node]) for node in packing.logic if node not in packing.merged)
        self._stretch = 1 + delays.spread * math.log2(max(bits / _COMPACT_BITS, 1))
        self._crowds = _crowds(packing)
        self._level = self._route(1) + delays.lut  # one more look-up table on a path
        self._ripples: set[Node] = set()  # logic whose bits settle one after another
        self.steps = {node: self._step(node) for node in packing.logic}
        # However many stages there are, the enable must reach them all within a clock.
        self.floor = delays.margin * (delays.enable + delays.control * chip.control_levels * self._stretch)
        # A stream chooses between a result and its spare word before it registers them.
        self.exit = delays.margin * (self._route(2) + delays.lut) * (chip.control_levels > 0)

    def longest(self, stage: Mapping[Node, int]) -> float:
        """The longest path within a stage. `stage` has the registers that come before each piece of logic."""
        settled: dict[Node, float] = {}
        longest = self._delays.margin * (self._delays.register + self._route(1))
        for node, step in self.steps.items():
            times = (settled[source] + lag for source, lag in step.after.items() if stage[source] == stage[node])
            settled[node] = max(step.alone, max(times, default=0))
            longest = max(longest, settled[node] + step.ripple)
        return longest

    def period(self, stage: Mapping[Node, int], stages: int) -> float:
        """The shortest clock period, with the ports counted as registers."""
        ends_in_logic = not stages or max(stage.values(), default=0) == stages
        is_clocked = stages or self._chip.control_levels
        return max(self.longest(stage) + self.exit * ends_in_logic, self.floor if is_clocked else 0)

    def _route(self, readers: int) -> float:
        return (self._delays.route + self._delays.fanout * math.log2(readers)) * self._stretch

    def _step(self, node: Node) -> Step:
        packing, delays = self._packing, self._delays
        reads = packing.reads[node]
        is_chain = self._is_chain(node)
        if node.op in ADDERS or any(read.signal in self._ripples and read.signal in packing.merged for read in reads):
            self._ripples.add(node)
        top = max(packing.places[node], default=0)
        ripple = delays.carry * top * (node in self._ripples)
        if is_chain and (node.op is Op.LESS or all(read.lane < top for read in reads)):
            ripple += self._level  # A last carry leaves its chain through a cell that holds no register.
        own, alone = self._logic(node), -ripple
        after: dict[Node, float] = {}
        for read in reads:
            source, lag = read.signal, self._lag(node, read, own)
            # An inverter before a carry chain is one more look-up table, unless the logic before takes it in.
            inverter = self._level * (is_chain and (read.inverted or node.op is Op.LESS))
            alone = max(alone, lag + inverter)
            if source in packing.merged:
                lag = -delays.carry * read.lane * (node in self._ripples)
            elif source.kept or source in self._ripples or source in self._rams:
                lag += inverter * (source.kept or packing.fanout[source, read.place] > 1)
            elif not is_chain and source.op is not Op.LESS:
                lag -= delays.overlap * self._level
            if source.op is not Op.INPUT:
                lag = delays.margin * (lag + delays.carry * read.place * (source in self._ripples))
                after[source] = max(after.get(source, lag), lag)
        return Step(delays.margin * (delays.register + alone), after, delays.margin * ripple)

    def _lag(self, node: Node, read: Read, own: float) -> float:
        """From one wire to bit 0 of the result. It is negative for a wire that joins a long chain near its top."""
        delays = self._delays
        route = self._route(self._packing.fanout[read.signal, read.place]) + delays.crowd * self._crowds[node]
        route += delays.memory * (read.signal in self._rams)
        if node.op is Op.LESS and self._is_chain(node):
            own += delays.carry * (max(arg.width for arg in node.args) - read.lane)
        return route + (delays.lut if read.steers else own) - delays.carry * read.lane * (node in self._ripples)

    def _logic(self, node: Node) -> float:
        delays = self._delays
        if node in self._rams:
            return delays.lut
        if node.words is not None:
            bits: float = node.args[0].width
            if bits > LUT_INPUTS:
                # A table with few changes is as shallow as a smaller one.
                bits = min(bits, math.log2(np.count_nonzero(np.diff(node.words)) + 1) + 2)
            return delays.lut + delays.address * self._stretch * max(bits - LUT_INPUTS, 0)
        if node.op is Op.MULTIPLY:
            levels = max(math.log(min(arg.width for arg in node.args), 1.5), 1)
            return _DSP if self._chip.hard_blocks else delays.product * levels + delays.carry * node.width
        if node.op is Op.EQUAL:
            levels = max(math.ceil(math.log2(max(len(self._packing.reads[node]), 1)) / 2), 1)
            return delays.lut + (levels - 1) * self._level
        return delays.chain + delays.snag * self._is_broken(node) if self._is_chain(node) else delays.lut

    def _is_broken(self, node: Node) -> bool:
        """A carry can lose its place beside a look-up table that has taken in a choice and has a constant operand."""
        if node.op is not Op.ADD_IF and node not in self._packing.merged:
            return False
        wires = Counter(read.lane for read in self._packing.reads[node] if not read.steers)
        return any(
            wires[lane] < 2 for lane in range(min(wires, default=0) + 1, max(self._packing.places[node], default=0))
        )

    def _is_chain(self, node: Node) -> bool:
        return node.op in ADDERS or (node.op is Op.LESS and len(self._packing.reads[node]) > LUT_INPUTS)


def _crowds(packing: Packing) -> dict[Node, float]:
    """For each piece of logic, how many times a tile must double to hold all the logic at the same depth.

    The placer can put the cells of one slow path side by side, but not those of many paths that share their wires.
    """
    depth: dict[Node, int] = {}
    bits: Counter[int] = Counter()
    for node in packing.logic:
        depth[node] = 1 + max((depth.get(read.signal, 0) for read in packing.reads[node]), default=0)
        bits[depth[node]] += len(packing.places[node]) if node.op is Op.TABLE else 1
    return {node: math.log2(max(bits[number] / _TILE_BITS, 1)) for node, number in depth.items()}


def suits_block_ram(node: Node) -> bool:
    return node.words is not None and len(node.words) >= MIN_BLOCK_RAM_WORDS


class Stripped(NamedTuple):
    """A circuit less its registers."""

    circuit: Circuit
    stage: dict[Node, int]  # how many came before each node
    rams: set[Node]


def stripped(circuit: Circuit, chip: Chip) -> Stripped:
    memories = {node for node in circuit.nodes if node.memory}
    if not circuit.stages:
        return Stripped(circuit, dict.fromkeys(circuit.nodes, 0), memories)
    clocks: dict[Node, int] = {}
    stage: dict[Node, int] = {}
    rams: set[Node] = set()

    def plain(node: Node, args: tuple[Node, ...]) -> Node:
        clocks[node] = max((clocks[arg] for arg in node.args), default=0) + (node.op is Op.REGISTER)
        if node.op is Op.REGISTER:
            rams.update(args if chip.hard_blocks and suits_block_ram(node.args[0]) else ())
            return args[0]
        copy = replace(node, args=args)
        stage[copy] = clocks[node]
        rams.update([copy] * (node in memories))
        return copy

    return Stripped(replace(circuit.rewritten(plain), stages=0), stage, rams)


def delay(circuit: Circuit, chip: Chip = PLAIN_CHIP) -> float:
    """The longest path between registers, counting the ports as registers: the shortest clock period."""
    plain, stage, rams = stripped(expanded(circuit), chip)
    packing = Packing(plain)
    return Timing(packing, rams, chip).period({node: stage[node] for node in packing.logic}, circuit.stages)
