"""The search for a `RamLayout` that suits every curve, with few bits of memory and little logic.

A walk over sizings fits each curve hundreds of times, so it starts on the hardest few. What suits a few curves is
usually too tight for one in a hundred, and that one would split a segment for all. So the walk goes on over a sample
of the curves, and then over all of them, each time for a fixed number of passes: the time is linear in the curves.
"""

import math
import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.banks.common_space import MAX_WORDS, CommonFit, CommonSpace, Prices
from knotsmith.banks.layout import RamLayout, unclipped
from knotsmith.banks.members import Corridors
from knotsmith.compiler import polynomial
from knotsmith.compiler.polynomial.segmenter import Memory
from knotsmith.compiler.polynomial.space import Sizing
from knotsmith.compiler.search import EFFORTS, Job, candidates
from knotsmith.compiler.walk import Walk
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import MAX_BITS

_FEW = 6  # curves
_SAMPLED_CODES = 1 << 20  # over all the curves of the sample
_LAST_PASSES = 6  # over all the curves
# The logic may be this many times a typical curve's own circuit, by estimate. Without a limit, thousands of curves
# would make any multiplier worth one bit less in each word.
_LOGIC_LIMIT = 1.5


class Planned(NamedTuple):
    layout: RamLayout
    words: Ints  # (curves, segments)


def plan(corridors: Corridors, job: Job, headroom: int | None, advance: Callable[[], None]) -> Planned:
    """Words for `corridors.distinct`. `headroom` is for a bank that must take other curves later."""
    clips, distinct = corridors.saturates or headroom is not None, corridors.distinct
    sample = _spread(len(distinct), max(_SAMPLED_CODES >> job.input.bits, _FEW))

    @lru_cache(maxsize=max(len(sample), 64))  # Each pass goes round the sample, so a smaller cache would never hit.
    def curves(row: int) -> tuple[Corridor, Memory]:
        corridor = corridors[distinct[row]]
        return unclipped(corridor, job.output) if clips else corridor, Memory.empty(corridor.bits)

    own = [_own_cost(corridors[distinct[row]], job, advance) for row in _spread(len(distinct), 3)]
    # A loadable bank is for curves that may be rougher than most of these, and its spare precision is added later.
    limit = _LOGIC_LIMIT * (statistics.median_low(own) if headroom is None else 0.8 * max(own))
    prices = Prices(job.device, job.input.bits, len(distinct), limit, clips * job.output.bits)
    spaces = [
        CommonSpace(
            *(curves(0)[0], job.device, 0, degree, not job.device.has_multiplier, False),
            prices=prices,
            curves=curves,
            rows=sample.copy(),
            needed=np.zeros(1, np.int64),
            advance=advance,
        )
        for degree, name in polynomial.NAMES.items()
        if name in job.architectures
    ]
    space = _searched(spaces, len(distinct), job)
    if space is None or (common := space.winner) is None:
        raise InfeasibleError(
            f"Found no segments that serve all these curves from {job.input} to {job.output}, within {MAX_WORDS:,} "
            f"words of {MAX_BITS} bits. Loosen the accuracy, use fewer bits, or split the curves among several banks."
        )
    common = common if headroom is None else _with_headroom(space, common, job, headroom)
    point, starts = common.point, tuple(common.starts.tolist())
    layout = RamLayout(space.datapath(point), starts, point.least, point.greatest, common.widths, clips)
    return Planned(layout, layout.packed(np.stack([common.coefficients[row] for row in range(len(distinct))])))


def _searched(spaces: list[CommonSpace], count: int, job: Job) -> CommonSpace | None:
    """Each space starts with the sample as its rows. Returns the best, with all the curves as its rows."""
    (_, short), *_, (_, long) = job.effort.rounds
    surveyed = []
    for space in spaces:
        # Ample precision shows which cuts the degree itself needs, and brings the hardest curves to the front.
        if common := space.fit_all(space.generous, 1 << job.input.bits):
            surveyed.append(replace(space, needed=common.starts))
    finalists = []
    for space in surveyed:
        few = _walked(replace(space, rows=space.rows[:_FEW]), (), long // (3 + max(job.input.bits - 12, 0)))
        if few.winner:
            finalists.append((few.best, space, few.winner.point))
    finalists.sort(key=lambda finalist: finalist[0])
    sampled = [_walked(replace(space, is_strict=True), [_finer(point)], short) for _, space, point in finalists[:2]]
    for space in sorted(sampled, key=lambda space: space.best):
        if space.winner and len(space.rows) < count:
            rows = list(dict.fromkeys([*space.rows, *range(count)]))
            space = _walked(replace(space, rows=rows, best=math.inf, winner=None), [space.winner.point], _LAST_PASSES)
        if space.winner:
            return space
    return None


def _walked(space: CommonSpace, starts: Iterable[Sizing], passes: int) -> CommonSpace:
    """Walk until that many fits of every curve have been spent, or nothing is left to try."""
    space.room = 1 << space.corridor.bits
    walk = Walk(chain(starts, space.starts()), space.attempt, space.spent)
    fits = -1
    while fits < space.fits and space.spent() < passes:
        fits = space.fits
        walk.advance(1)
    return space


def _finer(point: Sizing) -> Sizing:
    """One more bit everywhere. A walk comes down from too much precision more surely than up from too little."""
    products = tuple(
        product._replace(
            digits=product.digits + 1, guard=product.guard + 1, coarse=0, resolution=product.resolution + 1
        )
        for product in point.products
    )
    return point._replace(resolution=point.resolution + 1, products=products)


def _spread(count: int, most: int) -> list[int]:
    return np.unique(np.linspace(0, count - 1, most).astype(int)).tolist()


def _own_cost(corridor: Corridor, job: Job, advance: Callable[[], None]) -> float:
    quick = Job(job.input, job.output, ["rom", *polynomial.NAMES.values()], job.device, EFFORTS["quick"])
    return max(min((candidate.cost for candidate in candidates(corridor, quick, advance)), default=math.inf), 1)


def _with_headroom(space: CommonSpace, common: CommonFit, job: Job, headroom: int) -> CommonFit:
    """Make ready for curves that bend anywhere, and that are up to `2**headroom` times as steep and as tight."""
    point, old = common.point, space.prices.sizes(common.starts)
    # No segment stays longer than those of the most curved quarter of the inputs, or than a sixteenth of them all.
    usual = min(int(np.quantile(old, 0.25, weights=1 << old, method="inverted_cdf")), job.input.bits - 4)
    sizes = np.maximum(np.minimum(old, usual) - headroom, 0)
    cuts = np.concatenate(
        [np.arange(s, s + (1 << a), 1 << b) for s, a, b in zip(common.starts, old, sizes, strict=True)]
    )
    greatest = int(sizes.max())
    point = _finer(point)._replace(least=min(max(point.least - headroom, 0), greatest), greatest=greatest)
    products = (p._replace(digits=min(p.digits, max(greatest, 1)), rounded=0) for p in point.products)
    point = point._replace(products=tuple(products))
    if finer := replace(space, needed=cuts, is_strict=False, best=math.inf).fit_all(point, 1 << job.input.bits):
        widths = [width + k * headroom for k, width in enumerate(finer.widths)]
        # c0 is a value within its segment, which can lie well outside the output's range where that saturates.
        widths[0] = max(widths[0], job.output.bits + 2 - job.output.signed + point.resolution)
        if space.prices.score(space.datapath(point), point, finer.starts, widths) < math.inf:
            return finer._replace(widths=tuple(widths))
    raise InfeasibleError(f"headroom={headroom} needs over {MAX_WORDS:,} words or {MAX_BITS} bits in each. Lower it.")
