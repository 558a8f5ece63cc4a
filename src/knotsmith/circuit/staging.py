"""Which stage each piece of logic goes in: the shortest clock period, or the fewest cells at a given one.

A stage is numbered by the registers before it, from 0. The last register drives the outputs, unless the latency is only
just enough for the block RAMs, each of which a register must follow. With none of those, that is a latency of 0.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import NamedTuple

from knotsmith.circuit.differences import Gap, least_cost
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.packing import Packing, Wire
from knotsmith.circuit.timing import Chip, Timing
from knotsmith.circuit.wiring import WIRING
from knotsmith.core.clock import MAX_STAGES

_MAX_SOLVED = 16_000  # pieces of logic; past this the pairs that need a register between them are too many to list
_RUNG = 1.06  # between the periods that are tried for such a circuit
_ROUNDING = 1e-6  # nanoseconds
_RESOLUTION = 0.01  # nanoseconds, to which the shortest period is found


class Staging(NamedTuple):
    stage: dict[Node, int]  # of each input and piece of logic
    stages: int
    period: float
    flip_flops: int  # those that take a cell of their own, with the valid bits


class _Bundle(NamedTuple):
    """Bits of one signal that have the same readers. None stands for the output port."""

    signal: Node
    readers: tuple[Node | None, ...]
    bits: int


class Stager:
    """`rams` are the tables in block RAM. Wherever `stages` may be None, that leaves the latency free."""

    def __init__(self, packing: Packing, rams: Collection[Node], chip: Chip) -> None:
        self.packing, self.rams, self._chip = packing, rams, chip
        self.timing = Timing(packing, rams, chip)
        self.sources: dict[Node, dict[Node, None]] = {}  # the logic that a node reads, through any wiring
        for node in packing.circuit.nodes:
            behind = (self.sources[arg] if arg.op in WIRING else [arg] for arg in node.args)
            self.sources[node] = dict.fromkeys(s for group in behind for s in group if s.op is not Op.INPUT)
        unhurried = self._earliest(math.inf)
        self._least_last = max(unhurried.values())  # the last stage with logic when only block RAMs force registers
        self.least_stages = max(number + (node in rams) for node, number in unhurried.items())

    def shortest(self, stages: int | None) -> float:
        """The shortest clock period at this latency."""
        if stages is None:
            return min(self.shortest(self.least_stages), self.shortest(MAX_STAGES))
        if stages < self.least_stages:
            return math.inf
        # A bisection: no placement beats `short`, and `best` reaches `long`.
        short, best = self._slowest_step, self._earliest(math.inf)
        long, trial = self.timing.longest(best), short
        while long - short > _RESOLUTION:
            stage = self._earliest(trial)
            if max(stage.values()) <= self._last(stages):
                best, long = stage, min(self.timing.longest(stage), trial)
            else:
                short = trial
            trial = (short + long) / 2
        return max(self.timing.period(best, stages), self.timing.longest(best) + self._exit(stages))

    def fewest_stages(self, period: float) -> int:
        """The least latency that meets the period, if any does."""
        if self.shortest(self.least_stages) <= period + _ROUNDING:
            return self.least_stages
        return min(max(self._earliest(period + _ROUNDING).values()) + 1, MAX_STAGES)

    def cheapest(self, period: float, stages: int | None) -> Staging | None:
        """The fewest cells that meet the period, or None. A shorter period never gets fewer."""
        if stages is None:
            found = [self.cheapest(period, self.least_stages), self._cheapest(period + _ROUNDING, None)]
            return min(filter(None, found), key=lambda staging: (staging.flip_flops, staging.stages), default=None)
        return self._cheapest(period + _ROUNDING, stages) if stages >= self.least_stages else None

    def _cheapest(self, period: float, stages: int | None) -> Staging | None:
        """Here a free latency always ends in a register, so `cheapest` tries the least latency apart."""
        room = period - self._exit(stages)
        if room < self._slowest_step or (stages != 0 and period < self.timing.floor):
            return None
        earliest = self._earliest(room)
        if max(earliest.values()) > self._last(stages):
            return None
        if stages == 0:
            options = [earliest]
        elif len(self.timing.steps) <= _MAX_SOLVED:
            options = [self._solved(room, stages, earliest)]
        else:
            options = [stage for stage in self._ladder(room, stages) if max(stage.values()) <= self._last(stages)]
        met = (staging for staging in (self._priced(stage, stages) for stage in options) if staging.period <= period)
        return min(met, key=lambda staging: (staging.flip_flops, staging.period), default=None)

    def _last(self, stages: int | None) -> int:
        """The last stage that may hold logic."""
        return max((MAX_STAGES if stages is None else stages) - 1, self._least_last)

    def _exit(self, stages: int | None) -> float:
        """The time that the ports take from the last stage, if no register follows it."""
        return self.timing.exit * (self._last(stages) == stages)

    @cached_property
    def _slowest_step(self) -> float:
        """The delay of the slowest piece of logic with a stage to itself."""
        return max((step.alone + step.ripple for step in self.timing.steps.values()), default=0)

    def _earliest(self, period: float) -> dict[Node, int]:
        """Each node's stage when all logic goes as early as it can."""
        stage = dict.fromkeys(self.packing.circuit.inputs, 0)
        settled: dict[Node, float] = {}
        for node, step in self.timing.steps.items():
            stage[node] = max((stage[source] + (source in self.rams) for source in self.sources[node]), default=0)
            times = (settled[source] + lag for source, lag in step.after.items() if stage[source] == stage[node])
            settled[node] = max(step.alone, max(times, default=0))
            if settled[node] + step.ripple > period:
                stage[node], settled[node] = stage[node] + 1, step.alone
        return stage

    def _ladder(self, period: float, stages: int | None) -> Iterator[dict[Node, int]]:
        """The earliest stages at fixed periods up to this one, so that a longer one tries all that a shorter does."""
        shortest = self.shortest(MAX_STAGES if stages is None else stages) - self._exit(stages)
        yield self._earliest(shortest + _ROUNDING)
        rung = _RUNG ** math.ceil(math.log(shortest, _RUNG))
        while True:
            yield (stage := self._earliest(rung))
            if rung >= period or max(stage.values()) == self._least_last:
                return
            rung *= _RUNG

    def _too_far(self, period: float) -> Iterator[tuple[Node, Node]]:
        """Pairs that need a register between them to meet the period, less those that a nearer pair implies."""
        reach: dict[Node, dict[Node, float]] = {}  # when a node settles, for each node that may open its stage
        steps = self.timing.steps
        last_reader = {source: node for node, step in steps.items() for source in step.after}
        for node, step in steps.items():
            times = {node: step.alone}
            for source, lag in step.after.items():
                for first, time in (reach.pop(source) if last_reader[source] is node else reach[source]).items():
                    if time + lag > times.get(first, -math.inf):
                        times[first] = time + lag
            far = [first for first, time in times.items() if time + step.ripple > period]
            implied = {source for first in far for source in self.sources[first]}
            yield from ((first, node) for first in far if first not in implied)
            reach[node] = {first: time for first, time in times.items() if time + step.ripple <= period}

    @cached_property
    def _bundles(self) -> list[_Bundle]:
        readers: defaultdict[Wire, dict[Node | None, None]] = defaultdict(dict)
        for node, reads in self.packing.reads.items():
            for read in reads:
                readers[read.signal, read.place][node] = None
        for wire in self.packing.outputs:
            readers[wire][None] = None
        alike = Counter((signal, tuple(group)) for (signal, _), group in readers.items())
        return [_Bundle(signal, group, bits) for (signal, group), bits in alike.items()]

    def _has_own_register(self, signal: Node) -> bool:
        """Whether its first register costs nothing, so long as nothing reads the signal before that register."""
        has_cell = self._chip.shares_cells and signal.op is not Op.INPUT and signal not in self.packing.merged
        return has_cell or signal in self.rams

    def _priced(self, stage: dict[Node, int], stages: int | None) -> Staging:
        stages = max(stage.values()) + 1 if stages is None else stages
        flip_flops = stages + (stages > 0)  # the valid bits, and the gate that lets a reset through a stall
        for signal, readers, bits in self._bundles:
            waits = [(stage[reader] if reader else stages) - stage[signal] for reader in readers]
            flip_flops += bits * (max(waits) - (min(waits) > 0 and self._has_own_register(signal)))
        return Staging(stage, stages, self.timing.period(stage, stages), flip_flops)

    def _solved(self, period: float, stages: int | None, earliest: dict[Node, int]) -> dict[Node, int]:
        """The stages for which `_priced` counts least. Each stage is an unknown, and each rule a gap between two."""
        logic, start, end = self.packing.logic, 0, 1  # the numbers of the inputs' and the outputs' unknowns
        column: dict[Node | None, int] = {None: end, **dict.fromkeys(self.packing.circuit.inputs, start)}
        column |= {node: index for index, node in enumerate(logic, end + 1)}
        lowest = [0, max(earliest.values()) + 1 if stages is None else stages, *(earliest[node] for node in logic)]
        costs = [0, 1] + [0] * len(logic)  # Each stage has a valid bit.
        # The latency has its limit, and all logic comes before the outputs: with a register between, where one is due.
        gaps = [Gap(end, start, -(MAX_STAGES if stages is None else stages))]
        gaps += [Gap(column[node], end, int(self._last(stages) != stages or node in self.rams)) for node in logic]
        # Logic comes no earlier than what it reads, and a stage later if that is a block RAM or too far back.
        gaps += [Gap(column[s], column[node], int(s in self.rams)) for node in logic for s in self.sources[node]]
        gaps += [Gap(column[first], column[node], 1) for first, node in self._too_far(period)]

        def unknown(value: int, cost: int) -> int:
            lowest.append(value)
            costs.append(cost)
            return len(costs) - 1

        for signal, group, bits in self._bundles:
            own, readers = column[signal], [column[reader] for reader in group]
            # A bit takes a flip-flop in each stage from where it is first held to its last reader.
            last = unknown(max(lowest[reader] for reader in readers), bits)
            gaps += [Gap(reader, last, 0) for reader in readers]
            if self._has_own_register(signal):
                # The count starts a stage late, which saves a flip-flop a bit, if every reader is later too.
                held = unknown(lowest[own], -bits)
                gaps += [Gap(own, held, 0), Gap(held, own, -1), *(Gap(held, reader, 0) for reader in readers)]
            else:
                costs[own] -= bits
        values = least_cost(costs, gaps, lowest).tolist()
        return {node: values[column[node]] for node in earliest}
