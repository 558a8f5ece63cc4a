import numpy as np
import pytest

from knotsmith.compiler.mapping import drafts
from knotsmith.compiler.mapping.annealing import Wanted, anneal
from knotsmith.compiler.mapping.shannon import Expander
from knotsmith.compiler.mapping.sweeps import NOISE, WEIGHT, Mood, scratch_for, sweep

CURVE = np.rint(63 * np.log1p(np.arange(128) / 127) / np.log(2)).astype(int)


def words_of(network):
    """One address at a time, in Python's own integers."""
    words = []
    for address in range(1 << network.inputs):
        values = [address >> place & 1 for place in range(network.inputs)]
        for lut in network.luts:
            values.append(lut.truth >> sum(values[source] << k for k, source in enumerate(lut.sources)) & 1)
        words.append(sum(values[signal] << place for place, signal in enumerate(network.outputs)))
    return words


def first_draft(words, lut_inputs):
    inputs = len(words).bit_length() - 1
    expander = Expander(inputs, lut_inputs, np.ones(len(words), bool))
    bits = range(int(words.max()).bit_length())
    return expander.network([expander.signal(words >> bit & 1, range(inputs)) for bit in bits])


def exactly(words, levels):
    return Wanted(list(words[:, None]), np.full(int(words.max()).bit_length(), levels), spare_levels=0)


@pytest.mark.parametrize("lut_inputs", [4, 6])
@pytest.mark.parametrize("inputs", [1, 3, 5, 7, 9])
@pytest.mark.parametrize("work", [1, 1e4])
def test_random_words_are_right_however_short_the_run(work, inputs, lut_inputs):
    words = np.r_[7, np.random.default_rng(inputs).integers(0, 8, (1 << inputs) - 1)]
    start = first_draft(words, lut_inputs)
    found = anneal(start, exactly(words, 8), lut_inputs, work, seed=0)
    assert words_of(start) == words_of(found) == words.tolist()
    assert len(found.luts) <= len(start.luts)
    assert all(len(lut.sources) <= lut_inputs for lut in found.luts)


@pytest.mark.parametrize(("lut_inputs", "share"), [(4, 0.5), (6, 0.7)])
def test_a_smooth_table_with_a_choice_of_words_shrinks_a_lot(lut_inputs, share):
    choices = [np.unique(np.clip([word, word + 1], 0, 63)) for word in CURVE]
    choices[40:44] = [np.zeros(0, int)] * 4
    start, wanted = first_draft(CURVE, lut_inputs), Wanted(choices, np.full(6, 6), spare_levels=2)
    found = anneal(start, wanted, lut_inputs, 1e5, seed=0)
    assert all(word in allowed for word, allowed in zip(words_of(found), choices, strict=True) if len(allowed))
    assert len(found.luts) <= share * len(start.luts)
    assert found == anneal(start, wanted, lut_inputs, 1e5, seed=0)


def test_each_bit_meets_its_deadline():
    start, wanted = first_draft(CURVE, 4), exactly(CURVE, 0)._replace(deadlines=np.array([5, 4, 4, 3, 3, 2]))
    found = anneal(start, wanted, 4, 2e5, seed=0)
    assert words_of(found) == CURVE.tolist()
    late = [np.array(each.depths())[list(each.outputs)] > wanted.deadlines for each in (start, found)]
    assert late[0].any()
    assert not late[1].any()


def test_a_deadline_that_nothing_can_meet_still_gives_the_right_words():
    assert words_of(anneal(first_draft(CURVE, 4), exactly(CURVE, 1), 4, 1e4, seed=0)) == CURVE.tolist()


def test_a_sweep_reads_nothing_past_the_end_of_its_noise():
    def swept(beyond):
        draft, goal = drafts.draft_of(first_draft(CURVE, 4), 4), drafts.goal_of(7, list(CURVE[:, None]), np.full(6, 9))
        memory = np.r_[np.zeros(NOISE), beyond * np.arange(NOISE)].astype(np.int32)
        mood = Mood(np.full((6, 128), WEIGHT, np.int32), memory[:NOISE], np.ones(1, np.uint64))
        sweep(draft, goal, mood, scratch_for(draft, goal), -1, 20)
        return draft.sources.tolist(), draft.truths.tolist()

    assert swept(0) == swept(100)


@pytest.mark.parametrize("lut_inputs", [4, 6])
@pytest.mark.parametrize("errors", [0, 1, 5, 90])
def test_patching_mends_any_number_of_wrong_words(errors, lut_inputs):
    random, wrong = np.random.default_rng(errors), CURVE.copy()
    wrong[random.choice(127, errors, replace=False)] ^= random.integers(1, 64, errors)
    goal = drafts.goal_of(7, list(CURVE[:, None]), np.full(6, 9))
    mended = drafts.patched(drafts.draft_of(first_draft(wrong, lut_inputs), lut_inputs), goal)
    assert words_of(drafts.network_of(mended, goal)) == CURVE.tolist()
