"""Reading a table for columns that are already known: rows to predict, or to test on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.tables import DataTable, place_of, read_table, spelling_key
from knotsmith.training.data.dataset import Dataset, count_cells, note_empty
from knotsmith.training.data.encoding import Encoding
from knotsmith.training.data.split import row_hashes

TEST_FRACTION = 0.2


def learning_and_test(
    dataset: Dataset, fraction: float | None, path: StrPath | None, *, seed: int, spelling: Spelling = UNSTATED
) -> tuple[Dataset, Dataset]:
    """The rows to learn from and the test rows: those of the file `path`, or else a `fraction` of the dataset's."""
    if path is None:
        learning, test = dataset.split(TEST_FRACTION if fraction is None else fraction, seed)
        return dataset.take(learning), dataset.take(test)
    if fraction:
        raise InputError("--test takes the test rows from a file, and --test-fraction from the data. Give one of them.")
    return dataset.take(dataset.split(0, seed)[0]), _read_test_rows(path, dataset, spelling)


def read_new_rows(
    path: StrPath, encoding: Encoding, *, also: Sequence[str] = (), verbatim: Sequence[str] = (), spelling: Spelling
) -> DataTable:
    """A table that holds the model's columns and those in `also`, with none of its rows dropped on a guess."""
    names = [feature.name for feature in encoding.features]
    labels = [feature.name for feature in encoding.features if feature.categories is not None]
    return read_table(path, expected=[*names, *also], verbatim=[*labels, *verbatim], every_row=True, spelling=spelling)


def read_features(table: DataTable, encoding: Encoding, target: str) -> pd.DataFrame:
    """The columns that a trained model needs, matched by name. What it has never seen goes into the table's notes."""
    columns, renamed = {}, _numbered_without_gaps(table, encoding, target)
    for feature in encoding.features:
        name = table.find(renamed.get(feature.name, feature.name))
        if feature.categories is None:
            column = pd.Series(table.numbers(name))
        else:
            column = pd.Series(table.labels(name, exact=True))
        if (unseen := feature.unseen(column)).any():
            kind = "outlying" if feature.categories is None else "unknown"
            table.notes.append(f"{count_cells(table, name, unseen, kind)}: {feature.caution(column[unseen.argmax()])}")
        note_empty(table, name, column.isna().to_numpy(), feature.categories is not None)
        columns[feature.name] = column
    return pd.DataFrame(columns, copy=False)


def _numbered_without_gaps(table: DataTable, encoding: Encoding, target: str) -> dict[str, str]:
    """Version 0.1.0 left empty columns out when it numbered those of a table without a header.

    For its runs, empty columns are skipped likewise if they make the table wider than the one that it trained on.
    """
    places = [place_of(name) for name in (target, *(feature.name for feature in encoding.features))]
    if encoding.numbered_by_place or table.has_header or None in places:
        return {}
    filled = [name for name in table.names if not table.is_empty(name)]
    if table.names.index(filled[-1]) <= max(place or 0 for place in places):
        return {}
    return {f"column {n}": name for n, name in enumerate(filled, 1)}


def _read_test_rows(path: StrPath, like: Dataset, spelling: Spelling) -> Dataset:
    """Its notes go to `like`."""
    encoding, target = Encoding.learn(like.features, np.arange(len(like.target))), str(like.target.name)
    labelled = like.target.dtype == "category"
    table = read_new_rows(path, encoding, also=[target], verbatim=[target] * labelled, spelling=spelling)
    name, features = table.find(target), read_features(table, encoding, target)
    if labelled:
        known = like.target.cat.categories
        spelt = {spelling_key(label): label for label in known} | {label: label for label in known}
        labels = pd.Series(table.labels(name, exact=True)).astype(object)
        y = labels.map(lambda label: spelt.get(label, spelt.get(spelling_key(label), label)), na_action="ignore")
    else:
        y = pd.Series(table.numbers(name))
    filled = y.notna().to_numpy()
    if not filled.any():
        raise InputError(f"{path} has no value of {target!r}, so it cannot be scored. To apply a model, use predict.")
    if not filled.all():
        table.notes.append(f"{count_cells(table, name, ~filled, 'empty')}: those rows were left out.")
    if like.classify and (new := filled & ~y.isin(like.target.unique()).to_numpy()).any():
        table.notes.append(f"{count_cells(table, name, new, 'unknown')}: classes that training lacks count as misses.")
    if shared := np.isin(row_hashes(features), row_hashes(like.features)).sum():
        table.notes.append(f"{shared:,} of its {len(y):,} rows are also training rows, which may flatter the score.")
    like.notes.extend(f"In {path}: {note}" for note in table.notes)
    return replace(like, features=features[filled], target=y[filled].rename(target))
