"""Kernels that model how the loss depends on one value, and rank every bit of the network as a tap for it.

The model of a row's loss is `a * v + b * v**2`, where v is the value. It is exact for a value of one bit, and for an
addend of a regression's output. A `Sample` holds a and b for the rows that matter.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knotsmith.area.kernels.records import INPUT, Records
from knotsmith.area.kernels.simulation import addresses
from knotsmith.area.parts import BIT, F32, SOURCE, Planes, Shorts, Singles
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import compiled, compiled_sums
from knotsmith.core.lanes import LANES, lowest_lane, mask_of, sum_where

A, B = range(2)  # the columns of the model's a and b, wherever an array holds both


class Sample(NamedTuple):
    rows: NDArray[np.uint32]
    weights: Singles  # (rows, 2): a and b, scaled up for the rows that were left out


@compiled
def add_probe(old: Shorts, new: Shorts, linear: Singles, bend: Singles, response: Singles) -> None:
    """Add what one move of the value did to the rows of `response`: slopes, bends, and how many moves gave them."""
    slopes, bends, moves = response[0], response[1], response[2]
    for row in range(len(slopes)):
        step = F32(new[row]) - F32(old[row])
        inverse = F32(1) / step if step != 0 else F32(0)
        slopes[row] += linear[row] * inverse
        bends[row] += bend[row] * inverse * inverse
        moves[row] += F32(step != 0)


@compiled_sums
def draw_sample(
    response: Singles, current: Shorts, dice: Singles, count: int
) -> tuple[NDArray[np.uint32], Singles, float]:
    """Up to about `count` rows, drawn by how much they matter, and the model's loss at the `current` values."""
    slopes, bends, moves, rows = response[0], response[1], response[2], len(dice)
    all_slopes = all_bends = F32(1e-30)
    for row in range(rows):
        all_slopes += abs(slopes[row])
        all_bends += bends[row]
    # A row's chance of being drawn grows with both, and its weight is one over that chance.
    by_slope, by_bend = F32(0.6 * count / all_slopes), F32(0.6 * count / all_bends)
    drawn, a, b = np.empty(rows, np.int8), np.empty(rows, F32), np.empty(rows, F32)
    loss, total = F32(0), 0
    for row in range(rows):
        chance = min(abs(slopes[row]) * by_slope + bends[row] * by_bend, F32(1))
        share = F32(1) / (chance * moves[row] * F32(rows)) if dice[row] < chance else F32(0)
        value = F32(current[row])
        drawn[row], b[row] = dice[row] < chance, bends[row] * share
        a[row] = slopes[row] * share - F32(2) * b[row] * value
        loss += (a[row] + b[row] * value) * value
    picked = np.empty(rows, np.uint32)
    for block in range(rows // LANES):
        mask = mask_of(drawn, block, 1)
        while mask:
            picked[total] = block * LANES + lowest_lane(mask)
            mask &= mask - np.uint64(1)
            total += 1
    weights = np.empty((total, 2), F32)
    for j in range(total):
        weights[j, A], weights[j, B] = a[picked[j]], b[picked[j]]
    return picked[:total], weights, loss


@compiled
def transpose(planes: Planes, slot: Ints, taps: Ints, packed: Planes) -> None:
    """Fill (taps / 64, rows), so that each element holds 64 taps of one row."""
    for start in range(0, len(taps), 8):
        octet, out = addresses(planes, slot, taps[start : start + 8], packed.shape[1]), packed[start // LANES]
        shift = np.uint64(start % LANES)
        keep = np.uint64(-1 if shift else 0)
        for row in range(len(out)):
            out[row] = out[row] & keep | np.uint64(octet[row]) << shift


@compiled
def _least_on_grid(a: float, b: float, offset: float, step: float, top: float) -> float:
    """The least of `a * v + b * v**2`, where v is `offset + step * word` for a word from 0 to `top`."""
    value = offset + step * min(max(np.floor((-a / (F32(2) * b) - offset) / step + F32(0.5)), F32(0)), top)
    return (a + b * value) * value


@compiled
def screen(
    rows: NDArray[np.uint32], weights: Singles, address: NDArray[np.uint8], packed: Planes, groups: Ints, grid: Singles
) -> Singles:
    """For each tap in these groups of 64, the model's loss with that tap added to the address and the best words.

    The words lie on the `grid`: an offset, a step and the largest word.
    """
    # The rows are sorted by their cell, the address that they have so far, so that each cell's are summed in one run.
    ends = np.zeros(LANES + 1, np.int64)
    cells = np.empty(len(rows), np.uint8)
    for j in range(len(rows)):
        cells[j] = address[rows[j]]
        ends[cells[j] + 1] += 1
    ends = np.cumsum(ends)
    cursor, by_cell, their_weights = ends.copy(), np.empty_like(rows), np.empty_like(weights)
    totals = np.zeros((LANES, 2), F32)
    for j in range(len(rows)):
        cell, a, b = cells[j], weights[j, A], weights[j, B]
        by_cell[cursor[cell]], their_weights[cursor[cell], A], their_weights[cursor[cell], B] = rows[j], a, b
        totals[cell, A], totals[cell, B], cursor[cell] = totals[cell, A] + a, totals[cell, B] + b, cursor[cell] + 1
    # Each half of a cell is drawn toward the whole cell's value, as if by three more rows.
    pull = F32(3 * totals[:, B].sum() / (len(rows) + 1) + 1e-30)
    losses, sums = np.zeros((len(groups), LANES), F32), np.empty((2, LANES), F32)
    offset, step, top = grid[0], grid[1], grid[2]
    for k in range(len(groups)):
        loss = losses[k]
        for cell in range(LANES):
            start, stop = ends[cell], ends[cell + 1]
            if start == stop:
                continue
            sum_where(packed[groups[k]], by_cell[start:stop], their_weights[start:stop], sums)
            a, b = totals[cell, A], totals[cell, B]
            mean = -a / (F32(2) * (b + pull))
            lean = F32(-2) * pull * mean
            for lane in range(LANES):
                ones = _least_on_grid(sums[A, lane] + lean, sums[B, lane] + pull, offset, step, top)
                zeros = _least_on_grid(
                    a - sums[A, lane] + lean, max(b - sums[B, lane], F32(0)) + pull, offset, step, top
                )
                loss[lane] += ones + zeros - lean * mean
    return losses


@compiled
def best_taps(losses: Singles, groups: Ints, pool: Ints, surcharges: Singles, excluded: Ints, count: int) -> list[int]:
    """The places in the pool of the taps with the least loss and surcharge, best first."""
    scores, places = [np.inf] * (count + 1), [-1] * (count + 1)
    for k in range(len(groups)):
        for place in range(groups[k] * LANES, min((groups[k] + 1) * LANES, len(pool))):
            score = losses[k, place % LANES] + surcharges[place]
            if score < scores[count - 1]:
                for j in range(len(excluded)):
                    if excluded[j, SOURCE] == pool[place, SOURCE] and excluded[j, BIT] == pool[place, BIT]:
                        score = np.inf
                at = count
                while at and score < scores[at - 1]:
                    scores[at], places[at], at = scores[at - 1], places[at - 1], at - 1
                scores[at], places[at] = score, place
    return [place for place in places[:count] if place >= 0]


@compiled
def surcharges(records: Records, pool: Ints, barred: NDArray[np.bool_], used: Ints, price: float) -> Singles:
    """The loss that each tap must save for the logic that it would add: infinite where it may not be read."""
    out = np.zeros(len(pool), F32)
    for place in range(len(pool)):
        source, bit = pool[place]
        is_input = records[source].kind == INPUT
        if bit >= records[source].width or (not is_input and (barred[source] or not used[source])):
            out[place] = np.inf
        elif not is_input and not used[source] >> bit & 1:
            out[place] = price
    return out
