import json
import xml.etree.ElementTree as ET
from dataclasses import replace

import numpy as np
import pytest

from knotsmith import Format, InputError, tools
from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.drawing import draw
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.graph import Op
from knotsmith.circuit.pipeline import pipeline
from knotsmith.circuit.serial import from_fields, to_fields
from knotsmith.circuit.timing import Chip, delay
from knotsmith.emit.vectors import sample_codes


def unit(x, y, form):
    return Circuit((x,), (y,), (form,), (Format(y.width, y.is_signed),))


@pytest.fixture(scope="module")
def interpolator():
    """A wide table that is needed last, and eight rows of a multiplier."""
    form = Format(16, False)
    x, words = g.port(form), np.random.default_rng(0).integers(0, 1 << 15, (2, 256))
    address = g.shift(x, -8)
    slope, total = g.table(address, words[0] >> 6).named("slope"), g.constant(0)
    for place in range(8):
        total = g.add_if(g.bits(x, place), total, g.shift(slope, place - 7))
    return unit(x, g.add(total, g.table(address, words[1]).named("<base>")), form)


def latencies(circuit):
    clocks = {}
    for node in circuit.nodes:
        before = {0} if node.op is Op.INPUT else {count for arg in node.args for count in clocks[arg]}
        clocks[node] = {count + (node.op is Op.REGISTER) for count in before}
    return set().union(*(clocks[node] for node in circuit.outputs))


@pytest.mark.parametrize("block_ram", [False, True])
@pytest.mark.parametrize("stages", [1, 2, 7, 40])
def test_every_path_has_exactly_the_latency_and_the_function_stays(random_circuit, interpolator, stages, block_ram):
    for circuit in (random_circuit(stages)[0], interpolator):
        piped, codes = pipeline(circuit, stages, Chip(hard_blocks=block_ram)), sample_codes(circuit, 50)
        assert latencies(piped) == {stages}
        assert (evaluate(piped, codes) == evaluate(circuit, codes)).all()
        assert latencies(pipeline(piped, 0)) == {0}


def test_a_circuit_too_large_to_solve_keeps_its_latency_and_period(interpolator, monkeypatch):
    period = delay(pipeline(interpolator, 3))
    monkeypatch.setattr("knotsmith.circuit.staging._MAX_SOLVED", 0)
    piped = pipeline(interpolator, 3)
    assert latencies(piped) == {3}
    assert delay(piped) == pytest.approx(period, rel=0.05)


def test_stages_share_the_delay(interpolator):
    delays = [delay(pipeline(interpolator, stages)) for stages in (1, 2, 3, 4)]
    assert delays == sorted(delays, reverse=True)
    assert delays[3] < 0.4 * delays[0]


def test_a_wide_table_is_read_late_instead_of_being_carried(interpolator):
    piped = pipeline(interpolator, 5)
    (base,) = (node for node in piped.nodes if node.name == "<base>")
    assert min(latencies(replace(piped, outputs=(base,)))) >= 3


@pytest.mark.parametrize("stages", [-1, 1.5, True, 10_000])
def test_a_bad_count_of_stages_is_refused(interpolator, stages):
    with pytest.raises(InputError, match="stages"):
        pipeline(interpolator, stages)


@pytest.mark.needs("yosys")
@pytest.mark.parametrize("stages", [1, 3])
def test_registered_tables_become_block_ram(interpolator, stages):
    circuit = pipeline(interpolator, stages, Chip(hard_blocks=True))
    counts = tools.synthesize(circuit, families="ice40", hard_blocks=True, timing=False)
    assert counts.cells["ice40"]["SB_RAM40_4K"] == 2
    assert counts.lut4 < 150


@pytest.mark.needs("yosys", "nextpnr-ice40")
def test_the_estimate_is_near_nextpnr_and_stages_raise_the_clock_rate(interpolator):
    circuits = [interpolator, pipeline(interpolator, 4)]
    slow, fast = (tools.synthesize(circuit, families="ice40") for circuit in circuits)
    assert fast.clock_mhz > 2 * slow.clock_mhz
    assert [delay(circuit) for circuit in circuits] == pytest.approx([slow.delay_ns, fast.delay_ns], rel=0.35)


def test_a_circuit_survives_json(random_circuit):
    circuit = pipeline(random_circuit(3)[0], 2)
    fields, codes = json.loads(json.dumps(to_fields(circuit))), sample_codes(circuit, 50)
    assert (evaluate(from_fields(fields), codes) == evaluate(circuit, codes)).all()
    assert to_fields(from_fields(fields)) == fields


@pytest.mark.parametrize(
    ("op", "change"),
    [
        ("table", {"words": [1, 2]}),
        ("table", {"words": [0.5] * 256}),
        ("add", {"args": [0]}),
        ("add", {"args": [0, 999]}),
        ("add", {"args": [0, -1]}),
        ("add", {"op": "divide"}),
        ("add", {"op": "register", "args": [0]}),
        ("add", {"range": [0, 1 << 20]}),
        ("add", {"name": 7}),
        ("add_if", {"args": [0, 0, 0]}),
        ("shift", {"amount": 10**12}),
        ("input", {"range": [0, 1]}),
    ],
)
def test_a_damaged_graph_is_refused(interpolator, op, change):
    fields = to_fields(interpolator)
    next(entry for entry in fields["nodes"] if entry["op"] == op).update(change)
    with pytest.raises((ValueError, LookupError, TypeError)):
        from_fields(fields)


def test_the_diagram_groups_tables_and_rows_and_keeps_names_as_text(interpolator):
    labels = [text.text for text in ET.fromstring(draw(pipeline(interpolator, 1))).iter() if text.text]
    assert {"x", "y", "slope, <base>", "256 words of 24 bits", "7 conditional adders"} <= set(labels)


@pytest.mark.parametrize("seed", range(5))
def test_any_graph_has_a_diagram(random_circuit, seed):
    x = g.port(Format(4))
    for circuit in (random_circuit(seed)[0], unit(x, g.constant(seed), Format(4)), unit(x, x, Format(4))):
        assert "y" in [text.text for text in ET.fromstring(draw(circuit)).iter()]
