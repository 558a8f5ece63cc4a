"""A bank whose coefficients are in a memory: how a curve becomes words, and the logic that reads them.

Every curve has the same segments, so finding the segment is a little logic that all of them share. A word holds one
segment's coefficients, c0 in the low bits. With `rows` curves, segment j of row r is at the address `j * rows + r`.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.banks.choosing import bank_circuit, select_format
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, trailing_zeros
from knotsmith.compiler.operand import Operand
from knotsmith.compiler.polynomial import selector
from knotsmith.compiler.polynomial.build import build_along, build_datapath
from knotsmith.compiler.polynomial.datapath import Datapath
from knotsmith.compiler.polynomial.model import Model, model_of
from knotsmith.compiler.polynomial.segmenter import Memory, Scope, find_sets
from knotsmith.compiler.polynomial.space import EVERY_OFFSET, TRIES
from knotsmith.core.arrays import Ints
from knotsmith.core.format import MAX_BITS, Format

COEFFICIENTS = "coefficients"  # the name of the memory's node

_STRIDE = 8  # codes over which a slope is measured, since rounding hides it over fewer


class Misfit(NamedTuple):
    """Why a curve has no words."""

    position: int  # at which the first segment that it does not fit starts


@dataclass(frozen=True)
class RamLayout:
    """All that is fixed in the chip. Any curve that `words` can fit may be loaded into it."""

    datapath: Datapath
    starts: tuple[int, ...]  # each segment's first position, counted from the lowest input code
    least: int  # t can be lined up for segments of 2**least to 2**greatest codes
    greatest: int
    widths: tuple[int, ...]  # of c0, c1, ... in a word, each in two's complement
    clips: bool  # whether the output is clipped to its range after the polynomial

    def is_sound(self, input: Format) -> bool:
        """Whether a layout that was read from a file is one that the compiled search can take."""
        products, lengths = self.datapath.products, np.diff([*self.starts, 1 << input.bits])
        precisions = [self.datapath.resolution, *(value for product in products for value in product)]
        return (
            len(self.widths) == len(products) + 1 in (2, 3, 4)
            and min(self.widths) > 0
            and max(self.word_bits, *map(abs, precisions)) <= MAX_BITS
            and all(0 <= p.rounded <= 1 and p.rounded < p.digits and p.coarse >= 0 for p in products)
            and 0 <= self.least <= self.greatest <= input.bits
            and self.starts[0] == 0
            and all(
                n > 0 and n & (n - 1) == 0 == start % n for start, n in zip(self.starts, lengths.tolist(), strict=True)
            )
        )

    @property
    def word_bits(self) -> int:
        return sum(self.widths)

    def sizes(self, input: Format) -> Ints:
        return segment_sizes(np.array(self.starts), input.bits)

    def words(self, corridor: Corridor, output: Format) -> Ints | Misfit:
        """One curve's word for each segment."""
        corridor, starts = unclipped(corridor, output) if self.clips else corridor, np.array(self.starts)
        scope = Scope(self.least, self.greatest, 4 * TRIES, 1, EVERY_OFFSET, frugal=True)
        found = find_sets(corridor, self._model, scope, Memory.empty(), len(corridor.low), starts)
        if found is None:
            return Misfit(0)
        if len(found.start) > len(starts):
            return Misfit(int(found.start[np.argmax(found.start[1 : len(starts) + 1] != np.r_[starts[1:], -1])]))
        found.coefficients[:, 0] = np.clip(0, found.coefficients[:, 0], found.most)
        too_large = (found.coefficients[:, 0] + (1 << (self.widths[0] - 1))) >> self.widths[0] != 0
        return Misfit(int(starts[too_large.argmax()])) if too_large.any() else self.packed(found.coefficients)

    def packed(self, coefficients: Ints) -> Ints:
        """Words from coefficients, whose last axis is c0, c1, ..."""
        widths = np.array(self.widths)
        return ((coefficients & ((1 << widths) - 1)) << (np.cumsum(widths) - widths)).sum(axis=-1)

    def circuit(self, words: Ints, rows: Ints, input: Format, output: Format, *, writable: bool) -> Circuit:
        """`words` is (rows, segments), and channel k reads row `rows[k]`."""
        x, select = graph.port(input), graph.port(select_format(len(rows)), "select")
        operand, starts, sizes = Operand(x, input.bits, input.signed), np.array(self.starts), self.sizes(input)
        is_direct = input.bits - sizes.min() <= selector.address_bits(len(starts))
        selection = (selector.direct if is_direct else selector.numbered)(operand, starts, int(sizes.min()))
        address = _address(selection, len(starts), _row(select, rows), len(words))
        word = graph.memory(address, by_address(words), self.word_bits, writable=writable).named(COEFFICIENTS)
        places = np.cumsum([0, *self.widths]).tolist()
        coefficients = [
            graph.bits(word, places[k], self.widths[k], signed=True).named(
                f"c{k}", f"in units of 2^{-bits.coefficient}"
            )
            for k, bits in enumerate(self.datapath.fractions())
        ]
        t = build_along(operand, selection, np.clip(sizes, self.least, self.greatest), self.datapath.digits)
        y = build_datapath(self.datapath, coefficients, t, graph.constant(0))
        y = _clipped(y, output) if self.clips else graph.bits(y, 0, output.bits, signed=output.signed)
        return bank_circuit(x, select, y, input, output, len(rows))

    @cached_property
    def _model(self) -> Model:
        return model_of(self.datapath, [1 << (width - 1) for width in self.widths[1:]])


def segment_sizes(starts: Ints, input_bits: int) -> Ints:
    """Each segment has 2**size codes."""
    return np.log2(np.diff(starts, append=1 << input_bits)).astype(np.int64)


def by_address(words: Ints) -> Ints:
    """The memory's contents, from (rows, segments) words."""
    return words.T.ravel()


def unclipped(corridor: Corridor, output: Format) -> Corridor:
    """What the polynomial may give, if it is clipped afterwards. Curves reach the ends at places of their own.

    It may run past an end about as steeply as the curve does anywhere. With no bound at all, a segment that is mostly
    clipped would get huge coefficients, and widen every word.
    """
    low, high, room = corridor.low, corridor.high, 4 << output.bits
    steepest = max(
        np.max(low[_STRIDE:] - high[:-_STRIDE], initial=0), np.max(low[:-_STRIDE] - high[_STRIDE:], initial=0)
    )
    ramp = np.ceil(np.arange(len(low)) * (1.25 * (steepest + 2) / _STRIDE)).astype(np.int64)

    def loosened(ends: Ints, limit: int) -> Ints:
        opened = np.where(ends >= limit, limit + room, ends)
        from_left = np.minimum.accumulate(opened - ramp) + ramp
        from_right = np.minimum.accumulate((opened + ramp)[::-1])[::-1] - ramp
        return np.maximum(ends, np.where(ends >= limit, np.minimum(from_left, from_right) + 2, ends))

    return replace(corridor, low=-loosened(-low, -output.min_code), high=loosened(high, output.max_code))


def _clipped(y: Node, output: Format) -> Node:
    """The value fits where the bits above the output's are all 0, or for a signed output all equal to its sign."""
    top = graph.shift(y, output.signed - output.bits)
    under, over = graph.less(top, graph.constant(-output.signed)), graph.less(graph.constant(0), top)
    inside = graph.bits(y, 0, output.bits, signed=output.signed)
    inside = graph.select(under.named("under_floor"), graph.constant(output.min_code), inside)
    return graph.select(over.named("over_ceiling"), graph.constant(output.max_code), inside).named("saturated")


def row_shift(rows: Ints) -> int | None:
    """If each row is just its channel's number without some low bits, how many."""
    shift = (int(np.count_nonzero(rows == 0)) - 1).bit_length()
    return shift if np.array_equal(rows, np.arange(len(rows)) >> shift) else None


def row_table_bits(rows: Ints) -> int:
    """Of the table from channels to rows, which is 0 if wires will do."""
    return 0 if row_shift(rows) is not None else int(rows.max()).bit_length() << (len(rows) - 1).bit_length()


def _row(select: Node, rows: Ints) -> Node:
    """A select past the last channel gives some other channel's row, so that no address is past the memory's end."""
    count, shift = int(rows.max()) + 1, row_shift(rows)
    if shift is None:
        full = np.pad(rows, (0, select.high + 1 - len(rows)), mode="edge")
        return _below(graph.memory(select, full, (count - 1).bit_length()).named("rows"), count)
    return _below(graph.shift(select, -shift), count)


def _below(value: Node, count: int) -> Node:
    """The value where it is below the count, and some other that is elsewhere. The count's low zeros cost no logic."""
    zeros = trailing_zeros(count)
    top = graph.clamp(graph.shift(value, -zeros), 0, (count >> zeros) - 1)
    return graph.concatenate(top, graph.bits(value, 0, zeros), zeros)


def _address(selection: selector.Selection, segments: int, row: Node, count: int) -> Node:
    """The table gives `j * rows` ready made, and its low zeros need no adder."""
    zeros = trailing_zeros(count)
    base = selection.table(np.arange(segments) * (count >> zeros)).named("first_word", "of this segment")
    top = graph.add(base, graph.shift(row, -zeros))
    return graph.concatenate(top, graph.bits(row, 0, zeros), zeros).named("word_address")
