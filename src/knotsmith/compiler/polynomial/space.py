"""The walk over a polynomial core's sizes: its segments, and the precision of each part of its datapath.

Segments have power-of-two sizes. A shifter lines up the low bits of the offset so that t runs from 0 to 1 in each,
which lets long, flat segments and short, steep ones share the same few multiplier rows.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.circuit.graph import width_of
from knotsmith.compiler.cost import Device
from knotsmith.compiler.operand import Core
from knotsmith.compiler.polynomial import selector
from knotsmith.compiler.polynomial.build import MAX_ANNEALED, build_core
from knotsmith.compiler.polynomial.datapath import Datapath, Product
from knotsmith.compiler.polynomial.estimate import core_score
from knotsmith.compiler.polynomial.model import Model, model_of
from knotsmith.compiler.polynomial.segmenter import Memory, Scope, Sets, find_sets
from knotsmith.compiler.walk import Trial, Walk, stepped
from knotsmith.core.arrays import Ints

NAMES = {1: "linear", 2: "quadratic", 3: "cubic"}
MAX_SEGMENTS = 1 << 15

TRIES = 150  # coefficient sets per segment while exploring; finishing tries more
NO_LIMIT = 56  # as the bits of a coefficient
EVERY_OFFSET = 1 << 62
_MAX_DIGITS = 30


class Sizing(NamedTuple):
    least: int  # t can be lined up for segments of 2**least to 2**greatest offsets
    greatest: int
    rise: int  # a segment is split if its c1 reaches 2**rise output codes
    resolution: int  # fraction bits of c0
    products: tuple[Product, ...]
    two_sizes: bool = False  # only for the least and the greatest, which takes a shifter of one level

    def aligned(self, sizes: Ints) -> Ints:
        """For segments of `2**sizes` offsets, the same for the offsets that t spans."""
        clipped = np.clip(sizes, self.least, self.greatest)
        return np.where(clipped > self.least, self.greatest, clipped) if self.two_sizes else clipped


def explore(corridor: Corridor, device: Device, polish: float, *, degree: int, plain: bool = False) -> Walk[Sizing]:
    """`plain` asks for the textbook design: the fewest equal segments, and whole multipliers that take all of t."""
    space = Space(
        corridor, device, polish, degree, booth=not (plain or device.has_multiplier), uniform=plain, skips_sizes=True
    )
    return Walk(space.starts(), space.attempt, space.spent)


@dataclass
class Space:
    """The sizings of one degree for one corridor. Banks override `fit` and `score` to serve several at once."""

    corridor: Corridor
    device: Device
    polish: float
    degree: int
    booth: bool
    uniform: bool
    memory: Memory = field(default_factory=Memory.empty)
    room: int = MAX_SEGMENTS  # a fit with more segments than this cannot win
    best: float = math.inf
    skips_sizes: bool = False  # whether to try a shifter for two sizes alone

    def spent(self) -> float:
        """The work so far, in ordinary trials."""
        return int(self.memory.visits[0]) / min(max(6 * len(self.corridor.low), 30_000), 300_000)

    @property
    def checked(self) -> int:
        """Offsets per segment while exploring; finishing checks all."""
        return 1 << (12 if self.corridor.bits <= 17 else 10)

    def datapath(self, point: Sizing) -> Datapath:
        return Datapath(point.resolution, point.products, self.booth)

    def fit(self, point: Sizing, *, tries: int, checked: int, room: int, keep: int = 1) -> Sets | None:
        """None if it takes more than `room` segments."""
        scope = Scope(point.least, point.greatest, tries, keep, checked, two_sizes=point.two_sizes)
        return find_sets(self.corridor, self.model(point), scope, self.memory, room)

    def model(self, point: Sizing) -> Model:
        limits = [1 << min(max(point.rise + point.products[0].resolution, 0), NO_LIMIT), *[1 << NO_LIMIT] * 2]
        return model_of(self.datapath(point), limits)

    def score(self, point: Sizing, found: Sets, aligned: Ints) -> float:
        return core_score(self.datapath(point), found, aligned, self.corridor, self.device, self.uniform)

    @cached_property
    def unit(self) -> int:
        """Where nearly all of the corridor is 2**unit codes wide, every precision can be that many bits lower."""
        step = max(len(self.corridor.low) >> 12, 1) | 1
        return max(int(np.quantile(self.corridor.high[::step] - self.corridor.low[::step], 0.1)).bit_length() - 1, 0)

    @property
    def generous(self) -> Sizing:
        """With so much precision that only the degree limits the segments."""
        bits, unit = self.corridor.bits, self.unit
        ample = Product(min(bits + 1, _MAX_DIGITS), rounded=1, guard=7 - unit, coarse=0, resolution=6 - unit)
        return Sizing(0, bits, NO_LIMIT, max(5 - unit, 0), (ample,) * self.degree)

    def starts(self) -> Iterator[Sizing]:
        """Size a datapath from a fit with ample precision, then loosen it until it works."""
        bits, folded, unit, ample = self.corridor.bits, self.corridor.folded, self.unit, self.generous.products[0]
        found = self.fit(self.generous, tries=27, checked=self.checked, room=self.room)
        if found is None:
            return
        self.room = min(4 * len(found.start) + 32, MAX_SEGMENTS)
        sloped = found.coefficients[:, 1:].any(axis=1)
        sloped |= ~sloped.any()
        sizes = np.sort(found.size[sloped])
        least, greatest = int(sizes[0]), int(sizes[-1])
        spans = [(least, greatest)]
        if self.uniform:
            spans = [(size, size) for size in range(least, max(least - 3, -1), -1)]
        elif not self.booth:
            # With a hard multiplier, one size for t saves its shifter. For a line that can be the largest segment's,
            # since c0 makes up for a shorter segment's t not starting at 0.
            spans = [(greatest if self.degree == 1 else int(sizes[len(sizes) // 8]),) * 2]
        heights = np.abs(found.coefficients[sloped, 1:]).max(axis=0) >> (ample.resolution + unit)
        for (least, greatest), extra in itertools.product(spans, (0, 1, 2, 4, 8, 12)):
            self.room = min(self.room + (2 << max(bits - greatest, 0)) * (extra == 0 and not self.booth), MAX_SEGMENTS)
            products = []
            for k, height in enumerate(heights.tolist()):
                digits = min(height.bit_length() + 2 - k + extra, _MAX_DIGITS)
                exact = digits > greatest or self.uniform
                digits = max(greatest + folded if exact else digits, 1)
                rounded = int(exact and folded and digits > 1)
                fine = 1 - k + extra - unit
                products.append(Product(digits, rounded, guard=fine + 2, coarse=0, resolution=fine))
            yield Sizing(least, greatest, NO_LIMIT, 2 + extra - unit, tuple(products))

    def attempt(self, point: Sizing) -> Trial[Sizing] | None:
        found = self.fit(point, tries=TRIES, checked=self.checked, room=self.room)
        if found is None or (self.uniform and found.size.min() < point.least):
            return None
        found.coefficients[:, 0] = np.clip(0, found.coefficients[:, 0], found.most)
        count, aligned = len(found.start), point.aligned(found.size)
        cost = self.score(point, found, aligned)
        if cost < self.best:
            self.best, self.room = cost, min(3 * count + 8, MAX_SEGMENTS)
        point = point._replace(least=int(aligned.min()), greatest=int(aligned.max()))
        point = point._replace(two_sizes=point.two_sizes and point.greatest > point.least + 1)
        kind = point.least, point.greatest, point.two_sizes, math.ceil(2 * math.log2(count) - 1e-9)
        return Trial(cost, self.neighbours(point, found), partial(self.finish, point, count), kind)

    def neighbours(self, point: Sizing, found: Sets) -> Iterator[Sizing]:
        """Cheaper steps first, then dearer ones, then every pair of steps."""
        # A step is a change at some places of this list; the names below are those places.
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
        highest = width_of(0, int(np.abs(found.coefficients[:, 1]).max())) - point.products[0].resolution
        steps += [{rise: highest - 1 - point.rise}, {rise: NO_LIMIT - point.rise}]
        for at in places:
            turn = 1 - 2 * flat[at.rounded]
            steps += [{at.rounded: turn}, {at.digits: turn, at.rounded: turn}]
        if not self.booth:
            # With no rounding before the last addition, a processor saves a shift.
            outer, exact = places[0], self.datapath(point).fractions()[1].total + point.products[0].digits
            steps += [{resolution: exact - point.resolution, outer.guard: exact - point.products[0].guard}]
        if self.uniform:
            precisions = {resolution, *(place for at in places for place in (at.guard, at.resolution))}
            steps = [step for step in steps if step.keys() <= precisions]
        if self.skips_sizes and self.booth and self.degree == 1:  # A segment shorter than its t can only be a line.
            for span in sorted({point.greatest - point.least, 2, 3} - {0, 1}):
                if point.least + span <= self.corridor.bits:
                    yield point._replace(greatest=point.least + span, two_sizes=True)
        for moved in stepped(flat, steps):
            products = tuple(self.normalised(Product(*moved[at.digits : at.resolution + 1])) for at in places)
            if (
                0 <= moved[least] <= moved[greatest] <= self.corridor.bits
                and moved[rise] <= NO_LIMIT
                and all(0 <= p.rounded <= 1 and p.rounded < p.digits <= _MAX_DIGITS for p in products)
            ):
                sizing = Sizing(moved[least], moved[greatest], moved[rise], moved[resolution], products)
                yield sizing._replace(two_sizes=point.two_sizes and moved[greatest] > moved[least] + 1)

    def normalised(self, product: Product) -> Product:
        """Coarsening every row is one guard bit fewer. The lowest two rows meet in one adder, so they go together."""
        guards, coarse = divmod(product.coarse, max((product.digits + 1) // 2 - 1, 1) if self.booth else 1)
        return product._replace(guard=product.guard - guards, coarse=coarse)

    def finish(self, point: Sizing, count: int, retries: int = 2) -> Iterator[Core]:
        """Fit again on every offset, now keeping several coefficient sets for each segment."""
        fixed = self.corridor.direction or self.device.has_multiplier or count > MAX_ANNEALED
        keep = 1 if fixed else max(min(int(self.polish * 2**21) >> self.corridor.bits, 32), 1)
        room = min(2 * count + 8, MAX_SEGMENTS)
        sets = self.fit(point, tries=4 * TRIES, checked=EVERY_OFFSET, room=room, keep=keep)
        needed = math.inf if sets is None else len(np.unique(sets.start))
        if needed > 1.1 * count and retries:
            # All the offsets need many more segments than the sampled ones did, so try more precision.
            finer = tuple(product._replace(guard=product.guard + 1) for product in point.products)
            yield from self.finish(point._replace(resolution=point.resolution + 1, products=finer), count, retries - 1)
        if sets is None:
            return
        starts, sizes = tuple(np.unique(sets.start).tolist()), sorted({int(sets.size.min()), int(sets.size.max())})
        lengths = " to ".join(f"{1 << size:,}" for size in sizes)
        summary = f"{len(starts):,} segments of {lengths} codes" if len(starts) > 1 else "1 segment"
        degree = int(np.flatnonzero(sets.coefficients.any(axis=0)).max(initial=0))
        summary += f", none above degree {degree}" * (degree < self.degree)
        aligned, polish = point.aligned(sets.size), 0 if fixed else self.polish
        build = partial(
            build_core,
            datapath=self.datapath(point),
            sets=sets,
            aligned=aligned,
            polish=polish,
            maps_tables=bool(self.device.lut_inputs),
        )
        spare = self.corridor.bits - sizes[0] - (len(starts) - 1).bit_length()
        if spare <= selector.MAX_SPARE_BITS or self.uniform:
            yield Core(NAMES[self.degree], summary, partial(build, select=selector.direct), starts)
        if spare > 0 and not self.uniform:
            yield Core(NAMES[self.degree], f"{summary}, numbered", partial(build, select=selector.numbered), starts)
