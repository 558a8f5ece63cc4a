"""A few functions in one unit, with their coefficients as logic.

Each function keeps its own reductions, such as a fold or a ReLU part, and leaves its own corridor: a section. One
polynomial core serves the sections laid end to end, so its address is the section's number above the offset.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.banks.choosing import Chooser, bank_circuit
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler import polynomial
from knotsmith.compiler.cost import Parts
from knotsmith.compiler.heats import with_luts
from knotsmith.compiler.mapping.sums import with_sums_rebuilt
from knotsmith.compiler.operand import Build, Core, Operand
from knotsmith.compiler.polynomial.segmenter import Memory, Scope, Sets, find_sets
from knotsmith.compiler.polynomial.space import Sizing, Space
from knotsmith.compiler.reductions import MAGNITUDE, RAMPS, SHIFT, TAILS, Reduction, reductions_of
from knotsmith.compiler.search import Candidate, Job, priced
from knotsmith.compiler.walk import Walk
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InfeasibleError

_RANKING_TRIALS = 24  # to tell which of a function's reductions leaves the cheapest core
# Which reductions a function may use. What is best for each alone need not be best for all: one function's flat tails
# save no address bit that another needs, one function's fold makes every function pay for the inverters, and its shift
# makes them pay for a multiplexer on the offset.
_POLICIES: tuple[Callable[[Reduction], bool], ...] = (
    lambda reduction: True,
    lambda reduction: TAILS not in reduction.steps,
    lambda reduction: TAILS not in reduction.steps and not reduction.corridor.folded,
    lambda reduction: SHIFT not in reduction.steps,
)


@dataclass(frozen=True, eq=False)
class _SharedCore:
    reductions: Sequence[Reduction]  # one for each section
    walk: Walk[Sizing]
    overhead: float

    @property
    def cost(self) -> float:
        return self.walk.cost + self.overhead


def shared_cores(
    corridors: Sequence[Corridor], sections: Ints, job: Job, advance: Callable[[], None]
) -> list[Candidate]:
    """Unchecked circuits in which channel k stays inside `corridors[sections[k]]`."""
    degrees = [degree for degree, name in polynomial.NAMES.items() if name in job.architectures]
    contenders = []
    for reductions in _combinations(corridors, job, advance) if degrees else ():
        # Functions with the same steps share most of the logic for them.
        overhead = sum({reduction.steps: _overhead(reduction, job) for reduction in reductions}.values())
        for degree in degrees:
            space = _SectionSpace.of([reduction.corridor for reduction in reductions], job, degree)
            contenders.append(_SharedCore(reductions, Walk(space.starts(), space.attempt, space.spent), overhead))
    for survivors, trials in job.effort.rounds:
        contenders = sorted(contenders, key=lambda contender: contender.cost)[:survivors]
        for contender in contenders:
            contender.walk.advance(int(trials / (1 + max(job.input.bits - 16, 0) / 2)))
            advance()
        contenders = [contender for contender in contenders if contender.cost < np.inf]
    found = [
        candidate
        for contender in contenders
        for core in contender.walk.cores(job.effort.finalists)
        for candidate in _finished(contender.reductions, core, sections, job)
    ]
    return with_luts(found, replace(job, both_goals=False), advance)


def _overhead(reduction: Reduction, job: Job) -> float:
    return job.device.cost(Parts(float, choice=reduction.overhead, operation=7 * len(reduction.steps)))


def _combinations(corridors: Sequence[Corridor], job: Job, advance: Callable[[], None]) -> list[list[Reduction]]:
    """Under each policy, every function's cheapest reduction."""
    chosen = []
    for corridor in corridors:
        best = [(np.inf, Reduction(corridor))] * len(_POLICIES)
        for reduction in reductions_of(corridor, job.output) if job.reductions else ():
            if MAGNITUDE not in reduction.steps:  # which pays only for a plain table
                walk = polynomial.explore(reduction.corridor, job.device, 0, degree=1 + (job.input.bits > 12))
                walk.advance(_RANKING_TRIALS)
                cost = walk.cost + _overhead(reduction, job)
                best = [
                    (cost, reduction) if allows(reduction) and cost < known[0] else known
                    for allows, known in zip(_POLICIES, best, strict=True)
                ]
                advance()
        chosen.append([reduction for _, reduction in best])
    return [_on_one_scale(combination) for combination in dict.fromkeys(zip(*chosen, strict=True))]


def _on_one_scale(reductions: Sequence[Reduction]) -> list[Reduction]:
    """A shallow ramp leaves a corridor with more fraction bits. Give the others as many, or the core spans both."""
    widths = [int(np.quantile(r.corridor.high - r.corridor.low, 0.1)) for r in reductions]
    units = [max(width.bit_length() - 1, 0) for width in widths]
    finest = max((unit for unit, r in zip(units, reductions, strict=True) if _has_ramp(r)), default=0)
    return [_finer(r, finest - unit) if unit < finest else r for r, unit in zip(reductions, units, strict=True)]


def _has_ramp(reduction: Reduction) -> bool:
    return any(step in RAMPS for step in reduction.steps)


def _finer(outer: Reduction, bits: int) -> Reduction:
    def wrap(operand: Operand, core: Build) -> Node:
        return graph.add(graph.shift(core(replace(operand, carry=graph.constant(0))), -bits), operand.carry)

    low, high = outer.corridor.low << bits, ((outer.corridor.high + 1) << bits) - 1
    return outer.then("a finer scale", replace(outer.corridor, low=low, high=high), wrap, 0)


@dataclass
class _SectionSpace(Space):
    """Its own corridor, which only shapes the walk's first steps, is the longest section, or the longest folded one."""

    sections: Sequence[Corridor] = ()
    memories: list[Memory] = field(default_factory=list)

    @classmethod
    def of(cls, sections: Sequence[Corridor], job: Job, degree: int) -> "_SectionSpace":
        longest = max(sections, key=lambda section: (section.folded, section.bits))
        space = cls(longest, job.device, job.effort.polish, degree, not job.device.has_multiplier, False)
        space.sections = sections
        space.memories = [Memory.empty()._replace(visits=space.memory.visits) for _ in sections]
        return space

    @property
    def section_bits(self) -> int:
        return max(section.bits for section in self.sections)

    def spent(self) -> float:
        return super().spent() / len(self.sections)

    def fit(self, point: Sizing, *, tries: int, checked: int, room: int, keep: int = 1) -> Sets | None:
        model, scope, parts = self.model(point), Scope(point.least, point.greatest, tries, keep, checked), []
        for number, (section, memory) in enumerate(zip(self.sections, self.memories, strict=True)):
            if room <= 0 or (found := find_sets(section, model, scope, memory, room)) is None:
                return None
            parts.append(found._replace(start=found.start + (number << self.section_bits)))
            room -= len(np.unique(found.start)) if keep > 1 else len(found.start)
        return Sets(*map(np.concatenate, zip(*parts, strict=True)))

    def score(self, point: Sizing, found: Sets, aligned: Ints) -> float:
        # A bank's tables are also addressed by the section. Calling each segment shorter makes the estimate count that.
        longer = self.section_bits + (len(self.sections) - 1).bit_length() - self.corridor.bits
        return super().score(point, found._replace(size=found.size - longer), aligned)


@dataclass(frozen=True, eq=False)
class _SectionOperand(Operand):
    """The bits from `section_bits` up are the section's number, which a fold does not invert."""

    section_bits: int = 0

    def offset(self, start: int, size: int) -> Node:
        inside = min(max(self.section_bits - start, 0), size)
        return graph.concatenate(
            graph.bits(self.code, start + inside, size - inside), super().offset(start, inside), inside
        )


def _finished(reductions: Sequence[Reduction], core: Core, sections: Ints, job: Job) -> Iterator[Candidate]:
    chooser, x = Chooser(sections), graph.port(job.input)
    whole = Operand(x, job.input.bits, job.input.signed)
    # A reduction calls its core in the middle of building itself. So each is built twice: to learn what it asks of the
    # core, and then around the shared result. The chooser merges the nodes that this repeats.
    operands: list[Operand] = []

    def recorded(operand: Operand) -> Node:
        operands.append(operand)
        return graph.constant(0)

    for reduction in reductions:
        reduction.around(recorded)(whole)
    try:
        result = core.build(_shared_operand(operands, chooser)).named("core")
        ends = [reduction.around(lambda _: result)(whole) for reduction in reductions]
        y = chooser.choose([graph.bits(end, 0, job.output.bits, signed=job.output.signed) for end in ends], "selected")
    except InfeasibleError:  # wider than the evaluator's integers
        return
    circuit = bank_circuit(x, chooser.select, y, job.input, job.output, len(sections))
    if job.device.lut_inputs:
        circuit = with_sums_rebuilt(circuit, job.device.lut_inputs, for_speed=job.device.wants_speed)
    steps = tuple(dict.fromkeys(step for reduction in reductions for step in reduction.steps))
    unpriced = Candidate(core.architecture, steps, core.summary, 0, 0, circuit, for_speed=job.device.wants_speed)
    yield priced(unpriced, job.device)


def _shared_operand(operands: Sequence[Operand], chooser: Chooser) -> Operand:
    bits = max(operand.bits for operand in operands)

    def padded(operand: Operand, place: int) -> Node:
        """Above a shorter section's own bits the offset is 0, so before the fold's inversion it equals the flip."""
        return operand.unflipped(place, 1) if place < operand.bits else operand.flip

    # The low bits are the same for every function, and need no multiplexer.
    same = min(operand.bits - operand.signed for operand in operands)
    while len({chooser.merged(operand.unflipped(0, same)) for operand in operands}) > 1:
        same -= 1
    code = chooser.number()
    for place in reversed(range(same, bits)):
        code = graph.concatenate(code, chooser.choose([padded(o, place) for o in operands], "offset_bit"), 1)
    return _SectionOperand(
        graph.concatenate(code, operands[0].unflipped(0, same), same),
        bits + (len(operands) - 1).bit_length(),
        flip=chooser.choose([operand.flip for operand in operands], "flip"),
        carry=chooser.choose([operand.carry for operand in operands], "carry"),
        section_bits=bits,
    )
