"""A saved run applied to a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath
from knotsmith.tables import read_table
from knotsmith.training.data.dataset import read_features
from knotsmith.training.data.encoding import probabilities
from knotsmith.training.run import Run


@dataclass(frozen=True, eq=False)
class Predictions:
    predictions: pd.Series
    kept: pd.DataFrame
    probabilities: pd.DataFrame  # a column for each class, if asked for
    notes: list[str]

    def to_csv(self) -> str:
        predictions = self.predictions
        if predictions.name in self.kept:
            predictions = predictions.rename(f"predicted {predictions.name}")
        frame = pd.concat([self.kept, predictions, self.probabilities.add_prefix("probability of ")], axis=1)
        return frame.to_csv(index=False, float_format="%.12g", lineterminator="\n")

    def to_fields(self) -> dict[str, Any]:
        fields = {"target": self.predictions.name, "predictions": self.predictions.tolist(), "notes": self.notes}
        if not self.kept.empty:
            fields["kept"] = self.kept.astype(object).where(self.kept.notna(), None).to_dict("list")
        if not self.probabilities.empty:
            fields |= {"classes": list(self.probabilities), "probabilities": self.probabilities.to_numpy().tolist()}
        return fields


def predict_table(
    run: Run, path: StrPath, *, keep: Sequence[str] = (), with_probabilities: bool = False, decimal: str | None = None
) -> Predictions:
    if with_probabilities and run.target.classes is None:
        raise InputError(f"The run predicts the number {run.target.name!r}, not a class. Leave out --probabilities.")
    names = [feature.name for feature in run.encoding.features]
    labels = [feature.name for feature in run.encoding.features if feature.categories is not None]
    table = read_table(path, expected=names, verbatim=[*labels, *keep], decimal=decimal)
    kept = table.cells[list(dict.fromkeys(map(table.find, keep)))].reset_index(drop=True)
    outputs = run.network(run.encoding.encode(read_features(table, run.encoding)))
    shares = pd.DataFrame(probabilities(outputs), columns=run.target.classes) if with_probabilities else pd.DataFrame()
    return Predictions(pd.Series(run.target.decode(outputs), name=run.target.name), kept, shares, table.notes)
