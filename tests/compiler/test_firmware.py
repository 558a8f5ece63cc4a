"""A function's C, as a firmware engineer uses it: on a desktop, a Cortex-M0 and an ATmega328P."""

import ctypes
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import knotsmith as ks
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.compiler.cost import flash_bytes
from knotsmith.compiler.search import SEARCHED
from knotsmith.emit.c import table_bytes
from knotsmith.hardware import Hardware

CELSIUS = np.linspace(-40, 125, 34)
COUNTS = np.round(2**18 / (1 + np.exp(-3950 * (1 / (CELSIUS + 273.15) - 1 / 298.15))))


def output(line, folder):
    done = subprocess.run(line.split(), cwd=folder, capture_output=True, text=True, check=True, timeout=120)
    return done.stdout + done.stderr


def write(hardware, folder):
    for name, text in hardware.sources().items():
        (folder / name).write_text(text)


def sizes(tool, file, folder):
    """Bytes of code and constants, and of static RAM."""
    text, data, zeroed = map(int, output(f"{tool}-size {file}", folder).splitlines()[1].split()[:3])
    return text, data + zeroed


def small(target, *formats, **options):
    return ks.compile(target, *formats, **{"device": "cpu", "effort": "quick", "name": "unit"} | options)


@pytest.fixture(scope="module")
def thermistor():
    return small((COUNTS, CELSIUS), "u18.0", "s16.7")


def test_a_table_of_samples_gets_about_a_segment_for_each_row(thermistor, errors_of):
    assert errors_of(thermistor, lambda x: np.interp(x, COUNTS[::-1], CELSIUS[::-1])).max() < 1
    assert len(thermistor.boundaries) <= 40
    assert f"about {flash_bytes(thermistor.circuit)} bytes of flash on a Cortex-M0" in str(thermistor)
    declared = re.findall(r"static const u?int(\d+)_t \w+\[(\d+)\]", thermistor.sources()["unit.c"])
    assert sum(int(bits) * int(words) for bits, words in declared) == 8 * table_bytes(thermistor.circuit)


@pytest.mark.needs("arm-none-eabi-gcc", "avr-gcc")
def test_a_thermistor_takes_under_a_kilobyte_and_no_static_ram(thermistor, tmp_path):
    write(thermistor.hardware, tmp_path)
    output("arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -std=c99 -c unit.c", tmp_path)
    assert output("arm-none-eabi-nm -u unit.o", tmp_path) == ""
    assert sizes("arm-none-eabi", "unit.o", tmp_path) == (pytest.approx(flash_bytes(thermistor.circuit), rel=0.15), 0)
    (tmp_path / "main.c").write_text('#include "unit.h"\nint main(void) { volatile long x = 0; return unit(x); }')
    output("avr-gcc -mmcu=atmega328p -Os main.c unit.c -o main.elf", tmp_path)
    flash, ram = sizes("avr", "main.elf", tmp_path)
    assert flash_bytes(thermistor.circuit) < flash <= 1024
    assert ram == 0


AVR_MAIN = """#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include "unit.h"
static void put(char c) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = c; }
int main(void) {
  uint32_t hash = 0;
  for (int64_t x = %d; x <= %d; x += %d) hash = 33 * hash + (uint32_t)unit(x);
  UCSR0B = 1 << TXEN0;
  put('<');
  for (int place = 28; place >= 0; place -= 4) put('a' + (hash >> place & 15));
  put('>'), put('\\n');
  cli();
  sleep_mode();
}"""


def agrees_on_an_atmega(design, stride, folder):
    write(design.hardware, folder)
    low, high = design.input.min_code, design.input.max_code
    (folder / "main.c").write_text(AVR_MAIN % (low, high, stride))
    assert not output("avr-gcc -mmcu=atmega328p -Os -std=c99 -Wall -Wextra -c unit.c", folder)
    output("avr-gcc -mmcu=atmega328p -Os main.c unit.o -o main.elf", folder)
    assert sizes("avr", "main.elf", folder)[1] == 0
    expected = 0
    for code in design.evaluate(np.arange(low, high + 1, stride)).tolist():
        expected = (33 * expected + code) % 2**32
    letters = f"{expected:08x}".translate(str.maketrans("0123456789abcdef", "abcdefghijklmnop"))
    return f"<{letters}>" in output("simavr -m atmega328p -f 16000000 main.elf", folder)


@pytest.mark.needs("avr-gcc", "simavr")
def test_an_atmega328p_equals_the_model(thermistor, tmp_path):
    assert agrees_on_an_atmega(thermistor, 31, tmp_path)
    for target, input, result, options in [
        ("sigmoid", "s16.12", "u16.16", {}),
        ("exp", "s10.7", "u32.26", {"architecture": "searched-cubic"}),
        ("sin(x)", "s8.5", "s32.30", {"architecture": "quadratic"}),
        ("gelu", "s12.8", "s16.12", {"goal": "speed"}),
        ("tanh", "s10.7", "s16.15", {"device": "lut4"}),
        ("silu", "e4m3", "bf16", {}),
    ]:
        design = small(target, input, result, **options)
        assert agrees_on_an_atmega(design, 1 + (1 << design.input.bits) // 4097, tmp_path), target


@pytest.mark.needs("cc")
@pytest.mark.parametrize("architecture", SEARCHED)
@pytest.mark.parametrize(
    ("target", "exact", "input", "options"),
    [
        ("tanh", np.tanh, "s11.8", {"monotone": True}),
        ("exp(-x)", lambda x: np.exp(-x), "u10.7", {"monotone": True, "reductions": False}),
        ("abs(sin(3*x))", lambda x: np.abs(np.sin(3 * x)), "s10.8", {"rounding": "correct"}),
        ("floor(x)/4", lambda x: np.floor(x) / 4, "s9.6", {}),
        ("0", np.zeros_like, "u2.0", {}),
    ],
)
def test_searched_segments_are_accurate_and_their_c_is_right(architecture, target, exact, input, options, errors_of):
    design = small(target, input, "s12.10", architecture=architecture, **options)
    assert design.architecture == architecture
    assert errors_of(design, exact).max() < (0.500001 if "rounding" in options else 1)
    assert design.monotone or "monotone" not in options
    assert design.verify(simulators="c").exhaustive


@pytest.mark.needs("iverilog", "ghdl", "cc")
def test_a_saved_search_is_still_a_loop_and_its_hdl_agrees(tmp_path):
    design = small("sqrt", "u10.0", "u12.7", architecture="searched-linear", stages=2)
    design.write(tmp_path)
    assert ks.Design.load(tmp_path).sources() == design.sources()
    assert "A binary search" in design.sources()["unit.c"]
    assert design.verify(simulators=["icarus", "ghdl", "c"]).exhaustive


@pytest.mark.needs("cc")
@pytest.mark.parametrize(("starts", "is_loop"), [([0, 3, 8, 12], True), ([0, 3, 8, 13], False)])
def test_only_the_table_of_a_searchs_own_starts_makes_it_a_loop(starts, is_loop):
    form = ks.Format(4, False)
    x = graph.port(form)
    upper = graph.less(graph.constant(7), x)
    index = graph.concatenate(upper, graph.less(graph.table(upper, [2, 11]), x), 1)
    hardware = Hardware("READ", Circuit((x,), (graph.table(index, starts),), (form,), (form,)))
    assert ("A binary search" in hardware.sources()["READ.c"]) == is_loop
    assert hardware.verify(simulators="c").exhaustive


def test_the_default_takes_fewer_bytes_and_speed_has_no_search():
    default, fast = (small("sqrt", "u12.0", "u16.10", goal=goal) for goal in ("area", "speed"))
    assert flash_bytes(default.circuit) < 0.7 * flash_bytes(fast.circuit)
    assert not any(entry.architecture in SEARCHED for entry in fast.candidates)


@pytest.mark.needs("cc")
@pytest.mark.parametrize(
    "ports", [{"input": ks.Format(7, True, 0.125, -3)}, {"input": "u6.4"}, {"words": 24, "domain": (-2, 4)}], ids=str
)
def test_the_float_wrapper_equals_calling_the_design(ports, tmp_path):
    design = small("tanh", output=ks.Format(10, False, 0.002, 510), **ports)
    write(design.hardware, tmp_path)
    (tmp_path / "user.c").write_text('#include "unit.h"\nfloat call(float x) { return unit_float(x); }\n')
    assert not output("cc -std=c99 -Wall -Wextra -pedantic -shared -fPIC user.c unit.c -o user.so", tmp_path)
    call = ctypes.CDLL(str(tmp_path / "user.so")).call
    call.restype, call.argtypes = ctypes.c_float, [ctypes.c_float]
    x = np.r_[np.arange(-300, 300) / 32, 1e30, -np.inf]
    assert list(map(call, x)) == design(x).astype(np.float32).tolist()


def test_a_design_that_was_priced_in_operations_still_says_so(tmp_path):
    fields = json.loads((Path(__file__).parent / "design_v1.json").read_text())
    fields["request"]["device"], fields["cost_unit"] = "cpu", "operations"
    (tmp_path / "design.json").write_text(json.dumps(fields))
    assert re.search(r"for speed: about \d+ operations", ks.Design.load(tmp_path).reason)
