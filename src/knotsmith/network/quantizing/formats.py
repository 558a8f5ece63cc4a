"""A format for a range of real values."""

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.format import Format

_LEAST_SPREAD = 1e-12  # relative; under this a value counts as constant
_FINEST_STEP = 2.0**-48  # relative, so that a float still tells neighbouring codes apart


def is_constant(low: float, high: float) -> bool:
    return high - low <= max(_LEAST_SPREAD * max(abs(low), abs(high)), 1e-70)


def widths_for(spans: Floats | float, steps: Floats, limit: int) -> Ints:
    """The numbers of bits that come nearest to covering the spans in these steps."""
    return np.nan_to_num(np.log2(spans / steps + 1)).round().clip(1, limit).astype(np.int64)


def constant_format(value: float) -> Format:
    """Its code 0 stands for the value."""
    return Format(1, False, abs(value), -int(np.sign(value))) if abs(value) > 1e-70 else Format(1, False)


def end_to_end(low: float, high: float, bits: int) -> Format:
    """Unsigned codes, of which the first stands for `low` and the last for `high`."""
    if is_constant(low, high):
        return constant_format(low)
    scale = max((high - low) / ((1 << bits) - 1), _FINEST_STEP * max(-low, high))
    return Format(bits, False, scale, -low / scale)


def spanning(low: float, high: float, bits: int) -> Format:
    """Unsigned codes with a whole zero point, so that 0 is exact, in which neither `low` nor `high` saturates."""
    if is_constant(low, high):
        # Its step is fine, so that any other value saturates, and is reported.
        form = constant_format(low)
        return Format(1, False, form.scale / 2**12, form.zero_point * 2**12)
    form, top = end_to_end(low, high, bits), (1 << bits) - 1
    if low == 0:
        return form
    # Rounding the zero point moves both ends by up to half a step, and the quarter keeps them clear of a tie.
    scale = form.scale * top / (top - 0.25)
    return Format(bits, False, scale, round(top / 2 - (low + high) / 2 / scale))


def whole_numbers(step: float, centre: float) -> Format:
    """For a sum that is never clipped. Only the scale and the zero point count: its range sets its width."""
    step = max(step, _FINEST_STEP * abs(centre))
    return Format(1, True, step, -round(centre / step))


def lattice(values: Floats, low: float, high: float, bits: int) -> Format | None:
    """For values in even steps, such as counts, pixels or flags: a code for each step, if `bits` bits suffice."""
    seen, counts = np.unique(values, return_counts=True)
    # Values seen only once would suggest that there are others between them, yet to be seen.
    if len(seen) > 1 << bits or np.count_nonzero(counts == 1) > len(values) / 50 or is_constant(low, high):
        return None
    levels = np.r_[seen, low, high]
    if np.abs(levels - np.rint(levels)).max() < 1e-3 * min(high - low, 1):
        levels, step = np.rint(levels), 1.0  # whole numbers, of which calibration may have missed some
    elif len(seen) > 1 and counts[[0, -1]].max() > 1 and (len(seen) > 2 or counts.min() > 1):
        step = (high - low) / np.rint((high - low) / np.diff(seen).min())
    else:
        return None
    places = (levels - levels.min()) / step
    if np.abs(places - np.rint(places)).max() > 1e-3:
        return None
    width = round(places.max()).bit_length()
    return Format(width, False, step, round(-levels.min() / step, 4)) if width <= bits else None
