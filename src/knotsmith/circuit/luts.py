"""A table as a network of an FPGA's look-up tables (LUTs), each of which has one output and a few inputs."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Ints

MAX_LUT_INPUTS = 6
MAX_NETWORK_INPUTS = 11  # bits of address; a longer table is left to synthesis


class Lut(NamedTuple):
    """Signals are numbered: first the bits of the address, from the lowest, then the LUTs in order."""

    sources: tuple[int, ...]  # earlier signals, from the lowest bit of its own address
    truth: int  # bit k is its output at address k

    @classmethod
    def of(cls, sources: Sequence[int], words: Ints) -> "Lut":
        """From its output, 0 or 1, at each address."""
        return cls(tuple(sources), sum(bit << address for address, bit in enumerate(words.tolist())))

    def words(self) -> Ints:
        return np.array([self.truth >> address & 1 for address in range(1 << len(self.sources))])


def any_of(inputs: int) -> Ints:
    """The words of an OR."""
    return np.minimum(np.arange(1 << inputs), 1)


def addresses_of(sources: Sequence[int], values: Sequence[Ints], cases: int) -> Ints:
    """In each case, the address that these sources make, given the values of every signal."""
    return sum((values[source] << place for place, source in enumerate(sources)), np.zeros(cases, np.int64))


class LutNetwork(NamedTuple):
    """Several tables on one address may have the same `luts`, and then share them in hardware."""

    inputs: int
    luts: tuple[Lut, ...]
    outputs: tuple[int, ...]  # the signal of each bit of the word, from the lowest

    def signals(self) -> Ints:
        """(signals, addresses): the value of every signal at every address."""
        values = list(np.arange(1 << self.inputs) >> np.arange(self.inputs)[:, None] & 1)
        for lut in self.luts:
            values.append(lut.words()[addresses_of(lut.sources, values, 1 << self.inputs)])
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
        """Whether every output exists, and every LUT fits an FPGA and reads only earlier signals."""
        return all(0 <= signal < self.inputs + len(self.luts) for signal in self.outputs) and all(
            len(lut.sources) <= MAX_LUT_INPUTS and all(0 <= source < signal for source in lut.sources)
            for signal, lut in enumerate(self.luts, self.inputs)
        )
