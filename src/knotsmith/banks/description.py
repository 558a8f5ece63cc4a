"""A bank in words, as JSON fields and as a page."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from knotsmith import report
from knotsmith.banks.check import BankErrors, ChannelErrors
from knotsmith.banks.layout import RamLayout, row_table_bits
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.drawing import draw
from knotsmith.compiler.description import CandidateSummary, Description
from knotsmith.compiler.request import Request, Requested
from knotsmith.core.command import for_comment
from knotsmith.core.options import BankOptions
from knotsmith.hardware.clocking import Clocking, clock_fields
from knotsmith.report import Facts, Picture, Section
from knotsmith.tools import Synthesis, Verification

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class BankDescription(Requested):
    """Everything about a bank but its graph."""

    request: Request
    errors: BankErrors
    winner: CandidateSummary  # whose cost leaves out the RAM
    layout: RamLayout | None  # None where the coefficients are logic
    rows: tuple[int, ...]  # for each channel, which of the different curves it has
    write_port: bool
    command: str  # empty where no command can name the targets or the formats
    clocking: Clocking | None = field(default=None, kw_only=True)

    @property
    def channels(self) -> int:
        return len(self.errors.max_errors_ulp)

    @property
    def architecture(self) -> str:
        return self.winner.architecture

    @property
    def max_error_ulp(self) -> float:
        return max(self.errors.max_errors_ulp)

    @property
    def ram_words(self) -> int:
        return len(self.layout.starts) * (max(self.rows) + 1) if self.layout else 0

    @property
    def ram_bits(self) -> int:
        """Of the coefficients, and of the table of rows if there is one."""
        return self.ram_words * self.layout.word_bits + self._row_table_bits if self.layout else 0

    @property
    def _row_table_bits(self) -> int:
        return row_table_bits(np.array(self.rows))

    def verdict(self) -> str:
        head = f"A bank of {self.channels:,} channel{'s' * (self.channels > 1)} from {self.input} to {self.output}"
        if any(entry.errors.coverage for entry in self.errors.detailed):
            return f"{head}, each made to be {self.request.accuracy}. Each channel says how it was checked."
        checked = f"{self.errors.checked:,} pairs of a channel and an input code"
        return f"{head}, each {self.request.accuracy} on every code: {checked} were checked."

    def _one(self, entry: ChannelErrors) -> Description:
        """A channel, described as a unit of its own is."""
        return Description(entry.target, self.request, entry.errors, (self.winner,), (), "")

    def _channel_lines(self) -> Iterator[str]:
        is_only_the_worst = len(self.errors.detailed) < self.channels
        for entry in self.errors.detailed:
            one = self._one(entry)
            yield f"select = {entry.channel}{', the worst' * is_only_the_worst}: {one.header()[0]}"
            yield from (f"  {caveat}" for caveat in one.caveats())
        if is_only_the_worst and self.errors.saturated:
            yield f"Over all channels the output saturates on {self.errors.saturated:,} codes."

    def _structure(self) -> Iterator[str]:
        yield f"Architecture: {self.winner}."
        if not (layout := self.layout):
            return
        rows, fields = max(self.rows) + 1, ", ".join(f"c{k} in {width}" for k, width in enumerate(layout.widths))
        yield (
            f"The RAM has {self.ram_words:,} words of {layout.word_bits} bits ({fields}, from the low end), and "
            f"{'a' if self.write_port else 'no'} write port. Segment j of curve r is at the address {rows} * j + r."
        )
        if rows < self.channels:
            table = f", through a table of {self._row_table_bits:,} bits" * bool(self._row_table_bits)
            yield f"The channels share {rows:,} curve{'s' * (rows > 1)}{table}."

    def _size(self) -> str:
        logic = f"{self.winner.cost:,.0f} {self.request.priced.unit}"
        return f"By estimate it takes {logic}" + (f", beside {self.ram_bits:,} bits of RAM." if self.layout else ".")

    def repeating(self, words: Sequence[str], chosen: BankOptions, **reading: object) -> str:
        """The command that makes this bank again, if one can. `reading` is the options that pick out the targets."""
        given = {name: value for name, value in asdict(chosen).items() if value != getattr(BankOptions, name)}
        single = self.request.command(words[0], **reading, **given)
        if not single:
            return ""
        program, verb, _, *options = shlex.split(single)
        combinational = ["--stages", "0"] if self.layout and not self.stages else []
        # A space keeps a formula such as -x from being read as an option.
        words = [" " * word.startswith("-") + word for word in words]
        return shlex.join([program, verb, *words, *options, *combinational])

    def header(self) -> list[str]:
        """The opening comment of each source file."""
        command = [for_comment(self.command)] if self.command else []
        return [self.verdict(), *command, *self._channel_lines(), *self._structure()]

    def summary(self) -> str:
        return "\n".join(
            [self.verdict(), *self._channel_lines(), *self._structure(), self._size(), *self._clock_lines()]
        )

    def __str__(self) -> str:
        return self.summary()

    def fields(self) -> dict[str, Any]:
        """The summary that `--json` prints and design.json starts with."""
        is_listed = len(self.errors.detailed) == self.channels
        return {
            "name": self.name,
            "targets": [entry.target for entry in self.errors.detailed] if is_listed else None,
            "channels": self.channels,
            "curves": max(self.rows) + 1,
            "input": str(self.input),
            "output": str(self.output),
            "stages": self.stages,
            **clock_fields(self.clocking),
            "accuracy": self.request.accuracy,
            "max_error_ulp": self.max_error_ulp,
            "worst_channel": int(np.argmax(self.errors.max_errors_ulp)),
            "inputs_checked": self.errors.checked,
            "saturated": self.errors.saturated,
            "architecture": self.architecture,
            "cost": self.winner.cost,
            "cost_unit": self.request.priced.unit,
            "memory": "ram" if self.layout else "logic",
            "ram_words": self.ram_words,
            "ram_bits": self.ram_bits,
            "write_port": self.write_port,
            "command": self.command,
        }

    def plot(self) -> "Figure":
        """The worst channel's function, above its error."""
        return self._one(max(self.errors.detailed, key=lambda entry: entry.errors.max_error_ulp)).plot()

    def _repr_html_(self) -> str:
        return report.card(str(self), report.to_svg(self.plot()))

    def _page(
        self, circuit: Circuit, command: str, verification: Verification | None, synthesis: Synthesis | None
    ) -> str:
        headline: dict[str, object] = {"Channels": self.channels, "Inputs checked": self.errors.checked}
        headline |= (
            synthesis.facts() if synthesis else {f"Estimated {self.request.priced.unit}": round(self.winner.cost)}
        )
        headline |= {"RAM bits": self.ram_bits} if self.layout else {}
        headline |= self._clock_facts()
        checks = {
            "Simulation": str(verification or "not run: add --verify, or use the test benches"),
            "Synthesis": str(synthesis or "not run: add --synthesize"),
        }
        sections = [
            Section("Circuit", [*self._structure(), self._size(), *self._clock_lines(), Picture(draw(circuit))])
        ]
        sections.append(Section("Checks", [Facts(checks)]))
        for entry in self.errors.detailed:
            one, is_worst = self._one(entry), len(self.errors.detailed) < self.channels
            title = f"Channel {entry.channel}{', the worst' * is_worst}"
            sections.append(Section(title, [one.verdict(), *one.caveats(), Picture(report.to_svg(one.plot()))]))
        return report.page(self.name, self.verdict(), sections, headline=headline, command=command)
