"""The parts of a report that suit any model: its scores, each column's effect, and the data."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from knotsmith.report import COLORS, Picture, Section, Table, canvas, to_svg
from knotsmith.tables import date_text
from knotsmith.training.assessment import Assessment
from knotsmith.training.assessment.effects import MAX_INPUTS, Effect
from knotsmith.training.assessment.wording import amount, has_learned, score_sentences
from knotsmith.training.data.dataset import Dataset
from knotsmith.training.data.encoding import Encoding, Feature, Response
from knotsmith.training.run import Run

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 600
_MAX_EFFECTS = 30
_MEASURES = {
    "rmse": ("RMSE", amount),
    "mae": ("mean absolute error", amount),
    "r2": ("R²", "{:.3f}".format),
    "nrmse": ("NRMSE", "{:.4f}".format),
    "accuracy": ("accuracy", "{:.2%}".format),
    "auc": ("AUC", "{:.3f}".format),
}


def headline(assessment: Assessment) -> dict[str, object]:
    shown = _shown(assessment.measures)
    prefix = "test" if assessment.scored == "test" else "training"
    tiles = {f"{prefix} {name}": shown[name] for name in ("RMSE", "R²", "accuracy", "AUC") if name in shown}
    return {**tiles, "test rows": len(assessment.targets) if assessment.scored == "test" else 0}


def verdict(run: Run) -> str:
    score, comparison, *_ = score_sentences(run.record, run.target)
    return f"{score} {comparison}"


def tone_of(run: Run) -> Literal["good", "caution"]:
    return "good" if has_learned(run.record, run.target) and not run.was_interrupted else "caution"


def score_section(assessment: Assessment) -> Section:
    models = {"this model": _shown(assessment.measures), "a linear model": _shown(assessment.linear)}
    caption = (
        f"RMSE and mean absolute error are in the units of {assessment.target.name}. NRMSE is the RMSE over the "
        "standard deviation of these rows' targets."
        if assessment.target.classes is None
        else "AUC is the chance that a row of a class gets a higher probability of it than another row does, averaged "
        "over the classes. Guessing gives 0.5."
    )
    table = Table(["model", *models["this model"]], [[name, *row.values()] for name, row in models.items()], caption)
    detail = _scatter(assessment) if assessment.target.classes is None else _class_table(assessment)
    return Section("Held-out rows" if assessment.scored == "test" else "Rows that it learned from", [table, detail])


def effects_section(assessment: Assessment, dataset: Dataset) -> Section:
    target, effects, title = assessment.target, assessment.effects, "Each column's effect"
    if not effects:
        return Section(title, [f"Effects are measured for tables with up to {MAX_INPUTS:,} inputs."])
    rows = [[e.feature.name, f"{e.size:.1%}" if target.classes else amount(e.size)] for e in effects[:_MAX_EFFECTS]]
    caption = (
        "How far a prediction moves, on average, when that column is taken from another row. This shows what the model "
        "relies on, not what causes what: columns that carry the same information share it."
    )
    table = Table(["column", f"change in {'probability' if target.classes else target.name}"], rows, caption)
    return Section(title, [_effect_curves(assessment, dataset), table])


def data_section(dataset: Dataset, encoding: Encoding) -> Section:
    def row(feature: Feature) -> list[object]:
        if feature.categories is not None:
            return [feature.name, f"{len(feature.categories)} labels", None, None, None, None]
        if feature.name in dataset.dates:
            return [feature.name, "date", *map(date_text, (feature.low, feature.high, feature.mean)), feature.scale]
        return [feature.name, "number", feature.low, feature.high, feature.mean, feature.scale]

    header = ["column", "kind", "least", "greatest", "mean", "scale"]
    table = Table(header, [row(feature) for feature in encoding.features], "Measured on the training rows alone.")
    return Section("Data", [dataset.task_sentence, *dataset.notes, table])


def _shown(measures: Mapping[str, Any]) -> dict[str, str]:
    return {name: form(measures[key]) for key, (name, form) in _MEASURES.items() if measures.get(key) is not None}


def _scatter(assessment: Assessment) -> Picture:
    target, every = assessment.target, math.ceil(len(assessment.targets) / _MAX_POINTS)
    actual, predicted = target.decode(assessment.targets[::every, None]), target.decode(assessment.outputs[::every])
    with canvas() as (figure, (axes,)):
        axes.plot(actual, predicted, "o", markersize=3, markeredgewidth=0, alpha=0.55)
        ends = [actual.min(), actual.max()]
        axes.plot(ends, ends, color=COLORS[5], linewidth=1)
        axes.set(xlabel=f"actual {target.name[:60]}", ylabel="predicted")
        return Picture(to_svg(figure), f"{len(actual):,} rows. A perfect prediction lies on the line.")


def _class_table(assessment: Assessment) -> Table:
    labels, found = [str(label) for label in assessment.target.classes or ()], assessment.measures
    predicted, rows = assessment.outputs.argmax(axis=1), []
    for number, label in enumerate(labels):
        members = assessment.targets == number
        mistaken_for = predicted[members & (predicted != number)]
        is_right = members[predicted == number]  # for each row that was given this class
        recall, auc = found["recall_by_class"][label], found["auc_by_class"][label]
        rows.append(
            [
                label,
                int(members.sum()),
                None if recall is None else f"{recall:.1%}",
                f"{is_right.mean():.1%}" if len(is_right) else None,
                None if auc is None else f"{auc:.3f}",
                labels[np.bincount(mistaken_for).argmax()] if len(mistaken_for) else None,
            ]
        )
    caption = "Recall is the share of a class's rows that were found; precision the share of its predictions that hold."
    return Table(["class", "rows", "recall", "precision", "AUC", "most often mistaken for"], rows, caption)


def _effect_curves(assessment: Assessment, dataset: Dataset) -> Picture:
    effects = [effect for effect in assessment.effects if effect.settings]
    columns = min(len(effects), 4)
    rows = math.ceil(len(effects) / columns)
    with canvas(rows, columns, height=2.1 * rows + 0.2, sharey=True) as (figure, grid):
        for axes, effect in zip(grid, effects, strict=False):
            _draw_effect(axes, effect, assessment.target, is_date=effect.feature.name in dataset.dates)
        for axes in grid[len(effects) :]:
            axes.set_visible(False)
        grid[0].set_ylabel("probability" if assessment.target.classes else assessment.target.name[:24])
        what = "prediction"
        if assessment.target.classes:
            what = "probability of the class that changes most"
        return Picture(to_svg(figure), f"The mean {what} as one column is varied, with the others as they are.")


def _draw_effect(axes: "Axes", effect: Effect, target: Response, *, is_date: bool) -> None:
    settings, predictions = effect.settings or [], np.asarray(effect.predictions)
    # Two classes change alike, and the second is the one that people usually mean: 1, yes or True.
    shown = 1 if target.outputs == 2 else int(np.ptp(predictions, axis=0).argmax())
    if effect.feature.categories is None:
        axes.plot(settings, predictions[:, shown], "-" if len(settings) > 2 else "o-")
        axes.locator_params(nbins=3)
        if is_date:
            axes.set_xticks([settings[0], settings[-1]], [date_text(settings[0]), date_text(settings[-1])])
    else:
        axes.plot(predictions[:, shown], "o")
        axes.set_xticks(range(len(settings)), [label[:12] for label in settings], rotation=45, ha="right")
    axes.set_xlabel(effect.feature.name[:24])
    if target.classes:
        axes.set_title(f"class {str(target.classes[shown])[:16]}")
