"""How far each sum can go while every input stays within its range.

Interval arithmetic is exact for a sum of inputs, but loses a few bits with each layer after that. So deeper sums are
also pushed as far as gradient ascent can take them, and get that range with a margin where it is much narrower.
"""

from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.network.floating import Activation, Maxima
from knotsmith.network.quantizing.flow import Flow, Trace

_STRIDES = (1, 0.5, 0.5, 0.5, 0.3, 0.3, 0.2, 0.2)  # each step's share of the way to the corner that the gradient picks
_MARGIN = 1.3  # on the distance found
_WORTH_A_PROOF = 1.3  # an interval that is at most this much wider again is taken instead
_POINTS = 129


class Reach(NamedTuple):
    low: Floats  # of each sum
    high: Floats
    value_low: Floats  # after its curve
    value_high: Floats
    is_bound: Bools  # (2, sums): whether no sum can pass `low`, and `high`, unless something before it saturates
    rows: Floats  # the inputs at which the search ended


def reach_of(flow: Flow, trace: Trace, nudges: Floats, low: Floats, high: Floats, searches: int) -> Reach:
    """`trace` has rows within the inputs' ranges, from `low` to `high`. At most `searches` sums are searched."""
    centre, spread = trace.sums.mean(axis=1), trace.sums.std(axis=1)
    deep = [
        number
        for _, own, sources, _ in flow.layers
        if sources.max(initial=0) >= flow.inputs
        for number in range(own.start, own.stop)
        if spread[number] > 0 and (flow.curves[number] is not None or own.stop == flow.count)
    ]
    chosen = np.random.default_rng(0).permutation(np.array(deep, dtype=np.int64))[:searches]
    least, most, rows = _search(flow, trace, nudges, low, high, chosen)
    # A sum that was not searched is taken to go as far, in its own deviations, as any in its layer that was.
    ratios = np.zeros(flow.count)
    ratios[chosen] = np.maximum(most - centre, centre - least)[chosen] / spread[chosen]
    largest = ratios.max()
    for _, own, _, _ in flow.layers:
        distance = spread[own] * (ratios[own].max() or largest) * (ratios[own] == 0)
        least[own] = np.minimum(least[own], centre[own] - distance)
        most[own] = np.maximum(most[own], centre[own] + distance)
    sums, values = np.empty((2, 2, flow.count))
    is_bound = np.ones((2, flow.count), dtype=bool)
    sums[:, : flow.inputs] = values[:, : flow.inputs] = low, high
    for layer, own, sources, weight in flow.layers:
        if isinstance(layer, Maxima):
            sums[:, own] = values[:, own] = values[:, layer.groups].max(axis=2)
            continue
        middle, radius = weight @ values[:, sources].mean(axis=0), abs(weight) @ np.ptp(values[:, sources], axis=0) / 2
        sums[:, own] = middle + layer.bias + radius * [[-1], [1]]
        if sources.max(initial=0) >= flow.inputs:
            found = (np.stack([least[own], most[own]]) - centre[own]) * _MARGIN
            is_near = np.abs(sums[:, own] - centre[own]) <= _WORTH_A_PROOF * np.abs(found)
            is_bound[:, own] = is_near | (spread[own] == 0)
            sums[:, own] = np.where(is_bound[:, own], sums[:, own], centre[own] + found)
        sums[:, own] = np.minimum(sums[0, own], least[own]), np.maximum(sums[1, own], most[own])
        values[:, own] = sums[:, own]
        for curve, numbers in flow.by_curve(range(own.start, own.stop)):
            defined, values[:, numbers] = _through(curve, sums[:, numbers], trace.sums[numbers])
            is_bound[:, numbers] &= defined == sums[:, numbers]
            sums[:, numbers] = defined
    return Reach(sums[0], sums[1], values[0], values[1], is_bound, rows)


def points(ends: Floats, seen: Floats) -> Floats:
    """(sums, points) in order, over (2, sums) `ends`, and more closely over what was `seen` in (sums, rows)."""
    near = np.clip([seen.min(axis=1), seen.max(axis=1)], ends[0], ends[1])
    return np.sort(np.hstack([np.linspace(low, high, _POINTS, axis=1) for low, high in (ends, near)]), axis=1)


def _through(curve: Activation, ends: Floats, seen: Floats) -> tuple[Floats, Floats]:
    """The sums' ends, less any part on which the curve has no finite value, and the ends of its values."""
    x = points(ends, seen)
    y = curve(x)
    is_finite = np.isfinite(y)
    ends = np.stack([x.min(axis=1, where=is_finite, initial=np.inf), x.max(axis=1, where=is_finite, initial=-np.inf)])
    y = np.where(is_finite, y, np.nan)
    return ends, np.stack([np.nanmin(y, axis=1), np.nanmax(y, axis=1)])


def _search(
    flow: Flow, trace: Trace, nudges: Floats, low: Floats, high: Floats, chosen: Ints
) -> tuple[Floats, Floats, Floats]:
    """The least and the most of every sum, while one row pushes each chosen sum down and another pushes it up."""
    least, most = trace.sums.min(axis=1), trace.sums.max(axis=1)
    starts = np.r_[trace.sums[chosen].argmin(axis=1), trace.sums[chosen].argmax(axis=1)]
    x = trace.values[: flow.inputs, starts].T
    if not len(chosen):
        return least, most, x
    aims = np.zeros((flow.count, len(x)))
    aims[np.tile(chosen, 2), np.arange(len(x))] = np.repeat([-1, 1], len(chosen))
    trace = Trace(trace.sums[:, starts], trace.values[:, starts])
    for stride in _STRIDES:
        gradient = flow.backward(trace, flow.slopes(trace, nudges), np.zeros(aims.shape), aims)[: flow.inputs].T
        x = x + stride * (np.where(gradient > 0, high, np.where(gradient < 0, low, x)) - x)
        trace = flow.forward(x)
        usable = trace.sums[:, np.isfinite(trace.values).all(axis=0)]
        least = np.minimum(least, usable.min(axis=1, initial=np.inf))
        most = np.maximum(most, usable.max(axis=1, initial=-np.inf))
    return least, most, x
