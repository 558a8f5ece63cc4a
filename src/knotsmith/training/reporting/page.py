"""The report of a run."""

import numpy as np
import pandas as pd

from knotsmith.report import COLORS, Facts, Picture, Section, Table, canvas, page, to_svg
from knotsmith.training.data.dataset import Dataset
from knotsmith.training.reporting.pictures import CURVES_CAPTION, curves_picture, loss_name
from knotsmith.training.run import Run

_MAX_POINTS = 600
_ENDINGS = {"finished": "", "stopped early": ", then stopped early", "interrupted": ", then was interrupted"}


def verdict(run: Run) -> list[str]:
    """Sentences on the network, its training and its test score."""
    record, target = run.record, run.target
    shape = "-".join(map(str, run.network.widths))
    score = record[f"test_{target.metric}"]
    if target.classes is None:
        result = f"Test NRMSE {score:.4f} on {record['test_rows']:,} held-out rows; predicting their mean gives 1."
    else:
        result = (
            f"Test accuracy {score:.2%} on {record['test_rows']:,} held-out rows; "
            f"the commonest class gives {_commonest_share(run):.2%}."
        )
    if not _has_learned(run):
        result += " The model has learned little or nothing."
    return [
        f"The {shape} network, with {run.network.activation} activations and {run.network.parameters:,} parameters, "
        f"trained on {record['training_rows']:,} rows for {record['last_step']:,} steps{_ENDINGS[record['ending']]}.",
        f"{record['validation_rows']:,} validation rows chose step {record['best_step']:,}, "
        f"the learning rate {record['learning_rate']:g} and the weight decay {record['weight_decay']:g}.",
        result,
    ]


def run_page(run: Run, dataset: Dataset, history: pd.DataFrame, command: str) -> str:
    record, target = run.record, run.target
    score = record[f"test_{target.metric}"]
    *training, result = verdict(run)
    headline = {"test NRMSE": f"{score:.4f}"} if target.classes is None else {"test accuracy": f"{score:.2%}"}
    headline |= {"test rows": f"{record['test_rows']:,}", "parameters": f"{run.network.parameters:,}"}
    sections = [Section("Held-out rows", [_class_table(run) if dataset.classify else _scatter(run)])]
    if len(run.network.knots):
        curves = curves_picture(run.network, run.calibration, record["init"], limit=16, caption=CURVES_CAPTION)
        sections.append(Section("Learned activations", [curves]))
    settings = ["activation", "learning_rate", "weight_decay", "batch_size", "seed"]
    if len(run.network.knots):
        settings += ["init", "knots", "knot_rate", "smoothing"]
    facts = {name.replace("_", " "): record[name] for name in settings}
    sections += [
        Section("Training", [" ".join(training), _losses(run, history), Facts(facts)]),
        Section("Data", [f"Task: {dataset.task} ({dataset.reason}).", *dataset.notes, _feature_table(run)]),
    ]
    return page(
        f"A model of {target.name}",
        result,
        sections,
        headline=headline,
        command=command,
        tone="good" if _has_learned(run) and record["ending"] != "interrupted" else "caution",
    )


def _has_learned(run: Run) -> bool:
    score = run.record[f"test_{run.target.metric}"]
    return score < 0.98 if run.target.classes is None else score > _commonest_share(run)


def _commonest_share(run: Run) -> float:
    return float(np.bincount(run.test_targets + 1).max() / len(run.test_targets))


def _scatter(run: Run) -> Picture:
    actual = run.target.decode(run.test_targets[:_MAX_POINTS, None])
    predicted = run.target.decode(run.network(run.test_inputs[:_MAX_POINTS]))
    with canvas() as (figure, (axes,)):
        axes.plot(actual, predicted, "o", markersize=3, markeredgewidth=0, alpha=0.55)
        axes.plot(*2 * [[actual.min(), actual.max()]], color=COLORS[5], linewidth=1)
        axes.set(xlabel=f"actual {run.target.name[:60]}", ylabel="predicted")
        return Picture(to_svg(figure), f"{len(actual):,} test rows. A perfect prediction lies on the line.")


def _class_table(run: Run) -> Table:
    classes = run.target.classes or []
    predicted = run.network(run.test_inputs).argmax(axis=1)
    rows = []
    for number, label in enumerate(classes):
        guesses = predicted[run.test_targets == number]
        wrong = guesses[guesses != number]
        correct = f"{np.mean(guesses == number):.1%}" if len(guesses) else None
        rows.append(
            [str(label), len(guesses), correct, str(classes[np.bincount(wrong).argmax()]) if len(wrong) else None]
        )
    return Table(["class", "test rows", "correct", "most often mistaken for"], rows)


def _losses(run: Run, history: pd.DataFrame) -> Picture:
    history = history.iloc[1:]
    with canvas(height=3) as (figure, (axes,)):
        for name in history:
            axes.plot(history.index, history[name], label=name.removesuffix("_loss"))
        axes.axvline(max(run.record["best_step"], 1), color=COLORS[5], linestyle=":", label="kept")
        axes.set(xscale="log", xlabel="step", ylabel=loss_name(run.target.classes is not None))
        axes.legend()
        return Picture(to_svg(figure))


def _feature_table(run: Run) -> Table:
    rows = [
        [f.name, "number", f.low, f.high, f.mean, f.scale]
        if f.categories is None
        else [f.name, f"{len(f.categories)} labels", None, None, None, None]
        for f in run.encoding.features
    ]
    return Table(["column", "kind", "least", "greatest", "mean", "scale"], rows, "Measured on the training rows alone.")
