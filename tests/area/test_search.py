"""The search's own bit-sliced bookkeeping, against the integer network that it exports and against SciPy."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from knotsmith.area.annealing import MAX_DEPTH, Schedule, anneal, excess_loss, first_chain
from knotsmith.area.counting import area_of
from knotsmith.area.export import export
from knotsmith.area.lessons import Lessons
from knotsmith.area.moves import moves_for
from knotsmith.area.moves.neurons import free_bias
from knotsmith.area.parts import WINDOW, Addend, Input, Sketch, Sum, WordTable
from knotsmith.area.prices import FABRICS
from knotsmith.area.search import Search
from knotsmith.area.state import State
from knotsmith.circuit.graph import Op
from knotsmith.core.format import Format
from knotsmith.network.classes import Classifier
from knotsmith.network.codes import encode
from knotsmith.network.integer import IntegerNetwork, Lookup, Neuron, Term
from knotsmith.network.neuron import sum_range
from knotsmith.tools import synthesize


def lessons_for(classes, rows=4096):
    """A ratio of two correlated amounts, a diagonal, a sharp box and a flag."""
    generator = np.random.default_rng(0)
    x = generator.normal(size=(6, rows))
    x[0], x[1], x[5] = np.exp(0.5 * x[0]), np.exp(0.5 * x[0] + 0.2 * x[1]), x[5] > 0
    effects = np.stack([4 * np.log(x[0] / x[1]), np.sin(x[2] - x[3]), 2.0 * (x[4] > 0.5) * x[5]])
    y = softmax(3 * effects, axis=0) if classes else effects.sum(axis=0, keepdims=True) / 1.3
    return Lessons(x.astype(np.float32), y.astype(np.float32))


def trained(device, classes, cells, moves, activation="table"):
    lessons, fabric = lessons_for(classes), FABRICS[device]
    schedule = Schedule(fabric, activation, moves, cells * fabric.cell, 0.5, outlining=0.2)
    *_, (_, chain) = anneal(first_chain(lessons, fabric, schedule.area), lessons, schedule, np.random.default_rng(0))
    return chain


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize(
    ("device", "activation"),
    [("lut4", "table"), ("lut6", "table"), ("asic", "table"), ("cpu", "table"), ("lut4", "relu"), ("lut4", "hermite")],
)
def test_after_any_moves_the_exported_network_computes_what_the_search_believes(device, activation, classes):
    lessons, fabric = lessons_for(classes), FABRICS[device]
    chain = first_chain(lessons, fabric, 100 * fabric.cell)
    state = State(chain.sketch, fabric.prices.record, 1000, MAX_DEPTH)
    state.load(*lessons)
    search, moves = Search(state, fabric, 0, activation, chain.price / 10), moves_for(activation, is_outlining=False)
    search.temperature, search.limit = 3 * fabric.cell, 250 * fabric.cell  # so hot that odd moves are taken too
    first_loss = state.loss
    for _ in range(6):
        search.refresh()
        for move in search.random.choices(list(moves), k=150):
            move(search)
        believed = state.sums[state.slot[state.outputs]].T * state.scale
        if classes:
            loss = -(lessons.targets.T * log_softmax(believed, axis=1)).sum(axis=1).mean()
        else:
            loss = np.square(believed - lessons.targets.T).mean()
        assert state.loss == pytest.approx(loss, abs=1e-3)

        network = export(state.sketch(), fabric)
        form = network.output_formats[0]
        outputs = form.decode(network(encode(network.input_formats, lessons.inputs.T.astype(np.float64))))
        # A class's bias is rounded to the output's step, and the search reads its inputs in float32.
        assert np.mean(np.abs(outputs - believed) <= classes * form.scale / 2 + 1e-9) > 0.995
    assert state.loss < 0.8 * first_loss


def test_no_table_is_read_through_a_sum_that_wraps():
    for device in ("lut4", "lut6"):
        network = export(trained(device, False, 150, 3000).sketch, FABRICS[device])
        for neuron in (neuron for neuron in network.neurons if isinstance(neuron.unit, Lookup)):
            address = sum_range(neuron, network.ranges)
            assert 0 <= address.low <= address.high < len(neuron.unit.words)


def test_fixed_activations_keep_to_their_shape():
    kinds = [type(part) for part in trained("lut4", False, 100, 1000, "relu").sketch.parts.values()]
    assert kinds.count(Sum) > 1  # hidden ones, beside the output
    assert WordTable not in kinds
    tables = [p for p in trained("lut4", False, 100, 1000, "hermite").sketch.parts.values() if isinstance(p, WordTable)]
    assert tables
    for table in tables:
        assert len({tap.source for tap in table.taps}) <= 1
        assert [tap.bit for tap in table.taps] == list(reversed(range(len(table.taps))))


def synthesised(network, device):
    if device == "lut6":  # A budget leaves out inverters, which `Synthesis.lut6` counts.
        cells = synthesize(network.circuit, families="xilinx").cells["xilinx"]
        return sum(count for cell, count in cells.items() if cell.startswith("LUT"))
    synthesis = synthesize(network.circuit, families="ice40" if device == "lut4" else "gates")
    return synthesis.logic_cells if device == "lut4" else synthesis.gates


@pytest.mark.needs("yosys", "nextpnr-ice40")
@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize(("device", "cells", "moves"), [("lut4", 150, 3000), ("lut6", 80, 2000), ("asic", 150, 2000)])
def test_synthesis_keeps_to_the_area_that_was_counted(device, cells, moves, classes):
    fabric = FABRICS[device]
    network = export(trained(device, classes, cells, moves).sketch, fabric)
    least = 0.8 if fabric.has_luts else 0.7  # In gates, synthesis often simplifies across parts.
    assert least <= synthesised(network, device) / area_of(network, fabric) <= 1.05
    if classes and device != "lut6":  # which is slow to synthesise
        decided = Classifier(("a", "b", "c")).decided(network)
        assert least <= synthesised(decided, device) / area_of(decided, fabric) <= 1.05


def test_a_table_of_seven_bits_takes_two_lut6s():
    words = np.random.default_rng(0).integers(2, size=128)
    neuron = Neuron((Term(0, 1),), unit=Lookup(words), kept=True)
    assert area_of(IntegerNetwork((Format(7, False),), (neuron,), (1,), (Format(1, False),)), FABRICS["lut6"]) == 2


@pytest.mark.parametrize("device", ["lut4", "lut6"])
@pytest.mark.parametrize("places", [(7, 7), (9, 8), (10, 9)])  # the last reaches so far that the window caps the place
def test_a_free_bias_is_priced_and_built_without_an_adder(device, places):
    fabric = FABRICS[device]
    addends = tuple(Addend(k, 5, place, sign) for k, (place, sign) in enumerate(zip(places, (1, -1), strict=True)))

    def sketch(bias):
        parts = {0: Input(0, 1), 1: Input(0, 1), 2: Sum((Addend(3, 4, 0),), 0), 3: Sum(addends, bias)}
        return Sketch(parts, inputs=2, outputs=1, scale=1)

    def adders(bias):
        return sum(node.op in (Op.ADD, Op.SUBTRACT) for node in export(sketch(bias), fabric).circuit.nodes)

    search = Search(State(sketch(0), fabric.prices.record), fabric, 0, "table", 1)
    bias = free_bias(search, Sum(addends, 0), 0, steps=-1)
    assert -(1 << WINDOW) <= bias < 0
    assert State(sketch(bias), fabric.prices.record).now.area == search.state.now.area
    assert adders(bias) == adders(0) == 1


def test_a_classifier_whose_sums_need_their_biases_to_stay_in_range_keeps_them():
    lessons, fabric = lessons_for(classes=True), FABRICS["lut4"]
    chain = trained("lut4", True, 60, 500)
    parts, flag = dict(chain.sketch.parts), 5
    for index in range(6, 9):  # the same large amount joins every class, which changes no probability
        addends = (*parts[index].addends, *[Addend(flag, 1, 13)] * 5)
        parts[index] = Sum(addends, parts[index].bias - 20_000)
    start = chain._replace(sketch=replace(chain.sketch, parts=parts))
    schedule = Schedule(fabric, "table", 200, 200, 0.1)
    steps = list(anneal(start, lessons, schedule, np.random.default_rng(0)))
    assert all(np.isfinite(step.area) for _, step in steps)
    assert area_of(export(steps[-1][1].sketch, FABRICS["asic"]), FABRICS["asic"]) > 0
    assert excess_loss(steps[-1][1].sketch, lessons, fabric) < 1.2 * excess_loss(chain.sketch, lessons, fabric)
