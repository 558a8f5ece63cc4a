"""A run's network as hardware, in the table's own units."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from knotsmith.area.counting import area_of
from knotsmith.area.prices import FABRICS
from knotsmith.core.errors import InputError
from knotsmith.core.ports import PLAIN_PORTS
from knotsmith.functions import as_target
from knotsmith.network.classes import Classifier
from knotsmith.network.design import NetworkDesign
from knotsmith.network.driver import compile_float
from knotsmith.network.floating import Activation, FloatNetwork
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.options import NetworkOptions
from knotsmith.network.quantizing.closeness import Calibration
from knotsmith.network.scores import HeldOut, Scores
from knotsmith.training.circuit import TrainedCircuit
from knotsmith.training.run import Run


def compile_run(run: Run, options: NetworkOptions) -> NetworkDesign:
    if isinstance(run.network, TrainedCircuit):
        return _circuit_design(run, run.network.integers, options)
    encoding, target, classifier = run.encoding, run.target, classifier_of(run)
    mean, scale = encoding.input_mean, encoding.input_scale
    answers = run.test_targets if classifier else run.test_targets[:, None] * target.scale + target.mean
    test = HeldOut(run.test_inputs * scale + mean, answers, classifier) if len(answers) else None
    if test is None and options.max_loss is not None:
        raise InputError("A loss is measured on held-out rows, and this run has none. Train with --test-fraction 0.2.")
    # A run keeps only some of its training rows, but the ends of each column over all of them.
    low, high = np.array([(each.low, each.high) for each in encoding.features for _ in each.input_names]).T
    calibration = Calibration((run.calibration * scale + mean).clip(low, high), low, high)
    return compile_float(float_network(run), calibration, options, test=test, classifier=classifier)


def _circuit_design(run: Run, network: IntegerNetwork, options: NetworkOptions) -> NetworkDesign:
    """Exactly the network that was trained. Its area is counted for its own device, unless another is named."""
    if options.bits is not None or options.max_loss is not None:
        option = "bits" if options.max_loss is None else "max_loss"
        raise InputError(
            f"This network was trained for area, and its bits are settled. Leave out {option}, or train for "
            "another area."
        )
    encoding, metric, record = run.encoding, run.target.metric, run.record
    scores = (
        Scores(record["test_rows"], metric=metric, fixed_score=record[f"test_{metric}"])
        if record.get("test_rows")
        else None
    )
    rows = np.vstack([run.test_inputs, run.calibration]) * encoding.input_scale + encoding.input_mean
    options = replace(options, device=options.device or record["device"])
    names = encoding.input_names, run.target.output_names
    design = NetworkDesign.of(network, *names, rows, scores=scores, classifier=classifier_of(run), options=options)
    return _counted(design, record) if options.device == record["device"] else design


def _counted(design: NetworkDesign, record: Mapping[str, Any]) -> NetworkDesign:
    """With its area counted as training counted it, and notes on whatever comes on top of the budget."""
    total, notes = round(area_of(design.network, FABRICS[design.device])), []
    if design.classifier and design.classifier.is_decided:
        excess = total - record["budget"]
        verdict = f"{excess:,} over" if excess > 0 else "within"
        notes.append(
            f"Choosing the class takes {total - record['area']:,} of those {total:,} {record['unit']}, which is "
            f"{verdict} the budget of {record['budget']:,}."
        )
    if design.device != "cpu" and (design.stages or design.ports != PLAIN_PORTS):
        notes.append("The area leaves out registers, further lanes and stream ports. Synthesis measures them all.")
    return replace(design, counted_area=total, notes=tuple(notes))


def classifier_of(run: Run) -> Classifier | None:
    return None if run.target.classes is None else Classifier(tuple(map(str, run.target.classes)))


def float_network(run: Run) -> FloatNetwork:
    """From raw feature values to the target's values, or to a score for each class: standardisation is folded in."""
    network, encoding, target = run.perceptron, run.encoding, run.target
    layers = []
    for depth, layer in enumerate(network.layers):
        weight, bias = layer.weight.astype(np.float64), layer.bias.astype(np.float64)
        curves: list[Activation] = []
        if depth == 0:
            weight = weight / encoding.input_scale
            bias = bias - weight @ encoding.input_mean
        if layer is network.layers[-1]:
            weight, bias = weight * target.scale, bias * target.scale + target.mean
        elif layer.pieces is None:
            curves = [as_target(network.activation)] * len(bias)
        else:
            curves = [network.curve(depth, channel) for channel in range(len(bias))]
        layers.append((weight, bias, curves))
    return FloatNetwork.chain(layers, encoding.input_names, target.output_names)
