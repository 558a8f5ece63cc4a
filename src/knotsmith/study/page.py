"""A study's findings, as sentences, as a table for the terminal and as a page."""

from itertools import cycle

import numpy as np

from knotsmith.report import COLORS, Picture, Section, Table, canvas, page, to_svg
from knotsmith.study.comparison import TIMING_ERROR, Comparison, Study
from knotsmith.study.intervals import NO_DIFFERENCE, Interval
from knotsmith.training.reporting.pictures import CURVES_CAPTION, curves_picture, loss_name

_NO_BREAK = "\N{NO-BREAK SPACE}"


def findings(study: Study) -> list[str]:
    """The spline against the best standard activation, then C2 against C1."""
    splines = [name for name, arm in study.arms.items() if arm.settings.is_spline]
    standard = [name for name in study.arms if name not in splines]
    pairs = []
    if splines and standard:
        rival = min(standard, key=lambda name: study.errors(name).mean())
        pairs.append(
            ("Spline against the best standard activation", "hermite" if "hermite" in splines else splines[0], rival)
        )
    if "catmull-rom" in splines:
        pairs += [("C2 against C1", name, "catmull-rom") for name in ("hermite", "bspline") if name in splines]
    pairs = pairs or [("The last against the first", list(study.arms)[-1], next(iter(study.arms)))]
    return [f"{title} {_sentence(study, study.compare(*names))}" for title, *names in pairs]


def results_table(study: Study) -> Table:
    classify = study.dataset.classify
    header = ["activation", "parameters", "test accuracy" if classify else "test NRMSE", "steps", "seconds"]
    rows = []
    for name, arm in study.arms.items():
        summary, form = study.summary(name), ".2%" if classify else ".4f"
        score = f"{arm.scores.mean():{form}} ± {arm.scores.std(ddof=1):{form}}"
        steps, seconds = summary["steps_to_common_loss"], summary["seconds_to_common_loss"]
        rows.append([name, f"{summary['parameters']:,}", score, f"{steps:,}", f"{seconds:.3f}"])
    caption = (
        f"Test score: mean ± standard deviation over {len(study.common_loss)} seeds. "
        "Steps and seconds: the median to reach the common training loss. Brackets hold 95% intervals."
    )
    return Table(header, rows, caption)


def study_text(study: Study) -> str:
    table = results_table(study)
    rows = [table.header, *table.rows]
    widths = [max(len(str(cell)) for cell in column) + 2 for column in zip(*rows, strict=True)]
    lines = [
        f"{row[0]:<{widths[0]}}" + "".join(f"{cell:>{width}}" for cell, width in zip(row[1:], widths[1:], strict=True))
        for row in rows
    ]
    return "\n".join([*lines, table.caption, "", *findings(study)])


def study_page(study: Study, command: str) -> str:
    first, *others = findings(study)
    comparisons = Table(
        ["activation", "against", "test error, difference", "steps, ratio", "seconds, ratio"],
        [
            [
                c.arm,
                c.against,
                *(
                    f"{i.verdict}, {text.replace(' ', _NO_BREAK)}"
                    for text, i in zip(_texts(study, c), (c.error, c.steps, c.seconds), strict=True)
                ),
            ]
            for c in study.comparisons
        ],
        "Each with its paired 95% interval, not adjusted for the number of rows in this table.",
    )
    sections = [
        Section("Results", [*others, results_table(study)]),
        Section("Learning curves", [_learning_curves(study)]),
        Section("Every pair", [comparisons]),
    ]
    inputs = study.example.inputs[: min(study.example.training_rows, 2000)]
    pictures = [
        curves_picture(arm.outcomes[0].network, inputs, arm.settings.init, limit=4, caption=f"{name}, first seed.")
        for name, arm in study.arms.items()
        if arm.settings.is_spline
    ]
    if pictures:
        sections.append(Section("Learned activations", [CURVES_CAPTION, *pictures]))
    dataset = study.dataset
    sections += [
        Section("Method", _method(study)),
        Section("Data", [f"{len(dataset.target):,} rows. {dataset.task_sentence}", *dataset.notes]),
    ]
    return page(f"Activations compared on {study.example.target.name}", first, sections, command=command)


def _texts(study: Study, comparison: Comparison) -> list[str]:
    def text(interval: Interval, form: str) -> str:
        return f"{interval.estimate:{form}} [{interval.low:{form}}, {interval.high:{form}}]"

    error = text(comparison.error, "+.2%" if study.dataset.classify else "+.4f")
    return [error, text(comparison.steps, ".2f"), text(comparison.seconds, ".2f")]


def _sentence(study: Study, c: Comparison) -> str:
    error, steps, seconds = _texts(study, c)
    phrases = [
        f"{NO_DIFFERENCE} in test error" if c.error.verdict == NO_DIFFERENCE else f"{c.error.verdict} test error",
        f"{NO_DIFFERENCE} in steps" if c.steps.verdict == NO_DIFFERENCE else f"{c.steps.verdict} steps",
        f"{NO_DIFFERENCE} in time" if c.seconds.verdict == NO_DIFFERENCE else f"{c.seconds.verdict} training",
    ]
    return f"({c.arm} against {c.against}): {phrases[0]} ({error}), {phrases[1]} (×{steps}), {phrases[2]} (×{seconds})."


def _learning_curves(study: Study) -> Picture:
    with canvas(1, 2, height=3.6, sharex=True) as (figure, (training, validation)):
        for (name, arm), color in zip(study.arms.items(), cycle((*COLORS, "#111111", "#20a5b5", "#a08c20"))):
            shown = arm.steps >= max(arm.steps[-1] / 300, 1)
            style = "-" if arm.settings.is_spline else "--"
            held = [outcome.validation_loss.min(axis=1) for outcome in arm.outcomes]
            training.plot(arm.steps[shown], np.median(arm.training_loss, axis=0)[shown], style, color=color, label=name)
            validation.plot(arm.steps[shown], np.median(held, axis=0)[shown], style, color=color)
        training.axhline(np.median(study.common_loss), color=COLORS[5], linestyle=":", label="common loss")
        training.set(title="training rows", ylabel=loss_name(study.dataset.classify))
        validation.set(title="validation rows")
        for axes in (training, validation):
            axes.set(xscale="log", yscale="log", xlabel="step")
        figure.legend(loc="outside right upper")
        return Picture(to_svg(figure), "The median over seeds of the best candidate's loss at each step.")


def _method(study: Study) -> list[str]:
    settings, rows = next(iter(study.arms.values())).settings, study.example.training_rows
    steps, batch_size = settings.plan(rows)
    return [
        f"Each seed holds out {study.test_fraction:.0%} of the rows to test and {settings.validation_fraction:.0%} "
        "of the rest for validation. Within a seed every activation gets the same split, the same batches and, at the "
        f"same width, the same initial weights. Each trains {len(settings.candidates(rows))} candidates, pairs of a "
        f"learning rate and a weight decay, for {steps:,} steps of {batch_size:,} rows; the validation rows pick the "
        f"model that is tested. Splines start as {settings.init}.",
        "A seed's common loss is the lowest training loss that every activation reaches. Steps to it measure how fast "
        "a network fits, not how well it predicts. Seconds are those steps times the typical time of a step of one "
        f"network alone, measured with the study; their intervals allow {TIMING_ERROR:.0%} for that time's error.",
        "Intervals are Student's, paired by seed. Those of test errors are widened because the splits share rows "
        f'(Nadeau and Bengio\'s correction). "{NO_DIFFERENCE.capitalize()}" means that the interval includes zero, or '
        "one for a ratio: a difference may still lie anywhere inside it.",
    ]
