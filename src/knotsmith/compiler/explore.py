"""A deterministic best-first walk over an architecture's parameters."""

import heapq
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice
from typing import Generic, Protocol, TypeVar

from knotsmith.compiler.corridor import Core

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


@dataclass
class Walk(Generic[Point]):
    """Tries `starts` until one works, then always the next neighbour of the cheapest point that has any left."""

    starts: Iterator[Point]
    attempt: Callable[[Point], Trial[Point] | None]
    trials: dict[Point, Trial[Point] | None] = field(default_factory=dict)
    _frontier: list[tuple[float, int, Iterator[Point]]] = field(default_factory=list)
    _order: Iterator[int] = field(default_factory=count)

    @property
    def cost(self) -> float:
        return min((trial.cost for trial in self.trials.values() if trial), default=float("inf"))

    def advance(self, trials: int) -> None:
        stop = len(self.trials) + trials
        while len(self.trials) < stop:
            point = next(self._frontier[0][2] if self._frontier else self.starts, None)
            if point is None:
                if not self._frontier:
                    return
                heapq.heappop(self._frontier)
            elif point not in self.trials:
                self.trials[point] = trial = self.attempt(point)
                if trial:
                    heapq.heappush(self._frontier, (trial.cost, next(self._order), trial.neighbours))

    def cores(self, most: int) -> Iterator[Core]:
        kinds: dict[Hashable, Trial[Point]] = {}
        for trial in sorted(filter(None, self.trials.values()), key=lambda trial: trial.cost):
            kinds.setdefault(trial.kind, trial)
        for trial in islice(kinds.values(), most):
            yield from trial.finish()
