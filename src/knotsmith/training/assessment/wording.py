"""A record's measures as sentences. The record of an older run, or of an estimator, has only some of them."""

import math
from collections.abc import Mapping
from typing import Any

from knotsmith.training.data.encoding import Response

_LISTED = 5


def scored_measures(record: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the test rows or, without any, of the rows that the model learned from."""
    prefix = "test_" if record.get("test_rows") else "seen_"
    return {name.removeprefix(prefix): value for name, value in record.items() if name.startswith(prefix)}


def score_sentences(record: Mapping[str, Any], target: Response) -> list[str]:
    """The score, then what it compares with, then the columns that matter."""
    found, linear = scored_measures(record), record.get("linear_model")
    if target.metric not in found:
        return []
    if record.get("test_rows"):
        opening = f"Test {_score(found, target)} on {found['rows']:,} held-out rows"
    else:
        opening = f"No test rows were kept. On {found['rows']:,} rows that it learned from, {_score(found, target)}"
    if linear is None:
        return [f"{opening}."]
    if target.classes is None:
        fit = "" if found["r2"] is None else f"R² {found['r2']:.3f}, "
        lines = [
            f"{opening}: {fit}mean absolute error {amount(found['mae'])}, NRMSE {found['nrmse']:.4f}.",
            f"A linear model gives {_score(linear, target)} (NRMSE {linear['nrmse']:.4f}); the mean gives NRMSE 1.",
        ]
    else:
        lines = [
            f"{opening}. {_recall(found['recall_by_class'])}",
            f"A linear model gives {_score(linear, target)}; "
            f"the commonest class gives accuracy {found['commonest_share']:.2%}.",
        ]
    if not has_learned(record, target):
        lines[0] += " The model has learned little or nothing."
    elif target.classes and any(recall is not None and recall < 0.5 for recall in found["recall_by_class"].values()):
        lines.append("To find more of a rare class, at the price of false alarms, give predict a lower --threshold.")
    return lines + _effects(record["effects"], target)


def has_learned(record: Mapping[str, Any], target: Response) -> bool:
    """A classifier is judged by how it ranks the rows: with a rare class, a good one may never beat the commonest."""
    found = scored_measures(record)
    if target.classes is None:
        return bool(found["nrmse"] < 0.98)
    if found["auc"] is None:
        return bool(found["accuracy"] > 1 / len(target.classes))
    # It must beat guessing by two standard errors. The ends keep that fair on very many rows, and on very few.
    margin = min(max(2 * found["auc_chance_spread"], 0.05), 0.3)
    return bool(found["auc"] > 0.5 + margin)


def amount(value: float) -> str:
    """Three or more significant digits, without an exponent where a person would not write one."""
    if not 1e-4 <= abs(value) < 1e12:
        return f"{value:.3g}"
    return f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"


def _score(found: Mapping[str, Any], target: Response) -> str:
    if target.classes is None:
        return f"RMSE {amount(found['rmse'])}" if "rmse" in found else f"NRMSE {found['nrmse']:.4f}"
    return f"accuracy {found['accuracy']:.2%}" + ("" if found.get("auc") is None else f" and AUC {found['auc']:.3f}")


def _recall(by_class: Mapping[str, float | None]) -> str:
    known = sorted((recall, label) for label, recall in by_class.items() if recall is not None)
    shown = ", ".join(f"{recall:.1%} of {label!r}" for recall, label in known[:_LISTED])
    return f"{'Lowest recall' if len(known) > _LISTED else 'Recall'}: {shown}." if known else ""


def _effects(sizes: Mapping[str, float], target: Response) -> list[str]:
    if not sizes:
        return []
    moved, shown = ("the probabilities", "{:.1%}".format) if target.classes else (target.name, amount)
    largest = [f"{name} by {shown(size)}" for name, size in list(sizes.items())[:_LISTED]]
    return [f"Shuffling a column moves {moved}: {', '.join(largest)}."]
