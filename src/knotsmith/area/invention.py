"""New rows like a table's own, for a teacher to label."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components
from sklearn.neighbors import NearestNeighbors

from knotsmith.area.images import bent
from knotsmith.area.parts import Singles
from knotsmith.core.arrays import Ints

_NEIGHBOURS = 12
_MAX_SEARCH_WORK = 2e10  # rows, times the rows that each is compared with, times inputs
_MAX_LEVELS = 8  # a column with no more values than this takes only those in new rows
_SPARSE_ROWS = 1500  # a larger table's new rows stay nearer to its real ones
_LINKED = 0.6  # columns that correlate more strongly than this move together


@dataclass(frozen=True, eq=False)
class Inventor:
    x: Singles  # (rows, inputs), in a random order
    columns: Ints  # for each input, the number of its column: a category's inputs change together
    picture_width: int | None
    generator: np.random.Generator

    def nearby(self, count: int) -> Singles:
        """Rows that take some columns from a neighbour, and move a short way along the directions to others.

        Columns that go together move together, since a row that broke their relation would be like no real one.
        """
        x, draw = self.x, self.generator
        rows, (near, reach), families = draw.integers(len(x), size=count), self._neighbours, self._families
        sparseness = min(_SPARSE_ROWS / len(x), 1)

        def neighbours() -> Singles:
            return x[near[rows, draw.integers(near.shape[1], size=count)]]

        def by_family(values: np.ndarray) -> np.ndarray:
            return values[:, families]

        shape, own = (count, families.max() + 1), x[rows]
        new = np.where(by_family(draw.random(shape) < 0.3 * (self.picture_width is None)), neighbours(), own)
        levelled, reach = new.copy(), reach * sparseness ** (2 / 3)
        for _ in range(2):
            new += reach * 0.4 * by_family(draw.standard_normal(shape, np.float32)) * (neighbours() - own)
        new += reach**2 * 0.25 * draw.standard_normal(own.shape, np.float32) * (neighbours() - own)
        # A small table leaves most of the space between its rows empty, and a network must be taught there too.
        is_mixed = draw.random((count, 1)) < 0.7 * sparseness**2 * (self.picture_width is None)
        share, far = is_mixed * draw.random((count, 1), np.float32) * 0.5, x[draw.integers(len(x), size=count)]
        levelled = np.where(by_family(draw.random(shape)) < share, far, levelled)
        new = np.where(self._is_levelled, levelled, new + share * (far - new))
        new = new.clip(*self._ends)
        return bent(new, self.picture_width, len(x), draw) if self.picture_width else new

    def extreme(self, count: int) -> Singles:
        """Rows with some or all columns at or near their ends, so that a network is sensible there too."""
        draw, (least, most) = self.generator, self._ends
        shape = count, self.columns.max() + 1
        is_high = (draw.random(shape) < draw.choice([0, 0.5, 0.5, 1], (count, 1)))[:, self.columns]
        is_moved = (draw.random(shape) < 1.3 * draw.random((count, 1)))[:, self.columns] & ~self._is_category
        own = self.x[draw.integers(len(self.x), size=count)]
        share = np.where(self._is_levelled, 1, draw.uniform(0, 2, (count, 1)).clip(max=1))
        return (own + is_moved * share * (np.where(is_high, most, least) - own)).astype(np.float32)

    @cached_property
    def _ends(self) -> tuple[Singles, Singles]:
        return self.x.min(axis=0), self.x.max(axis=0)

    @cached_property
    def _families(self) -> Ints:
        """A number for each input. Those of one column, or linked by strong correlations, share it."""
        if self.picture_width:
            return np.zeros_like(self.columns)
        with np.errstate(all="ignore"):
            correlations = np.atleast_2d(np.corrcoef(np.arcsinh(self.x[:5000]).T))
        linked = (np.abs(correlations) > _LINKED) | (self.columns == self.columns[:, None])
        return np.asarray(connected_components(linked)[1])

    @cached_property
    def _is_category(self) -> np.ndarray:
        return np.bincount(self.columns)[self.columns] > 1

    @cached_property
    def _is_levelled(self) -> np.ndarray:
        few = np.array([len(np.unique(column)) <= _MAX_LEVELS for column in self.x[:20_000].T])
        return few & (self.picture_width is None)

    @cached_property
    def _neighbours(self) -> tuple[Ints, float]:
        """Each row's nearest, and the share of the way to them that counts as near.

        A large table is searched in blocks, where neighbours lie further off than the true ones.
        """
        count, inputs = self.x.shape
        blocks = np.array_split(np.arange(count), math.ceil(count / max(_MAX_SEARCH_WORK / count / inputs, 200)))
        nearest = min(_NEIGHBOURS, len(blocks[-1]) - 1)
        search = NearestNeighbors(n_neighbors=nearest, algorithm="brute")
        # Outliers are pulled in, so that a skewed column's tail does not decide every distance.
        found = [block[search.fit(np.arcsinh(self.x[block])).kneighbors(return_distance=False)] for block in blocks]
        return np.vstack(found), len(blocks) ** -0.25
