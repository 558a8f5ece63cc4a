"""Running the finished circuit on every witness, and saying what that shows."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from knotsmith.accuracy.measurement import Closest, CodeErrors
from knotsmith.accuracy.polyline import MARGIN
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.compiler.wide.allowed import Allowance, Witnesses
from knotsmith.compiler.wide.narrowing import CoreRegion, InputRegion, Narrowing
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InfeasibleError, VerificationError
from knotsmith.report import decimate

_BINS = 400
_DRAWS = 1 << 16


def check(circuit: Circuit, narrowing: Narrowing, allowance: Allowance) -> CodeErrors:
    """The errors are those at the codes that are run. Each stands for the codes nearest it in the mean square."""
    input, output, corners = allowance.request.input, allowance.request.output, allowance.corners
    first, last = corners.codes[[0, -1]].tolist()
    shown_first, shown_last = narrowing.shown or (first, last)
    worst, worst_code, squares, run = -1.0, first, 0.0, 0
    closest = Closest(0, 0, -1)
    moves: set[int] = set()
    previous, plotted = np.empty(0, np.int64), []
    for region in narrowing.regions:
        for witnesses, y in _checked_outputs(circuit, region, allowance, (shown_first, shown_last)):
            codes, error = witnesses.codes, y - witnesses.values
            if np.abs(error).max() > worst:
                worst, worst_code = float(np.abs(error).max()), int(codes[np.abs(error).argmax()])
            shares = np.abs(error) / np.maximum(allowance.request.slack.at(witnesses.values, output), 1e-300)
            if shares[at := shares.argmax()] > closest.share:
                closest = Closest(
                    float(input.decode(codes[at])), abs(float(error[at])) * output.scale, float(shares[at])
                )
            squares += float(error**2 @ np.diff(np.r_[codes[0] - 0.5, (codes[1:] + codes[:-1]) / 2, codes[-1] + 0.5]))
            moves |= set(np.unique(np.sign(np.diff(np.append(previous, y)))).tolist())
            previous, run = y[-1:], run + len(codes)
            if len(rows := np.flatnonzero((shown_first <= codes) & (codes <= shown_last))):
                share = (codes[rows[-1]] - codes[rows[0]]) / (shown_last - shown_first + 1)
                rows = rows[decimate(error[rows], bins=int(_BINS * share) + 2)]
                plotted.append([codes[rows], witnesses.values[rows], y[rows]])
    if allowance.direction and -allowance.direction in moves:
        raise InfeasibleError(
            "Found no monotone circuit, since a tail's line slopes the wrong way. Leave out monotone."
        )
    x, exact, outputs = np.hstack(plotted)
    slack = allowance.request.slack.at(exact, output) * output.scale
    is_saturated = np.abs(corners.unclipped - corners.values) > 1
    return CodeErrors(
        max_error_ulp=worst,
        worst_x=float(input.decode(worst_code)),
        rms_error_ulp=float(np.sqrt(squares / (last - first + 1))),
        monotone=not {-1, 1} <= moves,
        checked=last - first + 1,
        saturated=int(is_saturated.sum() + (np.diff(corners.codes) - 1) @ (is_saturated[1:] & is_saturated[:-1])),
        between_ulp=None,
        trace=[series.tolist() for series in (input.decode(x), output.decode(exact), output.decode(outputs), slack)],
        closest=replace(closest, share=min(closest.share, 1.0)),
        coverage=_coverage(narrowing, allowance, run),
        sampled=not allowance.line.proved,
    )


def _checked_outputs(
    circuit: Circuit, region: InputRegion, allowance: Allowance, shown: tuple[int, int]
) -> Iterator[tuple[Witnesses, Ints]]:
    for witnesses in region.witnesses(allowance):
        y = evaluate(circuit, witnesses.codes[:, None])[:, 0]
        _require((witnesses.low <= y) & (y <= witnesses.high), witnesses, allowance)
        if not isinstance(region, CoreRegion):
            # A line's worst rounding lies between the corners, so more codes are run. They may use up the margin.
            near = np.clip(np.linspace(*shown, _BINS).astype(np.int64), region.first, region.last)
            witnesses = allowance.around(np.concatenate([witnesses.codes, near, _between(witnesses.codes)]))
            y = evaluate(circuit, witnesses.codes[:, None])[:, 0]
            _require(np.abs(y - witnesses.values) <= witnesses.reach + 2 * MARGIN, witnesses, allowance)
        yield witnesses, y


def _between(corners: Ints) -> Ints:
    """Seeded draws, about as many between each two corners."""
    places = np.random.default_rng(0).uniform(0, len(corners) - 1, _DRAWS)
    return np.interp(places, np.arange(len(corners)), corners).astype(np.int64)


def _require(is_right: np.ndarray, witnesses: Witnesses, allowance: Allowance) -> None:
    if not is_right.all():
        line, x = allowance.line, allowance.request.input.decode(witnesses.codes[~is_right][0])
        cause = "Please report this as a fault in knotsmith."
        if not line.proved:
            cause = "It has a feature there that sampling missed. Give it as a formula, or use at most 24 input bits."
        raise VerificationError(f"The circuit for {line.target.name} fails its check at x = {x:.9g}. {cause}")


def _coverage(narrowing: Narrowing, allowance: Allowance, run: int) -> str:
    how = "Ball arithmetic proves" if allowance.line.proved else "Samples suggest, but nothing proves,"
    return (
        f"The core was checked on all its {1 << narrowing.core_input.bits:,} inputs, and the whole circuit on {run:,} "
        f"codes, which give the worst error. Between two of those the circuit is a constant or a rounded line. {how} "
        f"that the function stays within 1/{1 / MARGIN:g} ULP of a line there, and the check leaves that margin."
    )
