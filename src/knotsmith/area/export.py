"""From the search's parts to an integer network that computes the same, with class biases rounded to its step.

The search holds every value in a window of 12 bits. Here a value keeps only its top bits, down to the lowest one read.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knotsmith.area.biases import Settled, settle_biases
from knotsmith.area.kernels.pricing import free_bias_place
from knotsmith.area.parts import FULL, WINDOW, Addend, Input, Sketch, Sum, Tap, WordTable
from knotsmith.area.prices import Fabric
from knotsmith.circuit.graph import width_of
from knotsmith.core.format import Format
from knotsmith.network.integer import Clip, IntegerNetwork, Lookup, Neuron, Term
from knotsmith.network.neuron import value_ranges


def export(sketch: Sketch, fabric: Fabric) -> IntegerNetwork:
    """Its formats are in the units of the search."""
    settled = settle_biases(sketch, fabric)
    builder = _Builder(settled, sketch.inputs, fabric)
    output_parts = range(sketch.inputs, sketch.inputs + sketch.outputs)
    for index in settled.order:
        part = settled.parts[index]
        if isinstance(part, WordTable):
            builder.add_table(index, part)
        elif isinstance(part, Sum):
            (builder.add_output if index in output_parts else builder.add_hidden_sum)(index, part)
    windows = [(index, part) for index in range(sketch.inputs) if isinstance(part := settled.parts[index], Input)]
    inputs = tuple(_input_format(window, builder.bits[index] or 1) for index, window in windows)
    outputs, ranges = tuple(builder.numbers[index] for index in output_parts), value_ranges(inputs, builder.neurons)
    low, high = min(ranges[number].low for number in outputs), max(ranges[number].high for number in outputs)
    step = 2**settled.output_place
    form = Format(width_of(low, high), low < 0, sketch.scale * step, -settled.output_zero / step)
    return IntegerNetwork(inputs, tuple(builder.neurons), outputs, (form,) * len(outputs))


def _input_format(window: Input, bits: int) -> Format:
    """The search rounds an input down and a format rounds to nearest, so a code stands for the middle of its step."""
    step = window.span / 2**bits
    return Format(bits, False, step, -window.low / step - 0.5)


class _Builder:
    """The neurons so far. Each `add_` method takes a part's index and the part, whose sources are there already."""

    def __init__(self, settled: Settled, inputs: int, fabric: Fabric) -> None:
        self.settled, self.inputs, self.fabric = settled, inputs, fabric
        self.bits = [mask.bit_length() for mask in settled.used]  # that each part keeps
        self.numbers = {index: index for index in range(inputs)}  # of each part's value in the integer network
        self.neurons: list[Neuron] = []

    def add_output(self, index: int, part: Sum) -> None:
        place = self.settled.output_place
        self.numbers[index] = self._append(Neuron(self._terms(part.addends, place), part.bias >> place))

    def add_table(self, index: int, table: WordTable) -> None:
        """Taps are put in order, so that neighbouring bits of one value are read as one term."""
        taps = sorted(set(table.taps), reverse=True)
        address = np.arange(1 << len(taps))
        old_address = np.zeros_like(address)
        for position, tap in enumerate(table.taps):
            old_address |= (address >> taps.index(tap) & 1) << position
        words = table.words[old_address].astype(np.int64) >> table.width - self.bits[index]
        terms = []
        for run in _runs(taps):
            source, lowest = run[0]
            reaches_top = lowest + 1 == len(run)  # then there are no higher bits to mask off
            drop = self.bits[source] - 1 - lowest
            terms.append(Term(self.numbers[source], 1 << taps.index(run[0]), drop, 0 if reaches_top else len(run)))
        unit = Lookup(words & _from_the_bottom(self.settled.used[index]))
        self.numbers[index] = self._append(Neuron(tuple(terms[::-1]), unit=unit))

    def add_hidden_sum(self, index: int, part: Sum) -> None:
        bits = self.bits[index]
        # Whatever the bias has under the lowest addend carries into nothing, and so matters only if it is read.
        place = min(WINDOW - bits, part.lowest_place)
        saturates = part.least < 0 or part.least + part.reach > FULL
        free = free_bias_place(part.reach, self.fabric.prices.fan_in)
        if self.fabric.has_luts and free > place and (saturates or part.bias >> free):
            self.numbers[index] = self._through_tables(index, part, place, free)
        else:
            unit = Clip(0, (1 << bits) - 1) if saturates else None
            neuron = Neuron(self._terms(part.addends, place), part.bias >> place, WINDOW - bits - place, unit)
            self.numbers[index] = self._append(neuron)

    def _through_tables(self, index: int, part: Sum, place: int, free: int) -> int:
        """A hidden sum in steps of `2**place`, then a table for each bit that is read: see `free_bias_place`."""
        fine = part.bias % (1 << free)  # what the adders must add
        total = self._append(Neuron(self._terms(part.addends, place), fine >> place))
        least = part.least - part.bias + fine
        first, last = least >> free, least + part.reach >> free
        size = max((last - first).bit_length(), 1)
        # The total's top bits wrap around as an address. This is what they stand for, with the rest of the bias.
        tops = ((np.arange(1 << size) - first) % (1 << size) + first << free) + part.bias - fine
        terms, bits = [], self.bits[index]
        for bit in (bit for bit in range(bits) if self.settled.used[index] >> bit & 1):
            own = WINDOW - 1 - bit  # the bit's place
            address, values = [Term(total, 1, free - place, size)], tops
            if own < free:
                address.append(Term(total, 1 << size, own - place, 1))
                values = np.concatenate([tops, tops + (1 << own)])
            number = self._append(Neuron(tuple(address), unit=Lookup(values.clip(0, FULL) >> own & 1)))
            terms.append(Term(number, 1 << bits - 1 - bit))
        return self._append(Neuron(tuple(terms)))

    def _append(self, neuron: Neuron) -> int:
        self.neurons.append(replace(neuron, kept=self.fabric.has_luts))
        return self.inputs + len(self.neurons) - 1

    def _terms(self, addends: Sequence[Addend], place: int) -> tuple[Term, ...]:
        """In steps of `2**place`."""
        return tuple(
            Term(self.numbers[each.source], each.sign << each.place - place, self.bits[each.source] - each.bits)
            for each in addends
        )


def _runs(taps: Sequence[Tap]) -> list[list[Tap]]:
    """The taps, cut wherever one is not the next higher bit of the same value."""
    runs: list[list[Tap]] = []
    for tap in taps:
        if runs and runs[-1][-1] == Tap(tap.source, tap.bit + 1):
            runs[-1].append(tap)
        else:
            runs.append([tap])
    return runs


def _from_the_bottom(used: int) -> int:
    """A mask that counts bits from the top, as a mask of the value's own bits."""
    return int(f"{used:b}"[::-1], 2)
