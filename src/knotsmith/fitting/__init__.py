"""Piecewise polynomials with the fewest segments or the least error, and the bound proved."""

from numpy.typing import ArrayLike

from knotsmith.fitting.result import Fit, FitAccuracy
from knotsmith.functions import as_target

__all__ = ["Fit", "FitAccuracy", "fit", "load"]

load = Fit.load


def fit(
    target: object,
    domain: tuple[float, float] | None = None,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    segments: int | None = None,
    degree: int = 1,
    continuous: bool = True,
    objective: str = "max",
    inputs: ArrayLike | None = None,
    interpolation: str | None = None,
) -> Fit:
    """Approximate a function by segments: the fewest within a tolerance, or the best for a count.

    Args:
        target: A catalogue name, a formula in x, a curve, a callable, a torch module, or samples as `(xs, ys)`.
        domain: Its two ends, which may be infinite where it has asymptotes. Samples and curves bring their own.
        atol: With `rtol`, the tolerance `|p - f| <= atol + rtol * |f|`.
        rtol: See `atol`.
        segments: A count to make the most of. A tolerance given with it shapes the error, and must be met.
        degree: 0 to 3. Degree 0 always jumps.
        continuous: False allows jumps at the breakpoints.
        objective: With `segments`, the error to minimise: the worst ("max") or the mean square ("l2").
        inputs: For "l2", a sample of real inputs to weigh the error by. Those outside the domain are ignored.
        interpolation: What samples mean between their rows: "linear", the default, or "monotone-cubic".

    Raises:
        InfeasibleError: Nothing can meet the request; the message says where, and what would work.
    """
    from knotsmith.fitting.solve import fit_target  # Only now, so that a curve saves and plots without numba or flint.

    return fit_target(
        as_target(target, interpolation),
        domain,
        atol=atol,
        rtol=rtol,
        segments=segments,
        degree=degree,
        continuous=continuous,
        objective=objective,
        inputs=inputs,
    )
