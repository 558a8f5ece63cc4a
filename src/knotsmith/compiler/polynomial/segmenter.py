"""The exact integer search: power-of-two segments, each with coefficients that pass through the real datapath."""

import numpy as np

from knotsmith.compiler.polynomial.real_fit import MAX_DEGREE, deepest
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled

# Columns of a multiplier row: its digit is `((t >> PLACE & MASK) + HALVED >> HALVED) - BIAS`.
PLACE, MASK, HALVED, BIAS, SHIFT, DROPPED = range(6)
# Columns of a Horner stage. Its result, `(coefficient << LIFT) + (product << PRODUCT_LIFT)`, has FRACTION places.
# LIMIT bounds the coefficient, and NOISE is about what a sample of a long segment misses of the truncation error.
ROWS, RESOLUTION, LIFT, PRODUCT_LIFT, FRACTION, LIMIT, NOISE = range(7)
# Columns of a stage's drift: the mean error of its rounding, the t at which its product is 0, and the weight of the
# bit at which it cuts t off, or 0 if it rounds.
OFFSET, PIVOT, CUT = range(3)
# Columns of a coefficient set for a segment of `2**SIZE` offsets. The coefficients follow in ascending powers, and c0
# may be anything from its own value to MOST.
START, SIZE, MOST, COEFFICIENTS = range(4)

_SLOTS = 1 << 13
_HUGE = 1 << 62
_SCATTERED = 1 << 12
# A search's state: the last output so far on each side of a fold, times the direction, then a count of points.
_RIGHT, _LEFT, _VISITS = range(3)


def new_cache() -> Floats:
    """Real fits do not depend on the datapath, so one corridor's are kept from search to search."""
    return np.zeros((_SLOTS, MAX_DEGREE + 3))


@compiled
def segment(
    low: Ints,
    high: Ints,
    direction: int,
    rows: Ints,
    stages: Ints,
    shape: tuple[int, int, int, int, int, int],
    drift: Floats,
    cache: Floats,
    found: Ints,
    visits: Ints,
) -> int:
    """Fill `found` from left to right, halving any segment that fails. Returns the rows used, or -1 if it runs out.

    `shape` is the bits of t, the least and greatest size that t can be aligned to, the coefficient sets to try on a
    segment and to keep for it, and the most offsets to check in one. `visits[0]` counts the points evaluated.
    """
    digits, least, greatest, tries, keep, checked = shape
    bits = 0
    while 2 << bits <= len(low):
        bits += 1
    folded = len(low) - (1 << bits)
    degree, count, start, size = len(stages) - 1, 0, 0, bits
    real, state = np.zeros(MAX_DEGREE + 1), np.array([-_HUGE, -_HUGE, 0])
    while start < 1 << bits:
        if count == len(found):
            return -1
        aligned = min(max(size, least), greatest)
        frame = (start, size, aligned, digits, folded, checked, direction)
        sets, fits = found[count : count + keep], 0
        # A constant is tried first: it suits any size, and its zeros cost least.
        for usable in (0, degree if size == aligned else min(degree, 1)):
            if fits or (usable and size > greatest):
                break
            fit = _real_fit(low, high, start, size, folded, usable, cache)
            if fit[-1] < 0:
                continue
            # Rewrite it in the datapath's nested form, where t spans the aligned size and each product has its pivot.
            scale, begin = 2.0 ** (aligned - size), (start & ((1 << aligned) - 1)) / 2.0**aligned
            for k in range(MAX_DEGREE + 1):
                real[k] = fit[k] * scale**k
            for first in range(degree):
                cut = max(drift[first, CUT] - (0.0 if folded else 2.0**-aligned), 0.0)
                for k in range(degree - 1, first - 1, -1):
                    real[k] += real[k + 1] * (drift[first, PIVOT] + cut / 2 - begin)
            middle = begin + 0.5 / scale - drift[0, PIVOT]
            fits = _search(
                low, high, rows, stages, frame, real, drift, middle, fit[-1], tries * min(usable, 1), state, sets
            )
            if usable == degree:
                break
        visits[0], state[_VISITS] = visits[0] + state[_VISITS], 0
        if fits:
            for row in range(fits):
                sets[row, START], sets[row, SIZE] = start, size
            count += fits
            start += 1 << size
            while size < bits and start & ((2 << size) - 1) == 0:
                size += 1
        elif size == 0:
            return -1
        else:
            size -= 1
    return count


@compiled
def _real_fit(low: Ints, high: Ints, start: int, size: int, folded: int, degree: int, cache: Floats) -> Floats:
    key = ((start << 1 | 1 << size) << 2) + degree
    slot = cache[(key * 0x9E3779B1 >> 20) % _SLOTS]
    if slot[0] != key:
        slot[0] = key
        deepest(low, high, start, (1 << size) + folded, 2.0**size, degree, slot[1:])
    return slot[1:]


Frame = tuple[int, int, int, int, int, int, int]


@compiled
def _search(
    low: Ints,
    high: Ints,
    rows: Ints,
    stages: Ints,
    frame: Frame,
    real: Floats,
    drift: Floats,
    middle: float,
    margin: float,
    tries: int,
    state: Ints,
    sets: Ints,
) -> int:
    """Count the sets that pass, trying outward from the real coefficients; with no `tries`, only zeros."""
    degree, width = len(stages) - 1, 2.0 ** (frame[1] - frame[2])
    suspects = np.zeros(4, np.int64)
    sets[0] = 0
    if tries == 0:
        return int(_passes(low, high, rows, stages, frame, suspects, state, sets[0]))
    # How far each coefficient can move before the best correction by the lower ones leaves the corridor.
    radius, units, total = np.zeros(MAX_DEGREE + 1, np.int64), np.ones(MAX_DEGREE + 1), 1
    for k in range(1, degree + 1):
        units[k] = 2.0 ** -stages[k, RESOLUTION]
        step = 2 * units[k] * (width / 4) ** k
        radius[k] = min(int(margin / step + 1.5), tries)
        total *= 2 * radius[k] + 1
    while total > tries and radius.max() > 1:
        k = int(np.argmax(radius))
        total = total // (2 * radius[k] + 1) * (2 * (radius[k] * 2 // 3) + 1)
        radius[k] = radius[k] * 2 // 3
    wanted, fits = np.empty(MAX_DEGREE + 1), 0
    for attempt in range(total):
        chosen = sets[fits, COEFFICIENTS:]
        for k in range(MAX_DEGREE + 1):
            wanted[k] = real[k]
        place, usable = total, True
        for k in range(degree, 0, -1):
            place //= 2 * radius[k] + 1
            turn = attempt // place % (2 * radius[k] + 1)
            unit = units[k]
            ideal = (wanted[k] - drift[k, OFFSET]) / unit
            if not abs(ideal) < 2.0**52:
                return 0
            nearest = int(np.floor(ideal + 0.5))
            chosen[k] = nearest + (turn + 1) // 2 * (1 if (turn & 1 == 1) == (ideal > nearest) else -1)
            usable = usable and -stages[k, LIMIT] <= chosen[k] < stages[k, LIMIT]
            # Spread the rounding error as a Chebyshev polynomial over the segment.
            error = (chosen[k] - ideal) * unit
            if k == 3:
                wanted[2] -= error * 3 * middle
                wanted[1] += error * (3 * middle**2 - 3 * width**2 / 16)
            elif k == 2:
                wanted[1] -= error * 2 * middle
        if usable and _passes(low, high, rows, stages, frame, suspects, state, sets[fits]):
            fits += 1
            if fits == len(sets):
                break
    return fits


@compiled
def _product(rows: Ints, stages: Ints, frame: Frame, offset: int, flip: int, coefficients: Ints) -> int:
    """All of the polynomial but its constant, at stage 0's scale. `datapath.py` builds the same thing as a graph."""
    aligned, digits = frame[2], frame[3]
    t = ((((offset + flip) << digits) - flip) >> aligned) & ((1 << digits) - 1)
    total = 0
    for stage in range(len(stages) - 2, -1, -1):
        factor = (coefficients[stage + 1] << stages[stage + 1, LIFT]) + total
        total = 0
        for row in range(stages[stage, ROWS]):
            halved = rows[stage, row, HALVED]
            digit = (((t >> rows[stage, row, PLACE] & rows[stage, row, MASK]) + halved) >> halved) - rows[
                stage, row, BIAS
            ]
            part, amount = digit * factor + (digit >> 63), rows[stage, row, SHIFT]
            total = (total >> rows[stage, row, DROPPED]) + (part << amount if amount > 0 else part >> -amount)
        amount = stages[stage, PRODUCT_LIFT]
        total = total << amount if amount > 0 else total >> -amount
    return total


@compiled
def _passes(
    low: Ints, high: Ints, rows: Ints, stages: Ints, frame: Frame, suspects: Ints, state: Ints, found: Ints
) -> bool:
    """Whether some constant keeps every offset of the segment in the corridor; if so their range goes into `found`."""
    chosen = found[COEFFICIENTS:]
    start, size, _, _, folded, checked, direction = frame
    lift, fraction = stages[0, LIFT], stages[0, FRACTION]
    least, most, floor_at, ceiling_at = -_HUGE, _HUGE, 0, 0
    # The points that ruled out earlier sets come first, then scattered ones, so most sets fail at once. A long segment
    # is then checked in order, which the cache prefers.
    points = 1 << (size + folded)
    stride = int(points * 0.6180339887) | 1
    scattered = min(points, checked, _SCATTERED)
    unseen = min(np.log2(points / checked) / 5, 1.0) if points > checked and chosen[1] else 0.0
    state[_VISITS] += 8  # about what choosing a set costs
    margin = int(stages[0, NOISE] * unseen)
    for visit in range(-len(suspects), scattered + (points if scattered < points <= checked else 0)):
        point = (visit * stride - 1) & (points - 1) if visit < scattered else visit - scattered
        point = suspects[visit + len(suspects)] if visit < 0 else point
        offset, flip = start + (point >> folded), point & folded
        state[_VISITS] += 1
        product = _product(rows, stages, frame, offset, flip, chosen)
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
    if direction == 0:
        chosen[0], found[MOST] = least, most
        return True
    # Staying on the side where the next segment starts from leaves it the most room.
    for step in range(min(most - least + 1, 8)):
        chosen[0] = found[MOST] = least + step if direction > 0 else most - step
        if _is_monotone(rows, stages, frame, state, chosen):
            return True
    return False


@compiled
def _is_monotone(rows: Ints, stages: Ints, frame: Frame, state: Ints, chosen: Ints) -> bool:
    """Whether the segment carries on from the one before without turning back. Success updates the state."""
    start, size, _, _, folded, _, direction = frame
    right, left = state[_RIGHT], state[_LEFT]
    for offset in range(start, start + (1 << size)):
        for flip in range(folded + 1):
            state[_VISITS] += 1
            total = (chosen[0] << stages[0, LIFT]) + _product(rows, stages, frame, offset, flip, chosen)
            value = direction * (total >> stages[0, FRACTION])
            if value < (left if flip else right):
                return False
            right, left = (right, value) if flip else (value, left)
    state[_RIGHT], state[_LEFT] = right, left
    return True
