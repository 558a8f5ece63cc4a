"""Columns that only number the rows. In a table sorted by its target they give the answer away; new rows will not."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Floats
from knotsmith.tables import name_key, place_of
from knotsmith.training.data.split import count_copies, row_hashes

_COUNTER = re.compile(
    r"(row|line|sample|record|serial|case|obs|seq|s\.?|sl\.?|sr\.?)?(id|index|idx|no\.?|nr\.?|num|number|#)"
    r"|row|rownames|obs|unnamed:\d+(\.\d+)?"
)
_ID_WORD = re.compile(r"(?<![A-Za-z])(id|Id|ID)(?![a-z])|(?<=[a-z])(Id|ID)$")
_STRAY = 0.05  # the share of a counter's numbers that may be missing, and of the rows that may be copies unnoticed
_SMOOTH = 0.4  # the change from one slope to the next, over the slope itself; sorted random numbers give about 1


def find_counters(features: pd.DataFrame, y: pd.Series, *, classify: bool, meant: Collection[str]) -> list[str]:
    """The columns of numbers that identify their rows and nothing more, apart from those that are `meant`."""
    counters, unexplained = list[str](), list[str]()
    for name, column in features.items():
        if name in meant or column.dtype == "category":
            continue
        filled = column.notna().to_numpy()
        values = column.to_numpy()[filled]
        if filled.mean() < 1 - _STRAY or (values != np.round(values)).any():
            continue
        if _COUNTER.fullmatch(name_key(name)) or _ID_WORD.search(name):
            if _are_distinct(values):
                counters.append(name)
        # A lone column that counts is what the target depends on, such as the code of a converter that was calibrated.
        elif features.shape[1] > 1 and _counts(values):
            order = np.argsort(values)
            is_counter = _is_counter(name, values[order], y[filled].iloc[order], classify)
            (counters if is_counter else unexplained).append(name)
    if unexplained and _holds_copies(features.drop(columns=counters + unexplained), y):
        return counters + unexplained
    return counters


def _counts(values: Floats) -> bool:
    """Whether they rise or fall down the table, or are a run of numbers that has been shuffled."""
    steps = np.diff(values)
    if (steps > 0).all() or (steps < 0).all():
        return True
    return len(values) - 1 <= float(np.ptp(values)) < (1 + _STRAY) * len(values) and _are_distinct(values)


def _are_distinct(values: Floats) -> bool:
    return len(pd.unique(values)) == len(values)


def _is_counter(name: str, values: Floats, y: pd.Series, classify: bool) -> bool:
    """For a column that counts, under a name that does not say so. The rows are in its order."""
    if not classify and _is_smooth(values, y.to_numpy()):
        return False
    return _is_sorted(y, classify) or (place_of(name) is not None and bool((np.diff(values) == 1).all()))


def _is_smooth(x: Floats, y: Floats) -> bool:
    """A sweep gives a curve, whereas sorting a table by its target leaves uneven steps."""
    slopes = np.diff(y) / np.diff(x)
    return bool(np.median(np.abs(np.diff(slopes))) < _SMOOTH * np.median(np.abs(slopes)))


def _is_sorted(y: pd.Series, classify: bool) -> bool:
    if classify:
        # Two or three sorted files that were joined end to end give the answer away as well.
        blocks = np.count_nonzero(np.diff(pd.factorize(y)[0])) + 1
        return bool(blocks <= min(3 * y.nunique(), max(len(y) / 5, y.nunique())))
    return bool(y.is_monotonic_increasing or y.is_monotonic_decreasing)


def _holds_copies(others: pd.DataFrame, y: pd.Series) -> bool:
    """Whether many rows differ only in their number, which would let copies fall on both sides of a split."""
    if others.empty or count_copies(others, y) < _STRAY * len(y):
        return False
    return bool((y.groupby(row_hashes(others)).nunique() == 1).all())
