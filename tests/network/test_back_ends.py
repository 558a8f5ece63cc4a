"""Models of each shape, from each source: close to the original, and the same in every back end."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch

import knotsmith as ks
from knotsmith.circuit.evaluate import evaluate

pytestmark = pytest.mark.needs("iverilog", "verilator", "ghdl", "cc")


def check(design, rows, expected, simulators):
    assert np.sqrt(np.mean((design(rows) - expected) ** 2 / expected.var(axis=0))) <= 0.02
    codes = design.test_codes()[::32]
    assert (evaluate(design.circuit, codes) == design.evaluate(codes)).all()
    assert list(design.verify(codes, simulators=simulators).ran) == simulators


def test_a_residual_network_and_convolutions(small_model):
    module, rows, path = small_model
    expected = module(torch.tensor(rows)).numpy()
    # Verilator takes seconds to build even the smallest of these.
    simulators = ["icarus", *["verilator"] * (path.stem == "residual"), "c"]
    check(ks.compile_network(module, rows), rows, expected, simulators)
    check(ks.compile_network(path, rows), rows, expected, ["ghdl"])


def test_a_keras_export():
    path = Path(__file__).with_name("importers") / "keras_cnn1d.onnx"
    rows = np.random.default_rng(0).normal(size=(200, 12, 2)).astype(np.float32)
    session = onnxruntime.InferenceSession(path)
    (expected,) = session.run(None, {session.get_inputs()[0].name: rows})
    check(ks.compile_network(path, rows), rows, expected, ["c"])
