import ctypes
import subprocess

import numpy as np
import pytest

from knotsmith import Format
from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.emit.memories import memories
from knotsmith.hardware import Hardware

WORDS = [-5, 0, 7, 100, -128, 1, 1, 1]


def rom(words=WORDS, out=Format(10)):  # noqa: B008
    form = Format((len(words) - 1).bit_length(), False)
    x = g.port(form)
    return Circuit((x,), (g.table(x, words),), (form,), (out,))


def output(line, folder):
    return subprocess.run(line.split(), cwd=folder, capture_output=True, text=True, check=True).stdout


@pytest.mark.needs("iverilog", "ghdl", "cc")
@pytest.mark.parametrize("name", ["count", "line", "dut", "word", "vectors", "check", "code", "Word_Table", "bench"])
def test_a_name_that_the_generated_code_also_uses_still_works(name):
    assert Hardware(name, rom(), stages=1).verify(simulators=["icarus", "ghdl", "c"])


@pytest.mark.needs("iverilog")
@pytest.mark.parametrize(("task", "file"), [("readmemh", "unit.hex"), ("readmemb", "unit.memb")])
def test_icarus_loads_the_memory_files(task, file, tmp_path):
    (tmp_path / file).write_text(memories(rom(), "unit")[file])
    (tmp_path / "load.v").write_text(
        f'module load; reg signed [9:0] m [0:7]; integer i; initial begin ${task}("{file}", m);'
        'for (i = 0; i < 8; i = i + 1) $display("%0d", m[i]); end endmodule'
    )
    output("iverilog -o load load.v", tmp_path)
    assert output("vvp load", tmp_path).split() == list(map(str, WORDS))


def test_vendor_memory_files_hold_full_width_twos_complement():
    files = memories(rom([-5, 100]), "unit")
    assert files["unit.coe"] == "memory_initialization_radix=16;\nmemory_initialization_vector=\n3fb,\n064;\n"
    assert "".join(files["unit.mif"].split()) == (
        "DEPTH=2;WIDTH=10;ADDRESS_RADIX=UNS;DATA_RADIX=HEX;CONTENTBEGIN0:3FB;1:064;END;"
    )


@pytest.mark.needs("iverilog", "ghdl", "cc", "verilator")
@pytest.mark.parametrize("stages", [0, 2])
@pytest.mark.parametrize("words", [[3] * 4, np.arange(2048) ** 2 % 509 - 200], ids=["constant", "long"])
def test_a_constant_and_a_long_table_are_clean_and_right(words, stages, tmp_path):
    hardware = Hardware("unit", rom(words), stages=stages)
    assert hardware.verify(simulators=["icarus", "ghdl", "c"]).exhaustive
    (tmp_path / "unit.v").write_text(hardware.sources()["unit.v"])
    output("verilator --lint-only -Wall unit.v", tmp_path)


@pytest.mark.needs("iverilog", "yosys")
def test_a_long_table_needs_no_initial_block_and_still_becomes_block_ram():
    words = np.r_[np.zeros(4200, dtype=int), np.arange(3992) ** 2 % 509]  # three levels of case, some of them constant
    plain, registered = Hardware("unit", rom(words)), Hardware("unit", rom(words[-2048:]), stages=1, device="blocks")
    assert all("initial" not in hardware.sources()["unit.v"] for hardware in (plain, registered))
    assert plain.verify(simulators="icarus").exhaustive
    counts = registered.synthesize(families="ice40", timing=False)
    assert counts.facts()["iCE40 block RAMs"] == 5
    assert counts.lut4 < 10


@pytest.mark.needs("cc")
def test_the_c_saturates_a_code_outside_the_format_instead_of_reading_past_its_table(tmp_path):
    for name, text in Hardware("unit", rom([4, 5, 6, -7])).sources().items():
        (tmp_path / name).write_text(text)
    output("cc -shared -fPIC -O2 unit.c -o unit.so", tmp_path)
    x, y = np.array([0, 3, 4, 255], dtype=np.uint8), np.zeros(4, dtype=np.int16)
    ctypes.CDLL(str(tmp_path / "unit.so")).unit_array(x.ctypes, y.ctypes, ctypes.c_size_t(4))
    assert y.tolist() == [4, -7, -7, -7]


def test_header_lines_cannot_leave_their_comment():
    header = ["one\nendmodule", "ends \\", "??/", "synthesis translate_off", "é\x00"]
    for text in Hardware("unit", rom(), header=header).sources().values():
        lines = text.splitlines()[:5]
        assert text.isascii()
        assert all(line[:2] in ("//", "--") and not line.endswith(("\\", "??/")) for line in lines)
        assert "translate_off" not in text
