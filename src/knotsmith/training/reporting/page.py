"""The report of a run whose activations are splines or standard functions."""

import pandas as pd

from knotsmith.report import COLORS, Facts, Picture, Section, canvas, page, to_svg
from knotsmith.training.assessment import Assessment
from knotsmith.training.data.dataset import Dataset
from knotsmith.training.reporting.pictures import CURVES_CAPTION, curves_picture, loss_name
from knotsmith.training.reporting.sections import (
    data_section,
    effects_section,
    headline,
    score_section,
    tone_of,
    verdict,
)
from knotsmith.training.run import Run


def run_page(run: Run, assessment: Assessment, dataset: Dataset, history: pd.DataFrame, command: str) -> str:
    record = run.record
    sections = [score_section(assessment), effects_section(assessment, dataset)]
    settings = ["activation", "learning_rate", "weight_decay", "batch_size", "seed"]
    if len(run.perceptron.knots):
        curves = curves_picture(run.perceptron, run.calibration, record["init"], limit=16, caption=CURVES_CAPTION)
        sections.append(Section("Learned activations", [curves]))
        settings += ["init", "knots", "knot_rate", "smoothing"]
    facts = Facts({name.replace("_", " "): record[name] for name in settings})
    training = Section("Training", [" ".join(run.training_sentences()), _losses(run, history), facts])
    return page(
        f"A model of {run.target.name}",
        verdict(run),
        [*sections, training, data_section(dataset, run.encoding)],
        headline=headline(assessment) | {"parameters": run.perceptron.parameters},
        command=command,
        tone=tone_of(run),
    )


def _losses(run: Run, history: pd.DataFrame) -> Picture:
    history = history.iloc[1:]  # Step 0 has no place on a logarithmic axis.
    with canvas(height=3) as (figure, (axes,)):
        for name in history:
            axes.plot(history.index, history[name], label=name.removesuffix("_loss"))
        axes.axvline(max(run.record["best_step"], 1), color=COLORS[5], linestyle=":", label="kept")
        axes.set(xscale="log", xlabel="step", ylabel=loss_name(run.target.classes is not None))
        axes.legend()
        return Picture(to_svg(figure))
