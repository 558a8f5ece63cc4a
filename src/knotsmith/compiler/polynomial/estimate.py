"""About what a polynomial core's graph would cost, in a small part of the time that building it takes."""

import math

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit.graph import Op, width_of
from knotsmith.compiler.cost import Device, Parts, add_product, add_tables, add_unseen_table, operations
from knotsmith.compiler.mapping.levels import ADDER_LEVELS, CARRY_LEVELS, tree_levels
from knotsmith.compiler.polynomial import selector
from knotsmith.compiler.polynomial.datapath import Datapath, shifter_stride
from knotsmith.compiler.polynomial.segmenter import Sets
from knotsmith.core.arrays import Ints

_SCALE_LEVELS = 1.7  # of the table that tells the shifter how far to shift


def core_score(
    datapath: Datapath, sets: Sets, aligned: Ints, corridor: Corridor, device: Device, uniform: bool
) -> float:
    """With one set for each segment, whose t spans `2**aligned` offsets. `uniform` rules out numbered segments."""
    count, widths = len(sets.start), _widths(sets.coefficients)
    parts = datapath_parts(datapath, sets.coefficients, device.lut_inputs)
    least, greatest = int(aligned.min()), int(aligned.max())
    shifts = ((greatest - least) // shifter_stride(aligned)).bit_length()
    choices = min(datapath.digits, greatest) * max(shifts, corridor.folded) + (greatest - least) // 2 * (shifts > 1)
    if device.lut_inputs == 6:  # which makes two choices at once, and takes a lone inversion into the rows
        choices = min(datapath.digits, greatest) * ((shifts + 1) // 2)
    parts["lut" if device.lut_inputs else "choice"] += choices
    parts["operation"] += 6 * shifts + (datapath.digits != greatest)
    address, index = corridor.bits - int(sets.size.min()), (count - 1).bit_length()
    arithmetic = parts["level"]
    direct, numbered, rows = parts, parts.copy(), np.c_[sets.coefficients, aligned]
    widths += [shifts] * (shifts > 0)
    if not add_tables(direct, rows, address, device):
        # Long segments fill many words of a direct table alike, which costs little.
        words = 1 << address if device.has_multiplier else min(1 << address, count * (2 + address - index) // 2)
        add_unseen_table(direct, words, widths, device, corridor.folded, spread=1 + 0.15 * min(address - index, 1))
    if not add_tables(numbered, rows, index, device):
        add_unseen_table(numbered, count, widths, device, True)
    add_unseen_table(numbered, count * max(address - index, 1), [index], device, corridor.folded)
    numbered["byte"] += 1 << min(address, selector.address_bits(count))
    for tables in (direct, numbered):
        tables["lut"] += address * corridor.folded * bool(device.lut_inputs)  # the address's own inverters
        # The shifter runs beside the coefficients' tables, after a shallow one of its own.
        tables["level"] = max(tables["level"], arithmetic + (_SCALE_LEVELS + shifts) * (shifts > 0))
    score = device.score(direct) if uniform or address <= index + selector.MAX_SPARE_BITS else math.inf
    # Tables grow in powers of two, so a small charge for each segment gives the search a slope between those steps.
    return (score if uniform else min(score, device.score(numbered))) * (1 + 0.01 * math.log2(count))


def datapath_parts(datapath: Datapath, coefficients: Ints, lut_inputs: int = 0) -> Parts:
    """What `build_datapath` makes for these (segments, degree + 1) coefficients."""
    parts, fractions, products, widths = Parts(float), datapath.fractions(), datapath.rows(), _widths(coefficients)
    factor = np.abs(coefficients[:, -1])
    for k in reversed(range(len(products))):
        bits, peak, reach = fractions[k], float(factor.max()), 0.0
        for index, row in enumerate(products[k]):
            if not datapath.booth:
                add_product(parts, int(peak).bit_length() + 1, row.mask.bit_length() - row.halved)
                wide = int(peak * row.mask).bit_length() + 1
                parts["operation"] += operations(Op.MULTIPLY, wide) * (2 + (row.shift != 0)) + 4 * row.halved
                parts["operation"] += 1.5 * (row.place > 0) + (bits.coefficient != bits.product)
                continue
            # `top` is the largest value of this row, and `reach` that of the sum of the rows so far.
            top = peak * 2.0 ** min(row.shift, 0) * (2 if row.mask == 3 and not row.halved else 1)
            reach = reach / 2**row.dropped / (2 if row.bias == 2 else 1) + top * 2.0 ** max(row.shift, 0)
            # An adder's LUTs have room for a row of one digit, and with six inputs for any row.
            shares_adder = index > 0 if lut_inputs == 6 else lut_inputs and row.mask == 1 and len(products[k]) > 1
            if not shares_adder:
                parts["multiple" if row.mask == 3 or lut_inputs else "choice"] += int(top).bit_length() + (
                    row.mask == 3
                )
            parts["sum"] += max(int(reach).bit_length() + 1 - max(row.shift, 0), 0) * (index > 0) - row.dropped
        # Centred on its pivot, t is at most a half in size.
        carried = factor * 2.0 ** (bits.total - fractions[k + 1].total - 1)
        factor = np.abs(coefficients[:, k]) * 2.0 ** (bits.total - bits.coefficient) + carried
        below_adder = max(bits.coefficient - (bits.product if k else min(bits.product, 0)), 0)
        parts["sum"] += max(widths[k] - below_adder, 0) * (peak > 0)
        parts["level"] += 1 + (tree_levels(len(products[k]) + 1) if lut_inputs else ADDER_LEVELS * len(products[k]))
    # The last carry runs through the guard bits too.
    parts["level"] += CARRY_LEVELS * max(datapath.products[0].guard, 0)
    return parts


def _widths(coefficients: Ints) -> list[int]:
    return list(map(width_of, coefficients.min(axis=0).tolist(), coefficients.max(axis=0).tolist()))
