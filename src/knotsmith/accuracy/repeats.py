"""Samples that repeat an x: the accuracy holds for every row, and not only for the middle of their values."""

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import Held
from knotsmith.accuracy.reference import Reference, Slack
from knotsmith.core.arrays import Floats
from knotsmith.functions import Samples


def require_agreement(reference: Reference, slack: Slack, accuracy: str) -> None:
    """Refuse repeated rows that no one value can serve. `accuracy` words the slack, as in "faithful"."""
    if samples := _differing(reference):
        output = reference.output

        def allowed(y: Floats) -> Floats:
            return slack.at(y / output.scale + output.zero_point, output) * output.scale

        samples.require_agreement(allowed, accuracy, _cared_range(reference), step=output.scale)


def hold_repeats(corridor: Corridor, reference: Reference, slack: Slack, accuracy: str) -> Corridor:
    """The part of an open corridor that is within the slack of every row."""
    if not (samples := _differing(reference)):
        return corridor
    require_agreement(reference, slack, accuracy)
    low, high, (first, last) = corridor.low, corridor.high, _cared_range(reference)
    for extreme in samples.extremes:
        side = Reference.of(
            Held(extreme, samples.domain), reference.input, reference.output, (first, last), reference.codes
        )
        allowed = side.corridor(slack)
        low, high = np.maximum(low, allowed.low), np.minimum(high, allowed.high)
    if (low > high).any():  # Some value would serve, but it falls between two output codes.
        x = reference.x_at(int(np.argmax(low > high)))
        differing = np.flatnonzero(samples.nodes.lowest < samples.nodes.highest)
        nearest = differing[np.abs(samples.nodes.x[differing] - x).argmin()]
        raise samples.disagreement(int(nearest), accuracy, step=reference.output.scale)
    return Corridor(low, high)


def _differing(reference: Reference) -> Samples | None:
    target = reference.target.target if isinstance(reference.target, Held) else reference.target
    return target if isinstance(target, Samples) and len(target.extremes) > 1 else None


def _cared_range(reference: Reference) -> tuple[float, float]:
    first, last = reference.x_at(np.flatnonzero(reference.cared)[[0, -1]])
    return float(first), float(last)
