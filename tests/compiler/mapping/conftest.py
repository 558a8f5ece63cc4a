import random

import numpy as np
import pytest

from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.graph import Op
from knotsmith.core.format import Format


def _grow(rng, pick, table_share):
    a, b, size = pick(), pick(), rng.randint(1, 5)
    flag = g.bits(source := pick(), rng.randrange(source.width))
    if rng.random() < table_share:
        address = g.bits(a, rng.randrange(a.width), rng.randint(2, 7))
        words = [rng.getrandbits(size) - rng.choice([0, 3]) * (size > 2) for _ in range(128)]
        return g.table(address, np.repeat(words, rng.choice([1, 4])))
    return rng.choice(
        [
            *[lambda: g.add(a, b)] * 4,
            lambda: g.add(a, flag),
            lambda: g.add(a, g.constant(rng.randint(-9, 9))),
            lambda: g.add_if(flag, a, b),
            lambda: g.concatenate(g.add(g.shift(a, -size), b), g.bits(a, 0, size), size),
            lambda: g.subtract(a, b),
            lambda: g.shift(a, rng.randint(1, 2)),
            lambda: g.shift(a, -rng.randint(1, 2)),
            lambda: g.shift(g.add(a, b), -rng.randint(1, 3)),
            lambda: g.bits(a, rng.randrange(a.width), size, signed=rng.random() < 0.3),
            lambda: g.select(flag, a, b),
            lambda: g.select(flag, g.invert(a), a),
            lambda: g.bitwise(rng.choice([Op.AND, Op.OR, Op.XOR]), a, b),
            lambda: g.less(a, b),
            lambda: g.clamp(a, -rng.randint(0, 9), rng.randint(1, 9)),
        ]
    )()


@pytest.fixture(scope="session")
def random_datapath():
    """`make(seed, table_share)` gives a circuit in which, as in a function unit, most nodes have one reader."""

    def make(seed, table_share=0.0):
        rng, form = random.Random(seed), Format(9, seed % 2 == 0)
        x = g.port(form)
        unread, read = [], [g.bits(x, rng.randrange(6), rng.randint(1, 5), signed=k < 2) for k in range(6)]

        def pick():
            if unread and rng.random() < 0.75:
                read.append(unread.pop(rng.randrange(len(unread))))
                return read[-1]
            return rng.choice(read)

        for _ in range(24):
            if (node := _grow(rng, pick, table_share)).op is not Op.CONSTANT and node.width < 20:
                unread.append(node)
        outputs = (*unread, *rng.sample(read, 2))
        return Circuit((x,), outputs, (form,), tuple(Format(node.width, node.is_signed) for node in outputs))

    return make


@pytest.fixture(scope="session")
def outputs_of():
    return lambda circuit: evaluate(circuit, circuit.input_formats[0].codes()[:, None])
