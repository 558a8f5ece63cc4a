"""A named circuit, with its registers and its ports: print it, simulate it and synthesise it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from knotsmith import tools
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.pipeline import pipeline
from knotsmith.circuit.timing import Chip, delay
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError
from knotsmith.core.names import check_identifier
from knotsmith.core.ports import PLAIN_PORTS, PortOptions
from knotsmith.emit.benches import benches
from knotsmith.emit.c import c_files
from knotsmith.emit.top import Top
from knotsmith.emit.vectors import sample_codes, vectors
from knotsmith.hardware.clocking import Clocking, chip_for, in_pieces
from knotsmith.tools.synthesis import FAMILIES

_MAX_SERIAL_WORDS = 8192  # in the test bench of a network that takes its inputs one by one
_MIN_SERIAL_ROWS = 8


@dataclass(frozen=True, eq=False)
class Hardware:
    name: str  # of the module, the entity and the C function
    circuit: Circuit  # without registers, as `circuit` is everywhere
    _: KW_ONLY
    header: Sequence[str] = ()  # the opening comment of each source
    stages: int = 0
    clocking: Clocking | None = None  # without it, the stages make the clock as fast as they can
    ports: PortOptions = PLAIN_PORTS
    device: str = "lut4"
    families: Sequence[str] = tuple(FAMILIES)  # what `synthesize` counts by default
    test_codes: Ints | None = None  # (rows, inputs); by default every code, or a sample where there are too many
    c_files: Callable[[], dict[str, str]] | None = None  # NAME.c and NAME.h, where there is better C than the graph's

    def __post_init__(self) -> None:
        check_identifier(self.name)
        circuit = self.circuit
        self.ports.require_series(max(circuit.channels, len(circuit.data_formats), len(circuit.outputs)))

    @cached_property
    def pipelined(self) -> Circuit:
        """The graph that is printed: with each look-up table a node, and with registers if there are stages."""
        level, period = (self.clocking.split, self.clocking.period_ns) if self.clocking else (0, None)
        return pipeline(in_pieces(self.circuit, level, self._chip), self.stages, self._chip, period=period)

    @cached_property
    def period_ns(self) -> float:
        """The shortest clock period, by the delay model of an iCE40 HX."""
        return self.clocking.period_ns if self.clocking else delay(self.pipelined, self._chip)

    @property
    def _chip(self) -> Chip:
        return chip_for(self.circuit, self.device, self.ports)

    @cached_property
    def top(self) -> Top:
        """The module with its ports."""
        return Top(self.name, self.pipelined, self.ports.ports)

    def sources(self) -> dict[str, str]:
        """NAME.v, NAME.vhd, NAME.c and NAME.h, and the .hex file that fills each memory."""
        clock = self.clocking.sentence(self.device) if self.clocking else ""
        name, header = self.name, [*self.header, *filter(None, [clock, self.top.summary()])]
        hdl = {f"{name}.v": self.top.verilog(header), f"{name}.vhd": self.top.vhdl(header)}
        c = self.c_files() if self.c_files else c_files(self.circuit, name, self.header)
        return hdl | self.top.memory_files() | c

    def files(self) -> dict[str, str]:
        """The sources, and the test benches with their vectors."""
        codes = self._test_rows()
        codes = sample_codes(self.circuit) if codes is None else codes
        return self.sources() | benches(self.top) | vectors(self.top, codes).files

    def verify(
        self, codes: ArrayLike | None = None, *, simulators: str | Sequence[str] | None = None
    ) -> tools.Verification:
        """Run `codes`, or else the test codes, through each simulator and C compiler that is installed."""
        rows = self._test_rows() if codes is None else self._rows(codes)
        return tools.verify(self.top, self.sources(), rows, simulators=simulators)

    def synthesize(
        self, *, families: str | Sequence[str] | None = None, hard_blocks: bool | None = None, timing: bool = True
    ) -> tools.Synthesis:
        """Cell counts from Yosys, and the clock rate from nextpnr."""
        return tools.synthesize(
            self.pipelined,
            self.name,
            ports=self.top.options,
            families=self.families if families is None else families,
            hard_blocks=self.device == "blocks" if hard_blocks is None else hard_blocks,
            timing=timing,
        )

    def _test_rows(self) -> Ints | None:
        """Fewer of them where each takes many clocks, in every one of which a simulator runs the whole circuit."""
        codes, stream = self.test_codes, self.top.stream
        if codes is None or not (stream and stream.splits_rows):
            return codes
        kept = max(_MAX_SERIAL_WORDS // stream.inputs.words, _MIN_SERIAL_ROWS)
        return codes[:: math.ceil(len(codes) / kept)]

    def _rows(self, codes: ArrayLike) -> Ints:
        formats = self.circuit.input_formats
        given = np.reshape(codes, (-1, 1)) if len(formats) == 1 else np.atleast_2d(codes)
        if given.shape[1:] != (len(formats),):
            raise InputError(f"The codes have shape {given.shape}. Give {len(formats)} codes a row.")
        channels = self.circuit.channels
        rows = np.stack([form.as_codes(column) for form, column in zip(formats, given.T, strict=True)], axis=1)
        if channels and (rows[:, -1] >= channels).any():
            raise InputError(f"There is no curve {rows[:, -1].max()}. Give a select from 0 to {channels - 1}.")
        return rows
