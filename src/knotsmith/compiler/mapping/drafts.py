"""The annealer's form of a network of LUTs: to it, from it, and the edits that change its size."""

from collections.abc import Sequence

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.luts import Lut, LutNetwork
from knotsmith.compiler.mapping.sweeps import Draft, Goal, Planes
from knotsmith.core.arrays import Ints

_COPY = -0x5555_5555_5555_5556  # the truth table that repeats the first source


def draft_of(network: LutNetwork, lut_inputs: int) -> Draft:
    """A LUT with too few sources gets the first input for the rest, and ignores it."""
    rows = [(0,) * lut_inputs] * network.inputs + [
        (*lut.sources, *[0] * lut_inputs)[:lut_inputs] for lut in network.luts
    ]
    truths = [np.zeros(64, np.int64)] * network.inputs + [np.resize(lut.words(), 64) for lut in network.luts]
    return Draft(np.array(rows), _planes(np.array(truths)).view(np.int64).ravel(), np.array(network.outputs))


def goal_of(inputs: int, wanted: Sequence[Ints], deadlines: Ints) -> Goal:
    """`wanted` has the words that will do at each value of the inputs. A value with none cannot occur."""
    counts = np.array([len(words) for words in wanted])
    cases = np.flatnonzero(counts)
    choices = np.array([np.resize(wanted[case], counts.max()) for case in cases.tolist()])
    bits = np.pad(cases, (0, -len(cases) % 64)) >> np.arange(inputs)[:, None] & 1
    return Goal(_planes(bits), choices, counts[cases], deadlines)


def _planes(bits: Ints) -> Planes:
    return np.packbits(bits.astype(np.uint8), axis=1, bitorder="little").view("<u8")


def _bits(planes: Planes, cases: int) -> Ints:
    return np.unpackbits(planes.view(np.uint8), axis=1, bitorder="little")[:, :cases].astype(np.int64)


def network_of(draft: Draft, goal: Goal) -> LutNetwork:
    """Each LUT loses the sources that it can do without, which only load the routing."""
    inputs, cases = len(goal.inputs), len(goal.counts)
    values = list(_bits(goal.inputs, cases))

    def entries(sources: Sequence[int]) -> Ints:
        return sum((values[source] << place for place, source in enumerate(sources)), np.zeros(cases, np.int64))

    luts = []
    for sources, truth in zip(draft.sources[inputs:].tolist(), draft.truths[inputs:], strict=True):
        own, needed = truth >> entries(sources) & 1, sorted(set(sources))
        for source in reversed(needed):
            others = [other for other in needed if other != source]
            ones, zeros = (np.bincount(entries(others)[own == bit], minlength=64) for bit in (1, 0))
            needed = needed if (ones * zeros).any() else others
        luts.append(Lut(tuple(needed), sum(1 << entry for entry in set(entries(needed)[own == 1].tolist()))))
        values.append(own)
    return LutNetwork(inputs, tuple(luts), tuple(draft.outputs.tolist())).pruned()


def depths_of(draft: Draft, inputs: int) -> Ints:
    """For each signal, the most LUTs on a path to it."""
    depths = [0] * inputs
    for sources in draft.sources[inputs:].tolist():
        depths.append(1 + max(depths[source] for source in sources))
    return np.array(depths)


def in_time(draft: Draft, goal: Goal) -> Draft:
    """A copy in which every source that comes too late gives way to a source of its own."""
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
    """The same function with one more LUT, which serves this bit alone: after its last LUT if there is time."""
    output, depths, outputs = int(draft.outputs[bit]), depths_of(draft, len(goal.inputs)), draft.outputs.copy()
    if depths[output] < goal.deadlines[bit]:
        outputs[bit] = len(draft.truths)
        sources = np.vstack([draft.sources, np.full(draft.sources.shape[1], output)])
        return Draft(sources, np.append(draft.truths, _COPY), outputs)
    if np.count_nonzero(outputs == output) > 1:  # It shares that LUT with another bit, and gets a twin.
        outputs[bit] = len(draft.truths)
        return Draft(
            np.vstack([draft.sources, draft.sources[output]]), np.append(draft.truths, draft.truths[output]), outputs
        )
    # Otherwise it stands in for the earliest source of that LUT: as a copy if there is time, or else as its twin.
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
    missed = misses[np.arange(len(cases)), np.bitwise_count(misses).argmin(axis=1)]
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
        alarms = []
        for case in cases[missed >> bit & 1 > 0].tolist():
            parts = [
                signal_of(Lut(pins, 1 << (case >> pins[0] & (1 << len(pins)) - 1)))
                for pins in groups(range(network.inputs))
            ]
            alarms.append(signal_of(Lut(tuple(parts), 1 << (1 << len(parts)) - 1)))
        while len(alarms) >= size:
            alarms = [signal_of(Lut(group, (1 << (1 << len(group))) - 2)) for group in groups(alarms)]
        if alarms:
            truth = sum(((entry & 1) ^ (entry > 1)) << entry for entry in range(2 << len(alarms)))
            outputs[bit] = signal_of(Lut((output, *alarms), truth))
    return draft_of(LutNetwork(network.inputs, tuple(luts), tuple(outputs)), size)
