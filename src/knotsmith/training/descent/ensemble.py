"""Many small networks of one shape as a single batched model, with one optimiser over one flat vector.

A step of a small network costs mostly Python's overhead, so seeds and learning rates that train together are
nearly free. Member `seed * candidates + candidate` starts from its seed's weights and sees its seed's batches.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from knotsmith.core.errors import InputError
from knotsmith.nn import Spline
from knotsmith.training.data.learning_set import LearningSet
from knotsmith.training.descent.modules import STANDARD_MODULES
from knotsmith.training.network import Layer, Perceptron
from knotsmith.training.settings import MAX_PARAMETERS, Rates, Settings

_MOMENTUM, _MEMORY, _AVERAGING = 0.9, 0.99, 0.99


class Ensemble:
    def __init__(self, sets: Sequence[LearningSet], settings: Settings, candidates: Sequence[Rates]) -> None:
        self.sets, self.settings, self.candidates = sets, settings, candidates
        self.members = len(sets) * len(candidates)
        # Seeds can differ in the categories that they saw; the narrower ones get inputs that are always zero.
        inputs, outputs = (
            max(data.inputs.shape[1] for data in sets),
            sets[0].target.outputs,
        )
        if (count := settings.count_parameters(inputs, outputs)) > MAX_PARAMETERS:
            raise InputError(
                f"The network has {count:,} parameters; the limit is {MAX_PARAMETERS:,}. Make it narrower."
            )
        self.layers: list[tuple[Tensor, Tensor, Callable[[Tensor], Tensor] | None]] = []
        self.parameters: list[Tensor] = []
        rates, decays = [], []
        rate, decay = (
            torch.tensor(values * len(sets), dtype=torch.float32) for values in zip(*candidates, strict=True)
        )
        starts = zip(*(_initial_weights(data, settings.hidden, inputs) for data in sets), strict=True)
        for number, start in enumerate(starts):
            both = torch.tensor(np.stack(start), dtype=torch.float32).repeat_interleave(len(candidates), dim=0)
            weight, bias = (part.contiguous().requires_grad_() for part in (both[..., :-1], both[..., -1:]))
            activation = self._activation(weight.shape[1]) if number < len(settings.hidden) else None
            self.layers.append((weight, bias, activation))
            self.parameters += [weight, bias]
            rates += [rate, rate]
            decays += [decay, 0 * decay]
            if isinstance(activation, Spline):
                self.parameters.append(activation.offset)
                rates.append(rate * settings.knot_rate)
                decays.append(decay)
        self._sizes = [parameter.numel() for parameter in self.parameters]
        self._rate, self._decay = (
            torch.cat(
                [value.repeat_interleave(size // self.members) for value, size in zip(values, self._sizes, strict=True)]
            )
            for values in (rates, decays)
        )
        self.flat = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.flat, self.parameters)  # Every parameter becomes a view of the vector.
        self.average = self.flat.clone()
        self._mean, self._square = torch.zeros_like(self.flat), torch.zeros_like(self.flat)
        self._update = torch.empty_like(self.flat)
        self._offsets = [  # each spline layer's offsets, beside their part of the update
            (parameter.detach(), part.view_as(parameter))
            for parameter, part in zip(self.parameters, self._update.split(self._sizes), strict=True)
            if parameter.ndim == 2
        ]
        self._smoother = _smoother(settings, float(rate.max()))
        self.steps = 0

    def __call__(self, x: Tensor) -> Tensor:
        """(seeds, candidates, outputs, rows) from (seeds, rows, inputs)."""
        rows, values = x.shape[1], x.transpose(1, 2)
        for weight, bias, activation in self.layers:
            if len(values) < self.members:  # A seed's candidates share their input, and so one product.
                weight, bias = weight.view(len(x), -1, weight.shape[2]), bias.view(len(x), -1, 1)
            values = torch.baddbmm(bias, weight, values)
            if activation is not None:
                values = activation(values.view(1, -1, rows)).view(self.members, -1, rows)
        return values.view(len(x), len(self.candidates), -1, rows)

    def step(self, x: Tensor, y: Tensor, schedule: float) -> None:
        """One step of AdamW on the squared error or, for integer `y` (seeds, rows), on the cross-entropy."""
        outputs, y = self(x), y[:, None, None]
        # Both losses have the gradient `prediction - target`, up to a constant that Adam divides out.
        if y.is_floating_point():
            residual = outputs.detach() - y
        else:
            residual = (
                outputs.detach().softmax(2).scatter_(2, y.expand(-1, len(self.candidates), 1, -1), -1, reduce="add")
            )
        parts = torch.autograd.grad(outputs, self.parameters, residual)
        # The constant keeps the moments of an idle knot from decaying into denormal numbers, which are slow.
        gradient = torch.cat([part.reshape(-1) for part in parts]).add_(1e-15)
        self.steps += 1
        self._mean.lerp_(gradient, 1 - _MOMENTUM)
        self._square.lerp_(gradient.square_(), 1 - _MEMORY)
        unbias = (1 - _MEMORY**self.steps) ** 0.5 / (1 - _MOMENTUM**self.steps)
        update = torch.mul(self.flat, self._decay, out=self._update)
        for offsets, part in self._offsets:
            part.addmm_(offsets, self._smoother)
        update.addcdiv_(self._mean, self._square.sqrt().add_(1e-6), value=unbias)
        self.flat.addcmul_(update, self._rate, value=-schedule)
        self.average.lerp_(self.flat, max(1 - _AVERAGING, 10 / (self.steps + 9)))

    @torch.no_grad()
    def losses(self, x: Tensor, y: Tensor) -> np.ndarray:
        """(seeds, candidates): the mean loss under the running average of the weights, which is what is kept."""
        current = self.flat.clone()
        self.flat.copy_(self.average)
        total = torch.zeros(len(x), len(self.candidates), dtype=torch.float64)
        rows = max(2**18 // (self.members * max(self.settings.hidden)), 128)
        for x_part, y_part in zip(x.split(rows, dim=1), y[:, None, None].split(rows, dim=3), strict=True):
            outputs = self(x_part)
            if y.is_floating_point():
                total += (outputs - y_part).square_().sum((2, 3))
            else:
                total -= outputs.log_softmax(2).take_along_dim(y_part, dim=2).sum((2, 3))
        self.flat.copy_(current)
        return (total / x.shape[1]).nan_to_num(torch.inf, torch.inf).numpy()

    def snapshot(self, seed: int, candidate: int) -> list[np.ndarray]:
        """A copy of one member's averaged parameters."""
        member = seed * len(self.candidates) + candidate
        return [part.view(self.members, -1)[member].numpy().copy() for part in self.average.split(self._sizes)]

    def network(self, seed: int, snapshot: list[np.ndarray]) -> Perceptron:
        parts, layers, knots = iter(snapshot), list[Layer](), np.empty(0)
        for stacked, _, activation in self.layers:
            weight, bias = next(parts).reshape(stacked.shape[1:]), next(parts)
            if not layers:
                weight = weight[:, np.argsort(self.sets[seed].input_order)]
            if isinstance(activation, Spline):
                points = activation.initial[0].numpy() + next(parts).reshape(len(bias), -1)
                pieces = np.stack([activation.grid.curve(row).pieces[1] for row in points])
                layers.append(Layer(weight, bias, points, pieces))
                knots = activation.grid.positions
            else:
                layers.append(Layer(weight, bias))
        return Perceptron(layers, self.settings.activation, knots)

    def _activation(self, width: int) -> nn.Module:
        settings = self.settings
        if not settings.is_spline:
            return STANDARD_MODULES[settings.activation]()
        return Spline(
            self.members * width,
            basis=settings.activation,
            init=settings.init,
            knots=settings.knots,
            domain=settings.domain,
            dtype=torch.float32,
        )


def _smoother(settings: Settings, rate: float) -> Tensor:
    """Weight decay on the offsets' second differences. Adam alone leaves knots that few rows reach ragged."""
    bends = torch.eye(settings.knots, dtype=torch.float32).diff(n=2, dim=0) / 4  # A zigzag decays at the full strength.
    stable = 1 / max(rate * settings.knot_rate, 1e-9)
    return min(settings.smoothing, stable) * bends.T @ bends


def _initial_weights(data: LearningSet, hidden: Sequence[int], padded: int) -> list[np.ndarray]:
    """Each layer's weights, with its biases as a last column, uniform within one over the root of the fan-in."""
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
