"""Kernels that store a network's parts as records, and find its order, its depth and its area."""

import numpy as np
from numpy.typing import NDArray

from knotsmith.area.kernels.pricing import class_bias_area, price_sum, price_table, window_area
from knotsmith.area.kernels.records import INPUT, SUM, TABLE, Records
from knotsmith.area.parts import MAX_ADDRESS_BITS, MAX_VALUE, WINDOW, Shorts
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import compiled

# The rows of the `facts` that `survey` fills: the parts that the outputs need, each after its sources; and for each
# part number, a mask of the bits that are read, how many parts read it, and the levels of logic before its value.
ORDER, USED, READERS, DEPTH = FACTS = range(4)

_SUM_LEVELS = 3  # whatever its length: if more addends made it deeper, the limit on depth would stop it from growing


@compiled
def store_sum(records: Records, index: int, addends: Ints, bias: int, prices: Records) -> None:
    node = records[index]
    node.kind, node.count, node.width, node.levels = SUM, len(addends), WINDOW, _SUM_LEVELS
    node.bias = node.least = node.most = bias
    for j in range(len(addends)):
        source, bits, place, sign = addends[j]
        node.source[j], node.bits[j], node.place[j], node.sign[j] = source, bits, place, sign
        if sign > 0:
            node.most += (1 << bits) - 1 << place
        else:
            node.least -= (1 << bits) - 1 << place
    price_sum(node, prices[0])


@compiled
def store_table(records: Records, index: int, taps: Ints, words: Shorts, width: int, prices: Records) -> None:
    node = records[index]
    node.kind, node.count, node.width, node.levels = TABLE, len(taps), width, 1
    node.bits[len(taps) : MAX_ADDRESS_BITS] = 0  # the simulation reads every tap, and these must name a real plane
    for j in range(len(taps)):
        node.source[j], node.bits[j] = taps[j]
    for bit in range(width):
        node.truth[bit] = 0
        for address in range(1 << MAX_ADDRESS_BITS):
            node.truth[bit] |= np.uint64(words[address % len(words)] >> width - 1 - bit & 1) << np.uint64(address)
    price_table(node, words, prices[0])


@compiled
def survey(records: Records, outputs: Ints, prices: Records, max_depth: int, facts: Ints) -> tuple[int, float]:
    """Fills `facts`. Returns how many parts the outputs need, and their area: infinite if they break a limit."""
    facts[USED:] = 0
    order, used, readers, depth = facts[ORDER], facts[USED], facts[READERS], facts[DEPTH]
    count, area = _walk(records, outputs, order, used, readers, depth), 0.0
    for index in order[:count]:
        node = records[index]
        if used[index] >> node.width or depth[index] > max_depth:
            return count, np.inf
        area += node.area
        if node.kind == INPUT:
            continue
        if node.kind == TABLE:
            for bit in range(node.width):
                area += node.logic[bit] * (used[index] >> bit & 1)
        elif max(-node.least, node.most) > MAX_VALUE:
            return count, np.inf
        elif readers[index]:
            area += window_area(records, node, used[index], readers, prices[0])
        elif len(outputs) > 1:  # A lone output's bias goes into its zero point.
            area += class_bias_area(records, node, readers, prices[0])
    return count, area


@compiled
def _walk(records: Records, outputs: Ints, order: Ints, used: Ints, readers: Ints, depth: Ints) -> int:
    """Depth first from the outputs, filling the four facts. Returns how many parts it has put in order."""
    # The parts from an output to the current one, and how many of each one's sources have been followed.
    path, followed = np.empty(len(records), np.int64), np.empty(len(records), np.int64)
    count = 0
    for output in outputs:
        top, path[0], followed[0] = 0, output, 0
        while top >= 0:
            index, j = path[top], followed[top]
            node = records[index]
            if j == node.count:
                for k in range(node.count):
                    depth[index] = max(depth[index], depth[node.source[k]] + node.levels)
                order[count] = index
                count, top = count + 1, top - 1
                continue
            followed[top] += 1
            source = node.source[j]
            used[source] |= 1 << node.bits[j] if node.kind == TABLE else (1 << node.bits[j]) - 1
            readers[source] += 1
            if readers[source] == 1:
                top += 1
                path[top], followed[top] = source, 0
    return count


@compiled
def barred_sources(records: Records, order: Ints, depth: Ints, reader: int, max_depth: int) -> NDArray[np.bool_]:
    """The parts that `reader` may not read: they depend on it, or lie so deep that an output would be too slow."""
    below = np.full(len(records), -1)  # the levels from the reader to each part
    below[reader] = records[reader].levels
    for index in order:
        node = records[index]
        for j in range(node.count):
            if below[node.source[j]] >= 0:
                below[index] = max(below[index], below[node.source[j]] + node.levels)
    return (below >= 0) | (depth > max_depth - below.max())


@compiled
def readers_of(records: Records, order: Ints, source: int) -> list[int]:
    found = []
    for index in order:
        node = records[index]
        for j in range(node.count):
            if node.source[j] == source:
                found.append(index)
                break
    return found
