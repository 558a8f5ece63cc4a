"""Moving each sum's bias to where it takes the least logic. Only a class's bias changes, by rounding to its step.

An adder that only adds a constant is dear. In order of preference, a bias goes into the outputs' zero point, into the
tables that saturate a hidden sum, into the idle carries of the sum's own adders, or into the words of a table.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from knotsmith.area.kernels.pricing import free_bias_place
from knotsmith.area.parts import WINDOW, Addend, Parts, Sketch, Sum, WordTable
from knotsmith.area.prices import Fabric
from knotsmith.area.state import State
from knotsmith.circuit.graph import trailing_zeros
from knotsmith.network.adder_plan import plan_with_bias


class Settled(NamedTuple):
    parts: Parts
    order: list[int]  # the parts that the outputs need, each after its sources
    used: list[int]  # for each part, a mask of the bits that are read
    output_place: int  # of the outputs' lowest bit
    output_zero: int  # what has left every output's bias for the zero point


def settle_biases(sketch: Sketch, fabric: Fabric) -> Settled:
    mover = _Mover(sketch, fabric, uses_carries=True)
    place, zero = mover.settle_outputs()
    if fabric.has_luts:
        mover.settle_hidden_sums()
    return Settled(mover.parts, mover.order, mover.used, place, zero)


def without_class_biases(sketch: Sketch, fabric: Fabric) -> Sketch:
    """Nearly the same classifier, with each output's bias moved into the words of one of its tables."""
    mover = _Mover(sketch, fabric, uses_carries=False)  # Further moves would change which carries are idle.
    mover.settle_outputs()
    return replace(sketch, parts=mover.parts)


class _Fold(NamedTuple):
    """A constant moved from a sum's bias into the words of a table that it adds."""

    growth: float  # in area
    source: int  # the table's number
    table: WordTable
    reader: Sum


class _Mover:
    def __init__(self, sketch: Sketch, fabric: Fabric, *, uses_carries: bool) -> None:
        self.prices, self.uses_carries = fabric.prices, uses_carries
        self.state = state = State(sketch, fabric.prices.record)
        self.parts, self.order, self.used = state.parts, state.now.order.tolist(), state.now.used.tolist()

    def settle_outputs(self) -> tuple[int, int]:
        """Returns the place of the outputs' lowest bit, and the bias that their zero point takes for nothing."""
        sums = {index: self.state.part(index, Sum) for index in self.state.outputs.tolist()}
        has_classes = len(sums) > 1
        place = min((addend.place for part in sums.values() for addend in part.addends), default=0)
        if has_classes:
            place = max(place - 1, 0)  # half a step of bias is only a constant low bit, and settles ties
        # Biases that all lie under their sums' lowest addends are wiring, and must not be rounded up out of that.
        is_wiring = has_classes and not any(part.bias >> part.lowest_place for part in sums.values())
        zero, half = (0, 0) if is_wiring else (min(part.bias for part in sums.values()), 1 << place >> 1)
        for index, part in sums.items():
            bias = (part.bias - zero + half) >> place << place
            self.parts[index] = part._replace(bias=bias)
            if has_classes and part.addends and self.prices.bias:
                self._fold(index, bias >> part.lowest_place << part.lowest_place)
        return place, zero

    def settle_hidden_sums(self) -> None:
        for index in self.order:
            if isinstance(part := self.parts[index], Sum) and not self.state.is_output(index):
                fine = part.bias % (1 << free_bias_place(part.reach, self.prices.fan_in))
                self._fold(index, fine >> part.lowest_place << part.lowest_place)

    def _fold(self, index: int, constant: int) -> None:
        """Move this much of a sum's bias into a table, unless idle carries add it or an adder of its own is cheaper."""
        part = self.state.part(index, Sum)
        if not (rest := self._uncarried(part.addends, constant)):
            return
        # Such an adder takes a cell for each bit from the constant's lowest up, and two to end its carry chain.
        bits = (part.reach + rest).bit_length() - trailing_zeros(rest)
        adder = bits * self.prices.adder_bit + 2 * self.prices.carry_bit
        best = min(self._folds(index, constant, rest), key=lambda fold: fold.growth, default=None)
        if best and best.growth < adder:
            self.parts[best.source], self.parts[index] = best.table, best.reader
            self.used[best.source] = (1 << best.table.width) - 1

    def _folds(self, index: int, constant: int, rest: int) -> Iterator[_Fold]:
        """Every way tried that leaves no more of the `constant` than idle carries can add. They now leave `rest`."""
        state, part = self.state, self.state.part(index, Sum)
        for position, addend in enumerate(part.addends):
            table = self.parts[addend.source]
            if not isinstance(table, WordTable) or state.now.readers[addend.source] > 1 or addend.sign < 0:
                continue
            added = table.words.astype(np.int64) >> table.width - addend.bits << addend.place
            # A rounder amount leaves the words' low bits as they are.
            rounded_up = (-(-rest >> place) << place for place in range(addend.place, addend.place + 4))
            for moved in {rest, constant, *rounded_up}:
                place = min(addend.place, trailing_zeros(moved))
                words = added + moved >> place
                wider = Addend(addend.source, int(words.max()).bit_length(), place)
                addends = (*part.addends[:position], wider, *part.addends[position + 1 :])
                if wider.bits > WINDOW or self._uncarried(addends, constant - moved):
                    continue
                folded = WordTable(table.taps, words.astype(np.int16), wider.bits)
                growth = state.propose({addend.source: folded, index: Sum(addends, part.bias)}) - state.now.area
                # Bits of the words that are constant, or equal to another, take no logic.
                columns = {tuple(column) for bit in range(wider.bits) if np.ptp(column := words >> bit & 1)}
                growth -= (wider.bits - len(columns)) * self.prices.table[len(table.taps)]
                yield _Fold(growth, addend.source, folded, Sum(addends, part.bias - moved))

    def _uncarried(self, addends: Sequence[Addend], constant: int) -> int:
        """What is left of a constant once the idle carries of these addends' adders have taken what they can."""
        positive = [addend for addend in addends if addend.sign > 0 and self.uses_carries]
        _, rest = plan_with_bias([each.bits for each in positive], [each.place for each in positive], constant)
        return rest
