"""The work of `knotsmith train`, from a table's two parts to the files that it writes and the words that it prints."""

from dataclasses import replace
from typing import Any, NamedTuple

from knotsmith.area.options import AreaOptions
from knotsmith.training.assessment import Assessment, assess
from knotsmith.training.data.dataset import Dataset
from knotsmith.training.reporting.area_page import area_page, front_page, front_table
from knotsmith.training.reporting.page import run_page
from knotsmith.training.run import Run
from knotsmith.training.settings import Settings


class Delivery(NamedTuple):
    files: dict[str, str | bytes]
    summary: str
    fields: dict[str, Any]
    interrupted: bool


def deliver_float_network(
    dataset: Dataset, learning: Dataset, held: Dataset, settings: Settings, seed: int, command: str
) -> Delivery:
    from knotsmith.training.descent.learn import learn  # only this kind needs torch

    run, history = learn(learning.features, learning.target, settings, classify=dataset.classify, seed=seed)
    if run.was_interrupted and run.record["best_step"] == 0:
        raise KeyboardInterrupt
    run, assessment = _assessed(run, learning, held)
    return _of_run(run, run_page(run, assessment, dataset, history, command))


def deliver_circuits(
    dataset: Dataset, learning: Dataset, held: Dataset, options: AreaOptions, teacher: bool, seed: int, command: str
) -> Delivery:
    """For several areas, each run is in a folder named after its budget."""
    from knotsmith.training.for_area.learn import learn_for_area  # only this kind needs scikit-learn

    runs = learn_for_area(
        learning.features, learning.target, options, classify=dataset.classify, seed=seed, teacher=teacher
    )
    each = {}
    for budget in runs:
        runs[budget], assessment = _assessed(runs[budget], learning, held)
        each[budget] = _of_run(runs[budget], area_page(runs[budget], assessment, dataset, command))
    if len(options.areas) == 1:
        return each[options.areas[0]]
    files = {f"{budget}/{name}": content for budget in each for name, content in each[budget].files.items()}
    table = front_table(runs)
    lines = ["  ".join(table.header)]
    for row in table.rows:
        lines.append("  ".join(f"{cell:>{len(title)}}" for cell, title in zip(row, table.header, strict=True)))
    largest = runs[max(runs)]
    lines += largest.circuit.teacher_sentences(largest.record)  # All have the same teacher.
    fields = {"runs": [delivery.fields for delivery in each.values()]}
    files["report.html"] = front_page(runs, dataset, command)
    return Delivery(files, "\n".join(lines), fields, largest.was_interrupted)


def _assessed(run: Run, learning: Dataset, held: Dataset) -> tuple[Run, Assessment]:
    run = run.tested(run.encoding.encode(held.features), run.target.encode(held.target))
    assessment = assess(run.network, run.encoding, run.target, learning, held)
    return replace(run, record=run.record | assessment.fields()), assessment


def _of_run(run: Run, report: str) -> Delivery:
    return Delivery(run.files(report), run.summary(), run.fields(), run.was_interrupted)
