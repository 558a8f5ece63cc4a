"""Many small networks of one shape, stacked into a single PyTorch module.

A step of a small network costs mostly Python's overhead, so networks that train together are nearly free. Each seed
has a network for every candidate, and member `seed * candidates + candidate` starts from its seed's weights.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from knotsmith.nn import Spline
from knotsmith.training.data.learning_set import LearningSet
from knotsmith.training.descent.modules import STANDARD_MODULES
from knotsmith.training.settings import Settings


class StackedLayer(nn.Module):
    """A linear layer and its activation, for every member."""

    def __init__(self, start: Tensor, activation: nn.Module | None) -> None:
        """`start` is (members, outputs, inputs + 1), with the biases last."""
        super().__init__()
        self.weight = nn.Parameter(start[..., :-1].contiguous())
        self.bias = nn.Parameter(start[..., -1:].contiguous())
        self.activation = activation

    def forward(self, x: Tensor) -> Tensor:
        """(members, outputs, rows) from (members, inputs, rows), or from (seeds, inputs, rows)."""
        weight: Tensor = self.weight
        bias: Tensor = self.bias
        activation, members, rows = self.activation, weight.shape[0], x.shape[2]
        if len(x) < members:  # A seed's candidates share their input, so one product serves them all.
            weight, bias = weight.view(len(x), -1, weight.shape[2]), bias.view(len(x), -1, 1)
        sums = torch.baddbmm(bias, weight, x)
        # To the activation, the neurons of all members are the channels of one wide layer.
        return (sums if activation is None else activation(sums.view(1, -1, rows))).view(members, -1, rows)


class StackedNetworks(nn.Module):
    def __init__(self, sets: Sequence[LearningSet], settings: Settings, candidates: int, inputs: int) -> None:
        """`inputs` is the most that any seed has. A seed that saw fewer categories gets inputs that are always zero."""
        super().__init__()
        layers = []
        by_layer = zip(*(_initial_weights(data, settings.hidden, inputs) for data in sets), strict=True)
        for depth, by_seed in enumerate(by_layer):
            start = torch.tensor(np.stack(by_seed), dtype=torch.float32).repeat_interleave(candidates, dim=0)
            is_hidden = depth < len(settings.hidden)
            layers.append(StackedLayer(start, _activation(settings, start[..., 0].numel()) if is_hidden else None))
        self.layers = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        """(members, outputs, rows) from (seeds, rows, inputs)."""
        return self.layers(x.transpose(1, 2))


def _activation(settings: Settings, neurons: int) -> nn.Module:
    if not settings.is_spline:
        return STANDARD_MODULES[settings.activation]()
    return Spline(
        neurons,
        basis=settings.activation,
        init=settings.init,
        knots=settings.knots,
        domain=settings.domain,
        dtype=torch.float32,
    )


def _initial_weights(data: LearningSet, hidden: Sequence[int], padded: int) -> list[np.ndarray]:
    """Each layer's weights, with its biases as a last column, uniform within 1 / sqrt(inputs) as in `nn.Linear`."""
    generator = np.random.default_rng([data.seed, 2])
    inputs = data.inputs.shape[1]
    layers = [
        generator.uniform(-1, 1, (after, before + 1)) / before**0.5
        for before, after in pairwise([inputs, *hidden, data.target.outputs])
    ]
    # An input that is zero in every training row gets no gradient, so its weights must not start as noise.
    layers[0][:, :-1] *= np.take(data.inputs[: data.training_rows].any(axis=0), data.input_order)
    layers[0] = np.insert(layers[0], [inputs] * (padded - inputs), 0, axis=1)
    return layers
