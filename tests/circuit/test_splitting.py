import numpy as np
import pytest

from knotsmith import Format
from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, trace
from knotsmith.circuit.graph import Op
from knotsmith.circuit.packing import ADDERS
from knotsmith.circuit.splitting import GRAINS, Grain, split
from knotsmith.emit.vectors import sample_codes


@pytest.mark.parametrize("seed", range(12))
def test_pieces_compute_what_the_whole_did_and_stay_in_their_ranges(random_circuit, seed):
    circuit, oracle = random_circuit(seed)
    codes = sample_codes(circuit, 40)
    expected = [oracle(row) for row in codes]
    for grain in (GRAINS[seed % len(GRAINS)], Grain(3, 2)):
        pieces = split(circuit, grain)
        assert evaluate(pieces, codes).tolist() == expected
        assert all(node.low <= v.min() and v.max() <= node.high for node, v in trace(pieces, list(codes.T)))


def squared_and_looked_up():
    form = Format(10)
    x, words = g.port(form), np.rint(3000 * np.sin(np.arange(1024) / 100)).astype(int)
    y = g.add(g.multiply(x, x), g.table(g.bits(x, 0, 10), words).named("wave"))
    return Circuit((x,), (y,), (form,), (Format(21),)), lambda codes: codes * codes + words[codes % 1024]


def test_no_piece_is_larger_than_the_grain():
    circuit, meaning = squared_and_looked_up()
    pieces, codes = split(circuit, Grain(8, 5)), Format(10).codes()[:, None]
    assert (evaluate(pieces, codes) == meaning(codes)).all()
    assert not any(node.op is Op.MULTIPLY for node in pieces.nodes)
    assert max(node.args[0].width for node in pieces.nodes if node.op is Op.TABLE) == 5
    assert max(node.width for node in pieces.nodes if node.op in ADDERS) <= 8 + 2  # with a carry in and a carry out


def test_what_goes_into_a_hard_block_stays_whole():
    circuit, _ = squared_and_looked_up()
    assert split(circuit, Grain(32, 4), hard_blocks=True) is circuit
