"""Kernels that price one part, as `export.py` will build it. `node` is its record, and `price` a `Tariff.record`."""

from typing import Any

import numpy as np

from knotsmith.area.kernels.records import TABLE, Records
from knotsmith.area.parts import FULL, WINDOW, Shorts
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import compiled
from knotsmith.network.adder_plan import NO_CARRY, plan_adders

_OWN_ADDER = 2.5  # a class's bias that no table can take in costs this many times one that joins a table's words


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
def price_sum(node: Any, price: Any) -> None:
    """Sets the area of its adders."""
    count = node.count
    tops, places = np.empty(count, np.int64), np.empty(count, np.int64)  # the positive addends first
    plus = minus = 0
    for j in range(count):
        at = plus if node.sign[j] > 0 else count - 1 - minus
        tops[at], places[at] = (1 << node.bits[j]) - 1 << node.place[j], node.place[j]
        plus, minus = plus + (node.sign[j] > 0), minus + (node.sign[j] < 0)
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
def price_table(node: Any, words: Shorts, price: Any) -> None:
    """Sets the area that software gives it, and the logic of each bit of its words."""
    node.area = price.part + price.term * node.count + price.word * len(words)
    for j in range(1, node.count):
        # Neighbouring bits of one value are read as one term.
        node.area -= price.term * (node.source[j] == node.source[j - 1] and node.bits[j] == node.bits[j - 1] - 1)
    support = np.zeros(node.width, np.int64)  # how many taps each bit of the words depends on
    for j in range(node.count):
        moved = 0
        for address in range(len(words)):
            moved |= words[address] ^ words[address ^ 1 << j]
        for bit in range(node.width):
            support[bit] += moved >> node.width - 1 - bit & 1
    for bit in range(node.width):
        node.logic[bit] = price.table[max(support[bit], 1)]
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
def free_bias_place(reach: int, fan_in: int) -> int:
    """From this place up, a hidden sum's bias needs no adder.

    Each bit of the sum's window is a look-up table of that bit and the sum's top `fan_in - 1` bits, which saturates it.
    The same table adds whatever the bias has among those top bits.
    """
    return min(max(bit_length(reach) - (fan_in - 1), 0), WINDOW)


@compiled
def window_area(records: Records, node: Any, used: int, readers: Ints, price: Any) -> float:
    """Of a hidden sum's bias and saturation, for the bits in the mask `used`."""
    lowest = node.place[: node.count].min() if node.count else WINDOW
    constant, free = node.bias >> lowest, free_bias_place(node.most - node.least, price.fan_in)
    # The bias's bits under the free place need an adder, or else wider words in a table that only this sum reads.
    fine_bits = max(free - (lowest + bit_length(constant & -constant) - 1), 0) if constant else 0
    adder = (fine_bits + price.fan_in + 1) * max(price.carry_bit, price.adder_bit / 2)
    area = min(adder, price.bias if _has_own_table(records, node, readers) else np.inf) * (fine_bits > 0)
    # A range that straddles one step too many needs one more address bit, and so three look-up tables for each bit.
    straddles = (node.most >> free) - (node.least >> free) >= 1 << price.fan_in - 1
    saturates = node.least < 0 or node.most > FULL
    for bit in range(bit_length(used)):
        if saturates or (constant != 0 and WINDOW - 1 - bit >= free):
            area += price.clip * (1 + 2 * straddles) * (used >> bit & 1)
    return area


@compiled
def class_bias_area(records: Records, node: Any, readers: Ints, price: Any) -> float:
    """Of the bias of one of several outputs. One that lies under every addend is wiring."""
    if not node.count or (node.bias >= 0 and not node.bias >> node.place[: node.count].min()):
        return 0.0
    return price.bias * (1 if _has_own_table(records, node, readers) else _OWN_ADDER)


@compiled
def _has_own_table(records: Records, node: Any, readers: Ints) -> bool:
    """Whether a sum adds a table that nothing else reads, whose words can then take in its bias."""
    found = False
    for j in range(node.count):
        found |= records[node.source[j]].kind == TABLE and readers[node.source[j]] == 1 and node.sign[j] > 0
    return found
