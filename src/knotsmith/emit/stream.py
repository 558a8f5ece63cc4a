"""Where a circuit's values lie in the words of an AXI4-Stream.

A stream is the C function's array of codes, cut into words. Each value fills its C type, the first in the low bits.

| design | a word holds | copies of the circuit |
|---|---|---|
| a function or a bank | `lanes` values | `lanes` |
| a network | `lanes` rows | `lanes` |
| a serial network | `lanes` values of one row, whose last word is padded | 1 |
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.core.format import Format
from knotsmith.emit.c import code_bits
from knotsmith.emit.ports import Port, describe, offsets, write_ports


class Place(NamedTuple):
    """One value: where it is on the copies' packed port, and where on the stream."""

    packed: int  # its lowest bit
    word: int
    low: int  # its lowest bit in that word
    bits: int
    signed: bool


@dataclass(frozen=True)
class Side:
    """The inputs or the outputs."""

    formats: Sequence[Format]  # of all the copies, in order
    slot: int  # bits that each value takes in a word
    per_word: int  # values

    @property
    def width(self) -> int:
        return self.slot * self.per_word

    @property
    def words(self) -> int:
        """That carry one value for each format."""
        return -(-len(self.formats) // self.per_word)

    @property
    def count_bits(self) -> int:
        return max(self.words - 1, 1).bit_length()

    @cached_property
    def places(self) -> list[Place]:
        return [
            Place(start, index // self.per_word, index % self.per_word * self.slot, form.bits, form.signed)
            for index, (form, start) in enumerate(zip(self.formats, offsets(self.formats), strict=False))
        ]

    def __str__(self) -> str:
        values = describe(self.formats[:1] if len(set(self.formats)) == 1 else self.formats)
        if self.words > 1:
            return f"{self.per_word} of a row's {len(self.formats)} codes, in {self.slot} bits each"
        return f"{values} in {self.slot} bits" + f", {self.per_word} to a word" * (self.per_word > 1)


@dataclass(frozen=True)
class Stream:
    circuit: Circuit
    lanes: int
    serial: bool

    @property
    def counts_channels(self) -> bool:
        """Whether a bank's value number n of a packet goes through curve n mod channels."""
        return self.serial and self.circuit.channels > 0

    @property
    def splits_rows(self) -> bool:
        return self.serial and not self.circuit.channels

    @property
    def copies(self) -> int:
        return 1 if self.splits_rows else self.lanes

    @property
    def user_bits(self) -> int:
        """The width of `s_axis_tuser`, which picks a bank's curves unless it counts them."""
        return 0 if self.serial else self.lanes * self.circuit.select_bits

    @cached_property
    def inputs(self) -> Side:
        return self._side(self.circuit.data_formats)

    @cached_property
    def outputs(self) -> Side:
        return self._side(self.circuit.output_formats)

    @property
    def latency(self) -> int:
        """Clocks from taking a row's last word to offering its first, when nothing stalls."""
        return (self.inputs.words > 1) + self.circuit.stages + (self.outputs.words > 1) + 1

    @property
    def ports(self) -> list[Port]:
        curves = f"the curve, 0 to {self.circuit.channels - 1}"
        curves += f", {self.circuit.select_bits} bits a lane" * (self.lanes > 1)
        delay = f"{self.latency} clock{'s' * (self.latency > 1)} after the input, unless stalled"
        restarts = "; the next word starts at curve 0" * self.counts_channels + "; ends a row" * (self.inputs.words > 1)
        return [
            Port("aclk", True, "rising edge"),
            Port("aresetn", True, "synchronous, active low"),
            Port("s_axis_tdata", True, str(self.inputs), self.inputs.width),
            *[Port("s_axis_tuser", True, curves, self.user_bits)] * bool(self.user_bits),
            Port("s_axis_tvalid", True, "a word is offered"),
            Port("s_axis_tready", False, "depends only on registers"),
            Port("s_axis_tlast", True, f"ends a packet{restarts}"),
            Port("m_axis_tdata", False, str(self.outputs), self.outputs.width),
            Port("m_axis_tvalid", False, delay),
            Port("m_axis_tready", True, "the word is taken"),
            Port("m_axis_tlast", False, "ends the packet's results"),
            *write_ports(self.circuit),
        ]

    def _side(self, formats: Sequence[Format]) -> Side:
        every = [*formats] * self.copies
        return Side(every, code_bits(formats), self.lanes if self.splits_rows else len(every))
