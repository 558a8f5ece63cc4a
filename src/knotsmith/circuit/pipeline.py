"""Putting registers into a circuit."""

from collections.abc import Mapping
from dataclasses import replace

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.expansion import expanded
from knotsmith.circuit.graph import Node, Op, register
from knotsmith.circuit.packing import Packing
from knotsmith.circuit.staging import Stager, Staging
from knotsmith.circuit.timing import PLAIN_CHIP, Chip, suits_block_ram
from knotsmith.circuit.wiring import WIRING
from knotsmith.core.clock import MAX_STAGES
from knotsmith.core.errors import require_integer

_SLACK = 1.02  # far below the delay model's own error, and often worth many flip-flops


def pipeline(circuit: Circuit, stages: int, chip: Chip = PLAIN_CHIP, *, period: float | None = None) -> Circuit:
    """The same function with a latency of exactly `stages` clocks, in the fewest cells that meet a clock period.

    Without a period, or with one that is too short, that is the shortest. A register directly follows as many of the
    `block_rams` as the stages allow.
    """
    stages = require_integer("stages", stages, 0, MAX_STAGES)
    circuit = expanded(circuit.without_registers() if circuit.stages else circuit)
    if not stages:
        return circuit
    packing = Packing(circuit)
    memories = sorted((node for node in circuit.nodes if node.memory), key=lambda node: node.args[0].high)
    # All of them, the memories alone, or only the deepest memories.
    choices = [block_rams(circuit, chip), *({*memories[start:]} for start in range(len(memories) + 1))]
    stager = next(found for rams in choices if (found := Stager(packing, rams, chip)).least_stages <= stages)
    staging = (period and stager.cheapest(period, stages)) or stager.cheapest(stager.shortest(stages) * _SLACK, stages)
    assert staging
    return _registered(stager, staging)


def block_rams(circuit: Circuit, chip: Chip) -> set[Node]:
    """The tables that belong in block RAM, which is read at a clock edge."""
    return {node for node in circuit.nodes if node.memory or (chip.hard_blocks and suits_block_ram(node))}


def _addresses(stager: Stager, stage: Mapping[Node, int]) -> set[tuple[Node, int]]:
    """For each table whose whole address comes from registers, one of those: its signal, and the stage that it opens.

    Unless one is fenced, Yosys moves them all behind the table, which adds cells and makes the stage before too long.
    """
    found = set()
    for node, reads in stager.packing.reads.items():
        is_case = node.op is Op.TABLE and node not in stager.rams and not (node.kept and node.width == 1)
        if is_case and all(stage[read.signal] < stage[node] for read in reads):
            found.update([(read.signal, stage[node]) for read in reads if read.signal not in stager.rams][:1])
    return found


def _registered(stager: Stager, staging: Staging) -> Circuit:
    """Only logic and inputs are registered; wiring is repeated in each stage that needs it."""
    circuit, stage, stages = stager.packing.circuit, staging.stage, staging.stages
    copies = {node: [node] for node in circuit.inputs}  # a signal in its own stage, then in each later one
    wires: dict[tuple[Node, int], Node] = {}
    fenced = _addresses(stager, stage)

    def at(node: Node, when: int) -> Node:
        if node.op is Op.CONSTANT:
            return node
        if node.op in WIRING:
            if (node, when) not in wires:
                wires[node, when] = replace(node, args=tuple(at(arg, when) for arg in node.args))
            return wires[node, when]
        chain = copies[node]
        while len(chain) <= when - stage[node]:
            held = register(chain[-1])
            chain.append(replace(held, kept=True) if (node, stage[node] + len(chain)) in fenced else held)
        return chain[when - stage[node]]

    def output(node: Node) -> Node:
        """Wiring comes before the last register where it can, so that no inverter follows that."""
        if node.op in WIRING and all(stage[s] + (s in stager.rams) < stages for s in stager.sources[node]):
            return register(at(node, stages - 1)).named("result")
        return at(node, stages)

    for node in stager.packing.logic:
        copies[node] = [replace(node, args=tuple(at(arg, stage[node]) for arg in node.args))]
    return replace(circuit, outputs=tuple(map(output, circuit.outputs)), stages=stages)
