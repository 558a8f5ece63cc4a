"""A unit between two fixed-point formats, from its corridor to its measured error."""

from collections.abc import Callable
from functools import partial

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.measurement import CodeErrors, measure
from knotsmith.accuracy.reference import Reference
from knotsmith.accuracy.repeats import hold_repeats
from knotsmith.accuracy.settled import pin_settled
from knotsmith.compiler.clocked import for_each_goal
from knotsmith.compiler.ladder import climb
from knotsmith.compiler.request import Request
from knotsmith.compiler.search import Candidate, candidates
from knotsmith.compiler.winner import choose
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.target import Target


def solve(target: Target, request: Request, advance: Callable[[], None]) -> tuple[list[Candidate], CodeErrors]:
    reference = Reference.of(target, request.input, request.output, request.domain)
    corridor = allowed_outputs(reference, request)
    if request.bound:
        found = for_each_goal(partial(climb, corridor, reference, request, advance=advance), request)
    else:
        found = candidates(corridor, request.job, advance)
    found, outputs = choose(found, corridor, request, advance, has_luts=bool(request.bound))
    del corridor  # At 24 bits, measuring needs its memory.
    return found, measure(reference, outputs, request.slack)


def allowed_outputs(reference: Reference, request: Request) -> Corridor:
    """The corridor that the request's accuracy leaves, or a refusal that says where it closes."""
    corridor = require_open(reference.corridor(request.slack), reference, request)
    corridor = hold_repeats(corridor, reference, request.slack, request.accuracy)
    corridor = pin_settled(corridor, reference) if request.exact_tails else corridor
    return monotone_part(corridor, reference) if request.monotone else corridor


def require_open(corridor: Corridor, reference: Reference, request: Request) -> Corridor:
    """Refuse a tolerance that falls between two output codes."""
    if corridor.is_open:
        return corridor
    closed = np.flatnonzero(corridor.low > corridor.high)
    step, index = request.output.scale, int(closed[0])
    count = f"{len(closed):,}" + " or more" * (reference.codes is not None)
    value = (reference.clipped()[index] - request.output.zero_point) * step
    raise InfeasibleError(
        f"{request.bound} cannot hold at x = {reference.x_at(index):g}, where "
        f"{reference.target.name} is {value:.6g} and {request.output} has steps of {step:g} ({count} inputs "
        f"fail). Use atol={step / 2!r} or more, or more output fraction bits."
    )


def monotone_part(corridor: Corridor, reference: Reference) -> Corridor:
    """Keep only the codes that a monotone output can pass through."""
    values = reference.clipped()[reference.cared]
    direction = 1 if values[-1] >= values[0] else -1
    corridor = Corridor(corridor.low.copy(), corridor.high.copy(), direction)
    corridor.keep_monotone()
    if not corridor.is_open:
        x = reference.x_at(np.flatnonzero(corridor.low > corridor.high)[[0, -1]])
        raise InfeasibleError(
            f"No monotone output is accurate enough: {reference.target.name} turns back between x = {x[0]:g} and "
            f"{x[1]:g}. Leave out monotone, or give a domain on which it is monotone. If it only dips from a flat "
            "tail, exact_tails=False (--no-exact-tails) lets a tolerance cover the dip."
        )
    return corridor
