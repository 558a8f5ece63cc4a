import itertools

import numpy as np
import pytest

from knotsmith import Format
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, trace
from knotsmith.network.adders import digit_counts, signed_digits, weighted_sums


def circuit_of(weights, biases, widths):
    formats = tuple(Format(int(bits), False) for bits in widths)
    inputs = tuple(map(graph.port, formats))
    sums = tuple(weighted_sums(inputs, np.array(weights), np.array(biases)))
    return Circuit(inputs, sums, formats, tuple(Format(node.width, node.is_signed) for node in sums))


def adders(circuit):
    return sum(node.op is graph.Op.ADD and node.args[1].low < node.args[1].high for node in circuit.nodes)


def test_signed_digits_give_the_value_with_no_two_adjacent():
    for value in range(-300, 300):
        digits = list(signed_digits(value))
        assert sum(sign << place for place, sign in digits) == value
        assert all(b - a > 1 for (a, _), (b, _) in itertools.pairwise(digits))
        assert digit_counts(np.array(value)) == len(digits)


@pytest.mark.parametrize("seed", range(12))
def test_sums_are_exact_and_their_ranges_are_reached(seed):
    random = np.random.default_rng(seed)
    count, outputs = random.choice([1, 3, 9, 40]), random.integers(1, 7)
    weights = random.integers(-300, 300, (outputs, count)) * (random.random((outputs, count)) < 0.8)
    biases, widths = random.integers(-999, 999, outputs), random.integers(1, 9, count)
    circuit, tops = circuit_of(weights, biases, widths), (1 << widths) - 1
    codes = np.vstack([(weights > 0) * tops, (weights < 0) * tops, random.integers(0, tops + 1, (200, count))])
    sums = codes @ weights.T + biases
    assert (evaluate(circuit, codes) == sums).all()
    assert [(node.low, node.high) for node in circuit.outputs] == list(zip(sums.min(0), sums.max(0), strict=True))
    assert all(node.low <= v.min() and v.max() <= node.high for node, v in trace(circuit, list(codes.T)))


def test_common_terms_are_added_once():
    assert adders(circuit_of([[1, 1], [4, 4], [-2, -2]], [0, 0, 0], [8, 8])) == 1
    weights = np.random.default_rng(0).integers(-127, 128, (16, 16))
    assert adders(circuit_of(weights, [0] * 16, [8] * 16)) < 0.65 * (digit_counts(weights).sum() - 16)
