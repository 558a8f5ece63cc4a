"""A few input codes that stand for billions: between two neighbours, the function is all but a straight line.

A function with `|f''| <= M` strays at most `M h**2 / 8` from a chord of length h. Ball arithmetic bounds M on a
stretch of codes, and that sets the spacing there. A stretch with no useful bound is halved, until it is short enough
for every code to be kept. So kinks, jumps and poles need no care of their own.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from knotsmith.accuracy.domain import Held, longest_run, way_to_exclude
from knotsmith.accuracy.reference import Reference
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.target import Target
from knotsmith.functions import Curve, Formula, Samples
from knotsmith.functions.program import Program

# In ULPs. The clipped function is within half of this of the polyline, and so within all of it of the chord between any
# two codes that have no corner between them.
MARGIN = 1 / 64
MAX_CORNERS = 1 << 22

_STRAY = 0.49 * MARGIN  # the rest covers the rounding of x itself
_MOST_PER_STRETCH = 2048  # corners at one spacing; a stretch that needs more is halved
_PROOF_STEPS = 4000  # stretches to bound with balls, before samples take over

# For the codes from one to another: a spacing of corners that is close enough, or 0 if none is known.
Spacing = Callable[[int, int], float]


@dataclass(frozen=True, eq=False)
class Polyline:
    target: Target
    input: Format
    output: Format
    corners: Ints  # ascending, from the first code of the domain to the last
    proved: bool  # otherwise the curvature was estimated from samples

    def reference(self, codes: Ints) -> Reference:
        return Reference.of(self.target, self.input, self.output, None, codes)

    def with_crossings(self, levels: Iterable[float]) -> "Polyline":
        """With corners on the two codes around each place where the value, in output codes, passes a level."""
        values, found = self.reference(self.corners).values, [self.corners]
        for level in levels:
            changes = np.flatnonzero(np.diff(values >= level) & (np.diff(self.corners) > 1))
            left, right, starts_above = self.corners[changes], self.corners[changes + 1], values[changes] >= level
            while (right - left > 1).any():
                middle = (left + right) // 2
                is_left = (self.reference(middle).values >= level) == starts_above
                left, right = np.where(is_left, middle, left), np.where(is_left, right, middle)
            found += [left, right]
        return replace(self, corners=np.unique(np.concatenate(found)))


def trace_polyline(target: Target, input: Format, output: Format, codes: range) -> Polyline | None:
    """None if the function bends so much that it would take more than `MAX_CORNERS`."""
    cuts = _first_cuts(target, input, codes)
    _require_defined(target, input, cuts)
    line = Polyline(target, input, output, cuts, proved=False)
    corners = None
    if function := _exact_form(target):
        corners = _bisect(cuts, lambda a, b: _proved_spacing(line, function, a, b), _PROOF_STEPS + len(cuts))
        line = replace(line, proved=corners is not None)
    if corners is None:
        corners = _bisect(cuts, lambda a, b: _sampled_spacing(line, a, b), math.inf)
    if corners is None:
        return None
    return replace(line, corners=corners).with_crossings([output.min_code, output.max_code])


def _first_cuts(target: Target, input: Format, codes: range) -> Ints:
    """Both sides of each power of two from 0, where functions tend to change, and of a curve's breakpoints."""
    powers = 1 << np.arange(54)
    cuts = [round(input.zero_point) + np.concatenate([powers, powers - 1, -powers, 1 - powers]), [codes[0], codes[-1]]]
    if not isinstance(target, Formula):
        kinks = target.kinks(*input.decode([codes[0] - 1, codes[-1] + 1]).tolist())
        cuts += [np.unique(input.encode(kinks)) + step for step in (-1, 0, 1)]
    return np.unique(np.clip(np.concatenate(cuts), codes[0], codes[-1]))


def _require_defined(target: Target, input: Format, cuts: Ints) -> None:
    """Refuse early, and with the exact ends of a domain that would do."""

    def is_defined(codes: Ints) -> np.ndarray:
        x = input.decode(codes)
        return ~np.isnan(target(x)) | np.isinf(target.rounding_error(x))  # balls may yet settle the latter

    probes = np.union1d(cuts, np.linspace(cuts[0], cuts[-1], 4097).astype(np.int64))
    defined = is_defined(probes)
    if defined.all():
        return
    ends = None
    if (run := longest_run(defined, probes)) is not None:
        inside, outside = probes[run], probes[np.clip(run + np.array([-1, 1]), 0, len(probes) - 1)]
        while (abs(inside - outside) > 1).any():
            middle = (inside + outside) // 2
            inside, outside = np.where(is_defined(middle), (middle, outside), (inside, middle))
        ends = input.decode(inside)
    x, way_out = input.decode(probes[~defined][0]), way_to_exclude(ends)
    raise InfeasibleError(f"{target.name} is undefined on some codes of {input}, as at x = {x:g}. {way_out}")


def _bisect(cuts: Ints, spacing: Spacing, steps: float) -> Ints | None:
    stack = [(a, b) for a, b in pairwise(cuts.tolist()) if b - a > 1]
    found, count = [cuts], len(cuts)
    while stack:
        a, b = stack.pop()
        step, steps = int(min(max(spacing(a, b), 1), b - a)), steps - 1
        if b - a <= step * _MOST_PER_STRETCH:
            found.append(np.arange(a, b, step))
            count += len(found[-1])
        else:
            stack += [(a, (a + b) // 2), ((a + b) // 2, b)]
        if count > MAX_CORNERS or steps < 0:
            return None
    return np.unique(np.concatenate(found))


def _exact_form(target: Target) -> Program | PiecewisePolynomial | None:
    inner = target.target if isinstance(target, Held) else target
    if isinstance(inner, Samples):
        return inner.interpolant(3)
    return inner.program if isinstance(inner, Formula) else inner.curve if isinstance(inner, Curve) else None


def _proved_spacing(line: Polyline, function: Program | PiecewisePolynomial, first: int, last: int) -> float:
    from knotsmith.proof.bends import bound_bend

    low, high = line.input.decode([first, last]).tolist()
    if isinstance(line.target, Held) and (high <= line.target.ends[0] or low >= line.target.ends[1]):
        return math.inf
    least, most, curvature = bound_bend(function, low, high)
    if _is_flat(np.array([end / line.output.scale + line.output.zero_point for end in (least, most)]), line.output):
        return math.inf
    return _longest_chord(curvature * line.input.scale**2 / line.output.scale)


def _sampled_spacing(line: Polyline, first: int, last: int) -> float:
    step = -((first - last) // _MOST_PER_STRETCH)
    # The second row of samples ends on the last code, and is out of step with the first.
    rows = np.arange(first, last + 1, step), np.arange(last, first - 1, -(step + 1))[::-1]
    values = [line.reference(codes).values for codes in rows]
    if _is_flat(np.concatenate(values), line.output):
        return math.inf
    with np.errstate(invalid="ignore"):
        bend = max(np.nan_to_num(np.abs(np.diff(row, 2)), nan=np.inf).max(initial=0) for row in values)
    longest = _longest_chord(2 * float(bend) / step**2) if len(rows[1]) > 2 else 0
    return longest if longest >= step else 0


def _is_flat(values: Floats, output: Format) -> bool:
    return bool(np.ptp(np.clip(values, output.min_code, output.max_code)) <= _STRAY)


def _longest_chord(curvature: float) -> float:
    """In input codes, for a curvature in output codes."""
    return math.sqrt(8 * _STRAY / curvature) if curvature else math.inf
