"""A Horner datapath with truncated products: its parameters, the rows that they imply, and its graph."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, Op
from knotsmith.compiler.cost import Parts, add_product, operations
from knotsmith.compiler.polynomial.segmenter import CUT, FRACTION, NOISE, OFFSET, PIVOT
from knotsmith.core.arrays import Floats, Ints


class Product(NamedTuple):
    """One multiplication by the offset t, and the coefficient that feeds it."""

    digits: int  # leading bits of t that it reads
    rounded: int  # 1 if the last of them only rounds the others
    guard: int  # fraction bits that its rows keep
    coarse: int  # rows, from the top, that keep one fewer
    resolution: int  # fraction bits of the coefficient

    @property
    def top_guard(self) -> int:
        return self.guard - (self.coarse > 0)


class Row(NamedTuple):
    """The fields are `segmenter`'s row columns."""

    place: int
    mask: int
    halved: int
    bias: int
    shift: int
    dropped: int


@dataclass(frozen=True)
class Datapath:
    """`c0 + t (c1 + t (c2 + ...))` for t in [0, 1), less a pivot. `products[0]` is the outermost.

    With `booth`, a product is a sum of rows that each cover two bits of t. The top row's digit is its bits minus 2 and
    every other's its bits minus 1, so a row is -2, -1, 0, 1 or 2 times the factor with no recoding, t comes out nearly
    centred, and the coefficients absorb the difference. A negative row is inverted, not negated.
    Without `booth`, a product is one whole multiplication, for a processor or a DSP block.
    """

    resolution: int  # fraction bits of c0
    products: tuple[Product, ...]
    booth: bool = True

    @property
    def digits(self) -> int:
        return max(product.digits for product in self.products)

    def fractions(self) -> list[tuple[int, int, int]]:
        """For c0, c1, ...: the fraction bits of the coefficient, of the product added to it, and of their sum."""
        coefficients = [self.resolution, *(product.resolution for product in self.products)]
        guards = [*(product.top_guard for product in self.products), coefficients[-1]]
        sums = [max(coefficients[0], 0), *map(max, coefficients[1:], guards[1:])]
        return list(zip(coefficients, guards, sums, strict=True))

    def rows(self) -> list[tuple[Row, ...]]:
        """For each product, its rows from the least significant."""
        factors = [fraction for _, _, fraction in self.fractions()[1:]]
        return [_rows(p, f, self.digits, self.booth) for p, f in zip(self.products, factors, strict=True)]

    def as_arrays(self, limits: Sequence[int]) -> tuple[Ints, Ints, Floats]:
        """Rows, stages and drift for `segmenter.segment`; `limits` bound the sizes of c1, c2, ..."""
        fractions, products = self.fractions(), [*self.rows(), ()]
        rows = np.zeros((len(products), max(map(len, products)), len(Row._fields)), np.int64)
        stages, drift = np.zeros((len(products), 7), np.int64), np.zeros((len(products), 3))
        for k, ((coefficient, guard, total), product) in enumerate(zip(fractions, products, strict=True)):
            # The last sum keeps more fraction bits than the graph's, which cannot change what it rounds down to.
            fine = total if k else max(total, guard + 3)
            stages[k] = len(product), coefficient, fine - coefficient, fine - guard, fine, [0, *limits][k], 0
            if product:
                rows[k, : len(product)] = product
            # Rows round down; inverting instead of negating acts as half a unit more in the factor.
            drift[k, OFFSET] = -sum(0.4 * (row.shift < 0) for row in product) * 2.0**-guard + self.booth * 2.0 ** (
                -total - 2
            )
            if product:
                digits, rounded = self.products[k][:2]
                drift[k, PIVOT] = sum(row.bias * 2.0 ** (row.place + row.halved - self.digits) for row in product)
                drift[k, CUT] = (1 - rounded) * 2.0**-digits
        noise = sum(len(products[k]) * 2.0 ** (-fractions[k][1] - k) for k in range(len(self.products)))
        stages[0, NOISE] = noise / 8 * 2.0 ** stages[0, FRACTION]
        return rows, stages, drift

    def parts(self, coefficients: Ints, widths: Sequence[int]) -> Parts:
        """About what `build` makes for these (segments, degree + 1) coefficients, in a small part of its time."""
        parts, fractions, products = Parts(float), self.fractions(), self.rows()
        factor = np.abs(coefficients[:, -1])
        for k in reversed(range(len(products))):
            peak, reach = float(factor.max()), 0.0
            for index, row in enumerate(products[k]):
                if not self.booth:
                    add_product(parts, int(peak).bit_length() + 1, row.mask.bit_length() - row.halved)
                    wide = int(peak * row.mask).bit_length() + 1
                    parts["operation"] += operations(Op.MULTIPLY, wide) * (2 + (row.shift != 0)) + 4 * row.halved
                    parts["operation"] += 1.5 * (row.place > 0) + (fractions[k][0] != fractions[k][1])
                    continue
                top = peak * 2.0 ** min(row.shift, 0) * (2 if row.mask == 3 and not row.halved else 1)
                reach = reach / 2**row.dropped / (2 if row.bias == 2 else 1) + top * 2.0 ** max(row.shift, 0)
                parts["multiple" if row.mask == 3 else "choice"] += int(top).bit_length() + (row.mask == 3)
                parts["sum"] += max(int(reach).bit_length() + 1 - max(row.shift, 0), 0) * (index > 0) - row.dropped
            coefficient, guard, total = fractions[k]
            carried = factor * 2.0 ** (total - fractions[k + 1][2] - 1)
            factor = np.abs(coefficients[:, k]) * 2.0 ** (total - coefficient) + carried
            parts["sum"] += max(widths[k] - max(coefficient - (guard if k else min(guard, 0)), 0), 0) * (peak > 0)
            parts["level"] += 1 + 1.3 * len(products[k])
        return parts

    def build(self, coefficients: Sequence[Node], t: Node, carry: Node) -> Node:
        """The result in output codes, plus `carry`."""
        fractions, products = self.fractions(), self.rows()
        value = coefficients[-1]
        for k in reversed(range(len(products))):
            coefficient, guard, fraction = fractions[k]
            label = f"p{k + 1}" if len(products) > 1 else "p"
            # In the narrowest row, the carry costs an adder of only a few bits.
            early = k == 0 and self.booth and guard >= 0
            total = _sum_rows(products[k], value, t, label, carry if early else graph.constant(0), guard)
            name = f"factor{k}" if k else "total"
            value = _add_shifted(total, fraction - guard, coefficients[k], fraction - coefficient, name)
        return graph.add(graph.shift(value, -fractions[0][2]), graph.constant(0) if early else carry)


@cache
def _rows(product: Product, factor: int, digits: int, booth: bool) -> tuple[Row, ...]:
    """`factor` is the fraction bits of what is multiplied, and `digits` the bits of t."""
    guard = product.top_guard
    if not booth:
        shift = guard - factor - product.digits + product.rounded
        return (Row(digits - product.digits, (1 << product.digits) - 1, product.rounded, 0, shift, 0),)
    count = (product.digits + 1) // 2
    finer = count - product.coarse if product.coarse else 0
    rows = []
    for index in range(count):
        depth = min(2 * (count - index), product.digits)  # of the row's last bit, below the point
        single, rounded = index == 0 and product.digits % 2 == 1, product.rounded * (index == 0)
        bias = 0 if single else 2 if index == count - 1 and not rounded else 1
        shift = guard + (index < finer) - factor - depth + rounded
        rows.append(
            Row(digits - depth, 1 if single else 3, rounded and not single, bias, shift, int(0 < index == finer))
        )
    return tuple(rows)


def _sum_rows(rows: Sequence[Row], factor: Node, t: Node, label: str, carry: Node, guard: int) -> Node:
    total = graph.constant(0)
    for index, row in enumerate(rows):
        part = _row(row, factor, t, f"{label}_row{index}" if len(rows) > 1 else label)
        if index == 0:
            fraction = guard + sum(later.dropped for later in rows)
            total = _add_above(part, carry, fraction, f"{label}_carried")
        elif row.shift > 0:
            total = _add_above(
                graph.shift(total, -row.dropped), graph.shift(part, -row.shift), row.shift, f"{label}_sum{index}"
            )
        else:
            total = graph.add(graph.shift(total, -row.dropped), part).named(f"{label}_sum{index}")
    return total


def _row(row: Row, factor: Node, t: Node, name: str) -> Node:
    if row.mask > 1 and not row.bias:
        digit = graph.bits(t, row.place + row.halved, row.mask.bit_length() - row.halved)
        digit = graph.add(digit, graph.bits(t, row.place, row.halved)).named("rounded_t") if row.halved else digit
        return graph.shift(graph.multiply(factor, digit).named(name), row.shift)
    digits = [((value + row.halved) >> row.halved) - row.bias for value in range(row.mask + 1)]
    multiples = {0: graph.constant(0), 1: factor, 2: graph.shift(factor, 1)}
    options = [graph.shift(graph.invert(multiples[-d]) if d < 0 else multiples[d], min(row.shift, 0)) for d in digits]
    for place in range(row.place, row.place + row.mask.bit_length()):
        options = [graph.select(graph.bits(t, place), b, a) for a, b in zip(options[::2], options[1::2], strict=True)]
    note = f"{', '.join(map(str, digits[:-1]))} or {digits[-1]} times {factor.name or 'the factor'}"
    return graph.shift(options[0].named(name, note), max(row.shift, 0))


def _add_above(a: Node, b: Node, place: int, name: str) -> Node:
    """`a + b * 2**place`, with no adder under that place."""
    if b.low == b.high == 0:
        return a
    return graph.concatenate(graph.add(graph.shift(a, -place), b).named(name), graph.bits(a, 0, place), place)


def _add_shifted(a: Node, a_place: int, b: Node, b_place: int, name: str) -> Node:
    """`shift(a, a_place) + shift(b, b_place)`, with an adder only where the two overlap."""
    if a_place > b_place:
        return _add_shifted(b, b_place, a, a_place, name)
    common = max(a_place, 0)
    return graph.shift(_add_above(graph.shift(a, a_place - common), b, b_place - common, name), common)
