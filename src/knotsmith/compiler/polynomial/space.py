"""Piecewise linear, quadratic and cubic: a segment selector, coefficient tables and a Horner datapath.

Segments have power-of-two sizes. A shifter lines up the low bits of the offset so that t runs from 0 to 1 in each,
which lets long, flat segments and short, steep ones share the same few multiplier rows.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, width_of
from knotsmith.compiler.cost import Device, add_unseen_table
from knotsmith.compiler.decision_diagram import anneal_choices
from knotsmith.compiler.operand import Core, Operand, roundest
from knotsmith.compiler.polynomial import segmenter, selector
from knotsmith.compiler.polynomial.datapath import Datapath, Product
from knotsmith.compiler.polynomial.segmenter import COEFFICIENTS, MOST, SIZE, START
from knotsmith.compiler.walk import Trial, Walk, stepped
from knotsmith.core.arrays import Floats, Ints

NAMES = {1: "linear", 2: "quadratic", 3: "cubic"}
MAX_SEGMENTS = 1 << 15

_TRIES = 150  # coefficient sets per segment while exploring; finishing tries more
_NO_LIMIT = 56
_MAX_DIGITS = 30
_MAX_ANNEALED = 1 << 10  # segments
_SLACK_BITS = 3  # address bits that a direct table may have beyond what numbering its segments would take


class Sizing(NamedTuple):
    least: int  # t can be lined up for segments of 2**least to 2**greatest offsets
    greatest: int
    rise: int  # a segment is split if its c1 reaches 2**rise output codes
    resolution: int
    products: tuple[Product, ...]


def explore(corridor: Corridor, device: Device, polish: float, *, degree: int, plain: bool = False) -> Walk[Sizing]:
    """`plain` asks for the textbook design: the fewest equal segments, and whole multipliers that take all of t."""
    space = _Space(corridor, device, polish, degree, booth=not (plain or device.has_multiplier), uniform=plain)
    return Walk(space.starts(), space.attempt, space.spent)


@dataclass
class _Space:
    corridor: Corridor
    device: Device
    polish: float
    degree: int
    booth: bool
    uniform: bool
    cache: Floats = field(default_factory=segmenter.new_cache)
    room: int = MAX_SEGMENTS  # a fit with more segments than this cannot win
    best: float = math.inf
    visits: Ints = field(default_factory=lambda: np.zeros(1, np.int64))

    def spent(self) -> float:
        return int(self.visits[0]) / min(max(6 * len(self.corridor.low), 30_000), 300_000)

    @property
    def checked(self) -> int:
        """Offsets per segment while exploring; finishing checks all."""
        return 1 << (12 if self.corridor.bits <= 17 else 10)

    def datapath(self, point: Sizing) -> Datapath:
        return Datapath(point.resolution, point.products, self.booth)

    def fit(self, point: Sizing, tries: int, checked: int, room: int, keep: int = 1) -> Ints | None:
        datapath, corridor = self.datapath(point), self.corridor
        limits = [1 << min(max(point.rise + point.products[0].resolution, 0), _NO_LIMIT), *[1 << _NO_LIMIT] * 2]
        rows, stages, drift = datapath.as_arrays(limits)
        shape = (datapath.digits, point.least, point.greatest, tries, keep, checked)
        found = np.empty((room * keep, COEFFICIENTS + self.degree + 1), np.int64)
        count = segmenter.segment(
            corridor.low,
            corridor.high,
            corridor.direction,
            rows,
            stages,
            shape,
            drift,
            self.cache,
            found,
            self.visits,
        )
        return found[:count].copy() if count > 0 else None

    def starts(self) -> Iterator[Sizing]:
        """Size a datapath from a fit with ample precision, then loosen it until it works."""
        bits, folded = self.corridor.bits, self.corridor.folded
        step = max(len(self.corridor.low) >> 12, 1) | 1
        unit = max(int(np.quantile(self.corridor.high[::step] - self.corridor.low[::step], 0.1)).bit_length() - 1, 0)
        ample = Product(min(bits + 1, _MAX_DIGITS), 1, 7 - unit, 0, 6 - unit)
        found = self.fit(
            Sizing(0, bits, _NO_LIMIT, max(5 - unit, 0), (ample,) * self.degree), 27, self.checked, self.room
        )
        if found is None:
            return
        self.room = min(4 * len(found) + 32, MAX_SEGMENTS)
        sloped = found[found[:, COEFFICIENTS + 1 :].any(axis=1)]
        sloped = sloped if len(sloped) else found
        sizes = np.sort(sloped[:, SIZE])
        least, greatest = int(sizes[0]), int(sizes[-1])
        spans = [(least, greatest)]
        if self.uniform:
            spans = [(size, size) for size in range(least, max(least - 3, -1), -1)]
        elif not self.booth:
            # A whole multiplier needs no shifter. A line does not mind a short segment's t starting anywhere.
            spans = [(greatest if self.degree == 1 else int(sizes[len(sizes) // 8]),) * 2]
        heights = np.abs(sloped[:, COEFFICIENTS + 1 :]).max(axis=0) >> 6
        for (least, greatest), extra in itertools.product(spans, (0, 1, 2, 4, 8, 12)):
            self.room = min(self.room + (2 << (bits - greatest)) * (extra == 0 and not self.booth), MAX_SEGMENTS)
            products = []
            for k, height in enumerate(heights.tolist()):
                digits = min(height.bit_length() + 2 - k + extra, _MAX_DIGITS)
                exact = digits > greatest or self.uniform
                digits = max(greatest + folded if exact else digits, 1)
                rounded = int(exact and folded and digits > 1)
                products.append(Product(digits, rounded, 3 - k + extra - unit, 0, 1 - k + extra - unit))
            yield Sizing(least, greatest, _NO_LIMIT, 2 + extra - unit, tuple(products))

    def attempt(self, point: Sizing) -> Trial[Sizing] | None:
        found = self.fit(point, _TRIES, self.checked, self.room)
        if found is None or (self.uniform and found[:, SIZE].min() < point.least):
            return None
        found[:, COEFFICIENTS] = np.clip(0, found[:, COEFFICIENTS], found[:, MOST])
        cost = self.estimate(point, found)
        if cost < self.best:
            self.best, self.room = cost, min(3 * len(found) + 8, MAX_SEGMENTS)
        aligned = np.clip(found[:, SIZE], point.least, point.greatest)
        point = point._replace(least=int(aligned.min()), greatest=int(aligned.max()))
        kind = point.least, point.greatest, math.ceil(2 * math.log2(len(found)) - 1e-9)
        return Trial(cost, self.neighbours(point, found), partial(self.finish, point, len(found)), kind)

    def neighbours(self, point: Sizing, found: Ints) -> Iterator[Sizing]:
        """Cheaper steps first, then dearer ones, then every pair of steps."""
        flat = [*point[:4], *(value for p in point.products for value in p)]
        least, greatest, rise, resolution = range(4)
        places = [Product(*range(at, at + len(Product._fields))) for at in range(4, len(flat), len(Product._fields))]
        steps: list[dict[int, int]] = [{resolution: -1}]
        for at in places:
            steps += [{at.guard: -1}, {at.resolution: -1}, {at.digits: -1}, {at.coarse: 1}]
        # Shorter segments rise less, so they need fewer digits.
        shorter = {at.digits: -1 for at in places}
        steps += [{least: -1, greatest: -1}, {least: -1, greatest: -1, **shorter}]
        steps += [{greatest: -1}, {least: 1}, {greatest: -1, **shorter}]
        steps += [{place: -change for place, change in step.items()} for step in steps]
        highest = width_of(0, int(np.abs(found[:, COEFFICIENTS + 1]).max())) - point.products[0].resolution
        steps += [{rise: highest - 1 - point.rise}, {rise: _NO_LIMIT - point.rise}]
        for at in places:
            turn = 1 - 2 * flat[at.rounded]
            steps += [{at.rounded: turn}, {at.digits: turn, at.rounded: turn}]
        if not self.booth:
            # With no rounding before the last addition, a processor saves a shift.
            outer, exact = places[0], self.datapath(point).fractions()[1][2] + point.products[0].digits
            steps += [{resolution: exact - point.resolution, outer.guard: exact - point.products[0].guard}]
        if self.uniform:
            precisions = {resolution, *(place for at in places for place in (at.guard, at.resolution))}
            steps = [step for step in steps if step.keys() <= precisions]
        for moved in stepped(flat, steps):
            products = tuple(self.normalised(Product(*moved[at.digits : at.resolution + 1])) for at in places)
            if (
                0 <= moved[least] <= moved[greatest] <= self.corridor.bits
                and moved[rise] <= _NO_LIMIT
                and all(0 <= p.rounded <= 1 and p.rounded < p.digits <= _MAX_DIGITS for p in products)
            ):
                yield Sizing(moved[least], moved[greatest], moved[rise], moved[resolution], products)

    def normalised(self, product: Product) -> Product:
        """Coarsening every row is one guard bit fewer. The lowest two rows meet in one adder, so they go together."""
        guards, coarse = divmod(product.coarse, max((product.digits + 1) // 2 - 1, 1) if self.booth else 1)
        return product._replace(guard=product.guard - guards, coarse=coarse)

    def estimate(self, point: Sizing, found: Ints) -> float:
        """The score of `_build`'s graph, without building it."""
        lows, highs = found[:, COEFFICIENTS:].min(axis=0).tolist(), found[:, COEFFICIENTS:].max(axis=0).tolist()
        widths = list(map(width_of, lows, highs))
        datapath = self.datapath(point)
        parts = datapath.parts(found[:, COEFFICIENTS:], widths)
        smallest, largest = int(found[:, SIZE].min()), int(found[:, SIZE].max())
        least, greatest = (min(max(size, point.least), point.greatest) for size in (smallest, largest))
        shifts = (greatest - least).bit_length()
        parts["choice"] += min(datapath.digits, greatest) * max(shifts, self.corridor.folded) + (greatest - least) // 2
        parts["operation"] += 6 * shifts + (datapath.digits != greatest)
        parts["level"] += shifts
        widths += [shifts] * (shifts > 0)
        address, index = self.corridor.bits - smallest, (len(found) - 1).bit_length()
        direct, numbered = parts, parts.copy()
        # Long segments fill many words of a direct table alike, which costs little.
        words = (
            1 << address if self.device.has_multiplier else min(1 << address, len(found) * (2 + address - index) // 2)
        )
        add_unseen_table(
            direct, words, widths, self.device, self.corridor.folded, spread=1 + 0.15 * min(address - index, 1)
        )
        add_unseen_table(numbered, len(found), widths, self.device, True)
        add_unseen_table(numbered, len(found) * max(address - index, 1), [index], self.device, self.corridor.folded)
        numbered["byte"] += 1 << min(address, selector.address_bits(len(found)))
        score = min(
            self.device.score(direct) if address <= index + _SLACK_BITS else math.inf, self.device.score(numbered)
        )
        # A little for each segment leads the walk toward the next smaller table.
        return (self.device.score(direct) if self.uniform else score) * (1 + 0.01 * math.log2(len(found)))

    def finish(self, point: Sizing, count: int, retries: int = 2) -> Iterator[Core]:
        """Fit again on every offset, now keeping several coefficient sets for each segment."""
        fixed = self.corridor.direction or self.device.has_multiplier or count > _MAX_ANNEALED
        keep = 1 if fixed else max(min(int(self.polish * 2**21) >> self.corridor.bits, 32), 1)
        sets = self.fit(point, 4 * _TRIES, 1 << 62, min(2 * count + 8, MAX_SEGMENTS), keep)
        needed = math.inf if sets is None else len(np.unique(sets[:, START]))
        if needed > 1.1 * count and retries:
            # The sample flattered this datapath.
            finer = tuple(product._replace(guard=product.guard + 1) for product in point.products)
            yield from self.finish(point._replace(resolution=point.resolution + 1, products=finer), count, retries - 1)
        if sets is None:
            return
        starts, sizes = np.unique(sets[:, START]), np.unique(sets[:, SIZE])
        lengths = " to ".join(f"{1 << size:,}" for size in sorted({int(sizes[0]), int(sizes[-1])}))
        summary = f"{len(starts):,} segments of {lengths} codes" if len(starts) > 1 else "1 segment"
        degree = int(np.flatnonzero(sets[:, COEFFICIENTS:].any(axis=0)).max(initial=0))
        summary += f", none above degree {degree}" * (degree < self.degree)
        extra = self.corridor.bits - int(sizes[0]) - (len(starts) - 1).bit_length()
        build = partial(_build, self.datapath(point), point, sets, 0 if fixed else self.polish)
        if extra <= _SLACK_BITS or self.uniform:
            yield Core(NAMES[self.degree], summary, partial(build, selector.direct), tuple(starts.tolist()))
        if extra > 0 and not self.uniform:
            yield Core(
                NAMES[self.degree], f"{summary}, numbered", partial(build, selector.numbered), tuple(starts.tolist())
            )


def _build(
    datapath: Datapath,
    point: Sizing,
    sets: Ints,
    polish: float,
    select: Callable[[Operand, Ints, int], selector.Selection],
    operand: Operand,
) -> Node:
    starts, firsts, segments = np.unique(sets[:, START], return_index=True, return_inverse=True)
    selection = select(operand, starts, int(sets[:, SIZE].min()))
    chosen = _choose(sets, firsts, segments, selection.owners, polish)
    coefficients = [
        selection.table(chosen[:, k]).named(f"c{k}", f"in units of 2^{-resolution}")
        for k, (resolution, _, _) in enumerate(datapath.fractions())
    ]
    aligned = np.clip(sets[firsts, SIZE], point.least, point.greatest)
    least, span, digits = int(aligned.min()), int(aligned.max() - aligned.min()), datapath.digits
    amount = selection.table(aligned - least).named("scale", f"t spans 2^({least} + scale) codes")
    t = operand.unflipped(least - digits, digits + span)
    for place in reversed(range(span.bit_length())):
        kept = digits + (1 << place) - 1
        t = graph.select(graph.bits(amount, place), graph.bits(t, 1 << place, kept), graph.bits(t, 0, kept))
        t = t.named("aligned")
    return datapath.build(
        coefficients, operand.flipped(t, digits).named("along", "t, the place in the segment"), operand.carry
    )


def _choose(sets: Ints, firsts: Ints, segments: Ints, owners: Ints, polish: float) -> Ints:
    """Spend the freedom that is left on smaller tables. Returns (segments, degree + 1) coefficients."""
    options = np.repeat(sets[:, None, COEFFICIENTS:], 4, axis=1)
    least, most = sets[:, COEFFICIENTS], sets[:, MOST]
    options[:, 0, 0] = list(map(roundest, least.tolist(), most.tolist()))
    options[:, 2, 0], options[:, 3, 0] = (least + most) // 2, most
    first = options[firsts, 0]
    widths = list(map(width_of, first.min(axis=0).tolist(), first.max(axis=0).tolist()))
    if not polish or sum(widths) > 62 or not 2 < len(owners) <= 4 * _MAX_ANNEALED:
        return first
    fresh = ~np.tril(options[:, :, None, 0] == options[:, None, :, 0], -1).any(axis=2)
    rows, kept = np.nonzero(fresh & ((options >= first.min(axis=0)) & (options <= first.max(axis=0))).all(axis=2))
    usable, places = options[rows, kept], np.cumsum([0, *widths[:-1]])
    packed = ((usable & ((1 << np.array(widths)) - 1)) << places).sum(axis=1)
    steps = int(polish * min(40 * len(packed), 30_000) * len(firsts) / len(owners))
    return usable[anneal_choices(owners, packed, segments[rows], sum(widths), steps)]
