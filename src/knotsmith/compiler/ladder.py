"""The search under a tolerance, arranged so that a looser tolerance never gives a larger circuit."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.reference import FAITHFUL, NEAREST, Reference, Slack
from knotsmith.accuracy.settled import pin_settled
from knotsmith.compiler.heats import with_luts
from knotsmith.compiler.request import Request
from knotsmith.compiler.search import EFFORTS, Candidate, Job, candidates, merit

_CLEAR_GAIN = 0.93  # more than the cost model's usual error
_RUNG_ANNEALING = replace(EFFORTS["quick"], polish=0.3, heats=(2, 1))


def climb(
    corridor: Corridor, reference: Reference, request: Request, job: Job, advance: Callable[[], None]
) -> list[Candidate]:
    """Search a fixed ladder of ever looser tolerances up to the one asked for, and keep the best.

    A looser request repeats every search of a tighter one, so however a single search fares, it is never larger. That
    includes annealing, which can change the order, so the candidates come back with their LUTs.
    """
    base = reference.corridor(FAITHFUL)
    base = pin_settled(base, reference) if request.exact_tails else base
    covers_faithful = bool(((corridor.low <= base.low) & (base.high <= corridor.high)).all())
    if not covers_faithful and request.slack.ulps < 1:
        base = reference.corridor(NEAREST)
    best: list[Candidate] = []
    to_beat = math.inf  # the merit that the last search to be annealed was expected to have
    rung_job = replace(job, effort=EFFORTS["quick"], both_goals=False)
    polishing = replace(rung_job, effort=job.effort if job.effort is EFFORTS["quick"] else _RUNG_ANNEALING)
    for rung in (None, *_rungs(request.slack, reference)):
        wider = reference.corridor(rung, exact=False) if rung else base
        low, high = np.minimum(wider.low, base.low), np.maximum(wider.high, base.high)
        allowed = Corridor(np.maximum(low, corridor.low), np.minimum(high, corridor.high), corridor.direction)
        if not allowed.is_open:  # possible only where monotony has narrowed the corridor
            allowed = corridor
        found = candidates(allowed, rung_job if rung else job, advance)
        if found and merit(found[0], job.device) < _CLEAR_GAIN * to_beat:
            to_beat, found = merit(found[0], job.device), with_luts(found, polishing if rung else job, advance)
            if not best or merit(found[0], job.device) < merit(best[0], job.device):
                best = [*found, *best[:1]]
        if best and best[0].cost < 1:
            break
    return best


def _rungs(slack: Slack, reference: Reference) -> Iterator[Slack]:
    """Up in `atol` alone, then in `rtol`; in longer strides where each search takes longer."""
    stride = 0.5 if reference.input.bits <= 14 else 1 if reference.input.bits <= 18 else 3
    span = reference.output.bits
    if slack.ulps < 1:
        ladder = [0.55, 0.6, 0.7, 0.8, 0.9][:: math.ceil(stride)]
    else:
        ladder = (2.0 ** np.arange(stride, span + stride, stride)).tolist()
    ulps = [rung for rung in ladder if rung <= slack.ulps]
    yield from map(Slack, ulps)
    peak = max(float(np.nanmax(np.abs(reference.clipped() - reference.output.zero_point))), 1)
    floor = max(ulps, default=min(slack.ulps, 1.0 if slack.ulps >= 1 else 0.5))
    for relative in (2.0 ** np.arange(-span - 2, 1, 2 * stride)).tolist():
        if floor / 2 <= relative * peak and relative <= slack.relative:
            yield Slack(floor, relative)
