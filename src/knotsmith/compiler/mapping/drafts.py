"""The annealer's form of a network of LUTs: to it, from it, and the edits that change its size."""

from collections.abc import Sequence

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.luts import MAX_LUT_INPUTS, Lut, LutNetwork, addresses_of, any_of
from knotsmith.compiler.mapping.sweeps import Draft, Goal, Planes
from knotsmith.core.arrays import Ints
from knotsmith.core.lanes import LANES

_ADDRESSES = 1 << MAX_LUT_INPUTS  # A draft's truth tables all have this many bits, as one signed integer.
_COPY = 0xAAAA_AAAA_AAAA_AAAA - (1 << _ADDRESSES)  # the truth table that repeats the first source


def draft_of(network: LutNetwork, lut_inputs: int) -> Draft:
    """A LUT with too few sources gets the first input for the rest, and ignores it."""
    sources = np.zeros((network.inputs + len(network.luts), lut_inputs), np.int64)
    truths = np.zeros((len(sources), _ADDRESSES), np.int64)
    for signal, lut in enumerate(network.luts, network.inputs):
        sources[signal, : len(lut.sources)], truths[signal] = lut.sources, np.resize(lut.words(), _ADDRESSES)
    return Draft(sources, _planes(truths).view(np.int64).ravel(), np.array(network.outputs))


def goal_of(inputs: int, wanted: Sequence[Ints], deadlines: Ints) -> Goal:
    """`wanted` has the words that will do at each value of the inputs. A value with none cannot occur."""
    counts = np.array([len(words) for words in wanted])
    cases = np.flatnonzero(counts)
    choices = np.array([np.resize(wanted[case], counts.max()) for case in cases.tolist()])
    bits = np.pad(cases, (0, -len(cases) % LANES)) >> np.arange(inputs)[:, None] & 1
    return Goal(_planes(bits), choices, counts[cases], deadlines)


def _planes(bits: Ints) -> Planes:
    return np.packbits(bits.astype(np.uint8), axis=1, bitorder="little").view("<u8")


def _bits(planes: Planes, cases: int) -> Ints:
    return np.unpackbits(planes.view(np.uint8), axis=1, bitorder="little")[:, :cases].astype(np.int64)


def network_of(draft: Draft, goal: Goal) -> LutNetwork:
    """Each LUT loses the sources that it can do without, which only load the routing."""
    inputs, cases = len(goal.inputs), len(goal.counts)
    values = list(_bits(goal.inputs, cases))

    def is_settled(own: Ints, sources: Sequence[int]) -> bool:
        """Whether no address of these sources needs both a 1 and a 0."""
        addresses = addresses_of(sources, values, cases)
        ones, zeros = (np.bincount(addresses[own == bit], minlength=_ADDRESSES) for bit in (1, 0))
        return not (ones * zeros).any()

    luts = []
    for sources, truth in zip(draft.sources[inputs:].tolist(), draft.truths[inputs:], strict=True):
        own, needed = truth >> addresses_of(sources, values, cases) & 1, sorted(set(sources))
        for source in reversed(needed):
            if is_settled(own, others := [other for other in needed if other != source]):
                needed = others
        words = np.zeros(1 << len(needed), np.int64)
        words[addresses_of(needed, values, cases)] = own
        luts.append(Lut.of(needed, words))
        values.append(own)
    return LutNetwork(inputs, tuple(luts), tuple(draft.outputs.tolist())).pruned()


def depths_of(draft: Draft, inputs: int) -> Ints:
    """For each signal, the most LUTs on a path to it."""
    depths = [0] * inputs
    for sources in draft.sources[inputs:].tolist():
        depths.append(1 + max(depths[source] for source in sources))
    return np.array(depths)


def in_time(draft: Draft, goal: Goal) -> Draft:
    """A copy that meets the deadlines, but may be wrong: each source that is too deep gives way to one of its own."""
    sources, inputs = draft.sources.copy(), len(goal.inputs)
    limits, depths = np.full(len(sources), goal.deadlines.max()), [0] * inputs
    np.minimum.at(limits, draft.outputs, goal.deadlines)
    for lut in range(inputs, len(sources)):
        for pin in range(sources.shape[1]):
            while depths[sources[lut, pin]] >= limits[lut]:
                sources[lut, pin] = sources[sources[lut, pin], pin]
        depths.append(1 + max(depths[source] for source in sources[lut].tolist()))
    return Draft(sources, draft.truths.copy(), draft.outputs.copy())


def without(draft: Draft, spare: int, stand_in: int, inputs: int) -> Draft:
    """Whatever read the spare LUT reads the earlier signal `stand_in`, and every LUT that nothing reads then goes."""
    sources, outputs = (np.where(part == spare, stand_in, part) for part in (draft.sources, draft.outputs))
    kept = np.ones(len(sources), bool)
    while True:
        read = np.arange(len(sources)) < inputs
        read[sources[kept]] = read[outputs] = True
        if np.array_equal(read, kept):
            break
        kept = read
    numbers = np.cumsum(kept) - 1
    return Draft(numbers[sources[kept]], draft.truths[kept], numbers[outputs])


def with_helper(draft: Draft, goal: Goal, bit: int) -> Draft:
    """The same function with one more LUT, for the sweeps to put to use on this bit of the word.

    It goes after the bit's last LUT if the deadline allows, and otherwise beside or before it. There may be no room.
    """
    output, depths, outputs = int(draft.outputs[bit]), depths_of(draft, len(goal.inputs)), draft.outputs.copy()
    if depths[output] < goal.deadlines[bit]:
        outputs[bit] = len(draft.truths)
        sources = np.vstack([draft.sources, np.full(draft.sources.shape[1], output)])
        return Draft(sources, np.append(draft.truths, _COPY), outputs)
    if np.count_nonzero(outputs == output) > 1:  # The bit shares its last LUT with another, and gets its own.
        outputs[bit] = len(draft.truths)
        return Draft(
            np.vstack([draft.sources, draft.sources[output]]), np.append(draft.truths, draft.truths[output]), outputs
        )
    # The helper replaces the last LUT's earliest source. It reads that source if there is time, and else duplicates it.
    pin = int(np.argmin(depths[draft.sources[output]]))
    source = int(draft.sources[output, pin])
    if depths[source] + 2 <= depths[output]:
        helper, truth = np.full(draft.sources.shape[1], source), _COPY
    elif depths[source]:
        helper, truth = draft.sources[source], int(draft.truths[source])
    else:
        return draft
    numbers = np.arange(len(draft.truths)) + (np.arange(len(draft.truths)) >= output)
    sources = np.insert(numbers[draft.sources], output, helper, axis=0)
    sources[output + 1, pin] = output
    return Draft(sources, np.insert(draft.truths, output, truth), numbers[outputs])


def patched(draft: Draft, goal: Goal) -> Draft:
    """A right network: after each bit that is ever wrong comes a LUT that inverts it in just those cases."""
    network, size = network_of(draft, goal), draft.sources.shape[1]
    cases = graph.words_from_bits(_bits(goal.inputs, len(goal.counts)), signed=False)
    given = graph.words_from_bits(network.signals()[list(network.outputs)][:, cases], signed=False)
    misses = goal.choices ^ given[:, None]
    missed = misses[np.arange(len(cases)), np.bitwise_count(misses).argmin(axis=1)]  # from each case's nearest choice
    signals = {lut: signal for signal, lut in enumerate(network.luts, network.inputs)}
    luts, outputs = list(network.luts), list(network.outputs)

    def signal_of(lut: Lut) -> int:
        if lut not in signals:
            signals[lut] = network.inputs + len(luts)
            luts.append(lut)
        return signals[lut]

    def groups(items: Sequence[int]) -> list[tuple[int, ...]]:
        return [tuple(items[first : first + size]) for first in range(0, len(items), size)]

    for bit, output in enumerate(network.outputs):
        alarms = []  # signals that are 1 in some of the cases in which the bit is wrong, and between them in all
        for case in cases[missed >> bit & 1 > 0].tolist():
            matches = [signal_of(_equal_to(pins, case >> pins[0])) for pins in groups(range(network.inputs))]
            alarms.append(signal_of(_equal_to(tuple(matches), -1)))
        while len(alarms) >= size:
            alarms = [signal_of(Lut.of(group, any_of(len(group)))) for group in groups(alarms)]
        if alarms:
            outputs[bit] = signal_of(_inverted_by_any(output, alarms))
    return draft_of(LutNetwork(network.inputs, tuple(luts), tuple(outputs)), size)


def _equal_to(sources: tuple[int, ...], value: int) -> Lut:
    """1 where the sources are the low bits of this value."""
    return Lut(sources, 1 << value % (1 << len(sources)))


def _inverted_by_any(signal: int, alarms: Sequence[int]) -> Lut:
    addresses = np.arange(2 << len(alarms))
    return Lut.of((signal, *alarms), (addresses & 1) ^ (addresses > 1))
