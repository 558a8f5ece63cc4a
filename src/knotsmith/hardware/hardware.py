"""A named circuit, with its registers and its ports: print it, simulate it and synthesise it."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from knotsmith import tools
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.pipeline import pipeline
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError
from knotsmith.core.names import check_identifier
from knotsmith.emit.benches import bench_files, sample_codes
from knotsmith.emit.c import c_files
from knotsmith.emit.verilog import verilog
from knotsmith.emit.vhdl import vhdl
from knotsmith.tools.synthesis import FAMILIES


@dataclass(frozen=True, eq=False)
class Hardware:
    name: str  # of the module, the entity and the C function
    circuit: Circuit  # without registers, as `circuit` is everywhere
    _: KW_ONLY
    header: Sequence[str] = ()  # the opening comment of each source
    stages: int = 0
    hard_blocks: bool = False  # whether it is meant for block RAM and DSPs
    families: Sequence[str] = tuple(FAMILIES)  # what `synthesize` counts by default
    test_codes: Ints | None = None  # (rows, inputs); by default every code, or a sample where there are too many
    c_files: Callable[[], dict[str, str]] | None = None  # NAME.c and NAME.h, where there is better C than the graph's

    def __post_init__(self) -> None:
        check_identifier(self.name)

    @cached_property
    def pipelined(self) -> Circuit:
        """The graph that is printed: with registers if there are stages."""
        return pipeline(self.circuit, self.stages, block_ram=self.hard_blocks) if self.stages else self.circuit

    def sources(self) -> dict[str, str]:
        """NAME.v, NAME.vhd, NAME.c and NAME.h."""
        name, circuit = self.name, self.pipelined
        hdl = {f"{name}.v": verilog(circuit, name, self.header), f"{name}.vhd": vhdl(circuit, name, self.header)}
        return hdl | (self.c_files() if self.c_files else c_files(self.circuit, name, self.header))

    def files(self) -> dict[str, str]:
        """The sources, and the test benches with their vectors."""
        codes = sample_codes(self.circuit) if self.test_codes is None else self.test_codes
        return self.sources() | bench_files(self.pipelined, self.name, codes)

    def verify(
        self, codes: ArrayLike | None = None, *, simulators: str | Sequence[str] | None = None
    ) -> tools.Verification:
        """Run `codes`, or else the test codes, through each simulator and C compiler that is installed."""
        rows = self.test_codes if codes is None else self._rows(codes)
        return tools.verify(self.pipelined, self.name, self.sources(), rows, simulators=simulators)

    def synthesize(
        self, *, families: str | Sequence[str] | None = None, hard_blocks: bool | None = None, timing: bool = True
    ) -> tools.Synthesis:
        """Cell counts from Yosys, and the clock rate from nextpnr."""
        return tools.synthesize(
            self.pipelined,
            self.name,
            families=self.families if families is None else families,
            hard_blocks=self.hard_blocks if hard_blocks is None else hard_blocks,
            timing=timing,
        )

    def _rows(self, codes: ArrayLike) -> Ints:
        formats = self.circuit.input_formats
        given = np.reshape(codes, (-1, 1)) if len(formats) == 1 else np.atleast_2d(codes)
        if given.shape[1:] != (len(formats),):
            raise InputError(f"The codes have shape {given.shape}. Give {len(formats)} codes a row.")
        return np.stack([form.as_codes(column) for form, column in zip(formats, given.T, strict=True)], axis=1)
