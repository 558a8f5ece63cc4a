"""Shrinking a network of LUTs: take one out, let the others make up for it, and put one back where they cannot.

Early on, many wrong bits are tolerated, so the network falls well below its final size and keeps only what serves many
words. The tolerance then falls to nothing, and LUTs return where the errors are.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from knotsmith.circuit.luts import LutNetwork
from knotsmith.compiler.mapping import drafts
from knotsmith.compiler.mapping.sweeps import NOISE, WEIGHT, Draft, Goal, Mood, scratch_for, sweep
from knotsmith.core.arrays import Ints

_HOT, _COLD = 0.25, 0.1  # temperatures, in wrong bits
_LENIENT = 0.8  # the share of a run in which wrong bits are tolerated
_PATCHED = 0.88  # the share after which a network that has never been right is made so
_EASING = 1.5  # the tolerance falls as this power of the time left, since the last errors take longest to mend
_TOLERANCE = 2.5  # wrong bits for each LUT at first, with 64 cases
_MENDED = 20  # one more LUT is put back for each this many wrong bits past the tolerance, with 64 cases
_PATIENCE = 1 / 60  # the share of a run after which sweeps give up on the errors, and LUTs are put back
_EDIT_WORK = 60  # of each edit that is made in Python
_MOST_SWEEPS = 200  # for each LUT of the first draft; more find no more


class Wanted(NamedTuple):
    choices: Sequence[Ints]  # for each value of the inputs, the words that will do; none if it cannot occur
    deadlines: Ints  # for each bit of the word, the most LUTs on a path to it
    spare_levels: int  # of those, kept back until late, since an error is easiest to mend at the end of its path
    is_strict: bool = False  # whether to remove a LUT only from a right network, which is sure to keep the deadlines


def anneal(start: LutNetwork, wanted: Wanted, lut_inputs: int, work: float, seed: int) -> LutNetwork:
    """The smallest right network found, from `start`, which is right. Mending the last errors may miss a deadline.

    `work` is a count of steps that each take about a microsecond.
    """
    if not start.luts:
        return start
    goal = drafts.goal_of(start.inputs, wanted.choices, wanted.deadlines)
    work = min(work, _MOST_SWEEPS * len(start.luts) * _sweep_work(len(start.luts) / 2, goal, lut_inputs))
    found = drafts.network_of(_annealed(drafts.draft_of(start, lut_inputs), goal, wanted, work, seed), goal)

    def lateness(network: LutNetwork) -> int:
        return max(int((np.array(network.depths())[list(network.outputs)] - wanted.deadlines).max()), 0)

    return start if len(start.luts) <= len(found.luts) and lateness(start) <= lateness(found) else found


def _sweep_work(luts: float, goal: Goal, lut_inputs: int) -> float:
    """A fit to measured times. Each LUT is tried on every plane of 64 cases, against all the LUTs before it."""
    return 10 + luts * (1 + goal.inputs.shape[1] * (1 + luts / 300)) * (0.4 if lut_inputs == 4 else 1)


def _annealed(start: Draft, goal: Goal, wanted: Wanted, work: float, seed: int) -> Draft:
    spare_levels = wanted.spare_levels
    random, inputs, deadlines = np.random.default_rng(seed), len(goal.inputs), goal.deadlines
    draft, best = drafts.in_time(start, goal._replace(deadlines=np.maximum(deadlines - spare_levels, 1))), None
    scratch, gumbel = scratch_for(start, goal), random.gumbel(size=2 * NOISE) * WEIGHT
    weights = np.full((len(start.outputs), scratch.gains.size), WEIGHT, np.int32)
    state, progress = random.integers(1, 1 << 62, 1, np.uint64), 0.0
    # Among many cases, most have the same word as some others, and they go wrong together.
    cases_per_error = math.sqrt(max(len(goal.counts), 32) / 64)
    while progress < 1 or not best:
        if progress > _PATCHED and not best:
            best = drafts.patched(draft, goal)
            draft = Draft(*map(np.copy, best))
            deadlines = np.maximum(deadlines, drafts.depths_of(best, inputs)[best.outputs])
        lenience, count = 0 if wanted.is_strict else max(1 - progress / _LENIENT, 0), len(draft.truths) - inputs
        goal = goal._replace(deadlines=np.maximum(deadlines - math.ceil(spare_levels * lenience), 1))
        scratch = scratch if len(draft.truths) <= len(scratch.keys) else scratch_for(draft, goal)
        mood = Mood(weights, np.rint(gumbel * (_COLD + (_HOT - _COLD) * lenience)).astype(np.int32), state)
        tolerated = int(lenience**_EASING * _TOLERANCE * count * cases_per_error)
        stride = _sweep_work(count, goal, draft.sources.shape[1]) / work
        made, wrong, spare, stand_in = sweep(draft, goal, mood, scratch, tolerated, max(int(_PATIENCE / stride), 3))
        progress += (made + 0.5) * stride + _EDIT_WORK / work
        if not wrong and (not best or len(draft.truths) < len(best.truths)):
            best = Draft(*map(np.copy, draft))
        if spare >= 0:
            draft = drafts.without(draft, spare, stand_in, inputs)
        elif not wrong:  # and every LUT left is a bit of the word
            break
        else:
            blame = (weights - WEIGHT).sum(axis=1) * random.random(len(weights))
            helpers = 1 + int(max(wrong - tolerated, 0) / cases_per_error / _MENDED)
            for bit in np.argsort(-blame, kind="stable")[:helpers].tolist():
                draft = drafts.with_helper(draft, goal, bit)
    assert best
    return best
