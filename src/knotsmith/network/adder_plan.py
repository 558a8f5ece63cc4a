"""Which operands of a sum each adder joins. Lowering builds this plan, and training for area prices it."""

import heapq
from collections.abc import Sequence
from inspect import unwrap

import numpy as np

from knotsmith.core.arrays import Ints
from knotsmith.core.jit import compiled

NO_CARRY, CARRY_ONE = -1, -2


@compiled
def plan_adders(tops: Ints, places: Ints) -> list[tuple[int, int, int]]:
    """For each adder, the numbers of its two operands and of its carry in. Its result takes the next number.

    An operand lies between 0 and its `top`, and is a multiple of `2**place`. The two smallest go first, which keeps
    most adders narrow and the tree shallow. An operand of a single bit rides on a carry in where there is one.
    """
    queue = [(int(tops[number]), int(places[number]), number) for number in range(len(tops))]
    heapq.heapify(queue)
    # The single bits at each place, as linked lists.
    first, following = np.full(64, NO_CARRY), np.empty(len(tops), np.int64)
    for top, place, number in queue:
        if top == 1 << place:
            first[place], following[number] = number, first[place]
    spent = np.zeros(2 * len(tops), np.bool_)
    adders = [(0, 0, 0)][:0]  # empty, in a form from which numba can tell the type
    left = len(tops)
    while left > 1:
        pair = queue[:0]
        while len(pair) < 2:
            top, place, number = heapq.heappop(queue)
            if not spent[number]:  # as a carry in
                pair.append((top, place, number))
                spent[number] = True
        (top_a, place_a, a), (top_b, place_b, b) = pair[0], pair[1]
        place, top, carry = max(place_a, place_b), top_a + top_b, NO_CARRY
        while first[place] != NO_CARRY and spent[first[place]]:
            first[place] = following[first[place]]
        if first[place] != NO_CARRY and min(top_a, top_b) >> place:
            carry, top, left = int(first[place]), top + (1 << place), left - 1
            spent[carry] = True
        heapq.heappush(queue, (top, min(place_a, place_b), len(tops) + len(adders)))
        adders.append((a, b, carry))
        left -= 1
    return adders


def plan_with_bias(widths: Sequence[int], places: Sequence[int], bias: int) -> tuple[list[tuple[int, int, int]], int]:
    """The plan, with as much of a bias as its idle carries in can add for nothing; and the rest of the bias."""
    if not widths:
        return [], bias
    tops, lowest = [(1 << width) - 1 << place for width, place in zip(widths, places, strict=True)], list(places)
    # As plain Python, since one plan takes far less time than loading the compiled one.
    adders, idle = unwrap(plan_adders)(np.array(tops), np.array(lowest)), []
    for number, (a, b, carry) in enumerate(adders):
        place = max(lowest[a], lowest[b])
        if carry == NO_CARRY and min(tops[a], tops[b]) >> place:
            idle.append((place, number, a, b))
        tops.append(tops[a] + tops[b] + (carry != NO_CARRY) * (1 << place))
        lowest.append(min(lowest[a], lowest[b]))
    for place, number, a, b in sorted(idle, reverse=True):
        if bias >> place > 0:
            adders[number], bias = (a, b, CARRY_ONE), bias - (1 << place)
    return adders, bias
