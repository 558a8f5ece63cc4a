"""Holding rows out at random, so that what is held out is new to the model."""

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Floats, Ints

_BEYOND_CHANCE = 10  # A row that comes this many times more often than chance would give it has been copied.


def hold_out(
    features: pd.DataFrame, y: pd.Series, fraction: float, generator: np.random.Generator, *, stratify: bool
) -> tuple[Ints, Ints]:
    """The shuffled rows to keep, and those to hold out. Copies of a row stay on one side.

    Stratified, each class gives its share, and a class with one example is kept.
    """
    groups, classes = copy_groups(features, y), pd.factorize(y)[0]
    # With one example of every class, nothing can be held out whole without losing a class.
    if groups.max() < (classes.max() + 1 if stratify else 1):
        groups = np.arange(len(y))
    sizes = np.bincount(groups)
    order = generator.permutation(len(sizes))
    spare = len(sizes) - 1
    if stratify:
        depth = _depth_in_class(classes[np.unique(groups, return_index=True)[1]][order])
        order = order[np.argsort(depth, kind="stable")]
        spare = min(spare, max((depth < 1).sum(), 1))
    # Whole groups are taken until their rows come nearest to the share that was asked for.
    totals = np.cumsum(sizes[order[:spare]])
    held = totals[np.abs(totals - round(fraction * len(y))).argmin()]
    rows = np.argsort(np.argsort(order)[groups], kind="stable") if len(sizes) < len(y) else order
    if stratify or len(sizes) < len(y):
        return generator.permutation(rows[held:]), generator.permutation(rows[:held])
    return rows[held:], rows[:held]


def copy_groups(features: pd.DataFrame, y: pd.Series) -> Ints:
    """A number for each row, from 0 up, which copies of a row share.

    Rows can also be equal by chance, as they must be in a long table of a few yes-or-no columns. New rows will then
    repeat them too, and holding out all of them would hide a common case from training. Those are not copies.
    """
    equal = pd.factorize(row_hashes(features))[0]
    if equal.max() == len(y) - 1:
        return equal
    chance = sum((_log_share(column) for _, column in features.items()), np.zeros(len(y)))
    with_target = pd.factorize(equal * len(y) + pd.factorize(y)[0])[0]
    copied = _is_copied(equal, chance) | _is_copied(with_target, chance + _log_share(y))
    return pd.factorize(np.where(np.isin(equal, equal[copied]), equal, len(y) + np.arange(len(y))))[0]


def count_copies(features: pd.DataFrame, y: pd.Series) -> int:
    """The rows that repeat an earlier one."""
    return len(y) - int(copy_groups(features, y).max() + 1)


def row_hashes(features: pd.DataFrame) -> np.ndarray:
    return pd.util.hash_pandas_object(features, index=False).to_numpy()


def _log_share(column: pd.Series) -> Floats:
    """For each row, the logarithm of the share of all rows that have its value."""
    codes = pd.factorize(column, use_na_sentinel=False)[0]
    return np.log(np.bincount(codes) / len(codes))[codes]


def _is_copied(groups: Ints, log_chance: Floats) -> np.ndarray:
    """`log_chance` is each row's probability if the columns were drawn independently."""
    sizes = np.bincount(groups)[groups]
    return (sizes > 1) & (sizes > _BEYOND_CHANCE * len(groups) * np.exp(log_chance))


def _depth_in_class(classes: Ints) -> Floats:
    """How far through its class each item is, from 0 to 1. Sorting by this interleaves the classes by their shares."""
    members = pd.Series(classes).groupby(classes)
    sizes = members.transform("size").to_numpy()
    return np.where(sizes > 1, (members.cumcount().to_numpy() + 0.5) / sizes, 1)
