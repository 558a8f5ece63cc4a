"""The measures of a model's outputs against the true targets."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats, Ints
from knotsmith.training.data.encoding import Response, probabilities


def measures(target: Response, outputs: Floats, targets: NDArray[Any]) -> dict[str, Any]:
    """`targets` are encoded. A measure that these rows leave undefined is None."""
    if target.classes is not None:
        return _class_measures([str(label) for label in target.classes], outputs, targets)
    errors, nrmse = (outputs[:, 0] - targets) * target.scale, target.score(outputs, targets)
    return {
        "nrmse": nrmse,
        "rmse": float(np.sqrt(np.mean((outputs[:, 0] - targets) ** 2)) * target.scale),
        "mae": float(np.abs(errors).mean()),
        "r2": 1 - nrmse**2 if np.ptp(targets) else None,
    }


def auc(scores: Floats, members: np.ndarray) -> float | None:
    """The chance that a member scores above a row that is not one: the area under the ROC curve."""
    inside = int(members.sum())
    outside = len(members) - inside
    if not inside or not outside:
        return None
    ranks = pd.Series(scores).rank().to_numpy()
    return float((ranks[members].sum() - inside * (inside + 1) / 2) / (inside * outside))


def _class_measures(labels: list[str], outputs: Floats, targets: Ints) -> dict[str, Any]:
    predicted, shares = outputs.argmax(axis=1), probabilities(outputs)
    counts = np.bincount(targets + 1, minlength=len(labels) + 1)[1:]  # -1 is a class that training never saw
    found = np.bincount(targets[predicted == targets], minlength=len(labels))
    aucs = [auc(shares[:, n], targets == n) for n in range(len(labels))]
    defined = {n: value for n, value in enumerate(aucs) if value is not None}
    # Mann and Whitney's variance of an AUC when the scores are random.
    variances = [(len(targets) + 1) / (12 * int(counts[n]) * int(len(targets) - counts[n])) for n in defined]
    return {
        "accuracy": float(np.mean(predicted == targets)),
        "commonest_share": float(counts.max() / len(targets)),
        "auc": float(np.mean(list(defined.values()))) if defined else None,
        # The classes' AUCs are averaged, and with two classes they are one and the same.
        "auc_chance_spread": float(np.sqrt(np.mean(variances) / max(len(defined) - 1, 1))) if defined else None,
        "auc_by_class": dict(zip(labels, aucs, strict=True)),
        "recall_by_class": {
            label: float(hits / count) if count else None
            for label, hits, count in zip(labels, found, counts, strict=True)
        },
    }
