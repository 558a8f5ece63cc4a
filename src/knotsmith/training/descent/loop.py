"""The training loop: batches, the schedule, checks on the validation rows, and the best model of each seed."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError
from knotsmith.core.progress import progress
from knotsmith.training.data.learning_set import LearningSet
from knotsmith.training.descent.ensemble import Ensemble
from knotsmith.training.perceptron import Perceptron
from knotsmith.training.settings import Settings

_MONITORED_ROWS = 4096  # the training loss is measured on this many training rows
_PATIENCE = 0.4  # Training stops once this share of the steps has passed without a better validation loss.
_COOLING = 0.3  # The learning rate falls to zero over this last share of the steps.
_SMALL = 2**18  # values in a layer's batch, or parameters in all, up to which more threads do not help
_GATHERED_VALUES = 2**18


@dataclass(frozen=True, eq=False)
class Outcome:
    """One seed's best model, and how training went."""

    network: Perceptron
    candidate: int  # which of `Settings.candidates` gave it
    best_step: int
    ending: str  # "finished", "stopped early" or "interrupted"
    steps: Ints  # (checks,)
    training_loss: Floats  # (checks, candidates)
    validation_loss: Floats


@dataclass(frozen=True)
class _Best:
    loss: float
    step: int
    candidate: int
    snapshot: list[np.ndarray]

    def loss_to_beat(self, step: int, rows: int) -> float:
        """The validation loss that a model at this step must go below to become the best.

        Long after the best model, the later ones are mostly overfitted, and among so many one will be lucky. So a
        late model must win by the sampling error of a squared loss on this many validation rows.
        """
        is_late, sampling_error = step > 5 * self.step + 100, (2 / rows) ** 0.5
        return self.loss * max(1 - sampling_error, 0.5) if is_late else self.loss


def train(sets: Sequence[LearningSet], settings: Settings, *, to_the_end: bool = False) -> list[Outcome]:
    """Train every candidate on each of several equally long learning sets. Ctrl-C ends it with the best so far.

    `to_the_end` completes the loss curves even after early stopping has settled every model.
    """
    rows = sets[0].training_rows
    steps, batch_size = settings.plan(rows)
    ensemble = Ensemble(sets, settings, settings.candidates(rows))
    x, y = _stack(sets)
    monitored, held, checks = min(rows, _MONITORED_ROWS), x.shape[1] - rows, _check_steps(steps)
    history: list[tuple[int, Floats, Floats]] = []
    best: dict[int, _Best] = {}
    settled: set[int] = set()

    def check(step: int) -> None:
        validation = ensemble.losses(x[:, rows:], y[:, rows:])
        history.append((step, ensemble.losses(x[:, :monitored], y[:, :monitored]), validation))
        for seed in set(range(len(sets))) - settled:
            candidate = int(validation[seed].argmin())
            loss = validation[seed, candidate]
            if not step or loss < (best[seed].loss_to_beat(step, held) if settings.early_stopping else np.inf):
                best[seed] = _Best(loss, step, candidate, ensemble.snapshot(seed, candidate))
            elif step - best[seed].step > _PATIENCE * steps:
                settled.add(seed)

    ending = "finished"
    batches = _batches(sets, x, y, batch_size)
    with _stepping(ensemble, batch_size):
        check(0)
    try:
        with _stepping(ensemble, batch_size), progress(f"Training with {settings.activation}", steps) as advance:
            for step in range(1, steps + 1):
                ensemble.step(*next(batches), min(1, (steps + 1 - step) / (_COOLING * steps)))
                advance()
                if step in checks:
                    check(step)
                    if len(settled) == len(sets) and step < steps and not to_the_end:
                        ending = "stopped early"
                        break
    except KeyboardInterrupt:
        ending = "interrupted"
    checked, training, validation = map(np.array, zip(*history, strict=True))
    # Each seed needs a candidate whose training loss has, at some check, stayed within 100 times its starting value.
    if len(checked) > 1 and not (training[1:].min(axis=(0, 2)) < 100 * training[0].min(axis=1) + 1).all():
        raise InputError("Training diverged from the start. Lower the learning rate, or choose a tamer init or domain.")
    return [
        Outcome(
            network=ensemble.network(seed, kept.snapshot),
            candidate=kept.candidate,
            best_step=kept.step,
            ending=ending,
            steps=checked,
            training_loss=training[:, seed],
            validation_loss=validation[:, seed],
        )
        for seed, kept in sorted(best.items())
    ]


def seconds_per_step(data: LearningSet, arms: Sequence[Settings]) -> list[float]:
    """For each arm, the time of a step of one network alone: the lower quartile, since other programs add to it."""
    rows = data.training_rows
    steps, batch_size = arms[0].plan(rows)
    batches = _batches([data], *_stack([data]), batch_size)
    networks = [Ensemble([data], arm, arm.candidates(rows)[:1]) for arm in arms]
    # The arms take turns of ten steps, so that a change in the machine's load reaches all of them alike.
    times = np.empty((min(max(steps // 100, 3), 30), len(arms), 10))
    with _stepping(networks[-1], batch_size):
        for turn, arm, step in np.ndindex(times.shape):
            start = time.perf_counter()
            networks[arm].step(*next(batches), 1)
            times[turn, arm, step] = time.perf_counter() - start
    return np.quantile(times, 0.25, axis=(0, 2)).tolist()


@contextmanager
def _stepping(ensemble: Ensemble, batch_size: int) -> Iterator[None]:
    """Small steps run on one thread: more gain little, change the rounding, and spin when the cores are busy."""
    threads = torch.get_num_threads()
    if max(ensemble.members * max(ensemble.settings.hidden) * batch_size, len(ensemble.optimizer.values)) <= _SMALL:
        torch.set_num_threads(1)
    try:
        with torch.enable_grad():
            yield
    finally:
        torch.set_num_threads(threads)


def _check_steps(steps: int) -> set[int]:
    """When to check the losses: at even gaps, and more often at first, since a small table is soon learned."""
    gap = min(max(steps // 40, 1), 1000)
    early = {round(4 * 1.2**n) for n in range(40)}
    return {step for step in early if step < 5 * gap} | {*range(5 * gap, steps, gap), steps}


def _stack(sets: Sequence[LearningSet]) -> tuple[Tensor, Tensor]:
    """The inputs, (seeds, rows, inputs), with zeros for those that a seed lacks; and the targets, (seeds, rows)."""
    rows, width = len(sets[0].inputs), max(data.inputs.shape[1] for data in sets)
    x = np.zeros((len(sets), rows, width), dtype=np.float32)
    for block, data in zip(x, sets, strict=True):
        block[:, : data.inputs.shape[1]] = data.inputs[:, data.input_order]
    y = torch.from_numpy(np.stack([data.targets for data in sets]))
    return torch.from_numpy(x), y.float() if y.is_floating_point() else y


def _batches(sets: Sequence[LearningSet], x: Tensor, y: Tensor, size: int) -> Iterator[tuple[Tensor, Tensor]]:
    """Endless batches of the training rows, shuffled anew for each pass and each seed."""
    generators = [np.random.default_rng([data.seed, 3]) for data in sets]
    rows, (seeds, stride, inputs) = sets[0].training_rows, x.shape
    while True:
        # Row numbers in `x` with its seeds laid end to end. Rows that do not fill a batch sit this pass out.
        order = np.stack([g.permutation(rows)[: rows - rows % size] + n * stride for n, g in enumerate(generators)])
        index = torch.from_numpy(order).view(seeds, -1, size).transpose(0, 1)
        # Gathering many batches in one call is quicker than gathering each.
        for part in index.split(max(_GATHERED_VALUES // (seeds * size * inputs), 1)):
            x_part = x.view(-1, inputs).index_select(0, part.flatten()).view(*part.shape, inputs)
            yield from zip(x_part, y.take(part), strict=True)
