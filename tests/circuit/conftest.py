import random

import pytest

from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Op
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format

NAMES = ["", "", "", "", "", "row", "table", "Signal", "x", "2 fast", "int32_t", "unit", "a__b", "code", "entry"]
NOTES = ["", "", "ends in \\", "verilator lint_off", "two\nlines */ ??/", "é 日本"]


def _grow(rng, values):
    """One random node, and what it means as a function of a dictionary of Python integers."""
    a, b, source = (rng.choice(values[-12:] if rng.random() < 0.7 else values) for _ in range(3))
    if b is a or rng.random() < 0.15:
        b = g.constant(rng.choice([-1, 1]) * rng.getrandbits(rng.choice([1, 3, 8, 16, 31, 32, 40])))
    start, size, amount = rng.randrange(a.width + 2), rng.choice([1, 2, 3, 5, 9, 31, 32, 33]), rng.randint(-9, 9)
    place, half = rng.randrange(source.width + 1), 1 << (size - 1)
    c = g.bits(source, place)
    words = [
        rng.getrandbits(top) - bias
        for top in [rng.choice([1, 6, 35])]
        for bias in [rng.choice([0, 20])]
        for _ in range(32)
    ]
    words = [words[index & rng.choice([31, 28])] for index in range(32)]
    low, high = sorted(rng.randint(a.low - 1, a.high + 1) for _ in range(2))

    def when(v):
        return v[source] >> place & 1

    def of(v, node):
        return v.get(node, node.low)

    build, meaning = rng.choice(
        [
            (lambda: g.bits(a, start, size), lambda v: (v[a] >> start) % (2 * half)),
            (lambda: g.bits(a, start, size, signed=True), lambda v: ((v[a] >> start) + half) % (2 * half) - half),
            (lambda: g.concatenate(a, g.bits(b, 0, size), size), lambda v: v[a] * 2 * half + of(v, b) % (2 * half)),
            (lambda: g.shift(a, amount), lambda v: v[a] * 2 ** max(amount, 0) // 2 ** max(-amount, 0)),
            (lambda: g.add(a, b), lambda v: v[a] + of(v, b)),
            (lambda: g.subtract(b, a), lambda v: of(v, b) - v[a]),
            (lambda: g.multiply(a, b), lambda v: v[a] * of(v, b)),
            (lambda: g.add_if(c, b, a), lambda v: of(v, b) + when(v) * v[a]),
            (lambda: g.bitwise(Op.AND, a, b), lambda v: v[a] & of(v, b)),
            (lambda: g.bitwise(Op.OR, a, b), lambda v: v[a] | of(v, b)),
            (lambda: g.bitwise(Op.XOR, a, b), lambda v: v[a] ^ of(v, b)),
            (lambda: g.invert(a), lambda v: -1 - v[a]),
            (lambda: g.less(a, b), lambda v: int(v[a] < of(v, b))),
            (lambda: g.equal(a, b), lambda v: int(v[a] == of(v, b))),
            (lambda: g.select(c, a, b), lambda v: v[a] if when(v) else of(v, b)),
            (lambda: g.select(c, g.invert(a), a), lambda v: ~v[a] if when(v) else v[a]),
            (
                lambda: g.select(c, g.select(g.bits(b, 0), a, b), g.select(g.bits(a, 0), b, source)),
                lambda v: (v[a] if of(v, b) & 1 else of(v, b)) if when(v) else of(v, b) if v[a] & 1 else v[source],
            ),
            (lambda: g.clamp(a, low, high), lambda v: min(max(v[a], low), high)),
            (lambda: g.table(g.bits(a, 0, min(size, 5)), words), lambda v: words[v[a] % 2 ** min(size, 5)]),
        ]
    )
    return build(), meaning


@pytest.fixture(scope="session")
def random_circuit():
    """`make(seed, formats, size)` gives a circuit in which every node is an output, and its meaning in plain Python."""

    def make(seed, formats=("s7.0", "u5.0", "s1.0", "s20.0"), size=60):
        rng = random.Random(seed)
        formats = tuple(map(Format.parse, formats))
        inputs = tuple(g.port(form) for form in formats)
        values, meanings = list(inputs), {}
        while len(meanings) < size:
            try:
                node, meaning = _grow(rng, values)
            except InfeasibleError:
                continue
            if node not in values and node.op is not Op.CONSTANT:
                name = rng.choice(NAMES)
                node = node.named(name, rng.choice(NOTES)) if name else node
                values.append(node)
                meanings[node] = meaning

        def oracle(codes):
            known = dict(zip(inputs, map(int, codes), strict=True))
            for node, meaning in meanings.items():
                known[node] = meaning(known)
            return [known[node] for node in meanings]

        shapes = tuple(Format(min(node.width + rng.randrange(2), 63), node.is_signed) for node in meanings)
        return Circuit(inputs, tuple(meanings), formats, shapes), oracle

    return make
