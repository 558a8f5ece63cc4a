"""From the search's parts to an integer network that computes the same, with class biases rounded to its step."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from knotsmith.area.census import count_cells
from knotsmith.area.parts import FULL, WINDOW, Addend, Input, Sketch, Sum, WordTable
from knotsmith.area.prices import Fabric
from knotsmith.area.state import State
from knotsmith.circuit.graph import width_of
from knotsmith.core.format import Format
from knotsmith.network.adder_plan import plan_with_bias
from knotsmith.network.firmware.flash import flash_bytes
from knotsmith.network.integer import Clip, IntegerNetwork, Lookup, Neuron, Term
from knotsmith.network.neuron import value_ranges


def export(sketch: Sketch, fabric: Fabric) -> tuple[IntegerNetwork, float]:
    """The network, with formats in the units of the search, and its area."""
    builder = _Builder(sketch, fabric)
    network = builder.network()
    if fabric.has_luts:
        return network, count_cells(network.circuit, fabric.prices) + fabric.fixed
    return network, flash_bytes(network) if fabric.is_software else builder.area


def without_class_biases(sketch: Sketch, fabric: Fabric) -> Sketch:
    """Nearly the same classifier, with each output's bias moved into the words of one of its tables."""
    builder = _Builder(sketch, fabric, uses_carries=False)
    builder.settle_output_biases()
    return replace(sketch, parts=builder.parts)


class _Builder:
    """Each value keeps only the top bits that something reads: `depth` of them."""

    def __init__(self, sketch: Sketch, fabric: Fabric, *, uses_carries: bool = True) -> None:
        self.sketch, self.fabric, self.uses_carries = sketch, fabric, uses_carries
        self.state = state = State(sketch, fabric.prices.record)
        self.parts, self.used = state.parts, state.now.used.tolist()
        self.depth = [mask.bit_length() for mask in self.used]
        self.numbers = {index: index for index in range(sketch.inputs)}
        self.neurons: list[Neuron] = []
        self.outputs = state.outputs.tolist()
        # The classes' biases are priced as they are settled.
        classes = self.outputs if len(self.outputs) > 1 else []
        unbiased = state.propose({index: state.part(index, Sum)._replace(bias=0) for index in classes})
        self.area = min(unbiased, state.now.area)  # without its bias a sum may pass the search's limit

    def network(self) -> IntegerNetwork:
        sketch, state = self.sketch, self.state
        place, zero = self.settle_output_biases()
        for index in state.now.order.tolist():
            if isinstance(part := self.parts[index], Sum) and not state.is_output(index):
                self._fold_hidden_bias(index, part)
        for index in state.now.order.tolist():
            part = self.parts[index]
            if isinstance(part, WordTable):
                self.numbers[index] = self._table(part, self.used[index])
            elif isinstance(part, Sum) and state.is_output(index):
                self.numbers[index] = self._add(Neuron(self._terms(part.addends, place), part.bias >> place))
            elif isinstance(part, Sum):
                self.numbers[index] = self._hidden_sum(part, self.used[index])
        inputs = tuple(self._format(state.part(index, Input), self.depth[index] or 1) for index in range(sketch.inputs))
        outputs, ranges = tuple(self.numbers[index] for index in self.outputs), value_ranges(inputs, self.neurons)
        low, high = min(ranges[number].low for number in outputs), max(ranges[number].high for number in outputs)
        form = Format(width_of(low, high), low < 0, sketch.scale * 2**place, -zero / 2**place)
        return IntegerNetwork(inputs, tuple(self.neurons), outputs, (form,) * len(outputs))

    @staticmethod
    def _format(window: Input, bits: int) -> Format:
        step = window.span / 2**bits
        return Format(bits, False, step, -window.low / step - 0.5)

    def _add(self, neuron: Neuron) -> int:
        self.neurons.append(replace(neuron, kept=self.fabric.has_luts))
        return self.sketch.inputs + len(self.neurons) - 1

    def _terms(self, addends: Sequence[Addend], place: int) -> tuple[Term, ...]:
        """In steps of `2**place`."""
        return tuple(
            Term(self.numbers[each.source], each.sign << each.place - place, self.depth[each.source] - each.bits)
            for each in addends
        )

    def _table(self, table: WordTable, used: int) -> int:
        """Taps are put in order, so that neighbouring bits of one value are read as one field."""
        taps, depth = sorted(set(table.taps), reverse=True), used.bit_length()
        address = np.arange(1 << len(taps))
        old = np.zeros_like(address)
        for position, tap in enumerate(table.taps):
            old |= (address >> taps.index(tap) & 1) << position
        words = table.words[old].astype(np.int64) >> table.width - depth & _as_word(used)
        terms = []
        for (source, _), run in groupby(enumerate(taps), lambda each: (each[1].source, each[0] + each[1].bit)):
            (position, lowest), *rest = run
            drop, is_top = self.depth[source] - 1 - lowest.bit, lowest.bit == len(rest)
            terms.append(Term(self.numbers[source], 1 << position, drop, 0 if is_top else len(rest) + 1))
        return self._add(Neuron(tuple(terms[::-1]), unit=Lookup(words)))

    def _hidden_sum(self, part: Sum, used: int) -> int:
        depth = used.bit_length()
        # Whatever the bias has under the lowest addend carries into nothing, and so matters only if it is read.
        place = min(WINDOW - depth, *(addend.place for addend in part.addends), WINDOW)
        terms, bias, shift = self._terms(part.addends, place), part.bias >> place, WINDOW - depth - place
        saturates = part.least < 0 or part.least + part.reach > FULL
        coarse = self._coarse_place(part)
        if not self.fabric.has_luts or coarse <= place or not (saturates or part.bias >> coarse):
            return self._add(Neuron(terms, bias, shift, Clip(0, (1 << depth) - 1) if saturates else None))
        # One look-up table for each bit does both the bias's top bits and the saturation, from the sum's top bits.
        fine = part.bias % (1 << coarse)
        total = self._add(Neuron(terms, fine >> place))
        least = part.least - part.bias + fine
        first, last = least >> coarse, least + part.reach >> coarse
        size = max((last - first).bit_length(), 1)
        tops = ((np.arange(1 << size) - first) % (1 << size) + first << coarse) + part.bias - fine
        bits = []
        for bit in (bit for bit in range(depth) if used >> bit & 1):
            own = WINDOW - 1 - bit
            address, values = [Term(total, 1, coarse - place, size)], tops
            if own < coarse:
                address.append(Term(total, 1 << size, own - place, 1))
                values = np.concatenate([tops, tops + (1 << own)])
            number = self._add(Neuron(tuple(address), unit=Lookup(values.clip(0, FULL) >> own & 1)))
            bits.append(Term(number, 1 << depth - 1 - bit))
        return self._add(Neuron(tuple(bits)))

    def _coarse_place(self, part: Sum) -> int:
        """From here up, a hidden sum's bits and one more are the address of one look-up table."""
        return min(max(part.reach.bit_length() - (self.fabric.prices.fan_in - 1), 0), WINDOW)

    def _fold_hidden_bias(self, index: int, part: Sum) -> None:
        lowest = min((addend.place for addend in part.addends), default=WINDOW)
        if self.fabric.has_luts and (fine := part.bias % (1 << self._coarse_place(part)) >> lowest << lowest):
            self._fold(index, fine)

    def settle_output_biases(self) -> tuple[int, int]:
        """Returns the place of the outputs' lowest bit, and the bias that their zero point takes for nothing."""
        sums = [self.state.part(index, Sum) for index in self.outputs]
        place = min((addend.place for each in sums for addend in each.addends), default=0)
        if len(sums) > 1:
            place = max(place - 1, 0)  # half a step of bias is only a constant low bit, and settles ties
        # Biases that all lie under their sums' lowest addends are wiring, and must not be rounded up out of that.
        is_wiring = len(sums) > 1 and not any(map(self._needs_logic, sums))
        zero, half = (0, 0) if is_wiring else (min(each.bias for each in sums), 1 << place >> 1)
        for index, part in zip(self.outputs, sums, strict=True):
            bias = (part.bias - zero + half) >> place << place
            self.parts[index] = part._replace(bias=bias)
            if len(sums) > 1 and part.addends and self.fabric.prices.bias:
                lowest = min(addend.place for addend in part.addends)
                self.area += self._fold(index, bias >> lowest << lowest)
        return place, zero

    @staticmethod
    def _needs_logic(output: Sum) -> bool:
        return bool(output.bias >> min((addend.place for addend in output.addends), default=WINDOW))

    def _fold(self, index: int, constant: int) -> float:
        """Find the cheapest way to add this much of a sum's bias, and return the area that it takes.

        What the adders' idle carries cannot add joins the words of a table, or else is left to an adder of its own.
        """
        state, prices, part = self.state, self.fabric.prices, self.state.part(index, Sum)
        rest = self._uncarried(part.addends, constant)
        if not rest:
            return 0
        # An adder of its own takes a cell for each bit from the constant's lowest up, and two to end its carry chain.
        bits = (part.reach + rest).bit_length() + 1 - (rest & -rest).bit_length()
        least, best = bits * prices.adder_bit + 2 * prices.carry_bit, None
        for position, addend in enumerate(part.addends):
            table = self.parts[addend.source]
            if not isinstance(table, WordTable) or state.now.readers[addend.source] > 1 or addend.sign < 0:
                continue
            step = 1 << addend.place
            for moved in {rest, constant, *(-(-rest // size) * size for size in (step, 2 * step, 4 * step, 8 * step))}:
                place = min(addend.place, (moved & -moved).bit_length() - 1)
                words = (table.words.astype(np.int64) >> table.width - addend.bits << addend.place) + moved >> place
                wider = Addend(addend.source, int(words.max()).bit_length(), place)
                addends = (*part.addends[:position], wider, *part.addends[position + 1 :])
                if wider.bits > WINDOW or self._uncarried(addends, constant - moved):
                    continue
                folded = WordTable(table.taps, words.astype(np.int16), wider.bits)
                growth = state.propose({addend.source: folded, index: Sum(addends, part.bias)}) - state.now.area
                # Bits of the words that are constant, or equal to another, take no logic.
                columns = {tuple(column) for bit in range(wider.bits) if np.ptp(column := words >> bit & 1)}
                growth -= (wider.bits - len(columns)) * prices.table[len(table.taps)]
                if growth < least:
                    least, best = growth, (wider, folded, Sum(addends, part.bias - moved))
        if best:
            wider, self.parts[best[0].source], self.parts[index] = best
            self.used[wider.source], self.depth[wider.source] = (1 << wider.bits) - 1, wider.bits
        return least

    def _uncarried(self, addends: Sequence[Addend], constant: int) -> int:
        positive = [addend for addend in addends if addend.sign > 0 and self.uses_carries]
        return plan_with_bias([each.bits for each in positive], [each.place for each in positive], constant)[1]


def _as_word(used: int) -> int:
    """A mask that counts bits from the top, as a mask of the value."""
    return int(f"{used:b}"[::-1], 2)
