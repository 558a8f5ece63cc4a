"""From a table to features and a target, with a note for everything that was inferred, filled in or left out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError, require_choice, require_integer
from knotsmith.core.files import StrPath
from knotsmith.tables import DataTable, name_key, read_table
from knotsmith.training.data.encoding import MAX_CATEGORIES, Encoding
from knotsmith.training.settings import require_between

TASKS = ("auto", "regression", "classification")
MIN_ROWS = 10
MAX_SEED = 2**32 - 1
_MAX_NUMBERED_CLASSES = 20
_ROW_NAMES = ("id", "index", "row", "rowid", "rownumber", "no", "no.", "nr", "#", "unnamed:0")


@dataclass(frozen=True, eq=False)
class Dataset:
    features: pd.DataFrame  # float64 and categorical columns
    target: pd.Series
    classify: bool
    reason: str  # why this is the task
    notes: list[str]

    @property
    def task(self) -> str:
        return "classification" if self.classify else "regression"

    def split(self, test_fraction: float, seed: int) -> tuple[Ints, Ints]:
        """The rows to learn from, and the test rows."""
        require_between("test_fraction", test_fraction, 0.001, 0.5)
        generator = np.random.default_rng([require_integer("seed", seed, 0, MAX_SEED), 0])
        return hold_out(self.target, test_fraction, generator, stratify=self.classify)


def hold_out(y: pd.Series, fraction: float, generator: np.random.Generator, *, stratify: bool) -> tuple[Ints, Ints]:
    """Shuffled rows to keep and to hold out. Stratified, each class gives its share and a lone example is kept."""
    order = generator.permutation(len(y))
    count = min(max(round(fraction * len(y)), 1), len(y) - 1)
    if stratify:
        classes = pd.Series(pd.factorize(y)[0][order])
        groups = classes.groupby(classes)
        sizes = groups.transform("size").to_numpy()
        depth = np.where(sizes > 1, (groups.cumcount().to_numpy() + 0.5) / sizes, 1)
        order = order[np.argsort(depth, kind="stable")]
        return generator.permutation(order[count:]), generator.permutation(order[:count])
    return order[count:], order[:count]


def read_dataset(
    path: StrPath,
    target: str,
    *,
    task: str = "auto",
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
    decimal: str | None = None,
) -> Dataset:
    """Every column but the target and those in `ignore` becomes a feature."""
    require_choice("task", task, TASKS)
    table = read_table(path, expected=[target], verbatim=categorical, decimal=decimal)
    target = table.find(target)
    categorical, ignore = ([table.find(name) for name in names] for names in (categorical, ignore))
    y, classify, reason = _read_target(table, target, task, exact=target in categorical)
    known = y.notna().to_numpy()
    if not known.all():
        table.notes.append(f"{_cells(table, target, ~known, 'empty')}: those rows were left out.")
    if known.sum() < MIN_ROWS:
        raise InputError(f"{path} has {known.sum()} rows with a {target!r}. Training needs at least {MIN_ROWS}.")
    if y.nunique() < 2:
        raise InputError(f"Column {target!r} has one value in every row, so there is nothing to learn. Check --target.")
    columns = {}
    for name in table.names:
        if name != target and name not in ignore:
            if name not in categorical and table.is_numeric(name):
                way_out = "Correct the cell or empty it, or name the column in --categorical or --ignore."
                column = pd.Series(table.numbers(name, way_out=way_out))
            else:
                column = pd.Series(table.labels(name, exact=name in categorical))
            if _is_usable(table, name, column, asked=name in categorical):
                _note_empty(table, name, column.isna().to_numpy() & known, column.dtype == "category")
                columns[name] = column
    if not columns:
        raise InputError(f"{path} has no column to predict {target!r} from. {' '.join(table.notes)}".strip())
    features = pd.DataFrame(columns, copy=False)
    y = y[known]
    if y.dtype == np.float64 and classify and (y % 1 == 0).all() and y.abs().max() < 2**53:
        y = y.astype(np.int64)
    return Dataset(features if known.all() else features[known], y, classify, reason, table.notes)


def read_features(table: DataTable, encoding: Encoding) -> pd.DataFrame:
    """The columns that a trained model needs, matched by name. What it has never seen goes into the table's notes."""
    columns = {}
    for feature in encoding.features:
        name = table.find(feature.name)
        if feature.categories is None:
            column = pd.Series(table.numbers(name))
            width = feature.high - feature.low
            far = ((column < feature.low - width) | (column > feature.high + width)).to_numpy()
            if width and far.any():
                table.notes.append(
                    f"{_cells(table, name, far, 'outlying')}: training saw {feature.low:g} to {feature.high:g}. "
                    "Check the unit; those predictions are guesses."
                )
        else:
            column = pd.Series(table.labels(name, exact=True))
            new = (feature.codes(column) < 0) & column.notna().to_numpy()
            if new.any():
                table.notes.append(
                    f"{_cells(table, name, new, 'unknown')}: labels that the model has not learned, such as "
                    f"{column[new.argmax()]!r}, count as no category."
                )
        _note_empty(table, name, column.isna().to_numpy(), feature.categories is not None)
        columns[feature.name] = column
    return pd.DataFrame(columns, copy=False)


def _read_target(table: DataTable, name: str, task: str, *, exact: bool) -> tuple[pd.Series, bool, str]:
    if task != "regression" and (exact or not table.is_numeric(name)):
        labels = pd.Series(table.labels(name, exact=exact), name=name)
        if task == "auto" and labels.nunique() > max(len(labels) / 2, _MAX_NUMBERED_CLASSES):
            raise InputError(
                f"Column {name!r} is text that differs in most rows, such as {labels.dropna().iloc[0]!r}. "
                "The target must be numbers, or labels that repeat."
            )
        return labels, True, f"{name!r} holds {labels.nunique():,} labels"
    y = pd.Series(
        table.numbers(name, way_out="Correct the cell or empty it; for labels, use --categorical."), name=name
    )
    if task != "auto":
        return y, task == "classification", "as asked"
    values = y.dropna().unique()
    if len(values) <= min(_MAX_NUMBERED_CLASSES, y.count() / 5) and (values % 1 == 0).all():
        return y, True, f"{name!r} holds only {len(values)} whole numbers; --task regression overrides this"
    return y, False, f"{name!r} holds {len(values):,} different numbers"


def _is_usable(table: DataTable, name: str, column: pd.Series, *, asked: bool) -> bool:
    if not column.count():
        table.notes.append(f"Column {name!r} is empty, and was left out.")
        return False
    if column.dtype != "category":
        if "date" in name.casefold() and column.dropna().between(20_000, 80_000).all():
            table.notes.append(f"Column {name!r} looks like a spreadsheet's day numbers, and is used as a number.")
        # In a table sorted by its target, the row number gives the answer away, and new rows will not have it.
        counter = name_key(name) in _ROW_NAMES and (np.diff(column.to_numpy()) == 1).all()
        if counter:
            table.notes.append(f"Column {name!r} only numbers the rows, and was left out. To use it, rename it.")
        return not counter
    distinct = column.nunique()
    if distinct == 1 and not column.hasnans:
        table.notes.append(f"Column {name!r} has one label in every row, and was left out.")
        return False
    if distinct > max(column.count() / 2, MIN_ROWS) and not asked:
        table.notes.append(
            f"Column {name!r} is text that differs in most rows, such as {column.dropna().iloc[0][:40]!r}, and was "
            "left out. To use it, turn it into numbers or name it in --categorical."
        )
        return False
    kept = f", of which the {MAX_CATEGORIES} commonest are used" if distinct > MAX_CATEGORIES else ""
    table.notes.append(f"Column {name!r} is categorical, with {distinct:,} labels{kept}.")
    return True


def _note_empty(table: DataTable, name: str, empty: np.ndarray, categorical: bool) -> None:
    if empty.any():
        treatment = "counted as no category" if categorical else "filled with the mean of the training rows"
        table.notes.append(f"{_cells(table, name, empty, 'empty')}: {treatment}.")


def _cells(table: DataTable, name: str, marked: np.ndarray, kind: str) -> str:
    count, row = marked.sum(), table.rows[marked.argmax()]
    cells = f"1 {kind} cell, in row {row}" if count == 1 else f"{count:,} {kind} cells, the first in row {row}"
    return f"Column {name!r} has {cells}"
