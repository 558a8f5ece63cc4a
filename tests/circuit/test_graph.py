import numpy as np
import pytest

from knotsmith import Format, InfeasibleError
from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, tighten, trace
from knotsmith.emit.vectors import sample_codes


@pytest.mark.parametrize("seed", range(20))
def test_the_evaluator_equals_plain_integers_and_stays_within_every_range(random_circuit, seed):
    circuit, oracle = random_circuit(seed)
    codes = sample_codes(circuit, 100)
    assert evaluate(circuit, codes).tolist() == [oracle(row) for row in codes]
    for node, values in trace(circuit, list(codes.T)):
        assert node.low <= values.min() <= values.max() <= node.high, node


@pytest.mark.parametrize("seed", range(10))
def test_tightening_keeps_the_function_and_makes_each_range_exact(random_circuit, seed):
    circuit, oracle = random_circuit(seed, ["s7.0" if seed % 2 else "u6.0"])
    codes, tight = circuit.input_formats[0].codes(), tighten(circuit)
    assert evaluate(tight, codes[:, None]).tolist() == [oracle([code]) for code in codes]
    for node, values in trace(tight, [codes]):
        assert (node.low, node.high) == (values.min(), values.max()), node


@pytest.mark.parametrize(
    ("low", "high", "width"),
    [(0, 0, 1), (0, 255, 8), (0, 256, 9), (-1, 0, 1), (-128, 127, 8), (-129, 0, 9), (-1, 128, 9)],
)
def test_a_width_is_the_fewest_bits_for_the_range(low, high, width):
    assert g.width_of(low, high) == width


def test_a_value_too_wide_for_the_evaluator_is_refused():
    x = g.port(Format(40))
    with pytest.raises(InfeasibleError, match="80 bits"):
        g.multiply(x, x)


def test_a_copy_reads_a_narrower_source():
    form, small = Format(4, False), Format(2, False)
    x, source = g.port(form), g.port(small)
    unit = Circuit((x,), (g.table(x, np.arange(16) ** 2),), (form,), (Format(8, False),))
    outer = Circuit((source,), unit.instantiate([source]), (small,), unit.output_formats)
    assert evaluate(outer, small.codes()[:, None]).ravel().tolist() == [0, 1, 4, 9]
