"""A design in words, as JSON fields and as a page."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from itertools import compress
from typing import TYPE_CHECKING, Any

import numpy as np

from knotsmith import report
from knotsmith.accuracy.measurement import CodeErrors
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.drawing import draw
from knotsmith.compiler import sized_rom
from knotsmith.compiler.request import Request, Requested
from knotsmith.core.bound import figure_beside
from knotsmith.core.command import for_comment
from knotsmith.hardware.clocking import Clocking, clock_fields
from knotsmith.report import Facts, Picture, Section, Table
from knotsmith.tools import Synthesis, Verification

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class CandidateSummary:
    """A candidate. `cost` and `delay_ns` are the models' estimates, and `measured` is a count from Yosys."""

    architecture: str
    reductions: tuple[str, ...]
    summary: str
    cost: float
    delay_ns: float
    measured: int | None

    def __str__(self) -> str:
        return f"{self.architecture}, {self.summary}" + (
            f", after {', '.join(self.reductions)}" if self.reductions else ""
        )


@dataclass(frozen=True, eq=False)
class Description(Requested):
    """Everything about a design but its graph. The winner is `candidates[0]`."""

    target: str
    request: Request
    errors: CodeErrors
    candidates: tuple[CandidateSummary, ...]
    boundaries: tuple[int, ...]  # the input codes at which segments start
    command: str  # empty where no command can name the target or the formats
    clocking: Clocking | None = field(default=None, kw_only=True)

    @property
    def architecture(self) -> str:
        return self.candidates[0].architecture

    @property
    def max_error_ulp(self) -> float:
        return self.errors.max_error_ulp

    @property
    def monotone(self) -> bool:
        return self.errors.monotone

    @property
    def reason(self) -> str:
        """Why the winner won."""
        best, device = self.candidates[0], self.request.priced

        def figures(entry: CandidateSummary) -> str:
            size = f"about {entry.cost:,.0f}" if entry.measured is None else f"by Yosys {entry.measured:,}"
            return f"{size} {device.unit}" + f" and an estimated {entry.delay_ns:g} ns" * (self.request.device != "cpu")

        if self.clocking:
            aim = "has the least latency" if self.request.wants_soonest else "is the smallest"
            return f"It {aim} found for this clock. Without registers it takes {figures(best)}."
        text = f"It is the best found for {self.request.goal}: {figures(best)}."
        rival = next((entry for entry in self.candidates if entry.architecture != best.architecture), None)
        return text + (f" The next architecture, {rival.architecture}, takes {figures(rival)}." if rival else "")

    @property
    def worst_error(self) -> str:
        """In the terms that the accuracy was asked in: ULPs, a real value, or a share of the function's value."""
        bound, closest = self.request.bound, self.errors.closest
        if not bound:
            # A tie, seen through floats, can look a hair over half an ULP.
            error = min(self.max_error_ulp, 0.5) if self.request.rounding == "correct" else self.max_error_ulp
            return f"{figure_beside(error, 0.5, 1)} ULP"
        if not closest:  # as in a design saved by version 0.1
            return f"{self.max_error_ulp * self.output.scale:.3g} absolute"
        if not bound.rtol:
            return figure_beside(min(closest.error, bound.atol), bound.atol)
        if not bound.atol:
            return f"{figure_beside(closest.share * bound.rtol, bound.rtol)} relative"
        return f"{closest.error:.3g} ({figure_beside(100 * closest.share, 100)}% of the tolerance)"

    def _worst(self) -> str:
        closest = self.errors.closest if self.request.bound else None
        return f"{self.worst_error} at x = {closest.x if closest else self.errors.worst_x:.9g}"

    def header(self) -> list[str]:
        """The opening comment of each source file."""
        checked = f"all {self.errors.checked:,} inputs{' in the domain' * self._has_dont_cares} checked"
        if self.errors.coverage:
            checked = "sampled" if self.errors.sampled else checked.replace("checked", "covered")
        first = f"{self.target}: {self.input} -> {self.output}, worst error {self._worst()}, {checked}"
        return [first, *filter(None, [for_comment(self.command)]), str(self.candidates[0]), *self.caveats()]

    @property
    def _has_dont_cares(self) -> bool:
        return self.errors.checked < 1 << self.input.bits

    def caveats(self) -> Iterator[str]:
        errors, request = self.errors, self.request
        if errors.between_ulp is not None:
            yield sized_rom.caveat(request, errors)
        elif self._has_dont_cares and request.domain:
            outside, domain = (1 << self.input.bits) - errors.checked, "[{:g}, {:g}]".format(*request.domain)
            yield (
                f"The one code outside {domain} is a don't-care: its output is arbitrary."
                if outside == 1
                else f"The {outside:,} codes outside {domain} are don't-cares: their outputs are arbitrary."
            )
        if errors.coverage:
            yield errors.coverage
        if errors.held:
            low, high = errors.held
            yield f"{self.target} covers [{low:g}, {high:g}]. Outside that, the output holds the nearer end's value."
        if errors.note:
            yield errors.note
        if errors.saturated:
            low, high = self.output.extremes
            overflows = self.output.floating and self.output.layout.has_infinity
            yield (
                f"The output {'is infinite' if overflows else 'saturates'} on {errors.saturated:,} codes, where the "
                f"function leaves the range of {self.output}, [{low:g}, {high:g}]."
            )
        if request.flush_subnormals:
            yield "Subnormal inputs and results are flushed to zero, and errors are from the flushed values."
        if self.input.floating and not self.output.floating:
            yield f"{self.output} has no NaN, so a NaN input gives the code for 0."

    def verdict(self) -> str:
        return (
            f"{self.target} from {self.input} to {self.output} is {self.request.accuracy}"
            f"{', as far as sampling shows,' * self.errors.sampled} on all "
            f"{self.errors.checked:,} input codes{' in the domain' * self._has_dont_cares}: the worst error is "
            f"{self._worst()}. The output is {'' if self.monotone else 'not '}monotone."
        )

    def summary(self) -> str:
        choice = f"Architecture: {self.candidates[0]}.", self.reason
        return "\n".join([self.verdict(), *self.caveats(), *choice, *self._clock_lines()])

    def __str__(self) -> str:
        return self.summary()

    def fields(self) -> dict[str, Any]:
        """The summary that `--json` prints and design.json starts with."""
        errors, scale = self.errors, self.output.scale
        return {
            "name": self.name,
            "target": self.target,
            "input": str(self.input),
            "output": str(self.output),
            "stages": self.stages,
            **clock_fields(self.clocking),
            **asdict(self.request.ports),
            "accuracy": self.request.accuracy,
            "max_error_ulp": errors.max_error_ulp,
            "max_error": None if self.output.floating else errors.max_error_ulp * scale,
            "max_error_between_addresses": errors.between_ulp and errors.between_ulp * scale,
            "share_of_tolerance": errors.closest and errors.closest.share,
            "worst_x": errors.worst_x,
            "inputs_checked": errors.checked,
            "coverage": errors.coverage,
            "sampled": errors.sampled,
            "dont_cares": (1 << self.input.bits) - errors.checked,
            "saturated": errors.saturated,
            "monotone": errors.monotone,
            "architecture": self.architecture,
            "cost": self.candidates[0].cost,
            "cost_unit": self.request.priced.unit,
            "reason": self.reason,
            "candidates": [asdict(entry) for entry in self.candidates],
            "command": self.command,
        }

    def plot(self) -> "Figure":
        """A matplotlib figure of the function above its error, with a dot where each segment starts."""
        x, exact, output, *allowed = map(np.array, self.errors.trace)
        marks = self.input.decode(self.boundaries)
        return report.error_figure(
            x,
            exact,
            output,
            *allowed,
            unit=self.output.step(exact),
            error_label="error in ULP",
            labels=(self.target, "circuit"),
            breakpoints=marks[(x[0] <= marks) & (marks <= x[-1])],
        )

    def _repr_html_(self) -> str:
        return report.card(str(self), report.to_svg(self.plot()))

    def _page(
        self, circuit: Circuit, command: str, verification: Verification | None, synthesis: Synthesis | None
    ) -> str:
        best, unit = self.candidates[0], self.request.priced.unit
        headline: dict[str, object] = {
            "Worst error": self.worst_error,
            "Inputs checked": self.errors.checked,
        }
        headline |= synthesis.facts() if synthesis else {f"Estimated {unit}": round(best.cost)}
        headline |= self._clock_facts()
        reach = "see above" if self.errors.coverage else "every input code"
        checks = {
            "Against the target": f"{reach}; root mean square error {self.errors.rms_error_ulp:.3f} ULP",
            "Simulation": str(verification or "not run: add --verify, or use the test benches"),
            "Synthesis": str(synthesis or "not run: add --synthesize"),
        }
        rows = [
            (e.architecture, e.summary, ", ".join(e.reductions) or None, round(e.cost), e.measured, e.delay_ns)
            for e in self.candidates
        ]
        columns = ("Architecture", "Size", "Reductions", f"{unit}, estimated", "By Yosys", "Delay (ns), estimated")
        shown = [any(cell is not None for cell in column) for column in zip(*rows, strict=True)]
        rivals = Table([*compress(columns, shown)], [[*compress(row, shown)] for row in rows], highlight=[0])
        sections = [
            Section("Function and error", [*self.caveats(), Picture(report.to_svg(self.plot()))]),
            Section("Checks", [Facts(checks)]),
            Section("Circuit", [f"Architecture: {best}.", *self._clock_lines(), Picture(draw(circuit))]),
            Section("Candidates", [self.reason, Picture(self._trade_off()), rivals]),
        ]
        if len(self.boundaries) > 1:
            starts = np.array(self.boundaries)
            table = zip(
                starts.tolist(), self.input.decode(starts).tolist(), [*np.diff(starts).tolist(), None], strict=True
            )
            sections.append(Section("Segments", [Table(("First code", "x", "Codes"), list(table))]))
        return report.page(self.name, self.verdict(), sections, headline=headline, command=command)

    def _trade_off(self) -> str:
        with report.canvas(height=3) as (figure, (axes,)):
            for architecture in dict.fromkeys(entry.architecture for entry in self.candidates):
                group = [entry for entry in self.candidates if entry.architecture == architecture]
                axes.scatter(
                    [entry.cost for entry in group], [entry.delay_ns for entry in group], s=22, label=architecture
                )
            best = self.candidates[0]
            axes.scatter(best.cost, best.delay_ns, s=140, facecolors="none", edgecolors="black", label="chosen")
            axes.set(xlabel=f"estimated {self.request.priced.unit}", ylabel="estimated delay (ns)", xlim=0, ylim=0)
            axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
        return report.to_svg(figure)
