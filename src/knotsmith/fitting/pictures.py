"""A curve, drawn alone or above its error."""

from typing import TYPE_CHECKING

import numpy as np

from knotsmith import report
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.target import Target
from knotsmith.functions import Samples

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def draw(curve: PiecewisePolynomial, name: str, target: Target | None, tolerance: tuple[float, float]) -> "Figure":
    points = curve.breakpoints
    margin = np.ptp(points) / 8
    low, high = max(points[0] - margin, curve.domain[0]), min(points[-1] + margin, curve.domain[1])
    within = points[:-1, None] + np.diff(points)[:, None] * np.linspace(0, 1, 17)[:-1]
    x = np.unique(np.r_[np.linspace(low, high, 4001), within.ravel(), np.nextafter(points[1:], -np.inf)])
    if target is None:
        with report.canvas() as (figure, (axes,)):
            axes.plot(x, curve(x))
            axes.plot(points[:: 1 + len(points) // 200], curve(points[:: 1 + len(points) // 200]), "o", markersize=3.5)
            axes.set(title=name, xlabel="x")
        return figure
    if isinstance(target, Samples):
        x = np.union1d(x, target.kinks(low, high))
    y = target(x)
    labels = (name if len(name) <= 60 else f"{name[:57]}...", f"{len(curve):,} segments of degree {curve.degree}")
    atol, rtol = np.minimum(tolerance, 1e150)  # An axis cannot span a band near the largest float.
    allowed = atol + rtol * np.abs(y)
    return report.error_figure(x, y, curve(x), allowed, labels=labels, breakpoints=points)
