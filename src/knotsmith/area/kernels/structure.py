"""Kernels that hold a network's parts as records, and find its order, its depth and its area."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from knotsmith.area.parts import FULL, MAX_ADDENDS, MAX_ADDRESS_BITS, MAX_VALUE, WINDOW, Shorts
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import compiled
from knotsmith.network.adder_plan import NO_CARRY, plan_adders

INPUT, SUM, TABLE = range(3)
RECORD = np.dtype(
    [
        ("kind", "i4"),
        ("count", "i4"),  # of addends, or of taps
        ("width", "i4"),  # of a table's words
        ("levels", "i4"),  # of logic, from its sources to its value
        ("bias", "i4"),
        ("least", "i4"),  # the ends of a sum's range
        ("most", "i4"),
        ("area", "f4"),  # the area of all but a table's logic and a sum's window
        ("logic", "f4", WINDOW),  # the area of each bit of a table's words
        ("source", "i4", MAX_ADDENDS),
        ("truth", "u8", WINDOW),  # each bit of a table's words, at every address
        ("bits", "i1", MAX_ADDENDS),  # how many bits an addend reads, or which bit a tap reads
        ("place", "i1", MAX_ADDENDS),
        ("sign", "i1", MAX_ADDENDS),
    ],
    align=True,
)
Records = NDArray[np.void]
_SUM_LEVELS = 3  # whatever its length: if more addends made it deeper, the limit on depth would stop it from growing


@compiled
def bit_length(value: int) -> int:
    count = 0
    while value >> count:
        count += 1
    return count


@compiled
def _tree(tops: Ints, places: Ints, price: Any) -> tuple[float, int, int, int]:
    """The area of the adders that sum these operands; their result's top and place; and its bits that no adder made."""
    count, area = len(tops), 0.0
    tops, places, wired = np.concatenate((tops, tops)), np.concatenate((places, places)), np.concatenate((tops, tops))
    for a, b, carry in plan_adders(tops[:count], places[:count]):
        place = max(places[a], places[b])
        tops[count], places[count] = tops[a] + tops[b] + (carry != NO_CARRY) * (1 << place), min(places[a], places[b])
        overlap, size = bit_length(min(tops[a], tops[b]) >> place), bit_length(tops[count] >> place)
        wired[count] = wired[a] | wired[b]
        if overlap:
            area += price.adder_bit * overlap + price.carry_bit * (size - overlap)
            area += price.carry_in * (carry != NO_CARRY)
            wired[count] &= (1 << place) - 1
        count += 1
    return area, tops[count - 1], places[count - 1], wired[count - 1]


@compiled
def store_sum(records: Records, index: int, addends: Ints, bias: int, prices: Records) -> None:
    node, price, count = records[index], prices[0], len(addends)
    node.kind, node.count, node.width, node.bias, node.area = SUM, count, WINDOW, bias, 0
    node.levels = _SUM_LEVELS
    tops, places = np.empty(count, np.int64), np.empty(count, np.int64)
    plus = minus = 0
    node.least = node.most = bias
    for j in range(count):
        source, bits, place, sign = addends[j]
        node.source[j], node.bits[j], node.place[j], node.sign[j] = source, bits, place, sign
        at = plus if sign > 0 else count - 1 - minus
        tops[at], places[at] = (1 << bits) - 1 << place, place
        if sign > 0:
            node.most, plus = node.most + tops[at], plus + 1
        else:
            node.least, minus = node.least - tops[at], minus + 1
    added, top, place, _ = _tree(tops[:plus], places[:plus], price) if plus else (0.0, 0, WINDOW, 0)
    node.area = added + price.part + price.term * count
    if minus:
        # The negative addends are summed apart, inverted, and subtracted. An adder inverts its own bits for nothing.
        added, minus_top, minus_place, wired = _tree(tops[plus:], places[plus:], price)
        inverted = 0
        while wired:
            inverted, wired = inverted + 1, wired & wired - 1
        overlap = max(min(bit_length(top), bit_length(minus_top)) - max(place, minus_place), 0)
        size = bit_length(max(top, minus_top) >> minus_place) + 1
        node.area += added + price.inverter * inverted + price.adder_bit * overlap + price.borrow_bit * (size - overlap)


@compiled
def store_table(records: Records, index: int, taps: Ints, words: Shorts, width: int, prices: Records) -> None:
    node = records[index]
    node.kind, node.count, node.width, node.levels = TABLE, len(taps), width, 1
    node.bits[len(taps) : MAX_ADDRESS_BITS] = 0
    support = np.zeros(width, np.int64)  # how many taps each bit of the words depends on
    for j in range(len(taps)):
        node.source[j], node.bits[j] = taps[j]
        moved = 0
        for address in range(len(words)):
            moved |= words[address] ^ words[address ^ 1 << j]
        for bit in range(width):
            support[bit] += moved >> width - 1 - bit & 1
    price = prices[0]
    node.area = price.part + price.term * len(taps) + price.word * len(words)
    for j in range(1, len(taps)):
        node.area -= price.term * (taps[j, 0] == taps[j - 1, 0] and taps[j, 1] == taps[j - 1, 1] - 1)  # one field
    for bit in range(width):
        node.logic[bit], node.truth[bit] = price.table[max(support[bit], 1)], 0
        for address in range(1 << MAX_ADDRESS_BITS):
            node.truth[bit] |= np.uint64(words[address % len(words)] >> width - 1 - bit & 1) << np.uint64(address)
        if price.mux and support[bit] > 4:
            node.logic[bit] = split_area(np.int64(node.truth[bit]), price.mux)


@compiled
def split_area(truth: int | np.int64, mux: float) -> float:
    """Of a function of six bits, as a choice between its four functions of the low four. A smooth one has few."""
    quarters = [truth >> 16 * k & 0xFFFF for k in range(4)]
    area = mux * ((quarters[0] != quarters[1]) + (truth >> 32 != np.int32(truth)) * (1 + (quarters[2] != quarters[3])))
    for k, quarter in enumerate(quarters):
        is_plain = min(quarter, quarter ^ 0xFFFF) in (0, 0x5555, 0x3333, 0x0F0F, 0x00FF)  # a constant, or one tap
        area += not is_plain and quarter not in quarters[:k] and quarter ^ 0xFFFF not in quarters[:k]
    return area


@compiled
def survey(records: Records, outputs: Ints, prices: Records, max_depth: int, facts: Ints) -> tuple[int, float]:
    """How many parts the outputs need, and their area: infinite for a network that breaks a limit.

    Fills the rows of `facts`: those parts, each after its sources; then for each part a mask of the bits that are
    read, the number of its readers, and its depth.
    """
    order, used, readers, depth = facts[0], facts[1], facts[2], facts[3]
    facts[1:] = 0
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
    area = 0.0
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
            area += _window_area(records, node, used[index], readers, prices[0])
        elif len(outputs) > 1 and node.count and (node.bias < 0 or node.bias >> node.place[: node.count].min()):
            # A lone output's bias goes into its zero point, and one that lies under every addend is wiring.
            area += prices[0].bias * (1 if _has_own_table(records, node, readers) else 2.5)
    return count, area


@compiled
def _has_own_table(records: Records, node: Any, readers: Ints) -> bool:
    """Whether a sum adds a table that nothing else reads, whose words can then take in its bias."""
    found = False
    for j in range(node.count):
        found |= records[node.source[j]].kind == TABLE and readers[node.source[j]] == 1 and node.sign[j] > 0
    return found


@compiled
def _window_area(records: Records, node: Any, used: int, readers: Ints, price: Any) -> float:
    """Of a hidden sum's bias and saturation. One look-up table does both for a bit, from the sum's top few bits."""
    lowest = node.place[: node.count].min() if node.count else WINDOW
    constant = node.bias >> lowest
    coarse = bit_length(node.most - node.least) - (price.fan_in - 1)
    fine = max(coarse - (lowest + bit_length(constant & -constant) - 1), 0) if constant else 0
    # The bias's lower bits need an adder, or else wider words in a table that only this sum reads.
    adder = (fine + price.fan_in + 1) * max(price.carry_bit, price.adder_bit / 2)
    area = min(adder, price.bias if _has_own_table(records, node, readers) else np.inf) * (fine > 0)
    # A range that straddles one step too many needs one more address bit, and so three look-up tables for each bit.
    straddles = (node.most >> max(coarse, 0)) - (node.least >> max(coarse, 0)) >> price.fan_in - 1
    saturates = node.least < 0 or node.most > FULL
    for bit in range(bit_length(used)):
        if saturates or (constant != 0 and WINDOW - 1 - bit >= coarse):
            area += price.clip * (1 + 2 * straddles) * (used >> bit & 1)
    return area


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
