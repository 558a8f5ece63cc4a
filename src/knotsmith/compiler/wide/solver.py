"""From a wide request to a checked circuit, or to a refusal that says what would work."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import codes_within, empty_domain
from knotsmith.accuracy.measurement import CodeErrors
from knotsmith.accuracy.polyline import MAX_CORNERS, trace_polyline
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.timing import delay
from knotsmith.compiler import fixed
from knotsmith.compiler.cost import parts_of
from knotsmith.compiler.mapping.comparisons import with_comparisons_split
from knotsmith.compiler.mapping.levels import Aim
from knotsmith.compiler.request import MAX_LISTED_BITS, Request
from knotsmith.compiler.search import Candidate, candidates
from knotsmith.compiler.wide.allowed import Allowance
from knotsmith.compiler.wide.check import check
from knotsmith.compiler.wide.narrowing import CoreRegion, Narrowing
from knotsmith.compiler.wide.octaves import octave_narrowings
from knotsmith.compiler.wide.window import window_narrowings
from knotsmith.compiler.winner import choose, laid_out
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.target import Target

_OCTAVE_WORK = 3e4  # of the annealer, on the short tables that are addressed by the octave
_COMFORTABLE_BITS = 20  # of a core that a refusal may suggest; a wider one is slow to search


def solve(target: Target, request: Request, advance: Callable[[], None]) -> tuple[list[Candidate], CodeErrors]:
    input, codes = request.input, codes_within(request.domain, request.input)
    if not codes:
        raise empty_domain(request.domain, input)
    line = trace_polyline(target, input, request.output, codes)
    if line is None:
        raise _too_wide(target, request, None)
    allowance = Allowance.of(line, request)
    _require_possible(allowance)
    for narrowing in _narrowings(allowance):
        corridor, core_output = narrowing.corridor(allowance)
        advance()
        if corridor.is_open:
            job = replace(request.job, input=narrowing.core_input, output=core_output)
            found = candidates(corridor, job, advance)
            found, _ = choose(found, corridor, request, advance, partial(_whole, narrowing, request))
            found = _wrapped(found, narrowing, request)
            return found, check(found[0].circuit, narrowing, allowance)
    raise _too_wide(target, request, allowance)


def _narrowings(allowance: Allowance) -> list[Narrowing]:
    """Those that are likely to be smallest come first."""
    found = [*window_narrowings(allowance), *octave_narrowings(allowance)]
    return sorted(found, key=lambda narrowing: narrowing.core_input.bits + narrowing.penalty)


def _require_possible(allowance: Allowance) -> None:
    """Refuse what no circuit of any size could meet, as it shows at the corners."""
    reference = allowance.line.reference(allowance.line.corners)
    corridor = fixed.require_open(reference.corridor(allowance.request.slack), reference, allowance.request)
    if allowance.request.monotone:
        corners = allowance.corners
        pinned = Corridor(np.maximum(corridor.low, corners.floor), np.minimum(corridor.high, corners.ceiling))
        fixed.monotone_part(pinned, reference)


def _whole(narrowing: Narrowing, request: Request, core: Circuit) -> Circuit:
    x = graph.port(request.input)
    y = narrowing.build(x, lambda index: core.instantiate([index])[0])
    circuit, device = Circuit((x,), (y,), (request.input,), (request.output,)), request.priced
    if device.lut_inputs:
        from knotsmith.compiler.mapping.tables import with_tables_mapped  # here, since it loads numba

        aim = Aim.SHALLOW if device.wants_speed else Aim.AREA
        circuit = with_tables_mapped(with_comparisons_split(circuit), device.lut_inputs, _OCTAVE_WORK, aim)
    return laid_out(circuit, request)


def _wrapped(found: list[Candidate], narrowing: Narrowing, request: Request) -> list[Candidate]:
    """The winner as a whole circuit. The others stay cores, priced with the same logic around them."""
    winner, device = found[0], request.priced
    circuit = _whole(narrowing, request, winner.circuit)
    cost, time = device.cost(parts_of(circuit, device)) - winner.cost, delay(circuit) - winner.delay
    starts = [region.first for region in narrowing.regions]
    cores = [region for region in narrowing.regions if isinstance(region, CoreRegion)]
    if len(cores) == 1 and cores[0].sign > 0 and cores[0].dropped >= 0:
        positions = (code - narrowing.core_input.min_code for code in winner.boundaries)
        starts += [max(cores[0].origin + (position << cores[0].dropped), starts[0]) for position in positions]
    whole = replace(winner, circuit=circuit, boundaries=tuple(sorted(set(starts))))
    # What Yosys counted was the core alone.
    return [
        replace(c, reductions=(narrowing.step, *c.reductions), cost=c.cost + cost, delay=c.delay + time, measured=None)
        for c in (whole, *found[1:])
    ]


def _too_wide(target: Target, request: Request, allowance: Allowance | None) -> InfeasibleError:
    input, spare = request.input, request.input.bits - MAX_LISTED_BITS
    ways = [] if allowance is None else _looser(allowance)
    if input.fraction_bits is None:
        ways.append(f"an input of at most {MAX_LISTED_BITS} bits")
    else:
        coarser = replace(input, bits=MAX_LISTED_BITS, scale=input.scale * 2**spare)
        ways.append(f"an input such as {coarser} or {replace(input, bits=MAX_LISTED_BITS)}")
    reach = input.scale * MAX_CORNERS / 4
    low, high = (-reach, reach - input.scale) if input.signed else (0, 2 * reach - input.scale)
    if input.zero_point == 0 and not request.domain:
        ways.append(f"a domain within [{low:g}, {high:.9g}]")
    return InfeasibleError(
        f"{target.name} from {input} to {request.output} cannot be {request.accuracy}"
        f"{' and monotone' * request.monotone} on a core of {MAX_LISTED_BITS} bits, the most that is checked in full, "
        f"whether by straight tails, dropping low bits or normalising. What would fit: {'; '.join(ways)}."
    )


def _looser(allowance: Allowance) -> list[str]:
    """Accuracies, as close as may be to the one asked for, that leave a core which is quick to search."""
    request, step = allowance.request, allowance.request.output.scale

    def fits(**changes: Any) -> bool:
        changed = Allowance(allowance.line, replace(request, rounding="faithful", **changes))
        return any(narrowing.core_input.bits <= _COMFORTABLE_BITS for narrowing in _narrowings(changed))

    is_correct = request.rounding == "correct"
    if is_correct and fits():
        return ["faithful rounding"]
    ways = ["leaving out monotone"] if request.monotone and not is_correct and fits(monotone=False) else []
    # A power of two, by bisection, since a looser tolerance never needs a wider core.
    low, high = 0, request.output.bits
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if fits(atol=step * 2**middle) else (middle + 1, high)
    kind = "a faithful" if is_correct else "an"
    if 0 < low < request.output.bits:
        ways.append(f"atol={step * 2**low!r}, or {kind} output with {low} fewer fraction bits")
    return ways
