"""Writing a table that is safe to open in a spreadsheet."""

import re

import numpy as np
import pandas as pd

_FORMULA = re.compile(r"\s*[-+=@\uff0b\uff0d\uff1d\uff20]\s*\S")
_SIGNED_NUMBER = re.compile(r"[-+][\d.,]+([eE][-+]?\d+)?%?")


def to_csv(frame: pd.DataFrame) -> str:
    """CSV in which no name or cell is a formula: one that would be gets a leading apostrophe, and so stays text."""
    columns = [column if column.dtype.kind in "iufb" else _text_column(column) for _, column in frame.items()]
    header = [_as_text(name) for name in frame.columns]
    return pd.concat(columns, axis=1).to_csv(index=False, header=header, lineterminator="\n")


def _text_column(column: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(column)
    return pd.Series(np.array([*map(_as_text, distinct), None], dtype=object)[codes], column.index, dtype=object)


def _as_text(cell: object) -> str:
    text = str(cell)
    return f"'{text}" if _FORMULA.match(text) and not _SIGNED_NUMBER.fullmatch(text) else text
