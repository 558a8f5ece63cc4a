"""A move that makes a neuron from the difference of two columns that rise and fall together.

Such a pair often matters only through its ratio. That takes a curve like a logarithm on each column, and then a precise
subtraction. No part of this helps alone, so smaller moves would never get there.
"""

import numpy as np
from scipy.special import ndtri

from knotsmith.area.kernels import simulation
from knotsmith.area.moves.addends import draw_addends
from knotsmith.area.moves.neurons import TOP_PLACE, attempt_neuron, windowed
from knotsmith.area.parts import MAX_ADDRESS_BITS, WINDOW, Addend, Parts, Shorts, WordTable, tap_array, top_taps
from knotsmith.area.search import Search
from knotsmith.area.site import Site

_ROWS = 1024  # that judge which columns go together
_LEAST_CORRELATION = 0.5
_REACH = 2.4  # standard deviations, from the middle of a curve's words to their ends


def add_contrast(search: Search) -> bool:
    state, draw = search.state, search.random
    first = draw.randrange(state.inputs)
    columns = state.columns[:, :_ROWS] - state.columns[:, :_ROWS].mean(axis=1, keepdims=True)
    sizes = np.linalg.norm(columns, axis=1) + 1e-30
    correlations = columns @ columns[first] / sizes / sizes[first]
    is_amount = state.now.widths[: state.inputs] > 1
    partners = np.flatnonzero((np.abs(correlations) > _LEAST_CORRELATION) & is_amount).tolist()
    if first not in partners or len(partners) < 2:
        return False
    second = draw.choice([partner for partner in partners if partner != first])
    index, removed = draw_addends(search, (0, 0, 1))
    site = Site.in_sum(search, index, removed)
    curves: Parts = {}
    bits, is_curved, addends = draw.choice((5, MAX_ADDRESS_BITS)), search.has_tables and draw.random() < 0.8, []
    for source, sign in ((first, 1), (second, -int(np.sign(correlations[second])))):
        if is_curved:
            source = _curve_of(search, source, bits, curves)
        width = bits if source in curves else min(state.width(source), bits + 1)
        addends.append(Addend(source, width, TOP_PLACE - width, sign))
    hidden = windowed(search, addends, np.empty(search.rows, np.int16))
    return hidden is not None and attempt_neuron(site, removed, hidden, curves)


def _curve_of(search: Search, source: int, bits: int, made: Parts) -> int:
    """A table that makes an input normally distributed: one that there is already, or one added to `made`."""
    state = search.state
    for reader in state.readers(source):
        table = state.parts[reader]
        if (
            isinstance(table, WordTable)
            and len(table.taps) > 4
            and table.width > 4
            and table.taps == top_taps(source, len(table.taps))
        ):
            return reader
    taps, index = top_taps(source, bits), state.unused(skip=1 + len(made))
    address = simulation.addresses(state.planes, state.slot, tap_array(taps), search.rows)
    shares = np.bincount(address[: 8 * _ROWS], minlength=1 << bits) + 0.5
    normal = ndtri((shares.cumsum() - shares / 2) / shares.sum())
    words: Shorts = ((normal / _REACH + 1) * 2 ** (bits - 1)).clip(0, 2**bits - 1).astype(np.int16)
    made[index] = WordTable(taps, words, bits)
    simulation.slice_value(words[address] << WINDOW - bits, state.planes_of(index))
    return index
