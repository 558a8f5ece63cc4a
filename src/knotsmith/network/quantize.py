"""From a float network to an integer one, a layer at a time.

Scales and zero points are folded into the weights and biases, so between layers there is only a shift.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.graph import width_of
from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.core.progress import progress
from knotsmith.network.calibration import Harm, Profile, is_constant, lattice, profile, spanning, varying
from knotsmith.network.integer import IntegerNetwork, Neuron, Term
from knotsmith.network.model import Curve, Dense, forward
from knotsmith.network.saved import simplest
from knotsmith.network.sharing import digit_counts

CompileUnit = Callable[[Curve, Format, Format], Circuit]

_EXTRA_OUTPUT_BITS = 2  # they cost nothing: the sum has them already
# Both trade error for area. Past these values, dropping a bit from `bits` is about as good a trade.
_DIGIT_PRICE = 4.0  # the share of a sum's rounding noise that one digit for each input must remove
_NARROWING = 0.5  # the share by which narrowing a layer's less important values may raise the error's variance


@dataclass(frozen=True, eq=False)
class IntegerLayer:
    """`(weights @ x + biases) >> shifts`. With `units`, each is then saturated and put through its own."""

    weights: Ints  # (neurons, inputs)
    biases: Ints
    shifts: Ints
    units: Sequence[Circuit] = ()

    @property
    def tops(self) -> Ints:
        """The largest input code of each unit; the least is 0."""
        return np.array([unit.input_formats[0].max_code for unit in self.units])

    def sum_ranges(self, tops: Ints) -> tuple[Ints, Ints]:
        """The exact ends of each sum, and so bounds on its partial sums, for inputs from 0 to `tops`."""
        return self.biases + self.weights.clip(max=0) @ tops, self.biases + self.weights.clip(min=0) @ tops

    def __call__(self, codes: Ints) -> Ints:
        sums = (codes @ self.weights.T + self.biases) >> self.shifts
        if not self.units:
            return sums
        return np.hstack(
            [evaluate(unit, z[:, None]) for unit, z in zip(self.units, sums.clip(0, self.tops).T, strict=True)]
        )


def _network(inputs: Sequence[Format], layers: Sequence[IntegerLayer], outputs: Sequence[Format]) -> IntegerNetwork:
    neurons, before = [], range(len(inputs))
    for layer in layers:
        for index, row in enumerate(layer.weights.tolist()):
            terms = tuple(Term(source, weight) for source, weight in zip(before, row, strict=True) if weight)
            unit = simplest(layer.units[index]) if layer.units else None
            neurons.append(Neuron(terms, int(layer.biases[index]), int(layer.shifts[index]), unit))
        before = range(before.stop, before.stop + len(layer.biases))
    return IntegerNetwork(tuple(inputs), tuple(neurons), tuple(before), tuple(outputs))


@dataclass(frozen=True)
class _Codes:
    """What one layer reads, on the calibration rows."""

    formats: Sequence[Format]
    rows: Ints
    rounded: Bools  # False for an input whose codes are exact
    harm: float  # the mean squared error that all the rounding so far puts on the outputs

    @property
    def tops(self) -> Ints:
        return np.array([form.max_code for form in self.formats])


def quantize(layers: Sequence[Dense], x: Floats, bits: int, compile_unit: CompileUnit) -> IntegerNetwork:
    """`x` are the calibration rows. No input or activation gets more than `bits` bits."""
    with progress(f"Quantising to {bits} bits", 1 + sum(len(layer.curves) for layer in layers)) as advance:
        inputs = codes = _inputs(layers, x, bits)
        advance()
        done: list[IntegerLayer] = []
        for depth, layer in enumerate(layers):
            # The same layer, reading codes. One that never varies leaves only its share of the bias.
            scales, zeros = np.array([(form.scale, form.decode(0)) for form in codes.formats]).T
            layer = replace(layer, weight=layer.weight * scales, bias=layer.sums(zeros))
            fixed = np.ptp(codes.rows, axis=0) == 0
            layer = replace(layer, weight=layer.weight * ~fixed, bias=layer.sums(codes.rows[0] * fixed))
            if not layer.curves:
                last, formats = _last(layer, codes, bits)
                return _network(inputs.formats, [*done, last], formats)
            units, harm = _units(layer, layers[depth + 1 :], codes, bits, compile_unit, advance)
            live = np.array([unit.outputs[0].low < unit.outputs[0].high for unit in units])
            sums = Dense(layer.weight * live[:, None], layer.bias * live)
            done.append(replace(_rounded(sums, codes, [unit.input_formats[0] for unit in units], bits), units=units))
            formats = [unit.output_formats[0] for unit in units]
            codes = _Codes(formats, done[-1](codes.rows), live, harm)
    return _network(inputs.formats, done, codes.formats)


def encode(formats: Sequence[Format], values: Floats) -> Ints:
    """The nearest codes, saturating. Ties go up, by the same arithmetic as in the C helper."""
    scales, zeros, lows, tops = np.array([(f.scale, f.zero_point, f.min_code, f.max_code) for f in formats]).T
    return np.floor(values / scales + zeros + 0.5).clip(lows, tops).astype(np.int64)


def _harms(values: Floats, rest: Sequence[Dense]) -> Callable[[int, Curve], Harm]:
    """For the values that feed the layers `rest`: the harm of changing what one of them is computed from."""
    outputs = forward(rest, values)
    spread = np.where(np.ptp(outputs, axis=0) > 0, outputs.std(axis=0), 1)

    def of(column: int, curve: Curve) -> Harm:
        def harm(rows: Ints, replaced: Floats) -> Floats:
            changed = values[rows]
            changed[:, column] = curve(replaced)
            return (((forward(rest, changed) - outputs[rows]) / spread) ** 2).sum(axis=1)

        return harm

    return of


def _narrowed(profiles: Sequence[Profile], bits: int, earlier: float) -> tuple[list[Format], float]:
    """A format for each, and the harm so far, given the `earlier` layers' harm."""
    harm = earlier + sum(each.harm(bits) for each in profiles)
    return [each.format(bits, _NARROWING * harm / len(profiles)) for each in profiles], harm


def _inputs(layers: Sequence[Dense], x: Floats, bits: int) -> _Codes:
    harms, exact = _harms(x, layers), [lattice(values, bits) for values in x.T]
    rounded = np.array([form is None for form in exact])
    profiles = [
        profile(x[:, i], x[:, i].min(), x[:, i].max(), harms(i, np.asarray)) for i in np.flatnonzero(rounded).tolist()
    ]
    others, harm = _narrowed(profiles, bits, 0.0)
    formats = [form or others.pop(0) for form in exact]
    return _Codes(formats, encode(formats, x), rounded, harm)


def _units(
    layer: Dense,
    rest: Sequence[Dense],
    codes: _Codes,
    bits: int,
    compile_unit: CompileUnit,
    advance: Callable[[], None],
) -> tuple[list[Circuit], float]:
    sums = layer.sums(codes.rows)
    values = layer.activate(sums)
    harms = _harms(values, rest)
    profiles = [
        profile(z, *varying(curve, z.min(), z.max()), harms(index, curve))
        for index, (curve, z) in enumerate(zip(layer.curves, sums.T, strict=True))
    ]
    sources, harm = _narrowed(profiles, bits, codes.harm)
    units = []
    for curve, source, seen in zip(layer.curves, sources, values.T, strict=True):
        exact, x = curve(source.decode(source.codes())), graph.port(source)
        # The network's own outputs share one format, so that their codes can be compared.
        span, width = (exact, source.bits) if rest else (values, bits)
        result = spanning(float(span.min()), float(span.max()), width)
        if is_constant(seen.min(), seen.max()):
            units.append(Circuit((x,), (graph.constant(result.encode(seen[0]).item()),), (source,), (result,)))
        elif np.allclose(result.decode(source.codes()), exact, rtol=0, atol=1e-6 * result.scale):
            units.append(Circuit((x,), (x,), (source,), (result,)))  # ReLU, once saturation has done its work
        else:
            units.append(compile_unit(curve, source, result))
        advance()
    return units, harm


def _last(layer: Dense, codes: _Codes, bits: int) -> tuple[IntegerLayer, list[Format]]:
    """Outputs share one format, which is wide enough for any input, so they need no saturation."""
    sums = layer.sums(codes.rows)
    spreads = np.ptp(sums, axis=0)
    narrowest = max(spreads.min(where=spreads > 0, initial=spreads.max()), spreads.max() / 2**16)
    size = np.abs(sums).max() or 1.0
    scale = (narrowest if narrowest > size * 1e-9 else size) / 2 ** (bits + _EXTRA_OUTPUT_BITS)
    form = Format(1, True, scale, -round((sums.min() + sums.max()) / 2 / scale))
    result = _rounded(layer, codes, [form] * len(spreads), bits)
    low, high = (ends >> result.shifts for ends in result.sum_ranges(codes.tops))
    return result, [replace(form, bits=width_of(min(int(low.min()), -1), int(high.max())))] * len(spreads)


def _rounded(layer: Dense, codes: _Codes, formats: Sequence[Format], bits: int) -> IntegerLayer:
    """Integer weights whose shifted sums are codes of `formats`."""
    tops = codes.tops
    scales, zero_points = np.array([(form.scale, form.zero_point) for form in formats]).T
    weight, bias = layer.weight / scales[:, None], layer.bias / scales + zero_points
    # An input with few codes has a weight that much larger, for the same share of the sum.
    largest = (np.abs(weight) * tops / max(tops.max(), 1)).max(axis=1)
    most = (1 << max(bits - 1, 2)) - 1
    shifts = np.floor(np.log2(most / np.where(largest > 0, largest, most))).clip(0, 30).astype(np.int64)
    unit = 2.0**shifts
    exact = weight * unit[:, None]
    noise = (unit**2 + exact**2 @ codes.rounded) / 12  # from rounding the result and the inputs
    weights = _sparse(exact, codes.rows, tops, _DIGIT_PRICE * noise / len(tops))
    # The bias takes back the mean effect of rounding the weights, and half a unit makes the shift round to nearest.
    biases = np.floor(bias * unit + (exact - weights) @ codes.rows.mean(axis=0) + unit / 2)
    if not (np.abs(weights) @ tops.astype(np.float64) + np.abs(biases) < 2.0**57).all():
        raise InfeasibleError("A neuron's sum needs over 57 bits. Standardise the inputs, or use fewer bits.")
    return IntegerLayer(weights, biases.astype(np.int64), shifts)


def _sparse(exact: Floats, codes: Ints, tops: Ints, price: Floats) -> Ints:
    """Round one input's weights at a time, and let the correlated inputs still to come make up for the error.

    Each signed digit costs an adder, so a weight gets one only if that lowers the sum's variance by its `price`.
    """
    # The added variance keeps a weight near its own value even where calibration hardly moved its input.
    covariance = np.atleast_2d(np.cov(codes.T, bias=True))
    covariance += np.diag(0.01 * np.diag(covariance) + (np.maximum(tops, 1) / 64) ** 2)
    order = np.argsort(-np.diag(covariance), kind="stable")
    factor = np.linalg.cholesky(np.linalg.inv(covariance[np.ix_(order, order)])).T
    left, weights = exact[:, order], np.zeros(exact.shape, dtype=np.int64)
    grains = 2.0 ** np.arange(int(np.abs(exact).max()).bit_length() + 2)
    for step, column in enumerate(order):
        wanted = left[:, step, None]
        options = np.hstack([np.floor(wanted / grains) * grains, np.ceil(wanted / grains) * grains]).astype(np.int64)
        costs = ((options - wanted) / factor[step, step]) ** 2 + price[:, None] * digit_counts(options)
        weights[:, column] = options[np.arange(len(options)), costs.argmin(axis=1)] * (exact[:, column] != 0)
        left -= np.outer(left[:, step] - weights[:, column], factor[step] / factor[step, step])
    return weights
