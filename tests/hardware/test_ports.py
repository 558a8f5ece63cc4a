"""Lanes, streams and banks through the benches that users get, lint and synthesis."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import knotsmith as ks
from knotsmith import Format, tools
from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.serial import from_fields, to_fields
from knotsmith.core.errors import VerificationError
from knotsmith.core.ports import PortOptions
from knotsmith.emit.vectors import sample_codes
from knotsmith.hardware import Hardware

AXIS, SERIAL = {"interface": "axis"}, {"interface": "axis", "serial": True}


@pytest.mark.needs("iverilog", "verilator", "ghdl", "cc")
@pytest.mark.parametrize(
    ("kind", "shape", "stages", "ports"),
    [
        ("function", {}, 0, {"lanes": 3}),
        ("function", {}, 1, AXIS),
        ("bank", {}, 0, {}),
        ("bank", {}, 2, {"lanes": 2}),
        ("bank", {}, 0, AXIS | {"lanes": 3}),
        ("bank", {}, 1, SERIAL),
        ("bank", {}, 0, SERIAL | {"lanes": 5}),
        ("bank", {}, 0, SERIAL | {"lanes": 12}),
        ("bank", {"memory": "rom"}, 0, {}),
        ("bank", {"memory": "ram"}, 1, {}),
        ("bank", {"memory": "ram"}, 3, AXIS | {"lanes": 2}),
        ("network", {}, 2, {"lanes": 2}),
        ("network", {}, 0, AXIS),
        ("network", {}, 3, SERIAL | {"lanes": 2}),
        ("network", {"outputs": 1}, 0, SERIAL),
        ("network", {"inputs": 1}, 0, SERIAL),
        ("network", {}, 1, SERIAL | {"lanes": 8}),
    ],
    ids=str,
)
def test_every_kind_of_port_is_clean_and_passes_its_benches(build, tmp_path, kind, shape, stages, ports):
    circuit, _ = build(kind, **shape)
    hardware = Hardware("unit", circuit, stages=stages, ports=PortOptions(**ports))
    codes = sample_codes(circuit, 60) if kind == "network" else None
    result = hardware.verify(codes, simulators=["icarus", "ghdl", "c"])
    assert result.vectors == ({"function": 64, "bank": 5 * 32}[kind] if codes is None else len(codes))
    for name, text in hardware.sources().items():
        (tmp_path / name).write_text(text)
    for line in (
        "verilator --lint-only -Wall unit.v",
        "ghdl -a --std=93 unit.vhd",
        "cc -std=c99 -Wall -Wextra -c unit.c",
    ):
        assert subprocess.run(line.split(), cwd=tmp_path, capture_output=True, text=True).stderr == ""


@pytest.mark.needs("iverilog", "ghdl")
@pytest.mark.parametrize("name", ["row", "core", "lanes", "result", "inputs"])
def test_a_name_that_the_wrapper_or_its_bench_also_uses_still_works(build, name):
    hardware = Hardware(name, build("network")[0], stages=1, ports=PortOptions(**SERIAL))
    assert hardware.verify([[1, 2, 1, 4, 5]], simulators=["icarus", "ghdl"])


@pytest.mark.needs("verilator", "g++", "make")
def test_verilator_runs_the_stream_bench(build):
    hardware = Hardware("unit", build("bank")[0], stages=2, ports=PortOptions(lanes=2, **SERIAL))
    assert hardware.verify(simulators="verilator").exhaustive


@pytest.mark.needs("iverilog", "ghdl")
@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("unit.v", "assign advance = !skid_valid", "assign advance = 1'b1"),
        ("unit.v", "assign advance = !skid_valid", "assign advance = 1'b0"),
        ("unit.v", "!out_valid || m_axis_tready", "1'b1"),
        ("unit.v", "y_last = last_q[1]", "y_last = last_q[0]"),
        ("unit.v", "(advance && x_valid && x_last)", "1'b0"),
        ("unit.v", "if (!aresetn) {out_valid, skid_valid} <= 2'd0", "if (!aresetn) out_valid <= 0"),
        ("unit.vhd", "advance <= not skid_valid", "advance <= '1'"),
        ("unit.vhd", "advance <= not skid_valid", "advance <= '0'"),
        ("unit.vhd", "not out_valid or m_axis_tready", "'1'"),
        ("unit.vhd", "y_last <= last_q(1)", "y_last <= last_q(0)"),
        ("unit.vhd", "(advance and x_valid and x_last) = '1'", "false"),
        ("unit.vhd", "out_valid <= '0'; skid_valid <= '0';", "out_valid <= '0';"),
    ],
)
def test_a_fault_in_the_handshake_is_caught(build, file, right, wrong):
    hardware = Hardware("unit", build("bank")[0], stages=2, ports=PortOptions(**SERIAL))
    sources = hardware.sources()
    sources[file] = sources[file].replace(right, wrong)
    with pytest.raises(VerificationError):
        tools.verify(hardware.top, sources, simulators="icarus" if file == "unit.v" else "ghdl")


@pytest.mark.needs("yosys", "nextpnr-ice40")
def test_synthesis_counts_and_times_the_wrapper_too(build):
    circuit, _ = build("function")
    alone = Hardware("unit", circuit).synthesize(families="ice40", timing=False)
    streamed = Hardware("unit", circuit, ports=PortOptions(lanes=2, **AXIS)).synthesize(families="ice40")
    assert 2 * alone.lut4 < streamed.lut4 < 2 * alone.lut4 + 40
    assert streamed.clock_mhz > 50


def test_a_bank_keeps_its_channels_and_its_write_port_when_saved(build):
    circuit, _ = build("bank", memory="ram")
    again = from_fields(json.loads(json.dumps(to_fields(circuit))))
    assert Hardware("unit", again, stages=1).sources() == Hardware("unit", circuit, stages=1).sources()


@pytest.mark.needs("yosys")
def test_a_memory_is_left_out_of_the_logic_or_becomes_block_ram():
    formats = Format(8, False), Format(2, False)
    x, select = map(g.port, formats)
    word = g.memory(g.add(g.shift(select, 8), x), np.arange(1024) ** 2 % 251, 8, writable=True)
    circuit = Circuit((x, select), (g.add(word, g.constant(5)),), formats, (Format(9, False),), channels=4)
    hardware = Hardware("unit", circuit, stages=1, families=["ice40"])
    beside, whole = hardware.synthesize(), hardware.synthesize(hard_blocks=True, timing=False)
    assert beside.lut4 < 20
    assert "Not counted: 8,192 bits" in str(beside)
    assert whole.facts()["iCE40 block RAMs"] == 2


def test_what_a_bank_cannot_do_is_refused(build):
    with pytest.raises(ks.InputError, match="no curve 5"):
        Hardware("unit", build("bank")[0]).verify([[0, 5]])
    with pytest.raises(ks.InputError, match="1 or more stages"):
        Hardware("unit", build("bank", memory="ram")[0]).sources()


@pytest.mark.parametrize(
    ("words", "kind"),
    [
        (["tanh", "--input", "s4.2", "--output", "s10.8", "--effort", "quick"], "Design"),
        ([Path(__file__).parent.parent / "training/run-v1", "--bits", 3, "--serial"], "NetworkDesign"),
    ],
    ids=["function", "network"],
)
def test_the_command_gives_stream_ports_and_saves_them(command, words, kind):
    fields = command("compile", *words, "--interface", "axis", "--lanes", 2, "--name", "unit", "--json").json
    assert (fields["interface"], fields["lanes"]) == ("axis", 2)
    source = Path("build/unit.v").read_text()
    assert "input  wire [15:0] s_axis_tdata" in source
    assert getattr(ks, kind).load("build").sources()["unit.v"] == source
    assert "--interface axis --lanes 2" in Path("build/report.html").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"interface": "axi"}, "Did you mean 'axis'"),
        ({"lanes": 0}, "1 to 1,024"),
        ({"serial": True}, "Add --interface axis"),
        (SERIAL, "there is one"),
    ],
)
def test_bad_ports_are_refused(options, message):
    with pytest.raises(ks.InputError, match=message):
        ks.compile("tanh", "s4.2", "s4.2", **options)
