"""Sampling a function as finely as a tolerance needs, which also estimates how many segments it will take."""

from dataclasses import replace

import numpy as np
from flint import arb

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InfeasibleError
from knotsmith.fitting.problem import EPSILON, MAX_SEGMENTS, FitProblem
from knotsmith.functions.kinks import first_change

MAX_POINTS = 1_500_000


def demand(problem: FitProblem, left: Floats, right: Floats) -> Floats:
    """The segments that each cell calls for: its least error over the tolerance, to the power 1/(degree+1)."""
    order = problem.degree + 1
    shares = (1 - np.cos(np.pi * np.arange(order + 1) / order)) / 2
    x = np.clip(left[:, None] + (right - left)[:, None] * shares.round(15), left[:, None], right[:, None])
    y = problem.values(x)
    # The least error at degree + 2 points is a ratio of two divided differences. Their weights come from the points as
    # floats hold them, and not from `shares`, because far from 0 the rounding of x would look like curvature.
    with np.errstate(all="ignore"):
        t = (x - left[:, None]) / (right - left)[:, None]
        weights = 1 / np.prod(t[:, :, None] - t[:, None, :] + np.eye(order + 1), axis=2)
        level = np.abs((weights * (y - y[:, :1])).sum(axis=1)) / np.abs(weights).sum(axis=1)
        level = np.maximum(np.nan_to_num(level) - 2 * EPSILON * np.abs(y).max(axis=1), 0)
        level[np.nextafter(left, right) == right] = 0
        return (level / np.maximum(problem.width(y).mean(axis=1), 1e-300)) ** (1 / order)


def subdivide(x: Floats, parts: np.ndarray) -> Floats:
    """Cut each cell into that many equal parts."""
    parts = np.maximum(np.ceil(parts), 1).astype(np.int64)
    cell = np.repeat(np.arange(len(parts)), parts)
    share = (np.arange(len(cell)) - (np.cumsum(parts) - parts)[cell]) / parts[cell]
    return np.unique(np.r_[x[cell] + np.diff(x)[cell] * share, x[-1]])


def with_points(x: Floats, new: Floats) -> Floats:
    """Add points to a grid, except those so near another that the slope between them would be noise."""
    new = np.unique(np.clip(new, x[0], x[-1]))
    cell = np.clip(np.searchsorted(x, new), 1, len(x) - 1)
    room = np.minimum(np.minimum(new - x[cell - 1], x[cell] - new), np.diff(new, prepend=-np.inf))
    return np.union1d(x, new[room > 1e-6 * (x[cell] - x[cell - 1])])


def resolve(problem: FitProblem, x: Floats) -> tuple[Floats, Floats]:
    """Refine until no cell calls for more than half a segment; return the points and each cell's demand."""
    needs = demand(problem, x[:-1], x[1:])
    for _ in range(200):
        wide = np.diff(x) > 64 * np.spacing(np.maximum(np.abs(x[:-1]), np.abs(x[1:])))
        coarse = (needs > 0.5) & wide & (np.diff(x) > 1e-60 * (x[-1] - x[0]))
        if np.minimum(needs, 4).sum() > 1.5 * MAX_SEGMENTS or np.sort(needs)[:-64].sum() > 1.5 * MAX_SEGMENTS:
            raise too_many(problem, x, needs)
        if not coarse.any():
            break
        finer = subdivide(x, np.where(coarse, np.minimum(3 * needs, 8), 1))
        parent = np.searchsorted(x, finer[:-1], side="right") - 1
        x, needs, new = finer, needs[parent], coarse[parent]
        needs[new] = demand(problem, x[:-1][new], x[1:][new])
    if (rough := needs > 0.5).any():  # Only a jump stays rough at every scale: pin it to two neighbouring floats.
        left, right = x[:-1][rough], x[1:][rough]
        before, after = problem.target(left), problem.target(right)

        def crossed(t: Floats) -> np.ndarray:
            return np.abs(problem.target(t) - before) > np.abs(problem.target(t) - after)

        x = np.unique(np.r_[x, *first_change(crossed, left, right)])
        needs = np.minimum(demand(problem, x[:-1], x[1:]), 0.5)
    return x, needs


def sample(problem: FitProblem, seeds: Floats, density: float) -> Floats:
    """Points at about `density` to a segment."""
    x, needs = resolve(problem, seeds)
    return subdivide(x, needs * min(density, MAX_POINTS / max(needs.sum(), 1)))


def around(problem: FitProblem, places: Floats) -> Floats:
    """Places where a fit failed, with neighbours at every distance, since the missed feature may be of any width."""
    steps = (problem.high - problem.low) * 2.0 ** -np.arange(8, 48)
    return np.clip(np.r_[places, (places[:64, None] + np.r_[steps, -steps]).ravel()], problem.low, problem.high)


def _with_summits(problem: FitProblem, x: Floats) -> Floats:
    """Refine the roughest cells for as long as the range of values grows: the grid may have only grazed a spike."""
    spread, calm = np.ptp(problem.values(x)), 0
    while calm < 2:
        roughest = np.argsort(demand(replace(problem, degree=1), x[:-1], x[1:]))[-4:]
        place, cell = x[roughest[-1]], np.diff(x)[roughest[-1]]
        x = np.union1d(x, np.linspace(x[roughest], x[roughest + 1], 17))
        before, spread = spread, np.ptp(problem.values(x))
        calm = 0 if spread > 1.2 * before else calm + 1
        if not calm and cell < 1e-12 * (x[-1] - x[0]) and problem.target.ball(arb(0)) is None:
            raise problem.singular(place, np.inf)
    return x


def scaled_for(problem: FitProblem, segments: int, seeds: Floats) -> tuple[FitProblem, Floats]:
    """The problem with roughly the absolute error that this many segments will leave, and seeds that suit it."""
    seeds = _with_summits(problem, seeds)
    y = problem.values(seeds)
    most = float(np.ptp(y)) / 4 or problem.size or 1.0
    atol = most
    for _ in range(3):
        seeds, needs = resolve(problem.with_atol(atol), seeds)
        wanted = atol * (needs.sum() / segments) ** (problem.degree + 1)
        atol = min(max(wanted, 1e-13 * float(np.abs(y).max()), 1e-13 * most), most)
    return problem.with_atol(atol), seeds


def too_many(problem: FitProblem, x: Floats, needs: Floats) -> InfeasibleError:
    """The refusal of too many segments. If half of them crowd into one spot, it blames that place."""
    name, bound, total = problem.target.name, problem.bound, np.cumsum(needs)
    first, middle, last = x[np.searchsorted(total, total[-1] * np.array([0.25, 0.5, 0.75]))]
    if last - first < 1e-4 * (x[-1] - x[0]) and not any(problem.asymptotes):
        if not bound.atol and abs(problem.target(np.array([middle]))[0]) < 1e-6 * problem.size:
            return problem.no_room(np.array([middle]))
        return InfeasibleError(
            f"{name} is unbounded, or changes too fast, near x = {middle:.6g}: {bound} would need more than "
            f"{MAX_SEGMENTS:,} segments. Choose a domain that stays clear of it, or loosen the tolerance."
        )
    advice = "Loosen the tolerance or narrow the domain."
    if problem.degree < 3:
        cubic = demand(replace(problem, degree=3), problem.seeds[:-16:16], problem.seeds[16::16]).sum()
        advice = f"Loosen the tolerance, or use a higher degree: degree=3 needs roughly {_rounded(cubic + 1)}."
    return InfeasibleError(
        f"{bound} needs about {_rounded(total[-1])} segments of degree {problem.degree} for {name}, "
        f"and the limit is {MAX_SEGMENTS:,}. {advice}"
    )


def _rounded(count: float) -> str:
    return f"{float(f'{count:.2g}'):,.0f}" if count < 1e12 else f"{count:.1e}"
