"""Placing registers: first the shortest clock period, then the fewest flip-flops that keep it."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op, register
from knotsmith.circuit.timing import MEMORY_NS, Step, steps
from knotsmith.circuit.wiring import WIRING, Wiring
from knotsmith.core.errors import require_integer

MAX_STAGES = 256
MIN_BLOCK_RAM_WORDS = 64

_MAX_SOLVED = 8000  # pieces of logic; past this the linear program takes minutes, and logic goes as early as it can
_SLACK = 1.02  # far below the delay model's own error, and often worth many flip-flops


def pipeline(circuit: Circuit, stages: int, *, block_ram: bool = False) -> Circuit:
    """The same function with a latency of exactly `stages` clocks, and registers on its outputs.

    If the stages allow it, a register directly follows each memory, and with `block_ram` each large table, as block RAM
    needs. Where that takes every stage, the logic after the last of them drives the outputs.
    """
    stages = require_integer("stages", stages, 0, MAX_STAGES)
    circuit = circuit.without_registers()
    if not stages:
        return circuit
    large = [
        node
        for node in circuit.nodes
        if block_ram and node.words is not None and len(node.words) >= MIN_BLOCK_RAM_WORDS
    ]
    memories = sorted((node for node in circuit.nodes if node.memory), key=lambda node: node.args[0].high)
    # The most that the stages allow: all of them, the memories alone, or only the deepest memories.
    choices = [{*large, *memories}] * bool(large) + [{*memories[start:]} for start in range(len(memories) + 1)]
    plan = next(plan for plan in (_Plan(circuit, rams) for rams in choices) if plan.last(math.inf) <= stages)
    last = max(plan.last(math.inf), stages - 1)
    short, long = 0.0, sum(step.alone + step.ripple + max([0, *step.after.values()]) for step in plan.steps.values())
    while long - short > 0.01:
        middle = (short + long) / 2
        short, long = (short, middle) if plan.last(middle) <= last else (middle, long)
    stage = plan.cheapest(long * _SLACK, last) if len(plan.steps) <= _MAX_SOLVED else plan.earliest(long + 0.01)
    assert stage is not None
    return _registered(circuit, stage, stages, last)


class _Plan:
    """A stage is numbered by the registers before it, from 0."""

    def __init__(self, circuit: Circuit, rams: set[Node]) -> None:
        self.circuit, self.wiring = circuit, Wiring(circuit)
        self.steps = steps(self.wiring)
        self.rams = rams  # the tables that a register follows directly
        for node in self.rams:
            self.steps[node] = Step(MEMORY_NS, dict.fromkeys(self.steps[node].after, MEMORY_NS), 0)
        self.sources: dict[Node, dict[Node, None]] = {}  # the logic that a node reads, through any wiring
        for node in circuit.nodes:
            behind = (self.sources[arg] if arg.op in WIRING else [arg] for arg in node.args)
            self.sources[node] = dict.fromkeys(s for group in behind for s in group if s.op is not Op.INPUT)

    def last(self, period: float) -> float:
        stage = self.earliest(period)
        return math.inf if stage is None else max(stage.values(), default=0)

    def earliest(self, period: float) -> dict[Node, int] | None:
        """Each node's stage when all logic goes as early as it can; None if one node alone is too slow."""
        stage = dict.fromkeys(self.circuit.inputs, 0)
        settled: dict[Node, float] = {}
        for node, step in self.steps.items():
            if step.alone + step.ripple > period:
                return None
            stage[node] = max((stage[source] + (source in self.rams) for source in self.sources[node]), default=0)
            times = [settled[source] + lag for source, lag in step.after.items() if stage[source] == stage[node]]
            settled[node] = max([step.alone, *times])
            if settled[node] + step.ripple > period:
                stage[node], settled[node] = stage[node] + 1, step.alone
        return stage

    def too_far(self, period: float) -> list[tuple[Node, Node]]:
        """Pairs with more than a period between them, less those that a nearer pair implies."""
        pairs = []
        reach: dict[Node, dict[Node, float]] = {}  # to a node's low bits, from each node that may open its stage
        for node, step in self.steps.items():
            times = {node: step.alone}
            for source, lag in step.after.items():
                for first, time in reach[source].items():
                    times[first] = max(times.get(first, -math.inf), time + lag)
            far = [first for first, time in times.items() if time + step.ripple > period]
            implied = {source for first in far for source in self.sources[first]}
            pairs += [(first, node) for first in far if first not in implied]
            reach[node] = {first: time for first, time in times.items() if time + step.ripple <= period}
        return pairs

    def cheapest(self, period: float, last: float) -> dict[Node, int]:
        """Each node's stage. All constraints bound differences, so the linear program's corners are whole numbers."""
        from scipy.optimize import linprog
        from scipy.sparse import coo_array

        column = {node: index for index, node in enumerate(self.steps)}
        start, end = len(column), len(column) + 1
        column |= dict.fromkeys(self.circuit.inputs, start)
        gaps = [(column[s], column[node], int(s in self.rams)) for node in self.steps for s in self.sources[node]]
        gaps += [(column[first], column[node], 1) for first, node in self.too_far(period)]
        readers: defaultdict[tuple[Node | None, int], set[int]] = defaultdict(set)
        reads = [(column[node], bits) for node in self.steps for bits in self.wiring.operands(node)]
        for reader, bits in [*reads, *((end, self.wiring.bits(node, node.width)) for node in self.circuit.outputs)]:
            for bit in bits:
                readers[bit[:2]].add(reader)
        # A bit costs a flip-flop in each stage from its own to that of its last reader.
        cost = [0] * (end + 1)
        for (own, group), count in Counter((column[s], frozenset(r)) for (s, _), r in readers.items() if s).items():
            cost[own] -= count
            if len(group) == 1:
                cost[min(group)] += count
            else:
                gaps += [(reader, len(cost), 0) for reader in sorted(group)]
                cost.append(count)
        gaps.append((start, end, int(last)))
        before, after, least = np.array(gaps).T
        rows = np.arange(len(gaps))
        entries = (np.repeat([1, -1], len(gaps)), (np.tile(rows, 2), np.concatenate([before, after])))
        matrix = coo_array(entries, shape=(len(gaps), len(cost)))
        stage = linprog(cost, matrix, -least, bounds=(0, last), method="highs-ds").x
        return {node: round(stage[index]) for node, index in column.items()}


def _registered(circuit: Circuit, stage: Mapping[Node, int], stages: int, last: float) -> Circuit:
    """Only logic and inputs are registered; wiring is repeated in each stage that needs it."""
    copies = {node: [node] for node in circuit.inputs}  # a signal in its own stage, then in each later one
    wires: dict[tuple[Node, int], Node] = {}

    def at(node: Node, when: int) -> Node:
        if node.op is Op.CONSTANT:
            return node
        if node.op in WIRING:
            if (node, when) not in wires:
                wires[node, when] = replace(node, args=tuple(at(arg, when) for arg in node.args))
            return wires[node, when]
        chain = copies[node]
        while len(chain) <= when - stage[node]:
            chain.append(register(chain[-1]))
        return chain[when - stage[node]]

    for node in circuit.nodes[len(circuit.inputs) :]:
        if node.op not in WIRING:
            copies[node] = [replace(node, args=tuple(at(arg, stage[node]) for arg in node.args))]
    outputs = [
        register(at(node, stages - 1)).named("result") if node.op in WIRING and last < stages else at(node, stages)
        for node in circuit.outputs
    ]
    return replace(circuit, outputs=tuple(outputs), stages=stages)
