import numpy as np
import pytest

from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import tighten, trace
from knotsmith.circuit.packing import ADDERS
from knotsmith.compiler.mapping.sums import with_sums_rebuilt
from knotsmith.core.format import Format


@pytest.mark.parametrize("for_speed", [False, True])
@pytest.mark.parametrize("lut_inputs", [4, 6])
def test_random_sums_keep_their_values_and_stay_in_their_ranges(lut_inputs, for_speed, random_datapath, outputs_of):
    for seed in range(120):
        circuit = random_datapath(seed) if seed % 3 else tighten(random_datapath(seed))
        rebuilt = with_sums_rebuilt(circuit, lut_inputs, for_speed=for_speed)
        assert np.array_equal(outputs_of(rebuilt), outputs_of(circuit)), seed
        for node, values in trace(rebuilt, [circuit.input_formats[0].codes()]):
            assert node.low <= values.min() <= values.max() <= node.high, seed


def summed(sizes):
    form = Format(sum(sizes), False)
    x, total = g.port(form), g.constant(0)
    for start, size in zip(np.cumsum([0, *sizes]).tolist(), sizes, strict=False):
        total = g.add(total, g.bits(x, start, size))
    return Circuit((x,), (total,), (form,), (Format(total.width, False),))


def adders_in_a_row(node):
    return (node.op in ADDERS) + max(map(adders_in_a_row, node.args), default=0)


def test_for_speed_a_chain_becomes_a_tree():
    chain = summed([2] * 8)
    assert adders_in_a_row(chain.outputs[0]) == 7
    assert adders_in_a_row(with_sums_rebuilt(chain, 4, for_speed=True).outputs[0]) == 3


@pytest.mark.parametrize(("terms", "in_a_row"), [(3, 1), (4, 2), (5, 2), (6, 2)])
def test_for_speed_full_adders_save_a_level_where_they_can(terms, in_a_row, outputs_of):
    circuit = summed([2] * terms)
    rebuilt = with_sums_rebuilt(circuit, 4, for_speed=True)
    assert adders_in_a_row(rebuilt.outputs[0]) == in_a_row
    digits = np.arange(4**terms)[:, None] >> 2 * np.arange(terms) & 3
    assert np.array_equal(outputs_of(rebuilt)[:, 0], digits.sum(axis=1))


def test_a_one_bit_term_takes_no_adder(outputs_of):
    circuit = summed([4, 4, 1])
    rebuilt = with_sums_rebuilt(circuit, 4, for_speed=False)
    assert sum(node.op in ADDERS for node in rebuilt.nodes) == 1
    assert outputs_of(rebuilt)[:, 0].tolist() == [x % 16 + x // 16 % 16 + x // 256 for x in range(512)]


def test_a_one_bit_term_keeps_its_weight_where_its_carry_would_reorder_the_adders(outputs_of):
    form = Format(10, False)
    x, codes, total, exact = g.port(form), form.codes(), g.constant(0), 0
    for start, size, place in [(5, 2, 2), (6, 4, 0), (4, 2, 0), (2, 3, 2)]:
        total = g.add(total, g.shift(g.bits(x, start, size), place))
        exact += (codes >> start) % (1 << size) << place
    y = g.add(g.shift(total, -3), g.bits(x, 9))
    rebuilt = with_sums_rebuilt(Circuit((x,), (y,), (form,), (form,)), 4, for_speed=False)
    assert np.array_equal(outputs_of(rebuilt)[:, 0], (exact >> 3) + (codes >> 9))
