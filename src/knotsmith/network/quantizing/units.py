"""The unit for a neuron's curve: a constant if it hardly moves, a clip if it is straight, and otherwise a circuit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from knotsmith.circuit.circuit import Circuit
from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.format import Format
from knotsmith.network.floating import Activation, CompiledUnit
from knotsmith.network.neuron import Clip
from knotsmith.network.quantizing.formats import constant_format, end_to_end, widths_for
from knotsmith.network.quantizing.ranges import MAX_CURVE_BITS, MAX_PLAIN_BITS, stays_flat, varying
from knotsmith.network.quantizing.reach import points
from knotsmith.network.quantizing.survey import Survey

CompileUnit = Callable[[Activation, Format, Format], Circuit]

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


class Needs(NamedTuple):
    """What is asked of some neurons with one curve. Each array has an entry for each, along its last axis."""

    numbers: Ints
    ends: Floats  # (2, neurons): the sums to be covered
    can_pass: Bools  # (2, neurons): whether a sum may pass each end
    clip_widths: Ints  # if the curve is straight
    source_steps: Floats  # if it is not: the step of its input
    result_steps: Floats  # and that of its value
    exact_sources: NDArray[Any]  # a Format that holds the sum exactly, where it has only a few values; else None

    def of(self, chosen: Ints | Bools) -> "Needs":
        parts: list[Any] = [array[..., chosen] for array in self]
        return Needs(*parts)


def codings_of_curve(
    curve: Activation, survey: Survey, needs: Needs, bits: int | None, compile_unit: CompileUnit
) -> list[Coding]:
    x = points(needs.ends, survey.trace.sums[needs.numbers])
    y = curve(x)
    rises, gains = np.ptp(y, axis=1), (y[:, -1] - y[:, 0]) / (x[:, -1] - x[:, 0])
    tolerance = np.minimum(needs.result_steps / 4, rises / 8)
    is_constant = ~(rises > needs.result_steps / 2)
    is_straight = np.abs(y - y[:, :1] - gains[:, None] * (x - x[:, :1])).max(axis=1) <= tolerance
    is_bent = ~is_straight & ~is_constant
    ends, source_steps, result_steps = needs.ends.copy(), needs.source_steps.copy(), needs.result_steps.copy()
    if is_bent.any():
        bent = needs.of(is_bent)
        bent = _shared(bent._replace(ends=_trimmed(curve, survey, bent, tolerance[is_bent])))
        ends[:, is_bent], source_steps[is_bent], result_steps[is_bent] = bent.ends, bent.source_steps, bent.result_steps
    lossy = (needs.can_pass & ~stays_flat(curve, ends, 2 * tolerance)).T.tolist()
    source_widths = widths_for(np.ptp(ends, axis=0), source_steps, bits or MAX_CURVE_BITS).clip(min=2).tolist()

    circuits: dict[tuple[Format, float], Coding] = {}
    codings = []
    for index, (below, above) in enumerate(lossy):
        if is_constant[index]:
            form = constant_format(float(survey.trace.values[needs.numbers[index], : survey.typical].mean()))
            codings.append(Coding(form, form, Clip(0, 0), 0.0, float(form.decode(0))))
        elif is_straight[index]:
            # The line folds into the weights, so that z is the value itself.
            form, gain = end_to_end(y[index].min(), y[index].max(), needs.clip_widths.item(index)), gains[index]
            offset, saturates = y[index, 0] - gain * x[index, 0], (below, above) if gain > 0 else (above, below)
            codings.append(Coding(form, form, Clip(0, form.max_code), gain, offset, saturates))
        else:
            source = needs.exact_sources[index] or end_to_end(ends[0, index], ends[1, index], source_widths[index])
            key = source, step = source, result_steps[index]
            if key not in circuits:
                exact = curve(source.decode(source.codes()))
                width = widths_for(np.ptp(exact), step, bits or MAX_PLAIN_BITS).item()
                result = end_to_end(exact.min().item(), exact.max().item(), width)
                circuits[key] = Coding(source, result, compile_unit(curve, source, result))
            codings.append(replace(circuits[key], saturates=(below, above)))
    return codings


def _trimmed(curve: Activation, survey: Survey, needs: Needs, tolerance: Floats) -> Floats:
    """The ends without the tails that have settled, such as tanh's."""
    low, high = varying(curve, needs.ends, survey.trace.sums[needs.numbers], tolerance)
    # That leaves nothing of a step but its jump, which needs a few codes around it.
    around = (low + high) / 2 + np.stack([-1.5 * needs.source_steps, 1.5 * needs.source_steps])
    around = around.clip(survey.reach.low[needs.numbers], survey.reach.high[needs.numbers])
    return np.stack([np.fmin(low, around[0]), np.fmax(high, around[1])])


def _shared(needs: Needs) -> Needs:
    """Among many neurons, those within a factor of 2 of each other get their widest range and their finest steps."""
    if len(needs.numbers) <= _MAX_DISTINCT_UNITS:
        return needs
    sizes = np.nan_to_num(np.log2([np.ptp(needs.ends, axis=0), needs.source_steps])).round()
    labels = np.unique(sizes, axis=1, return_inverse=True)[1].ravel()
    least = np.full((labels.max() + 1, 4), np.inf)
    np.minimum.at(least, labels, np.c_[needs.ends[0], -needs.ends[1], needs.source_steps, needs.result_steps])
    low, negated_high, source_steps, result_steps = least[labels].T
    return needs._replace(ends=np.stack([low, -negated_high]), source_steps=source_steps, result_steps=result_steps)


def coding_of_compiled(curve: CompiledUnit) -> Coding:
    """Its circuit as it is. Holding a sum at an end counts as saturation if the unit is still changing there."""
    unit = curve.circuit
    (source,), (result,) = unit.input_formats, unit.output_formats
    inset = max((1 << source.bits) // 16, 1)
    ends, inner = (curve(source.decode([source.min_code + gap, source.max_code - gap])) for gap in (0, inset))
    below, above = (np.abs(ends - inner) > 1.5 * result.scale).tolist()
    return Coding(source, result, unit, saturates=(below, above))
