"""Test vectors for a wide unit. Evenly drawn codes would nearly all fall in its tails."""

from collections.abc import Sequence

import numpy as np

from knotsmith.core.arrays import Ints
from knotsmith.core.format import Format

_DRAWS = 1 << 13


def telling_codes(input: Format, boundaries: Sequence[int], plotted: Sequence[float]) -> Ints:
    """(rows, 1): both sides of each boundary, and seeded draws from every octave and from the plotted range."""
    random, centre = np.random.default_rng(0), round(input.zero_point)
    low, high = input.encode([min(plotted), max(plotted)])
    distances = np.r_[2.0 ** np.arange(input.bits + 1), 2 ** random.uniform(0, input.bits, _DRAWS)].astype(np.int64)
    edges = np.r_[input.min_code, input.max_code, centre, np.array(boundaries, np.int64)[:_DRAWS]]
    codes = [edges, edges - 1, centre + distances, centre - distances, random.integers(low, high + 1, 2 * _DRAWS)]
    return random.permutation(np.unique(np.clip(np.concatenate(codes), input.min_code, input.max_code)))[:, None]
