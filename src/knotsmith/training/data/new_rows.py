"""Reading a table for columns that are already known: rows to predict, or to test on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.core.wording import listed
from knotsmith.tables import DataTable, place_of, read_table, spelling_key
from knotsmith.training.data.dataset import Dataset, describe_cells, note_empty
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
    if spelling.no_header and _has_names(encoding):
        places = _in_order(encoding)
        names, labels = list(places.values()), [places[name] for name in labels]
    return read_table(path, expected=[*names, *also], verbatim=[*labels, *verbatim], every_row=True, spelling=spelling)


def read_features(table: DataTable, encoding: Encoding, target: str) -> pd.DataFrame:
    """The columns that a trained model needs, matched by name. What it has never seen goes into the table's notes."""
    if not table.has_header and _has_names(encoding):
        renamed = _placed_as_in_training(table, encoding)
    else:
        renamed = _numbered_without_gaps(table, encoding, target)
    columns = {}
    for feature in encoding.features:
        name = table.find(renamed.get(feature.name, feature.name))
        if feature.categories is None:
            column = pd.Series(table.numbers(name))
        else:
            column = pd.Series(table.labels(name, exact=True))
        if (unseen := feature.unseen(column)).any():
            kind = "outlying" if feature.categories is None else "unknown"
            table.notes.append(
                f"{describe_cells(table, name, unseen, kind)}: {feature.caution(column[unseen.argmax()])}"
            )
        note_empty(table, name, column.isna().to_numpy(), feature.categories is not None)
        columns[feature.name] = column
    return pd.DataFrame(columns, copy=False)


def _has_names(encoding: Encoding) -> bool:
    """Whether the table that the model was trained on had a header."""
    return any(place_of(feature.name) is None for feature in encoding.features)


def _in_order(encoding: Encoding) -> dict[str, str]:
    return {feature.name: f"column {number}" for number, feature in enumerate(encoding.features, 1)}


def _placed_as_in_training(table: DataTable, encoding: Encoding) -> dict[str, str]:
    """Nothing in a file without names shows that its columns are in the model's order, so the user must say so."""
    places = _in_order(encoding)
    needed = listed([repr(name) for name in places], 20)
    if not table.origin.spelling.no_header:
        raise InputError(
            f"{table.source} has no row of names, and the model needs the columns {needed}. Add their names as the "
            "top row, or give --no-header if the file holds just these, in this order."
        )
    last_filled = max(number for number, name in enumerate(table.names, 1) if not table.is_empty(name))
    if not last_filled <= len(places) <= len(table.names):
        raise InputError(
            f"{table.source} has {last_filled:,} columns, and the model takes {len(places):,}: {needed}. Keep just "
            "these, in this order, or add a row of names and leave out --no-header."
        )
    table.notes.append(f"The columns were taken to be, in order: {needed}.")
    return places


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
    table = read_new_rows(path, encoding, also=[target], verbatim=[target] if labelled else [], spelling=spelling)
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
        table.notes.append(f"{describe_cells(table, name, ~filled, 'empty')}: those rows were left out.")
    if like.classify and (new := filled & ~y.isin(like.target.unique()).to_numpy()).any():
        table.notes.append(
            f"{describe_cells(table, name, new, 'unknown')}: classes that training lacks count as misses."
        )
    if shared := np.isin(row_hashes(features), row_hashes(like.features)).sum():
        table.notes.append(f"{shared:,} of its {len(y):,} rows are also training rows, which may flatter the score.")
    like.notes.extend(f"In {path}: {note}" for note in table.notes)
    return replace(like, features=features[filled], target=y[filled].rename(target))
