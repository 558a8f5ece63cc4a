"""Weights as shifts and adders, with the pairs that several neurons have in common added once.

Each weight is written in canonical signed digits. The pair of digits that most neurons have in common, up to a shift
and a sign, gets one adder, and this repeats until no pair occurs twice (Hartley's method).
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.core.arrays import Ints
from knotsmith.network.neuron import Largest, Neuron, Range
from knotsmith.network.sums import Summand, add, are_disjoint, inverted

# Searched together for common pairs. Time grows with the square of either, so the whole stays linear in the weights.
_BLOCK_VALUES, _BLOCK_NEURONS = 32, 128


class _Read(NamedTuple):
    """The bits of a value that a Term reads."""

    value: int
    drop: int
    bits: int


class _Digit(NamedTuple):
    """`sign * parts[source] * 2**place`, where a part is a `_Read` or a `_Pair`."""

    source: int
    place: int
    sign: int


class _Pair(NamedTuple):
    """`parts[low] + sign * parts[high] * 2**gap`"""

    low: int
    high: int
    gap: int
    sign: int


class _Built(NamedTuple):
    """A node that exceeds its part by a constant, since a negative operand is only inverted."""

    node: Node
    excess: int


def signed_digits(value: int) -> Iterator[tuple[int, int]]:
    """The place and sign of each digit. No two are neighbours, and no way of writing the value has fewer."""
    for place in range(value.bit_length() + 1):
        if value & 1:
            sign = 2 - (value & 3)
            value -= sign
            yield place, sign
        value >>= 1


def digit_counts(values: Ints) -> Ints:
    """How many digits `signed_digits` gives for each."""
    return np.bitwise_count(np.abs(values) ^ 3 * np.abs(values)).astype(np.int64)


class SharedOperands:
    """Plans the sharing for a whole network, then gives each neuron its operands in turn."""

    def __init__(self, neurons: Sequence[Neuron | Largest], ranges: Sequence[Range]) -> None:
        sums = {index: neuron for index, neuron in enumerate(neurons) if isinstance(neuron, Neuron)}
        reads = sorted({_Read(term.source, term.drop, term.bits) for each in sums.values() for term in each.terms})
        numbers = {read: number for number, read in enumerate(reads)}
        self._parts: list[_Read | _Pair] = [*reads]
        self._built: dict[int, _Built] = {}
        self._rows: defaultdict[int, list[set[_Digit]]] = defaultdict(list)
        # Stand-ins with the right ranges, since the real nodes do not exist yet.
        shapes = [Node(graph.Op.INPUT, (), *ranges[value].bits(drop, bits)) for value, drop, bits in reads]
        blocks: defaultdict[int, list[set[_Digit]]] = defaultdict(list)
        for index, neuron in sums.items():
            weights: Counter[int] = Counter()
            for source, weight, drop, bits in neuron.terms:
                weights[numbers[_Read(source, drop, bits)]] += weight
            digits = [_Digit(part, *digit) for part, weight in weights.items() for digit in signed_digits(weight)]
            if neuron.kept or are_disjoint([Summand(shapes[source], place) for source, place, _ in digits]):
                self._rows[index].append(set(digits))
                continue
            rows: defaultdict[tuple[int, int], set[_Digit]] = defaultdict(set)
            for digit in digits:
                # A pair of opposite signs leaves a constant, for which a neuron with no bias would need an adder.
                rows[reads[digit.source].value // _BLOCK_VALUES, 0 if neuron.bias else digit.sign].add(digit)
            for (block, _), row in rows.items():
                blocks[block].append(row)
                self._rows[index].append(row)
        for block_rows in blocks.values():
            for start in range(0, len(block_rows), _BLOCK_NEURONS):
                self._parts += _share(block_rows[start : start + _BLOCK_NEURONS], len(self._parts))

    def of(self, index: int, values: Sequence[Node]) -> tuple[list[Summand], int]:
        """Neuron `index`'s operands, and the constant by which their sum exceeds that of its terms."""
        operands, excess = [], 0
        for source, place, sign in sorted(digit for row in self._rows.pop(index, ()) for digit in row):
            built = self._build(source, values)
            operands.append(Summand(built.node, place, sign))
            excess += sign * built.excess << place
        return operands, excess

    def _build(self, number: int, values: Sequence[Node]) -> _Built:
        if number not in self._built:
            part = self._parts[number]
            if isinstance(part, _Read):
                value = values[part.value]
                node = graph.bits(value, part.drop, part.bits) if part.bits else graph.shift(value, -part.drop)
                self._built[number] = _Built(node, 0)
            else:
                low, high = self._build(part.low, values), self._build(part.high, values)
                upper, excess = inverted(Summand(high.node, part.gap, part.sign))
                node = add(Summand(low.node, 0), upper, "shared").node
                self._built[number] = _Built(node, low.excess + (part.sign * high.excess << part.gap) + excess)
        return self._built[number]


def _pair(a: _Digit, b: _Digit) -> _Pair:
    if (a.place, a.source) > (b.place, b.source):
        a, b = b, a
    return _Pair(a.source, b.source, b.place - a.place, a.sign * b.sign)


def _share(rows: list[set[_Digit]], sources: int) -> Iterator[_Pair]:
    """Yield the pairs worth an adder of their own. Each is the next source, and replaces its digits in `rows`."""
    counts = Counter(_pair(a, b) for row in rows for a, b in combinations(row, 2))
    # Among equals the nearest pair goes first: its sum is the narrowest.
    queue = [(-n, pair.gap, pair) for pair, n in counts.items() if n > 1]
    heapq.heapify(queue)
    holders: defaultdict[int, set[int]] = defaultdict(set)
    for index, row in enumerate(rows):
        for digit in row:
            holders[digit.source].add(index)
    while queue:
        listed, _, pair = heapq.heappop(queue)
        if counts[pair] != -listed:
            if counts[pair] > 1:
                heapq.heappush(queue, (-counts[pair], pair.gap, pair))
            continue
        fresh = set()
        for index in holders[pair.low] & holders[pair.high]:
            row = rows[index]
            for low in sorted(digit for digit in row if digit.source == pair.low):
                high = _Digit(pair.high, low.place + pair.gap, low.sign * pair.sign)
                if low in row and high in row:
                    for gone in (low, high):
                        row.remove(gone)
                        counts.subtract(_pair(gone, other) for other in row)
                    joined = low._replace(source=sources)
                    made = [_pair(joined, other) for other in row]
                    counts.update(made)
                    fresh.update(made)
                    row.add(joined)
                    holders[sources].add(index)
        for new in fresh:
            if counts[new] > 1:
                heapq.heappush(queue, (-counts[new], new.gap, new))
        sources += 1
        yield pair
