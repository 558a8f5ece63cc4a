"""A format for every value and a unit for every curve, at a price of error against area.

An extra bit quarters a value's rounding noise, and costs a cell in each adder that reads it. The total area is least
when every value stops at the same fall in the outputs' squared error for each cell spent. That figure is the `price`.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.format import Format
from knotsmith.network.floating import CompiledUnit, Sums
from knotsmith.network.quantizing.formats import end_to_end, lattice, spanning, whole_numbers, widths_for
from knotsmith.network.quantizing.ranges import MAX_PLAIN_BITS, rounding_harm, varying, within_bits
from knotsmith.network.quantizing.survey import Survey
from knotsmith.network.quantizing.units import Coding, CompileUnit, Needs, coding_of_compiled, codings_of_curve

DIGIT_CELLS = 6  # for each signed digit of a weight, once common terms are shared

_READER_CELLS = 1.2  # for each bit of a value and each weight that reads it
_CURVE_CELLS = 10  # for each bit that goes into a curve's circuit, and about half that for each that comes out
_DIGIT_NOISE = 0.3  # what a rounded weight leaves, as a share of what one more digit must remove
_EXACT_BITS = 8  # counts and pixels of up to this many bits are kept exact, whether or not that matters
_EXTRA_OUTPUT_BITS = 2  # they cost nothing: the sum has them already
_ROOM_FOR_ROUNDING = 0.03  # of a sum's range, at each end


class Codings:
    """Settles the ranges once, and then gives the codings at any price."""

    @np.errstate(all="ignore")
    def __init__(self, survey: Survey, bits: int | None) -> None:
        self.survey, self.bits, flow, reach = survey, bits, survey.flow, survey.reach
        self._value_cells = 1 + _READER_CELLS * survey.readers
        cells = self._value_cells.sum() + _CURVE_CELLS * sum(curve is not None for curve in flow.curves)
        # The squared error that all rounding puts on the outputs, for each unit of price.
        self.noise = cells / math.log(4) + _DIGIT_NOISE * DIGIT_CELLS * flow.network.weight_count
        self.lattices = [
            lattice(
                survey.trace.sums[i, : survey.typical], reach.low.item(i), reach.high.item(i), bits or MAX_PLAIN_BITS
            )
            for i in range(flow.inputs)
        ]
        # A count from 0 to 16 gets codes up to 31, which can take any sum past its bound with no input saturated.
        has_spare_codes = any(
            form and form.decode(form.max_code - 0.5) > high
            for form, high in zip(self.lattices, reach.high, strict=False)
        )
        groups = flow.by_curve(range(flow.count))
        self._groups = [(curve, numbers) for curve, numbers in groups if not isinstance(curve, CompiledUnit)]
        self.ends = self._pooled_ends(np.stack([reach.low, reach.high]))
        for curve, numbers in self._groups:
            ends = self.ends[:, numbers]
            wider = ends + has_spare_codes * _ROOM_FOR_ROUNDING * np.ptp(ends, axis=0) * [[-1], [1]]
            ends = np.where(np.isfinite(curve(wider)), wider, ends)
            tolerance = 1e-9 * np.ptp(survey.trace.values[numbers], axis=1)
            self.ends[:, numbers] = varying(curve, ends, survey.trace.sums[numbers], tolerance)
        self.is_narrowed = np.zeros((2, flow.count), dtype=bool)
        self.harm_at_limit = self._fit_to_limit()
        self.ends = self._pooled_ends(self.ends)
        # Rounding can take a sum a little past a bound that its float twin never passes. That is not saturation.
        can_pass = self.is_narrowed | ~reach.is_bound | has_spare_codes
        self._can_pass = np.stack([self._pooled(side, np.add) > 0 for side in can_pass])
        self._exact_sources = np.full(flow.count, None)
        for number, form in self._exact_sums():
            self._exact_sources[number] = form

    def _exact_sums(self) -> Iterator[tuple[int, Format]]:
        """A curve of one count, as an embedding is, can be tabulated at the counts themselves."""
        flow, pool_sizes = self.survey.flow, np.bincount(self.survey.pools)[self.survey.pools]
        for layer, own, sources, weight in flow.layers:
            for row in np.flatnonzero(np.diff(weight.indptr) == 1).tolist():
                number, place = own.start + row, weight.indptr[row]
                source, gain, curve = sources[weight.indices[place]], weight.data[place], flow.curves[number]
                counts = self.lattices[source] if source < flow.inputs and curve is not None and gain else None
                if counts and counts.bits <= _EXACT_BITS and pool_sizes[number] == 1:
                    assert isinstance(layer, Sums)
                    assert curve is not None
                    sums = gain * counts.decode(counts.codes()) + layer.bias[row]
                    form = replace(end_to_end(sums.min(), sums.max(), counts.bits), bits=max(counts.bits, 2))
                    if np.isfinite(curve(form.decode(form.codes()))).all():
                        yield number, form

    def _fit_to_limit(self) -> float:
        """Narrows the ranges that are too wide for their bits. Gives the error if every value takes all its bits."""
        survey, total = self.survey, 0.0
        rounded = [number for number, exact in enumerate(self.lattices) if exact is None]
        rounded += [number for _, numbers in self._groups for number in numbers.tolist()]
        for number in rounded:
            ends, allowance = self.ends[:, number], 0.5 / len(rounded)
            value_span = survey.reach.value_high[number] - survey.reach.value_low[number]
            harm = float(rounding_harm(survey, number, ends[1] - ends[0], value_span, self.bits))
            if not harm <= allowance:
                narrowed, harm = within_bits(survey, number, ends, self.bits, allowance)
                self.is_narrowed[:, number], self.ends[:, number] = narrowed != ends, narrowed
            total += harm
        outputs = list(survey.flow.network.outputs)
        return total + float(survey.value_sensitivity[outputs].sum()) * self._output_step() ** 2 / 12

    @np.errstate(all="ignore")
    def at(self, price: float, compile_unit: CompileUnit) -> list[Coding]:
        """A coding for each value. That of a maximum is a placeholder, since it takes its members'."""
        survey, flow = self.survey, self.survey.flow
        steps = self._steps(survey.sum_sensitivity, self._value_cells, price)
        widths = widths_for(np.ptp(self.ends, axis=0), steps, self.bits or MAX_PLAIN_BITS)
        codings = [self._of_input(number, widths.item(number)) for number in range(flow.inputs)] + self._of_sums(steps)
        of_compiled = cache(coding_of_compiled)
        for number, curve in enumerate(flow.curves):
            if isinstance(curve, CompiledUnit):
                codings[number] = of_compiled(curve)
        source_steps = self._steps(survey.sum_sensitivity, np.full(flow.count, float(_CURVE_CELLS)), price)
        # A faithful unit has about twice the noise of rounding to nearest.
        result_steps = self._steps(2 * survey.value_sensitivity, self._value_cells + _CURVE_CELLS / 2, price)
        everyone = Needs(
            np.arange(flow.count), self.ends, self._can_pass, widths, source_steps, result_steps, self._exact_sources
        )
        for curve, numbers in self._groups:
            firsts, pools = np.unique(survey.pools[numbers], return_inverse=True)
            found = codings_of_curve(curve, survey, everyone.of(firsts), self.bits, compile_unit)
            for number, pool in zip(numbers, pools, strict=True):
                codings[number] = found[pool]
        return codings

    def _of_input(self, number: int, width: int) -> Coding:
        form = self.lattices[number]
        if form is None or form.bits > max(width, self.bits or _EXACT_BITS):
            form = spanning(self.ends.item(0, number), self.ends.item(1, number), width)
        return Coding(form, form)

    def _of_sums(self, steps: Floats) -> list[Coding]:
        """For each value after the inputs, as if it had no curve."""
        survey, spans = self.survey, np.ptp(self.ends, axis=0)
        centres = self._pooled(survey.trace.sums[:, : survey.typical].mean(axis=1), np.maximum)
        steps = steps.clip(spans / 2**32, np.where(spans > 0, spans, np.abs(centres) / 2**12 + (centres == 0)))
        if output_step := self._output_step():
            is_output = np.isin(survey.pools, survey.pools[list(survey.flow.network.outputs)])
            steps[is_output] = steps[is_output].clip(max=output_step)
        formats = map(whole_numbers, steps[survey.flow.inputs :], centres[survey.flow.inputs :])
        return [Coding(form, form) for form in formats]

    def _output_step(self) -> float:
        """With a limit on the bits, outputs get a few more than that over their usual range."""
        spans = np.ptp(self.survey.trace.values[list(self.survey.flow.network.outputs), : self.survey.typical], axis=1)
        if self.bits is None or not spans.any():
            return 0.0
        return max(spans[spans > 0].min(), spans.max() / 2**16) / 2 ** (self.bits + _EXTRA_OUTPUT_BITS)

    def _steps(self, sensitivity: Floats, cells: Floats, price: float) -> Floats:
        """Where one more bit, which costs `cells`, would just be worth the price."""
        ratio = self._pooled(cells, np.add) / self._pooled(sensitivity, np.add)
        return np.sqrt(12 * price * ratio / math.log(4))

    def _pooled(self, values: Floats, merge: np.ufunc) -> Floats:
        """For each value, the merge of those in its pool."""
        pools = self.survey.pools
        merged = np.zeros(len(values)) if merge is np.add else values.copy()
        merge.at(merged, pools, values)
        return merged[pools]

    def _pooled_ends(self, ends: Floats) -> Floats:
        return np.stack([self._pooled(ends[0], np.minimum), self._pooled(ends[1], np.maximum)])
