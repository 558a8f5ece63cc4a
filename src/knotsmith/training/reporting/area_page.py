"""The reports of a run that was trained for area, and of a front of them."""

from collections.abc import Mapping

import numpy as np

from knotsmith.core.wording import listed
from knotsmith.network.drawing import network_graph
from knotsmith.report import COLORS, Facts, Picture, Section, Table, canvas, page, to_svg
from knotsmith.training.assessment import Assessment
from knotsmith.training.assessment.wording import score_sentences, scored_measures
from knotsmith.training.data.dataset import Dataset
from knotsmith.training.reporting.sections import (
    data_section,
    effects_section,
    headline,
    score_section,
    tone_of,
    verdict,
)
from knotsmith.training.run import Run

_GRAPH_CAPTION = (
    "Data flows to the right. An orange box is a learned table, drawn as its word at each address; a blue one is a "
    "sum of shifted bits."
)


def area_page(run: Run, assessment: Assessment, dataset: Dataset, command: str) -> str:
    record = run.record
    settings = Facts(
        {
            name.replace("_", " "): record[name]
            for name in ("device", "activation", "effort", "seed", "training_rows", "validation_rows")
        }
    )
    network = Section("The network", [" ".join(run.training_sentences()), _graph(run), _ports(run), settings])
    return page(
        f"A circuit for {run.target.name}",
        verdict(run),
        [score_section(assessment), network, effects_section(assessment, dataset), data_section(dataset, run.encoding)],
        headline={record["unit"]: record["area"]} | headline(assessment),
        command=command,
        tone=tone_of(run),
    )


def front_page(runs: Mapping[int, Run], dataset: Dataset, command: str) -> str:
    last = runs[max(runs)]
    sections = [Section("Error against area", [_front_picture(runs), front_table(runs)])]
    for budget, run in runs.items():
        columns = listed(list(run.record["column_bits"]), 200) or "(none)"
        needed = f"It needs the columns {columns}. Its own report is {budget}/report.html."
        sections.append(
            Section(
                f"Within {budget:,} {run.record['unit']}", [run.circuit.size_sentence(run.record), needed, _graph(run)]
            )
        )
    score, *_ = score_sentences(last.record, last.target)
    return page(
        f"Circuits for {last.target.name}",
        f"The largest: {score}",
        [*sections, data_section(dataset, last.encoding)],
        command=command,
        tone=tone_of(last),
    )


def front_table(runs: Mapping[int, Run]) -> Table:
    last = runs[max(runs)]
    style = ".4f" if last.target.classes is None else ".2%"
    header = ["budget", last.record["unit"], _measure(last), "columns read"]
    rows = [
        [budget, run.record["area"], format(_score(run), style), len(run.record["column_bits"])]
        for budget, run in runs.items()
    ]
    return Table(header, rows)


def _measure(run: Run) -> str:
    return (
        f"{'test' if run.record['test_rows'] else 'training'} {'NRMSE' if run.target.classes is None else 'accuracy'}"
    )


def _score(run: Run) -> float:
    return float(scored_measures(run.record)[run.target.metric])


def _front_picture(runs: Mapping[int, Run]) -> Picture:
    last = runs[max(runs)]

    def error(score: float) -> float:
        return score if last.target.classes is None else 100 * (1 - score)

    with canvas() as (figure, (axes,)):
        areas = [max(run.record["area"], 1) for run in runs.values()]
        axes.plot(areas, [error(_score(run)) for run in runs.values()], "o-", label="these networks")
        axes.axhline(
            error(last.record["linear_model"][last.target.metric]),
            color=COLORS[5],
            linestyle=":",
            label="a linear model, in floats",
        )
        axes.set(xscale="log", xlabel=last.record["unit"], ylabel=_measure(last).replace("accuracy", "error (%)"))
        axes.set_xticks(areas, [f"{area:,}" for area in areas])
        axes.minorticks_off()
        axes.legend()
        return Picture(
            to_svg(figure), "Areas are the cost model's. The command knotsmith compile --synthesize measures one."
        )


def _graph(run: Run) -> Picture:
    return Picture(
        network_graph(run.circuit.integers, run.encoding.input_names, run.target.output_names), _GRAPH_CAPTION
    )


def _ports(run: Run) -> Table:
    names, rows = run.encoding.input_names, []
    for number in run.circuit.integers.read_inputs:
        form = run.circuit.integers.input_formats[number]
        rows.append(
            [names[number], form.bits, *form.decode(np.array([form.min_code - 0.5, form.max_code + 0.5])).tolist()]
        )
    return Table(
        ["input", "bits", "from", "to"],
        rows,
        "Each input's codes divide its range evenly. Values beyond it count as its ends.",
    )
