"""A compiled network's report."""

from collections.abc import Mapping
from typing import Literal

import numpy as np

from knotsmith import report
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.network.compiled import CompiledNetwork
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.neuron import Lookup, Neuron, sum_range
from knotsmith.network.sharing import digit_counts
from knotsmith.tools import Synthesis, Verification

_MAX_CURVES = 64  # drawn for each depth
_MAX_PANELS = 4


def network_page(
    design: CompiledNetwork,
    title: str,
    estimates: Mapping[str, tuple[str, float]],
    command: str,
    verification: Verification | None,
    synthesis: Synthesis | None,
) -> str:
    """`estimates` has a label and a figure for some attributes of a `Synthesis`, whose own figures come first."""
    scores = design.scores
    metric = "NRMSE" if scores.metric == "nrmse" else "accuracy"
    figures = {f"Float {metric}": scores.float_score, f"Fixed {metric}": scores.fixed_score}
    headline: dict[str, object] = {key: value for key, value in figures.items() if value is not None}
    if not headline and scores.deviation is not None:
        headline = {"Deviation from float": f"{scores.deviation:.2%}"}
    for key, (label, estimate) in estimates.items():
        measured = getattr(synthesis, key, None)
        headline |= {f"{label}, estimated": estimate} if measured is None else {label: measured}
    headline |= design.clocking.facts() if design.clocking else {}
    headline["Latency in clocks"] = design.stages
    hardware: list[report.Table | report.Facts | str] = [
        "The circuit is fully parallel, with one result a clock. Sums are as wide as their exact ranges.",
        *([design.clocking.sentence(design.device)] if design.clocking else []),
        _layers(design.network),
        str(verification or "No simulator was run for this report; the test benches and --verify do that."),
    ]
    if synthesis:
        hardware += [report.Facts(synthesis.facts()), *synthesis.notes]
    accuracy = str(scores)
    if scores.deviation is not None and scores.deviation_in_range is not None:
        accuracy = (
            f"The fixed-point outputs differ from the float ones by {scores.deviation:.2%} of their standard "
            f"deviation. In {scores.saturated:.1%} of the rows a value lies outside its range, and saturates; without "
            f"those rows' errors the difference is {scores.deviation_in_range:.2%}."
        )
    sections = [
        report.Section("Accuracy", [accuracy, *design.notes, *_trials(design)]),
        report.Section("Hardware", hardware),
        *_activations(curves(design.network)),
        report.Section("Ports", [_ports(design)]),
    ]
    tone: Literal["good", "caution"] = "caution" if (scores.deviation_in_range or 0) > 0.1 else "good"
    return report.page(title, str(scores), sections, headline=headline, command=command, tone=tone)


def _trials(design: CompiledNetwork) -> list[report.Table]:
    rows = [(bits, trial.fixed_score, f"{trial.deviation or 0:.2%}") for bits, trial in design.trials.items()]
    caption = "Ever finer networks were tried. The test rows chose among them, so the last score is slightly flattered."
    header = ("Most bits", f"Test {design.scores.metric}", "Deviation from float")
    return [report.Table(header, rows, caption, highlight=[len(rows) - 1])] if rows else []


def _layers(network: IntegerNetwork) -> report.Table:
    rows = []
    for depth, neurons in _sums_by_depth(network).items():
        weights = np.array([term.weight for neuron in neurons for term in neuron.terms], dtype=np.int64)
        widest = max(sum_range(neuron, network.ranges).width for neuron in neurons)
        tables = sum(isinstance(neuron.unit, Lookup | Circuit) for neuron in neurons)
        rows.append((depth, len(neurons), len(weights), digit_counts(weights).sum(), widest, tables))
    header = ("Depth", "Neurons", "Weights kept", "Signed digits", "Widest sum", "Tables and curves")
    return report.Table(header, rows, "A signed digit costs one adder at most; common terms are shared.")


def _sums_by_depth(network: IntegerNetwork) -> dict[int, list[Neuron]]:
    found: dict[int, list[Neuron]] = {}
    for neuron, depth in zip(network.neurons, network.depths[len(network.input_formats) :], strict=True):
        if isinstance(neuron, Neuron):
            found.setdefault(depth, []).append(neuron)
    return dict(sorted(found.items()))


def curves(network: IntegerNetwork) -> str:
    """The tables and curves as an SVG picture; empty if there are none."""
    layers = [
        (depth, units[:_MAX_CURVES])
        for depth, neurons in _sums_by_depth(network).items()
        if (units := list(dict.fromkeys(n.unit for n in neurons if isinstance(n.unit, Lookup | Circuit))))
    ][:_MAX_PANELS]
    if not layers:
        return ""
    with report.canvas(columns=len(layers), height=3) as (figure, panels):
        for axes, (depth, units) in zip(panels, layers, strict=True):
            for unit in units:
                axes.plot(*_points(unit), linewidth=0.8, alpha=0.8)
            is_real = isinstance(units[0], Circuit)
            axes.set(title=f"Depth {depth}", xlabel="weighted sum" if is_real else "share of the table")
    return report.to_svg(figure)


def _points(unit: Lookup | Circuit) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(unit, Lookup):
        return np.linspace(0, 1, len(unit.words)), unit.words
    (source,), (result,) = unit.input_formats, unit.output_formats
    codes = np.arange(source.min_code, source.max_code + 1, 1 << max(source.bits - 8, 0))
    return source.decode(codes), result.decode(evaluate(unit, codes[:, None]))


def _activations(picture: str) -> list[report.Section]:
    caption = "What each neuron's table or circuit computes, over the range of its sum."
    return [report.Section("Activations", [report.Picture(picture, caption)])] if picture else []


def _ports(design: CompiledNetwork) -> report.Table:
    rows = []
    for element in design.port_elements:
        form = element.form
        rows.append((element.place, element.name, form.signed, *form.extremes.tolist(), form.scale, form.zero_point))
    caption = "A code stands for scale × (code − zero point)."
    return report.Table(("Bits", "Name", "Signed", "From", "To", "Scale", "Zero point"), rows, caption)
