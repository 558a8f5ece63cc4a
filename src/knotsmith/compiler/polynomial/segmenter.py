"""The exact integer search: power-of-two segments, each with coefficients that pass through the real datapath."""

from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.compiler.polynomial.model import Model, above_constant
from knotsmith.compiler.polynomial.real_fit import MAX_DEGREE, deepest
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import borrowing, compiled

_SLOT_BITS = 13
_HUGE = 1 << 62
_SCATTERED = 1 << 12
_FRUGAL_TRIES = 9


class Bounds(NamedTuple):
    """A `Corridor`, in a form that compiled code can take."""

    low: Ints
    high: Ints
    direction: int
    bits: int
    folded: int
    cuts: Ints  # offsets at which a segment must start, ascending


class Scope(NamedTuple):
    """Which segments the datapath can take, and how hard to look."""

    least: int  # t can be lined up for segments of 2**least to 2**greatest offsets
    greatest: int
    tries: int  # coefficient sets to try on a segment
    keep: int  # of those that pass
    checked: int  # the most offsets to check in a segment
    frugal: bool = False  # whether to try every lower degree first, which keeps the coefficients small
    two_sizes: bool = False  # whether t can be lined up only for the least and the greatest


class Sets(NamedTuple):
    """Coefficient sets that pass, a row for each, from left to right. A segment may have several."""

    start: Ints  # the segment's first offset
    size: Ints  # it has 2**size offsets
    coefficients: Ints  # (rows, degree + 1), in ascending powers
    most: Ints  # c0 may be anything from its own value up to this

    @classmethod
    def empty(cls, rows: int, degree: int) -> "Sets":
        start, size, most = np.empty((3, rows), np.int64)
        return cls(start, size, np.empty((rows, degree + 1), np.int64), most)

    def first(self, rows: int) -> "Sets":
        return Sets(*(column[:rows].copy() for column in self))


class Memory(NamedTuple):
    """What the searches of one corridor share."""

    real_fits: Floats  # a hash table of (key, coefficients, margin); these do not depend on the datapath
    visits: Ints  # one number: the points evaluated so far
    last_outputs: Ints  # for a monotone search, times its direction: on the right of a fold, and on the left

    @classmethod
    def empty(cls, bits: int = _SLOT_BITS) -> "Memory":
        """Give the corridor's `bits` for a table no larger than it needs, where thousands are kept at once."""
        return cls(np.zeros((1 << min(bits, _SLOT_BITS), MAX_DEGREE + 3)), np.zeros(1, np.int64), np.zeros(2, np.int64))


class _Span(NamedTuple):
    """The segment being tried."""

    start: int
    size: int
    aligned: int  # t runs from 0 to 1 over 2**aligned offsets, which can be more than the segment has
    checked: int


def find_sets(
    corridor: Corridor, model: Model, scope: Scope, memory: Memory, room: int, cuts: Ints | None = None
) -> Sets | None:
    """None if it takes more than `room` segments. `cuts` are offsets at which a segment must start, ascending."""
    cuts = np.empty(0, np.int64) if cuts is None else cuts
    bounds = Bounds(corridor.low, corridor.high, corridor.direction, corridor.bits, int(corridor.folded), cuts)
    found = Sets.empty(room * scope.keep, len(model.stages) - 1)
    count = segment(bounds, model, scope, memory, found)
    return found.first(count) if count > 0 else None


@compiled
def segment(bounds: Bounds, model: Model, scope: Scope, memory: Memory, found: Sets) -> int:
    """Fill `found` from left to right, halving any segment that fails. Returns the rows used, or -1 if it runs out."""
    degree, count, start, size = len(model.stages) - 1, 0, 0, bounds.bits
    memory.last_outputs[:] = -_HUGE
    cut = 0  # the first of the cuts that lies after the start
    while start < 1 << bounds.bits:
        if count == len(found.start):
            return -1
        while cut < len(bounds.cuts) and bounds.cuts[cut] <= start:
            cut += 1
        while cut < len(bounds.cuts) and bounds.cuts[cut] < start + (1 << size):
            size -= 1
        aligned = (
            scope.greatest if scope.two_sizes and size > scope.least else min(max(size, scope.least), scope.greatest)
        )
        span = _Span(start, size, aligned, scope.checked)
        coefficients, most = found.coefficients[count : count + scope.keep], found.most[count : count + scope.keep]
        fits = 0
        # A constant is tried first: it suits any size, and its zeros cost least.
        top = 0 if size > scope.greatest else degree if size == span.aligned else min(degree, 1)
        for usable in range(top + 1):
            if not fits and (usable in (0, top) or scope.frugal):
                real = _real_fit(bounds, span, usable, memory.real_fits)
                if real[-1] >= 0:
                    tries = 0 if usable == 0 else scope.tries if usable == top else _FRUGAL_TRIES
                    fits = _search(bounds, model, span, real, tries, memory, coefficients, most)
        if fits:
            found.start[count : count + fits], found.size[count : count + fits] = start, size
            count += fits
            start += 1 << size
            while size < bounds.bits and start & ((2 << size) - 1) == 0:
                size += 1
        elif size == 0:
            return -1
        else:
            size -= 1
    return count


@compiled
def _real_fit(bounds: Bounds, span: _Span, degree: int, cache: Floats) -> Floats:
    """Real coefficients over the segment, then the margin that they leave: see `deepest`."""
    key = ((span.start << 1 | 1 << span.size) << 2) + degree
    slot = cache[(key * 0x9E3779B1 >> 20) & len(cache) - 1]
    if slot[0] != key:
        slot[0] = key
        deepest(bounds.low, bounds.high, span.start, (1 << span.size) + bounds.folded, 2.0**span.size, degree, slot[1:])
    return slot[1:]


@compiled
def _nested(real: Floats, model: Model, span: _Span, folded: int) -> tuple[Floats, float]:
    """A real fit in the datapath's form, where t spans the aligned size and each product has its pivot.

    Also returns the middle of the segment, measured from the outer pivot.
    """
    stages, degree = model.stages, len(model.stages) - 1
    scale, begin = 2.0 ** (span.aligned - span.size), (span.start & ((1 << span.aligned) - 1)) / 2.0**span.aligned
    nested = np.empty(MAX_DEGREE + 1)
    for k in range(MAX_DEGREE + 1):
        nested[k] = real[k] * scale**k
    for first in range(degree):
        cut = max(stages[first]["cut"] - (0.0 if folded else 2.0**-span.aligned), 0.0)
        for k in range(degree - 1, first - 1, -1):
            nested[k] += nested[k + 1] * (stages[first]["pivot"] + cut / 2 - begin)
    return nested, begin + 0.5 / scale - stages[0]["pivot"]


@compiled
def _search(
    bounds: Bounds, model: Model, span: _Span, real: Floats, tries: int, memory: Memory, sets: Ints, most: Ints
) -> int:
    """Count the sets that pass, trying outward from the real coefficients; with no `tries`, only a constant."""
    stages, degree, width = model.stages, len(model.stages) - 1, 2.0 ** (span.size - span.aligned)
    suspects = np.zeros(4, np.int64)
    sets[0] = 0
    if tries == 0:
        return int(_passes(bounds, model, span, suspects, memory, sets[0], most))
    nested, middle = _nested(real, model, span, bounds.folded)
    # How far each coefficient can move before the best correction by the lower ones leaves the corridor.
    radius, units, total = np.zeros(MAX_DEGREE + 1, np.int64), np.ones(MAX_DEGREE + 1), 1
    for k in range(1, degree + 1):
        units[k] = 2.0 ** -stages[k]["resolution"]
        step = 2 * units[k] * (width / 4) ** k
        radius[k] = min(int(real[-1] / step + 1.5), tries)
        total *= 2 * radius[k] + 1
    while total > tries and radius.max() > 1:
        k = int(np.argmax(radius))
        total = total // (2 * radius[k] + 1) * (2 * (radius[k] * 2 // 3) + 1)
        radius[k] = radius[k] * 2 // 3
    wanted, fits = np.empty(MAX_DEGREE + 1), 0
    for attempt in range(total):
        chosen = sets[fits]
        for k in range(MAX_DEGREE + 1):
            wanted[k] = nested[k]
        place, usable = total, True
        for k in range(degree, 0, -1):
            # `attempt` has one digit for each coefficient: 0 is the nearest integer, then each side in turn.
            place //= 2 * radius[k] + 1
            turn = attempt // place % (2 * radius[k] + 1)
            ideal = (wanted[k] - stages[k]["mean_error"]) / units[k]
            if not abs(ideal) < 2.0**52:
                return 0
            nearest = int(np.floor(ideal + 0.5))
            chosen[k] = nearest + (turn + 1) // 2 * (1 if (turn & 1 == 1) == (ideal > nearest) else -1)
            usable = usable and -stages[k]["limit"] <= chosen[k] < stages[k]["limit"]
            # Lower coefficients make up for this one's error, which leaves a Chebyshev polynomial over the segment.
            error = (chosen[k] - ideal) * units[k]
            if k == 3:
                wanted[2] -= error * 3 * middle
                wanted[1] += error * (3 * middle**2 - 3 * width**2 / 16)
            elif k == 2:
                wanted[1] -= error * 2 * middle
        if usable and _passes(bounds, model, span, suspects, memory, chosen, most[fits:]):
            fits += 1
            if fits == len(sets):
                break
    return fits


@compiled
def _along(offset: int, flip: int, aligned: int, digits: int) -> int:
    """t at an offset. On the flipped side of a fold, the bits that pad it are ones."""
    return ((((offset + flip) << digits) - flip) >> aligned) & ((1 << digits) - 1)


@compiled
@borrowing
def _passes(
    bounds: Bounds, model: Model, span: _Span, suspects: Ints, memory: Memory, chosen: Ints, highest: Ints
) -> bool:
    """Whether some c0 keeps the whole segment in the corridor. If so, it can run from `chosen[0]` to `highest[0]`."""
    low, high, folded, stages, rows = bounds.low, bounds.high, bounds.folded, model.stages, model.rows
    lift, fraction = stages[0]["lift"], stages[0]["fraction"]
    least, most, floor_at, ceiling_at = -_HUGE, _HUGE, 0, 0
    # The suspects, which ruled out earlier sets, come first, then scattered points, so most sets fail at once. A long
    # segment is then checked in order, which the cache prefers.
    points, checked, visits = 1 << (span.size + folded), span.checked, memory.visits
    stride = int(points * 0.6180339887) | 1
    scattered = min(points, checked, _SCATTERED)
    # Where only a sample is checked, leave room for the worse rounding that the other points will have.
    unseen = min(np.log2(points / checked) / 5, 1.0) if points > checked and chosen[1] else 0.0
    margin = int(model.noise * unseen)
    visits[0] += 8  # about what choosing a set costs
    for visit in range(-len(suspects), scattered + (points if scattered < points <= checked else 0)):
        point = (visit * stride - 1) & (points - 1) if visit < scattered else visit - scattered
        point = suspects[visit + len(suspects)] if visit < 0 else point
        offset, flip = span.start + (point >> folded), point & folded
        visits[0] += 1
        product = above_constant(stages, rows, _along(offset, flip, span.aligned, model.digits), chosen)
        floor = -((product - margin - (low[offset + flip] << fraction)) >> lift)
        ceiling = (((high[offset + flip] + 1) << fraction) - 1 - product - margin) >> lift
        if floor > least:
            least, floor_at = floor, point
        if ceiling < most:
            most, ceiling_at = ceiling, point
        if least > most:
            if visit >= 0:
                suspects[2], suspects[3], suspects[0], suspects[1] = suspects[0], suspects[1], floor_at, ceiling_at
            return False
    if bounds.direction == 0:
        chosen[0], highest[0] = least, most
        return True
    # The lowest c0 of a rising output, and the highest of a falling one, leave the next segment the most room.
    for step in range(min(most - least + 1, 8)):
        chosen[0] = highest[0] = least + step if bounds.direction > 0 else most - step
        if _is_monotone(bounds, model, span, memory, chosen):
            return True
    return False


@compiled
@borrowing
def _is_monotone(bounds: Bounds, model: Model, span: _Span, memory: Memory, chosen: Ints) -> bool:
    """Whether the segment carries on from the one before without turning back. Success updates the last outputs."""
    stages, rows, visits = model.stages, model.rows, memory.visits
    right, left = memory.last_outputs[0], memory.last_outputs[1]
    for offset in range(span.start, span.start + (1 << span.size)):
        for flip in range(bounds.folded + 1):
            visits[0] += 1
            product = above_constant(stages, rows, _along(offset, flip, span.aligned, model.digits), chosen)
            value = bounds.direction * (((chosen[0] << stages[0]["lift"]) + product) >> stages[0]["fraction"])
            if value < (left if flip else right):
                return False
            right, left = (right, value) if flip else (value, left)
    memory.last_outputs[0], memory.last_outputs[1] = right, left
    return True
