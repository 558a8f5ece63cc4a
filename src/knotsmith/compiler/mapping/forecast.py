"""How many LUTs annealing will leave of a table, in a very small part of the time that annealing takes."""

import math
from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Ints
from knotsmith.core.jit import compiled


class Roughness(NamedTuple):
    """The amounts that a table's cost grows with. A run is a stretch of addresses with the same words."""

    bits: float  # of a word
    stored: float  # the bits of all the runs
    steps: float  # the bits of all the differences between neighbouring runs
    spare: float  # for each run, the address bits past those that it would take to number the runs

    def luts(self, address_bits: int, lut_inputs: int) -> float:
        priced = sum(amount * price for amount, price in zip(self, PRICES[lut_inputs], strict=True))
        priced += _LONG * (1 << address_bits) * (self.bits > 0)
        return max(priced * (1 + priced / _CROWDED) * (address_bits > lut_inputs), _LEAST * self.bits)


# Least-squares fits, by the inputs of a LUT. `benchmarks/calibrate.py` checks them on other functions.
PRICES = {4: Roughness(0, 0.032, 0.025, 0.1), 6: Roughness(0.38, 0.006, 0.016, 0.07)}
_CROWDED = 1500  # LUTs at which a table would cost double, since the annealer's time is spread thin over a large one
_LONG = 0.015  # for each address, since the more there are, the fewer sweeps it makes
_LEAST = 0.85  # LUTs for each bit, since a few bits are mere wires


def roughness(words: Ints, address_bits: int) -> Roughness:
    """Of (words, tables), in the order of their addresses."""
    bits, runs, steps = _measured(np.ascontiguousarray(words))
    return Roughness(bits, bits * runs, steps, runs * max(address_bits - math.log2(runs), 0))


@compiled
def _measured(words: Ints) -> tuple[int, int, float]:
    bits, runs, steps = 0, 1, 0.0
    for table in range(words.shape[1]):
        low = high = words[0, table]
        for word in words[:, table]:
            low, high = min(low, word), max(high, word)
        bits += math.ceil(math.log2(high - low + 1))
    for row in range(1, len(words)):
        before = steps
        for table in range(words.shape[1]):
            steps += math.log2(1 + abs(words[row, table] - words[row - 1, table]))
        runs += steps > before
    return bits, runs, steps
