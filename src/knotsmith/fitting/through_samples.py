"""Fitting samples, which are held to the tolerance at their own points and nowhere between."""

import numpy as np

from knotsmith.core.bound import ErrorBound
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.fitting.band import Band
from knotsmith.fitting.cloud import Cloud
from knotsmith.fitting.exact import padded
from knotsmith.fitting.least_squares import first_knots
from knotsmith.fitting.minimax import TIE
from knotsmith.functions import Samples

MAX_SEGMENTS = 1_000_000


def fewest_through(
    samples: Samples, bound: ErrorBound, degree: int, continuous: bool
) -> tuple[PiecewisePolynomial, bool]:
    """The curve, and whether its count is the minimum."""
    band = _band(samples, bound, degree, continuous)
    x, y, limit = samples.xs, samples.ys, min(len(samples.xs), MAX_SEGMENTS)
    # Rounding a coefficient or a breakpoint can break a tie. Then a slightly narrower band is tried.
    for scale in (TIE, 1 - 1e-9, 1 - 1e-6, 1 - 1e-3, 0.9):
        count = band.count(scale, limit)
        if count > limit:
            break
        curve = band.tightest(count, scale, 1e-4 if len(x) < 100_000 else 2e-3)[1]
        if (np.abs(curve(x) - y) <= bound.allowed(y)).all():
            return curve, (degree <= 1 and scale == TIE) or len(curve) <= band.lower_bound(TIE, count)
    starts = np.flatnonzero(np.r_[True, x[1:] != x[:-1]])
    clash = np.maximum.reduceat(y - band.width * TIE, starts) > np.minimum.reduceat(y + band.width * TIE, starts)
    if clash.any():
        place = x[starts[clash.argmax()]]
        spread = np.maximum.reduceat(y, starts) - np.minimum.reduceat(y, starts)
        raise InfeasibleError(
            f"The samples at x = {place:.9g} run from y = {y[x == place].min():.6g} to {y[x == place].max():.6g}: no "
            f"curve meets {bound} there. Average repeated samples, or use atol={spread.max() / 2 * 1.01:.3g} or more."
        )
    if count > limit == MAX_SEGMENTS:
        raise InfeasibleError(f"{bound} needs over {limit:,} segments for these samples. Set it above their noise.")
    raise InfeasibleError(f"{bound} is finer than float64 can resolve for these samples. Loosen it.")


def least_error_through(
    samples: Samples, segments: int, shape: ErrorBound, degree: int, continuous: bool
) -> tuple[PiecewisePolynomial, bool]:
    band = _band(samples, shape, degree, continuous)
    guess = float(np.ptp(samples.ys) / band.width.max()) / segments ** (degree + 1) or 1.0
    scale, curve = band.tightest(segments, guess, 1e-4 if len(samples.xs) < 100_000 else 2e-3)
    return padded(curve, segments), degree <= 1 or band.lower_bound(scale / 1.01, segments) > segments


def least_squares_through(samples: Samples, segments: int, degree: int, continuous: bool) -> PiecewisePolynomial:
    cloud = Cloud(samples.xs, samples.ys, np.full(len(samples.xs), 1 / len(samples.xs)), degree, continuous)
    search = cloud.thinned(max(4096, 64 * segments))
    return cloud.curve(search.polished(search.best_knots(first_knots(search, segments))))


def _band(samples: Samples, bound: ErrorBound, degree: int, continuous: bool) -> Band:
    width = bound.atol + bound.rtol * np.abs(samples.ys)
    if not width.all():
        raise InfeasibleError(
            f"rtol={bound.rtol:g} cannot hold at x = {samples.xs[width.argmin()]:.6g}, where the sample is 0. "
            "Add an absolute floor, such as atol=1e-6."
        )
    return Band(samples.xs, samples.ys, width, degree, continuous, walled=False)
