"""The annealing schedule, and running one chain through it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knotsmith.area.biases import without_class_biases
from knotsmith.area.lessons import Lessons
from knotsmith.area.moves import moves_for
from knotsmith.area.parts import Input, Parts, Singles, Sketch, Sum
from knotsmith.area.prices import Fabric
from knotsmith.area.search import Search
from knotsmith.area.state import State

MAX_DEPTH = 24  # a table counts one, and a sum three. A deeper network is slower, and was no more accurate.

# A schedule's phases, as shares of its length.
_GROWN = 0.2  # the target has risen to the full area
CLOSING = 0.9  # from here on no move may take the area over the target
_COLD = 0.97  # the temperature has reached its last value

_MOVES_IN_A_BATCH = 150  # at least
_LEAST_BATCHES = 40
_LOGIT_STEP = 1 / 64  # what one step of a class's sum stands for at first
# Not powers of two, at which the rows of an array would compete for the same lines of the cache.
_LEAST_ROWS, _MOST_ROWS, _JUDGED_ROWS = 33_280, 266_240, 66_560


class Chain(NamedTuple):
    """Where one run of annealing has got to."""

    sketch: Sketch
    price: float  # see `Search`
    area: float  # by the search's prices


@dataclass
class Schedule:
    """A chain's life, which `done` follows from 0 to 1."""

    fabric: Fabric
    activation: str
    moves: int  # on the least batch; a larger one gets fewer
    area: float  # the caller may correct it on the way, as it learns what the finished network takes
    first_temperature: float  # in cells
    last_temperature: float = 0.0
    outlining: float = 0.0  # the share at the start in which only sums and their curves are made

    @property
    def freezes(self) -> bool:
        return not self.last_temperature

    def target_area(self, first: float, done: float) -> float:
        """It rises from the area that the chain had at `first`, so that the most useful parts are found first."""
        first = max(first, 0.3 * self.area)
        return min(first + (self.area - first) * done / _GROWN, self.area)

    def temperature(self, done: float) -> float:
        share = min(done / _COLD, 1)
        return self.fabric.cell * (self.first_temperature + (self.last_temperature - self.first_temperature) * share)

    def limit(self, target: float, done: float) -> float:
        """The price steers the area. This only cuts off its swings, and in the end holds it to the budget."""
        return target if done > CLOSING else 1.1 * target + 20 * self.fabric.cell

    def most_overfit(self, done: float) -> float:
        """By what share of the loss a network may fit its own batch better than the next, before batches grow."""
        return math.inf if done < 0.1 or not self.freezes else 0.06 if done < 0.7 else 0.025


def first_chain(lessons: Lessons, fabric: Fabric, area: float) -> Chain:
    """A network that predicts a constant."""
    inputs, (outputs, _), targets = len(lessons.inputs), lessons.targets.shape, lessons.targets
    parts: Parts = {index: _window(column, 0.01, 0.99) for index, column in enumerate(lessons.inputs)}
    # The step leaves an output room for its largest target, or for a few hundred addends of a few logits each.
    scale = max(1, float(np.abs(targets).max()) / 16) / 1024 if outputs == 1 else _LOGIT_STEP
    levels = targets.mean(axis=1) if outputs == 1 else np.log(targets.mean(axis=1) * outputs + 1e-6)
    parts |= {inputs + k: Sum((), round(float(level) / scale)) for k, level in enumerate(levels)}
    sketch = Sketch(parts, inputs, outputs, scale)
    # A first guess at the price: the whole area would halve the loss.
    return Chain(sketch, max(excess_loss(sketch, lessons, fabric), 1e-6) / (2 * area), 0.0)


def excess_loss(sketch: Sketch, lessons: Lessons, fabric: Fabric) -> float:
    """Over the least that any network could have, on rows that are the same for every network."""
    state = State(sketch, fabric.prices.record)
    columns, targets = lessons.batch(0, _JUDGED_ROWS)
    state.load(columns, targets)
    return state.loss - _entropy(targets)


def anneal(
    chain: Chain, lessons: Lessons, schedule: Schedule, generator: np.random.Generator
) -> Iterator[tuple[float, Chain]]:
    """After each batch, the share of the schedule that is done, and the chain."""
    fabric, sketch = schedule.fabric, chain.sketch
    capacity = sketch.inputs + sketch.outputs + len(sketch.parts) + math.ceil(4 * schedule.area / fabric.cell) + 200
    state = State(sketch, fabric.prices.record, capacity, MAX_DEPTH)
    search = Search(state, fabric, int(generator.integers(1 << 62)), schedule.activation, chain.price)
    in_a_batch = max(_MOVES_IN_A_BATCH, round(schedule.area / fabric.cell / 4))
    done, rows, overfit, fitted_loss = 0.0, _LEAST_ROWS, 0.0, 0.0
    next_fold = 0.5 if _folds_biases(sketch, schedule) else math.inf
    while done < 1:
        columns, targets = lessons.batch(int(generator.integers(1 << 30)), rows)
        _redraw_unread_windows(state, columns, generator)
        if done >= next_fold:
            next_fold = done + 0.1
            if state.rewrite(without_class_biases(state.sketch(), fabric).parts):
                search.held_biases = set(state.outputs.tolist())
        state.load(columns, targets)
        _tune_scale(state)
        entropy = _entropy(targets)
        fresh_loss = max(state.loss - entropy, 1e-9)

        # A move's share of the schedule. On the least batch, about half of its work does not grow with the rows.
        work = (1 + max(state.rows / _LEAST_ROWS, 1)) / 2 / max(schedule.moves, 1)
        count = max(min(in_a_batch, round(1 / (_LEAST_BATCHES * work))), 1)
        target = schedule.target_area(chain.area, done)
        # At the close the price aims just under the limit, which leaves room for moves that must first add a cell.
        _steer_price(search, target * (1 - 0.01 * (done > CLOSING)), fresh_loss, count * work)
        search.temperature, search.limit = schedule.temperature(done), schedule.limit(target, done)
        search.refresh()
        moves = moves_for(schedule.activation, is_outlining=done < schedule.outlining)
        for move in search.random.choices(list(moves), list(moves.values()), k=count):
            move(search)
        done = min(done + count * work, 1)

        # A running mean of how much better the network did on the batch that it was fitted to than on the next one.
        overfit += 0.2 * ((1 - fitted_loss / fresh_loss if fitted_loss else 0) - overfit)
        fitted_loss = state.loss - entropy
        if overfit > schedule.most_overfit(done) and rows < _MOST_ROWS:
            rows, overfit = rows + _LEAST_ROWS // 2, overfit / 2
        yield done, Chain(state.sketch(), search.price, state.now.area)


def _steer_price(search: Search, target: float, loss: float, share: float) -> None:
    """Up while the area is over its target, and down while it is under; faster if a batch is a large `share` of all."""
    excess = min(max(search.state.now.area / target - 1, -0.1), 0.1)
    # Under this price a cell would only fit the noise of a batch, and the rest of the budget is better left unspent.
    least = 2 * loss / search.state.rows / search.fabric.cell
    search.price = max(search.price * math.exp(excess * max(1, 200 * share)), least)


def _entropy(targets: Singles) -> float:
    """The least loss that any network could have on these targets."""
    return -float((targets * np.log(targets.clip(1e-9))).sum(axis=0).mean()) if len(targets) > 1 else 0.0


def _folds_biases(sketch: Sketch, schedule: Schedule) -> bool:
    """A class's bias takes logic. So halfway it joins a table's words, whose extra bits can then be put to use."""
    return (
        sketch.outputs > 1 and schedule.fabric.prices.bias > 0 and schedule.activation == "table" and schedule.freezes
    )


def _tune_scale(state: State) -> None:
    """Move what a step of the outputs stands for by 2%, if that lowers the loss."""
    scale, loss = state.scale, state.loss
    for factor in (1.02, 1 / 1.02, 1):
        # A classifier's words grow as its scale shrinks, and could drift on until its sums had no room left.
        state.rescale(max(scale * factor, _LOGIT_STEP / 2 * (len(state.outputs) > 1)))
        if state.loss < loss:
            return


def _window(column: np.ndarray, low: float, high: float) -> Input:
    """From one quantile to another. A column of two values gets one bit that tells them apart."""
    column = column.astype(np.float32, copy=False)
    least, most = float(column.min()), float(column.max())
    if ((column == least) | (column == most)).all():
        gap = most - least or 1.0
        return Input(least - gap / 2, 2 * gap, 1)
    start, end = np.quantile(column[:4096], [low, high]).tolist()
    start, end = (start, end) if end > start else (least, most)
    # The margins differ, so that no step of the window falls exactly on a round value that the column takes.
    return Input(start - 0.000373 * (end - start), 1.000917 * (end - start))


def _redraw_unread_windows(state: State, columns: Singles, generator: np.random.Generator) -> None:
    """An input that is no use through one window may be through another."""
    unread = np.flatnonzero((state.now.used[: state.inputs] == 0) & (state.now.widths[: state.inputs] > 1))
    for index in generator.permutation(unread)[: 1 + len(unread) // 20].tolist():
        low, high = 0.3 * generator.random(2) ** 3
        state.parts[index] = _window(columns[index], low, 1 - high)._replace(width=state.width(index))
