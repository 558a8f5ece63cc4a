"""Whole numbers of least linear cost, under bounds on their differences: the problem behind placing registers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Ints


class Gap(NamedTuple):
    """`values[after] - values[before] >= least`"""

    before: int
    after: int
    least: int


def least_cost(costs: Sequence[int], gaps: Sequence[Gap], lowest: Sequence[int]) -> Ints:
    """The values that minimise `costs @ values`, and the lowest such. The first stays as it is.

    `lowest` must meet every gap, with no value higher than it needs to be. Each round then adds 1 to the set of values
    that saves most, which is a minimum cut. The problem is convex, so when no set saves anything the cost is least.
    """
    from scipy.sparse import csr_array  # here, since most commands place no register
    from scipy.sparse.csgraph import breadth_first_order, maximum_flow

    cost, values = np.array(costs), np.array(lowest)
    before, after, least = np.array(gaps).T
    source, sink, size, unbounded = len(cost), len(cost) + 1, len(cost) + 2, int(np.abs(cost).sum()) + 1
    savers, spenders = np.flatnonzero(cost < 0), np.flatnonzero(cost > 0)
    while True:
        # A value that rises takes with it every value that is held just above it.
        tight = (values[after] - values[before] == least) & (before != after)
        # The edges: those gaps; the first value, which may not rise; what each value saves; what each spends.
        tails = np.concatenate([before[tight], [0], np.full(len(savers), source), spenders])
        heads = np.concatenate([after[tight], [sink], savers, np.full(len(spenders), sink)])
        room = np.concatenate([np.full(tight.sum() + 1, unbounded), -cost[savers], cost[spenders]])
        network = csr_array((room, (tails.astype(np.int32), heads.astype(np.int32))), shape=(size, size))
        network.data = np.minimum(network.data, unbounded).astype(np.int32)  # Repeated edges have been added up.
        spare = network - maximum_flow(network, source, sink).flow
        rising = breadth_first_order(spare > 0, source, return_predecessors=False)[1:]
        if not len(rising):
            return values
        values[rising] += 1
