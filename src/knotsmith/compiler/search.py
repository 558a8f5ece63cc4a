"""The search among reductions and architectures: short walks for all, long ones for the best, then a check."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, tighten, with_each_select
from knotsmith.circuit.timing import delay
from knotsmith.compiler import polynomial, searched
from knotsmith.compiler.cost import Device, Parts, parts_of
from knotsmith.compiler.mapping.sums import with_sums_rebuilt
from knotsmith.compiler.operand import Core, Operand
from knotsmith.compiler.reductions import MAGNITUDE, Reduction, reductions_of
from knotsmith.compiler.tabular import multipartite, rom
from knotsmith.compiler.walk import Exploration
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.core.threads import in_threads

# Each takes a corridor, a device and how long to polish its tables.
ARCHITECTURES: dict[str, Callable[[Corridor, Device, float], Exploration]] = {
    "rom": rom.explore,
    "multipartite": multipartite.explore,
    **{name: partial(polynomial.explore, degree=degree) for degree, name in polynomial.NAMES.items()},
}
# Tried where bytes of flash count, and otherwise only when asked for by name.
SEARCHED = {f"searched-{name}": partial(searched.explore, degree=degree) for degree, name in polynomial.NAMES.items()}
# The textbook designs, for comparison: never chosen unless asked for by name.
PLAIN = {
    f"plain-{name}": partial(polynomial.explore, degree=degree, plain=True) for degree, name in polynomial.NAMES.items()
}

_PROBE_BITS = 13  # a candidate's size is estimated on about this many bits' worth of codes
# Speed may cost this power of the least area: twice it at 100 LUTs. A larger unit has more to gain by spreading out.
_SPEED_PREMIUM = 1.15
_FULL_BITS = 16  # of input; wider ones get fewer trials, since every trial is dearer and every array larger
_LARGE_BITS = 20  # of input, past which a corridor takes so much memory that only the likeliest walks are tried
_CLOSE, _FAR = 1.15, 3  # times the best estimate: a walk this close has several trials finished, one past that none


class Round(NamedTuple):
    survivors: int  # the walks that take part
    trials: int  # that each gets


@dataclass(frozen=True)
class Effort:
    """All counts, never times, so that the result does not depend on the machine."""

    rounds: tuple[Round, ...]
    finalists: int  # trials to finish from each walk of the last round
    polish: float  # scales the annealing of tables
    heats: tuple[int, ...]  # the candidates whose tables are annealed into LUTs in each round, for ever longer


EFFORTS = {
    "quick": Effort((Round(99, 12), Round(2, 100)), finalists=1, polish=0.15, heats=(1,)),
    "normal": Effort((Round(99, 50), Round(6, 200), Round(3, 900)), finalists=4, polish=1.0, heats=(8, 3, 1)),
    "high": Effort((Round(99, 100), Round(10, 400), Round(5, 3000)), finalists=8, polish=3.0, heats=(12, 5, 2)),
}


@dataclass(frozen=True)
class Candidate:
    """A finished circuit. `cost` is in the device's unit and `delay` in ns on an iCE40 HX; both are estimates."""

    architecture: str
    reductions: tuple[str, ...]
    summary: str
    cost: float
    delay: float
    circuit: Circuit
    boundaries: tuple[int, ...] = ()  # the input codes at which segments start
    measured: int | None = None  # cells after synthesis
    for_speed: bool = False  # whether it was built to be fast


@dataclass(frozen=True)
class Job:
    input: Format
    output: Format
    architectures: Sequence[str]
    device: Device
    effort: Effort
    reductions: bool = True
    both_goals: bool = False  # whether to search in full for area and for speed, whichever the device wants


@dataclass(frozen=True, eq=False)
class _Contender:
    reduction: Reduction
    name: str
    walk: Exploration
    overhead: float  # of the reductions, unless the walk counts it

    @property
    def cost(self) -> float:
        return self.walk.cost + self.overhead


def candidates(corridor: Corridor, job: Job, advance: Callable[[], None]) -> list[Candidate]:
    """Circuits for the corridor, the best first. None has been checked yet."""
    device, wants_small = job.device, job.both_goals or not job.device.wants_speed
    # The smallest designs set the limit on area, so even a search for speed needs to know roughly how small they are.
    small = replace(
        job, device=replace(device, wants_speed=False), effort=job.effort if wants_small else EFFORTS["quick"]
    )
    found = _searched(corridor, small, advance)
    if found and (device.wants_speed or job.both_goals):
        fast = replace(device, wants_speed=True, area_limit=area_limit(found))
        found += _searched(corridor, replace(job, device=fast), advance)
    return ranked(found, device)


def area_limit(found: Iterable[Candidate]) -> float:
    """The most area that speed may take."""
    return float(min((candidate.cost for candidate in found), default=0) ** _SPEED_PREMIUM + 2)


def ranked(found: Sequence[Candidate], device: Device, limit: float | None = None) -> list[Candidate]:
    """The best first. Those over the limit on area, by default their own, come last, from the smallest."""
    most = area_limit(found) if limit is None else limit
    return sorted(found, key=lambda candidate: (max(candidate.cost, most), merit(candidate, device)))


def _searched(corridor: Corridor, job: Job, advance: Callable[[], None]) -> list[Candidate]:
    thrift = 1 + max(job.input.bits - _FULL_BITS, 0) / 2
    opening, *later = job.effort.rounds
    contenders: list[_Contender] = []
    always_fold = job.input.bits > _LARGE_BITS
    for reduction in (
        reductions_of(corridor, job.output, always_fold=always_fold) if job.reductions else [Reduction(corridor)]
    ):
        overhead = job.device.cost(Parts(float, choice=reduction.overhead, operation=7 * len(reduction.steps)))
        around = Parts(float, choice=reduction.overhead, level=reduction.levels)
        device = replace(job.device, around=around) if job.device.wants_speed else job.device
        fresh = []
        for name in _worth_trying(job, reduction):
            walk = (ARCHITECTURES | SEARCHED | PLAIN)[name](reduction.corridor, device, job.effort.polish)
            fresh.append(_Contender(reduction, name, walk, overhead * (not device.wants_speed)))
        _walk_on(fresh, opening.trials, job, lambda: None)
        contenders += fresh
        # Losers go at once, since each walk holds a corridor in memory.
        contenders = _best(contenders, later[0].survivors if thrift < 3 else 3, per_architecture=thrift < 3)
        advance()
    leaders = [contender for contender in contenders if contender.name != "rom"]  # A ROM's walk is over by now.
    for survivors, trials in later:
        leaders = _best(leaders, survivors, per_architecture=False)
        _walk_on(leaders, int(trials / thrift), job, advance)
    found = []
    least = min((contender.cost for contender in contenders), default=0)
    for contender in contenders:
        # A ROM's estimate is the roughest, and a small one is quick to finish.
        if contender.cost <= least * (_FAR if job.effort.finalists > 1 else 1.2) + 30 * (contender.name == "rom"):
            close = contender in leaders and contender.cost <= least * _CLOSE
            cores = contender.walk.cores(max(int(job.effort.finalists / thrift), 1) if close else 1)
            found += [candidate for core in cores for candidate in _finished(contender.reduction, core, job)]
            advance()
    return found


def _walk_on(contenders: Sequence[_Contender], trials: int, job: Job, advance: Callable[[], None]) -> None:
    """A wide input's walks take turns, since each has large arrays."""
    each = in_threads if job.input.bits <= _LARGE_BITS else map
    for _ in each(lambda contender: contender.walk.advance(trials), contenders):
        advance()


def _worth_trying(job: Job, reduction: Reduction) -> list[str]:
    corridor = reduction.corridor
    if len(job.architectures) == 1:
        return list(job.architectures)
    hopeless = {
        "multipartite": corridor.bits > multipartite.MAX_ADDRESS_BITS,
        "quadratic": corridor.bits < 5,  # These leave a segment too few codes to need such a degree.
        "cubic": corridor.bits < 9,
    }
    if MAGNITUDE in reduction.steps and job.device.wants_speed:  # It takes a whole carry chain to save one bit of t.
        hopeless |= dict.fromkeys(ARCHITECTURES.keys() - {"rom"}, True)
    hopeless |= dict.fromkeys(SEARCHED, corridor.bits < 7)  # the search's code alone outweighs a table this short
    return [name for name in job.architectures if not hopeless.get(name)]


def _best(contenders: list[_Contender], count: int, *, per_architecture: bool) -> list[_Contender]:
    """The cheapest walks; `per_architecture` also keeps each architecture's best, and every ROM."""
    working = sorted(
        (contender for contender in contenders if contender.cost < np.inf), key=lambda contender: contender.cost
    )
    firsts = {contender.name: contender for contender in reversed(working)}
    return [
        contender
        for place, contender in enumerate(working)
        if place < count or (per_architecture and (firsts[contender.name] is contender or contender.name == "rom"))
    ]


def _finished(reduction: Reduction, core: Core, job: Job) -> Iterator[Candidate]:
    x = graph.port(job.input)
    try:
        y = reduction.around(core.build)(Operand(x, job.input.bits, job.input.signed))
    except InfeasibleError:  # wider than the evaluator's integers
        return
    circuit = Circuit((x,), (y,), (job.input,), (job.output,))
    starts = reduction.boundaries(np.array(core.starts, np.int64)) + job.input.min_code
    if job.device.lut_inputs:
        circuit = with_sums_rebuilt(circuit, job.device.lut_inputs, for_speed=job.device.wants_speed)
    unpriced = Candidate(core.architecture, reduction.steps, core.summary, 0, 0, circuit, tuple(starts.tolist()))
    yield priced(replace(unpriced, for_speed=job.device.wants_speed), job.device)


def priced(candidate: Candidate, device: Device) -> Candidate:
    """With the cost and the delay that its circuit would have, were each signal only as wide as it needs to be."""
    circuit = candidate.circuit
    codes = _probes(circuit.input_formats[0], np.array(candidate.boundaries, np.int64))
    sized = tighten(circuit, with_each_select(codes, np.arange(circuit.channels)) if circuit.channels else codes)
    return replace(candidate, cost=device.cost(parts_of(sized, device)), delay=delay(sized))


def _probes(form: Format, starts: Ints) -> Ints:
    """Evenly spread codes, and both sides of every boundary, where most signals reach their extremes."""
    even = np.arange(form.min_code, form.max_code + 1, (1 << max(form.bits - _PROBE_BITS, 0)) | 1)
    return np.clip(np.concatenate([even, starts, starts - 1, [form.max_code]]), form.min_code, form.max_code)


def merit(candidate: Candidate, device: Device) -> float:
    """Lower is better. A tenth of the delay is worth a percent of the area, and the other way round for speed."""
    area = 1 + len(candidate.reductions) / 10 + (candidate.cost if candidate.measured is None else candidate.measured)
    if device.counts_flash:
        return area
    return candidate.delay * area**0.1 if device.wants_speed else area * candidate.delay**0.1


def checked(candidate: Candidate, corridor: Corridor) -> tuple[Candidate, Ints] | None:
    """With exact ranges, and its output for every code, if each of those is inside the corridor."""
    circuit = tighten(candidate.circuit)
    outputs = evaluate(circuit, circuit.input_formats[0].codes()[:, None])[:, 0]
    if ((outputs < corridor.low) | (outputs > corridor.high)).any():
        return None
    if corridor.direction and (corridor.direction * np.diff(outputs) < 0).any():
        return None
    return replace(candidate, circuit=circuit), outputs
