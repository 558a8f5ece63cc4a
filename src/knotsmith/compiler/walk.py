"""A deterministic best-first walk over an architecture's parameters."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Generic, Protocol, TypeVar

from knotsmith.compiler.operand import Core

Point = TypeVar("Point", bound=Hashable)


@dataclass(frozen=True)
class Trial(Generic[Point]):
    """A point that works: its estimated cost, where to go from it, and how to finish it into cores."""

    cost: float
    neighbours: Iterator[Point]
    finish: Callable[[], Iterable[Core]]
    kind: Hashable = None  # trials of one kind give much the same circuit


class Exploration(Protocol):
    """A search that can be resumed, so that effort goes to the architectures that look best."""

    @property
    def cost(self) -> float:
        """The best estimate so far; infinite until something works."""

    def advance(self, trials: int) -> None: ...

    def cores(self, most: int) -> Iterator[Core]:
        """From the cheapest trial of each of the `most` cheapest kinds."""


def stepped(values: list[int], steps: Sequence[Mapping[int, int]]) -> Iterator[list[int]]:
    """The values after each step, then after each pair of steps. A step gives the change at each place it moves."""
    for moves in (*zip(steps), *combinations(steps, 2)):
        moved = values.copy()
        for place, change in (item for move in moves for item in move.items()):
            moved[place] += change
        yield moved


# Each trial spent on a point's neighbours makes that point look this much dearer, so others get their turn.
_FATIGUE = 1.0007


@dataclass
class Walk(Generic[Point]):
    """Tries `starts` until one works, then neighbours of the cheapest points, keeping the best of each kind."""

    starts: Iterator[Point]
    attempt: Callable[[Point], Trial[Point] | None]
    spent: Callable[[], float] = float  # work so far, in ordinary trials, where some trials cost far more than others
    _tried: set[Point] = field(default_factory=set)
    _best: dict[Hashable, Trial[Point]] = field(default_factory=dict)
    _frontier: list[tuple[float, int, Trial[Point]]] = field(default_factory=list)

    @property
    def cost(self) -> float:
        return min((trial.cost for trial in self._best.values()), default=float("inf"))

    def advance(self, trials: int) -> None:
        stop, limit = len(self._tried) + trials, self.spent() + trials
        while len(self._tried) < stop and (self.spent() < limit or not self._best):
            if not self._frontier:
                point = next(self.starts, None) if not self._best else None
                if point is None:
                    return
            else:
                rank, order, parent = heapq.heappop(self._frontier)
                point = next((near for near in parent.neighbours if near not in self._tried), None)
                if point is None or parent is not self._best[parent.kind]:
                    continue
                heapq.heappush(self._frontier, (rank * _FATIGUE, order, parent))
            self._tried.add(point)
            trial = self.attempt(point)
            if trial and (trial.kind not in self._best or trial.cost < self._best[trial.kind].cost):
                self._best[trial.kind] = trial
                heapq.heappush(self._frontier, (trial.cost, len(self._tried), trial))

    def cores(self, most: int) -> Iterator[Core]:
        for trial in sorted(self._best.values(), key=lambda trial: trial.cost)[:most]:
            yield from trial.finish()
