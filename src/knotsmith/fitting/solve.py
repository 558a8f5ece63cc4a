"""`fit`: checking a request, choosing its solver, and measuring the answer."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats
from knotsmith.core.bound import GRACE, ErrorBound
from knotsmith.core.errors import InfeasibleError, InputError, require_choice, require_integer
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.progress import progress
from knotsmith.core.target import Target
from knotsmith.fitting import cloud, least_squares, minimax
from knotsmith.fitting.grid import subdivide
from knotsmith.fitting.peaks import find_peaks
from knotsmith.fitting.problem import MAX_SEGMENTS, FitProblem
from knotsmith.fitting.result import Fit, FitAccuracy
from knotsmith.fitting.tails import with_finite_ends
from knotsmith.fitting.through_samples import SampleFitter
from knotsmith.functions import Curve, Samples, read_domain
from knotsmith.functions.samples import as_floats


def fit_target(
    target: Target,
    domain: Any,
    *,
    atol: float | None,
    rtol: float | None,
    segments: int | None,
    degree: int,
    continuous: bool,
    objective: str,
    inputs: ArrayLike | None,
) -> Fit:
    degree = require_integer("degree", degree, 0, 3)
    continuous = bool(continuous) and degree > 0
    objective = "max" if objective in ("minimax", "linf") else objective
    require_choice("objective", objective, ("max", "l2"))
    bound = None if atol is None and rtol is None else ErrorBound(*(0.0 if t is None else t for t in (atol, rtol)))
    if segments is not None:
        segments = require_integer("segments", segments, 1, cloud.MAX_SEGMENTS if objective == "l2" else MAX_SEGMENTS)
    elif objective == "l2":
        raise InputError("objective='l2' needs a count of segments. Add one, such as segments=16.")
    elif bound is None:
        raise InputError("Say how close the fit must be: atol=1e-3, rtol=1e-2, both, or a count such as segments=16.")
    if inputs is not None and (objective != "l2" or isinstance(target, Samples)):
        raise InputError("inputs weigh the squared error of a function. Add objective='l2', or leave them out.")
    low, high = _fitted_range(target, domain)

    with progress(f"Fitting {target.name}"):
        problem = FitProblem(target, low, high, degree, continuous, bound or ErrorBound(1.0))
        if isinstance(target, Samples):
            curve, accuracy = _fit_samples(problem, target, bound, segments, objective)
        else:
            curve, accuracy = _fit_function(problem, bound, segments, objective, _read_inputs(inputs, low, high))
    if segments and bound and (accuracy.tolerance_used or 0) > 1 + GRACE:
        raise InfeasibleError(
            f"With segments={segments} the error is {accuracy.tolerance_used:.3g} times what {bound} allows. "
            "Leave segments out to get the fewest that meet it."
        )
    return Fit(curve.breakpoints, curve.coefficients, curve.tails, target.name, accuracy, target)


def _fit_function(
    problem: FitProblem, bound: ErrorBound | None, segments: int | None, objective: str, inputs: Floats | None
) -> tuple[PiecewisePolynomial, FitAccuracy]:
    if not np.isfinite(problem.high - problem.low):
        if objective == "l2":
            raise InputError("objective='l2' needs a finite domain. Give both ends, such as (-8, 8).")
        anchor = float(np.clip(0, problem.low, problem.high))
        near = replace(problem, low=max(problem.low, anchor - 4), high=min(problem.high, anchor + 4)).size or 1.0
        problem = with_finite_ends(
            problem, bound.atol or bound.rtol * near if bound else 0.01 * near / (segments or 1) ** 2
        )
        if bound and not bound.atol:
            for line, end in zip(problem.asymptotes, problem.domain, strict=True):
                if line and not line[0] and abs(line[1]) < 1e-20 * near:
                    raise problem.no_room(np.array([end]))
    if bound is None:
        problem = problem.with_atol(1e-6 * problem.size or 1e-300)
    problem.refuse_poles()
    if segments is None:
        solution = minimax.fewest(problem)
    elif objective == "l2":
        solution = least_squares.least_squared_error(problem, segments, inputs)
    else:
        solution = minimax.least_error(problem, segments)

    curve, x = solution.curve, solution.points
    unit = max(solution.bound.atol, solution.bound.rtol * problem.size) or 1.0
    peaks = find_peaks(problem.with_atol(unit), curve, x)
    used = find_peaks(problem, curve, x).worst if bound and bound.rtol else peaks.worst * unit / problem.bound.atol
    rms = None
    if not any(problem.asymptotes):
        if inputs is None:
            edges = np.union1d(x, np.clip(curve.breakpoints, x[0], x[-1]))
            edges = subdivide(edges, np.full(len(edges) - 1, 2 if len(edges) < 100_000 else 1))
        at, weights = (edges[:-1] / 2 + edges[1:] / 2, np.diff(edges)) if inputs is None else (inputs, None)
        rms = float(np.sqrt(np.average((curve(at) - problem.values(at)) ** 2, weights=weights)))
    return curve, FitAccuracy(
        status="proved" if solution.proved else "sampled",
        objective=objective if segments else "fewest",
        optimal=solution.optimal,
        continuous=problem.continuous,
        atol=solution.bound.atol,
        rtol=solution.bound.rtol,
        max_error=peaks.worst * unit,
        worst_x=peaks.at + 0.0,
        tolerance_used=used if bound else None,
        rms_error=rms,
    )


def _fit_samples(
    problem: FitProblem, samples: Samples, bound: ErrorBound | None, segments: int | None, objective: str
) -> tuple[PiecewisePolynomial, FitAccuracy]:
    fitter = SampleFitter(problem, samples)
    if segments is None:
        curve, optimal = fitter.fewest()
    elif objective == "l2":
        curve, optimal = fitter.least_squared_error(segments), False
    else:
        curve, optimal = fitter.least_error(segments)
    errors, used = fitter.peaks(curve, ErrorBound(1.0)), None
    if bound:
        used = fitter.peaks(curve, bound).worst if bound.rtol else errors.worst / bound.atol
    x, y = fitter.rows
    return curve, FitAccuracy(
        status="sampled",
        objective=objective if segments else "fewest",
        optimal=optimal,
        continuous=problem.continuous,
        atol=bound.atol if bound else errors.worst,
        rtol=bound.rtol if bound else 0.0,
        max_error=errors.worst,
        worst_x=errors.at,
        tolerance_used=used,
        rms_error=float(np.sqrt(np.mean((curve(x) - y) ** 2))) if len(x) else None,
        interpolation=samples.interpolation,
        note=samples.readings_note(),
    )


def _fitted_range(target: Target, domain: Any) -> tuple[float, float]:
    """The domain that was asked for, or else the one that samples or a curve bring."""
    known: tuple[float, float] = getattr(target, "domain", (-np.inf, np.inf))
    if domain is None:
        if isinstance(target, Curve):
            return float(target.curve.breakpoints[0]), float(target.curve.breakpoints[-1])
        if np.isfinite(known).all():
            return known
        raise InputError(f"Give the domain on which to fit {target.name}, such as (-8, 8), or --domain -8 8.")
    low, high = read_domain(domain)
    if any(1e100 < abs(end) < np.inf for end in (low, high)) or high - low < 1e-100:
        raise InputError(f"The domain ({low:g}, {high:g}) is out of range. Keep its size between 1e-100 and 1e100.")
    if isinstance(target, Samples) and low < known[1] and known[0] < high:
        return max(low, known[0]), min(high, known[1])
    if low < known[0] or high > known[1]:
        raise InputError(
            f"{target.name} is defined only from {known[0]:g} to {known[1]:g}. Keep the domain inside that."
        )
    return low, high


def _read_inputs(inputs: Any, low: float, high: float) -> Floats | None:
    if inputs is None:
        return None
    x = as_floats(inputs, "The inputs").ravel()
    if not len(x := x[(low <= x) & (x <= high)]):
        raise InputError(f"None of the inputs lies in the domain ({low:g}, {high:g}). Widen it.")
    return x
