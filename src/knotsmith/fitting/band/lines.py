"""The fewest line segments through a band, in one pass.

With jumps this is O'Rourke's greedy method (1981). Without, it is a minimum-link path (Imai and Iri, 1986): each
link is the extreme line of those that cross the last one and get furthest.

While a segment grows, the lines that still fit lie between two extremes: the steepest, which touches the floor early
and the ceiling late, and the flattest, which does the opposite. A new point can only turn them toward each other, about
a point of the floor's upper hull or of the ceiling's lower hull. The segment ends at a point that both of them miss.
A hull is rows `head` to `end - 1` of an array of (x, y).
"""

import math

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.jit import compiled

Line = tuple[float, float, float]  # x, y and slope


@compiled
def _tangent(hull: Floats, head: int, end: int, x: float, y: float, side: float) -> int:
    """Walk the head of a hull to where a line from (x, y) touches it. `side` is 1 for the floor, -1 for the ceiling."""
    while head + 1 < end:
        ax, ay, bx, by = hull[head, 0], hull[head, 1], hull[head + 1, 0], hull[head + 1, 1]
        if side * ((by - ay) * (x - bx) - (y - by) * (bx - ax)) < 0:
            break
        head += 1
    return head


@compiled
def _push(hull: Floats, head: int, end: int, x: float, y: float, side: float) -> int:
    """Add a point to a hull, dropping those that it hides. Returns the new end."""
    while end - head >= 2:
        ax, ay, bx, by = hull[end - 2, 0], hull[end - 2, 1], hull[end - 1, 0], hull[end - 1, 1]
        if side * ((by - ay) * (x - bx) - (y - by) * (bx - ax)) > 0:
            break
        end -= 1
    hull[end, 0], hull[end, 1] = x, y
    return end + 1


@compiled
def _middle_line(x: float, low: float, high: float, steep: Line, flat: Line) -> tuple[float, float]:
    """The value at the last point x, and the slope, of a line between the two extreme ones."""
    if math.isfinite(steep[2]) and math.isfinite(flat[2]):
        return (steep[1] + steep[2] * (x - steep[0]) + flat[1] + flat[2] * (x - flat[0])) / 2, (steep[2] + flat[2]) / 2
    if math.isfinite(steep[2]):
        return high, steep[2]
    return (low, flat[2]) if math.isfinite(flat[2]) else ((low + high) / 2, 0.0)


@compiled
def trace_lines(
    x: Floats, y: Floats, width: Floats, scale: float, joined: bool, walled: bool, links: Floats, hulls: Floats
) -> int:
    """Fill `links` with (x, y, slope, end) of each line within `scale * width` of y; one too many if they run out.

    A walled band also binds between its points, along straight walls. `hulls` is (2, points + 2, 2) of scratch.
    """
    floor, ceiling = hulls[0], hulls[1]
    floor_head = floor_end = ceiling_head = ceiling_end = count = i = 0
    # The steepest line that fits so far and the shallowest, each by its later point of contact.
    steep_x = steep_y = flat_x = flat_y = last_x = last_low = last_high = 0.0
    steep, flat = math.inf, -math.inf
    while i < len(x):
        at, low, high = x[i], y[i] - scale * width[i], y[i] + scale * width[i]
        i += 1
        while i < len(x) and x[i] == at:
            low, high = max(low, y[i] - scale * width[i]), min(high, y[i] + scale * width[i])
            i += 1
        if low > high:
            return len(links) + 1
        top, bottom = steep_y + steep * (at - steep_x), flat_y + flat * (at - flat_x)
        # Whether the band here lies wholly below the flattest line, or wholly above the steepest.
        falls, rises = flat > -math.inf and high < bottom, steep < math.inf and low > top
        cliff = walled and not joined and floor_end > 0 and (low > last_high or high < last_low)
        cliff = cliff and np.nextafter(last_x, at) == at  # The function itself jumps: no line may climb that.
        if falls or rises or cliff:
            if count + 1 >= len(links):
                return len(links) + 1
            px, py, slope = (flat_x, flat_y, flat) if falls else (steep_x, steep_y, steep)
            # The segment ends this share of the way from the last point to this one: where it meets a wall, if any.
            share = 1.0 if joined else 0.5
            if cliff:
                px, share = last_x, 1.0
                py, slope = _middle_line(px, last_low, last_high, (steep_x, steep_y, steep), (flat_x, flat_y, flat))
            elif walled:
                inside = abs((last_high if falls else last_low) - py - slope * (last_x - px))
                share = inside / (inside + (bottom - high if falls else low - top))
            end = min(last_x + share * (at - last_x), at)
            if not joined and end <= last_x and (not walled or np.nextafter(last_x, at) == at):
                end = at
            links[count, 0], links[count, 1], links[count, 2], links[count, 3] = px, py, slope, end
            count += 1
            steep, flat = math.inf, -math.inf
            # To cross the last link, the next must also clear the hull that the last one touched, so that hull stays.
            if rises or not joined:
                floor_head = floor_end = 0
                if walled and end < at:
                    floor_end = _push(floor, 0, 0, end, last_low + share * (low - last_low), 1.0)
            if falls or not joined:
                ceiling_head = ceiling_end = 0
                if walled and end < at:
                    ceiling_end = _push(ceiling, 0, 0, end, last_high + share * (high - last_high), -1.0)
        if floor_end > 0 and (steep == math.inf or high < top):
            floor_head = _tangent(floor, floor_head, floor_end, at, high, 1.0)
            steep_x, steep_y, steep = at, high, (high - floor[floor_head, 1]) / (at - floor[floor_head, 0])
        if ceiling_end > 0 and (flat == -math.inf or low > bottom):
            ceiling_head = _tangent(ceiling, ceiling_head, ceiling_end, at, low, -1.0)
            flat_x, flat_y, flat = at, low, (low - ceiling[ceiling_head, 1]) / (at - ceiling[ceiling_head, 0])
        floor_end = _push(floor, floor_head, floor_end, at, low, 1.0)
        ceiling_end = _push(ceiling, ceiling_head, ceiling_end, at, high, -1.0)
        last_x, last_low, last_high = at, low, high

    value, slope = _middle_line(last_x, last_low, last_high, (steep_x, steep_y, steep), (flat_x, flat_y, flat))
    links[count, 0], links[count, 1], links[count, 2], links[count, 3] = last_x, value, slope, last_x
    return count + 1


@compiled
def trace_levels(x: Floats, y: Floats, width: Floats, walled: bool, links: Floats) -> int:
    """As `trace_lines`, for level segments with jumps. No x repeats."""
    count, floor, ceiling = 0, -math.inf, math.inf
    for i in range(len(x)):
        low, high = y[i] - width[i], y[i] + width[i]
        while low > ceiling or high < floor:
            if count + 1 >= len(links):
                return len(links) + 1
            last_low, last_high = y[i - 1] - width[i - 1], y[i - 1] + width[i - 1]
            level = ceiling if low > ceiling else floor
            end, floor, ceiling = x[i], -math.inf, math.inf
            if np.nextafter(x[i - 1], x[i]) < x[i]:
                share = 0.5
                if walled:
                    share = (
                        (level - last_low) / (low - last_low)
                        if low > level
                        else (level - last_high) / (high - last_high)
                    )
                    floor, ceiling = last_low + share * (low - last_low), last_high + share * (high - last_high)
                end = min(x[i - 1] + share * (x[i] - x[i - 1]), x[i])
            links[count, 0], links[count, 1], links[count, 2], links[count, 3] = end, level, 0.0, end
            count += 1
        floor, ceiling = max(floor, low), min(ceiling, high)
    links[count, 0], links[count, 1], links[count, 2], links[count, 3] = x[-1], (floor + ceiling) / 2, 0.0, x[-1]
    return count + 1


def assemble_lines(links: Floats, start: float, joined: bool) -> tuple[Floats, Floats]:
    """The breakpoints and coefficients of traced links."""
    x, y, slope, end = links.T
    if not joined:
        breakpoints, slope = np.r_[start, end], np.where(np.isfinite(slope), slope, 0.0)
        return breakpoints, np.c_[y + slope * (breakpoints[:-1] - x), slope]
    with np.errstate(all="ignore"):
        crossing = x[:-1] + (y[1:] + slope[1:] * (x[:-1] - x[1:]) - y[:-1]) / (slope[:-1] - slope[1:])
    breakpoints = np.r_[start, np.fmin(np.fmax(crossing, x[:-1]), end[:-1]), end[-1]]
    # Rounding a crossing moves the flatter line least.
    line = np.r_[0, np.arange(len(x) - 1) + (np.abs(slope[1:]) < np.abs(slope[:-1])), len(x) - 1]
    values = y[line] + slope[line] * (breakpoints - x[line])
    breakpoints, kept = np.unique(breakpoints, return_index=True)
    return breakpoints, np.c_[values[kept][:-1], np.diff(values[kept]) / np.diff(breakpoints)]
