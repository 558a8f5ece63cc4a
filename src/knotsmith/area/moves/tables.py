"""Moves that make tables, remove them, and change their taps and their words."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np

from knotsmith.area.moves.addends import draw_addends, replaced
from knotsmith.area.parts import WINDOW, Addend, Parts, Singles, Sum, Tap, WordTable, top_taps
from knotsmith.area.search import Search
from knotsmith.area.site import ANY_VALUE, Site, TableOption, word_grid

_TRIES = 2  # at one site, since making the site is about half of a move's work


def rewire_table(search: Search) -> bool:
    """Swap one or two of a table's taps for the best others, and refit its words."""
    return _change_table(search, rewires=True)


def refit_table(search: Search) -> bool:
    return _change_table(search, rewires=False)


def _change_table(search: Search, *, rewires: bool) -> bool:
    if not search.tables:
        return False
    state, draw = search.state, search.random
    index = draw.choice(search.tables)
    table = state.part(index, WordTable)
    # A table that one sum alone reads is free to change its width and place too, since the bias can follow.
    owner = _sole_addend(search, index)
    if owner:
        reader, position = owner
        addend = state.part(reader, Sum).addends[position]
        site = Site.in_sum(search, reader, [position])
        site.reader = index  # the offset is still the sum's, but it is this table that would read the new taps
        grid = word_grid(addend.bits, addend.place) if addend.sign > 0 else ANY_VALUE
    else:
        site, grid = Site.at_table(search, index), word_grid(table.width, WINDOW - table.width)

    def fit(taps: Sequence[Tap]) -> TableOption:
        return site.added_table(taps) if owner else site.table_of_width(taps, table.width)

    for _ in range(_TRIES if rewires else 1):
        if rewires:
            taps, size = draw.sample(table.taps, len(table.taps)), search.any_size()
            kept = max(min(len(taps), size - draw.choice((1, 1, 1, 2))), 0)
            option = _grown(site, taps[:kept], size, grid, fit, avoided=taps[kept : kept + 1])
        else:
            option = fit(table.taps)
        edits: Parts = {index: option.table}
        if owner:
            added = Addend(index, option.table.width, option.place)
            edits[reader] = replaced(search, reader, [position], [added], option.offset)
        elif not rewires and np.array_equal(option.table.words, table.words):
            return False
        if search.attempt(edits, option.rise):
            return True
    return False


def add_table(search: Search) -> bool:
    """Add a new table to a sum, perhaps in place of one or two addends, whose bits it then starts from."""
    state, draw, size = search.state, search.random, search.any_size()
    index, removed = draw_addends(search, (0, 1, 2))
    site, taps = Site.in_sum(search, index, removed), []
    if removed and draw.random() < 0.8:
        choices = [_taps_for(search, state.part(index, Sum).addends[position]) for position in removed]
        in_turn = dict.fromkeys(tap for rank in zip_longest(*choices) for tap in rank if tap)
        taps = list(in_turn)[: size - draw.randrange(2)]
    elif draw.random() < 0.5 and (start := site.any_tap()):
        # A start that is no use alone can still be half of a pair that is.
        taps = [Tap(start.source, bit) for bit in range(min(start.bit + 1, size - 1))]
    option, new = _grown(site, taps, size, ANY_VALUE, site.added_table), state.unused()
    added = Addend(new, option.table.width, option.place)
    return search.attempt(
        {new: option.table, index: replaced(search, index, removed, [added], option.offset)}, option.rise
    )


def insert_table(search: Search) -> bool:
    """Put a new table of one bit between a table and one of its taps."""
    if not search.tables:
        return False
    index = search.random.choice(search.tables)
    table = search.state.part(index, WordTable)
    if not table.taps:
        return False
    position = search.random.randrange(len(table.taps))
    site, grid = Site.at_tap(search, index, position), word_grid(1, WINDOW - 1)
    option = _grown(site, [table.taps[position]], search.any_size(), grid, lambda taps: site.table_of_width(taps, 1))
    new = search.state.unused()
    taps = (*table.taps[:position], Tap(new, 0), *table.taps[position + 1 :])
    return search.attempt({new: option.table, index: table._replace(taps=taps)}, option.rise)


def dissolve_table(search: Search) -> bool:
    """Have the tables that read a table of one bit read the bit that is most like it instead."""
    if not search.tables:
        return False
    state = search.state
    index = search.random.choice(search.tables)
    readers = state.readers(index)
    if state.width(index) > 1 or not all(isinstance(state.parts[reader], WordTable) for reader in readers):
        return False
    site = Site.at_table(search, index)
    taps = site.best_taps([], word_grid(1, WINDOW - 1), 1)
    if not taps:
        return False
    option, edits = site.table_of_width(taps, 1), Parts()
    for reader in readers:
        table = state.part(reader, WordTable)
        # The new tap may be the inverse of the old one, so the address bits in `mask` go through the fitted words.
        mask = sum(1 << position for position, tap in enumerate(table.taps) if tap.source == index)
        address = np.arange(len(table.words))
        words = table.words[address & ~mask | mask * option.table.words[(address & mask > 0).astype(int)]]
        rewired = tuple(taps[0] if tap.source == index else tap for tap in table.taps)
        edits[reader] = WordTable(rewired, words, table.width)
    return search.attempt(edits, option.rise)


def _sole_addend(search: Search, index: int) -> tuple[int, int] | None:
    """The sum that alone reads a part, and the position of the addend."""
    state = search.state
    if state.now.readers[index] == 1 and isinstance(part := state.parts[reader := state.readers(index)[0]], Sum):
        return reader, [addend.source for addend in part.addends].index(index)
    return None


def _taps_for(search: Search, addend: Addend) -> Sequence[Tap]:
    """Those that could stand in for an addend: its own bits, or those of the table that it comes from."""
    if isinstance(table := search.state.parts[addend.source], WordTable) and search.random.random() < 0.6:
        return table.taps
    return top_taps(addend.source, addend.bits)[::-1]


def _grown(
    site: Site,
    start: Sequence[Tap],
    size: int,
    grid: Singles,
    fit: Callable[[Sequence[Tap]], TableOption],
    avoided: Sequence[Tap] = (),
) -> TableOption:
    """A table whose taps were added to `start` one at a time, each among the best, until it has `size` of them."""
    search, taps = site.search, list(start)
    if search.bases:  # A spline reads the top bits of one value.
        sources = taps[:1] or site.best_taps([], ANY_VALUE, 1, tops=True)
        return fit([tap for source, _ in sources for tap in top_taps(source, min(size, site.state.width(source)))])
    while len(taps) < size - 1 and (best := site.best_taps(taps, grid, 3, avoided)):
        taps.append(best[int(len(best) * search.random.random() ** 3)])
    # The screening saw few rows, so its two best are judged again on many.
    last = site.best_taps(taps, grid, 2, avoided) if len(taps) < size else []
    return min(map(fit, [[*taps, tap] for tap in last] or [taps]), key=lambda option: option.score)
