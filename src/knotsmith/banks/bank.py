"""A compiled bank: its circuit, what was checked, and the ways to use and to reload it."""

from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from knotsmith.banks.check import check
from knotsmith.banks.description import BankDescription
from knotsmith.banks.layout import COEFFICIENTS, Misfit, by_address
from knotsmith.banks.members import Corridors, Members
from knotsmith.circuit import graph, serial
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, with_each_select
from knotsmith.circuit.graph import Node
from knotsmith.compiler.request import MAX_LISTED_BITS
from knotsmith.compiler.wide.vectors import telling_codes
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InfeasibleError, InputError, require_integer
from knotsmith.core.files import StrPath
from knotsmith.core.progress import progress
from knotsmith.core.stored import reading, to_json
from knotsmith.emit.memories import memories
from knotsmith.hardware import Hardware, HardwareDesign, design_file
from knotsmith.tools import Synthesis, Verification

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Bank(BankDescription, HardwareDesign):
    """Made by `knotsmith.compile` from several targets, or by `Bank.load`. The circuit's inputs are x and select."""

    circuit: Circuit = field(repr=False)

    @cached_property
    def hardware(self) -> Hardware:
        codes = self._telling_rows() if self.input.bits > MAX_LISTED_BITS else None
        return self._hardware_of(self.circuit, self.header(), codes)

    def _telling_rows(self) -> Ints:
        """Evenly drawn codes of a wide input would nearly all lie in the tails."""
        rows = [
            with_each_select(telling_codes(self.input, (), entry.errors.trace[0])[:, 0], np.array([entry.channel]))
            for entry in self.errors.detailed
        ]
        return np.random.default_rng(0).permutation(np.concatenate(rows))

    def summary(self) -> str:
        return "\n".join([super().summary(), *filter(None, [self.hardware.top.summary()])])

    def evaluate(self, codes: ArrayLike, select: ArrayLike) -> Ints:
        """Output codes, exactly as the hardware and the C give them. `select` is a channel, or an array of them.

        The two broadcast together, so `select=np.arange(channels)` runs a batch of shape (rows, channels).
        """
        given, channels = self.input.as_codes(codes), np.asarray(select)
        if channels.dtype.kind not in "iu" or ((channels < 0) | (channels >= self.channels)).any():
            raise InputError(
                f"select={select!r:.60} is not allowed. Give whole numbers from 0 to {self.channels - 1:,}."
            )
        try:
            given, channels = np.broadcast_arrays(given, channels.astype(np.int64))
        except ValueError:
            raise InputError(
                f"The inputs have shape {given.shape} and select has {channels.shape}. Give shapes that broadcast."
            ) from None
        return evaluate(self.circuit, np.stack([given.ravel(), channels.ravel()], axis=1)).reshape(given.shape)

    def __call__(self, x: ArrayLike, select: ArrayLike) -> Floats:
        """Real values in and out. Inputs saturate, and round to the nearest code."""
        return self.output.decode(self.evaluate(self.input.encode(x), select))

    @property
    def words(self) -> Ints:
        """What the RAM holds, by address."""
        memory = self._memory
        assert memory.words is not None
        return memory.words[: memory.args[0].high + 1].copy()

    def addresses(self, channel: int) -> Ints:
        """Where one channel's words are, from its lowest segment up."""
        depth, rows = self._memory.args[0].high + 1, self.rows
        return np.arange(rows[require_integer("channel", channel, 0, self.channels - 1)], depth, max(rows) + 1)

    def reloaded(self, targets: object) -> "Bank":
        """The same logic with new words in its RAM, for a layer or a list with a target for each channel.

        The result has been checked on every code, as the first bank was. Its `words` are for the write port, and
        `write` gives its memory files.
        """
        memory, rows, layout = self._memory, np.array(self.rows), self.layout
        assert layout is not None
        members = Members.read(targets, self.request.interpolation)
        if members.channels != self.channels:
            raise InputError(
                f"The bank has {self.channels:,} channels, and these targets make {members.channels:,}. "
                "Give one for each."
            )
        with progress(f"Fitting new curves to {self.name}") as advance:
            corridors = Corridors(members, self.request, advance)
            curves, firsts = corridors.first_equal[members.owners], np.unique(rows, return_index=True)[1]
            if (differs := curves != curves[firsts[rows]]).any():
                channel = int(differs.argmax())
                raise InfeasibleError(
                    f"Channels {firsts[rows[channel]]} and {channel} share their words in this bank, and their new "
                    "curves differ. Compile a bank with write_port=True, which gives each curve words of its own."
                )
            words = []
            for channel in firsts.tolist():
                fitted = layout.words(corridors[curves[channel]], self.output)
                if isinstance(fitted, Misfit):
                    x = self.input.decode(self.input.min_code + fitted.position)
                    raise InfeasibleError(
                        f"The new curve of channel {channel} is too steep, or bends too fast, for this bank from "
                        f"x = {x:g} on. Smooth it, or compile a bank with write_port=True from such curves, or with "
                        "more headroom."
                    )
                words.append(fitted)
                advance()
            filled = graph.memory(memory.args[0], by_address(np.array(words)), layout.word_bits).words
            circuit = self.circuit.rewritten(
                lambda node, args: replace(node, args=args, words=filled if node is memory else node.words)
            )
            errors = check(circuit, members, corridors, self.request, advance)
        return replace(self, errors=errors, circuit=circuit, command="")

    @property
    def _memory(self) -> Node:
        if self.layout is None:
            raise InputError(f"{self.name} has its coefficients as logic, and no RAM. Compile it with memory='ram'.")
        return next(node for node in self.circuit.nodes if node.memory and node.name == COEFFICIENTS)

    def files(self) -> dict[str, str]:
        """What `write` writes beside the report, with the RAM's contents in each format of memory file."""
        files = memories(self.hardware.pipelined, self.name)
        kept = tuple(f"{self.name}_{node.name}." for node in self.circuit.nodes if node.memory)
        return super().files() | {file: text for file, text in files.items() if file.startswith(kept)}

    def to_json(self) -> str:
        described = asdict(
            BankDescription(**{field.name: getattr(self, field.name) for field in fields(BankDescription)})
        )
        return to_json("bank", FORMAT_VERSION, self.fields() | described | {"circuit": serial.to_fields(self.circuit)})

    def page(self, command: str, verification: Verification | None, synthesis: Synthesis | None) -> str:
        return self._page(self.circuit, command or self.command, verification, synthesis)

    @classmethod
    def load(cls, path: StrPath, name: str | None = None) -> "Bank":
        """Open a design.json, or the folder that holds it. `name` picks one of a folder's several designs."""
        with reading(design_file(path, name), "bank", FORMAT_VERSION) as saved:
            bank = cls(**vars(msgspec.convert(saved, BankDescription)), circuit=serial.from_fields(saved["circuit"]))
            circuit = bank.circuit
            shape = circuit.input_formats[0], circuit.output_formats, circuit.channels, len(bank.rows)
            if shape != (bank.input, (bank.output,), bank.channels, bank.channels):
                raise ValueError("the circuit's ports are not the bank's")
            depths = [node.args[0].high + 1 for node in circuit.nodes if node.memory and node.name == COEFFICIENTS]
            if depths != ([bank.ram_words] if bank.layout else []):
                raise ValueError("the circuit's RAM is not the bank's")
            if (bank.layout and not bank.layout.is_sound(bank.input)) or {*bank.rows} != {*range(len({*bank.rows}))}:
                raise ValueError("the layout or the rows are not a bank's")
            traces = [np.array(entry.errors.trace) for entry in bank.errors.detailed]
            if not traces or not all(len(trace) == 4 and trace.size for trace in traces):
                raise ValueError("an error's trace is incomplete")
            BankDescription.summary(bank)  # Meets a figure that overflows while the error can still name the file.
            return bank

    def __repr__(self) -> str:
        return f"<Bank {self.header()[0]}>"
