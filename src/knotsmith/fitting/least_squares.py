"""Setting a function up for the least squared error, over its domain or over a sample of real inputs."""

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.fitting.band import Band
from knotsmith.fitting.cloud import Cloud
from knotsmith.fitting.exact import exact_curve, padded
from knotsmith.fitting.grid import around, resolve, scaled_for, subdivide
from knotsmith.fitting.minimax import Solution, band_on, certify
from knotsmith.fitting.problem import FitProblem


def least_squared_error(problem: FitProblem, segments: int, inputs: Floats | None) -> Solution:
    exact, seeds = exact_curve(problem), problem.seeds
    for _ in range(20):
        problem, seeds = scaled_for(problem, segments, seeds)
        x, needs = resolve(problem, seeds)
        x = subdivide(x, needs * 48 * segments / max(needs.sum(), 1))
        is_exact = exact is not None and len(exact) <= segments
        if exact and is_exact:
            curve = padded(exact, segments)
        else:
            if inputs is not None:
                x = np.union1d(x, np.quantile(inputs, np.linspace(0, 1, 32 * segments), method="nearest"))
            if problem.continuous:
                x = np.unique(band_on(problem, x, bridge=False).x)
            cloud = _cloud(problem, x, inputs)
            x = subdivide(x, np.full(len(x) - 1, 4))  # The search is done on a coarse grid, and the finish on this.
            knots = _cloud(problem, x, inputs).polished(cloud.best_knots(first_knots(cloud, segments)))
            x = np.union1d(x, np.r_[knots, np.nextafter(knots[1:], -np.inf)])
            curve = _cloud(problem, x, inputs).curve(knots)
        bound, proved, strays = certify(problem, curve, x)
        if not len(strays):
            break
        seeds, exact = np.union1d(seeds, around(problem, strays)), None
    return Solution(curve, np.union1d(x, strays), bound, proved, optimal=is_exact)


def _cloud(problem: FitProblem, x: Floats, inputs: Floats | None) -> Cloud:
    """Points weighted by their share of the domain, or of the inputs with a trace of the domain to fill the gaps."""
    edges = np.r_[x[0], x[:-1] / 2 + x[1:] / 2, x[-1]]
    even = np.diff(edges) / (x[-1] - x[0]) + 1e-300
    weights = even if inputs is None else 1e-6 * even + (1 - 1e-6) * np.histogram(inputs, edges)[0] / len(inputs)
    return Cloud(x, problem.values(x), weights, problem.degree, problem.continuous)


def first_knots(cloud: Cloud, segments: int) -> list[Floats]:
    """Minimax fits, in a band that narrows where the points weigh most, and knots at even shares of the weight."""
    x, ones = cloud.x, np.ones(len(cloud.x))
    mass = np.cumsum(cloud.weights)
    starts = [np.unique(np.r_[x[0], np.interp(np.arange(1, segments) / segments, mass, x), x[-1]])]
    marks = np.unique(np.r_[x[0], np.interp(np.arange(1, 32) / 32, mass, x), x[-1]])
    density = np.diff(np.interp(marks, x, mass)) / np.diff(marks) + 1e-9 / (x[-1] - x[0])
    focused = np.interp(x, marks[:-1] / 2 + marks[1:] / 2, (density / density.max()) ** -0.4)
    for width, continuous in ((ones, cloud.continuous), (focused, False)):
        band = Band(x, cloud.y, width, cloud.degree, continuous and cloud.degree == 1, walled=True)
        points = band.tightest(segments, np.ptp(cloud.y) / segments**2 or 1.0, 1e-2)[1].breakpoints
        starts.append(np.unique(np.minimum(points, x[-1])))
    return [np.interp(np.linspace(0, len(k) - 1, segments + 1), np.arange(len(k)), k) for k in starts]
