"""The flash that networks' C takes on a Cortex-M0 and an ATmega328P, against knotsmith's estimate and its prices.

    python benchmarks/network_flash.py

The networks are random: dense ones through the quantiser, and sparse ones of small tables, as training for area gives.
Sizes are those of the object file at -Os. Needs arm-none-eabi-gcc and avr-gcc.
"""

import subprocess
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np

import knotsmith as ks
from knotsmith.functions import as_target
from knotsmith.network.firmware import flash
from knotsmith.network.floating import FloatNetwork
from knotsmith.network.integer import IntegerNetwork, Lookup, Neuron, Term
from knotsmith.network.neuron import value_ranges

COMPILERS = {"arm-none-eabi": ["-mcpu=cortex-m0", "-mthumb"], "avr": ["-mmcu=atmega328p"]}


def dense(widths, curve, **options):
    random, function = np.random.default_rng(1), as_target(curve)
    layers = [
        (random.normal(0, before**-0.5, (after, before)), random.normal(0, 0.3, after), [function] * after)
        for before, after in pairwise(widths)
    ]
    model = FloatNetwork.chain([*layers[:-1], (*layers[-1][:2], ())])
    return ks.compile_network(model, random.normal(size=(500, widths[0])), device="cpu", **options)


def of_tables(inputs, count):
    """Every neuron feeds the output."""
    random, formats, neurons = np.random.default_rng(1), (ks.Format(6, False),) * inputs, []
    for known in range(inputs, inputs + count):
        sources = random.choice(known, random.integers(2, 6), replace=False).tolist()
        weights = (random.choice([-1, 1], 5) << random.integers(0, 4, 5)).tolist()
        terms = tuple(Term(*pair, int(random.integers(3))) for pair in zip(sources, weights, strict=False))
        table = Lookup(random.integers(0, 16, 1 << random.integers(2, 7)))
        neurons.append(Neuron(terms, 0, int(random.integers(3)), table))
    neurons.append(Neuron(tuple(Term(inputs + index, 1) for index in range(count))))
    result = ks.Format(value_ranges(formats, neurons)[-1].width, False)
    network = IntegerNetwork(formats, tuple(neurons), (inputs + count,), (result,))
    return ks.NetworkDesign.of(network, [f"x{i}" for i in range(inputs)], ["y"], np.zeros((1, inputs)))


def priced(network):
    terms = sum(len(neuron.terms) for neuron in network.neurons)
    words = sum(len(neuron.unit.words) for neuron in network.neurons if neuron.unit)
    neurons = len(network.neurons)
    return flash.FIXED_BYTES + flash.TERM_BYTES * terms + flash.NEURON_BYTES * neurons + flash.WORD_BYTES * words


def measured(design, target):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in design.hardware.c_files().items():
            Path(folder, name).write_text(text)
        subprocess.run([f"{target}-gcc", *COMPILERS[target], "-Os", "-c", "network.c"], cwd=folder, check=True)
        sizes = subprocess.run([f"{target}-size", "network.o"], cwd=folder, capture_output=True, text=True, check=True)
    return int(sizes.stdout.splitlines()[1].split()[0])


def main():
    designs = {
        "4-4-1 ReLU": dense((4, 4, 1), "relu"),
        "13-16-3 ReLU": dense((13, 16, 3), "relu"),
        "13-16-3 tanh": dense((13, 16, 3), "tanh"),
        "13-16-3 GELU": dense((13, 16, 3), "gelu"),
        "13-16-3 GELU, 8 bits": dense((13, 16, 3), "gelu", bits=8),
        "8-4-1 SiLU, 12 bits": dense((8, 4, 1), "silu", bits=12),
        "64-32-10 ReLU, argmax": dense((64, 32, 10), "relu", argmax=True),
    } | {f"{count} small tables": of_tables(inputs, count) for inputs, count in ((8, 4), (8, 20), (64, 100), (64, 600))}
    print("| network | estimated | Cortex-M0 | ATmega328P | by the prices |\n|---|--:|--:|--:|--:|")
    for label, design in designs.items():
        prices = f"{priced(design.network):,}" if "tables" in label else ""
        arm, avr = (measured(design, target) for target in COMPILERS)
        print(f"| {label} | {flash.flash_bytes(design.network):,} | {arm:,} | {avr:,} | {prices} |")


if __name__ == "__main__":
    main()
