"""A network under search, with its values on a batch of rows, and one edit under trial."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

from knotsmith.area.kernels import losses, screening, simulation, structure
from knotsmith.area.kernels.records import RECORD, Records
from knotsmith.area.kernels.simulation import CHANGED, NEW, UNEDITED
from knotsmith.area.kernels.structure import FACTS, ORDER
from knotsmith.area.parts import (
    MAX_ADDENDS,
    WINDOW,
    Addend,
    Input,
    Parts,
    Planes,
    Shorts,
    Singles,
    Sketch,
    Sum,
    WordTable,
    addend_array,
    tap_array,
)
from knotsmith.core.arrays import Ints
from knotsmith.core.lanes import LANES, aligned_zeros

Kind = TypeVar("Kind", Input, Sum, WordTable)


class Ledger:
    """The parts as records, with what `structure.survey` found."""

    def __init__(self, capacity: int) -> None:
        self.records = np.zeros(capacity, RECORD)
        self.as_bytes = self.records.view(np.uint8).reshape(capacity, -1)
        self.widths = self.records["width"]
        self.facts = np.zeros((len(FACTS), capacity), np.int64)
        self.order, self.used, self.readers, self.depth = self.facts
        self.area = 0.0


class State:
    """To change the network, `propose` edits, which prices them, `run` them on the batch, and then `accept` them.

    `now` is the network as it stands, and `draft` the one under trial. Each part has two slots for its values, as
    `kernels/simulation.py` describes: `slot` gives each part's own, and `trial` the one that the draft reads.
    """

    # These come with the first batch.
    columns: Singles  # (inputs, rows)
    targets: Singles  # (outputs, rows)
    planes: Planes  # (slots, WINDOW, rows / 64)
    sums: Shorts  # (slots, rows)
    loss: float
    linear: Singles  # with `bend`, what the last run did to each row's loss: see `kernels/losses.py`
    bend: Singles

    def __init__(self, sketch: Sketch, prices: Records, capacity: int = 0, max_depth: int = 1 << 20) -> None:
        capacity = max(capacity, max(sketch.parts) + 1)
        self.parts, self.inputs, self.scale = dict(sketch.parts), sketch.inputs, sketch.scale
        self.prices, self.max_depth = prices, max_depth
        self.outputs = np.arange(sketch.inputs, sketch.inputs + sketch.outputs)
        self.first_hidden = sketch.inputs + sketch.outputs
        self.now, self.draft = Ledger(capacity), Ledger(capacity)
        self.slot, self.trial = np.arange(0, 2 * capacity, 2), np.arange(0, 2 * capacity, 2)
        self.rows = 0
        self._edits: Parts = {}
        self._edited = np.full(capacity, UNEDITED)
        self._rise = 0.0  # in the loss, by the last run
        if not self.rewrite(sketch.parts):
            raise ValueError("the sketch breaks a limit")

    def rewrite(self, parts: Parts) -> bool:
        """Replace parts without running them, unless they break a limit. A batch must then be loaded."""
        if self.propose(parts) == np.inf:
            return False
        self.parts.update(parts)
        self._adopt()
        return True

    def sketch(self) -> Sketch:
        return Sketch({index: self.parts[index] for index in self.live()}, self.inputs, len(self.outputs), self.scale)

    def live(self) -> list[int]:
        """Every input, and the parts that the outputs need. `parts` also holds those that edits have left behind."""
        return sorted({*range(self.inputs), *self.now.order.tolist()})

    def load(self, columns: Singles, targets: Singles) -> None:
        """Take a new batch: (inputs, rows) and (outputs, rows), where the rows are a multiple of 128."""
        self.columns, self.targets, capacity = columns, targets, len(self.slot)
        if self.rows != columns.shape[1]:
            self.rows = columns.shape[1]
            self.planes = aligned_zeros((2 * capacity, WINDOW, self.rows // LANES), np.uint64)
            self.sums = aligned_zeros((2 * capacity, self.rows), np.int16)
            self.linear, self.bend = aligned_zeros((2, self.rows), np.float32)
            self._powers = aligned_zeros((len(self.outputs) + 2, self.rows), np.float32)
        for index in range(self.inputs):
            self.slice_input(index, self.part(index, Input), self.planes_of(index))
        self.trial[:] = self.slot
        self._propagate(self.now, np.full(capacity, NEW), self.rows)
        self.slot, self.trial = self.trial, self.slot
        self.rescale(self.scale)

    def rescale(self, scale: float) -> None:
        """Set what one step of an output stands for, and measure the loss afresh."""
        self.scale, outputs = scale, self.slot[self.outputs]
        if len(outputs) == 1:
            self.loss = losses.squared_loss(self.sums[outputs[0]], scale, self.targets[0])
        else:
            self.loss = losses.entropy_loss(self.sums, outputs, scale, self.targets, self._powers)

    def part(self, index: int, kind: type[Kind]) -> Kind:
        """A part that the caller knows to be of this kind."""
        part = self.parts[index]
        assert isinstance(part, kind)
        return part

    def slice_input(self, index: int, window: Input, planes: Planes) -> None:
        simulation.slice_input(self.columns[index], window.low, window.span, planes)

    def integers(self, addends: Iterable[Addend], rows: int) -> Shorts:
        """Their sum, in so many rows."""
        total = np.zeros(rows, np.int16)
        for addend in addends:
            simulation.add_addend(total, self.planes_of(addend.source), addend.bits, addend.place, addend.sign)
        return total

    def planes_of(self, index: int) -> Planes:
        return self.planes[self.slot[index]]

    def spare_planes(self, index: int) -> Planes:
        """Where an edit's value goes."""
        return self.planes[self.slot[index] ^ 1]

    def slots_with_spare(self, index: int) -> Ints:
        """As `slot`, but for reading what has been put in one part's `spare_planes`."""
        slot = self.slot.copy()
        slot[index] ^= 1
        return slot

    def width(self, index: int) -> int:
        """How many of a part's bits may be read."""
        return int(self.now.widths[index])

    def bits_read(self, index: int) -> int:
        """How many of a part's top bits it takes to hold all those that are read."""
        return int(self.now.used[index]).bit_length()

    def is_output(self, index: int) -> bool:
        return self.inputs <= index < self.first_hidden

    def readers(self, index: int) -> list[int]:
        return structure.readers_of(self.now.records, self.now.order, index)

    def unused(self, *, for_sum: bool = False, skip: int = 0) -> int:
        """A number for a new part. Sums take theirs from the far end, so that few rows of `sums` are ever touched."""
        free = np.flatnonzero(self.now.readers[self.first_hidden :] == 0)
        return self.first_hidden + int(free[-1 if for_sum else skip])

    def propose(self, edits: Parts) -> float:
        """The area with these parts replaced or added: infinite if they break a limit."""
        draft = self.draft
        self._discard()
        self._edits = edits
        for index, part in edits.items():
            self._edited[index] = CHANGED if index < self.first_hidden or self.now.readers[index] else NEW
            if isinstance(part, Input):
                draft.widths[index] = part.width
            elif isinstance(part, WordTable):
                structure.store_table(draft.records, index, tap_array(part.taps), part.words, part.width, self.prices)
            else:
                if len(part.addends) > MAX_ADDENDS:
                    return np.inf
                structure.store_sum(draft.records, index, addend_array(part.addends), part.bias, self.prices)
                draft.widths[index] *= not self.is_output(index)  # nothing reads an output
        count, draft.area = structure.survey(draft.records, self.outputs, self.prices, self.max_depth, draft.facts)
        draft.order = draft.facts[ORDER, :count]
        return draft.area

    def run(self, rows: int = 0) -> float:
        """The rise in the loss that the proposal brings. If only so many `rows` are run, it cannot be accepted."""
        self.trial[:] = self.slot
        for index, part in self._edits.items():
            if isinstance(part, Input):
                self.trial[index] ^= 1
                self.slice_input(index, part, self.spare_planes(index))
        self._propagate(self.draft, self._edited, rows or self.rows)
        self._rise = self._loss_change(rows or self.rows)
        return self._rise

    def second_half_rise(self) -> float:
        """What `run` gave, on the second half of the rows alone."""
        half = self.rows // 2
        return float(self.linear[half:].sum() + self.bend[half:].sum()) / half

    def accept(self) -> None:
        self.slot, self.trial, self.loss = self.trial, self.slot, self.loss + self._rise
        if len(self.outputs) > 1:
            losses.update_powers(self.sums, self.trial[self.outputs], self.slot[self.outputs], self.scale, self._powers)
        self.parts.update(self._edits)
        self._adopt()

    def probe(self, index: int, old: Shorts, new: Shorts, response: Singles) -> None:
        """Add to `response` what each row's loss does when a part's integers go from old to new, in its rows."""
        self._discard()
        self.trial[:] = self.slot
        self.trial[index] ^= 1
        if self.is_output(index):
            self.sums[self.trial[index], : len(new)] = new
        else:
            simulation.slice_value(new, self.spare_planes(index))
            self._propagate(self.now, self._edited, len(new))
        self._loss_change(len(new))
        screening.add_probe(old, new, self.linear, self.bend, response)

    def _propagate(self, layout: Ledger, edited: np.ndarray, rows: int) -> None:
        old, new = self.now.records, layout.records
        simulation.propagate(old, new, layout.order, edited, self.planes, self.sums, self.slot, self.trial, rows)

    def _loss_change(self, rows: int) -> float:
        changes = self.linear[:rows], self.bend[:rows]
        old, new, sums = self.slot[self.outputs], self.trial[self.outputs], self.sums
        if len(old) == 1:
            return losses.squared_change(sums[old[0]], sums[new[0]], self.scale, self.targets[0], *changes)
        return losses.entropy_change(sums, old, new, self.scale, self.targets, self._powers, *changes)

    def _adopt(self) -> None:
        self.now, self.draft = self.draft, self.now
        self._discard()

    def _discard(self) -> None:
        for index in self._edits:
            self.draft.as_bytes[index], self._edited[index] = self.now.as_bytes[index], UNEDITED
        self._edits = {}
