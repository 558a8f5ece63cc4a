"""From a table to features and a target, with a note for everything that was inferred, filled in or left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError, require_choice, require_integer
from knotsmith.core.files import StrPath
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.tables import DataTable, read_table
from knotsmith.training.data.counters import find_counters
from knotsmith.training.data.encoding import MAX_CATEGORIES
from knotsmith.training.data.split import count_copies, hold_out
from knotsmith.training.settings import require_between

TASKS = ("auto", "regression", "classification")
MIN_ROWS = 10
MAX_SEED = 2**32 - 1
_MAX_NUMBERED_CLASSES = 20


@dataclass(frozen=True, eq=False)
class Dataset:
    features: pd.DataFrame  # float64 and categorical columns
    target: pd.Series
    classify: bool
    reason: str  # why this is the task
    notes: list[str]
    dates: frozenset[str] = frozenset()  # the features whose numbers count days

    @property
    def task(self) -> str:
        return "classification" if self.classify else "regression"

    @property
    def task_sentence(self) -> str:
        return f"Task: {self.task} ({self.reason})."

    def split(self, test_fraction: float, seed: int) -> tuple[Ints, Ints]:
        """The rows to learn from and the test rows, both shuffled."""
        require_between("test_fraction", test_fraction, 0, 0.5)
        generator = np.random.default_rng([require_integer("seed", seed, 0, MAX_SEED), 0])
        if not test_fraction:
            return generator.permutation(len(self.target)), np.empty(0, dtype=np.int64)
        return hold_out(self.features, self.target, test_fraction, generator, stratify=self.classify)

    def take(self, rows: Ints) -> "Dataset":
        return replace(self, features=self.features.iloc[rows], target=self.target.iloc[rows])


def read_dataset(
    path: StrPath,
    target: str,
    *,
    task: str = "auto",
    categorical: Sequence[str] = (),
    numeric: Sequence[str] = (),
    ignore: Sequence[str] = (),
    spelling: Spelling = UNSTATED,
) -> Dataset:
    """Every column but the target and those in `ignore` becomes a feature. A column's number can stand for its name."""
    require_choice("task", task, TASKS)
    table = read_table(path, expected=[target], verbatim=categorical, numbered=True, spelling=spelling)
    target = table.find(target)
    as_labels, as_numbers, ignored = (set(map(table.find, names)) for names in (categorical, numeric, ignore))
    if both := sorted(as_labels & as_numbers):
        raise InputError(f"Column {both[0]!r} is named in both --categorical and --numeric. Choose one.")
    task = "regression" if task == "auto" and target in as_numbers else task
    y, classify, reason = _read_target(table, target, task, exact=target in as_labels)
    known = y.notna().to_numpy()
    if not known.all():
        table.notes.append(f"{describe_cells(table, target, ~known, 'empty')}: those rows were left out.")
    if known.sum() < MIN_ROWS:
        raise InputError(f"{path} has {known.sum()} rows with a {target!r}. Training needs at least {MIN_ROWS}.")
    if y.nunique() < 2:
        raise InputError(f"Column {target!r} has one value in every row, so there is nothing to learn. Check --target.")
    y = y[known]
    if y.dtype == np.float64 and classify and (y % 1 == 0).all() and y.abs().max() < 2**53:
        y = y.astype(np.int64)

    columns = {}
    for name in table.names:
        if name != target and name not in ignored:
            if name in as_numbers or (name not in as_labels and table.is_numeric(name)):
                way_out = "Correct the cell or empty it, or name the column in --categorical or --ignore."
                column = pd.Series(table.numbers(name, way_out=way_out))
            else:
                column = pd.Series(table.labels(name, exact=name in as_labels))
            if _is_usable(table, name, column, asked=name in as_labels):
                note_empty(table, name, column.isna().to_numpy() & known, column.dtype == "category")
                columns[name] = column
    dates = frozenset(name for name in columns if name not in as_labels and table.is_dates(name))
    features = pd.DataFrame(columns, index=pd.RangeIndex(len(known)), copy=False)
    features = features if known.all() else features[known]
    for name in find_counters(features, y, classify=classify, meant=as_numbers | dates):
        table.notes.append(f"Column {name!r} only numbers the rows, and was left out. To use it, give --numeric.")
        del features[name]
    if features.empty:
        raise InputError(f"{path} has no column to predict {target!r} from. {' '.join(table.notes)}".strip())
    if copies := count_copies(features, y):
        table.notes.append(f"Rows that repeat another stay with it when rows are held out: {copies:,}.")
    return Dataset(features, y, classify, reason, table.notes, dates)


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
        return True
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


def note_empty(table: DataTable, name: str, empty: np.ndarray, categorical: bool) -> None:
    if empty.any():
        treatment = "counted as no category" if categorical else "filled with the mean of the training rows"
        table.notes.append(f"{describe_cells(table, name, empty, 'empty')}: {treatment}.")


def describe_cells(table: DataTable, name: str, marked: np.ndarray, kind: str) -> str:
    """The opening of a note: the column, how many of its cells are of this kind, and where the first is."""
    count, row = marked.sum(), table.rows[marked.argmax()]
    cells = f"1 {kind} cell, in row {row}" if count == 1 else f"{count:,} {kind} cells, the first in row {row}"
    return f"Column {name!r} has {cells}"
