"""Samples that repeat an x: the accuracy holds for every row, and not only for the middle of their values."""

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import Held
from knotsmith.accuracy.reference import Reference, Slack
from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.core.target import Target
from knotsmith.functions import Samples


def require_agreement(reference: Reference, slack: Slack, accuracy: str) -> None:
    """Refuse repeated rows that no one value can serve. `accuracy` words the slack, as in "faithful"."""
    if samples := differing_samples(reference.target):
        output = reference.output

        def allowed(y: Floats) -> Floats:
            return slack.at(y / output.scale + output.zero_point, output) * output.scale

        samples.require_agreement(allowed, accuracy, _cared_range(reference), step=output.scale)


def hold_repeats(corridor: Corridor, reference: Reference, slack: Slack, accuracy: str) -> Corridor:
    """The part of an open corridor that is within the slack of every row."""
    if not (samples := differing_samples(reference.target)):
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
        raise disagreement_near(samples, float(reference.x_at(int(np.argmax(low > high)))), accuracy, reference.output)
    return Corridor(low, high)


def disagreement_near(samples: Samples, x: float, accuracy: str, output: Format) -> InfeasibleError:
    """The refusal of the repeated rows nearest an input at which no output code serves them all."""
    differing = np.flatnonzero(samples.nodes.lowest < samples.nodes.highest)
    nearest = int(differing[np.abs(samples.nodes.x[differing] - x).argmin()])
    return samples.disagreement(nearest, accuracy, step=float(output.step(samples.nodes.highest[nearest])))


def differing_samples(target: Target) -> Samples | None:
    """The samples behind a target, if some of their repeated rows differ."""
    target = target.target if isinstance(target, Held) else target
    return target if isinstance(target, Samples) and len(target.extremes) > 1 else None


def _cared_range(reference: Reference) -> tuple[float, float]:
    first, last = reference.x_at(np.flatnonzero(reference.cared)[[0, -1]])
    return float(first), float(last)
