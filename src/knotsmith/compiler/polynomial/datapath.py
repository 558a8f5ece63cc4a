"""The Horner datapath with truncated products: its parameters, and the multiplier rows that they imply.

Three files read these rows. `build.py` makes the graph, `model.py` runs the same integers fast enough for the search,
and `estimate.py` prices them. docs/architecture.md works through an example.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Ints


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
    """One row of a multiplier: `total = (total >> dropped) + digit * factor * 2**shift`, rounded down.

    The digit is `((t >> place & mask) + halved >> halved) - bias`. A negative one inverts instead of negating, which
    gives 1 less and needs no carry.
    """

    place: int  # of the lowest bit of t that it reads
    mask: int  # 3 for two bits and 1 for one; wider for a whole multiplier
    halved: int  # 1 if its lowest bit only rounds the others
    bias: int
    shift: int
    dropped: int  # 1 at the first row that keeps one fraction bit fewer than those before it


class Fractions(NamedTuple):
    """Fraction bits at one addition, `coefficient + t * factor`."""

    coefficient: int
    product: int
    total: int  # of the sum, which is the next product's factor


@dataclass(frozen=True)
class Datapath:
    """`c0 + t (c1 + t (c2 + ...))` for t in [0, 1), less a pivot. `products[0]` is the outermost.

    With `booth`, a product is a sum of rows that each cover two bits of t. The top row's digit is its bits minus 2 and
    every other's its bits minus 1, so a row is -2, -1, 0, 1 or 2 times the factor with no recoding. Those biases add up
    to a pivot near 1/2, so the rows multiply by `t - pivot`, and the coefficients are fitted to that.
    Without `booth`, a product is one whole multiplication, for a processor or a DSP block.
    """

    resolution: int  # fraction bits of c0
    products: tuple[Product, ...]
    booth: bool = True

    @property
    def digits(self) -> int:
        """The bits of t."""
        return max(product.digits for product in self.products)

    def fractions(self) -> list[Fractions]:
        """For c0, c1, ... The last has no product, and repeats its coefficient's."""
        coefficients = [self.resolution, *(product.resolution for product in self.products)]
        guards = [*(product.top_guard for product in self.products), coefficients[-1]]
        sums = [max(coefficients[0], 0), *map(max, coefficients[1:], guards[1:])]
        return list(map(Fractions, coefficients, guards, sums))

    def rows(self) -> list[tuple[Row, ...]]:
        """For each product, its rows from the least significant."""
        factors = [inner.total for inner in self.fractions()[1:]]
        return [_rows(p, f, self.digits, self.booth) for p, f in zip(self.products, factors, strict=True)]


def shifter_stride(aligned: Ints) -> int:
    """The places that t moves for each step of the shifter, where its segments line it up for `2**aligned` offsets."""
    return max(int(np.gcd.reduce(aligned - aligned.min())), 1)


@cache
def _rows(product: Product, factor: int, digits: int, booth: bool) -> tuple[Row, ...]:
    """`factor` is the fraction bits of what is multiplied, and `digits` the bits of t."""
    guard = product.top_guard
    if not booth:
        shift = guard - factor - product.digits + product.rounded
        return (Row(digits - product.digits, (1 << product.digits) - 1, product.rounded, 0, shift, 0),)
    count = (product.digits + 1) // 2
    finer = count - product.coarse if product.coarse else 0  # the low rows, which keep one more fraction bit
    rows = []
    for index in range(count):
        depth = min(2 * (count - index), product.digits)  # of the row's last bit, below the point
        single, rounded = index == 0 and product.digits % 2 == 1, product.rounded * (index == 0)
        row = Row(
            place=digits - depth,
            mask=1 if single else 3,
            halved=int(rounded and not single),
            bias=0 if single else 2 if index == count - 1 and not rounded else 1,
            shift=guard + (index < finer) - factor - depth + rounded,
            dropped=int(0 < index == finer),
        )
        rows.append(row)
    return tuple(rows)
