"""Training networks for several areas, smallest first. Each one grows from the one before."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from knotsmith.area.annealing import CLOSING, Chain, Schedule, anneal, excess_loss, first_chain
from knotsmith.area.counting import area_of
from knotsmith.area.export import export
from knotsmith.area.lessons import Course, Examples, Lessons, prepare_course, real_lessons
from knotsmith.area.options import MAX_CELLS, MAX_CLASSES, MAX_INPUTS, AreaOptions
from knotsmith.area.prices import FABRICS, Fabric
from knotsmith.area.teachers import Teacher, row_losses
from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InfeasibleError, InputError
from knotsmith.core.format import Format
from knotsmith.core.progress import progress
from knotsmith.network.codes import encode
from knotsmith.network.integer import IntegerNetwork

_MOVES = 70_000  # for a usual budget, at an effort of 1
_STARTS, _START_MOVES, _START_CELLS = 5, 7000, 300  # the chains that compete to be the start, and the size of each
_TRIAL_SHARES = (0.03, 0.4)  # of the moves, for learning from the real rows alone: a first look, then in earnest
_CELLS_FOR_AN_OUTPUT = 4  # at least
_TICKS, _START_TICKS = 100, 20  # of a progress bar


class Found(NamedTuple):
    """A network within its budget."""

    network: IntegerNetwork
    area: float
    loss: float  # on the lessons; without a teacher, on the validation rows
    chain: Chain  # from which a larger budget's network grows
    is_taught: bool  # False if it last learned from the real rows alone, in place of the course's lessons


class Front(NamedTuple):
    networks: dict[int, Found]  # by budget. Their inputs are in raw units, and their outputs in the targets'.
    course: Course
    interrupted: bool  # if so, the last network is the best so far, and larger budgets have none


def train_front(examples: Examples, options: AreaOptions, teacher: Teacher | bool, seed: int) -> Front:
    fabric = FABRICS[options.device]
    _require_sizes(examples, options, fabric)
    rows = max(200_000, 400 * options.areas[-1] / fabric.cell) * min(max(options.effort, 0.05), 1) ** 0.5
    with progress("Making more rows to learn from"):
        course = prepare_course(examples, round(rows), teacher, seed)
    trainer, interrupted = _Trainer(course, options, fabric, np.random.default_rng([seed, 3])), False
    try:
        for budget in options.areas:
            with progress(f"Training for {budget:,} {fabric.unit}", _TICKS) as tick:
                trainer.train(budget, tick)
    except KeyboardInterrupt:
        interrupted = True
        if not trainer.best:
            raise
    networks = {
        budget: found._replace(network=_in_raw_units(found.network, course.examples))
        for budget, found in trainer.best.items()
    }
    return Front(networks, course, interrupted)


@dataclass
class _Trainer:
    course: Course
    options: AreaOptions
    fabric: Fabric
    generator: np.random.Generator
    best: dict[int, Found] = field(default_factory=dict)

    def train(self, budget: int, tick: Callable[[], None]) -> None:
        lessons, fabric = self.course.lessons, self.fabric
        area = budget - fabric.fixed
        cells = area / fabric.cell
        # A large network on many inputs has many more places to try.
        moves = self.options.effort * min(1000 * cells, max(_MOVES, 4 * cells * math.sqrt(len(lessons.inputs))))
        schedule = Schedule(fabric, self.options.activation, round(moves), area, first_temperature=0.3)
        smaller = self.best[max(self.best)] if self.best else None
        chain = smaller.chain if smaller else self._best_start(schedule, budget, tick)
        try:
            self._anneal(chain, lessons, schedule, budget, tick, _TICKS - _START_TICKS * (smaller is None))
        finally:  # after Ctrl-C too
            if smaller and (budget not in self.best or self._is_clearly_better(smaller, self.best[budget])):
                self.best[budget] = smaller
        if budget not in self.best:
            raise InfeasibleError(f"No network was found within {budget:,} {fabric.unit}. Give a larger area.")
        if self.course.teacher and self.course.examples.validation:
            self._try_without_teacher(replace(schedule, first_temperature=0.2), budget)

    def _best_start(self, schedule: Schedule, budget: int, tick: Callable[[], None]) -> Chain:
        """A network keeps the outline that it first finds, so several small, hot chains compete to be the start."""
        lessons, fabric = self.course.lessons, self.fabric
        outputs = len(lessons.targets)
        has_outline = outputs <= 2  # many classes share many small features instead, and their luck evens out
        hot = replace(
            schedule,
            moves=round(min(schedule.moves / 10, _START_MOVES * self.options.effort)),
            area=min(schedule.area, _START_CELLS * fabric.cell * math.sqrt(outputs)),
            first_temperature=1.0,
            last_temperature=0.4,
            outlining=0.3 * has_outline,
        )
        first, chains, count = first_chain(lessons, fabric, hot.area), [], _STARTS if has_outline else 1
        for number in range(count):
            # Every other one has no outline, for a table that has nothing smooth in it.
            *_, (_, chain) = anneal(first, lessons, replace(hot, outlining=0) if number % 2 else hot, self.generator)
            chains.append(chain)
            self._offer(chain, lessons, budget)
            for _ in range(_START_TICKS // count):
                tick()
        price = float(np.median([chain.price for chain in chains]))
        return min(chains, key=lambda chain: excess_loss(chain.sketch, lessons, fabric) + price * chain.area)

    def _anneal(
        self, start: Chain, lessons: Lessons, schedule: Schedule, budget: int, tick: Callable[[], None], ticks: int
    ) -> None:
        ticked, offered = 0, 0.0
        for done, chain in anneal(start, lessons, schedule, self.generator):
            while ticked < round(done * ticks):
                tick()
                ticked += 1
            is_due = done > offered + (0.015 if done > CLOSING else 0.05)  # Building and counting a network is slow.
            if done == 1 or (is_due and chain.area <= schedule.area):
                offered, area = done, self._offer(chain, lessons, budget)
                # The search's prices are near the finished network's, and this makes up the difference.
                schedule.area = max(min(budget - (area - chain.area), 1.2 * budget), 1)

    def _offer(self, chain: Chain, lessons: Lessons, budget: int) -> float:
        """Keep the network if it is the best so far within the budget. Returns its area."""
        network = export(chain.sketch, self.fabric)
        if (area := area_of(network, self.fabric)) <= budget:
            if self.course.teacher or not self.course.examples.validation:
                loss = excess_loss(chain.sketch, lessons, self.fabric)
            else:
                loss = float(self._validation_losses(network).mean())
            if budget not in self.best or loss < self.best[budget].loss:
                self.best[budget] = Found(network, area, loss, chain, lessons is self.course.lessons)
        return area

    def _try_without_teacher(self, schedule: Schedule, budget: int) -> None:
        """A network that has caught up with its teacher can learn more from the real rows alone."""
        lessons = real_lessons(self.course.examples)
        for share in _TRIAL_SHARES:
            old, other = self.best[budget], replace(self, best={})
            shorter = replace(schedule, moves=round(share * schedule.moves))
            other._anneal(old.chain, lessons, shorter, budget, lambda: None, 0)
            if not other.best or not self._is_clearly_better(other.best[budget], old):
                return
            self.best[budget] = other.best[budget]

    def _is_clearly_better(self, a: Found, b: Found) -> bool:
        """On the validation rows, by more than a standard error; without any, on the lessons."""
        if not self.course.examples.validation:
            return a.loss < b.loss
        gains = self._validation_losses(b.network) - self._validation_losses(a.network)
        return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))

    def _validation_losses(self, network: IntegerNetwork) -> Floats:
        examples = self.course.examples
        codes = encode(network.input_formats, examples.inputs[examples.held_out].astype(np.float64))
        outputs = network.output_formats[0].decode(network(codes))
        predicted = softmax(outputs, axis=1) if outputs.shape[1] > 1 else outputs
        return row_losses(predicted, examples.targets[examples.held_out])


def _in_raw_units(network: IntegerNetwork, examples: Examples) -> IntegerNetwork:
    columns = zip(network.input_formats, examples.mean.tolist(), examples.scale.tolist(), strict=True)
    return replace(network, input_formats=tuple(rescaled(form, mean, scale) for form, mean, scale in columns))


def rescaled(form: Format, mean: float, scale: float) -> Format:
    """The same codes, standing for `mean + scale * value`."""
    step = form.scale * scale
    zero = form.zero_point - mean / step
    # A column of 0 and 1 then has just those codes. No value that the search saw lies so near a step.
    if form.bits == 1 and math.isclose(step, 1, rel_tol=1e-5) and abs(zero - round(zero)) < 1e-5:
        step, zero = 1, round(zero)
    return replace(form, scale=step, zero_point=zero)


def _require_sizes(examples: Examples, options: AreaOptions, fabric: Fabric) -> None:
    inputs, outputs = examples.inputs.shape[1], examples.targets.shape[1]
    if inputs > MAX_INPUTS or outputs > MAX_CLASSES:
        raise InputError(
            f"The table gives {inputs:,} inputs and {outputs:,} outputs. Training for area takes up to {MAX_INPUTS:,} "
            f"inputs and {MAX_CLASSES} classes. Leave out columns with --ignore, or merge rare classes."
        )
    least, most = fabric.cell * _CELLS_FOR_AN_OUTPUT * (outputs + 1), fabric.cell * MAX_CELLS
    if options.areas[0] < fabric.fixed + least:
        raise InfeasibleError(
            f"An area of {options.areas[0]:,} {fabric.unit} is too small for a useful network with {outputs} "
            f"output{'s' * (outputs > 1)}. Give at least {fabric.fixed + least:,.0f}; "
            f"{fabric.fixed + 10 * least:,.0f} is a fair start."
        )
    if options.areas[-1] > most:
        raise InputError(f"An area of {options.areas[-1]:,} {fabric.unit} is over the limit. Give at most {most:,.0f}.")
