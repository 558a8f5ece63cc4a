"""A first network of LUTs for any function: split it on one source after another, and build equal parts once."""

from collections.abc import Sequence

import numpy as np

from knotsmith.circuit.luts import Lut, LutNetwork
from knotsmith.core.arrays import Bools, Ints

_CHOICE = 0xCA  # the truth table of (a, b, c) that gives b if c, else a


class Expander:
    def __init__(self, inputs: int, lut_inputs: int, possible: Bools) -> None:
        self._inputs, self._lut_inputs, self._possible = inputs, lut_inputs, possible
        self._values = list(np.flatnonzero(possible) >> np.arange(inputs)[:, None] & 1)  # in the possible cases
        self._known = {values.tobytes(): signal for signal, values in enumerate(self._values)}
        self._luts: list[Lut] = []

    def signal(self, values: Ints, sources: Sequence[int]) -> int:
        """One that has these values, by case, which the sources must settle. The last source is split on first."""
        values = values[self._possible]
        # Only one lane of a wide gate matters to each of its bits.
        needed = list(sources)
        for source in sources if len(sources) > self._lut_inputs else ():
            others = [other for other in needed if other != source]
            entries = self._entries(others)
            if len(np.unique(entries * 2 + values)) == len(np.unique(entries)):
                needed = others
        truth = np.zeros(1 << len(needed), np.int64)
        truth[self._entries(needed)] = values
        return self._split(truth, needed)

    def network(self, outputs: Sequence[int]) -> LutNetwork:
        return LutNetwork(self._inputs, tuple(self._luts), tuple(outputs)).pruned()

    def _entries(self, sources: Sequence[int]) -> Ints:
        entries = np.zeros(np.count_nonzero(self._possible), np.int64)
        for place, source in enumerate(sources):
            entries |= self._values[source] << place
        return entries

    def _split(self, truth: Ints, sources: Sequence[int]) -> int:
        values, half = truth[self._entries(sources)], len(truth) // 2
        if (key := values.tobytes()) in self._known:
            return self._known[key]
        if half and np.array_equal(truth[:half], truth[half:]):
            return self._split(truth[:half], sources[:-1])
        if len(sources) <= self._lut_inputs:
            lut = Lut(tuple(sources), sum(bit << entry for entry, bit in enumerate(truth.tolist())))
        elif len(sources) >= self._lut_inputs + 2 >= 8:  # six inputs hold a four-way choice
            parts = [self._split(part, sources[:-2]) for part in np.split(truth, 4)]
            lut = Lut((*parts, *sources[-2:]), sum((entry >> (entry >> 4) & 1) << entry for entry in range(64)))
        else:
            lut = Lut((*(self._split(part, sources[:-1]) for part in np.split(truth, 2)), sources[-1]), _CHOICE)
        self._known[key] = len(self._values)
        self._values.append(values)
        self._luts.append(lut)
        return self._known[key]
