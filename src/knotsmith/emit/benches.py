"""Self-checking test benches for the three languages, and the one file of vectors that they all read."""

from collections.abc import Sequence

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.core.arrays import Ints
from knotsmith.core.format import Format
from knotsmith.emit.c import interface
from knotsmith.emit.netlist import offsets
from knotsmith.emit.templates import render

MAX_VECTORS = 1 << 16

_DIGITS = np.frombuffer(b"0123456789abcdef", dtype=np.uint8)


def vectors_name(name: str) -> str:
    return f"{name}_tb.txt"


def benches(circuit: Circuit, name: str) -> dict[str, str]:
    x_bits, y_bits = offsets(circuit.input_formats)[-1], offsets(circuit.output_formats)[-1]
    sizes = {"x_bits": x_bits, "y_bits": y_bits, "x_digits": -(-x_bits // 4), "y_digits": -(-y_bits // 4)}
    fields = interface(circuit, name) | sizes | {"stages": circuit.stages, "vectors": vectors_name(name)}
    return {f"{name}_tb.{kind}": render(f"bench.{kind}", fields) for kind in ("v", "vhd", "c")}


def bench_files(circuit: Circuit, name: str, codes: Ints) -> dict[str, str]:
    """The benches, with their vectors."""
    return benches(circuit, name) | {vectors_name(name): vectors(circuit, codes)}


def sample_codes(circuit: Circuit, count: int = MAX_VECTORS) -> Ints:
    """(rows, inputs): every code of a lone input that has at most `count`; otherwise extremes and seeded draws."""
    formats = circuit.input_formats
    if len(formats) == 1 and 1 << formats[0].bits <= count:
        return formats[0].codes()[:, None]
    random = np.random.default_rng(0)
    low, high = np.array([(form.min_code, form.max_code) for form in formats]).T
    corners = np.where(random.integers(2, size=(min(count // 8, 4 * len(formats)), len(formats))), low, high)
    ends = np.clip(np.vstack([low, high, low + 1, high - 1, 0 * low, 0 * low - 1, corners]), low, high)
    return np.vstack([ends, random.integers(low, high, (count, len(formats)), endpoint=True)])[:count]


def vectors(circuit: Circuit, codes: Ints) -> str:
    """A line for each row of codes: the packed x, a space, and the packed y that the evaluator gives."""
    codes = codes.reshape(len(codes), -1)
    x, y = _packed(codes, circuit.input_formats), _packed(evaluate(circuit, codes), circuit.output_formats)
    space, newline = (np.full((len(codes), 1), ord(character), dtype=np.uint8) for character in " \n")
    return np.hstack([x, space, y, newline]).tobytes().decode()


def _packed(codes: Ints, formats: Sequence[Format]) -> np.ndarray:
    """(rows, digits) of ASCII."""
    starts = offsets(formats)
    nibbles = np.zeros((-(-starts[-1] // 4), len(codes)), dtype=np.uint8)
    for column, start, stop in zip(codes.T, starts, starts[1:], strict=False):
        word = column & ((1 << (stop - start)) - 1)
        for digit in range(start // 4, -(-stop // 4)):
            part = word >> (4 * digit - start) if 4 * digit >= start else word << (start - 4 * digit)
            nibbles[digit] |= part.astype(np.uint8) & 15
    return _DIGITS[nibbles[::-1].T]
