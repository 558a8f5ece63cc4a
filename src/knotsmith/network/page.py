"""A compiled network's report."""

from typing import TYPE_CHECKING, Literal

import numpy as np

from knotsmith import report
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.graph import width_of
from knotsmith.network.adders import digit_counts
from knotsmith.tools import Synthesis, Verification

if TYPE_CHECKING:
    from knotsmith.network.design import NetworkDesign

_MAX_CURVES = 64  # drawn for each layer
_MAX_PANELS = 4


def network_page(
    design: "NetworkDesign", command: str, verification: Verification | None, synthesis: Synthesis | None
) -> str:
    scores, estimates = design.scores, design.estimates
    headline: dict[str, object] = {"Deviation from float": f"{scores.deviation:.2%}"}
    if scores.fixed_score is not None and scores.float_score is not None:
        label = "NRMSE" if scores.metric == "nrmse" else "accuracy"
        headline = {f"Float {label}": scores.float_score, f"Fixed {label}": scores.fixed_score}
    for label, key in (("LUT4s", "lut4"), ("MHz", "clock_mhz")):
        measured = getattr(synthesis, key, None)
        headline |= {f"{label}, estimated": estimates[key]} if measured is None else {label: measured}
    headline["Latency in clocks"] = design.stages
    hardware: list[report.Table | report.Facts | str] = [
        "The circuit is fully parallel, with one result a clock. Sums are as wide as their exact ranges, so nothing "
        "can wrap. Area and clock rate are for an iCE40 HX.",
        _layers(design),
        str(verification or "No simulator was run for this report; the test benches and --verify do that."),
    ]
    if synthesis:
        hardware += [report.Facts(synthesis.facts()), *synthesis.notes]
    accuracy = [
        f"The fixed-point outputs differ from the float ones by {scores.deviation:.2%} of their standard deviation. "
        f"In {scores.saturated:.1%} of the rows an input lies outside its range, and saturates; without those rows' "
        f"errors the difference is {scores.deviation_in_range:.2%}."
    ]
    sections = [
        report.Section("Accuracy", [*accuracy, *_trials(design)]),
        report.Section("Hardware", hardware),
        *_activations(curves(design)),
        report.Section("Ports", [_ports(design)]),
    ]
    tone: Literal["good", "caution"] = "caution" if scores.deviation_in_range > 0.1 else "good"
    return report.page(design.summary, str(scores), sections, headline=headline, command=command, tone=tone)


def _trials(design: "NetworkDesign") -> list[report.Table]:
    rows = [(bits, trial.fixed_score, f"{trial.deviation:.2%}") for bits, trial in design.trials.items()]
    caption = "Each width was tried in turn. The test rows chose among them, so the last score is slightly flattered."
    header = ("Bits", f"Test {design.scores.metric}", "Deviation from float")
    return [report.Table(header, rows, caption, highlight=[len(rows) - 1])] if rows else []


def _layers(design: "NetworkDesign") -> report.Table:
    rows, tops = [], design.network.input_tops
    for depth, layer in enumerate(design.network.layers):
        low, high = layer.sum_ranges(tops)
        widest = max(map(width_of, low.tolist(), high.tolist()))
        idle = sum(unit.outputs[0].low == unit.outputs[0].high for unit in layer.units)
        weights = layer.weights
        rows.append((depth, *weights.shape[::-1], np.count_nonzero(weights), digit_counts(weights).sum(), widest, idle))
        tops = np.array([unit.output_formats[0].max_code for unit in layer.units])
    header = ("Layer", "Inputs", "Neurons", "Weights kept", "Signed digits", "Widest sum", "Constant neurons")
    return report.Table(header, rows, "A signed digit costs one adder at most; common terms are shared.")


def curves(design: "NetworkDesign") -> str:
    """The activations as an SVG picture; empty if there are none."""
    layers = [(depth, layer) for depth, layer in enumerate(design.network.layers) if layer.units][:_MAX_PANELS]
    if not layers:
        return ""
    with report.canvas(columns=len(layers), height=3) as (figure, panels):
        for axes, (depth, layer) in zip(panels, layers, strict=True):
            for unit in layer.units[:_MAX_CURVES]:
                (source,), (result,) = unit.input_formats, unit.output_formats
                codes = source.codes()[:: 1 << max(source.bits - 8, 0)]
                axes.plot(source.decode(codes), result.decode(evaluate(unit, codes[:, None])), linewidth=0.8, alpha=0.8)
            axes.set(title=f"Layer {depth}", xlabel="weighted sum")
    return report.to_svg(figure)


def _activations(picture: str) -> list[report.Section]:
    caption = "What each neuron's circuit computes, over its calibrated range. Beyond either end it holds its value."
    return [report.Section("Activations", [report.Picture(picture, caption)])] if picture else []


def _ports(design: "NetworkDesign") -> report.Table:
    fields, rows = design.fields(), []
    for port, key, formats in (("x", "inputs", design.input_formats), ("y", "outputs", design.output_formats)):
        for entry, form in zip(fields[key], formats, strict=True):
            place = f"{port}[{entry['low_bit'] + form.bits - 1}:{entry['low_bit']}]"
            ends = form.decode([form.min_code, form.max_code]).tolist()
            rows.append((place, entry["name"], form.signed, *ends, form.scale, form.zero_point))
    caption = "A code stands for scale × (code − zero point). An input that never varied in calibration is ignored."
    return report.Table(("Bits", "Name", "Signed", "From", "To", "Scale", "Zero point"), rows, caption)
