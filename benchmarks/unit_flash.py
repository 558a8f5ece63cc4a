"""The flash that compiled functions take on a Cortex-M0 and an ATmega328P, against knotsmith's estimate.

    python benchmarks/unit_flash.py [--goal speed] [--effort quick]

Each is linked alone at -Os, with the library routines that it calls and no start-up code. Needs arm-none-eabi-gcc and
avr-gcc.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import knotsmith as ks
from knotsmith.compiler.cost import flash_bytes

COMPILERS = {"arm-none-eabi": ["-mcpu=cortex-m0", "-mthumb"], "avr": ["-mmcu=atmega328p"]}


def thermistor(bits):
    """34 rows from -40 to 125 degrees: the beta equation for 10 kilohms and 3950 K, under a 10 kilohm resistor."""
    celsius = np.linspace(-40, 125, 34)
    ratio = np.exp(3950 * (1 / (celsius + 273.15) - 1 / 298.15))
    return np.round(2**bits * ratio / (1 + ratio)), celsius


CASES = {
    "thermistor": (thermistor(18), "u18.0", "s16.7"),
    "thermistor, fine": (thermistor(18), "u18.0", "s24.16"),
    "thermistor, 10 bits": (thermistor(10), "u10.0", "s12.4"),
    "tanh": ("tanh", "s8.5", "s8.7"),
    "GELU": ("gelu", "s12.8", "s12.8"),
    "sqrt": ("sqrt", "u12.0", "u16.10"),
    "sigmoid": ("sigmoid", "s16.12", "u16.16"),
}


def measured(design, target):
    """Bytes of flash and of static RAM."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in design.hardware.sources().items():
            Path(folder, name).write_text(text)
        gcc = [f"{target}-gcc", *COMPILERS[target], "-Os"]
        for words in (["-c", "unit.c"], ["-nostdlib", "-Wl,-e,unit", "unit.o", "-lgcc"]):
            if subprocess.run([*gcc, *words], cwd=folder, capture_output=True, check=False).returncode:
                return "too large"
        sizes = subprocess.check_output([f"{target}-size", "unit.o", "a.out"], cwd=folder, text=True)
    # RAM is the object's, since the linker pads empty sections. An AVR's unmarked constants show only once linked.
    (_, data, zeroed), (text, copied, _) = (map(int, row.split()[:3]) for row in sizes.splitlines()[1:])
    ram = max(data, copied) + zeroed
    return f"{text + copied:,}" + f" and {ram:,} of RAM" * bool(ram)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--goal", default="area")
    parser.add_argument("--effort", default="normal")
    options = vars(parser.parse_args())
    print("| function | formats | architecture | estimated | Cortex-M0 | ATmega328P |\n|---|---|---|--:|--:|--:|")
    for label, (target, input, output) in CASES.items():
        design = ks.compile(target, input, output, device="cpu", name="unit", **options)
        arm, avr = (measured(design, each) for each in COMPILERS)
        estimate = flash_bytes(design.circuit)
        print(
            f"| {label} | `{input}` to `{output}` | {design.candidates[0]} | {estimate:,} | {arm} | {avr} |", flush=True
        )


if __name__ == "__main__":
    main()
