"""Annealing the leading candidates' tables into LUTs: many of them briefly, then the best for longer."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from knotsmith.compiler.cost import Device
from knotsmith.compiler.mapping.levels import Aim
from knotsmith.compiler.search import Candidate, Job, area_limit, merit, priced, ranked
from knotsmith.core.threads import in_threads

_WORK = 2e6  # for a 12-bit input, in the annealer's steps of about a microsecond
_GROWTH, _MOST_WORK = 1.55, 12e6  # for each further bit, and in all
_EASED = 1.25  # times the limit on area, in early heats: a short run leaves a table larger than a long one will
_LEAST_ROOM = 1.1  # times the smallest design that raced for speed
_SIBLING_HANDICAP = 1.04  # for each better candidate of the same architecture and reductions, so others get to race


class _Entrant(NamedTuple):
    start: Candidate
    aim: Aim


def with_luts(found: Sequence[Candidate], job: Job, advance: Callable[[], None]) -> list[Candidate]:
    """The leaders with their tables as LUTs, the best first; or all as they are, where that is left to synthesis."""
    if not (found and job.device.lut_inputs):
        return list(found)
    goals = (False, True) if job.both_goals else (job.device.wants_speed,)
    work = min(_WORK * _GROWTH ** (job.input.bits - 12), _MOST_WORK) * job.effort.polish
    limit, mapped = area_limit(found), []
    for for_speed in goals:
        own = [candidate for candidate in found if candidate.for_speed == for_speed] or found
        goal_job = replace(job, device=replace(job.device, wants_speed=for_speed))
        mapped += _raced(own, goal_job, work, limit, advance)
        # Until now the limit has rested on forecasts, which can be too low for any design to keep to it.
        limit = max(limit, _LEAST_ROOM * min(each.cost for each in mapped)) if for_speed else area_limit(mapped)
    return ranked(mapped, job.device, limit)


def _raced(
    found: Sequence[Candidate], job: Job, work: float, limit: float, advance: Callable[[], None]
) -> list[Candidate]:
    device, heats = job.device, job.effort.heats
    aims = {False: [Aim.AREA], True: [Aim.SHALLOWEST, Aim.SHALLOW]}
    entrants = [_Entrant(each, aim) for each in _seeded(found, device, limit) for aim in aims[each.for_speed]]
    results: dict[Candidate, _Entrant] = {}
    for heat, count in enumerate(heats):
        run = partial(_mapped, device=device, work=work / len(heats) / count, seed=heat)
        for entrant, result in zip(entrants[:count], in_threads(run, entrants[:count]), strict=True):
            results[result] = entrant
            advance()
        entrants = list(dict.fromkeys(results[each] for each in ranked(list(results), device, limit * _EASED)))
    return list(results)


def _mapped(entrant: _Entrant, device: Device, work: float, seed: int) -> Candidate:
    from knotsmith.compiler.mapping.tables import with_tables_mapped  # here, since it loads numba

    circuit = with_tables_mapped(entrant.start.circuit, device.lut_inputs, work, entrant.aim, seed)
    return priced(replace(entrant.start, circuit=circuit), device)


def _seeded(found: Sequence[Candidate], device: Device, limit: float) -> list[Candidate]:
    """In the order in which they are let into the first heat."""
    # Different architectures can end in the same circuit, as a polynomial of degree 0 and a ROM do.
    distinct = {(each.cost, each.delay, each.reductions): each for each in reversed(ranked(found, device, limit))}
    siblings: Counter[tuple[str, tuple[str, ...]]] = Counter()
    ranks = {}
    for each in ranked(list(distinct.values()), device, limit):
        family = each.architecture, each.reductions
        ranks[each] = max(each.cost, limit), merit(each, device) * _SIBLING_HANDICAP ** siblings[family]
        siblings[family] += 1
    return sorted(ranks, key=ranks.__getitem__)
