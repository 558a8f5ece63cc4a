"""A network's C, as a firmware engineer uses it: on a desktop, a Cortex-M0 and an ATmega328P."""

import ctypes
import re
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_wine

import knotsmith as ks
from knotsmith.network.classes import Classifier
from knotsmith.network.firmware.flash import flash_bytes
from knotsmith.network.floating import FloatNetwork
from knotsmith.network.integer import IntegerNetwork, Lookup, Neuron, Term
from knotsmith.network.options import NetworkOptions

pytestmark = pytest.mark.filterwarnings("ignore::knotsmith.SaturationWarning")


def output(line, folder):
    done = subprocess.run(line.split(), cwd=folder, capture_output=True, text=True, check=True, timeout=120)
    return done.stdout + done.stderr


def write_c(design, folder):
    for name, text in design.hardware.c_files().items():
        (folder / name).write_text(text)


def sizes(tool, file, folder):
    """Bytes of code and constants, and of static RAM."""
    text, data, zeroed = map(int, output(f"{tool}-size {file}", folder).splitlines()[1].split()[:3])
    return text, data + zeroed


@pytest.fixture(scope="module")
def wine():
    """A 13-16-3 classifier with learned curves."""
    x, y = load_wine(return_X_y=True)
    labels = np.array(["Barolo", "Grignolino", "Barbera"])[y]
    model = ks.SplineClassifier((16,), steps=60, learning_rate=0.03, weight_decay=0).fit(x, labels)
    return x, model, ks.compile_network(model, x, device="cpu")


@pytest.fixture(scope="module")
def tables():
    """Small tables on a few bits of signed inputs, with two outputs of different scales."""
    random, formats = np.random.default_rng(0), (ks.Format(7, True, 0.1, 3), ks.Format(5, True, 2), ks.Format(1, False))
    neurons = [
        Neuron((Term(i % 2, 1, i % 3, 3), Term(i + 2, -4, 1)), unit=Lookup(random.integers(-8, 8, 16)))
        for i in range(40)
    ]
    network = IntegerNetwork(formats, tuple(neurons), (41, 42), (ks.Format(4, True, 0.5), ks.Format(4, True, 3, 1)))
    return ks.NetworkDesign.of(network, [*"abc"], [*"yz"], np.zeros((1, 3)))


def through_c(design, rows, folder):
    """For each row: the saturations, the outputs from the `double` and the `float` helpers, and the class's name."""
    write_c(design, folder)
    decided = "network_class_name(network_class(y))" if design.classifier else '""'
    (folder / "user.c").write_text(f"""#include "network.h"
const char *call(const double *raw, const float *single, long long *codes, float *reals, size_t *saturated) {{
  network_input x[NETWORK_INPUTS];
  network_output y[NETWORK_OUTPUTS];
  saturated[0] = network_encode(raw, x);
  saturated[0] += network_checked(x, y);
  for (int i = 0; i < NETWORK_OUTPUTS; i++) codes[i] = y[i];
  saturated[1] = network_predict(single, reals);
  return {decided};
}}""")
    assert not output("cc -std=c99 -Wall -Wextra -pedantic -shared -fPIC user.c network.c -o user.so", folder)
    call = ctypes.CDLL(str(folder / "user.so")).call
    call.restype = ctypes.c_char_p
    rows = rows.astype(np.float32)
    codes, reals = (np.zeros((len(rows), len(design.output_names)), dtype=kind) for kind in (np.int64, np.float32))
    saturated = np.zeros((len(rows), 2), dtype=np.uintp)
    arrays = rows.astype(np.float64), rows, codes, reals, saturated
    names = [call(*(array[index].ctypes for array in arrays)).decode() for index in range(len(rows))]
    assert (codes == design.evaluate(design.encode(rows))).all()
    assert (reals == design(rows).astype(np.float32)).all()
    assert ((saturated > 0) == design.saturated(rows)[:, None]).all()
    return saturated[:, 0], names


@pytest.mark.needs("cc")
def test_the_helpers_give_pythons_outputs_and_its_saturations(model, rows, tables, tmp_path_factory):
    narrow, random = ks.compile_network(model, rows, bits=5), np.random.default_rng(0)
    corners = np.where(random.random((200, 6)) < 0.5, *np.quantile(rows, [0.02, 0.98], axis=0))
    given = np.vstack([rows[:200], corners, np.full((2, 6), [[1e30], [-np.inf]])])
    saturated, _ = through_c(narrow, given, tmp_path_factory.mktemp("c"))
    assert saturated[-1] >= 6
    assert 0 < np.count_nonzero(narrow.network.saturations(narrow.encode(given))) < len(given) / 2
    ties = np.c_[np.arange(-70, 70) / 10 + 0.05, np.arange(-70, 70) // 2, np.arange(140) % 3 / 2]
    through_c(tables, ties, tmp_path_factory.mktemp("c"))


@pytest.mark.needs("cc")
@pytest.mark.parametrize("argmax", [False, True])
@pytest.mark.parametrize("weights", [[[1.0, -1]], [[1.0, 0], [0, 1], [-1, -1]]], ids=["logit", "scores"])
def test_a_classifier_gives_its_class_by_name(weights, argmax, tmp_path):
    rows, labels = np.random.default_rng(0).normal(size=(200, 2)), ('say "??/" \\', "größer\n1", "*/ %s")
    model = FloatNetwork.chain([(weights, [0.3] * len(weights), ())])
    network, classifier = ks.compile_network(model, rows).network, Classifier(labels[: max(len(weights), 2)])
    options = NetworkOptions(argmax=argmax)
    design = ks.NetworkDesign.of(network, [*"ab"], model.output_names, rows, classifier=classifier, options=options)
    assert through_c(design, rows, tmp_path)[1] == [labels[number] for number in design.classify(rows)]
    assert np.mean(design.classify(rows) == classifier.classes(model(rows))) > 0.97
    assert replace(design, name="other").verify(simulators="c")


@pytest.mark.needs("arm-none-eabi-gcc")
def test_a_cortex_m0_needs_no_library_and_the_flash_that_was_estimated(wine, tables, design, tmp_path):
    for each in (wine[2], tables, design):
        write_c(each, tmp_path)
        for level in ("-O2", "-Os"):
            output(f"arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb {level} -std=c99 -c network.c", tmp_path)
            assert output("arm-none-eabi-nm -u network.o", tmp_path) == ""
        assert sizes("arm-none-eabi", "network.o", tmp_path) == (pytest.approx(flash_bytes(each.network), rel=0.15), 0)


@pytest.mark.needs("cc", "verilator")
def test_the_sources_are_clean(design, tmp_path):
    design.write(tmp_path)
    assert output("verilator --lint-only -Wall network.v", tmp_path) == ""
    assert output("cc -std=c99 -Wall -Wextra -pedantic -fsanitize=undefined network.c network_tb.c", tmp_path) == ""
    assert output("./a.out", tmp_path) == "PASS: 512 vectors\n"


AVR_MAIN = """#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include "network.h"
static const network_input codes[][NETWORK_INPUTS] PROGMEM = {%s};
static const float reals[][NETWORK_INPUTS] PROGMEM = {%s};
static void put(char c) { loop_until_bit_is_set(UCSR0A, UDRE0); UDR0 = c; }
static void show(long number) {
  put('<');
  for (int place = 28; place >= 0; place -= 4) put('a' + (number >> place & 15));
  put('>'), put('\\n');
}
int main(void) {
  network_input x[NETWORK_INPUTS];
  network_output y[NETWORK_OUTPUTS];
  float values[NETWORK_INPUTS];
  UCSR0B = 1 << TXEN0;
  for (size_t row = 0; row < sizeof codes / sizeof codes[0]; row++) {
    memcpy_P(x, codes[row], sizeof x);
    network(x, y);
    for (int i = 0; i < NETWORK_OUTPUTS; i++) show(y[i]);
  }
#ifdef NETWORK_CLASSES
  for (size_t row = 0; row < sizeof reals / sizeof reals[0]; row++) {
    memcpy_P(values, reals[row], sizeof values);
    network_run(values, y);
    show(network_class(y));
  }
#endif
  cli();
  sleep_mode();
}"""


def on_an_atmega(design, codes, reals, folder):
    write_c(design, folder)
    listed = (",".join(f"{{{str(row)[1:-1]}}}" for row in rows.tolist()) for rows in (codes, reals))
    (folder / "main.c").write_text(AVR_MAIN % tuple(listed))
    assert not output("avr-gcc -mmcu=atmega328p -Os -std=c99 -Wall -Wextra -c network.c", folder)
    output("avr-gcc -mmcu=atmega328p -Os main.c network.o -o main.elf", folder)
    assert sizes("avr", "main.elf", folder)[1] == 0
    words = re.findall("<([a-p]{8})>", output("simavr -m atmega328p -f 16000000 main.elf", folder))
    digits = str.maketrans("abcdefghijklmnop", "0123456789abcdef")
    return np.array([int(word.translate(digits), 16) for word in words], dtype=np.uint32).view(np.int32)


@pytest.mark.needs("avr-gcc", "simavr")
def test_an_atmega328p_gives_the_same_outputs_with_no_static_ram(wine, tables, tmp_path):
    x, model, design = wine
    codes, reals = design.test_codes()[::7], x[::4]
    results = on_an_atmega(design, codes, reals, tmp_path)
    assert design.widths == [13, 16, 3]
    assert results[: -len(reals)].tolist() == design.evaluate(codes).ravel().tolist()
    assert [design.classifier.labels[number] for number in results[-len(reals) :]] == model.predict(reals).tolist()
    codes = tables.test_codes()[::7]
    assert on_an_atmega(tables, codes, codes, tmp_path).tolist() == tables.evaluate(codes).ravel().tolist()
