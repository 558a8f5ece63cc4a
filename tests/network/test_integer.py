"""Integer networks of every shape, against a plain reading of their specification in Python's own integers."""

import itertools
import json
import subprocess

import numpy as np
import pytest

import knotsmith as ks
from knotsmith import Format
from knotsmith.circuit import graph
from knotsmith.circuit.evaluate import evaluate, trace
from knotsmith.network.integer import Clip, IntegerNetwork, Largest, Lookup, Neuron, Term
from knotsmith.network.neuron import value_ranges
from knotsmith.network.options import NetworkOptions
from knotsmith.network.sharing import digit_counts, signed_digits


def network_of(formats, neurons, outputs=None):
    ranges = value_ranges(formats, neurons)
    outputs = range(len(formats), len(ranges)) if outputs is None else outputs
    results = tuple(Format(ranges[number].width, ranges[number].low < 0) for number in outputs)
    return IntegerNetwork(tuple(formats), tuple(neurons), tuple(outputs), results)


def dense(weights, biases, widths):
    rows = zip(np.array(weights).tolist(), np.array(biases).tolist(), strict=True)
    neurons = [Neuron(tuple(Term(*pair) for pair in enumerate(row)), bias) for row, bias in rows]
    return network_of([Format(int(bits), False) for bits in widths], neurons)


def design_of(network, **options):
    names = [f"a {i}" for i in range(network.widths[0])], [f"b {i}" for i in range(network.widths[-1])]
    return ks.NetworkDesign.of(network, *names, np.zeros((1, network.widths[0])), options=NetworkOptions(**options))


@pytest.fixture(scope="module")
def units():
    return [ks.compile("tanh", input=f"s{bits}.4", output="s6.5", effort="quick").circuit for bits in (6, 9)]


def random_network(seed, units, count=30):
    random = np.random.default_rng(seed)

    def number(low, high):
        return int(random.integers(low, high + 1))

    formats = [Format(number(1, 9), number(0, 3) == 0) for _ in range(number(1, 7))]
    neurons = []
    for known in range(len(formats), len(formats) + count):
        sources = random.integers(known, size=number(0, 6)).tolist()
        if sources and not number(0, 7):
            neurons.append(Largest(tuple(sources), not number(0, 1)))
            continue
        weights = [number(-40, 40) if seed % 2 else (2 * number(0, 1) - 1) << number(0, 6) for _ in sources]
        terms = tuple(
            Term(*pair, number(0, 2), number(0, 1) * number(1, 4)) for pair in zip(sources, weights, strict=True)
        )
        clips = [Clip(0, (1 << number(1, 6)) - 1), Clip(number(-20, 5), number(5, 40))]
        lookup = Lookup(random.integers(-3 * number(0, 1), 16, 1 << number(0, 6)))
        unit = [None, *clips, lookup, lookup, *units][number(0, 4 + len(units))]
        watched = (not number(0, 1), not number(0, 1))
        neurons.append(Neuron(terms, number(0, 1) * number(-99, 99), number(0, 4) + 4 * (unit is None), unit, watched))
    return network_of(formats, neurons, range(len(formats) - 1, len(formats) + count, 1 + seed % 3))


def by_the_book(network, row):
    values = list(row)
    for neuron in network.neurons:
        if isinstance(neuron, Largest):
            read = [values[source] for source in neuron.sources]
            values.append(read.index(max(read)) if neuron.position else max(read))
            continue
        z, unit = neuron.bias, neuron.unit
        for source, weight, drop, bits in neuron.terms:
            z += weight * (values[source] // 2**drop % 2**bits if bits else values[source] // 2**drop)
        z //= 2**neuron.shift
        if isinstance(unit, Lookup):
            z = int(unit.words[z % len(unit.words)])
        elif isinstance(unit, Clip):
            z = min(max(z, unit.low), unit.high)
        elif unit:
            z = evaluate(unit, np.array([[min(max(z, unit.inputs[0].low), unit.inputs[0].high)]])).item()
        values.append(z)
    return [values[number] for number in network.outputs]


@pytest.mark.parametrize("seed", range(24))
def test_the_evaluator_the_circuit_and_the_saved_copy_follow_the_specification(seed, units):
    network = random_network(seed, units)
    codes = design_of(network).test_codes()
    result, (low, high) = network(codes), np.array(network.ranges).T[:, :, None]
    assert result[:20].tolist() == [by_the_book(network, row) for row in codes[:20].tolist()]
    assert ((low <= network.values(codes)) & (network.values(codes) <= high)).all()
    assert (evaluate(network.circuit, codes) == result).all()
    assert all(n.low <= v.min() and v.max() <= n.high for n, v in trace(network.circuit, list(codes.T)))
    copy = IntegerNetwork.from_fields(json.loads(json.dumps(network.to_fields())))
    assert (copy(codes) == result).all()
    assert (copy.saturations(codes) == network.saturations(codes)).all()
    assert (network.pruned()(codes) == result).all()


@pytest.mark.needs("iverilog", "ghdl", "cc", "verilator")
@pytest.mark.parametrize("seed", range(6))
def test_the_back_ends_agree_and_are_clean(seed, units, tmp_path):
    design = design_of(random_network(seed, units[: seed % 3], [30, 30, 30, 3, 1, 0][seed]), stages=seed % 3)
    assert design.verify(simulators=["icarus", "ghdl", "c"])
    for name, text in design.sources().items():
        (tmp_path / name).write_text(text)
    for line in ("verilator --lint-only -Wall network.v", "cc -std=c99 -Wall -Wextra -pedantic -c network.c"):
        assert subprocess.run(line.split(), cwd=tmp_path, capture_output=True, text=True).stderr == ""


def adders(network):
    return sum(node.op in (graph.Op.ADD, graph.Op.SUBTRACT) for node in network.circuit.nodes)


def test_signed_digits_give_the_value_with_no_two_adjacent():
    for value in range(-300, 300):
        digits = list(signed_digits(value))
        assert sum(sign << place for place, sign in digits) == value
        assert all(b - a > 1 for (a, _), (b, _) in itertools.pairwise(digits))
        assert digit_counts(np.array(value)) == len(digits)


@pytest.mark.parametrize("seed", range(8))
def test_sums_are_exact_and_their_ranges_are_reached(seed):
    random = np.random.default_rng(seed)
    count, outputs = [1, 3, 9, 40][seed % 4], random.integers(1, 7)
    weights = random.integers(-300, 300, (outputs, count)) * (random.random((outputs, count)) < 0.8)
    biases, widths = random.integers(-999, 999, outputs) * (seed // 4), random.integers(1, 9, count)
    circuit, tops = dense(weights, biases, widths).circuit, (1 << widths) - 1
    codes = np.vstack([(weights > 0) * tops, (weights < 0) * tops, random.integers(0, tops + 1, (200, count))])
    sums = codes @ weights.T + biases
    assert (evaluate(circuit, codes) == sums).all()
    assert [(node.low, node.high) for node in circuit.outputs] == list(zip(sums.min(0), sums.max(0), strict=True))


def test_common_terms_are_added_once():
    assert adders(dense([[1, 1], [4, 4], [2, 2]], [0, 0, 0], [8, 8])) == 1
    weights = np.random.default_rng(0).integers(-127, 128, (16, 16))
    assert adders(dense(weights, [1] * 16, [8] * 16)) < 0.65 * (digit_counts(weights).sum() - 16)


def test_nothing_is_built_that_a_neuron_does_not_ask_for():
    formats, table = [Format(8, False)] * 3, Lookup(np.arange(64) * 7 % 16)
    wired = [
        Neuron((Term(0, 1, 6), Term(1, 4, 1, 2), Term(2, sign * 16, 6)), bias, 0, table)
        for sign, bias in ((1, 0), (-1, 48))
    ]
    assert adders(network_of(formats, wired * 2)) == 0
    summed = network_of(formats, [Neuron((Term(0, 1), Term(1, -2), Term(2, 4)), 0, 5, table)])
    assert adders(summed) == 2
    assert not any(node.op is graph.Op.SELECT for node in summed.circuit.nodes)


@pytest.mark.needs("yosys")
@pytest.mark.parametrize(("family", "bits"), [("ice40", 4), ("xilinx", 6)])
def test_a_table_that_fits_one_lut_takes_one_for_each_bit(family, bits):
    words = np.random.default_rng(0).integers(0, 32, 1 << bits)
    neuron = Neuron((Term(0, 1, 6), Term(1, 4, 10 - bits)), unit=Lookup(words))
    cells = design_of(network_of([Format(8, False)] * 3, [neuron])).synthesize(families=family, timing=False)
    assert (cells.lut4 or cells.lut6) == 5


@pytest.mark.needs("yosys")
def test_adders_stay_carry_chains():
    cells = design_of(dense([[1] * 8], [0], [8] * 8)).synthesize(timing=False).cells["ice40"]
    assert cells["SB_LUT4"] <= cells["SB_CARRY"] == 4 * 8 + 2 * 9 + 10


def test_the_verilog_has_named_inputs_and_a_block_for_each_neuron():
    first = Neuron((Term(0, 3), Term(1, -2, 1, 3)), 7, 2, Clip(0, 15))
    network = network_of([Format(6, False)] * 3, [first, Neuron((Term(1, 5), Term(3, 1)))], [4])
    design = ks.NetworkDesign.of(network, ["Age (years)", "size", "wire"], ["price"], np.zeros((1, 3)))
    head, hidden, last = design.sources()["network.v"].split("\n\n")[:3]
    assert "wire [5:0] age_years = x[5:0];" in head
    assert hidden.startswith("  // n0 = clip((3*age_years - 2*size[3:1] + 7) >> 2, 0, 15)\n")
    assert last.startswith("  // price = 5*size + n0\n")
    assert "price" not in hidden


@pytest.mark.parametrize(
    ("neuron", "message"),
    [
        (Neuron((Term(1, 1),)), "does not come before"),
        (Neuron((Term(-1, 1),)), "does not come before"),
        (Neuron((Term(0, np.int64(1)),)), "Python int"),
        (Neuron((Term(0, 1 << 55),)), "over 58 bits"),
        (Neuron((Term(0, 1),), shift=-1), "shift"),
        (Neuron((), unit=Clip(3, 2)), "empty"),
        (Neuron((), unit=Lookup(np.arange(3))), "power of two"),
        (Neuron((Term(0, 2),)), "does not fit"),
        (Largest(()), "no values"),
    ],
)
def test_parts_that_do_not_fit_are_refused(neuron, message):
    with pytest.raises(ValueError, match=message):
        IntegerNetwork((Format(8, False),), (neuron,), (1,), (Format(8, False),))
