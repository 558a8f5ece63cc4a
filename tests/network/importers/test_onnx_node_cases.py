"""The ONNX standard's own cases for each operator that is claimed, from the installed package."""

import re
import warnings
from importlib import import_module
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.case import node as standard
from scipy import special

from knotsmith.core.errors import InputError
from knotsmith.network.importers.from_onnx import run_model
from knotsmith.network.importers.onnx_operators import HANDLERS
from knotsmith.network.importers.recording import Recording

MODULES = {
    "And": "and_",
    "Or": "or_",
    "Not": "not_",
    "GreaterOrEqual": "greater_or_equal",
    "LessOrEqual": "less_or_equal",
    "BatchNormalization": "batch_normalization",
}
# These can join the values of several inputs. For the rest, all inputs but the first are constants.
JOINING = ("Add", "Sub", "Sum", "Mean", "Max", "Min", "Concat")
# The variants that the manual lists as refused.
REFUSED = {
    "BatchNormalization": "training mode",
    "Dropout": "training mode|first result",
    "MaxPool": "first result",
    "QuantizeLinear": "in blocks",
    "DequantizeLinear": "in blocks",
    "Cast": "rounds to float8",
    "CastLike": "rounds to float8",
    "Resize": "interpolates",
    "ScatterND": "accumulates",
    **dict.fromkeys(("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"), "no elements"),
}


def cases(operator):
    with warnings.catch_warnings(action="ignore"):
        import_module(f"{standard.__name__}.{MODULES.get(operator, operator.lower())}")
    return [case for case in standard._NodeTestCases if [node.op_type for node in case.model.graph.node] == [operator]]


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def imported_outputs(model, inputs, variable):
    recording = Recording()
    signals = [recording.input(array.shape, 1)[0] for array in inputs[:variable]]
    names = [value.name for value in model.graph.input]
    outputs = run_model(model, dict(zip(names, [*signals, *inputs[variable:]], strict=True)), recording)
    network = recording.finish(outputs, 1).network
    row = np.concatenate([array.astype(np.float64).ravel() for array in inputs[:variable]])
    flat = np.split(network(row[None])[0], np.cumsum([np.prod(output.shape, dtype=int) for output in outputs]))
    return [values.reshape(output.shape) for values, output in zip(flat, outputs, strict=False)]


@pytest.mark.parametrize("operator", sorted(HANDLERS))
def test_the_standards_cases_pass(operator, monkeypatch):
    monkeypatch.setattr("knotsmith.network.floating.MAX_WEIGHTS", 2**22)
    passed = 0
    for case in cases(operator):
        inputs, expected = ([as_array(value) for value in side] for side in case.data_sets[0])
        tensors = [*inputs, *expected]
        if not all(isinstance(each, np.ndarray | np.generic) and each.dtype.kind in "biuf" for each in tensors):
            continue  # strings, sequences and types that NumPy lacks
        if not all(each.size for each in (inputs[0], *expected)) or sum(each.size for each in inputs) > 10_000:
            continue
        if operator == "Mul" and expected[0].dtype.itemsize == 1:
            continue  # these products wrap around, and the importer's integers do not
        try:
            outputs = imported_outputs(case.model, inputs, len(inputs) if operator in JOINING else 1)
        except InputError as error:
            if re.search(REFUSED.get(operator, "^$"), str(error)):
                continue
            raise
        for got, wanted in zip(outputs, expected, strict=True):
            if "Softmax" in operator:
                axis = next((each.i for each in case.model.graph.node[0].attribute), -1)
                got = (special.softmax if operator == "Softmax" else special.log_softmax)(got, axis)
            assert got.shape == wanted.shape, case.name
            np.testing.assert_allclose(
                got, wanted.astype(np.float64), case.rtol, max(case.atol, 1e-6), err_msg=case.name
            )
        passed += 1
    assert passed


def test_the_manual_lists_exactly_these_operators():
    page = (Path(__file__).parents[3] / "docs" / "importing.md").read_text()
    table = page.split("| kind | operators |")[1].split("\n\n")[0]
    assert sorted(re.findall(r"\b[A-Z]\w+", table)) == sorted(HANDLERS)
