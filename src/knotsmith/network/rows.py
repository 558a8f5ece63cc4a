"""Users' rows as arrays: from arrays, tensors and data frames, whose columns are matched by name."""

from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np

from knotsmith.core.arrays import Bools, Floats, as_array
from knotsmith.core.errors import InputError
from knotsmith.network.floating import numbered


def as_numbers(what: str, values: Any) -> Floats:
    """From an array, a data frame, a list or a tensor on any device."""
    try:
        plain = as_array(values)
        if plain.dtype.kind not in "iubfO":
            raise TypeError(f"they are of type {plain.dtype}")
        return plain.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read {what} as numbers ({error}). Give an array or a tensor.") from error


def as_finite(what: str, values: Any) -> Floats:
    array = as_numbers(what, values)
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"Row {row} of {what} has a NaN or an infinity. Remove or fill it.")
    return array


def as_rows(what: str, values: Any, width: int, least: int = 1) -> Floats:
    """(rows, width), with each row flattened."""
    rows = as_finite(what, values)
    if rows.ndim < 2 or len(rows) < least or rows.size != len(rows) * width:
        raise InputError(f"The shape of {what} is {rows.shape}. Give (rows, {width}), with at least {least} rows.")
    return rows.reshape(len(rows), width)


def labels_of(values: Any) -> list[Any] | None:
    """A frame's columns, a lone row's index or a dictionary's keys. Mere positions, such as 0, 1, 2, give None."""
    if hasattr(values, "keys"):
        labels = list(values.keys())
    elif hasattr(values, "columns"):
        labels = list(getattr(values, "column_names", values.columns))  # Polars and Arrow
    else:
        return None
    return None if labels == list(range(len(labels))) and not isinstance(values, Mapping) else labels


def by_name(what: str, values: Any, names: Sequence[str]) -> Any:
    """Labelled values as an array in the order of `names`, and anything else as it is.

    The input `kind=flat` may come from a column `kind` of categories. Other columns are ignored.
    """
    labels = labels_of(values)
    if labels is None:
        return values
    known = {str(label): label for label in labels}
    if tuple(names) == numbered("x", len(names)) and not known.keys() >= {*names} and len(labels) == len(names):
        names = [str(label) for label in labels]  # The model has no names of its own to go by.
    if len(known) < len(labels):
        raise InputError(f"Two columns of {what} have the same name. Rename or drop one.")
    inputs = frozenset(names)
    return np.stack(np.broadcast_arrays(*(_column(what, values, known, name, inputs) for name in names)), axis=-1)


def _column(what: str, values: Any, known: Mapping[str, Any], name: str, names: Set[str]) -> Floats:
    if name in known:
        return as_numbers(f"column {name!r} of {what}", _in_days(values[known[name]]))
    for place in (place for place, character in enumerate(name) if character == "="):
        if name[:place] in known:
            cells = np.asarray(values[known[name[:place]]], dtype=object)
            return _has_label(cells, name, place, names).astype(np.float64)
    raise InputError(f"There is no column {name!r} in {what}. Add it, or give a plain array in the inputs' order.")


def _in_days(cells: Any) -> Any:
    """Dates as the numbers of days that training made of them, and anything else as it is."""
    plain = as_array(cells)
    if plain.dtype.kind not in "mMOU" or plain.ndim > 1:
        return cells
    import pandas as pd

    from knotsmith.tables import frame_days

    days = frame_days(pd.Series(np.atleast_1d(plain)).infer_objects())
    return cells if days is None else days.reshape(plain.shape)


def _has_label(cells: np.ndarray, name: str, place: int, names: Set[str]) -> Bools:
    """For the input `kind=flat`. As in `predict`, `Flat` counts too, unless it has an input of its own."""
    from knotsmith.tables import spelling_key

    prefix, label = name[: place + 1], name[place + 1 :]
    texts, places = np.unique(cells.astype(str), return_inverse=True)
    matches = [
        text == label or (prefix + text not in names and spelling_key(text) == spelling_key(label))
        for text in texts.tolist()
    ]
    return np.array(matches, dtype=bool)[places].reshape(cells.shape)
