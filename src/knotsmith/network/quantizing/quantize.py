"""The integer network for a set of codings. Scales and zero points fold into the weights, which leaves only shifts."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.graph import trailing_zeros
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.network.floating import Maxima, Sums
from knotsmith.network.integer import MAX_SUM_BITS, IntegerNetwork
from knotsmith.network.neuron import Largest, Neuron, Range, Term, value_range
from knotsmith.network.quantizing.codings import DIGIT_CELLS
from knotsmith.network.quantizing.flow import PlacedLayer
from knotsmith.network.quantizing.formats import whole_numbers
from knotsmith.network.quantizing.survey import Survey
from knotsmith.network.quantizing.units import Coding
from knotsmith.network.quantizing.weights import rounded_weights

_MAX_SAMPLE_ROWS = 1024
_MAX_SHIFT = 40
# A weight is rounded as if its source deviated by at least this share of the distance that it can reach.
_LEAST_DEVIATION_OF_INPUT, _LEAST_DEVIATION_OF_NEURON = 1 / 16, 1 / 48


@np.errstate(all="ignore")
def quantize(survey: Survey, codings: Sequence[Coding], price: float, caution: float) -> IntegerNetwork:
    """A `caution` above 1 keeps weights nearer their own values than typical rows need, for unusual rows' sake."""
    inputs = tuple(coding.result for coding in codings[: survey.flow.inputs])
    built = _Builder(inputs)
    numbers = list(range(len(inputs)))  # in the integer network, of each float value
    for placed in survey.flow.layers:
        if isinstance(placed.layer, Maxima):
            for group in placed.layer.groups.tolist():
                members = built.aligned(numbers[member] for member in dict.fromkeys(group))
                numbers.append(built.add(Largest(members), built.formats[members[0]]))
        else:
            sources = _sources(survey, codings, placed.sources, built, [numbers[n] for n in placed.sources], caution)
            neurons = _neurons(placed, codings[placed.own], sources, price / survey.sum_sensitivity[placed.own])
            numbers += [built.add(n, coding.result) for n, coding in zip(neurons, codings[placed.own], strict=True)]
    outputs = built.aligned(numbers[number] for number in survey.flow.network.outputs)
    form, (lows, highs) = built.formats[outputs[0]], zip(*(built.ranges[n] for n in outputs), strict=True)
    span = Range(min(*lows, -form.signed), max(highs))
    form = replace(form, bits=span.width, signed=span.low < 0)
    return IntegerNetwork(inputs, tuple(built.neurons), outputs, (form,) * len(outputs)).pruned()


class _Builder:
    """The integer network so far, with what the codes of each value stand for."""

    def __init__(self, inputs: Sequence[Format]) -> None:
        self.neurons: list[Neuron | Largest] = []
        self.formats = list(inputs)
        self.ranges = [Range(form.min_code, form.max_code) for form in inputs]

    def add(self, neuron: Neuron | Largest, form: Format) -> int:
        self.neurons.append(neuron)
        self.formats.append(form)
        self.ranges.append(value_range(neuron, self.ranges))
        return len(self.ranges) - 1

    def aligned(self, values: Iterable[int]) -> tuple[int, ...]:
        """The same values with one scale and zero point, so that their codes can be compared."""
        numbers = tuple(values)
        formats = [self.formats[number] for number in numbers]
        if len({(form.scale, form.zero_point) for form in formats}) == 1:
            return numbers
        steps = [self.formats[n].scale for n in numbers if self.ranges[n].low < self.ranges[n].high]
        step = min(steps) / 2 if steps else max(form.scale for form in formats) / 2**12
        common, copies = whole_numbers(step, float(formats[0].decode(0))), []
        for number, form in zip(numbers, formats, strict=True):
            shift = self.ranges[number].width + 1
            weight = round(form.scale / common.scale * 2**shift)
            bias = round((float(form.decode(0)) / common.scale + common.zero_point + 0.5) * 2**shift)
            _require_room(abs(weight) * self.ranges[number].magnitude + abs(weight) + abs(bias))
            copies.append(self.add(Neuron((Term(number, weight),), bias, shift), common))
        return tuple(copies)


def _require_room(magnitudes: Floats | float) -> None:
    if not np.all(np.asarray(magnitudes) < 2.0 ** (MAX_SUM_BITS - 1)):
        raise InfeasibleError(
            f"A neuron's sum needs over {MAX_SUM_BITS} bits. Standardise the inputs and the outputs, or use fewer bits."
        )


class _Sources(NamedTuple):
    """What a layer reads. All but `real_means` are in codes."""

    numbers: list[int]  # in the integer network
    scales: Floats  # 0 for a constant, whose weight then goes into the bias
    magnitudes: Floats
    means: Floats
    real_means: Floats  # what those stand for
    samples: Floats  # (sources, rows), less their means
    floors: Floats  # added to their variances


def _sources(
    survey: Survey, codings: Sequence[Coding], floats: Ints, built: _Builder, numbers: list[int], caution: float
) -> _Sources:
    """For the values with these numbers in the float network, and those in the integer one."""
    formats = [built.formats[number] for number in numbers]
    scales, zero_points = np.array([(form.scale, form.zero_point) for form in formats]).reshape(-1, 2).T
    lows, highs = np.array([built.ranges[number] for number in numbers], dtype=np.float64).reshape(-1, 2).T

    def codes(values: Floats) -> Floats:
        return (values / scales[:, None] + zero_points[:, None]).clip(lows[:, None], highs[:, None])

    typical, reach = survey.trace.values[floats, : survey.typical], survey.reach
    samples, ends = codes(typical), codes(np.c_[reach.value_low[floats], reach.value_high[floats]])
    is_constant = np.ptp(ends, axis=1) < 1e-3
    means = np.where(is_constant, np.rint(ends[:, 0]), samples.mean(axis=1))
    real_means = np.where(is_constant, typical.mean(axis=1), (means - zero_points) * scales)
    samples = samples[:, :_MAX_SAMPLE_ROWS] - means[:, None]
    shares = np.where(floats < survey.flow.inputs, _LEAST_DEVIATION_OF_INPUT, _LEAST_DEVIATION_OF_NEURON) * caution
    floors = (shares * np.abs(ends - means[:, None]).max(axis=1).clip(min=1)) ** 2
    for index, number in enumerate(floats.tolist()):
        # A faithful circuit may err to one side over most of the rows, which its readers' biases can take back.
        if isinstance(unit := codings[number].unit, Circuit) and not is_constant[index]:
            z = codings[number].source.encode(survey.trace.sums[number, : survey.typical])
            means[index] = evaluate(unit, z[:, None]).mean()
    magnitudes = np.maximum(-lows, highs).clip(min=1)
    return _Sources(numbers, scales * ~is_constant, magnitudes, means, real_means, samples, floors)


def _neurons(placed: PlacedLayer, codings: Sequence[Coding], sources: _Sources, prices: Floats) -> list[Neuron]:
    """`prices` are in the variance of each neuron's float sum."""
    layer, weight = placed.layer, placed.weight
    assert isinstance(layer, Sums)
    steps, zero_points = np.array([(coding.source.scale, coding.source.zero_point) for coding in codings]).T
    gains, offsets = np.array([(coding.gain, coding.offset) for coding in codings]).T / steps
    # From here on all is in codes of z.
    z_means = gains * (weight @ sources.real_means + layer.bias) + offsets + zero_points
    prices = np.nan_to_num(DIGIT_CELLS * prices * gains**2).clip(1e-30, 1e12)
    weight = sparse.csr_array(weight.multiply(gains[:, None]).multiply(sources.scales))
    weight.eliminate_zeros()
    rows = np.repeat(np.arange(len(layer)), np.diff(weight.indptr))

    # The shift is large enough that no digit worth its price lies below the weights' last place.
    widest = np.zeros(len(layer))
    np.maximum.at(widest, rows, np.sqrt((sources.samples**2).mean(axis=1) + sources.floors)[weight.indices])
    shifts = np.ceil(np.log2(widest / np.sqrt(3 * prices))).clip(0, _MAX_SHIFT).astype(np.int64)
    weight.data *= 2.0 ** shifts[rows]
    _require_room(2 * (abs(weight) @ sources.magnitudes) + np.abs(z_means + 1) * 2.0**shifts)
    weight.data = rounded_weights(weight, sources.samples, sources.floors, prices * 4.0**shifts).astype(np.float64)

    # The bias takes back the mean effect of rounding the weights, and a half makes the shift round to nearest.
    biases = np.floor((z_means + 0.5) * 2.0**shifts - weight @ sources.means)
    # Finer bits than these would only lengthen the bias's adder.
    grains = 2.0 ** (shifts + np.floor(np.log2(prices) / 2 - 1).clip(max=-3)).clip(min=0)
    biases = np.rint(biases / grains) * grains
    _require_room(abs(weight) @ sources.magnitudes + np.abs(biases))

    neurons = []
    for index, coding in enumerate(codings):
        part = slice(weight.indptr[index], weight.indptr[index + 1])
        pairs = zip(weight.indices[part].tolist(), weight.data[part].tolist(), strict=True)
        terms = tuple(Term(sources.numbers[column], int(value)) for column, value in pairs if value)
        neurons.append(_reduced(Neuron(terms, int(biases[index]), int(shifts[index]), coding.unit, coding.saturates)))
    return neurons


def _reduced(neuron: Neuron) -> Neuron:
    """Without the low bits that no weight uses."""
    spare = min([neuron.shift, *(trailing_zeros(term.weight) for term in neuron.terms)])
    terms = tuple(Term(term.source, term.weight >> spare) for term in neuron.terms)
    return replace(neuron, terms=terms, bias=neuron.bias >> spare, shift=neuron.shift - spare)
