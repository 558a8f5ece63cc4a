"""A datapath as arrays of records, and its exact integer result, for the compiled search."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knotsmith.compiler.polynomial.datapath import Datapath, Row
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import borrowing, compiled

Records = NDArray[np.void]


class Stage(NamedTuple):
    """One addition of Horner's rule: `(coefficient << lift) + (product << product_lift)`, with `fraction` places."""

    rows: int  # of its product
    resolution: int  # fraction bits of the coefficient
    lift: int
    product_lift: int
    fraction: int
    limit: int  # on the size of the coefficient
    # The rest only aim the search's first guess at the coefficients.
    mean_error: float  # of its rounding
    pivot: float  # the t at which its product is 0
    cut: float  # the weight of the bit at which it cuts t off, or 0 if it rounds


class Model(NamedTuple):
    stages: Records  # of `Stage`, for c0, c1, ...
    rows: Records  # of `Row`, (stages, rows)
    digits: int  # bits of t
    noise: int  # about how much of the rounding error a sample of a long segment misses, at stage 0's scale


_ROW, _STAGE = (np.dtype(list(record.__annotations__.items())) for record in (Row, Stage))


def model_of(datapath: Datapath, limits: Sequence[int]) -> Model:
    """`limits` bound the sizes of c1, c2, ..."""
    fractions, products, digits = datapath.fractions(), [*datapath.rows(), ()], datapath.digits
    rows, stages = np.zeros((len(products), max(map(len, products))), _ROW), []
    for k, (bits, product) in enumerate(zip(fractions, products, strict=True)):
        rows[k, : len(product)] = list(product)
        # The last sum keeps more fraction bits than the graph's, which cannot change what it rounds down to.
        fine = bits.total if k else max(bits.total, bits.product + 3)
        # A row that is cut loses about 0.4 of its last place; inverting acts as half a unit more in the factor.
        lost = sum(0.4 * (row.shift < 0) for row in product) * 2.0**-bits.product
        stage = Stage(
            rows=len(product),
            resolution=bits.coefficient,
            lift=fine - bits.coefficient,
            product_lift=fine - bits.product,
            fraction=fine,
            limit=limits[k - 1] if k else 0,
            mean_error=datapath.booth * 2.0 ** (-bits.total - 2) - lost,
            pivot=sum(row.bias * 2.0 ** (row.place + row.halved - digits) for row in product),
            cut=(1 - datapath.products[k].rounded) * 2.0 ** -datapath.products[k].digits if product else 0.0,
        )
        stages.append(stage)
    noise = sum(stage.rows * 2.0 ** (-fractions[k].product - k) for k, stage in enumerate(stages))
    return Model(np.array(stages, _STAGE), rows, digits, int(noise / 8 * 2.0 ** stages[0].fraction))


@compiled
@borrowing
def above_constant(stages: Records, rows: Records, t: int, coefficients: Ints) -> int:
    """All of the polynomial but c0, with stage 0's fraction bits."""
    total = 0
    for k in range(len(stages) - 2, -1, -1):
        factor = (coefficients[k + 1] << stages[k + 1]["lift"]) + total
        total = 0
        for index in range(stages[k]["rows"]):
            row = rows[k, index]
            digit = (((t >> row["place"] & row["mask"]) + row["halved"]) >> row["halved"]) - row["bias"]
            part = digit * factor + (digit >> 63)  # 1 less for a negative digit, which inverts
            total = (total >> row["dropped"]) + (part << row["shift"] if row["shift"] > 0 else part >> -row["shift"])
        lift = stages[k]["product_lift"]
        total = total << lift if lift > 0 else total >> -lift
    return total
