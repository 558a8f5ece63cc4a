"""Small circuits of each kind, each with its meaning in plain NumPy."""

import numpy as np
import pytest

from knotsmith import Format
from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit

SLOPES, OFFSETS = np.array([3, -2, 1, 0, -4]), np.array([1, 7, 0, 5, 2])


def function():
    x = g.port(Format(6))
    return Circuit(
        (x,), (g.add(g.multiply(x, x), g.constant(-600)),), (Format(6),), (Format(11),)
    ), lambda c: c * c - 600


def bank(slopes=SLOPES, offsets=OFFSETS, memory=""):
    formats = Format(5), Format(3, False)
    x, select = map(g.port, formats)
    if memory:  # A ROM gives each curve's place in a second memory, whose depth is no power of two.
        place = g.bits(g.memory(select, [4, 3, 2, 1, 0, 0, 0, 0], 3).named("places"), 0, 2)
        place = g.select(g.equal(select, g.constant(0)), g.constant(4), place)
        word = g.memory(place, (slopes % 8 + (offsets << 37))[::-1], 40, writable=memory == "ram").named("words")
        slope, offset = g.bits(word, 0, 3, signed=True), g.bits(word, 37, 3)
    else:
        slope, offset = (g.table(select, np.resize(words, 8)) for words in (slopes, offsets))
    circuit = Circuit((x, select), (g.add(g.multiply(x, slope), offset),), formats, (Format(9),), channels=5)
    return circuit, lambda c: c[:, :1] * slopes[c[:, 1:]] + offsets[c[:, 1:]]


def network(inputs=5, outputs=3):
    formats = (Format(3, False), Format(7), Format(1, False), Format(4, False), Format(6, False))[:inputs]
    xs = tuple(map(g.port, formats))
    weights = np.arange(inputs * outputs).reshape(inputs, outputs) % 7 - 3
    sums = [g.constant(0)] * outputs
    for x, row in zip(xs, weights.tolist(), strict=True):
        sums = [g.add(total, g.multiply(x, g.constant(weight))) for total, weight in zip(sums, row, strict=True)]
    return Circuit(xs, tuple(sums), formats, (Format(11),) * outputs), lambda c: c @ weights


@pytest.fixture
def build():
    return lambda kind, **options: {"function": function, "bank": bank, "network": network}[kind](**options)
