"""What quantising needs to know of a float network: each value's range, and how much its errors matter."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from knotsmith.core.arrays import Floats, Ints
from knotsmith.network.floating import CompiledUnit, FloatNetwork, Maxima
from knotsmith.network.quantizing.flow import Flow, Trace
from knotsmith.network.quantizing.reach import Reach, reach_of

WORST_ERROR = 0.1  # allowed in any row within the inputs' ranges, as a share of `extreme_scale`

_MAX_ROWS, _MIN_ROWS = 4096, 64
_MAX_CELLS = 1 << 22  # values times rows: a wider network is surveyed on fewer rows
_RANDOM_ROWS = 64
_RARE = 0.01  # the share of rows under which a flag is rare


@dataclass(frozen=True, eq=False, kw_only=True)
class Survey:
    """Its rows are typical ones, then ones with a single input at an end of its range, then wholly extreme ones.

    Errors in the outputs are counted in units of the error allowed, so that a mean square of 1 is just good enough.
    """

    flow: Flow
    trace: Trace
    typical: int  # rows
    plausible: int  # rows: the typical ones, and those with a single extreme input that count
    reach: Reach
    gradient: Floats  # (values, rows), of a random mixture of the outputs
    sum_sensitivity: Floats  # the outputs' mean squared error, for each unit of variance added to a sum
    value_sensitivity: Floats  # and to a value, after its curve
    lost_row: float  # the squared error of a row whose outputs are off by their whole spread
    readers: Ints  # how many weights read each value
    pools: Ints  # values with the same number here have one curve, and must have one format

    @property
    def extreme_rows(self) -> Floats:
        """(rows, inputs)"""
        return self.trace.values[: self.flow.inputs, self.typical :].T


def extreme_scale(outputs: Floats, typical: Floats) -> Floats:
    """What errors in unusual rows are measured against: the typical outputs' spread, plus the distance from them."""
    return spreads(typical) + np.abs(outputs - np.median(typical, axis=0))


def spreads(outputs: Floats) -> Floats:
    """Standard deviations. An output that is constant, or nearly so beside the others, gets one that is not 0."""
    found, size = outputs.std(axis=0), np.abs(outputs).max()
    return np.maximum(found, found.max() / 2**16 if found.max() > 1e-12 * size else (size or 1) / 16)


@np.errstate(all="ignore")
def survey_of(
    network: FloatNetwork, rows: Floats, low: Floats, high: Floats, allowed: Floats, *, covers: bool
) -> Survey:
    """`rows` are typical inputs in a random order. `allowed` is the RMS error that each output may have on them.

    If the survey `covers` extreme rows, the worst of them counts as much as all the typical ones together. If not,
    they count for nothing, except that a row with a rare flag set counts as one more typical row.
    """
    flow, random = Flow(network), np.random.default_rng(0)
    most = int(np.clip(_MAX_CELLS // flow.count, _MIN_ROWS, _MAX_ROWS))
    typical = rows[:most]
    places = random.random((min(_RANDOM_ROWS, most // 2), flow.inputs))
    places[::2] = places[::2].round()  # corners
    single_rows, changed = _single_extremes(typical, low, high, most // 2)
    # The typical rows show a long tail in its true proportion, but can miss a flag that is nearly always off.
    is_plausible = covers | (np.ptp(np.quantile(typical, [_RARE, 1 - _RARE], axis=0), axis=0) == 0)[changed]
    singles = _finite(flow.forward(single_rows[is_plausible]))
    others = _finite(flow.forward(np.vstack([single_rows[~is_plausible], low + places * (high - low)])))
    trace = _joined(flow.forward(typical), singles, others)
    nudges = _nudges(flow, trace.sums[:, : len(typical)], trace.sums)
    reach = reach_of(flow, trace, nudges, low, high, min(most // 4, 256))
    trace = _joined(trace, _finite(flow.forward(reach.rows)))

    outputs = trace.values[list(network.outputs)].T
    usual, plausible = len(typical), len(typical) + singles.sums.shape[1]
    shares = allowed / spreads(outputs[:usual])
    scale = extreme_scale(outputs, outputs[:usual]) * (WORST_ERROR if covers else shares)
    scale[:usual] = allowed
    gradient = np.zeros(trace.values.shape)
    np.add.at(gradient, list(network.outputs), (random.choice([-1, 1], scale.shape) / scale).T / len(allowed) ** 0.5)
    slopes = flow.slopes(trace, nudges)
    gradient = flow.backward(trace, slopes, gradient)

    def sensitivity(squares: Floats) -> Floats:
        if covers:
            return squares[:, :usual].mean(axis=1) + squares[:, usual:].max(axis=1, initial=0)
        return squares[:, :plausible].sum(axis=1) / usual

    of_values, of_sums = sensitivity(gradient**2), sensitivity((gradient * slopes) ** 2)
    readers = np.zeros(flow.count, dtype=np.int64)
    for _, own, sources, weight in flow.layers:
        # A neuron that these rows never woke still counts a little, by the slopes of the others in its layer.
        of_sums[own] = np.maximum(of_sums[own], of_values[own] * np.mean(slopes[own, :usual] ** 2) / 256)
        readers[sources] += np.bincount(weight.indices, minlength=len(sources)).clip(min=1)
    lost = float(np.mean(shares**-2))
    return Survey(
        flow=flow,
        trace=trace,
        typical=usual,
        plausible=plausible,
        reach=reach,
        gradient=gradient,
        sum_sensitivity=of_sums,
        value_sensitivity=of_values,
        lost_row=lost,
        readers=readers,
        pools=_pools(flow),
    )


def _single_extremes(typical: Floats, low: Floats, high: Floats, most: int) -> tuple[Floats, Ints]:
    """Typical rows with one input at an end of its range, and which input. The ends furthest out come first."""
    ends = np.stack([low, high])
    distances = np.abs(ends - typical.mean(axis=0)) / (typical.std(axis=0) + (high - low) / 1e6)
    picks = np.resize(np.argsort(-np.nan_to_num(distances).ravel(), kind="stable"), min(most, 4 * len(low)))
    rows = typical[np.arange(len(picks)) % len(typical)]
    rows[np.arange(len(picks)), picks % len(low)] = ends.ravel()[picks]
    return rows, picks % len(low)


def _finite(trace: Trace) -> Trace:
    kept = np.isfinite(trace.values).all(axis=0)
    return Trace(trace.sums[:, kept], trace.values[:, kept])


def _joined(*traces: Trace) -> Trace:
    return Trace(*(np.hstack(parts) for parts in zip(*traces, strict=True)))


def _nudges(flow: Flow, typical: Floats, every: Floats) -> Floats:
    """Small beside a sum's usual spread, yet wider than the steps of a unit that is already compiled."""
    nudges = np.maximum(np.abs(typical - np.median(typical, axis=1)[:, None]).mean(axis=1), np.ptp(every, axis=1) / 1e4)
    nudges = np.where(nudges > 0, nudges, 1) / 16
    for curve, numbers in flow.by_curve(range(flow.count)):
        if isinstance(curve, CompiledUnit):
            nudges[numbers] = nudges[numbers].clip(min=2 * curve.circuit.input_formats[0].scale)
    return nudges


def _pools(flow: Flow) -> Ints:
    """Codes can be compared only in one format. That costs nothing among neurons with one curve, so those are tied."""
    links = [(flow.network.outputs[0], number) for number in flow.network.outputs]
    is_sum = np.arange(flow.count) >= flow.inputs
    for layer, own, _, _ in flow.layers:
        if isinstance(layer, Maxima):
            links += [(own.start + index, member) for index, group in enumerate(layer.groups) for member in group]
            is_sum[own] = False
    graph = sparse.coo_array((np.ones(len(links)), tuple(np.array(links).T)), shape=(flow.count, flow.count))
    labels = connected_components(graph, directed=False)[1].tolist()
    keys = [(label, id(flow.curves[number])) if is_sum[number] else number for number, label in enumerate(labels)]
    firsts: dict[object, int] = {}
    return np.array([firsts.setdefault(key, number) for number, key in enumerate(keys)])
