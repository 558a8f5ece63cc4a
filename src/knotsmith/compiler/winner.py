"""From the search's ranked candidates to one that has been checked on every input code."""

import warnings
from collections.abc import Callable, Hashable
from dataclasses import replace

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import tighten
from knotsmith.compiler import polynomial
from knotsmith.compiler.clocked import best_for_clock
from knotsmith.compiler.heats import with_luts
from knotsmith.compiler.mapping.fences import fenced
from knotsmith.compiler.request import Request
from knotsmith.compiler.search import Candidate, checked, merit
from knotsmith.compiler.tabular import rom
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InfeasibleError
from knotsmith.tools import synthesize

_SYNTHESISED = 10  # candidates, at high effort
_DOUBT_SHARE, _DOUBT_CELLS = 0.3, 10  # the most by which synthesis is likely to differ from an estimate
# For each device: the family to synthesise for, and the figure that is its area.
MEASURES = {"lut4": ("ice40", "lut4"), "lut6": ("xilinx", "lut6"), "asic": ("gates", "gates")}


def choose(
    found: list[Candidate],
    corridor: Corridor,
    request: Request,
    advance: Callable[[], None],
    whole: Callable[[Circuit], Circuit] = lambda core: core,
    *,
    has_luts: bool = False,
) -> tuple[list[Candidate], Ints]:
    """The candidates with the winner first, and its output for every input code.

    `whole` puts a core in its unit. `has_luts` says that the candidates have been through `with_luts` already.
    """
    searched = found
    if found and not has_luts:
        found = with_luts(found, replace(request.job, input=found[0].circuit.input_formats[0]), advance)
    # The rest only show what else was tried, at what their tables were expected to cost.
    raced = set(map(_design, found))
    unmapped = [candidate for candidate in searched if _design(candidate) not in raced]
    if request.clock:
        found = best_for_clock(found, request, lambda circuit: whole(laid_out(tighten(circuit), request)))
    elif request.effort == "high" and request.device in MEASURES:
        found = _measured(found, request, advance)
    for place, candidate in enumerate(found):
        if passed := checked(candidate, corridor):
            winner = replace(passed[0], circuit=laid_out(passed[0].circuit, request))
            return [winner, *_each_once(winner, found[place + 1 :]), *unmapped], passed[1]
        # Every candidate is built to stay in the corridor. The tests turn this warning into an error.
        warnings.warn(
            f"A candidate failed its check and was dropped: {candidate.architecture}, {candidate.summary}, after "
            f"{', '.join(candidate.reductions) or 'no reduction'}. The result is still checked on every input, but may "
            "be larger than it need be. Please report this as a fault in knotsmith.",
            stacklevel=1,
        )
    chosen = request.architecture != "auto"
    kind = f"{request.architecture} " * chosen + "circuit"
    raise InfeasibleError(
        f"Found no {kind} that is {request.accuracy}{' and monotone' * request.monotone} from {request.input} to "
        f"{request.output}, within {polynomial.MAX_SEGMENTS:,} segments or {1 << rom.MAX_ADDRESS_BITS:,} words. "
        f"Loosen the accuracy or use fewer bits{', or let the architecture be auto' * chosen}."
    )


def laid_out(circuit: Circuit, request: Request) -> Circuit:
    """With the fences that its device needs. Its ranges must be final, since they settle what can share a LUT."""
    return fenced(circuit, size) if (size := request.priced.lut_inputs) else circuit


def _design(candidate: Candidate) -> Hashable:
    """What several runs of the annealer on one candidate have in common."""
    return candidate.architecture, candidate.reductions, candidate.summary


def _each_once(winner: Candidate, others: list[Candidate]) -> list[Candidate]:
    """Of several runs of the annealer on one design, only the first, and none on the winner's."""
    firsts: dict[Hashable, Candidate] = {}
    for each in (winner, *others):
        firsts.setdefault(_design(each), each)
    return list(firsts.values())[1:]


def _measured(found: list[Candidate], request: Request, advance: Callable[[], None]) -> list[Candidate]:
    """Synthesise the leaders, and rank them by their real counts."""
    family, figure = MEASURES[request.device]
    leaders: list[Candidate] = []
    for candidate in found[:_SYNTHESISED]:
        if candidate.cost <= (1 + _DOUBT_SHARE) * found[0].cost + _DOUBT_CELLS or not leaders:
            counts = synthesize(
                laid_out(tighten(candidate.circuit), request), request.name, families=family, timing=False
            )
            leaders.append(replace(candidate, measured=getattr(counts, figure)))
            advance()
    others = [candidate for candidate in found if not any(candidate.circuit is known.circuit for known in leaders)]
    return sorted(leaders, key=lambda candidate: merit(candidate, request.priced)) + others
