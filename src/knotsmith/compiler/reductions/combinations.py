"""Which reductions are tried together, and in what order."""

from collections.abc import Iterator, Sequence
from itertools import chain

from knotsmith.accuracy.corridor import Corridor
from knotsmith.compiler.reductions.centre import LEVEL, centres
from knotsmith.compiler.reductions.last_bit import free_last_bit
from knotsmith.compiler.reductions.ramp import Ramp, likely_ramps, subtract_ramp
from knotsmith.compiler.reductions.reduction import Reduction
from knotsmith.compiler.reductions.saturation import saturate
from knotsmith.compiler.reductions.shift import SHIFT, shift
from knotsmith.compiler.reductions.symmetry import fold, take_magnitude
from knotsmith.compiler.reductions.tails import cut_tails
from knotsmith.core.format import Format

_MAX_MAGNITUDE_BITS = 20  # it pays only for a plain table, and none is longer
_MAX_RETRIED_BITS = 22  # past this, one more set of corridors takes too much memory


def reductions_of(corridor: Corridor, output: Format, *, always_fold: bool = False) -> Iterator[Reduction]:
    """The corridor under each combination of reductions that might pay.

    With `always_fold`, what is sure to gain from a fold is not also offered unfolded.
    """
    whole = Reduction(corridor)
    folds: list[tuple[str, ...]] = []  # the steps of each one found so far

    def variants(outer: Reduction | None, *, only_folded: bool = False, may_shift: bool = True) -> Iterator[Reduction]:
        if not outer:
            return
        choices: list[Sequence[Ramp | None]] = [likely_ramps(outer.corridor, output), [None]]
        for ramps in filter(None, choices):
            folded = next(filter(None, (_folded(outer, ramp) for ramp in reversed(ramps))), None)
            if folded and (may_shift or SHIFT not in folded.steps):
                folds.append(folded.steps)
                yield from _after_fold(folded)
            # A fold gains for sure if it needs no shift, or if the ramp needs one anyway.
            gains = folded and (SHIFT not in folded.steps or ramps[0])
            if not only_folded and not (always_fold and gains):
                for rest in (_less_ramp(outer, ramp) if ramp else outer for ramp in ramps):
                    yield from chain(cut_tails(rest), [rest])

    yield from variants(saturate(whole, output))
    yield from variants(whole)
    if corridor.bits <= _MAX_RETRIED_BITS:
        yield from variants(free_last_bit(whole), only_folded=True)
    if all(SHIFT in steps for steps in folds) and corridor.bits <= _MAX_RETRIED_BITS:
        # A few clipped codes at one end can hide a symmetry that is worth far more than the clip costs.
        yield from variants(saturate(whole, output, at_range=True), only_folded=True, may_shift=not folds)


def _less_ramp(outer: Reduction, ramp: Ramp) -> Reduction:
    return subtract_ramp(shift(outer, ramp.knee), ramp)


def _folded(outer: Reduction, ramp: Ramp | None) -> Reduction | None:
    """About the first centre that works, with the ramp's knee moved there."""
    for centre in centres(outer.corridor, ramp.slopes if ramp else LEVEL):
        if folded := fold(_less_ramp(outer, Ramp(centre, ramp.slopes)) if ramp else shift(outer, centre), centre):
            return folded
    return None


def _after_fold(folded: Reduction) -> Iterator[Reduction]:
    """With and without an exact magnitude, and with and without the tails."""
    bits, is_shifted = folded.corridor.bits, SHIFT in folded.steps
    has_magnitude = folded.corridor.folded and bits < _MAX_MAGNITUDE_BITS
    for half in (folded, take_magnitude(folded)) if has_magnitude else (folded,):
        windows = list(cut_tails(half))
        yield from windows
        # After a shift, the longer side has already doubled the corridor. It is not worth doubling a second time.
        if not (is_shifted and windows and (half is not folded or windows[0].corridor.bits < bits - 1)):
            yield half
