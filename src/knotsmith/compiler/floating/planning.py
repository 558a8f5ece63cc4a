"""The search among plans: quick searches of their cores to compare them, then a full one for the best."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import product

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit.evaluate import tighten
from knotsmith.circuit.graph import width_of
from knotsmith.circuit.timing import delay
from knotsmith.compiler.cost import parts_of
from knotsmith.compiler.floating.antilog import Antilog, mantissa_corridor
from knotsmith.compiler.floating.assembly import Assembly
from knotsmith.compiler.floating.plans import Plan
from knotsmith.compiler.floating.surround import Surround
from knotsmith.compiler.search import ARCHITECTURES, EFFORTS, Candidate, Effort, Job, candidates, merit
from knotsmith.core.format import Format

_MAX_WHOLE_BITS = 12  # up to which one core on the whole input is also tried, since a table of it may be small
_FINALISTS_PER_PLAN = 4  # of the effort, for each plan that gets a full search
_CORES_TRIED = 3  # of each region's best, since what surrounds a core can change their order


@dataclass
class Planner:
    surround: Surround
    job: Job
    advance: Callable[[], None]
    _cores: dict[tuple[bytes, bytes, Effort], list[Candidate]] = field(default_factory=dict)

    def candidates(self) -> list[Candidate]:
        """Whole units, the best first. None has been checked yet."""
        sizes, quick, job = self.surround.sizes, EFFORTS["quick"], self.job
        tried: dict[Plan, list[Candidate]] = {}

        def score(plan: Plan) -> float:
            if plan not in tried:
                tried[plan] = self._units(plan, quick, 1)
            return min((merit(unit, job.device) for unit in tried[plan]), default=math.inf)

        best = min(sizes.first_plans(), key=score)
        if job.effort is not quick:
            for settings in sizes.variations(best):
                best = min([best, *(best._replace(**setting) for setting in settings)], key=score)  # type: ignore[arg-type]
        found = [unit for units in tried.values() for unit in units]
        if job.effort is not quick:
            for plan in sorted(tried, key=score)[: job.effort.finalists // _FINALISTS_PER_PLAN]:
                found += self._units(plan, job.effort, _CORES_TRIED) if score(plan) < 1.1 * score(best) else []
        if job.input.bits <= _MAX_WHOLE_BITS:
            found += [replace(whole, boundaries=()) for whole in candidates(self.surround.corridor, job, self.advance)]
        return sorted(found, key=lambda unit: merit(unit, job.device))

    def _search(self, corridor: Corridor, job: Job) -> list[Candidate]:
        key = corridor.low.tobytes(), corridor.high.tobytes(), job.effort
        if key not in self._cores:
            least, most = int(corridor.low.min()), int(corridor.high.max())
            job = replace(job, input=Format(corridor.bits, False), output=Format(width_of(least, most), least < 0))
            self._cores[key] = candidates(corridor, job, self.advance)
        return self._cores[key]

    def _antilog(self, plan: Plan, job: Job) -> Antilog | None:
        sizes = self.surround.sizes
        if not sizes.steep(plan).any():
            return None
        corridor = mantissa_corridor(sizes.output.layout, plan.antilog)
        unit = self._search(corridor, replace(job, architectures=list(ARCHITECTURES)))[0].circuit
        return Antilog(sizes.output.layout, tighten(unit), plan.underflow)

    def _units(self, plan: Plan, effort: Effort, count: int) -> list[Candidate]:
        job = replace(self.job, effort=effort)
        assembly = Assembly(self.surround.sizes, plan, self._antilog(plan, job))
        if assembly.regions is None:
            return []
        units = []
        for cores in product(*(self._search(region.packed.corridor, job)[:count] for region in assembly.regions)):
            circuit = self.surround.around(assembly.build([core.circuit for core in cores]))
            sized = tighten(circuit)
            names = [region.name for region in assembly.regions]
            parts = [f"a {core.architecture} {name} of {core.summary}" for name, core in zip(names, cores, strict=True)]
            unit = Candidate(
                architecture=cores[0].architecture if cores else "rom",
                reductions=(*assembly.steps, *dict.fromkeys(step for core in cores for step in core.reductions)),
                summary=" and ".join([cores[0].summary, *parts[1:]]) if cores else "no core",
                cost=job.device.cost(parts_of(sized, job.device)),
                delay=delay(sized),
                circuit=circuit,
                for_speed=any(core.for_speed for core in cores),
            )
            units.append(unit)
        return units
