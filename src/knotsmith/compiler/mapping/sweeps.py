"""The compiled inner loop of the annealer: sweeps that give each LUT in turn the best source and truth table, noisily.

A case is one value of the network's inputs. Signals are held as planes, each of which is a batch of 64 cases. One move
of one LUT has four steps:

| step | what it does |
|---|---|
| `_weigh` | inverts the LUT, to learn for each case how much better it is that it gives 1 than 0: the gain |
| `_tally` | sums the gains at each address of the LUT, and again where each earlier signal is 1 |
| `_rewire` | from those sums, prices every signal in place of every source at once, and takes the best |
| `_settle` | with the new truth table, brings the signals after the LUT up to date |

The network may be wrong while it moves. Each bit of each word has a weight, which grows while that bit is wrong and
fades while it is right, so that no error can hide for long behind a few others that would take its place.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled, inlined
from knotsmith.core.lanes import LANES, aligned_zeros, lowest_lane, sum_cases
from knotsmith.core.planes import choose, of_four

Planes = NDArray[np.uint64]
Weights = NDArray[np.int32]

WEIGHT = 16  # of a bit that has long been right
NOISE = 4096  # places at which a run of noise may start
_GROWTH, _HEAVIEST = 2, 200  # of a wrong bit's weight: in each sweep, and in all
_FADING = 3  # in about every other sweep, a weight loses 2**-3 of what it has over `WEIGHT`
_REWIRINGS = 2  # of a LUT in one move, at most
_DECISIVE = 1 << 20  # a change of score that outweighs the gains and the noise
_PIN_BITS, _SIGNAL_BITS = 3, 21  # packed under a score, so that the greatest number names the best rewiring too


class Draft(NamedTuple):
    """A network whose LUTs all have the same number of sources. Its first signals are the inputs, whose rows are 0."""

    sources: Ints  # (signals, inputs of a LUT); each is an earlier signal
    truths: Ints  # for each signal: bit k is its value at address k
    outputs: Ints  # the signal of each bit of the word


class Goal(NamedTuple):
    """What the network must do in each case that can occur."""

    inputs: Planes  # (inputs, batches)
    choices: Ints  # (cases, most choices): words, any one of which will do
    counts: Ints  # of each case's choices
    deadlines: Ints  # for each bit of the word, the most LUTs on a path to it


class Mood(NamedTuple):
    """What one sweep leaves to the next."""

    weights: Weights  # (bits, cases)
    noise: Weights  # Gumbel noise, already scaled by the temperature; adding it and taking the best is Gibbs sampling
    seed: Planes  # one number: the state of `_random`


class Scratch(NamedTuple):
    """Working memory, made once, since the inlined functions cannot allocate."""

    values: Planes  # (signals, batches)
    flipped: Planes  # the same, were one LUT inverted
    wanted: Planes  # (bits, batches): the word that `_aim` picked for each case
    cared: Planes  # where a bit's other value would not do as well
    by_case: Planes  # (blocks of 64 signals, cases): the values again, a bit for each signal
    gains: Weights  # for each case, how much better it is that the LUT in hand gives 1 than 0
    matters: Planes  # the cases in which that LUT reaches a bit that is cared for
    cells: Planes  # those of them at each of its addresses
    sums: Weights  # (addresses of that LUT, signals): the gains at each address where each signal is 1
    totals: Weights  # and over all the cases at each address
    scores: Weights  # of each signal, as a new source or as a stand-in
    depths: Weights  # for each signal, the most LUTs on a path to it
    limits: Ints  # and the most that the deadlines allow
    is_downstream: Weights  # for each signal, 1 if it is the LUT in hand or depends on it
    downstream: Ints  # the numbers of those signals, in order
    keys: Floats  # by which `_reorder` sorts the signals


def scratch_for(draft: Draft, goal: Goal) -> Scratch:
    """It serves any draft with no more signals, in blocks of 64."""
    blocks, addresses = -(-len(draft.sources) // LANES), 1 << draft.sources.shape[1]
    signals, batches, bits = blocks * LANES, goal.inputs.shape[1], len(draft.outputs)
    scores, depths, is_downstream = aligned_zeros((3, signals), np.int32)
    return Scratch(
        values=np.zeros((signals, batches), np.uint64),
        flipped=np.zeros((signals, batches), np.uint64),
        wanted=np.zeros((bits, batches), np.uint64),
        cared=np.zeros((bits, batches), np.uint64),
        by_case=aligned_zeros((blocks, batches * LANES), np.uint64),
        gains=aligned_zeros((batches * LANES,), np.int32),
        matters=np.zeros(batches, np.uint64),
        cells=np.zeros((addresses, batches), np.uint64),
        sums=aligned_zeros((addresses, signals), np.int32),
        totals=np.zeros(addresses, np.int32),
        scores=scores,
        depths=depths,
        limits=np.zeros(signals, np.int64),
        is_downstream=is_downstream,
        downstream=np.zeros(signals, np.int64),
        keys=np.zeros(signals),
    )


def sweep(
    draft: Draft, goal: Goal, mood: Mood, scratch: Scratch, tolerated: int, most: int
) -> tuple[int, int, int, int]:
    """Sweep until at most `tolerated` bits are wrong, or `most` times.

    Returns the sweeps made and the wrong bits; then the LUT that would be missed least, and an earlier signal to take
    its place, or -1 for both if more bits are wrong than that.
    """
    # A run of noise has a number for each signal or choice, or two for each address. Compiled code checks no index.
    needed = NOISE + max(len(scratch.keys), goal.choices.shape[1], 2 * len(scratch.totals))
    if len(mood.noise) < needed:
        mood = mood._replace(noise=np.resize(mood.noise, needed))
    return _sweep(draft, goal, mood, scratch, tolerated, most)


@compiled
def _sweep(
    draft: Draft, goal: Goal, mood: Mood, scratch: Scratch, tolerated: int, most: int
) -> tuple[int, int, int, int]:
    inputs, made = len(goal.inputs), 0
    while True:
        _reorder(draft, goal, mood, scratch)
        for signal in range(len(draft.truths)):
            if signal < inputs:
                for batch in range(goal.inputs.shape[1]):
                    scratch.values[signal, batch] = scratch.flipped[signal, batch] = goal.inputs[signal, batch]
                _publish(signal, scratch)
            else:
                _compute(draft, signal, scratch.values)
                _compute(draft, signal, scratch.flipped)
        wrong = _aim(draft, goal, mood, scratch)
        if wrong <= tolerated:
            spare, stand_in = _most_dispensable(draft, inputs, mood, scratch)
            return made, wrong, spare, stand_in
        if made == most:
            return made, wrong, -1, -1
        made += 1
        for lut in range(inputs, len(draft.truths)):
            _move(draft, lut, mood, scratch)


@compiled
@inlined
def _random(mood: Mood) -> int:
    """Xorshift; 62 bits."""
    state = mood.seed[0]
    state ^= state << np.uint64(13)
    state ^= state >> np.uint64(7)
    state ^= state << np.uint64(17)
    mood.seed[0] = state
    return int(np.int64(state >> np.uint64(2)))


@compiled
@inlined
def _bit(plane: np.uint64, lane: int) -> int:
    return int(np.int64(plane) >> lane & 1)


@compiled
@inlined
def _compute(draft: Draft, lut: int, planes: Planes) -> None:
    """A LUT's row of the planes, from its four or six sources' rows."""
    sources, truth = draft.sources, draft.truths[lut]
    a, b, c, d = sources[lut, 0], sources[lut, 1], sources[lut, 2], sources[lut, 3]
    if sources.shape[1] == 4:
        for batch in range(planes.shape[1]):
            planes[lut, batch] = of_four(truth, planes[a, batch], planes[b, batch], planes[c, batch], planes[d, batch])
        return
    for batch in range(planes.shape[1]):
        p, q, r, s = planes[a, batch], planes[b, batch], planes[c, batch], planes[d, batch]
        fifth = planes[sources[lut, 4], batch]
        low = choose(fifth, of_four(truth >> 16, p, q, r, s), of_four(truth, p, q, r, s))
        high = choose(fifth, of_four(truth >> 48, p, q, r, s), of_four(truth >> 32, p, q, r, s))
        planes[lut, batch] = choose(planes[sources[lut, 5], batch], high, low)


@compiled
@inlined
def _publish(signal: int, scratch: Scratch) -> None:
    """Copy a signal's values into `by_case`, where the LUTs after it look for new sources."""
    block, lane = signal // LANES, np.uint64(signal % LANES)
    for batch in range(scratch.values.shape[1]):
        plane = scratch.values[signal, batch]
        for case in range(LANES):
            others = scratch.by_case[block, batch * LANES + case] & ~(np.uint64(1) << lane)
            scratch.by_case[block, batch * LANES + case] = others | np.uint64(_bit(plane, case)) << lane


@compiled
def _reorder(draft: Draft, goal: Goal, mood: Mood, scratch: Scratch) -> None:
    """Number the LUTs afresh, in a random order that keeps each after its sources, since it may read any before it."""
    inputs, (count, size), keys, limits = len(goal.inputs), draft.sources.shape, scratch.keys, scratch.limits
    sources, truths, heights, places = draft.sources.copy(), draft.truths.copy(), np.zeros(count), np.arange(count)
    allowed = np.full(count, goal.deadlines.max())
    for bit in range(len(draft.outputs)):
        allowed[draft.outputs[bit]] = min(allowed[draft.outputs[bit]], goal.deadlines[bit])
    # Back from the outputs: the most LUTs on a path after each signal, and the depth that the deadlines allow it.
    for lut in range(count - 1, inputs - 1, -1):
        for source in sources[lut]:
            heights[source] = max(heights[source], heights[lut] + 1)
            allowed[source] = min(allowed[source], allowed[lut] - 1)
    for lut in range(inputs, count):
        after = 0.0
        for source in sources[lut]:
            after = max(after, keys[source])
        # Between its sources' keys and 1, the least of one uniform draw for each LUT still to come on the longest path.
        uniform = _random(mood) % NOISE / (NOISE + 1) + 1 / (NOISE + 1)
        keys[lut] = 1 - (1 - after) * uniform ** (1 / (heights[lut] + 1))
    for lut in range(inputs, count):
        place = inputs
        for other in range(inputs, count):
            place += (keys[other] < keys[lut]) | (keys[other] == keys[lut]) & (other < lut)
        places[lut], draft.truths[place], limits[place] = place, truths[lut], allowed[lut]
        for pin in range(size):
            draft.sources[place, pin] = places[sources[lut, pin]]
    for bit in range(len(draft.outputs)):
        draft.outputs[bit] = places[draft.outputs[bit]]


@compiled
@inlined
def _aim(draft: Draft, goal: Goal, mood: Mood, scratch: Scratch) -> int:
    """For each case, aim at a choice near the word that is given. Update the weights, and count the wrong bits."""
    bits, weights, wrong = len(draft.outputs), mood.weights, 0
    if _random(mood) & 1:
        for bit in range(bits):
            for case in range(weights.shape[1]):
                weights[bit, case] -= (weights[bit, case] - WEIGHT + (1 << _FADING) - 1) >> _FADING
    for case in range(len(goal.counts)):
        batch, lane, given = case // LANES, case % LANES, 0
        for bit in range(bits):
            given |= _bit(scratch.values[draft.outputs[bit], batch], lane) << bit
        aimed, best, start = given, -_DECISIVE, _random(mood) % NOISE
        for index in range(goal.counts[case]):
            missed = goal.choices[case, index] ^ given
            score = mood.noise[start + index] + _DECISIVE * (missed == 0)
            while missed and score > best:
                score -= weights[lowest_lane(np.uint64(missed)), case]
                missed &= missed - 1
            if score > best:
                aimed, best = goal.choices[case, index], score
        free = _free_bits(goal, case, aimed, start)
        missed = aimed ^ given
        while missed:
            bit = lowest_lane(np.uint64(missed))
            weights[bit, case] = min(weights[bit, case] + _GROWTH, _HEAVIEST)
            missed &= missed - 1
            wrong += 1
        here = np.uint64(1) << np.uint64(lane)
        for bit in range(bits):
            scratch.wanted[bit, batch] = choose(here, np.uint64(-(aimed >> bit & 1)), scratch.wanted[bit, batch])
            scratch.cared[bit, batch] = choose(here, np.uint64((free >> bit & 1) - 1), scratch.cared[bit, batch])
    return wrong


@compiled
@inlined
def _free_bits(goal: Goal, case: int, aimed: int, start: int) -> int:
    """A mask of bits of the aimed word that may change in any combination. `start` varies which such bits are found."""
    count, free, covered = goal.counts[case], 0, 1
    for index in range(count):
        apart = goal.choices[case, (start + index) % count] ^ aimed
        if apart and not apart & (apart - 1):  # It differs in one bit, which is free if that doubles the words covered.
            inside = 0
            for other in range(count):
                inside += (goal.choices[case, other] ^ aimed) & ~(free | apart) == 0
            if inside == 2 * covered:
                free, covered = free | apart, inside
    return free


@compiled
@inlined
def _weigh(draft: Draft, lut: int, mood: Mood, scratch: Scratch) -> int:
    """Fill `flipped`, `gains` and `matters` for one LUT. Returns how many signals it changes, itself included."""
    values, flipped, downstream, gains = scratch.values, scratch.flipped, scratch.downstream, scratch.gains
    batches, marks = values.shape[1], scratch.is_downstream
    for signal in range(len(draft.truths)):
        marks[signal] = signal == lut
    for batch in range(batches):
        flipped[lut, batch], scratch.matters[batch] = ~values[lut, batch], 0
    downstream[0], count = lut, 1
    for later in range(lut + 1, len(draft.truths)):
        mark = 0
        for pin in range(draft.sources.shape[1]):
            mark |= marks[draft.sources[later, pin]]
        marks[later], downstream[count] = mark, later
        count += mark
    for index in range(1, count):
        _compute(draft, downstream[index], flipped)
    for case in range(len(gains)):
        gains[case] = 0
    for bit in range(len(draft.outputs)):
        output = draft.outputs[bit]
        for batch in range(batches * marks[output]):
            reached = (flipped[output, batch] ^ values[output, batch]) & scratch.cared[bit, batch]
            # Where the bit is right with the LUT at 1, or wrong with it at 0.
            for_one = values[output, batch] ^ scratch.wanted[bit, batch] ^ values[lut, batch]
            scratch.matters[batch] |= reached
            up, down, first = reached & for_one, reached & ~for_one, batch * LANES
            for lane in range(LANES if reached else 0):
                gains[first + lane] += mood.weights[bit, first + lane] * np.int32(_bit(up, lane) - _bit(down, lane))
    return count


@compiled
@inlined
def _settle(draft: Draft, lut: int, count: int, scratch: Scratch) -> None:
    """After `_weigh`: bring the signals that a LUT changes up to date, in both `values` and `flipped`."""
    values, flipped = scratch.values, scratch.flipped
    _compute(draft, lut, flipped)
    for batch in range(values.shape[1]):
        changed = flipped[lut, batch] ^ values[lut, batch]
        for index in range(count):
            signal = scratch.downstream[index]
            values[signal, batch] = flipped[signal, batch] = choose(
                changed, flipped[signal, batch], values[signal, batch]
            )


@compiled
@inlined
def _tally(draft: Draft, lut: int, scratch: Scratch) -> None:
    """At each of a LUT's addresses, sum the gains where each earlier signal is 1, and in all."""
    sums, cells, per_row = scratch.sums, scratch.cells, scratch.sums.shape[1] // LANES
    for batch in range(cells.shape[1]):
        cells[0, batch] = scratch.matters[batch]
        for pin in range(draft.sources.shape[1]):
            plane = scratch.values[draft.sources[lut, pin], batch]
            for address in range(1 << pin):
                cells[address | 1 << pin, batch] = cells[address, batch] & plane
                cells[address, batch] &= ~plane
    # The LUT's own lane is all ones, and so gets the total.
    block, lane = lut // LANES, np.uint64(lut % LANES)
    for case in range(scratch.by_case.shape[1]):
        scratch.by_case[block, case] |= np.uint64(1) << lane
    for address in range(len(cells)):
        for block in range(lut // LANES + 1):
            sum_cases(sums, address * per_row + block, cells[address], scratch.by_case[block], scratch.gains)
        scratch.totals[address] = sums[address, lut]


@compiled
@inlined
def _rewire(draft: Draft, lut: int, mood: Mood, scratch: Scratch) -> bool:
    """After `_tally`: of all the ways to change one source, take the one whose best truth table gains most.

    Returns whether that is a new source. The best table is 1 at just those addresses whose gains add up to more than 0.
    """
    sums, totals, scores, best = scratch.sums, scratch.totals, scratch.scores, -1 << 62
    zero, limit = np.int32(0), scratch.limits[lut]
    span = (lut + LANES - 1) & -LANES  # the earlier signals, in whole blocks so that the loops are vectorised
    for pin in range(draft.sources.shape[1]):
        start = _random(mood) % NOISE
        for signal in range(span):
            scores[signal] = mood.noise[start + signal] - _DECISIVE * (scratch.depths[signal] >= limit)
        for address in range(len(totals)):
            other = address | 1 << pin
            if other != address:
                total = np.int32(totals[address] + totals[other])
                for signal in range(span):
                    where_one = np.int32(sums[address, signal] + sums[other, signal])
                    scores[signal] += max(where_one, zero) + max(np.int32(total - where_one), zero)
        for signal in range(span):
            score = scores[signal] - _DECISIVE * (signal >= lut)
            best = max(best, score << (_SIGNAL_BITS + _PIN_BITS) | signal << _PIN_BITS | pin)
    pin, signal = best & ((1 << _PIN_BITS) - 1), best >> _PIN_BITS & ((1 << _SIGNAL_BITS) - 1)
    is_new = draft.sources[lut, pin] != signal
    draft.sources[lut, pin] = signal
    return is_new


@compiled
@inlined
def _update_depth(draft: Draft, lut: int, scratch: Scratch) -> None:
    scratch.depths[lut] = 0
    for pin in range(draft.sources.shape[1]):
        scratch.depths[lut] = max(scratch.depths[lut], scratch.depths[draft.sources[lut, pin]] + 1)


@compiled
@inlined
def _move(draft: Draft, lut: int, mood: Mood, scratch: Scratch) -> None:
    count = _weigh(draft, lut, mood, scratch)
    for turn in range(_REWIRINGS + 1):
        _tally(draft, lut, scratch)
        if turn == _REWIRINGS or not _rewire(draft, lut, mood, scratch):
            break
    # Each entry of the truth table follows the sign of its noisy gain, and a coin settles a tie.
    truth, start, coins = 0, _random(mood) % NOISE, _random(mood) << 2 ^ _random(mood)
    for address in range(len(scratch.totals)):
        gain = scratch.totals[address] + mood.noise[start + 2 * address] - mood.noise[start + 2 * address + 1]
        truth |= (2 * gain + (coins >> address & 1) > 0) << address
    draft.truths[lut] = truth
    _update_depth(draft, lut, scratch)
    _settle(draft, lut, count, scratch)
    _publish(lut, scratch)


@compiled
@inlined
def _most_dispensable(draft: Draft, inputs: int, mood: Mood, scratch: Scratch) -> tuple[int, int]:
    """The LUT, and the earlier signal, for which putting the one in place of the other costs least."""
    least, spare, stand_in = 1 << 62, -1, -1
    for lut in range(inputs, len(draft.truths)):
        count, own_gain = _weigh(draft, lut, mood, scratch), 0
        _update_depth(draft, lut, scratch)
        _tally(draft, lut, scratch)
        start, is_output = _random(mood) % NOISE, False
        for output in draft.outputs:
            is_output |= output == lut
        for signal in range(lut):
            scratch.scores[signal] = mood.noise[start + signal]
        for address in range(len(scratch.totals)):
            own_gain += scratch.totals[address] * (draft.truths[lut] >> address & 1)
            for signal in range(lut):
                scratch.scores[signal] += scratch.sums[address, signal]
        for signal in range(lut):
            cost = own_gain - scratch.scores[signal]
            # Two bits of the word that came to share a LUT could never part again, so that must cost nothing.
            if (
                cost < least
                and scratch.depths[signal] <= scratch.limits[lut]
                and (not is_output or cost + mood.noise[start + signal] <= 0)
            ):
                least, spare, stand_in = cost, lut, signal
        _settle(draft, lut, count, scratch)
        _publish(lut, scratch)
    return spare, stand_in
