"""Moves that shift or stretch the window of an input or of a hidden sum, and have its readers follow."""

import numpy as np

from knotsmith.area.kernels import simulation
from knotsmith.area.moves.neurons import free_bias
from knotsmith.area.parts import FULL, MAX_VALUE, WINDOW, Input, Parts, Sum, WordTable
from knotsmith.area.search import Search
from knotsmith.area.site import Site

_TRIES = 3
_MAX_REFITTED = 3  # tables; a value that more of them read moves only as far as their words can bear
_MEAN_ROWS = 4096  # on which a reader's mean is measured


def move_window(search: Search) -> bool:
    if not search.windows:
        return False
    state, draw = search.state, search.random
    index = draw.choice(search.windows)
    part, readers, bits = state.parts[index], state.readers(index), state.bits_read(index)
    tables = [reader for reader in readers if isinstance(state.parts[reader], WordTable)]
    refits = len(tables) <= _MAX_REFITTED and draw.random() < 0.7
    sites = {reader: Site.at_table(search, reader) for reader in tables if refits}
    slot, planes = state.slots_with_spare(index), state.spare_planes(index)
    for _ in range(_TRIES):
        # Tables that keep their words can bear a move of only about one step of the lowest bit that is read.
        shift = draw.gauss(0, 2.0 ** -draw.uniform(1 if refits else 0.7 * bits, bits + 3))
        zoom = draw.choice((-1, 1)) if draw.random() < 0.15 else 0
        new: Input | Sum | None
        if isinstance(part, Input):
            new = _moved_input(search, part, shift, zoom)
        else:
            new = _moved_sum(search, index, shift, zoom)
        if new is None or new == part:
            continue
        if isinstance(new, Input):
            state.slice_input(index, new, planes)
        else:
            simulation.slice_value(state.integers(new.addends, search.rows) + np.int16(new.bias), planes)
        edits: Parts = {index: new}
        for reader in readers:
            if isinstance(old := state.parts[reader], Sum):
                edits[reader] = _following(search, reader, index, zoom)
            elif isinstance(old, WordTable) and refits:
                edits[reader] = sites[reader].table_of_width(old.taps, old.width, slot).table
        if search.attempt(edits):
            return True
    return False


def _moved_input(search: Search, old: Input, shift: float, zoom: int) -> Input | None:
    """`shift` is in windows, and moves one end or both. `zoom` halves or doubles the window instead."""
    draw = search.random
    if zoom:
        span = old.span * 2.0**-zoom
        return Input(old.low + (old.span - span) * draw.choice((0, 0.5, 1)), span)
    low, high = draw.choice(((shift, shift), (shift, 0), (0, shift)))
    return Input(old.low + low * old.span, (1 + high - low) * old.span) if high - low > -0.75 else None


def _moved_sum(search: Search, index: int, shift: float, zoom: int) -> Sum | None:
    """As `_moved_input`. Half of the shifts go to a bias that needs no adder."""
    old, draw = search.state.part(index, Sum), search.random
    if zoom:
        pivot = draw.choice((0, FULL + 1 >> 1, FULL + 1))
        addends = tuple(addend._replace(place=addend.place + zoom) for addend in old.addends)
        new = Sum(addends, round(pivot + (old.bias - pivot) * 2.0**zoom))
    elif draw.random() < 0.5:
        new = old._replace(bias=free_bias(search, old, old.bias, draw.choice((-1, 0, 0, 1))))
    else:
        new = old._replace(bias=old.bias + round(shift * FULL))
    return new if abs(new.bias) <= MAX_VALUE and all(addend.place >= 0 for addend in new.addends) else None


def _following(search: Search, index: int, source: int, zoom: int) -> Sum:
    """A reader of a moved window, which keeps its slope through a zoom, and keeps its mean."""
    state, old = search.state, search.state.part(index, Sum)
    addends = list(old.addends)
    fall = np.zeros(min(search.rows, _MEAN_ROWS), np.int16)
    for position, addend in enumerate(addends):
        if addend.source == source:
            addends[position] = new = addend._replace(bits=min(max(addend.bits - zoom, 1), WINDOW))
            simulation.add_addend(fall, state.planes_of(source), addend.bits, addend.place, addend.sign)
            simulation.add_addend(fall, state.spare_planes(source), new.bits, new.place, -new.sign)
    return Sum(tuple(addends), old.bias + round(float(fall.mean())) * (index not in search.held_biases))
