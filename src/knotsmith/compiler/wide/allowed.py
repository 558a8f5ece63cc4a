"""What the output may be at chosen codes, with a margin that covers the codes between them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.polyline import MARGIN, Polyline
from knotsmith.accuracy.reference import Slack
from knotsmith.accuracy.repeats import hold_repeats
from knotsmith.accuracy.settled import SETTLED
from knotsmith.compiler.request import Request
from knotsmith.core.arrays import Floats, Ints

_PINNED = SETTLED + MARGIN


class Witnesses(NamedTuple):
    """Ascending codes that skip no corner of the polyline. All else is in output codes.

    A constant that is from `low` to `high` at two neighbours is accurate at every code between them. So is an output
    that rounds a line down, if the line keeps it within `reach` of the value, and from `floor` to `ceiling`, at both.
    """

    codes: Ints
    unclipped: Floats
    values: Floats
    reach: Floats
    floor: Ints
    ceiling: Ints
    low: Ints
    high: Ints

    def part(self, rows: slice) -> "Witnesses":
        return Witnesses._make(column[rows] for column in self)

    def between(self, first: int, last: int) -> "Witnesses":
        return self.part(slice(np.searchsorted(self.codes, first), np.searchsorted(self.codes, last, "right")))


class _SettledTail(NamedTuple):
    first: int
    last: int
    output: int


@dataclass(frozen=True, eq=False)
class Allowance:
    """A request's accuracy, along a polyline."""

    line: Polyline
    request: Request

    @classmethod
    def of(cls, line: Polyline, request: Request) -> "Allowance":
        """Adds corners wherever a rule starts or stops to apply."""
        output = request.output
        ends = np.rint(line.reference(line.corners[[0, -1]]).clipped()).tolist()
        pins = [code + side * _PINNED for code in {output.zero_point, *ends} for side in (-1, 1)]
        return cls(line.with_crossings([output.zero_point, *pins, output.min_code - 1, output.max_code + 1]), request)

    @cached_property
    def corners(self) -> Witnesses:
        return self._at(self.line.corners)

    @cached_property
    def direction(self) -> int:
        """1 or -1 if the output must never fall, or never rise."""
        return self.request.monotone * (1 if self.corners.values[-1] >= self.corners.values[0] else -1)

    def around(self, codes: Ints) -> Witnesses:
        """At these codes, and at the corners between them."""
        corners = self.line.corners
        inside = corners[np.searchsorted(corners, codes.min()) : np.searchsorted(corners, codes.max())]
        merged = np.sort(np.concatenate([codes, inside]), kind="stable")  # which is quick on sorted runs
        return self._at(merged[np.diff(merged, prepend=merged[0] - 1) > 0])

    def _at(self, codes: Ints) -> Witnesses:
        request, output, slack = self.request, self.request.output, self.request.slack
        reference, gaps = self.line.reference(codes), np.diff(codes) > 1
        beside_gap, values = np.append(gaps, False) | np.append(False, gaps), reference.clipped()
        reduced = Slack(slack.ulps - MARGIN * (1 + slack.relative), slack.relative)
        low, high = np.empty_like(codes), np.empty_like(codes)
        for rows, applied in ((beside_gap, reduced), (~beside_gap, slack)):
            if rows.any():
                corridor = (part := reference.only(rows)).corridor(applied)
                corridor = hold_repeats(corridor, part, applied, request.accuracy) if corridor.is_open else corridor
                low[rows], high[rows] = corridor.low, corridor.high
        floor, ceiling = np.full_like(codes, output.min_code), np.full_like(codes, output.max_code)
        if request.exact_tails:
            if isinstance(output.zero_point, int):
                vanishing = np.abs(values - output.zero_point) <= _PINNED
                floor[vanishing] = ceiling[vanishing] = np.clip(output.zero_point, low[vanishing], high[vanishing])
            for first, last, code in self._settled_tails:
                settled = (first <= codes) & (codes <= last)
                floor[settled] = ceiling[settled] = np.clip(code, low[settled], high[settled])
        reach = reduced.at(values, output) - np.minimum(reference.doubt, 1e-3)  # larger only where it is clipped
        low, high = np.maximum(low, floor), np.minimum(high, ceiling)
        return Witnesses(codes, reference.values, values, reach, floor, ceiling, low, high)

    @cached_property
    def _settled_tails(self) -> list[_SettledTail]:
        corners, values = self.line.corners, self.line.reference(self.line.corners).clipped()
        tails = []
        for inward in (1, -1):
            code = round(float(values[::inward][0]))
            if count := settled_run(values[::inward], code):
                run = corners[::inward][:count]
                tails.append(_SettledTail(int(run.min()), int(run.max()), code))
        return tails


def settled_run(values: Floats, level: float) -> int:
    """How many values, from the first on, have settled on the level."""
    return int(np.argmax(np.append(np.abs(values - level) > _PINNED, True)))


def longest_cell(witnesses: Witnesses, share: float) -> float:
    """The most codes over which the value moves by no more than a share of what rounding leaves of the accuracy."""
    slopes = np.abs(np.diff(witnesses.values)) / np.diff(witnesses.codes)
    spare = np.round(np.minimum(witnesses.reach[1:], witnesses.reach[:-1]) + MARGIN - 0.5, 3)
    spare[spare < 2 * MARGIN] = 0  # the margins at a cell's two ends would take it all
    moving = slopes > 1e-30
    return float((share * spare[moving] / slopes[moving]).min(initial=np.inf))
