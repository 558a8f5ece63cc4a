"""A first network of LUTs for any function: split it on one source after another, and build equal parts once."""

from collections.abc import Sequence

import numpy as np

from knotsmith.circuit.luts import Lut, LutNetwork
from knotsmith.core.arrays import Bools, Ints

_CHOICE = np.array([0, 1, 0, 1, 0, 0, 1, 1])  # the truth table of (a, b, c) that gives b if c, else a


class Expander:
    """A tree of choices takes a level for each source past the fourth; a `shallow` tree of ORs, one for every two."""

    def __init__(self, inputs: int, lut_inputs: int, possible: Bools, *, shallow: bool = False) -> None:
        self._shallow = shallow and lut_inputs == 4  # Six inputs hold a four-way choice, whose tree is shallow already.
        self._inputs, self._lut_inputs, self._possible = inputs, lut_inputs, possible
        self._values = list(np.flatnonzero(possible) >> np.arange(inputs)[:, None] & 1)  # in the possible cases
        self._known = {values.tobytes(): signal for signal, values in enumerate(self._values)}
        self._depths = [0] * inputs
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
        half, size = len(truth) // 2, self._lut_inputs
        if half and np.array_equal(truth[:half], truth[half:]):
            return self._split(truth[:half], sources[:-1])
        if len(sources) <= size:
            return self._lut(sources, truth)
        if self._shallow and len(sources) > size + 1:
            return self._any_of(self._gated_parts(truth, sources))
        if len(sources) >= size + 2 >= 8:
            parts, entries = [self._split(part, sources[:-2]) for part in np.split(truth, 4)], np.arange(64)
            return self._lut([*parts, *sources[-2:]], entries >> (entries >> 4) & 1)
        return self._lut([*(self._split(part, sources[:-1]) for part in np.split(truth, 2)), sources[-1]], _CHOICE)

    def _gated_parts(self, truth: Ints, sources: Sequence[int]) -> list[int]:
        """For each distinct function of the first five sources, a signal that gives it where the rest select it."""
        parts, which = np.unique(truth.reshape(-1, 32), axis=0, return_inverse=True)
        found = []
        for number in np.flatnonzero(parts.any(axis=1)).tolist():
            halves = [self._split(half, sources[:4]) for half in np.split(parts[number], 2)]
            called = self._split((which.ravel() == number).astype(np.int64), sources[5:])
            found.append(self._lut([*halves, sources[4], called], np.r_[0 * _CHOICE, _CHOICE]))
        return found

    def _any_of(self, signals: list[int]) -> int:
        while len(signals) > 1:
            groups = [signals[first : first + 4] for first in range(0, len(signals), 4)]
            signals = [self._lut(group, np.minimum(np.arange(1 << len(group)), 1)) for group in groups]
        return signals[0]

    def _lut(self, sources: Sequence[int], truth: Ints) -> int:
        """An equal signal serves instead, unless it is deeper where depth counts."""
        values, depth = truth[self._entries(sources)], 1 + max((self._depths[source] for source in sources), default=0)
        known = self._known.get(values.tobytes())
        if known is not None and not (self._shallow and self._depths[known] > depth):
            return known
        self._known[values.tobytes()] = len(self._values)
        self._values.append(values)
        self._depths.append(depth)
        self._luts.append(Lut(tuple(sources), sum(bit << entry for entry, bit in enumerate(truth.tolist()))))
        return len(self._values) - 1
