"""Each kind of stream between an independent AXI4-Stream source and sink, with the layout taken from the manual."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner

import knotsmith as ks
from knotsmith.core.ports import PortOptions
from knotsmith.hardware import Hardware

pytestmark = pytest.mark.parametrize(
    "simulator",
    [
        pytest.param("icarus", marks=pytest.mark.needs("iverilog")),
        pytest.param("ghdl", marks=pytest.mark.needs("ghdl")),
    ],
)
LENGTHS = [1, 1, 7, 2, 13, 1, 4, 9]  # of packets: in words, or in rows for a serial network


@pytest.fixture
def drive(simulator, tmp_path, monkeypatch):
    """Sends the packets twice, first freely and then with stalls on both sides."""
    monkeypatch.syspath_prepend(Path(__file__).parent)

    def run(hardware, packets, writes=()):
        source = tmp_path / ("unit.v" if simulator == "icarus" else "unit.vhd")
        for name, text in hardware.sources().items():
            (tmp_path / name).write_text(text)
        (tmp_path / "job.json").write_text(json.dumps({"packets": packets, "writes": writes}))
        runner, options = (
            get_runner(simulator),
            {"hdl_toplevel": "unit", "build_dir": tmp_path, "timescale": ("1ns", "1ns")},
        )
        runner.build(sources=[source], **options)
        assert get_results(runner.test("stream_driver", **options)) == (1, 0)
        return json.loads((tmp_path / "seen.json").read_text())

    return run


def codes_of(circuit, count, random):
    low, high = np.array([(form.min_code, form.max_code) for form in circuit.data_formats]).T
    return random.integers(low, high, (count, len(low)), endpoint=True)


def as_bytes(values, dtype, multiple=1):
    return list(np.pad(values, ((0, 0), (0, -values.shape[1] % multiple))).astype(dtype).tobytes())


@pytest.mark.parametrize(
    ("kind", "shape", "stages", "lanes", "serial"),
    [
        ("function", {}, 0, 1, False),
        ("function", {}, 3, 4, False),
        ("bank", {}, 1, 2, False),
        ("bank", {}, 2, 3, True),
        ("network", {}, 1, 2, False),
        ("network", {}, 0, 1, True),
        ("network", {}, 2, 2, True),
        ("network", {"inputs": 2, "outputs": 5}, 1, 1, True),
    ],
)
def test_nothing_is_lost_repeated_or_reordered_and_a_word_passes_at_each_clock(
    build, drive, kind, shape, stages, lanes, serial
):
    circuit, model = build(kind, **shape)
    splits_rows, random, packets, expected = serial and kind == "network", np.random.default_rng(0), [], []
    for length in LENGTHS:
        x = codes = codes_of(circuit, length * (1 if splits_rows else lanes), random)
        user = None
        if kind == "bank":
            select = np.arange(len(x)) % 5 if serial else random.integers(5, size=len(x))
            codes, user = np.c_[x, select], (select.reshape(-1, lanes) @ 8 ** np.arange(lanes)).repeat(lanes).tolist()
        padding = lanes if splits_rows else 1
        packets.append({"data": as_bytes(x, "<i1", padding), "user": user})
        expected.append(as_bytes(model(codes), "<i2", padding))
    hardware = Hardware("unit", circuit, stages=stages, ports=PortOptions(interface="axis", lanes=lanes, serial=serial))
    seen = drive(hardware, packets)
    assert seen["packets"] == expected * 2

    words_in, words_out = (-(-len(side) // lanes) if splits_rows else 1 for side in (circuit.inputs, circuit.outputs))
    assert (len(seen["s"]), len(seen["m"])) == (2 * sum(LENGTHS) * words_in, 2 * sum(LENGTHS) * words_out)
    busier = seen["s" if words_in >= words_out else "m"]
    free, stalled = np.diff(np.reshape(busier, (2, -1)))
    assert free.max() == 1 < stalled.max()
    assert f"latency {seen['m'][0] - seen['s'][words_in - 1]}." in hardware.top.summary()


def test_a_row_that_is_cut_short_spoils_only_itself(build, drive):
    circuit, model = build("network")
    x = codes_of(circuit, 2, np.random.default_rng(0))
    whole, short = ({"data": as_bytes(x, "<i1")[:count], "user": None} for count in (10, 3))
    seen = drive(Hardware("unit", circuit, ports=PortOptions(interface="axis", serial=True)), [whole, short, whole])
    assert seen["packets"][2] == seen["packets"][5] == as_bytes(model(x), "<i2")


def test_the_write_port_loads_other_curves_into_every_lane(build, drive):
    made, _ = build("bank", memory="ram")
    later, model = build("bank", slopes=np.array([-1, 2, -3, 3, 1]), offsets=np.array([6, 0, 3, 1, 7]), memory="ram")
    x = codes_of(made, 20, np.random.default_rng(0))
    hardware = Hardware("unit", made, stages=2, ports=PortOptions(interface="axis", lanes=2, serial=True))
    (words,) = (node.words[:5].tolist() for node in later.nodes if node.memory == "ram")
    seen = drive(hardware, [{"data": as_bytes(x, "<i1"), "user": None}], list(enumerate(words)))
    assert seen["packets"] == [as_bytes(model(np.c_[x, np.arange(20) % 5]), "<i2")] * 2


def test_a_compiled_bank_streams_what_it_evaluates(drive):
    saved = ks.Bank.load(Path(__file__).parent.parent / "banks/bank_v1.json")
    bank = replace(saved, request=replace(saved.request, name="unit", interface="axis", lanes=2, serial=True))
    x = codes_of(bank.circuit, 40, np.random.default_rng(0))
    x_type, y_type = (f"<i{-(-form.bits // 8)}" for form in (bank.input, bank.output))
    seen = drive(bank, [{"data": as_bytes(x, x_type), "user": None}], list(enumerate(bank.words.tolist())))
    assert seen["packets"] == [as_bytes(bank.evaluate(x, np.arange(40)[:, None] % bank.channels), y_type)] * 2
