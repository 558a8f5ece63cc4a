"""The three kinds of part that the search builds networks from.

Every part has an integer value. Its readers see that value saturated to `WINDOW` bits, and count those bits from the
top: bit 0 is the most significant. So a part can gain or lose low bits without disturbing what reads its high ones.

| part | value |
|---|---|
| `Input` | a column, mapped so that `low` to `low + span` fills the window |
| `Sum` | `bias`, plus each addend: the top bits of a value, shifted and signed |
| `WordTable` | a word, chosen by a few bits of other values, in the top `width` bits of the window |

Parts are numbered: the inputs, then the outputs, then the rest in no order. The outputs are sums, and do not saturate.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Ints

WINDOW = 12
FULL = (1 << WINDOW) - 1
MAX_VALUE = (1 << 15) - 1  # in size, for any sum on any row: the kernels hold sums as int16
MAX_ADDENDS = 250
MAX_ADDRESS_BITS = 6
MAX_WORD_BITS = 8

Shorts = NDArray[np.int16]
Singles = NDArray[np.float32]
Planes = NDArray[np.uint64]  # one bit for each row, 64 rows to an element
F32: Any = np.float32  # keeps a kernel's arithmetic in singles; Any, since Python gets the results back as floats

SOURCE, BIT = range(2)  # the columns of a `tap_array`


class Input(NamedTuple):
    low: float
    span: float
    width: int = WINDOW  # how many bits may be read; 1 for a column of two values, whose window no move changes


class Addend(NamedTuple):
    """`sign * (the top bits of source) * 2**place`"""

    source: int
    bits: int
    place: int
    sign: int = 1

    @property
    def top(self) -> int:
        """Its largest size."""
        return (1 << self.bits) - 1 << self.place


class Sum(NamedTuple):
    addends: tuple[Addend, ...]
    bias: int

    @property
    def least(self) -> int:
        return self.bias - sum(addend.top for addend in self.addends if addend.sign < 0)

    @property
    def reach(self) -> int:
        """How far its greatest value lies above its least."""
        return sum(addend.top for addend in self.addends)

    @property
    def lowest_place(self) -> int:
        """Under this place the bias meets no addend, and so is only wiring."""
        return min((addend.place for addend in self.addends), default=WINDOW)


class Tap(NamedTuple):
    """One bit of a value, counted from the top."""

    source: int
    bit: int


class WordTable(NamedTuple):
    """The first tap is the lowest bit of the address."""

    taps: tuple[Tap, ...]
    words: Shorts
    width: int


Part = Input | Sum | WordTable
Parts = dict[int, Part]


@dataclass(frozen=True)
class Sketch:
    """A whole network, as the search holds it."""

    parts: Parts
    inputs: int
    outputs: int
    scale: float  # the real value of one step of an output: in standard deviations of the target, or in logits


def top_taps(source: int, bits: int) -> tuple[Tap, ...]:
    """The taps whose address is a value's top bits."""
    return tuple(Tap(source, bit) for bit in reversed(range(bits)))


def tap_array(taps: Iterable[Tap]) -> Ints:
    """A row of (source, bit) for each, as kernels take them."""
    return np.fromiter(chain.from_iterable(taps), np.int64).reshape(-1, 2)


def addend_array(addends: Iterable[Addend]) -> Ints:
    """A row of (source, bits, place, sign) for each, as kernels take them."""
    return np.fromiter(chain.from_iterable(addends), np.int64).reshape(-1, 4)
