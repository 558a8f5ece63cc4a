"""Comparing activations on one table: the same splits, initial weights, batches and tuning for each."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError, require_integer
from knotsmith.study.intervals import Interval, paired_difference, paired_ratio
from knotsmith.training.data.dataset import Dataset
from knotsmith.training.data.learning_set import LearningSet, equally_long
from knotsmith.training.descent.loop import Outcome, seconds_per_step, train
from knotsmith.training.settings import STUDIED, Settings, require_between

FORMAT_VERSION = 1
# The time of a step is measured once for all seeds, so their spread cannot show its error. Intervals allow this much.
TIMING_ERROR = 0.1
_GROUP_CELLS = 30_000_000  # seeds train together while their tables and networks hold no more numbers than this


@dataclass(frozen=True, eq=False)
class Arm:
    """One activation's results, with an entry for each seed."""

    settings: Settings
    outcomes: list[Outcome]
    scores: Floats  # the test NRMSE or accuracy
    seconds_per_step: float

    @property
    def steps(self) -> Ints:
        return self.outcomes[0].steps

    @property
    def training_loss(self) -> Floats:
        """(seeds, checks): the least that any of the candidates has reached by each check."""
        return np.minimum.accumulate([outcome.training_loss.min(axis=1) for outcome in self.outcomes], axis=1)

    def steps_to(self, losses: Floats) -> Floats:
        """When each seed first reaches its loss, interpolated between checks; infinite if it never does."""
        steps = np.full(len(losses), np.inf)
        for seed, (curve, loss) in enumerate(zip(self.training_loss, losses, strict=True)):
            if curve[-1] <= loss:
                # The check that reaches the loss and the one before it, so that their losses ascend.
                around = [first := int(np.argmax(curve <= loss)), max(first - 1, 0)]
                steps[seed] = max(np.interp(loss, curve[around], self.steps[around]), 1)
        return steps


@dataclass(frozen=True)
class Comparison:
    arm: str
    against: str
    error: Interval  # a difference, in the test NRMSE or in the share of wrong answers
    steps: Interval  # ratios
    seconds: Interval


@dataclass(frozen=True, eq=False)
class Study:
    dataset: Dataset
    arms: dict[str, Arm]
    test_fraction: float
    example: LearningSet  # the first seed's, for pictures

    @property
    def metric(self) -> str:
        return self.example.target.metric

    @cached_property
    def common_loss(self) -> Floats:
        """For each seed, the lowest training loss that every arm reaches."""
        return np.max([arm.training_loss[:, -1] for arm in self.arms.values()], axis=0)

    def errors(self, name: str) -> Floats:
        return 1 - self.arms[name].scores if self.dataset.classify else self.arms[name].scores

    def compare(self, name: str, against: str) -> Comparison:
        first, second = self.arms[name], self.arms[against]
        steps = first.steps_to(self.common_loss), second.steps_to(self.common_loss)
        seconds = steps[0] * first.seconds_per_step, steps[1] * second.seconds_per_step
        overlap = self.test_fraction / (1 - self.test_fraction)
        # Accuracies move in steps of one test row, so seeds can agree exactly by chance.
        one_row = 1 / (self.test_fraction * len(self.dataset.target)) if self.dataset.classify else 0
        return Comparison(
            name,
            against,
            paired_difference(
                self.errors(name), self.errors(against), ("better", "worse"), overlap=overlap, resolution=one_row
            ),
            paired_ratio(*steps, ("fewer", "more")),
            paired_ratio(*seconds, ("faster", "slower"), allowance=TIMING_ERROR),
        )

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Each arm against every one before it."""
        names = list(self.arms)
        return [self.compare(name, against) for n, name in enumerate(names) for against in names[:n]]

    def summary(self, name: str) -> dict[str, Any]:
        """The mean test score, and the median steps and seconds to a loss."""
        arm = self.arms[name]
        fields: dict[str, Any] = {
            "hidden": list(arm.settings.hidden),
            "parameters": arm.outcomes[0].network.parameters,
            f"test_{self.metric}": float(arm.scores.mean()),
            f"test_{self.metric}_by_seed": arm.scores.tolist(),
            "seconds_per_step": arm.seconds_per_step,
        }
        goals = {"common_loss": self.common_loss}
        if "tanh" in self.arms:
            goals["tanh_loss"] = self.arms["tanh"].training_loss[:, -1]
        for goal, losses in goals.items():
            steps = float(np.median(arm.steps_to(losses)))
            fields[f"steps_to_{goal}"] = round(steps) if np.isfinite(steps) else None
            fields[f"seconds_to_{goal}"] = steps * arm.seconds_per_step if np.isfinite(steps) else None
        return fields

    def to_fields(self) -> dict[str, Any]:
        return {name: self.summary(name) for name in self.arms} | {
            "comparisons": [asdict(comparison) for comparison in self.comparisons],
            "common_loss_by_seed": self.common_loss.tolist(),
            "seeds": len(self.common_loss),
            "task": self.dataset.task,
            "target": self.example.target.name,
            "notes": self.dataset.notes,
        }


def run_study(
    dataset: Dataset,
    settings: Settings,
    *,
    activations: Sequence[str] = STUDIED,
    seeds: int = 10,
    test_fraction: float = 0.2,
    equal_parameters: bool = False,
) -> Study:
    """Each arm and seed is what `knotsmith train` does with that activation and seed.

    `equal_parameters` adds, for each standard activation, an arm widened to the splines' number of parameters.
    """
    require_between("test_fraction", test_fraction, 0.001, 0.5)
    seeds = require_integer("seeds", seeds, 2, 1000)
    arms = {name: replace(settings, activation=name) for name in activations}
    if len(arms) < 2:
        raise InputError(f"A study compares two or more activations, not {list(arms)}. Name more in --activations.")

    def prepare(seed: int) -> tuple[LearningSet, Ints]:
        learning, test = dataset.split(test_fraction, seed)
        x, y = dataset.features.iloc[learning], dataset.target.iloc[learning]
        return LearningSet.prepare(
            x, y, classify=dataset.classify, validation=settings.validation_fraction, seed=seed
        ), test

    example = prepare(0)[0]
    shape = example.inputs.shape[1], example.target.outputs
    if equal_parameters:
        arms |= {f"{name}-wide": _widened(arm, *shape) for name, arm in arms.items() if not arm.is_spline}
    # Standard activations come first, so that comparisons read "spline against standard".
    arms = dict(sorted(arms.items(), key=lambda item: item[1].is_spline))
    group = max(_GROUP_CELLS // (example.inputs.size + 32 * settings.count_parameters(*shape)), 1)
    steps, _ = settings.plan(example.training_rows)
    outcomes: dict[str, list[Outcome]] = {name: [] for name in arms}
    scores: dict[str, list[float]] = {name: [] for name in arms}
    for start in range(0, seeds, group):
        sets, tests = zip(*map(prepare, range(start, min(start + group, seeds))), strict=True)
        for name, arm in arms.items():
            trained = train(equally_long(sets), replace(arm, steps=steps), to_the_end=True)
            for data, test, outcome in zip(sets, tests, trained, strict=True):
                if outcome.ending == "interrupted":
                    raise KeyboardInterrupt
                outputs = outcome.network(data.encoding.encode(dataset.features, test))
                scores[name].append(data.target.score(outputs, data.target.encode(dataset.target.iloc[test])))
                outcomes[name].append(outcome)
    seconds = dict(zip(arms, seconds_per_step(example, list(arms.values())), strict=True))
    results = {name: Arm(arm, outcomes[name], np.array(scores[name]), seconds[name]) for name, arm in arms.items()}
    return Study(dataset, results, test_fraction, example)


def _widened(standard: Settings, inputs: int, outputs: int) -> Settings:
    """The narrowest network of the same proportions with at least as many parameters as the spline network."""
    goal = replace(standard, activation="hermite").count_parameters(inputs, outputs)
    widest = max(standard.hidden)
    wider = (replace(standard, hidden=[width * n // widest for width in standard.hidden]) for n in count(widest))
    return next(arm for arm in wider if arm.count_parameters(inputs, outputs) >= goal)
