"""The output codes that are allowed at each input code: all that the search for a circuit knows of a function."""

from dataclasses import dataclass

import numpy as np

from knotsmith.core.arrays import Ints


@dataclass(frozen=True, eq=False)
class Corridor:
    """The output at position `i` may be any integer from `low[i]` to `high[i]`.

    Positions are the input codes in ascending order, `2**bits` of them. After a symmetry fold they are distances
    from the centre, and there is one more.
    """

    low: Ints
    high: Ints
    direction: int = 0  # 1 or -1 if the output must never fall, or never rise

    def __post_init__(self) -> None:
        # numba would compile the searches a second time for arrays that are not contiguous.
        object.__setattr__(self, "low", np.ascontiguousarray(self.low))
        object.__setattr__(self, "high", np.ascontiguousarray(self.high))

    @property
    def bits(self) -> int:
        return len(self.low).bit_length() - 1

    @property
    def folded(self) -> bool:
        return len(self.low) > 1 << self.bits

    @property
    def is_open(self) -> bool:
        return bool((self.low <= self.high).all())

    def keep_monotone(self) -> None:
        """Narrow it, in place, to the codes that an output of its direction can pass through."""
        low, high = self.low[:: self.direction], self.high[:: -self.direction]
        np.maximum.accumulate(low, out=low)
        np.minimum.accumulate(high, out=high)

    def coarsened(self, dropped: int) -> "Corridor":
        """What is allowed without seeing the low `dropped` bits of the offset, or the side of a fold."""
        low, high = self.low, self.high
        if self.folded:
            low, high = np.maximum(low[:-1], low[1:]), np.minimum(high[:-1], high[1:])
        for _ in range(dropped):
            low, high = np.maximum(low[::2], low[1::2]), np.minimum(high[::2], high[1::2])
        return Corridor(low, high, self.direction)
