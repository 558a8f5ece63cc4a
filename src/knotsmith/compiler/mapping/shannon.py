"""A first network of LUTs for any function: split it on one source after another, and build equal parts once."""

from collections.abc import Sequence

import numpy as np

from knotsmith.circuit.luts import Lut, LutNetwork, addresses_of, any_of
from knotsmith.core.arrays import Bools, Ints

# Truth tables, by sources from the lowest bit of the address.
_CHOICE = np.array([0, 1, 0, 1, 0, 0, 1, 1])  # (a, b, c) gives b if c, else a
_GATED_CHOICE = np.r_[0 * _CHOICE, _CHOICE]  # (a, b, c, gate) gives the same if the gate is 1, else 0
_CHOICE_OF_FOUR = np.arange(64) >> (np.arange(64) >> 4) & 1  # the last two sources pick one of the first four


class Expander:
    """Builds one network, a signal at a time. `possible` has the values of the inputs that can occur.

    A tree of choices takes a level for each source past the fourth; a `shallow` tree of ORs, one for every two.
    """

    def __init__(self, inputs: int, lut_inputs: int, possible: Bools, *, shallow: bool = False) -> None:
        self._shallow = shallow and lut_inputs == 4  # Six inputs hold a four-way choice, whose tree is shallow already.
        self._inputs, self._lut_inputs, self._possible = inputs, lut_inputs, possible
        self._values = list(np.flatnonzero(possible) >> np.arange(inputs)[:, None] & 1)  # in the possible cases
        self._known = {values.tobytes(): signal for signal, values in enumerate(self._values)}
        self._depths = [0] * inputs
        self._luts: list[Lut] = []

    def signal(self, values: Ints, sources: Sequence[int]) -> int:
        """A signal with these values at each value of the inputs. They must be a function of the sources."""
        values = values[self._possible]
        # Only one lane of a wide gate matters to each of its bits, so drop each source that the others make needless.
        needed = list(sources)
        for source in sources if len(sources) > self._lut_inputs else ():
            others = [other for other in needed if other != source]
            addresses = self._addresses(others)
            if len(np.unique(addresses * 2 + values)) == len(np.unique(addresses)):  # one value at each address
                needed = others
        truth = np.zeros(1 << len(needed), np.int64)
        truth[self._addresses(needed)] = values
        return self._split(truth, needed)

    def network(self, outputs: Sequence[int]) -> LutNetwork:
        return LutNetwork(self._inputs, tuple(self._luts), tuple(outputs)).pruned()

    def _addresses(self, sources: Sequence[int]) -> Ints:
        return addresses_of(sources, self._values, int(np.count_nonzero(self._possible)))

    def _split(self, truth: Ints, sources: Sequence[int]) -> int:
        """A signal for a truth table of any size. The last source is split on first."""
        half, size = len(truth) // 2, self._lut_inputs
        if half and np.array_equal(truth[:half], truth[half:]):
            return self._split(truth[:half], sources[:-1])
        if len(sources) <= size:
            return self._lut(sources, truth)
        if self._shallow and len(sources) > size + 1:
            return self._any_of(self._gated_parts(truth, sources))
        if size == 6 and len(sources) >= size + 2:
            quarters = [self._split(part, sources[:-2]) for part in np.split(truth, 4)]
            return self._lut([*quarters, *sources[-2:]], _CHOICE_OF_FOUR)
        return self._lut([*(self._split(part, sources[:-1]) for part in np.split(truth, 2)), sources[-1]], _CHOICE)

    def _gated_parts(self, truth: Ints, sources: Sequence[int]) -> list[int]:
        """For each distinct function of the first five sources, a signal that gives it where the rest select it."""
        parts, which = np.unique(truth.reshape(-1, 32), axis=0, return_inverse=True)
        found = []
        for number in np.flatnonzero(parts.any(axis=1)).tolist():
            halves = [self._split(half, sources[:4]) for half in np.split(parts[number], 2)]
            selected = self._split((which.ravel() == number).astype(np.int64), sources[5:])
            found.append(self._lut([*halves, sources[4], selected], _GATED_CHOICE))
        return found

    def _any_of(self, signals: list[int]) -> int:
        """A tree of four-input ORs."""
        while len(signals) > 1:
            groups = [signals[first : first + 4] for first in range(0, len(signals), 4)]
            signals = [self._lut(group, any_of(len(group))) for group in groups]
        return signals[0]

    def _lut(self, sources: Sequence[int], truth: Ints) -> int:
        """An equal signal serves instead, unless it is deeper where depth counts."""
        values = truth[self._addresses(sources)]
        depth = 1 + max((self._depths[source] for source in sources), default=0)
        known = self._known.get(values.tobytes())
        if known is not None and not (self._shallow and self._depths[known] > depth):
            return known
        self._known[values.tobytes()] = len(self._values)
        self._values.append(values)
        self._depths.append(depth)
        self._luts.append(Lut.of(sources, truth))
        return len(self._values) - 1
