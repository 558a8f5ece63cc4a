"""The size of a table as a decision diagram shared by all its bits, and annealing that shrinks it.

Synthesis turns a table into a tree of multiplexers and merges equal branches, so this size predicts its logic.
"""

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled

# What a node costs by the address bits under it: the lowest levels share one look-up table.
_LEVEL_COSTS = np.array([0.0, 0.0, 0.15, 0.35, 1.0, 0.6] + [0.8] * 58)
_MULTIPLIERS = np.random.default_rng(0).integers(-(2**62), 2**62, (64, 2)) * 2 + 1


def columns(words: Ints, width: int) -> Ints:
    """(width, words): each bit as 1 or -1."""
    return (words >> np.arange(width)[:, None] & 1) * 2 - 1


def census(bit_columns: Ints) -> tuple[list[int], list[int]]:
    """By level, the count of distinct nodes, and of distinct subfunctions that are more than a wire or a constant."""
    hashes, trivial = bit_columns, np.ones(1, np.int64)
    nodes, functions = [0], [0]
    while hashes.shape[1] > 1:
        # The hash is linear, so a function and its inverse, which cost the same, differ only in sign.
        first, second = _MULTIPLIERS[len(nodes)]
        left, right = hashes[:, ::2], hashes[:, 1::2]
        hashes = np.where(left == right, left, left * first + right * second)
        trivial = np.append(trivial, np.abs(np.array([first]) - second))
        nodes.append(len(np.setdiff1d(np.abs(hashes[left != right]), trivial)))
        functions.append(len(np.setdiff1d(np.abs(hashes), trivial)))
    return nodes, functions


def anneal_choices(owners: Ints, options: Ints, groups: Ints, width: int, steps: int) -> Ints:
    """For each group, the index of the one of its `options` that gives the smallest diagram found.

    Address `a` holds the word of group `owners[a]`, and `groups`, ascending, gives each option's group.
    """
    firsts = np.searchsorted(groups, np.arange(groups[-1] + 2))
    return _run(owners, options, firsts, firsts[:-1].copy(), width, steps)


def anneal_labels(owners: Ints, width: int, steps: int) -> Ints:
    """A distinct `width`-bit label for each group, such that the table of labels has a small diagram."""
    return _run(owners, np.arange(1 << width), np.zeros(0, np.int64), np.arange(1 << width), width, steps)


def _run(owners: Ints, options: Ints, firsts: Ints, chosen: Ints, width: int, steps: int) -> Ints:
    members = np.argsort(owners, kind="stable")
    bounds = np.searchsorted(owners[members], np.arange(len(chosen) + 1))
    free = np.flatnonzero(np.diff(firsts) > 1) if len(firsts) else np.arange(len(chosen))
    draws = np.random.default_rng(0).random((steps if len(free) else 0, 3))
    return _anneal(members, bounds, free, options, firsts, chosen, width, draws, _MULTIPLIERS, _LEVEL_COSTS)


@compiled
def _anneal(
    members: Ints,
    bounds: Ints,
    free: Ints,
    options: Ints,
    firsts: Ints,
    chosen: Ints,
    width: int,
    draws: Floats,
    multipliers: Ints,
    costs: Floats,
) -> Ints:
    """A move gives one group another of its options or, with no `firsts`, swaps the options of two groups."""
    count = len(members)
    tree = np.full((width, 2 * count), -1, np.int64)  # a heap of hashes for each bit of the word
    uses = np.zeros(32 * count * width + 1, np.int32)  # by hash; a rare collision only blurs the estimate
    words = np.zeros(count, np.int64)

    def assign(group: int, option: int) -> float:
        chosen[group], rise = option, 0.0
        for member in range(bounds[group], bounds[group + 1]):
            rise += _store(tree, uses, words, members[member], options[option], multipliers, costs)
        return rise

    for group in range(len(chosen)):
        assign(group, chosen[group])
    best, above_best = chosen.copy(), 0.0
    for step in range(len(draws)):
        group = other = free[int(draws[step, 0] * len(free))]
        if len(firsts):
            new = firsts[group] + int(draws[step, 1] * (firsts[group + 1] - firsts[group]))
        else:
            other = int(draws[step, 1] * len(chosen))
            new = chosen[other]
        old = chosen[group]
        rise = assign(group, new) + (assign(other, old) if other != group else 0.0)
        if rise > 0 and draws[step, 2] > np.exp(-rise / (0.45 - 0.4 * step / len(draws))):
            assign(other, new if other != group else old)
            assign(group, old)
            continue
        above_best += rise
        if above_best < -1e-6:
            best, above_best = chosen.copy(), 0.0
    return best


@compiled
def _store(
    tree: Ints, uses: np.ndarray, words: Ints, address: int, word: int, multipliers: Ints, costs: Floats
) -> float:
    """Change one word, and return how much the diagram's cost rose."""
    rise = 0.0
    for bit in range(len(tree)):
        if (words[address] ^ word) >> bit & 1:
            node, value, level = len(words) + address, (word >> bit & 1) * 2 - 1, 0
            while node > 1:
                old, sibling, level = tree[bit, node], tree[bit, node ^ 1], level + 1
                tree[bit, node] = value
                if old != sibling:
                    slot = (abs(tree[bit, node >> 1]) >> 8) % len(uses)
                    uses[slot] -= 1
                    rise -= costs[level] if uses[slot] == 0 else 0.0
                if value != sibling:
                    value = value * multipliers[level, node & 1] + sibling * multipliers[level, 1 - (node & 1)]
                    slot = (abs(value) >> 8) % len(uses)
                    uses[slot] += 1
                    rise += costs[level] if uses[slot] == 1 else 0.0
                node >>= 1
            tree[bit, 1] = value
    words[address] = word
    return rise
