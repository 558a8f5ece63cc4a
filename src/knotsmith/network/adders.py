"""A constant matrix times a vector, as shifts and adders that share their common terms.

Each weight is written in canonical signed digits. The pair of terms that most outputs have in common, up to a shift and
a sign, gets one adder, and this repeats until no pair occurs twice (Hartley's method).
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations, count
from typing import NamedTuple

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, Op
from knotsmith.core.arrays import Ints

_BLOCK = 32  # inputs searched together for common terms; the time for each grows with the square of this


class _Term(NamedTuple):
    """`sign * values[source] * 2**place`"""

    source: int
    place: int
    sign: int


class _Pair(NamedTuple):
    """`values[low] + sign * values[high] * 2**gap`"""

    low: int
    high: int
    gap: int
    sign: int


class _Value(NamedTuple):
    """A node equal to `weights @ inputs + offset`. Knowing the weights keeps its range exact."""

    node: Node
    weights: Ints
    offset: int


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


def weighted_sums(inputs: Sequence[Node], weights: Ints, biases: Ints, prefix: str = "") -> list[Node]:
    """`weights @ inputs + biases` for inputs that are never negative, with exact ranges."""
    adder = _Adder(inputs, prefix)
    rows: list[list[tuple[_Value, int, int]]] = [[] for _ in weights]
    for start in range(0, len(inputs), _BLOCK):
        values = adder.inputs[start : start + _BLOCK]
        terms = [
            {_Term(i, *digit) for i, weight in enumerate(row) for digit in signed_digits(weight)}
            for row in weights[:, start : start + _BLOCK].tolist()
        ]
        for pair in _share(terms, len(values)):
            high = values[pair.high] if pair.sign > 0 else adder.negated(values[pair.high])
            values.append(adder.add(values[pair.low], high, pair.gap, "shared"))
        for row, left in zip(rows, terms, strict=True):
            row += [(values[source], place, sign) for source, place, sign in sorted(left)]
    return [adder.total(row, int(bias), index) for index, (row, bias) in enumerate(zip(rows, biases, strict=True))]


def _pair(a: _Term, b: _Term) -> _Pair:
    if (a.place, a.source) > (b.place, b.source):
        a, b = b, a
    return _Pair(a.source, b.source, b.place - a.place, a.sign * b.sign)


def _share(rows: list[set[_Term]], sources: int) -> Iterator[_Pair]:
    """Yield the pairs worth an adder of their own. Each is the next source, and replaces its terms in `rows`."""
    counts = Counter(_pair(a, b) for row in rows for a, b in combinations(row, 2))
    # Among equals the nearest pair goes first: its sum is the narrowest.
    queue = [(-n, pair.gap, pair) for pair, n in counts.items() if n > 1]
    heapq.heapify(queue)
    holders: defaultdict[int, set[int]] = defaultdict(set)
    for index, row in enumerate(rows):
        for term in row:
            holders[term.source].add(index)
    while queue:
        listed, _, pair = heapq.heappop(queue)
        if counts[pair] != -listed:
            if counts[pair] > 1:
                heapq.heappush(queue, (-counts[pair], pair.gap, pair))
            continue
        fresh = set()
        for index in holders[pair.low] & holders[pair.high]:
            row = rows[index]
            for low in sorted(term for term in row if term.source == pair.low):
                high = _Term(pair.high, low.place + pair.gap, low.sign * pair.sign)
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


class _Adder:
    """Adds without signs: a negative term is inverted, and the constant that this leaves joins the bias."""

    def __init__(self, inputs: Sequence[Node], prefix: str) -> None:
        self.prefix = prefix
        self.low, self.high = np.array([(node.low, node.high) for node in inputs]).T
        units = np.eye(len(inputs), dtype=np.int64)
        self.inputs = [_Value(node, unit, 0) for node, unit in zip(inputs, units, strict=True)]

    def negated(self, a: _Value) -> _Value:
        top = (1 << a.node.width) - 1
        return _Value(graph.bits(graph.invert(a.node), 0, a.node.width), -a.weights, top - a.offset)

    def add(self, a: _Value, b: _Value, gap: int, name: str) -> _Value:
        """`a + b * 2**gap`, with no adder under that place."""
        weights, offset = a.weights + (b.weights << gap), a.offset + (b.offset << gap)
        low, high = self.ends(weights, offset)
        upper = graph.add(graph.shift(a.node, -gap), b.node)
        if upper.op is Op.ADD and upper is not b.node:
            upper = graph.within(upper, low >> gap, high >> gap).named(self.prefix + name)
        whole = graph.concatenate(upper, graph.bits(a.node, 0, gap), gap)
        return _Value(graph.within(whole, low, high) if whole.op is Op.CONCATENATE else whole, weights, offset)

    def ends(self, weights: Ints, offset: int) -> tuple[int, int]:
        at_low, at_high = weights * self.low, weights * self.high
        return int(np.minimum(at_low, at_high).sum()) + offset, int(np.maximum(at_low, at_high).sum()) + offset

    def tree(self, terms: list[tuple[_Value, int]], name: str) -> tuple[_Value, int]:
        """The two smallest go first, which keeps most adders narrow and the tree shallow."""
        order = count()
        queue = [(value.node.high << place, place, next(order), value) for value, place in terms]
        heapq.heapify(queue)
        while len(queue) > 1:
            (_, place, _, a), (_, above, _, b) = sorted((heapq.heappop(queue) for _ in "ab"), key=lambda t: t[1:3])
            value = self.add(a, b, above - place, name)
            heapq.heappush(queue, (value.node.high << place, place, next(order), value))
        return queue[0][3], queue[0][1]

    def total(self, terms: list[tuple[_Value, int, int]], bias: int, index: int) -> Node:
        if not terms:
            return graph.constant(bias)
        # The negative terms are summed apart and inverted once, where the inverter costs nothing.
        plus, minus = ([(value, place) for value, place, s in terms if s == sign] for sign in (1, -1))
        sides = [self.tree(plus, f"n{index}_plus")] if plus else []
        if minus:
            value, place = self.tree(minus, f"n{index}_minus")
            sides.append((self.negated(value), place))
        value, place = self.tree(sides, f"n{index}_net")
        whole = graph.add(graph.shift(value.node, place), graph.constant(bias - (value.offset << place)))
        return whole if whole is value.node else whole.named(f"{self.prefix}n{index}_sum")
