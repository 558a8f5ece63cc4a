"""A site: one place in the network, with a model of what each row's loss would be for any value put there.

Making the model takes one or two runs of the network. After that, any number of things can be tried at the site for
the price of a histogram each, and only the best need be run.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from knotsmith.area.kernels import screening, simulation, structure, tabulation
from knotsmith.area.kernels.screening import B, Sample
from knotsmith.area.parts import BIT, WINDOW, Addend, Planes, Shorts, Singles, Sum, Tap, WordTable, tap_array
from knotsmith.area.search import SCREENED_GROUPS, Search
from knotsmith.core.arrays import Floats, Ints

# Taps are screened on 1,500 rows and a 24th of the batch.
_SCREENED_ROWS, _SCREENED_SHARE = 1500, 24
_FIRST_PLACE = 6  # at which a sum with no addends is probed
_TOP_BIT = 1 << WINDOW - 1


def word_grid(width: int, place: int) -> Singles:
    """The values that a table's words can take, as `screening.screen` reads them."""
    return np.array([0, 1 << place, (1 << width) - 1], np.float32)


ANY_VALUE = np.array([-(2**15), 1, 2**16 - 1], np.float32)  # the grid of every int16


class TableOption(NamedTuple):
    """A table for a site. In a sum, it is added at `place`, and `offset` joins the bias."""

    score: float  # the model's loss, with the price of the words' bits
    rise: float  # in the loss, by the model
    table: WordTable
    place: int = 0
    offset: float = 0.0


class AddendOption(NamedTuple):
    """An addend for a site in a sum, where `offset` joins the bias. `score` and `rise` are as in a `TableOption`."""

    score: float
    rise: float
    addend: Addend
    offset: float


class Site:
    def __init__(self, search: Search, reader: int, response: Singles, current: Shorts) -> None:
        """`current` is the value there now, and `reader` the part that would read whatever is put there."""
        self.search, self.state, self.reader = search, search.state, reader
        self.response, self.current = response, current
        self.has_offset = reader not in search.held_biases
        rows, weights, self.loss = screening.draw_sample(response, current, search.dice, search.rows // 2)
        self.sample = Sample(rows, weights)

    @classmethod
    def in_sum(cls, search: Search, index: int, removed: Sequence[int] = ()) -> Self:
        """For what is added to a sum, in place of the addends at these positions."""
        state = search.state
        addends = state.part(index, Sum).addends
        place = _FIRST_PLACE  # the sum is probed with a step of this bit
        if addends:
            place = (addends[removed[0]] if removed else search.random.choice(addends)).place
        if not state.is_output(index):  # a smaller step would change few of the bits that are read
            place = min(max(place, WINDOW - state.bits_read(index)), WINDOW - 2)
        # The loss of a regression is quadratic in its output, so one probe gives it exactly.
        is_quadratic = len(state.outputs) == 1 and state.is_output(index)
        steps = [1 << place] if is_quadratic else [1 << place, -1 << place]
        response = _response(search, index, state.sums[state.slot[index], : search.rows], steps, is_word=False)
        return cls(search, index, response, state.integers([addends[j] for j in removed], search.rows))

    @classmethod
    def at_table(cls, search: Search, index: int) -> Self:
        """For a table's own value, with all its readers."""
        state = search.state
        place = WINDOW - state.width(index)
        current = state.integers([Addend(index, state.width(index), place)], search.rows)
        if state.width(index) > 1:
            response = _response(search, index, current, [1 << place, -1 << place], is_word=True)
        else:
            response = _no_response(search)
            state.probe(index, current, current ^ np.int16(_TOP_BIT), response)
        return cls(search, index, response, current)

    @classmethod
    def at_tap(cls, search: Search, index: int, position: int) -> Self:
        """For one bit of a table's address."""
        state = search.state
        table = state.part(index, WordTable)
        # Swapping the words across that bit has the effect of inverting it.
        state.propose({index: table._replace(words=table.words[np.arange(len(table.words)) ^ 1 << position])})
        state.run(search.rows)
        source, bit = table.taps[position]
        current, response = np.zeros(search.rows, np.int16), _no_response(search)
        simulation.add_addend(current, state.planes_of(source)[bit:], 1, WINDOW - 1, 1)
        screening.add_probe(current, current ^ np.int16(_TOP_BIT), state.linear, state.bend, response)
        return cls(search, index, response, current)

    @cached_property
    def surcharges(self) -> Singles:
        """For each tap of the pool: infinite where it may not be read from here."""
        search, now = self.search, self.state.now
        barred = structure.barred_sources(now.records, now.order, now.depth, self.reader, self.state.max_depth)
        return screening.surcharges(now.records, search.pool_array, barred, now.used, search.price * search.fabric.cell)

    @cached_property
    def _screened(self) -> Sample:
        count = self.state.rows // _SCREENED_SHARE + _SCREENED_ROWS
        if len(self.sample.rows) < 1.3 * count:
            return self.sample
        rows, weights, _ = screening.draw_sample(self.response, self.current, self.search.dice, count)
        return Sample(rows, weights)

    def any_tap(self) -> Tap | None:
        place = self.search.random.randrange(len(self.search.pool))
        return self.search.pool[place] if self.surcharges[place] < np.inf else None

    def best_taps(
        self, kept: Sequence[Tap], grid: Singles, count: int, avoided: Sequence[Tap] = (), *, tops: bool = False
    ) -> list[Tap]:
        """Those that would add most to the `kept` ones, best first. With `tops`, only values' top bits."""
        search, state, total = self.search, self.state, len(self.search.packed)
        groups = np.array(search.random.sample(range(total), min(total, SCREENED_GROUPS)))
        excluded = tap_array((*kept, *avoided))
        address = simulation.addresses(state.planes, state.slot, excluded[: len(kept)], search.rows)
        losses = screening.screen(*self._screened, address, search.packed, groups, grid)
        surcharges = self.surcharges
        if tops:
            surcharges = np.where(search.pool_array[:, BIT], np.float32(np.inf), surcharges)
        places = screening.best_taps(losses, groups, search.pool_array, surcharges, excluded, count)
        return [search.pool[place] for place in places]

    def cells(self, taps: Sequence[Tap], slot: Ints | None = None) -> Floats:
        """The model, summed over the rows at each address. `slot` can point at a value under trial."""
        slot = self.state.slot if slot is None else slot
        address = simulation.addresses(self.state.planes, slot, tap_array(taps), self.search.rows)
        return tabulation.cells_of(*self.sample, address, 1 << len(taps))

    def table_of_width(self, taps: Sequence[Tap], width: int, slot: Ints | None = None) -> TableOption:
        """The best words for a table whose readers stay as they are."""
        cells = self.cells(taps, slot)
        loss, words = tabulation.round_words(cells, self._values(cells), 0.0, WINDOW - width, width)
        return TableOption(loss, loss - self.loss, WordTable(tuple(taps), words, width))

    def added_table(self, taps: Sequence[Tap], slot: Ints | None = None) -> TableOption:
        """The best words, width, place and offset for a table that is added to a sum."""
        cells, bit_price = self.cells(taps, slot), self.search.bit_price(len(taps))
        values = self._values(cells)
        choose = tabulation.choose_grid if self.has_offset else tabulation.choose_grid_from_zero
        offset, place, width = choose(cells, values, bit_price)
        loss, words = tabulation.round_words(cells, values, offset, place, width)
        table = WordTable(tuple(taps), words, width)
        return TableOption(loss + bit_price * width, loss - self.loss, table, place, offset)

    def added_value(self, source: int, planes: Planes, most_bits: int) -> AddendOption:
        """The best addend that reads a value."""
        bit_price = self.search.bit_price(0)
        loss, offset, bits, place, sign = tabulation.choose_addend(*self.sample, planes, most_bits, bit_price)
        return AddendOption(loss + bit_price * bits, loss - self.loss, Addend(source, bits, place, sign), offset)

    def added_constant(self) -> tuple[float, float]:
        """The rise in the loss with the best offset alone, and that offset."""
        a, b = self.cells([])[0].tolist()
        return (-a * a / (4 * b) - self.loss, -a / (2 * b)) if b > 0 else (0.0, float(self.current.mean()))

    def _values(self, cells: Floats) -> Floats:
        """The best real value at each address; with a spline for an activation, the nearest such spline to those."""
        values = tabulation.ideal_values(cells, len(self.sample.rows))
        if (basis := self.search.bases.get(len(cells))) is None:
            return values
        weighted = basis.T * (cells[:, B] + 1e-4 * cells[:, B].sum() + 1e-30)
        return basis @ np.linalg.solve(weighted @ basis, weighted @ values)


def _no_response(search: Search) -> Singles:
    """See `screening.add_probe`."""
    return np.zeros((3, search.rows), np.float32)


def _response(search: Search, index: int, old: Shorts, steps: Sequence[int], *, is_word: bool) -> Singles:
    """What each row's loss does when a part's integers move from `old` by each of the steps."""
    response, new = _no_response(search), np.empty_like(old)
    for step in steps:
        simulation.nudge(old, step, is_word, new)
        search.state.probe(index, old, new, response)
    return response
