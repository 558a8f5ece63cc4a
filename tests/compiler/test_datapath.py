"""The polynomial datapath is read three ways: as a graph, as the search's integer model, and as an estimate."""

import numpy as np
import pytest

from knotsmith import Format
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, tighten
from knotsmith.compiler.cost import DEVICES, parts_of
from knotsmith.compiler.polynomial.build import build_datapath
from knotsmith.compiler.polynomial.datapath import Datapath, Product
from knotsmith.compiler.polynomial.estimate import datapath_parts
from knotsmith.compiler.polynomial.model import above_constant, model_of

SEGMENTS = 8


def random_datapath(random):
    products = []
    for _ in range(random.integers(1, 4)):
        digits, guard, resolution = random.integers([2, -2, -2], [9, 5, 4]).tolist()
        coarse = int(random.integers(max((digits + 1) // 2 - 1, 1)))
        products.append(Product(digits, int(random.integers(2)), guard, coarse, resolution))
    datapath = Datapath(int(random.integers(-2, 5)), tuple(products), booth=bool(random.integers(4)))
    tops = [1 << (12 - 2 * k + bits.coefficient) for k, bits in enumerate(datapath.fractions())]
    return datapath, random.integers(np.negative(tops), tops, (SEGMENTS, len(tops)))


def as_circuit(datapath, coefficients, carry=0):
    """Its input is the segment's number above t."""
    form = Format((len(coefficients) - 1).bit_length() + datapath.digits, signed=False)
    x = graph.port(form)
    tables = [graph.table(graph.shift(x, -datapath.digits), column) for column in coefficients.T]
    y = build_datapath(datapath, tables, graph.bits(x, 0, datapath.digits), graph.constant(carry))
    return Circuit((x,), (y,), (form,), (Format(32),))


def outputs_of(circuit):
    return evaluate(circuit, circuit.input_formats[0].codes()[:, None])[:, 0]


def modelled(datapath, coefficients):
    stages, rows, digits, _ = model_of(datapath, [0, 0, 0])
    sums = [
        (row[0] << stages[0]["lift"]) + above_constant(stages, rows, t, row)
        for row in coefficients
        for t in range(1 << digits)
    ]
    return np.array(sums) >> stages[0]["fraction"]


@pytest.mark.parametrize("seed", range(60))
def test_the_graph_and_the_integer_model_agree_on_every_bit(seed):
    datapath, coefficients = random_datapath(np.random.default_rng(seed))
    carry = seed % 2
    assert np.array_equal(
        outputs_of(as_circuit(datapath, coefficients, carry)), modelled(datapath, coefficients) + carry
    )


def test_the_estimate_follows_the_price_of_the_graph():
    ratios = []
    for seed in range(60):
        datapath, coefficients = random_datapath(np.random.default_rng(seed))
        built = parts_of(tighten(as_circuit(datapath, coefficients)), DEVICES["lut4"])
        guessed = datapath_parts(datapath, coefficients)
        arithmetic = ("sum", "multiple", "choice", "product")
        ratios.append(sum(guessed[part] for part in arithmetic) / sum(built[part] for part in arithmetic))
    assert np.median(ratios) == pytest.approx(1, abs=0.05)
    assert 0.6 < min(ratios) <= max(ratios) < 1.25


def test_the_example_in_the_manual():
    datapath = Datapath(2, (Product(digits=4, rounded=0, guard=2, coarse=0, resolution=0),))
    assert [(row.place, row.bias, row.shift) for row in datapath.rows()[0]] == [(0, 1, -2), (2, 2, 0)]
    assert model_of(datapath, [0]).stages[0]["pivot"] == 9 / 16
    assert outputs_of(as_circuit(datapath, np.array([[402, 11]])))[0b0111] == 98
