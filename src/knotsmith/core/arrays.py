"""Names for the array types in signatures, and users' values as an array."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]


def as_array(values: Any) -> NDArray[Any]:
    """As `np.asarray`, which by itself refuses a tensor that is on a GPU, needs a gradient or holds bfloat16."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    return np.asarray(values)
