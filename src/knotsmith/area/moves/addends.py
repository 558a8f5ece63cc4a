"""Moves that change what a sum adds."""

from collections.abc import Sequence

from knotsmith.area.parts import MAX_VALUE, Addend, Sum, Tap, WordTable
from knotsmith.area.search import Search
from knotsmith.area.site import ANY_VALUE, Site


def draw_addends(search: Search, counts: Sequence[int]) -> tuple[int, list[int]]:
    """A sum, and the positions of some of its addends: as many as one of `counts`, if it has that many."""
    index = search.any_sum()
    length = len(search.state.part(index, Sum).addends)
    return index, search.random.sample(range(length), min(search.random.choice(counts), length))


def replaced(search: Search, index: int, removed: Sequence[int], added: Sequence[Addend], offset: float) -> Sum:
    """A sum with other addends. The rest keep their positions where they can, which saves running them again."""
    old = search.state.part(index, Sum)
    addends, waiting = list(old.addends), list(added)
    for position in sorted(removed, reverse=True):
        if waiting:
            addends[position] = waiting.pop()
        else:
            addends[position] = addends[-1]
            addends.pop()
    step = 0 if index in search.held_biases else round(min(max(offset, -2 * MAX_VALUE), 2 * MAX_VALUE))
    return Sum((*addends, *waiting), old.bias + step)


def add_value(search: Search) -> bool:
    """Add the top bits of another value, perhaps in place of an addend."""
    index, removed = draw_addends(search, (0, 1))
    site = Site.in_sum(search, index, removed)
    avoided = [Tap(search.state.part(index, Sum).addends[position].source, 0) for position in removed]
    return _add_best(site, removed, [tap.source for tap in site.best_taps([], ANY_VALUE, 3, avoided, tops=True)])


def reshape_addend(search: Search) -> bool:
    """Change an addend's bits and place, or add a value in place of the table that it went through."""
    state = search.state
    index, removed = draw_addends(search, (1,))
    if not removed:
        return False
    source = state.part(index, Sum).addends[removed[0]].source
    if isinstance(table := state.parts[source], WordTable) and table.taps and state.now.readers[source] == 1:
        source = search.random.choice(table.taps).source
    return _add_best(Site.in_sum(search, index, removed), removed, [source])


def drop_addend(search: Search) -> bool:
    return _add_constant(search, *draw_addends(search, (1,)))


def refit_bias(search: Search) -> bool:
    return _add_constant(search, search.any_sum(), [])


def _add_best(site: Site, removed: Sequence[int], sources: Sequence[int]) -> bool:
    if not sources:
        return False
    search, state = site.search, site.state
    best = min(site.added_value(source, state.planes_of(source), state.width(source)) for source in sources)
    return search.attempt({site.reader: replaced(search, site.reader, removed, [best.addend], best.offset)}, best.rise)


def _add_constant(search: Search, index: int, removed: Sequence[int]) -> bool:
    rise, offset = Site.in_sum(search, index, removed).added_constant()
    return search.attempt({index: replaced(search, index, removed, [], offset)}, rise)
