"""`compile`: from a target and two formats to a checked design."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import Held, covers_some, finite, read_domain
from knotsmith.accuracy.measurement import measure
from knotsmith.accuracy.reference import FAITHFUL, NEAREST, Reference, Slack
from knotsmith.circuit.evaluate import tighten
from knotsmith.compiler import polynomial, sized_rom
from knotsmith.compiler.design import Design
from knotsmith.compiler.request import MAX_WORDS, Request
from knotsmith.compiler.search import ARCHITECTURES, EFFORTS, Candidate, Job, candidates, checked, merit
from knotsmith.compiler.tabular import rom
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InfeasibleError, InputError, require_integer
from knotsmith.core.format import Format
from knotsmith.core.names import check_name, default_name
from knotsmith.core.progress import progress
from knotsmith.functions import as_target
from knotsmith.tools import synthesize

_SYNTHESISED = 10  # candidates, at high effort
_FAMILIES = {"lut4": ("ice40", "lut4"), "lut6": ("xilinx", "lut6"), "asic": ("gates", "gates")}
_CLEAR_GAIN = 0.93  # more than the cost model's usual error


def compile(
    target: object,
    input: str | Format | None = None,
    output: str | Format | None = None,
    *,
    name: str | None = None,
    domain: tuple[float, float] | None = None,
    rounding: str = "faithful",
    atol: float | None = None,
    rtol: float | None = None,
    monotone: bool = False,
    architecture: str = "auto",
    reductions: bool = True,
    words: int | None = None,
    device: str = "lut4",
    goal: str = "area",
    effort: str = "normal",
    stages: int = 0,
) -> Design:
    """Find a small circuit for a function, and check it against the function on every input code.

    Args:
        target: a catalogue name, a formula, a curve, `(xs, ys)` samples or a callable.
        input, output: formats such as "s12.8". Outputs saturate.
        name: of the module, the entity and the C function; by default made from the target's.
        domain: input codes outside it may give any output. Without it, samples and fits hold their end values.
        rounding: "faithful", under 1 ULP, or "correct", at most half an ULP.
        atol, rtol: instead of a rounding, `|y - f| <= atol + rtol * |f|`.
        monotone: the output never moves against a monotone target.
        architecture: "auto", "rom", "multipartite", "linear", "quadratic" or "cubic"; or a textbook
            "plain-linear", "plain-quadratic" or "plain-cubic".
        reductions: whether to use symmetry, linear parts and flat tails.
        words: instead of `input`, a plain ROM of this many words, each for an equal cell of `domain`.
        device: "lut4", "lut6", "asic", "blocks" (block RAM and DSPs) or "cpu".
        goal: "area" or "speed".
        effort: "quick", "normal", or "high", which also needs Yosys.
        stages: clocks from input to output; 0 is combinational.
    """
    function, brings_its_own = as_target(target), domain is None
    domain = read_domain(domain, function)
    if output is None or (input is None) == (words is None):
        raise InputError(
            "Give an output format and either an input format or words, as in input='s12.8', output='s12.8'."
        )
    words = words if words is None else require_integer("words", words, 2, MAX_WORDS)
    input = sized_rom.address_format(words, domain) if words else Format.parse(input or "")
    request = Request(
        input,
        Format.parse(output),
        default_name(function.name) if name is None else check_name(name),
        domain,
        rounding,
        atol,
        rtol,
        bool(monotone),
        architecture,
        bool(reductions),
        words,
        device,
        goal,
        effort,
        stages,
    )
    held = domain if brings_its_own and domain and not words and covers_some(domain, input) else None
    if held:
        function, domain, request = Held(function, held), None, replace(request, domain=None)
    elif words and domain:
        function = Held(function, domain)  # The first address's value can round to just outside the range.
    names = list(ARCHITECTURES) if architecture == "auto" else [architecture]
    job = Job(request.input, request.output, names, request.priced, EFFORTS[effort], request.reductions)
    with progress(f"Compiling {request.name}") as advance:
        if words:
            x, between = sized_rom.cell_values(function, request.input, request.output, words)
            reference = Reference.of(function, request.input, request.output, (x[0, 0], x[-1, 0]))
            corridor = sized_rom.cell_corridor(between, request.input)
            job = replace(job, architectures=["rom"], reductions=False)
        else:
            reference = Reference.of(function, request.input, request.output, domain)
            corridor = _open(reference.corridor(request.slack), reference, request)
        corridor = _monotone(corridor, reference) if monotone else corridor
        found = (
            _climb(corridor, reference, request, job, advance) if request.bound else candidates(corridor, job, advance)
        )
        if effort == "high" and device in _FAMILIES:
            found = _measured(found, request, job, advance)
        found, outputs = _first_checked(found, corridor, request)
    del corridor
    errors = measure(reference, outputs, None if words else request.slack, (x, between) if words else None)
    command = request.command(function.name) if isinstance(target, str) else ""
    return Design.of(function.name, request, found, replace(errors, held=held and finite(held, input)), command)


def _open(corridor: Corridor, reference: Reference, request: Request) -> Corridor:
    """Refuse a tolerance that falls between two output codes."""
    if corridor.is_open:
        return corridor
    closed = np.flatnonzero(corridor.low > corridor.high)
    step, index = request.output.scale, int(closed[0])
    value = (reference.clipped()[index] - request.output.zero_point) * step
    raise InfeasibleError(
        f"{request.bound} cannot hold at x = {request.input.decode(request.input.min_code + index):g}, where "
        f"{reference.target.name} is {value:.6g} and {request.output} has steps of {step:g} ({len(closed):,} inputs "
        f"fail). Use atol={step / 2!r} or more, or more output fraction bits."
    )


def _monotone(corridor: Corridor, reference: Reference) -> Corridor:
    """Keep only the codes that a monotone output can pass through."""
    values = reference.clipped()[reference.cared]
    direction = 1 if values[-1] >= values[0] else -1
    low = np.maximum.accumulate(corridor.low[::direction])[::direction]
    high = np.minimum.accumulate(corridor.high[::-direction])[::-direction]
    if (low > high).any():
        x = reference.input.decode(reference.input.min_code + np.flatnonzero(low > high)[[0, -1]])
        raise InfeasibleError(
            f"No monotone output is accurate enough: {reference.target.name} turns back between x = {x[0]:g} and "
            f"{x[1]:g}. Leave out monotone, or give a domain on which it is monotone."
        )
    return Corridor(low, high, direction)


def _climb(
    corridor: Corridor, reference: Reference, request: Request, job: Job, advance: Callable[[], None]
) -> list[Candidate]:
    """Search a fixed ladder of ever looser tolerances up to the one asked for, and keep the best.

    A looser request repeats every search of a tighter one, so however a single search fares, it is never larger.
    """
    base = reference.corridor(FAITHFUL)
    covers_faithful = bool(((corridor.low <= base.low) & (base.high <= corridor.high)).all())
    if not covers_faithful and request.slack.ulps < 1:
        base = reference.corridor(NEAREST)
    best: list[Candidate] = []
    for rung in (None, *_rungs(request.slack, reference)):
        wider = reference.corridor(rung, exact=False) if rung else base
        low, high = np.minimum(wider.low, base.low), np.maximum(wider.high, base.high)
        allowed = Corridor(np.maximum(low, corridor.low), np.minimum(high, corridor.high), corridor.direction)
        if not allowed.is_open:  # possible only where monotony has narrowed the corridor
            allowed = corridor
        found = candidates(allowed, replace(job, effort=EFFORTS["quick"]) if rung else job, advance)
        if found and (not best or merit(found[0], job.device) < _CLEAR_GAIN * merit(best[0], job.device)):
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


def _measured(found: list[Candidate], request: Request, job: Job, advance: Callable[[], None]) -> list[Candidate]:
    """Synthesise the leaders, and rank them by their real counts."""
    family, figure = _FAMILIES[request.device]
    leaders: list[Candidate] = []
    for candidate in found[:_SYNTHESISED]:
        if candidate.cost <= 1.3 * found[0].cost + 10 or not leaders:
            counts = synthesize(tighten(candidate.circuit), request.name, families=family, timing=False)
            leaders.append(replace(candidate, measured=getattr(counts, figure)))
            advance()
    others = [candidate for candidate in found if not any(candidate.circuit is known.circuit for known in leaders)]
    return sorted(leaders, key=lambda candidate: merit(candidate, job.device)) + others


def _first_checked(found: list[Candidate], corridor: Corridor, request: Request) -> tuple[list[Candidate], Ints]:
    """Drop leaders until one gives an allowed output for every input code."""
    for place, candidate in enumerate(found):
        if passed := checked(candidate, corridor):
            return [passed[0], *found[place + 1 :]], passed[1]
    chosen = request.architecture != "auto"
    kind = f"{request.architecture} " * chosen + "circuit"
    raise InfeasibleError(
        f"Found no {kind} that is {request.accuracy}{' and monotone' * request.monotone} from {request.input} to "
        f"{request.output}, within {polynomial.MAX_SEGMENTS:,} segments or {1 << rom.MAX_ADDRESS_BITS:,} words. "
        f"Loosen the accuracy or use fewer bits{', or let the architecture be auto' * chosen}."
    )
