"""A compiled function: its circuit, what was checked, and the ways to use it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from knotsmith.accuracy.measurement import CodeErrors
from knotsmith.circuit import graph, serial
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.compiler import description, sized_rom
from knotsmith.compiler.clocked import clocking_of
from knotsmith.compiler.cost import FAST_CPU, flash_bytes
from knotsmith.compiler.description import CandidateSummary
from knotsmith.compiler.request import Request
from knotsmith.compiler.search import Candidate
from knotsmith.compiler.wide import telling_codes
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import require_integer
from knotsmith.core.files import StrPath
from knotsmith.core.stored import reading, to_json
from knotsmith.emit.c import c_files, table_bytes
from knotsmith.emit.memories import memories
from knotsmith.hardware import Hardware, HardwareDesign, design_file
from knotsmith.tools import Synthesis, Verification

FORMAT_VERSION = 1

_LISTED = 12  # candidates, and then the best of any architecture that is not among them
_MAX_LISTING_BITS = 16


@dataclass(frozen=True, eq=False)
class Design(description.Description, HardwareDesign):
    """Made by `knotsmith.compile`, or by `Design.load`. `circuit` is the graph without registers."""

    circuit: Circuit = field(repr=False)

    @classmethod
    def of(
        cls, target: str, request: Request, found: Sequence[Candidate], errors: CodeErrors, command: str
    ) -> "Design":
        """`found[0]` has been checked."""
        best_of = {candidate.architecture: candidate for candidate in reversed(found)}
        entries = [
            CandidateSummary(c.architecture, c.reductions, c.summary, round(c.cost, 1), round(c.delay, 1), c.measured)
            for place, c in enumerate(found)
            if place < _LISTED or best_of[c.architecture] is c
        ]
        boundaries = tuple(code for code in found[0].boundaries if code <= request.input.max_code)
        summaries, circuit = tuple(dict.fromkeys(entries)), found[0].circuit
        clocking = clocking_of(circuit, request, found[0].cost)
        return cls(target, request, errors, summaries, boundaries, command, circuit, clocking=clocking)

    @cached_property
    def hardware(self) -> Hardware:
        is_wide = self.errors.coverage is not None
        codes = telling_codes(self.input, self.boundaries, self.errors.trace[0]) if is_wide else None
        sources = partial(c_files, self.circuit, self.name, self.header(), in_cells=bool(self.request.words))
        return replace(self._hardware_of(self.circuit, self.header(), codes), c_files=sources)

    def summary(self) -> str:
        """The description, then what only the graph tells: the memory that the C takes, or the clock rate."""
        lines = [super().summary()]
        if self.request.device == "cpu":
            lines.append(
                f"The C has {table_bytes(self.circuit):,} bytes of constant tables. With its code it takes about "
                f"{flash_bytes(self.circuit):,} bytes of flash on a Cortex-M0, and no static RAM."
            )
        elif self.stages and not self.clocking:
            rate = 1000 // self.hardware.period_ns
            lines.append(f"At latency {self.stages}, the estimated clock is {rate:.0f} MHz on an iCE40 HX.")
        return "\n".join([*lines, *filter(None, [self.hardware.top.summary()])])

    def evaluate(self, codes: ArrayLike, select: int = 0) -> Ints:
        """Output codes for input codes, both negative where signed, exactly as the hardware and the C give them.

        `select` can only be 0. It lets code that is written for banks take a layer of one channel too.
        """
        require_integer("select", select, 0, 0)
        given = self.input.as_codes(codes)
        return evaluate(self.circuit, given.reshape(-1, 1)).reshape(given.shape)

    def __call__(self, x: ArrayLike) -> Floats:
        """Real values in and out. Inputs saturate, and round to the nearest code, or fall in their cell of a ROM."""
        real = np.asarray(x, dtype=np.float64)
        codes = sized_rom.addresses(real, self.input) if self.request.words else self.input.encode(real)
        return self.output.decode(self.evaluate(codes))

    def files(self) -> dict[str, str]:
        """What `write` writes beside the report, memory files included."""
        is_listed = self.architecture == "rom" and self.input.bits <= _MAX_LISTING_BITS
        return super().files() | memories(self.circuit, self.name) | (self._whole_rom() if is_listed else {})

    def to_json(self) -> str:
        body = self.fields() | {"request": asdict(self.request), "errors": asdict(self.errors)}
        body |= {"boundaries": self.boundaries, "circuit": serial.to_fields(self.circuit)}
        return to_json("design", FORMAT_VERSION, body)

    def page(self, command: str, verification: Verification | None, synthesis: Synthesis | None) -> str:
        return self._page(self.circuit, command or self.command, verification, synthesis)

    def _whole_rom(self) -> dict[str, str]:
        """Memory files addressed by x itself, whatever reductions the circuit uses, and a listing in binary."""
        x, codes, bits = self.circuit.inputs[0], self.input.codes(), self.input.bits
        outputs = self.evaluate(codes)
        words = np.roll(outputs, self.input.min_code)
        table = graph.Node(
            graph.Op.TABLE, (graph.bits(x, 0, bits),), self.output.min_code, self.output.max_code, words=words
        )
        rows = zip(codes.tolist(), self.input.decode(codes), outputs.tolist(), self.output.decode(outputs), strict=True)
        lines = [
            f"{np.binary_repr(code, bits)}  {np.binary_repr(word, self.output.bits)}  {real:.9g}  {value:.9g}\n"
            for code, real, word, value in rows
        ]
        listing = "".join(["address  word  x  y\n", *lines[: self.request.words]])
        return memories(replace(self.circuit, outputs=(table,)), self.name) | {f"{self.name}_listing.txt": listing}

    @classmethod
    def load(cls, path: StrPath, name: str | None = None) -> "Design":
        """Open a design.json, or the folder that holds it. `name` picks one of a folder's several designs."""
        with reading(design_file(path, name), "design", FORMAT_VERSION) as fields:
            known = msgspec.convert(fields, description.Description)
            if fields.get("cost_unit") == FAST_CPU.unit:  # Version 0.1 counted these for a processor under either goal.
                known = replace(known, request=replace(known.request, goal="speed"))
            design, request = cls(**vars(known), circuit=serial.from_fields(fields["circuit"])), known.request
            if (design.circuit.input_formats, design.circuit.output_formats) != ((request.input,), (request.output,)):
                raise ValueError("the circuit's formats are not the design's")
            trace = np.array(design.errors.trace)
            if len(trace) not in (3, 4) or not trace.size:
                raise ValueError("the error's trace is incomplete")
            to_json("design", FORMAT_VERSION, design.fields())  # Meets a missing winner, and a figure that overflows.
            return design

    def __repr__(self) -> str:
        return f"<Design {self.header()[0]}>"
