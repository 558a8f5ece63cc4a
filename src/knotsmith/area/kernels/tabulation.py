"""Kernels that choose a table's words, or an addend's shape, from a sample's model of the loss.

`cells` has a row for each address: the sums of a and of b over the rows that read it.
"""

import numpy as np
from numpy.typing import NDArray

from knotsmith.area.kernels.screening import A, B
from knotsmith.area.kernels.simulation import add_addend
from knotsmith.area.parts import F32, FULL, MAX_WORD_BITS, WINDOW, Planes, Shorts, Singles
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled, compiled_sums
from knotsmith.core.lanes import LANES

_MAX_PLACE = 13  # of an addend; one bit at a higher place would take half of a sum's range


@compiled
def cells_of(rows: NDArray[np.uint32], weights: Singles, address: NDArray[np.uint8], size: int) -> Floats:
    # Four sets of sums, so that a run of rows with one address need not wait on each other.
    spread = np.zeros((4, size, 2), F32)
    for j in range(len(rows)):
        cell = address[rows[j]]
        spread[j & 3, cell, A] += weights[j, A]
        spread[j & 3, cell, B] += weights[j, B]
    cells = np.zeros((size, 2))
    for part in range(4):
        for cell in range(size):
            cells[cell, A] += spread[part, cell, A]
            cells[cell, B] += spread[part, cell, B]
    return cells


@compiled
def ideal_values(cells: Floats, rows: int) -> Floats:
    """The best real value at each address. One that few rows reach follows those that differ from it in one bit."""
    pull = cells[:, B].sum() / (rows + 1) + 1e-30  # as strong as one row
    mean = -cells[:, A].sum() / (2 * cells[:, B].sum() + 1e-30)
    values = np.empty(len(cells))
    for cell in range(len(cells)):
        a, b, bit = 0.0, 0.0, 1
        while bit < len(cells):
            a, b, bit = a + cells[cell ^ bit, A], b + cells[cell ^ bit, B], 2 * bit
        nearby = (pull * mean - a / 2) / (b + pull)
        values[cell] = (pull * nearby - cells[cell, A] / 2) / (cells[cell, B] + pull)
    return values


@compiled
def round_words(cells: Floats, values: Floats, offset: float, place: int, width: int) -> tuple[float, Shorts]:
    """The words for which `offset + word * 2**place` is nearest the values, with the model's loss."""
    words = np.empty(len(cells), np.int16)
    return _round_into(cells, values, offset, 2.0**place, width, words), words


@compiled
def _round_into(cells: Floats, values: Floats, offset: float, step: float, width: int, words: Shorts) -> float:
    loss, inverse = 0.0, 1 / step
    for cell in range(len(cells)):
        word = min(max(np.floor((values[cell] - offset) * inverse + 0.5), 0.0), (1 << width) - 1.0)
        words[cell], value = word, offset + step * word
        loss += (cells[cell, A] + cells[cell, B] * value) * value
    return loss


@compiled
def choose_grid(cells: Floats, values: Floats, bit_price: float) -> tuple[float, int, int]:
    """The offset, place and width at which the words have the least loss and price."""
    weight = cells[:, B].sum() + 1e-30
    mean = variance = 0.0
    for cell in range(len(cells)):
        mean += values[cell] * cells[cell, B] / weight
    for cell in range(len(cells)):
        variance += (values[cell] - mean) ** 2 * cells[cell, B] / weight
    words, least = np.empty(len(cells), np.int16), np.inf
    best_offset, best_place, best_width = mean, 0, 1
    for width in range(1, MAX_WORD_BITS + 1):
        if width > best_width + 2:
            break
        # About the place at which words of this width span the values, with a little clipped off each end.
        guess = int(np.floor(0.5 * np.log2(variance + 1e-18) + 2 - 0.8 * width))
        for place in range(min(max(guess, 0), _MAX_PLACE), min(max(guess + 2, 0), _MAX_PLACE) + 1):
            step = 2.0**place
            for start in (0.1, 0.3, 0.5, 0.7, 0.9):
                offset = mean - start * step * ((1 << width) - 1)
                for _ in range(2):  # the best words for the offset, then the best offset for the words
                    _round_into(cells, values, offset, step, width, words)
                    offset = 0.0
                    for cell in range(len(cells)):
                        offset -= (cells[cell, A] / 2 + cells[cell, B] * step * words[cell]) / weight
                score = _round_into(cells, values, offset, step, width, words) + bit_price * width
                if score < least:
                    least, best_offset, best_place, best_width = score, offset, place, width
    return best_offset, best_place, best_width


@compiled
def choose_grid_from_zero(cells: Floats, values: Floats, bit_price: float) -> tuple[float, int, int]:
    """As `choose_grid`, for a sum whose bias may not change."""
    words, least, grid = np.empty(len(cells), np.int16), np.inf, (0.0, 0, 1)
    highest = int(np.log2(max(values.max(), 1.0))) + 1
    for width in range(1, MAX_WORD_BITS + 1):
        covering = highest - width  # the place at which the words just reach the largest value
        for place in range(min(max(covering - 2, 0), _MAX_PLACE), min(max(covering + 1, 0), _MAX_PLACE) + 1):
            score = _round_into(cells, values, 0.0, 2.0**place, width, words) + bit_price * width
            if score < least:
                least, grid = score, (0.0, place, width)
    return grid


@compiled_sums
def choose_addend(
    rows: NDArray[np.uint32], weights: Singles, planes: Planes, most_bits: int, bit_price: float
) -> tuple[float, float, int, int, int]:
    """The best way to add one value's top bits: the model's loss, then the offset, bits, place and sign."""
    integers = np.zeros(LANES * planes.shape[1], np.int16)
    add_addend(integers, planes, most_bits, 0, 1)
    drawn, a, b = integers[rows], weights[:, A].copy(), weights[:, B].copy()
    all_a, all_b = a.astype(np.float64).sum(), b.astype(np.float64).sum() + 1e-30
    least, best_bits, found = np.inf, 1, (0.0, 0.0, 1, 0, 1)
    for bits in range(1, most_bits + 1):
        if bits > best_bits + 3:
            break
        af = bf = bff = F32(0)  # sums over the rows of a * f, b * f and b * f * f, where f is the value's top bits
        for j in range(len(drawn)):
            f = F32(np.int16(drawn[j] >> np.int16(most_bits - bits & 15)))
            af, bf, bff = af + a[j] * f, bf + b[j] * f, bff + b[j] * f * f
        # With the best offset, the loss is `slope * weight + bend * weight**2` and a constant.
        slope, bend = af - all_a * bf / all_b, max(bff - bf * (bf / all_b), 1e-30)
        # Of two powers of two, the higher is nearer from two thirds of its size up.
        place = int(min(max(np.floor(np.log2(abs(slope) / (2 * bend) * (4 / 3) + 1e-9)), 0), _MAX_PLACE))
        sign = -1 if slope > 0 else 1
        weight = sign * 2.0**place
        loss = (slope + bend * weight) * weight - all_a * all_a / (4 * all_b)
        if loss + bit_price * bits < least:
            least, best_bits = loss + bit_price * bits, bits
            found = loss, -(all_a / 2 + weight * bf) / all_b, bits, place, sign
    return found


@compiled_sums
def add_up(planes: Planes, slot: Ints, addends: Ints, total: Shorts) -> tuple[float, float]:
    """Sum the addends on as many rows as `total` holds. Returns their mean and their standard deviation."""
    total[:] = 0
    for j in range(len(addends)):
        source, bits, place, sign = addends[j]
        add_addend(total, planes[slot[source]], bits, place, sign)
    first = second = F32(0)
    for row in range(len(total)):
        first, second = first + F32(total[row]), second + F32(total[row]) * F32(total[row])
    mean = first / len(total)
    return mean, np.sqrt(max(second / len(total) - mean * mean, 0.0))


@compiled
def top_bits(total: Shorts, bias: int, bits: int) -> NDArray[np.uint8]:
    """The address that a table would read from this sum."""
    # The mask and the casts tell the compiler that all is in 16 bits, so that a vector holds twice as many rows.
    address, drop = np.empty(len(total), np.uint8), np.int16(WINDOW - bits & 15)
    for row in range(len(total)):
        address[row] = np.int16(min(max(np.int16(total[row] + np.int16(bias)), np.int16(0)), np.int16(FULL))) >> drop
    return address


@compiled
def ideal_loss(cells: Floats) -> float:
    """With any real value at each address."""
    loss, floor = 0.0, 1e-4 * cells[:, B].sum() + 1e-30
    for cell in range(len(cells)):
        loss -= cells[cell, A] ** 2 / (4 * cells[cell, B] + floor)
    return loss
