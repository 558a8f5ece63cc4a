"""One table of the answers, each rounded whichever way makes the logic smaller."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, width_of
from knotsmith.circuit.luts import MAX_NETWORK_INPUTS
from knotsmith.compiler.cost import Device, Parts, add_tables, add_unseen_table
from knotsmith.compiler.decision_diagram import anneal_choices
from knotsmith.compiler.operand import Core, Operand
from knotsmith.compiler.walk import Trial, Walk
from knotsmith.core.arrays import Ints

MAX_ADDRESS_BITS = 20
_MAX_ANNEALED = 1 << 12  # words
_LEEWAY = 8  # codes to either side that the annealer of LUTs may move a word


class Coarsening(NamedTuple):
    dropped: int  # low bits of the offset that the address leaves out


def explore(corridor: Corridor, device: Device, polish: float) -> Walk[Coarsening]:
    def attempt(point: Coarsening) -> Trial[Coarsening] | None:
        cells = corridor.coarsened(point.dropped)
        if not cells.is_open:
            return None
        parts, words = Parts(float), plainest_words(cells)
        # In logic, a table that seldom changes costs about as much as a short one.
        length = len(words) if device.has_multiplier else min(len(words), 3 * int(np.count_nonzero(np.diff(words))) + 1)
        if not add_tables(parts, words[:, None], cells.bits, device):
            width = width_of(int(words.min()), int(words.max()))
            add_unseen_table(parts, length, [width], device, corridor.folded, spread=0.6)
        onward = [Coarsening(point.dropped + 1)] if point.dropped < corridor.bits else []
        return Trial((device.score(parts) + 0.1) * (1 + cells.bits / 100), iter(onward), partial(finish, point), point)

    def finish(point: Coarsening) -> Iterator[Core]:
        cells = corridor.coarsened(point.dropped)
        words = plainest_words(cells)
        leeway, is_free = None, not (corridor.direction or device.has_multiplier)
        if is_free and device.lut_inputs and cells.bits <= MAX_NETWORK_INPUTS:
            least, most = np.maximum(cells.low, words.min()), np.minimum(cells.high, words.max())
            leeway = np.clip(words[:, None] + np.arange(-_LEEWAY, _LEEWAY + 1), least[:, None], most[:, None])
        elif is_free and 2 < len(words) <= _MAX_ANNEALED:
            words = _annealed(words, cells, int(polish * min(200 * len(words), 150_000)))
        summary = f"{len(words):,} word{'s' * (len(words) > 1)}"
        yield Core("rom", summary, partial(_build, words, leeway, point.dropped))

    return Walk(iter([Coarsening(max(corridor.bits - MAX_ADDRESS_BITS, 0))]), attempt)


def _annealed(words: Ints, cells: Corridor, steps: int) -> Ints:
    """Each word may become a value next to its own, or a neighbour's, and never widens the table."""
    least, most, addresses = int(words.min()), int(words.max()), np.arange(len(words))
    nearby = np.stack([words, words - 1, words + 1, words[addresses ^ 1], words[addresses ^ 2]], axis=1)
    nearby = np.clip(nearby, np.maximum(cells.low, least)[:, None], np.minimum(cells.high, most)[:, None])
    groups, kept = np.nonzero(~np.tril(nearby[:, :, None] == nearby[:, None, :], -1).any(axis=2))
    options = nearby[groups, kept]
    return options[anneal_choices(addresses, options, groups, width_of(least, most), steps)]


def plainest_words(corridor: Corridor) -> Ints:
    """One value for each largest aligned block that allows it, as close to its parent block's as can be."""
    levels = [(corridor.low, corridor.high)]
    while len(levels[-1][0]) > 1:
        low, high = levels[-1]
        levels.append((np.maximum(low[::2], low[1::2]), np.minimum(high[::2], high[1::2])))
    words = np.zeros(1, np.int64)
    for low, high in reversed(levels):
        words = np.repeat(words, len(low) // len(words))
        words = np.where(low <= high, np.clip(words, low, high), words)
    if corridor.direction:
        words = corridor.direction * np.maximum.accumulate(corridor.direction * words)
    return words


def _build(words: Ints, leeway: Ints | None, dropped: int, operand: Operand) -> Node:
    address, in_order = operand.address(operand.bits - dropped)
    order = in_order(np.arange(len(words)))
    return graph.add(
        graph.table(address, words[order], None if leeway is None else leeway[order]).named("word"), operand.carry
    )
