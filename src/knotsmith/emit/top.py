"""The module that a user instantiates: the circuit itself, or a wrapper around copies of it named NAME_core."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from knotsmith.circuit.circuit import Circuit
from knotsmith.core.comments import comment
from knotsmith.core.errors import InputError
from knotsmith.core.names import check_identifier
from knotsmith.core.ports import PLAIN_PORTS, PortOptions
from knotsmith.emit.memories import hex_file
from knotsmith.emit.memory_blocks import MemoryBlock, memory_blocks
from knotsmith.emit.ports import Port, entity, module_head, offsets, ports_of, write_ports
from knotsmith.emit.stream import Stream
from knotsmith.emit.templates import render
from knotsmith.emit.verilog import verilog
from knotsmith.emit.vhdl import vhdl


@dataclass(frozen=True)
class Top:
    name: str
    circuit: Circuit  # as it is printed, with its registers
    options: PortOptions = PLAIN_PORTS

    def __post_init__(self) -> None:
        check_identifier(self.name)
        if write_ports(self.circuit) and not self.circuit.stages:
            raise InputError("A write port needs a clock, and this design is combinational. Give it 1 or more stages.")

    @cached_property
    def stream(self) -> Stream | None:
        options = self.options
        return Stream(self.circuit, options.lanes, options.serial) if options.interface == "axis" else None

    @property
    def is_wrapped(self) -> bool:
        return self.options != PLAIN_PORTS

    @property
    def ports(self) -> list[Port]:
        return self.stream.ports if self.stream else ports_of(self.circuit, self.options.lanes)

    def summary(self) -> str:
        """What the wrapper adds, in a sentence; nothing without one."""
        stream, lanes = self.stream, self.options.lanes
        if not stream:
            return f"{lanes} lanes lie side by side, each a copy of the circuit." * self.is_wrapped
        text = f"AXI4-Stream ports take {stream.inputs.width}-bit words and give {stream.outputs.width}-bit words"
        if stream.splits_rows:
            text += f", {stream.inputs.words} and {stream.outputs.words} to a row"
        text += f", through {lanes} copies of the circuit" * (stream.copies > 1)
        text += f", stepping through {self.circuit.channels:,} curves" * stream.counts_channels
        return f"{text}, at latency {stream.latency}."

    @cached_property
    def blocks(self) -> list[MemoryBlock]:
        return memory_blocks(self.circuit, self.name)

    def verilog(self, header: Sequence[str] = (), *, black_boxes: bool = False) -> str:
        """`black_boxes` leaves the memories empty, for counting the logic beside them."""
        inner = [block.source("v", black_box=black_boxes) for block in self.blocks]
        if self.is_wrapped:
            lines = [*(comment("//", line) for line in header), *module_head(self.name, self.ports), self._body("v")]
            outer = "\n".join(lines)
            inner.insert(0, verilog(self.circuit, f"{self.name}_core", ["The circuit itself."], self.blocks))
        else:
            outer = verilog(self.circuit, self.name, header, self.blocks)
        # Lint wants each module to have its file's name.
        off, on = (f"/* verilator lint_{state} DECLFILENAME */\n" for state in ("off", "on"))
        return "\n".join([outer, off, *inner, on] if inner else [outer])

    def vhdl(self, header: Sequence[str] = ()) -> str:
        """The outermost entity comes last, since each is analysed before its use."""
        core = f"{self.name}_core" if self.is_wrapped else self.name
        if not (self.blocks or self.is_wrapped):
            return vhdl(self.circuit, core, header)
        opening = "".join(f"{comment('--', line)}\n" for line in [*header, f"{self.name} is the last entity here."])
        parts = [opening, *(block.source("vhd") for block in self.blocks), vhdl(self.circuit, core, (), self.blocks)]
        return "\n".join(parts + ([*entity(self.name, self.ports), "", self._body("vhd")] if self.is_wrapped else []))

    def memory_files(self) -> dict[str, str]:
        """What the HDL reads to fill its memories."""
        return {f"{block.name}.hex": hex_file(block.table, block.table.width) for block in self.blocks}

    def _body(self, language: str) -> str:
        circuit, stream = self.circuit, self.stream
        fields = {
            "name": self.name,
            "stream": stream,
            "copies": stream.copies if stream else self.options.lanes,
            "stages": circuit.stages,
            "channels": circuit.channels,
            "x_bits": offsets(circuit.data_formats)[-1],
            "y_bits": offsets(circuit.output_formats)[-1],
            "writable": bool(write_ports(circuit)),
            "select_bits": circuit.select_bits,
        }
        return render(f"{'stream' if stream else 'lanes'}.{language}", fields)
