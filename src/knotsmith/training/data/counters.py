"""Columns that only number the rows. In a table sorted by its target they give the answer away; new rows will not."""

import re

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Floats
from knotsmith.tables import name_key, place_of

_COUNTER = re.compile(
    r"(row|line|sample|record|serial|case|obs|seq|s\.?|sl\.?|sr\.?)?(id|index|idx|no\.?|nr\.?|num|number|#)"
    r"|row|rownames|obs|unnamed:\d+(\.\d+)?"
)
_ID_WORD = re.compile(r"(?<![A-Za-z])(id|Id|ID)(?![a-z])|(?<=[a-z])(Id|ID)$")


def is_counter(name: str, values: Floats, y: pd.Series, *, classify: bool, alone: bool) -> bool:
    """Whether a column of numbers identifies its rows and nothing more. `alone`: there is no other column to use."""
    if (values != np.round(values)).any():  # also if one is missing
        return False
    if _COUNTER.fullmatch(name_key(name)) or _ID_WORD.search(name):
        return len(pd.unique(values)) == len(values)
    # A lone column that counts is what the target depends on, such as the code of a converter that was calibrated.
    steps = np.diff(values)
    if alone or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return _is_sorted(y, classify) or (place_of(name) is not None and bool((steps == 1).all()))


def _is_sorted(y: pd.Series, classify: bool) -> bool:
    if classify:
        # Two or three sorted files that were joined end to end give the answer away as well.
        blocks = np.count_nonzero(np.diff(pd.factorize(y)[0])) + 1
        return bool(blocks <= min(3 * y.nunique(), max(len(y) / 5, y.nunique())))
    return bool(y.is_monotonic_increasing or y.is_monotonic_decreasing)
