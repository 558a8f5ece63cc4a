"""Where a faithful output is not good enough: zero must stay zero, and a tail that has settled must be exact.

An error of one code is harmless once, but a sum over thousands of masked logits or dead neurons collects all of them.
"""

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.reference import Reference

SETTLED = 1 / 8  # ULP


def pin_settled(corridor: Corridor, reference: Reference) -> Corridor:
    """Narrow the corridor, in place, to one code where the value is nearly 0 or has settled.

    That code is the nearest one, so the corridor holds it, unless repeated samples have moved the corridor aside.
    """
    zero, cared = reference.output.zero_point, reference.cared
    first = int(np.argmax(cared))
    rows = slice(first, first + int(cared.sum()))
    values, low, high = reference.clipped(rows), corridor.low[rows], corridor.high[rows]
    if isinstance(zero, int):
        vanishing = (zero - SETTLED < values) & (values < zero + SETTLED)
        low[vanishing] = high[vanishing] = np.clip(zero, low[vanishing], high[vanishing])
    for inward in (slice(None), slice(None, None, -1)):
        code = round(float(values[inward][0]))
        moved = (values[inward] < code - SETTLED) | (values[inward] > code + SETTLED)
        run = slice(int(np.argmax(moved)) if moved.any() else None)
        low[inward][run] = high[inward][run] = np.clip(code, low[inward][run], high[inward][run])
    return corridor
