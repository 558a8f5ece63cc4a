"""A compiled function: its circuit, what was checked, and the ways to use it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knotsmith import emit, tools
from knotsmith.accuracy.measurement import CodeErrors
from knotsmith.circuit import graph, serial
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.pipeline import pipeline
from knotsmith.circuit.timing import delay
from knotsmith.compiler import description
from knotsmith.compiler.description import CandidateSummary
from knotsmith.compiler.request import Request
from knotsmith.compiler.search import Candidate
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.files import StrPath, write_folder
from knotsmith.core.stored import reading, to_json, typed
from knotsmith.emit.c import table_bytes
from knotsmith.emit.memories import memories

FORMAT_VERSION = 1

_LISTED = 12  # candidates, and then the best of any architecture that is not among them
_MAX_LISTING_BITS = 16


@dataclass(frozen=True, eq=False)
class Design(description.Description):
    """Made by `knotsmith.compile`, or by `Design.load`. `circuit` is the graph without registers."""

    circuit: Circuit = field(repr=False)

    @classmethod
    def of(
        cls, target: str, request: Request, found: Sequence[Candidate], errors: CodeErrors, command: str
    ) -> "Design":
        """`found[0]` has been checked."""
        firsts = {candidate.architecture: candidate for candidate in reversed(found)}
        entries = [
            CandidateSummary(c.architecture, c.reductions, c.summary, round(c.cost, 1), round(c.delay, 1), c.measured)
            for place, c in enumerate(found)
            if place < _LISTED or firsts[c.architecture] is c
        ]
        boundaries = tuple(code for code in found[0].boundaries if code <= request.input.max_code)
        return cls(target, request, errors, tuple(dict.fromkeys(entries)), boundaries, command, found[0].circuit)

    @cached_property
    def pipelined(self) -> Circuit:
        """The graph that is printed: with registers if there are stages."""
        return pipeline(self.circuit, self.request.stages, block_ram=self.request.priced.has_block_ram)

    def __str__(self) -> str:
        """The description, then what only the graph tells: the memory that the C takes, or the clock rate."""
        lines = [super().__str__()]
        if self.request.device == "cpu":
            lines.append(f"The C has {table_bytes(self.circuit):,} bytes of constant tables.")
        elif self.request.stages:
            rate = 1000 / delay(self.pipelined)
            lines.append(f"At latency {self.request.stages}, the estimated clock is {rate:.0f} MHz on an iCE40 HX.")
        return "\n".join(lines)

    def evaluate(self, codes: ArrayLike) -> Ints:
        """Output codes for input codes, both negative where signed, exactly as the hardware and the C give them."""
        given = self.input.as_codes(codes)
        return evaluate(self.circuit, given.reshape(-1, 1)).reshape(given.shape)

    def __call__(self, x: ArrayLike) -> Floats:
        """Real values in and out. Inputs saturate, and round to the nearest code, or fall in their cell of a ROM."""
        real = np.asarray(x, dtype=np.float64)
        if self.request.words:
            real = self.input.decode(np.floor(real / self.input.scale + self.input.zero_point + 1e-9))
        return self.output.decode(self.evaluate(self.input.encode(real)))

    def sources(self) -> dict[str, str]:
        """The Verilog, VHDL and C, by file name."""
        return emit.sources(self.pipelined, self.name, self.header())

    def verify(self, simulators: str | Sequence[str] | None = None) -> tools.Verification:
        """Run every code through each of Icarus, Verilator, GHDL and the C compiler that is installed."""
        return tools.verify(self.pipelined, self.name, files=self.sources(), simulators=simulators)

    def synthesize(self, **options: Any) -> tools.Synthesis:
        """Cell counts from Yosys and the clock rate from nextpnr. Takes `families`, `hard_blocks` and `timing`."""
        return tools.synthesize(
            self.pipelined, self.name, **{"hard_blocks": self.request.device == "blocks", **options}
        )

    def write(
        self,
        folder: StrPath,
        *,
        overwrite: bool = False,
        verification: tools.Verification | None = None,
        synthesis: tools.Synthesis | None = None,
    ) -> Path:
        """Write sources, test benches, memory files, design.json and report.html: all of them, or none."""
        files = emit.files(self.pipelined, self.name, self.header())
        if self.architecture == "rom" and self.input.bits <= _MAX_LISTING_BITS:
            files |= self._whole_rom()
        body = self.fields() | {"request": asdict(self.request), "errors": asdict(self.errors)}
        body |= {"boundaries": self.boundaries, "circuit": serial.to_fields(self.circuit)}
        files["design.json"] = to_json("design", FORMAT_VERSION, body)
        files["report.html"] = self.page(self.pipelined, verification, synthesis)
        return write_folder(folder, files, owner=self.name, overwrite=overwrite)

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
    def load(cls, path: StrPath) -> "Design":
        """Open a design.json, or the folder that holds it."""
        path = Path(path) / "design.json" if Path(path).is_dir() else path
        with reading(path, "design", FORMAT_VERSION) as fields:
            known = typed(description.Description, fields)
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
