import numpy as np
import pytest

from knotsmith.circuit import graph as g
from knotsmith.circuit import serial
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import tighten
from knotsmith.circuit.expansion import expanded
from knotsmith.circuit.graph import Op
from knotsmith.circuit.packing import Packing
from knotsmith.compiler.mapping.fences import fenced
from knotsmith.compiler.mapping.levels import Aim
from knotsmith.compiler.mapping.regions import regions_of
from knotsmith.compiler.mapping.tables import with_tables_mapped
from knotsmith.core.format import Format
from knotsmith.hardware import Hardware

BYTE = Format(8, False)


def circuit_of(x, *outputs):
    return Circuit((x,), outputs, (BYTE,), tuple(Format(node.width, node.is_signed) for node in outputs))


def mapped(circuit, lut_inputs=4, work=2e4, *, aim=Aim.AREA):
    return tighten(with_tables_mapped(circuit, lut_inputs, work, aim))


def luts_in(circuit):
    return [node for node in expanded(circuit).nodes if node.op is Op.TABLE]


@pytest.mark.parametrize("aim", Aim)
@pytest.mark.parametrize("lut_inputs", [4, 6])
def test_random_circuits_keep_their_values_in_words_and_in_luts(lut_inputs, aim, random_datapath, outputs_of):
    for seed in range(lut_inputs + aim.value, 120, 5):
        circuit = random_datapath(seed, 0.3) if seed % 3 else tighten(random_datapath(seed, 0.3))
        result = fenced(mapped(circuit, lut_inputs, 3e3, aim=aim), lut_inputs)
        reopened = serial.from_fields(serial.to_fields(result))
        for form in (result, expanded(result), expanded(reopened)):
            assert np.array_equal(outputs_of(form), outputs_of(circuit)), seed
        assert all(lut.args[0].width <= lut_inputs for lut in luts_in(result) if lut.kept), seed


@pytest.mark.needs("iverilog", "ghdl", "cc")
@pytest.mark.parametrize(("seed", "lut_inputs", "stages"), [(0, 4, 0), (1, 6, 0), (4, 4, 3), (3, 6, 1)])
def test_every_back_end_agrees(seed, lut_inputs, stages, random_datapath):
    circuit = fenced(mapped(random_datapath(seed, 0.4), lut_inputs, 3e3), lut_inputs)
    assert luts_in(circuit)
    assert Hardware("unit", circuit, stages=stages).verify(simulators=["icarus", "ghdl", "c"]).exhaustive


@pytest.mark.parametrize("offset", [0, -20])
def test_words_move_within_their_leeway_to_save_luts(offset, outputs_of):
    x, exact = g.port(BYTE), np.rint(40 * np.sin(np.arange(64) / 41)).astype(int) + offset
    leeway = np.clip(exact[:, None] + np.arange(-2, 3), exact.min(), exact.max())
    loose, tight = (mapped(circuit_of(x, g.table(g.bits(x, 2, 6), exact, each))) for each in (leeway, None))
    assert np.abs(outputs_of(loose)[:, 0] - exact.repeat(4)).max() <= 2
    assert np.array_equal(outputs_of(tight)[:, 0], exact.repeat(4))
    assert len(luts_in(loose)) < 0.7 * len(luts_in(tight))


def test_tables_on_one_address_take_the_same_choice(outputs_of):
    x, options = g.port(BYTE), np.random.default_rng(0).integers(0, 16, (2, 32, 3))
    options[:, :2] = [[0], [15]]
    address = g.bits(x, 0, 5)
    result = mapped(circuit_of(x, *(g.table(address, each[:, 0], each) for each in options)))
    taken = outputs_of(result)[:32].T[:, :, None] == options
    assert taken.all(axis=0).any(axis=1).all()
    assert not taken[..., 0].all()


@pytest.mark.parametrize(
    ("sizes", "address_bits"), [((24, 24, 24), 5), ((9, 2), 11)], ids=["too wide together", "one too large"]
)
def test_tables_that_cannot_be_annealed_together_still_take_the_same_choice(sizes, address_bits, outputs_of):
    form, random = Format(address_bits, False), np.random.default_rng(0)
    x, options = g.port(form), np.array([random.integers(0, 1 << size, (1 << address_bits, 3)) for size in sizes])
    options[:, 0], options[:, 1] = 0, (1 << np.array(sizes)[:, None]) - 1
    tables = tuple(g.table(x, each[:, 0], each) for each in options)
    result = mapped(Circuit((x,), tables, (form,), tuple(Format(size, False) for size in sizes)), work=1e5)
    assert (outputs_of(result).T[:, :, None] == options).all(axis=0).any(axis=1).all()


def test_bits_that_nothing_reads_take_no_luts(outputs_of):
    x, words = g.port(BYTE), np.random.default_rng(0).integers(-128, 128, 16)
    result = mapped(circuit_of(x, g.bits(g.table(g.bits(x, 0, 4), words), 3, 2)))
    assert np.array_equal(outputs_of(result)[:16, 0], words >> 3 & 3)
    assert len(luts_in(result)) == 2


def test_a_table_may_be_wider_than_the_sum_that_reads_it(outputs_of):
    x, codes = g.port(BYTE), np.arange(256)
    rest = g.add(x, g.table(g.bits(x, 3, 5), -8 * np.arange(32) + np.arange(32) % 3))
    result = mapped(tighten(circuit_of(x, rest)))
    assert np.array_equal(outputs_of(result)[:, 0], codes % 8 + codes // 8 % 3)


def test_addresses_that_cannot_occur_are_free():
    x = g.port(BYTE)
    address = g.add(g.bits(x, 0, 4), g.bits(x, 4, 4))  # never 31
    result = mapped(circuit_of(x, g.table(address, (np.arange(32) & 15) == 15)))
    (lut,) = luts_in(result)
    assert lut.args[0].width == 4
    (region,) = regions_of(Packing(circuit_of(x, g.table(address, np.arange(32) % 3))), 5)
    assert region.cases().possible.tolist() == [True] * 31 + [False]


def test_a_region_takes_in_the_logic_around_its_table_but_not_across_an_adder():
    x, words = g.port(BYTE), np.random.default_rng(0).integers(0, 8, 16)
    low = g.bits(x, 0, 4)
    folded = g.select(g.bits(x, 4), g.invert_bits(low, 4), low)
    first = g.table(folded, words)
    second = g.table(g.add(first, g.bits(x, 5, 3)), words)
    later, earlier = regions_of(Packing(circuit_of(x, second)), 7)
    assert (later.inner, earlier.inner, earlier.outputs) == ((second,), (folded, first), (first,))
    assert earlier.inputs == tuple((x, place) for place in range(5))
