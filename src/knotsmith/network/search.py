"""`compile_network`, and the search for the fewest bits."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from knotsmith import compiler
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.pipeline import MAX_STAGES
from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InfeasibleError, InputError, require_integer
from knotsmith.core.format import Format
from knotsmith.core.names import check_name
from knotsmith.network.design import KEPT_ROWS, NetworkDesign
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.model import Curve, Model, TestSet, as_array, as_rows, forward, nrmse
from knotsmith.network.quantize import encode, quantize
from knotsmith.network.scores import Scores

if TYPE_CHECKING:
    from torch import nn

MIN_BITS, DEFAULT_BITS, MAX_BITS = 2, 8, 16
MAX_SEARCH_BITS = 12
MIN_CALIBRATION_ROWS, MAX_CALIBRATION_ROWS = 8, 8192


def compile_network(
    model: "nn.Module",
    calibration: Any,
    bits: int | None = None,
    *,
    test: tuple[Any, Any] | None = None,
    metric: str | None = None,
    max_loss: float | None = None,
    stages: int = 0,
    name: str = "network",
    input_names: Sequence[str] | None = None,
) -> NetworkDesign:
    """Compile a sequential PyTorch model to one integer circuit.

    `calibration` holds typical inputs, (rows, inputs); they set the range of every value. No input or activation gets
    more than `bits` bits, 8 by default. `test=(inputs, targets)` is scored by `metric`: "accuracy" if the targets are
    one class number a row for several outputs, else "nrmse". With `max_loss`, the result has the fewest bits, up to
    `bits` or 12, at which accuracy falls by no more than that, or NRMSE rises by no more than that share of itself.
    """
    from knotsmith.network.from_torch import layers_of

    rows = as_array("the calibration inputs", calibration)
    rows = as_rows("the calibration inputs", rows, math.prod(rows.shape[1:]) or 1, MIN_CALIBRATION_ROWS)
    layers = layers_of(model, rows.shape[1])
    names = getattr(calibration, "columns", None) if input_names is None else input_names
    inputs = [f"x{index}" for index in range(rows.shape[1])] if names is None else [str(name) for name in names]
    described = Model(layers, inputs, [f"y{index}" for index in range(len(layers[-1].bias))])
    held_out = None if test is None else TestSet.of(described, test, metric)
    return compile_model(described, rows, bits, test=held_out, max_loss=max_loss, stages=stages, name=name)


def compile_model(
    model: Model,
    calibration: Floats,
    bits: int | None = None,
    *,
    test: TestSet | None = None,
    max_loss: float | None = None,
    stages: int = 0,
    name: str = "network",
) -> NetworkDesign:
    """As `compile_network`, for a network that is already in arrays. It needs no PyTorch."""
    check_name(name)
    stages = require_integer("stages", stages, 0, MAX_STAGES)
    default = DEFAULT_BITS if max_loss is None else MAX_SEARCH_BITS
    most = require_integer("bits", default if bits is None else bits, MIN_BITS, MAX_BITS)
    if max_loss is not None and not (isinstance(max_loss, Real) and 0 <= max_loss < 1):
        raise InputError(f"max_loss={max_loss!r} is not allowed. Give a share from 0 to under 1, such as 0.02 for 2%.")
    if max_loss is not None and test is None:
        raise InputError("max_loss is measured on held-out rows, and there are none. Give test=(inputs, targets).")
    if len(calibration) > MAX_CALIBRATION_ROWS:
        calibration = np.random.default_rng(0).choice(calibration, MAX_CALIBRATION_ROWS, replace=False)
    inputs = calibration if test is None else test.inputs
    reference = forward(model.layers, inputs)
    trials: dict[int, Scores] = {}
    for width in range(most if max_loss is None else MIN_BITS, most + 1):
        network = quantize(model.layers, calibration, width, _compiled)
        scores = _scores(network, inputs, reference, test)
        if max_loss is None or test is None:
            break
        trials[width] = scores
        assert scores.float_score is not None
        assert scores.fixed_score is not None
        if test.loss(scores.float_score, scores.fixed_score) <= max_loss + 1e-12:
            break
    else:
        raise InfeasibleError(
            f"No width up to {most} bits keeps the loss within {max_loss:g}. At {most} bits: {scores} "
            "Allow a larger loss, or more bits."
        )
    examples = encode(network.input_formats, inputs[:KEPT_ROWS])
    return NetworkDesign(name, network, width, stages, model.input_names, model.output_names, scores, trials, examples)


def _compiled(curve: Curve, source: Format, result: Format) -> Circuit:
    return compiler.compile(curve, input=source, output=result, effort="quick", name="curve").circuit


def _scores(network: IntegerNetwork, inputs: Floats, reference: Floats, test: TestSet | None) -> Scores:
    formats = network.input_formats
    outputs = network.output_formats[0].decode(network(encode(formats, inputs)))
    low, high = np.array([form.decode([-0.5, form.max_code + 0.5]) for form in formats]).T
    outside = ((inputs < low) | (inputs > high)).any(axis=1)
    in_range = nrmse(np.where(outside[:, None], reference, outputs), reference)
    tested = () if test is None else (test.metric, test.score(reference), test.score(outputs))
    return Scores(len(inputs), nrmse(outputs, reference), in_range, float(outside.mean()), *tested)
