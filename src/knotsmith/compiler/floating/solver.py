"""A unit with a floating-point input or output, from its allowed outputs to its measured error."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import Held
from knotsmith.accuracy.measurement import CodeErrors
from knotsmith.accuracy.patterns import PatternReference
from knotsmith.accuracy.repeats import differing_samples, disagreement_near
from knotsmith.accuracy.settled import pin_settled
from knotsmith.compiler.clocked import for_each_goal
from knotsmith.compiler.fixed import allowed_outputs, monotone_part
from knotsmith.compiler.floating.planning import Planner
from knotsmith.compiler.floating.surround import Surround
from knotsmith.compiler.request import ROUNDINGS, Request
from knotsmith.compiler.search import Candidate
from knotsmith.compiler.winner import choose
from knotsmith.core.arrays import Floats
from knotsmith.core.target import Target


def solve(target: Target, request: Request, advance: Callable[[], None]) -> tuple[list[Candidate], CodeErrors]:
    reference = _reference(target, request)
    corridor = _accurate(reference, request)
    if samples := differing_samples(target):
        sides = [_accurate(_reference(Held(rows, samples.domain), request), request) for rows in samples.extremes]
        corridor = Corridor(np.max([side.low for side in sides], axis=0), np.min([side.high for side in sides], axis=0))
        if not corridor.is_open:
            x = np.clip(reference.x[np.argmax(corridor.low > corridor.high)], *samples.domain)
            raise disagreement_near(samples, x, request.accuracy, request.output)
    if request.exact_tails:
        corridor = pin_settled(corridor, reference.numbers)
    if request.monotone:
        corridor = _in_order(monotone_part(corridor, reference.numbers), reference.numbers.clipped())
    surround = Surround(reference, corridor, request.reductions)
    found = for_each_goal(lambda job: Planner(surround, job, advance).candidates(), request)
    found, outputs = choose(found, surround.corridor, request, advance)
    return found, reference.measure(outputs, ROUNDINGS[request.rounding], request.bound)


def _reference(target: Target, request: Request) -> PatternReference:
    return PatternReference.of(target, request.input, request.output, request.domain, flush=request.flush_subnormals)


def _accurate(reference: PatternReference, request: Request) -> Corridor:
    """For each of the reference's codes, the signed ranks that the accuracy allows, or the fixed-point codes."""
    if not request.output.floating:
        return allowed_outputs(reference.numbers, replace(request, monotone=False, exact_tails=False))
    if request.bound:
        return reference.within(request.bound)
    return reference.flushed(reference.numbers.corridor(request.slack))


def _in_order(corridor: Corridor, values: Floats) -> Corridor:
    """Narrow a monotone corridor until no two inputs overlap, so that every choice from it is monotone.

    A core cannot see to the order by itself, since neighbouring inputs may come from different cores.
    """
    rising = slice(None, None, corridor.direction)
    low, high = corridor.low[rising].copy(), corridor.high[rising].copy()
    between = np.maximum.accumulate(np.rint((values[rising][:-1] + values[rising][1:]) / 2).astype(np.int64))
    between = np.clip(between, low[:-1], high[1:])
    low[1:], high[:-1] = np.maximum(low[1:], between), np.minimum(high[:-1], between)
    return Corridor(low[rising], high[rising])
