"""Under a clock: which candidate is smallest once it has the registers that it needs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Op
from knotsmith.compiler.cost import parts_of
from knotsmith.compiler.request import Request
from knotsmith.compiler.search import Candidate, Job
from knotsmith.hardware.clocking import Clocker, Clocking, chip_for, too_fast

_QUICK_BITS = 16  # of input; past this a candidate's exact ranges are slow to find, so one rival rules it out
_RIVALS = 3  # a candidate that this many others beat in both area and delay is not worth its registers
_LATENCY_PREMIUM = 2  # For a shorter latency, the logic may grow to this many times the least that meets the clock.


def without_clock(request: Request) -> list[Request]:
    """The requests to search for: under a clock, for area and then for speed, since either may end up smaller."""
    if not request.clock:
        return [request]
    stages = 1 if request.stages is None else request.stages  # which allows block RAM
    return [replace(request, clock=None, stages=stages, goal=goal) for goal in ("area", "speed")]


def for_each_goal(search: Callable[[Job], list[Candidate]], request: Request) -> list[Candidate]:
    """The candidates for each of `without_clock`, from a search that keeps only what suits its own goal."""
    return [candidate for each in without_clock(request) for candidate in search(each.job)]


def best_for_clock(
    found: Sequence[Candidate], request: Request, finished: Callable[[Circuit], Circuit]
) -> list[Candidate]:
    """The candidates that were tried and meet the clock, the best first, and then the others. Raises if none does.

    `finished` makes a candidate's circuit into the one that the design would have.
    """
    assert request.clock
    soonest, contenders = request.wants_soonest, _contenders(found)
    ranks: dict[int, tuple[float, ...]] = {}  # by place among the contenders
    tried, limit = [], math.inf
    for place, candidate in enumerate(contenders):
        if candidate.cost > limit:
            break
        tried.append(_clocker(finished(candidate.circuit), request, candidate.cost))
        if fitted := tried[-1].best(request.clock, soonest=soonest, limit=limit):
            ranks[place] = fitted.rank(soonest=soonest)
            limit = min(limit, _LATENCY_PREMIUM * candidate.cost if soonest else fitted.size)
    if found and not ranks:
        raise too_fast(request.clock, tried)
    leaders = [contenders[place] for place in sorted(ranks, key=ranks.__getitem__)]
    others = [candidate for candidate in found if not any(candidate is leader for leader in leaders)]
    return leaders + sorted(others, key=lambda candidate: candidate.cost)


def clocking_of(circuit: Circuit, request: Request, cost: float) -> Clocking | None:
    """For a design's own circuit, whose logic has this estimated cost; None without a clock."""
    if not request.clock:
        return None
    return _clocker(circuit, request, cost).clocking(request.clock, soonest=request.wants_soonest)


def logic_cost(circuit: Circuit, request: Request) -> float:
    """The cost without registers or memories, as though a memory's address and its word were ports."""
    device = request.priced
    if addresses := [node.args[0] for node in circuit.nodes if node.memory]:
        device = replace(device, lut_inputs=0)  # The logic around a memory is left to synthesis.
        circuit = replace(circuit, outputs=(*circuit.outputs, *addresses)).rewritten(
            lambda node, args: (
                replace(node, op=Op.INPUT, args=(), words=None, memory="") if node.memory else replace(node, args=args)
            )
        )
    return device.cost(parts_of(circuit, device))


def _clocker(circuit: Circuit, request: Request, cost: float) -> Clocker:
    chip = chip_for(circuit, request.device, request.ports)
    return Clocker(circuit, chip, request.stages, lambda pieces: logic_cost(pieces, request), round(cost, 1))


def _contenders(found: Sequence[Candidate]) -> list[Candidate]:
    """From the smallest: those that few others beat in both area and delay, and each architecture's smallest."""
    distinct = {(each.architecture, each.reductions, each.summary, each.cost, each.delay): each for each in found}
    contenders: list[Candidate] = []
    for candidate in sorted(distinct.values(), key=lambda each: (each.cost, each.delay)):
        rivals = _RIVALS if candidate.circuit.input_formats[0].bits <= _QUICK_BITS else 1
        is_new_kind = all(other.architecture != candidate.architecture for other in contenders)
        if is_new_kind or sum(other.delay <= candidate.delay for other in contenders) < rivals:
            contenders.append(candidate)
    return contenders
