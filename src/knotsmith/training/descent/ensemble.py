"""A stack of networks with its loss and its optimiser: every candidate of every seed, trained side by side."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from knotsmith.core.errors import InputError
from knotsmith.nn import Spline
from knotsmith.training.data.learning_set import LearningSet
from knotsmith.training.descent.networks import StackedLayer, StackedNetworks
from knotsmith.training.descent.optimizer import FlatAdamW, Group
from knotsmith.training.perceptron import Layer, Perceptron
from knotsmith.training.settings import MAX_PARAMETERS, Rates, Settings

_VALUES_AT_ONCE = 2**18  # in one layer while the loss is checked, so that they stay in the cache


class Ensemble:
    """Its methods take inputs `x` of (seeds, rows, inputs), and targets `y` of (seeds, rows): values, or classes."""

    def __init__(self, sets: Sequence[LearningSet], settings: Settings, candidates: Sequence[Rates]) -> None:
        self.sets, self.settings, self.candidates = sets, settings, candidates
        self.members = len(sets) * len(candidates)
        inputs = max(data.inputs.shape[1] for data in sets)
        if (count := settings.count_parameters(inputs, sets[0].target.outputs)) > MAX_PARAMETERS:
            raise InputError(
                f"The network has {count:,} parameters; the limit is {MAX_PARAMETERS:,}. Make it narrower."
            )
        self.networks = StackedNetworks(sets, settings, len(candidates), inputs)
        self.layers = [layer for layer in self.networks.layers if isinstance(layer, StackedLayer)]
        rates, decays = torch.tensor(list(candidates) * len(sets), dtype=torch.float32).T
        groups = []
        for layer in self.layers:
            groups += [Group(layer.weight, rates, decays), Group(layer.bias, rates, torch.zeros_like(decays))]
            if isinstance(layer.activation, Spline):
                knot_rates = rates * settings.knot_rate
                smoother = _smoother(settings, float(knot_rates.max()))
                groups.append(Group(layer.activation.offset, knot_rates, decays, smoother))
        self.optimizer = FlatAdamW(groups)

    @property
    def steps(self) -> int:
        return self.optimizer.steps

    def __call__(self, x: Tensor) -> Tensor:
        """(seeds, candidates, outputs, rows)."""
        return self.networks(x).view(len(x), len(self.candidates), -1, x.shape[1])

    def row_losses(self, x: Tensor, y: Tensor) -> Tensor:
        """(seeds, candidates, 1, rows): the squared error, or for classes the cross-entropy."""
        outputs, y = self(x), y[:, None, None]
        if y.is_floating_point():
            return torch.nn.functional.mse_loss(outputs, y.expand_as(outputs), reduction="none")
        return -outputs.log_softmax(2).gather(2, y.expand(-1, len(self.candidates), 1, -1))

    def step(self, x: Tensor, y: Tensor, schedule: float) -> None:
        # Members share no parameters, so the sum of their losses gives each one its own gradient.
        self.optimizer.step(self.row_losses(x, y).sum(), schedule)

    @torch.no_grad()
    def losses(self, x: Tensor, y: Tensor) -> np.ndarray:
        """(seeds, candidates): the mean loss under the running average of the weights, which is what is kept."""
        rows = max(_VALUES_AT_ONCE // (self.members * max(self.settings.hidden)), 128)
        total = torch.zeros(len(x), len(self.candidates), dtype=torch.float64)
        with self.optimizer.averaged():
            for x_part, y_part in zip(x.split(rows, dim=1), y.split(rows, dim=1), strict=True):
                total += self.row_losses(x_part, y_part).sum((2, 3))
        return (total / x.shape[1]).nan_to_num(torch.inf, torch.inf).numpy()

    def snapshot(self, seed: int, candidate: int) -> list[np.ndarray]:
        """A copy of one member's averaged parameters, each flat: for each layer the weights, biases and any knots."""
        member, parts = seed * len(self.candidates) + candidate, self.optimizer.average.split(self.optimizer.sizes)
        return [part.view(self.members, -1)[member].numpy().copy() for part in parts]

    def network(self, seed: int, snapshot: list[np.ndarray]) -> Perceptron:
        parts, layers, knots = iter(snapshot), list[Layer](), np.empty(0)
        for stacked in self.layers:
            weight, bias, spline = next(parts).reshape(stacked.weight.shape[1:]), next(parts), stacked.activation
            if not layers:  # Back to the table's order of inputs, without those that only other seeds have.
                weight = weight[:, np.argsort(self.sets[seed].input_order)]
            if isinstance(spline, Spline):
                points = spline.initial[0].numpy() + next(parts).reshape(len(bias), -1)
                pieces = np.stack([spline.grid.curve(row).pieces[1] for row in points])
                layers.append(Layer(weight, bias, points, pieces))
                knots = spline.grid.positions
            else:
                layers.append(Layer(weight, bias))
        return Perceptron(layers, self.settings.activation, knots)


def _smoother(settings: Settings, knot_rate: float) -> Tensor:
    """Weight decay on the second differences of each curve's change. Adam leaves knots that few rows reach ragged."""
    # Divided by 4, a zigzag, which is the roughest shape, decays at exactly the strength that was asked for.
    bends = torch.eye(settings.knots, dtype=torch.float32).diff(n=2, dim=0) / 4
    # A step that removed more than the whole zigzag would make it grow.
    strength = min(settings.smoothing, 1 / max(knot_rate, 1e-9))
    return strength * bends.T @ bends
