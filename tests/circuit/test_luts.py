"""Tables that carry their own look-up tables."""

import json
from dataclasses import replace

import pytest

from knotsmith.circuit import graph as g
from knotsmith.circuit import serial
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, tighten
from knotsmith.circuit.expansion import expanded
from knotsmith.circuit.graph import Op
from knotsmith.circuit.luts import Lut, LutNetwork
from knotsmith.core.format import Format

FORM = Format(3, False)
# A full adder: signal 3 is the first two bits' XOR, 4 the sum, and 5 the carry.
ADDER = LutNetwork(3, (Lut((0, 1), 0b0110), Lut((3, 2), 0b0110), Lut((0, 2, 3), 0b11001010)), (4, 5))
ONES = [bin(code).count("1") for code in range(8)]


def with_tables(*tables):
    x = g.port(FORM)
    outputs = tuple(replace(g.table(x, words), luts=ADDER._replace(outputs=signals)) for words, signals in tables)
    return Circuit((x,), outputs, (FORM,), (Format(4),) * len(outputs))


def saved(circuit):
    return json.loads(json.dumps(serial.to_fields(circuit)))


def test_each_lut_becomes_one_kept_table_that_the_words_share():
    signed = [ones - 4 * (ones > 1) for ones in ONES]
    carries = [ones >> 1 for ones in ONES]
    plain = expanded(with_tables((ONES, (4, 5)), (signed, (4, 5)), (carries, (5,))))
    assert evaluate(plain, FORM.codes()[:, None]).T.tolist() == [ONES, signed, carries]
    assert [(node.width, node.kept, node.luts) for node in plain.nodes if node.op is Op.TABLE] == [(1, True, None)] * 3


def test_depths_and_pruning():
    assert ADDER.depths() == [0, 0, 0, 1, 2, 2]
    assert ADDER._replace(outputs=(5,)).pruned() == LutNetwork(3, (ADDER.luts[0], ADDER.luts[2]), (4,))


@pytest.mark.parametrize("codes", [[0, 1, 2, 3, 4, 5, 6, 7], [0, 1, 2], [1, 3, 6]], ids=str)
def test_luts_reopen_however_narrow_their_table_has_become(codes):
    x = g.port(FORM)
    address = g.table(x, (codes * 8)[:8])
    circuit = tighten(Circuit((x,), (replace(g.table(address, ONES), luts=ADDER, low=0, high=3),), (FORM,), (FORM,)))
    reopened = serial.from_fields(saved(circuit))
    assert reopened.outputs[0].luts == ADDER
    assert evaluate(expanded(reopened), FORM.codes()[:, None])[:, 0].tolist() == [ONES[c] for c in (codes * 8)[:8]]


@pytest.mark.parametrize(("words", "signals"), [(ONES, (4, 5)), ([ones >> 1 for ones in ONES], (5,))])
@pytest.mark.parametrize("entry", range(8))
def test_luts_that_differ_from_the_words_in_one_bit_are_refused(words, signals, entry):
    fields = saved(with_tables((words, signals)))
    _, luts, _ = fields["nodes"][1]["luts"]
    luts[2][1] ^= 1 << entry
    with pytest.raises(ValueError, match="breaks the rules of table"):
        serial.from_fields(fields)


def test_luts_that_leave_the_table_s_range_are_refused():
    with pytest.raises(ValueError, match="leaves its range"):
        serial.from_fields(saved(with_tables(([min(ones, 2) for ones in ONES], (4, 5)))))


@pytest.mark.parametrize(
    "network",
    [
        ADDER._replace(inputs=2),
        ADDER._replace(inputs=40),
        ADDER._replace(outputs=(4,)),
        ADDER._replace(outputs=(4, 6)),
        ADDER._replace(outputs=(4, -1)),
        ADDER._replace(luts=(Lut((0, 4), 6), *ADDER.luts[1:])),
        ADDER._replace(luts=(*ADDER.luts, Lut((0,) * 7, 1))),
    ],
)
def test_a_malformed_network_is_refused(network):
    fields = saved(with_tables((ONES, (4, 5))))
    fields["nodes"][1]["luts"] = network
    with pytest.raises(ValueError, match="breaks the rules of table"):
        serial.from_fields(fields)
