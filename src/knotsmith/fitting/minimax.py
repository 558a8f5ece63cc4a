"""The fewest segments within a tolerance, and the least worst error for a count.

Both solve the problem on a grid, measure the curve against the function itself, and add the points where it strays
until the two agree. The prover has the last word: a place where it finds a violation joins the grid too.
"""

from dataclasses import dataclass, replace

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.bound import GRACE, ErrorBound
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.fitting.band import Band
from knotsmith.fitting.exact import exact_curve, padded
from knotsmith.fitting.grid import MAX_POINTS, around, resolve, sample, scaled_for, subdivide, too_many, with_points
from knotsmith.fitting.peaks import find_peaks, shares_at
from knotsmith.fitting.problem import EPSILON, MAX_SEGMENTS, FitProblem
from knotsmith.fitting.tails import far_points, with_tails
from knotsmith.proof import prove

# Half of the grace goes to the search, and the rest to the rounding of the coefficients.
TIE = 1 + GRACE / 2
_DENSITY = (64, 64, 384, 384)  # grid points to a segment, by degree
_SMALL_GRID = 200_000
_BLIND_SCAN = 2**18 + 1


@dataclass(frozen=True)
class Solution:
    """`bound` is what the curve was checked against, at least at `points`."""

    curve: PiecewisePolynomial
    points: Floats
    bound: ErrorBound
    proved: bool
    optimal: bool


def fewest(problem: FitProblem) -> Solution:
    exact = exact_curve(problem)
    # A target that is itself piecewise polynomial is its own fit at any tolerance too small for the search.
    if exact and (not problem.bound.atol or problem.bound.atol < 1e-9 * problem.size):
        proved, strays = check(problem, exact)
        if not len(strays) and (proved or problem.bound.atol):
            simplest = band_on(problem.with_atol(1e-12 * problem.size or 1), problem.seeds).count(1, len(exact))
            if simplest >= len(exact):
                return Solution(exact, problem.seeds, problem.bound, proved, optimal=True)
    problem.refuse_zeros(problem.seeds, problem.values(problem.seeds))
    seeds = problem.seeds
    for _ in range(20):
        curve, x, least = _fewest_from(problem, seeds, exact)
        proved, strays = check(problem, curve)
        if not len(strays):
            return Solution(curve, x, problem.bound, proved, optimal=len(curve) <= least)
        seeds, exact = np.union1d(resolve(problem, seeds)[0], around(problem, strays)), None
    raise _restless(problem, strays[0])


def _fewest_from(
    problem: FitProblem, seeds: Floats, exact: PiecewisePolynomial | None
) -> tuple[PiecewisePolynomial, Floats, int]:
    """A curve that passes measurement, its grid, and a count that no curve beats."""
    x = sample(problem, seeds, _DENSITY[problem.degree])
    y = problem.values(x)
    problem.refuse_zeros(x, y)
    if (cramped := problem.width(y) < 16 * EPSILON * np.abs(y)).any():
        raise InfeasibleError(
            f"{problem.bound} is finer than float64 can resolve at x = {x[cramped.argmax()]:.6g}, where "
            f"{problem.target.name} is {y[cramped.argmax()]:.3g}. Loosen it, or add an rtol of 1e-13 or more."
        )
    # Between grid points the true band differs from the grid's by up to `doubt`, as a share of its width. Counting in a
    # band that much wider never gives too many segments. That count fails only near a tie, and a finer grid then
    # shrinks the doubt. If refining stalls more than `patience` times, narrow the band and accept one more segment.
    doubt, stalls, least, last_gap = 8 / _DENSITY[problem.degree] ** 2, 0, 1, np.inf
    for attempt in range(60):
        band = band_on(problem, x)
        patience = 6 if len(x) < _SMALL_GRID else 0
        scale = TIE + doubt if stalls <= patience else TIE - min(doubt * 2 ** (stalls - patience - 1), 0.5)
        count = band.count(scale, MAX_SEGMENTS)
        if count > MAX_SEGMENTS:
            raise too_many(problem, *resolve(problem, seeds))
        least = band.lower_bound(TIE + doubt, count)
        if exact and len(exact) <= count:
            return exact, x, least
        scale, curve = band.tightest(count, scale, min(doubt / 8, 1e-4))
        curve = with_tails(problem, curve)
        peaks = find_peaks(problem, curve, x)
        gap = abs(peaks.worst - scale)
        if peaks.worst <= 1 + 0.9 * GRACE and (gap <= 3e-3 * scale or attempt >= 4):
            return curve, x, least
        if stalled := gap > last_gap / 2:
            stalls += 1
        if stalls > patience + 12:
            break
        if stalled and patience:
            x = subdivide(x, np.full(len(x) - 1, 2))
        x = with_points(x, np.r_[peaks.places, curve.breakpoints])
        doubt, last_gap = min(max(2 * gap, doubt / 16, GRACE / 8), 0.01), gap
    raise _restless(problem, peaks.at)


def least_error(problem: FitProblem, segments: int) -> Solution:
    """With the problem's tolerance as the shape of the band, and a first guess at its size."""
    exact, seeds = exact_curve(problem), problem.seeds
    for _ in range(20):
        if not problem.bound.rtol:
            problem, seeds = scaled_for(problem, segments, seeds)
        if exact and len(exact) <= segments:
            curve, x, optimal = exact, seeds, True
        else:
            curve, x, optimal = _least_from(problem, segments, seeds)
        curve = padded(curve, segments)
        bound, proved, strays = certify(problem, curve, x)
        if not len(strays):
            return Solution(curve, x, bound, proved, optimal)
        seeds, exact = np.union1d(seeds, around(problem, strays)), None
    raise _restless(problem, strays[0])


def _least_from(problem: FitProblem, segments: int, seeds: Floats) -> tuple[PiecewisePolynomial, Floats, bool]:
    problem.refuse_zeros(seeds, problem.values(seeds))
    x, needs = resolve(problem, seeds)
    points = np.clip(_DENSITY[problem.degree] * segments, 0 if problem.degree < 2 else 32_768, MAX_POINTS)
    x = subdivide(x, needs * points / max(needs.sum(), 1))
    tried, scale = [], 1.0
    for _ in range(8):
        band = band_on(problem, x, bridge=False)
        scale, curve = band.tightest(segments, scale, 1e-4)
        curve = with_tails(problem, curve)
        peaks = find_peaks(problem, curve, x)
        tried.append((peaks.worst, curve))
        if peaks.worst <= scale * 1.001 or (len(x) > _SMALL_GRID and peaks.worst <= scale * 1.01):
            break
        x = with_points(x, np.r_[peaks.places, curve.breakpoints])
    worst, curve = min(tried, key=lambda pair: pair[0])
    return curve, x, band.lower_bound(worst / 1.01, segments) > segments


def certify(problem: FitProblem, curve: PiecewisePolynomial, x: Floats) -> tuple[ErrorBound, bool, Floats]:
    """A bound just above the measured error, and what `check` makes of it."""
    scale = find_peaks(problem, curve, x).worst * 1.001
    floor = 8 * EPSILON * problem.size + 1e-300
    bound = ErrorBound(problem.bound.atol * scale + floor, problem.bound.rtol * scale)
    return bound, *check(replace(problem, bound=bound), curve)


def check(problem: FitProblem, curve: PiecewisePolynomial) -> tuple[bool, Floats]:
    """Whether the tolerance is proved, and places where it is broken. Without a proof, a dense scan looks for them."""
    verdict = prove(problem.target, curve, problem.bound, problem.domain)
    if verdict.status == "proved":
        return True, np.empty(0)
    for x in (np.array(verdict.places), np.linspace(problem.low, problem.high, _BLIND_SCAN)):
        if len(beyond := x[(x < problem.low) | (x > problem.high)]) and verdict.status == "violated":
            raise InfeasibleError(
                f"{problem.target.name} leaves its asymptote at x = {beyond[0]:.6g}. Give a finite domain."
            )
        shares = np.r_[0, shares_at(problem, curve, x), 0]
        broken = shares[1:-1] > 1 + GRACE
        if len(x) == _BLIND_SCAN:
            broken &= (shares[1:-1] >= shares[:-2]) & (shares[1:-1] > shares[2:])
        if broken.any():
            return False, x[broken]
    return False, np.empty(0)


def band_on(problem: FitProblem, x: Floats, *, bridge: bool = True) -> Band:
    """The band at these points, refusing a jump that a continuous curve cannot pass.

    With `bridge`, that is a jump as high as the band. Without, the band's width is still being searched for, and a
    jump of half its height would decide the error alone.
    """
    y = problem.values(x)
    width = problem.width(y)
    if problem.continuous:
        x, rise = x.copy(), np.abs(np.diff(y))
        for i in np.flatnonzero((np.nextafter(x[:-1], np.inf) == x[1:]) & (rise > 1e-3 * width[1:])):
            if rise[i] > (width[i] + width[i + 1]) * (0.999 if bridge else 0.5):
                raise problem.broken(x[i + 1], rise[i])
            x[i] = x[i + 1]  # The curve must pass both sides of a small jump at once.
    return Band(*far_points(problem, x, y, width), problem.degree, problem.continuous, walled=True)


def _restless(problem: FitProblem, place: float) -> InfeasibleError:
    return InfeasibleError(
        f"No fit of {problem.target.name} settles near x = {place:.6g}: there it is noisy, or moves by more than the "
        "tolerance from one float to the next. Loosen the tolerance, or narrow the domain."
    )
