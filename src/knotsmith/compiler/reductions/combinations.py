"""Which reductions are tried together, and in what order."""

from collections.abc import Iterator

from knotsmith.accuracy.corridor import Corridor
from knotsmith.compiler.reductions.last_bit import free_last_bit
from knotsmith.compiler.reductions.ramp import subtract_ramp
from knotsmith.compiler.reductions.reduction import Reduction
from knotsmith.compiler.reductions.saturation import saturate
from knotsmith.compiler.reductions.symmetry import fold, take_magnitude
from knotsmith.compiler.reductions.tails import cut_tails
from knotsmith.core.format import Format

_MAX_MAGNITUDE_BITS = 20
_MAX_RETRIED_BITS = 22  # past this, one more set of corridors takes too much memory


def reductions_of(corridor: Corridor, output: Format, *, always_fold: bool = False) -> Iterator[Reduction]:
    """The corridor under each combination of reductions that might pay."""
    whole, has_fold = Reduction(corridor), False

    def variants(outer: Reduction | None, *, only_folded: bool = False) -> Iterator[Reduction]:
        nonlocal has_fold
        for rest in filter(None, (subtract_ramp(outer, output), outer) if outer else ()):
            folded = fold(rest)
            has_fold |= bool(folded)
            exact = take_magnitude(folded) if folded and folded.corridor.bits < _MAX_MAGNITUDE_BITS else None
            for half in filter(None, (folded, exact, None if only_folded or (folded and always_fold) else rest)):
                yield from filter(None, (cut_tails(half), half))

    yield from variants(saturate(whole, output))
    yield from variants(whole)
    if corridor.bits <= _MAX_RETRIED_BITS:
        yield from variants(free_last_bit(whole), only_folded=True)
    if not has_fold and corridor.bits <= _MAX_RETRIED_BITS:
        # A few clipped codes at one end can hide a symmetry that is worth far more than the clip costs.
        yield from variants(saturate(whole, output, at_range=True), only_folded=True)
