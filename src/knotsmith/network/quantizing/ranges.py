"""Narrowing the range that a sum can reach: by the flat ends of its curve, and to fit a limit on the bits."""

import math

import numpy as np

from knotsmith.core.arrays import Bools, Floats
from knotsmith.network.floating import Activation
from knotsmith.network.quantizing.reach import points
from knotsmith.network.quantizing.survey import Survey

MAX_PLAIN_BITS = 24  # of an input or an activation, where the user sets no limit
MAX_CURVE_BITS = 16  # of a curve's input: a wider one takes long to compile

_CLIPPED_SHARES = (0, 0.0002, 0.0006, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
_ZOOMS, _ZOOM_POINTS = 5, 33


def varying(curve: Activation, ends: Floats, seen: Floats, tolerance: Floats) -> Floats:
    """(2, sums) `ends`, less the parts where the curve stays within `tolerance` of its value at that end.

    Saturating does the work of such a part, as of ReLU's negative side.
    """
    grid, each, found = points(ends, seen), np.arange(ends.shape[1]), []
    for x in (grid, grid[:, ::-1]):
        level = curve(x[:, :1])
        for _ in range(_ZOOMS):
            differs = ~(np.abs(curve(x) - level) <= tolerance[:, None])
            first = np.where(differs.any(axis=1), differs.argmax(axis=1), x.shape[1] - 1).clip(min=1)
            x = np.linspace(x[each, first - 1], x[each, first], _ZOOM_POINTS, axis=1)
        found.append(x[:, 0])
    # Where the two flat parts meet or overlap, the curve is as good as constant.
    return np.stack([found[0], np.maximum(*found)])


def stays_flat(curve: Activation, ends: Floats, tolerance: Floats) -> Bools:
    """(2, sums): whether the curve keeps its value far past each end, so that holding a sum there loses nothing."""
    distances = np.ptp(ends, axis=0)[:, None] * 2.0 ** np.arange(-6, 7)
    beyond = ends[:, :, None] + np.stack([-distances, distances])
    return np.asarray((np.abs(curve(beyond) - curve(ends)[:, :, None]) <= tolerance[:, None]).all(axis=2))


def rounding_harm(survey: Survey, number: int, spans: Floats, value_spans: Floats, limit: int | None) -> Floats:
    """The mean squared error on the outputs if a sum, and its curve's value, take all the bits that they may."""
    of_sum, of_value = survey.sum_sensitivity[number] * spans**2, survey.value_sensitivity[number] * value_spans**2
    if survey.flow.curves[number] is None:
        return of_sum / 4.0 ** (limit or MAX_PLAIN_BITS) / 12
    return (of_sum / 4.0 ** (limit or MAX_CURVE_BITS) + of_value / 2 / 4.0 ** (limit or MAX_PLAIN_BITS)) / 12


def within_bits(survey: Survey, number: int, ends: Floats, limit: int | None, allowance: float) -> tuple[Floats, float]:
    """The ends for one sum under a limit on its bits, and the mean squared error that they put on the outputs.

    They are the widest whose error is near the least possible, or within `allowance` of it.
    """
    curve, rows = survey.flow.curves[number] or np.asarray, survey.plausible
    z, values = survey.trace.sums[number, :rows], survey.trace.values[number, :rows]
    usual = np.sort(z[: survey.typical])
    counts = np.unique([math.ceil(share * (len(usual) - 1)) for share in _CLIPPED_SHARES])
    lows = np.r_[ends[0], z.min(), usual[counts]].clip(*ends)
    highs = np.r_[ends[1], z.max(), usual[-1 - counts]].clip(*ends)
    at_lows, at_highs = curve(lows), curve(highs)
    weights = survey.gradient[number, :rows] ** 2

    # The slope by an input overstates what happens far away, so there no row counts as worse than lost.
    worst = survey.lost_row if number < survey.flow.inputs else np.inf

    def harm(clipped: Bools, held: Floats) -> Floats:
        return (clipped * (held[:, None] - values) ** 2 * weights).clip(max=worst).sum(axis=1) / survey.typical

    below, above = harm(z < lows[:, None], at_lows), harm(z > highs[:, None], at_highs)
    spans = highs - lows[:, None]
    harms = below[:, None] + above + rounding_harm(survey, number, spans, at_highs - at_lows[:, None], limit)
    harms = np.where((spans > 0) & np.isfinite(harms), harms, np.inf)
    if np.isinf(harms.min()):
        return ends, 0.0
    near = harms <= harms.min() + max(harms.min() / 4, allowance)
    first, second = np.unravel_index(np.where(near, spans, -1).argmax(), spans.shape)
    return np.array([lows[first], highs[second]]), float(harms[first, second])
