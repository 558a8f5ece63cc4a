"""A format for every value and a unit for every curve, at a price of error against area.

An extra bit quarters a value's rounding noise, and costs a cell in each adder that reads it. The total area is least
when every value stops at the same fall in the outputs' squared error for each cell spent. That figure is the `price`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.format import Format
from knotsmith.network.floating import Activation, CompiledUnit
from knotsmith.network.neuron import Clip
from knotsmith.network.quantizing.formats import constant_format, end_to_end, lattice, spanning, whole_numbers
from knotsmith.network.quantizing.ranges import (
    MAX_CURVE_BITS,
    MAX_PLAIN_BITS,
    rounding_harm,
    stays_flat,
    varying,
    within_bits,
)
from knotsmith.network.quantizing.reach import points
from knotsmith.network.quantizing.survey import Survey

CompileUnit = Callable[[Activation, Format, Format], Circuit]

DIGIT_CELLS = 6  # for each signed digit of a weight, once common terms are shared

_READER_CELLS = 1.2  # for each bit of a value and each weight that reads it
_CURVE_CELLS = 10  # for each bit that goes into a curve's circuit, and about half that for each that comes out
_DIGIT_NOISE = 0.3  # what a rounded weight leaves, as a share of what one more digit must remove
_EXACT_BITS = 8  # counts and pixels of up to this many bits are kept exact, whether or not that matters
_EXTRA_OUTPUT_BITS = 2  # they cost nothing: the sum has them already
_MAX_DISTINCT_UNITS = 64  # for one curve; more neurons than this share units of about the right size


@dataclass(frozen=True)
class Coding:
    """How one value is held. A neuron's z is the code, in `source`, of `gain * its float sum + offset`."""

    source: Format
    result: Format
    unit: Clip | Circuit | None = None
    gain: float = 1.0
    offset: float = 0.0
    saturates: tuple[bool, bool] = (False, False)


class Codings:
    """Settles the ranges once, and then gives the codings at any price."""

    @np.errstate(all="ignore")
    def __init__(self, survey: Survey, bits: int | None) -> None:
        self.survey, self.bits, flow, reach = survey, bits, survey.flow, survey.reach
        self.has_curve = np.array([curve is not None for curve in flow.curves])
        self.value_cells = 1 + _READER_CELLS * survey.readers
        cells = self.value_cells.sum() + _CURVE_CELLS * self.has_curve.sum()
        # The squared error that all rounding puts on the outputs, for each unit of price.
        self.noise = cells / math.log(4) + _DIGIT_NOISE * DIGIT_CELLS * flow.network.weight_count
        self.ends = self._pooled_ends(np.stack([reach.low, reach.high]))
        self.groups = [pair for pair in flow.by_curve(range(flow.count)) if not isinstance(pair[0], CompiledUnit)]
        for curve, numbers in self.groups:
            tolerance = 1e-9 * np.ptp(survey.trace.values[numbers], axis=1)
            self.ends[:, numbers] = varying(curve, self.ends[:, numbers], survey.trace.sums[numbers], tolerance)
        self.lattices = [
            lattice(column[: survey.typical], low, high, bits or MAX_PLAIN_BITS)
            for column, (low, high) in zip(survey.trace.sums, self.ends.T[: flow.inputs].tolist(), strict=False)
        ]
        self.is_narrowed = np.zeros((2, flow.count), dtype=bool)
        self.harm_at_limit = self._fit_to_limit()
        self.ends = self._pooled_ends(self.ends)
        # Rounding can take a sum a little past a bound that its float twin never passes. That is not saturation.
        self.can_pass = np.stack([self._pooled(side, np.add) > 0 for side in self.is_narrowed | ~reach.is_bound])

    def _fit_to_limit(self) -> float:
        """Narrows the ranges that are too wide for their bits. Gives the error if every value takes all its bits."""
        survey, total = self.survey, 0.0
        rounded = [number for number, exact in enumerate(self.lattices) if exact is None]
        rounded += [number for _, numbers in self.groups for number in numbers.tolist()]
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

    def _output_step(self) -> float:
        """With a limit on the bits, outputs get a few more than that over their usual range."""
        spans = np.ptp(self.survey.trace.values[list(self.survey.flow.network.outputs), : self.survey.typical], axis=1)
        if self.bits is None or not spans.any():
            return 0.0
        return max(spans[spans > 0].min(), spans.max() / 2**16) / 2 ** (self.bits + _EXTRA_OUTPUT_BITS)

    def _pooled(self, values: Floats, merge: np.ufunc) -> Floats:
        """For each value, the merge of those in its pool."""
        pools = self.survey.pools
        merged = np.zeros(len(values)) if merge is np.add else values.copy()
        merge.at(merged, pools, values)
        return merged[pools]

    def _pooled_ends(self, ends: Floats) -> Floats:
        return np.stack([self._pooled(ends[0], np.minimum), self._pooled(ends[1], np.maximum)])

    def _steps(self, sensitivity: Floats, cells: Floats, price: float) -> Floats:
        ratio = self._pooled(cells, np.add) / self._pooled(sensitivity, np.add)
        return np.sqrt(12 * price * ratio / math.log(4))

    def _widths(self, spans: Floats | float, steps: Floats, limit: int) -> Ints:
        return np.nan_to_num(np.log2(spans / steps + 1)).round().clip(1, self.bits or limit).astype(np.int64)

    @np.errstate(all="ignore")
    def at(self, price: float, compile_unit: CompileUnit) -> list[Coding]:
        """A coding for each value. That of a maximum is a placeholder, since it takes its members'."""
        survey, flow, spans = self.survey, self.survey.flow, np.ptp(self.ends, axis=0)
        plain_steps = self._steps(survey.sum_sensitivity, self.value_cells, price)
        widths = self._widths(spans, plain_steps, MAX_PLAIN_BITS).tolist()
        centres = self._pooled(survey.trace.sums[:, : survey.typical].mean(axis=1), np.maximum)
        steps = np.minimum(plain_steps, np.where(spans > 0, spans, np.abs(centres) / 2**12 + (centres == 0)))
        if output_step := self._output_step():
            is_output = np.isin(survey.pools, survey.pools[list(flow.network.outputs)])
            steps[is_output] = steps[is_output].clip(max=output_step)
        codings, lossy = [], cache(_lossy)
        for number, curve in enumerate(flow.curves):
            if isinstance(curve, CompiledUnit):
                unit = curve.circuit
                codings.append(Coding(unit.input_formats[0], unit.output_formats[0], unit, saturates=lossy(curve)))
                continue
            if number >= flow.inputs:
                form = whole_numbers(max(steps[number], spans[number] / 2**32), centres[number])
            elif (exact := self.lattices[number]) and exact.bits <= max(widths[number], self.bits or _EXACT_BITS):
                form = exact
            else:
                form = spanning(self.ends.item(0, number), self.ends.item(1, number), widths[number])
            codings.append(Coding(form, form))
        source_steps = self._steps(survey.sum_sensitivity, np.full(flow.count, float(_CURVE_CELLS)), price)
        # A faithful unit has about twice the noise of rounding to nearest.
        result_steps = self._steps(2 * survey.value_sensitivity, self.value_cells + _CURVE_CELLS / 2, price)
        for curve, numbers in self.groups:
            firsts = np.unique(survey.pools[numbers])
            found = self._of_curve(curve, firsts, widths, source_steps[firsts], result_steps[firsts], compile_unit)
            for number in numbers.tolist():
                codings[number] = found[survey.pools[number]]
        return codings

    def _of_curve(
        self,
        curve: Activation,
        numbers: Ints,
        clip_widths: list[int],
        source_steps: Floats,
        result_steps: Floats,
        compile_unit: CompileUnit,
    ) -> dict[int, Coding]:
        """A constant if the curve hardly moves, a clip if it is straight between its ends, and else a circuit."""
        ends, seen = self.ends[:, numbers], self.survey.trace.sums[numbers]
        x = points(ends, seen)
        y = curve(x)
        tolerance = np.minimum(result_steps / 4, np.ptp(y, axis=1) / 8)
        gains = (y[:, -1] - y[:, 0]) / (x[:, -1] - x[:, 0])
        is_straight = np.abs(y - y[:, :1] - gains[:, None] * (x - x[:, :1])).max(axis=1) <= tolerance
        is_constant = ~(np.ptp(y, axis=1) > result_steps / 2)
        bent = ~is_straight & ~is_constant
        ends[:, bent] = varying(curve, ends[:, bent], seen[bent], tolerance[bent]) if bent.any() else ends[:, bent]
        # Trimming leaves nothing of a step but its jump, which needs no more than a few codes around it.
        around = ends.mean(axis=0) + np.stack([-1.5 * source_steps, 1.5 * source_steps])
        around = around.clip(self.survey.reach.low[numbers], self.survey.reach.high[numbers])
        ends[:, bent] = np.stack([np.fmin(ends[0], around[0]), np.fmax(ends[1], around[1])])[:, bent]
        if np.count_nonzero(bent) > _MAX_DISTINCT_UNITS:
            ends[:, bent], source_steps[bent], result_steps[bent] = _shared(
                ends[:, bent], source_steps[bent], result_steps[bent]
            )
        lossy = (self.can_pass[:, numbers] & ~stays_flat(curve, ends, 2 * tolerance)).T.tolist()
        widths = self._widths(np.ptp(ends, axis=0), source_steps, MAX_CURVE_BITS).clip(min=2).tolist()
        units: dict[tuple[Format, float], Coding] = {}
        codings = {}
        for index, number in enumerate(numbers.tolist()):
            below, above = lossy[index]
            if is_constant[index]:
                form = constant_format(float(self.survey.trace.values[number, : self.survey.typical].mean()))
                codings[number] = Coding(form, form, Clip(0, 0), 0.0, float(form.decode(0)))
            elif is_straight[index]:
                form, gain = end_to_end(y[index].min(), y[index].max(), clip_widths[number]), gains[index]
                offset, saturates = y[index, 0] - gain * x[index, 0], (below, above) if gain > 0 else (above, below)
                codings[number] = Coding(form, form, Clip(0, form.max_code), gain, offset, saturates)
            else:
                key = source, step = end_to_end(ends[0, index], ends[1, index], widths[index]), result_steps[index]
                if key not in units:
                    exact = curve(source.decode(source.codes()))
                    bits = self._widths(np.ptp(exact), step, MAX_PLAIN_BITS).item()
                    result = end_to_end(exact.min().item(), exact.max().item(), bits)
                    units[key] = Coding(source, result, compile_unit(curve, source, result))
                codings[number] = replace(units[key], saturates=(below, above))
        return codings


def _shared(ends: Floats, source_steps: Floats, result_steps: Floats) -> tuple[Floats, Floats, Floats]:
    """Neurons whose ranges and steps agree within a factor of 2 get the widest range and finest steps among them."""
    sizes = np.nan_to_num(np.log2([np.ptp(ends, axis=0), source_steps])).round()
    labels = np.unique(sizes, axis=1, return_inverse=True)[1].ravel()
    least = np.full((labels.max() + 1, 4), np.inf)
    np.minimum.at(least, labels, np.stack([ends[0], -ends[1], source_steps, result_steps], axis=1))
    low, negated_high, source_steps, result_steps = least[labels].T
    return np.stack([low, -negated_high]), source_steps, result_steps


def _lossy(unit: CompiledUnit) -> tuple[bool, bool]:
    """Whether a compiled unit is still changing at each end of its input format."""
    (source,) = unit.circuit.input_formats
    inset = max((1 << source.bits) // 16, 1)
    ends, inner = (unit(source.decode([source.min_code + gap, source.max_code - gap])) for gap in (0, inset))
    below, above = (np.abs(ends - inner) > 1.5 * unit.circuit.output_formats[0].scale).tolist()
    return below, above
