"""Random graphs through every printer. Each node is an output, so no fault hides behind a later one."""

import subprocess

import pytest

from knotsmith.circuit.evaluate import tighten
from knotsmith.emit.vectors import sample_codes
from knotsmith.hardware import Hardware

CASES = [
    (0, None, 0),
    (1, None, 4),
    (2, None, 1),
    (3, ["s9.0"], 0),
    (4, ["u8.0"], 2),
    (5, ["s1.0"], 0),
    (6, ["u32.0", "s33.0"], 0),
    (17, ["s9.0"], 3),
]


@pytest.fixture(params=CASES, ids=str)
def hardware(request, random_circuit):
    seed, formats, stages = request.param
    circuit, _ = random_circuit(seed, *([formats] if formats else []), size=120)
    circuit = tighten(circuit) if len(circuit.inputs) == 1 else circuit
    header = ["a \\", "verilator */"]
    return Hardware("unit", circuit, header=header, stages=stages, test_codes=sample_codes(circuit, 150))


def written(hardware, folder):
    for name, text in hardware.files().items():
        (folder / name).write_text(text)

    def printed(line):
        done = subprocess.run(line.split(), cwd=folder, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    return printed


@pytest.mark.needs("iverilog", "verilator")
def test_the_verilog_is_clean_and_passes_its_bench(hardware, tmp_path):
    printed = written(hardware, tmp_path)
    assert printed("verilator --lint-only -Wall unit.v") == ""
    assert printed("iverilog -g2005 -o bench unit_tb.v unit.v") == ""
    assert printed("vvp bench").startswith("PASS")


@pytest.mark.needs("ghdl")
def test_the_vhdl_is_clean_and_passes_its_bench(hardware, tmp_path):
    printed = written(hardware, tmp_path)
    assert printed("ghdl -a --std=93 unit.vhd unit_tb.vhd") == ""
    (line,) = printed("ghdl --elab-run --std=93 unit_tb").splitlines()
    assert "PASS" in line


@pytest.mark.needs("cc")
def test_the_c_is_clean_and_passes_its_bench_with_no_undefined_behaviour(hardware, tmp_path):
    printed = written(hardware, tmp_path)
    assert printed("cc -std=c99 -Wall -Wextra -pedantic -fsanitize=undefined unit_tb.c unit.c -o bench") == ""
    assert printed("./bench").startswith("PASS")


@pytest.mark.needs("verilator", "g++", "make")
def test_verilator_agrees_too(random_circuit):
    circuit = random_circuit(7, size=300)[0]
    assert Hardware("unit", circuit, stages=3).verify(sample_codes(circuit, 300), simulators="verilator").ran == (
        "verilator",
    )
