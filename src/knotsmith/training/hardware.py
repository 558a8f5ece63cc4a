"""A run's network as hardware, in the table's own units."""

from typing import Any

import numpy as np

from knotsmith.core.errors import InputError
from knotsmith.functions import as_target
from knotsmith.network import NetworkDesign
from knotsmith.network.model import Curve, Dense, Model, TestSet
from knotsmith.network.search import compile_model
from knotsmith.training.run import Run


def compile_run(run: Run, bits: int | None = None, *, max_loss: float | None = None, **options: Any) -> NetworkDesign:
    """Takes `compile_network`'s options. Standardisation is folded in, so formats describe raw values."""
    network, encoding, target = run.network, run.encoding, run.target
    layers = []
    for depth, layer in enumerate(network.layers):
        curves: list[Curve] = []
        if layer.pieces is not None:
            curves = [network.curve(depth, channel) for channel in range(len(layer.bias))]
        elif layer is not network.layers[-1]:
            curves = [as_target(network.activation)] * len(layer.bias)
        layers.append(Dense(layer.weight.astype(np.float64), layer.bias.astype(np.float64), curves))
    outputs = [target.name] if target.classes is None else [f"{target.name}={label}" for label in target.classes]
    mean, scale = encoding.input_mean, encoding.input_scale
    model = Model(layers, encoding.input_names, outputs).in_raw_units(mean, scale, target.mean, target.scale)
    answers = run.test_targets if target.classes else run.test_targets[:, None] * target.scale + target.mean
    test = TestSet(run.test_inputs * scale + mean, answers, target.metric) if len(answers) else None
    if test is None and max_loss is not None:
        raise InputError("A loss is measured on held-out rows, and this run has none. Train with --test-fraction 0.2.")
    return compile_model(model, run.calibration * scale + mean, bits, test=test, max_loss=max_loss, **options)
