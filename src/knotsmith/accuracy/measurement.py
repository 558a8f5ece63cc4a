"""How far a finished circuit is from its target."""

from dataclasses import dataclass

import numpy as np

from knotsmith.accuracy.reference import Reference, Slack
from knotsmith.core.arrays import Ints
from knotsmith.report import decimate


@dataclass(frozen=True)
class Closest:
    """The input at which the error takes the largest share of what the accuracy allows."""

    x: float
    error: float  # as a real value
    share: float


@dataclass(frozen=True)
class CodeErrors:
    """Errors are from the exact value clipped to the output range, over the codes in the domain."""

    max_error_ulp: float
    worst_x: float
    rms_error_ulp: float
    monotone: bool
    checked: int  # input codes in the domain
    saturated: int  # of those, the ones whose exact value is more than 1 ULP outside the output range
    between_ulp: float | None  # for a ROM over real inputs: the worst error sampled across its cells
    trace: list[list[float]]  # for a plot: x, the exact value, the output and the allowed error, thinned out
    held: tuple[float, float] | None = None  # the range of samples or a fit, whose end values are kept outside it
    note: str | None = None  # for a sparse table of samples: how far its two interpolations differ
    closest: Closest | None = None
    coverage: str | None = None  # for an input too wide to list: how the check reaches every code
    sampled: bool = False  # whether that rests on samples of the function, and not on a proof


def measure(reference: Reference, outputs: Ints, slack: Slack | None) -> CodeErrors:
    """`outputs` has one code for each input code, and `slack` is the accuracy that they were held to."""
    input, output = reference.input, reference.output
    first, count = int(np.argmax(reference.cared)), int(reference.cared.sum())
    rows = slice(first, first + count)
    exact, outputs = reference.clipped(rows), outputs[rows]
    error = outputs - exact
    worst, steps = int(np.abs(error).argmax()), np.diff(outputs)
    monotone = bool((steps >= 0).all() or (steps <= 0).all())
    del steps
    kept = decimate(error, bins=400)
    trace = [input.decode(input.min_code + first + kept), output.decode(exact[kept]), output.decode(outputs[kept])]
    closest = None
    if slack:
        trace.append(slack.at(exact[kept], output) * output.scale)
        shares = slack.at(exact, output)
        np.divide(np.abs(error), shares, out=shares, where=shares > 0)
        at = int(shares.argmax())
        x = float(input.decode(input.min_code + first + at))
        closest = Closest(x, abs(float(error[at])) * output.scale, float(shares[at]))
    return CodeErrors(
        max_error_ulp=abs(float(error[worst])),
        worst_x=float(input.decode(input.min_code + first + worst)),
        rms_error_ulp=float(np.sqrt(error @ error / count)),
        monotone=monotone,
        checked=count,
        saturated=int(np.count_nonzero(np.abs(reference.values[rows] - exact) > 1)),
        between_ulp=None,
        trace=[series.tolist() for series in trace],
        closest=closest,
    )
