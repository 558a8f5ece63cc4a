"""A table as a network of an FPGA's look-up tables (LUTs), each of which has one output and a few inputs."""

from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Ints

MAX_LUT_INPUTS = 6
MAX_NETWORK_INPUTS = 11


class Lut(NamedTuple):
    """Signals are numbered: first the bits of the address, from the lowest, then the LUTs in order."""

    sources: tuple[int, ...]  # earlier signals, from the lowest bit of its own address
    truth: int  # bit k is its output at address k

    def words(self) -> Ints:
        return np.array([self.truth >> entry & 1 for entry in range(1 << len(self.sources))])


class LutNetwork(NamedTuple):
    """Several tables on one address may have the same `luts`, and then share them in hardware."""

    inputs: int
    luts: tuple[Lut, ...]
    outputs: tuple[int, ...]  # the signal of each bit of the word, from the lowest

    def signals(self) -> Ints:
        """(signals, addresses): the value of every signal at every address."""
        values = list(np.arange(1 << self.inputs) >> np.arange(self.inputs)[:, None] & 1)
        for lut in self.luts:
            entry = sum((values[source] << place for place, source in enumerate(lut.sources)), 0 * values[0])
            values.append(lut.words()[entry])
        return np.array(values)

    def depths(self) -> list[int]:
        """For each signal, the most LUTs on a path to it."""
        depths = [0] * self.inputs
        for lut in self.luts:
            depths.append(1 + max((depths[source] for source in lut.sources), default=0))
        return depths

    def pruned(self) -> "LutNetwork":
        """Without the LUTs that no output needs."""
        needed = {*range(self.inputs), *self.outputs}
        for signal, lut in reversed(list(enumerate(self.luts, self.inputs))):
            needed.update(lut.sources if signal in needed else ())
        numbers = {signal: number for number, signal in enumerate(sorted(needed))}
        luts = (lut for signal, lut in enumerate(self.luts, self.inputs) if signal in needed)
        return LutNetwork(
            self.inputs,
            tuple(lut._replace(sources=tuple(numbers[source] for source in lut.sources)) for lut in luts),
            tuple(numbers[signal] for signal in self.outputs),
        )

    def is_sound(self) -> bool:
        return all(0 <= signal < self.inputs + len(self.luts) for signal in self.outputs) and all(
            len(lut.sources) <= MAX_LUT_INPUTS and all(0 <= source < signal for source in lut.sources)
            for signal, lut in enumerate(self.luts, self.inputs)
        )
