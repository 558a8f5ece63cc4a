"""The maxima and minima of a function that is a cubic in each cell of a grid, in closed form."""

from collections.abc import Callable

import numpy as np

from knotsmith.core.arrays import Floats

# Four points inside a cell, as shares of its width, and the matrix from a cubic's values there to its coefficients.
_SHARES = np.array([1, 5, 11, 15]) / 16
_TO_COEFFICIENTS = np.linalg.inv(np.vander(_SHARES, increasing=True)).T
_BLOCK = 1 << 14  # cells at a time


def turning_points(function: Callable[[Floats], Floats], edges: Floats) -> Floats:
    """The places strictly inside a cell where the slope is 0. The function may jump at the edges."""
    found = [np.empty(0)]
    for start in range(0, len(edges) - 1, _BLOCK):
        block = edges[start : start + _BLOCK + 1]
        left, width = block[:-1, None], np.diff(block)[:, None]
        values = function(left + width * _SHARES)
        with np.errstate(all="ignore"):
            values = values - values[:, :1]
            _, c1, c2, c3 = (values / np.abs(values).max(axis=1, keepdims=True) @ _TO_COEFFICIENTS).T
            # The roots of c1 + 2 c2 t + 3 c3 t^2, in the form that does not cancel when c3 is nearly 0.
            q = -(c2 + np.copysign(np.sqrt(c2 * c2 - 3 * c3 * c1), c2))
            shares = np.c_[q / (3 * c3), c1 / q]
            found.append((left + width * shares)[(shares > 0) & (shares < 1)])
    return np.concatenate(found)
