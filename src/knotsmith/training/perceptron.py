"""A trained multilayer perceptron as plain arrays, evaluated in NumPy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError, require_integer
from knotsmith.core.piecewise import PiecewisePolynomial

_CHUNK = 32_768  # values in one layer at a time, so that they stay in the cache


@dataclass(frozen=True, eq=False)
class Layer:
    weight: NDArray[np.float32]  # (outputs, inputs)
    bias: NDArray[np.float32]
    points: Floats | None = None  # (outputs, knots): the control points of the splines that follow
    pieces: Floats | None = None  # (outputs, knots + 1, degree + 1): the same curves, as `PiecewisePolynomial.pieces`


@dataclass(frozen=True, eq=False)
class Perceptron:
    """Every layer but the last is followed by the activation."""

    layers: list[Layer]
    activation: str
    knots: Floats  # their positions; empty for a standard activation

    @property
    def widths(self) -> list[int]:
        return [self.layers[0].weight.shape[1], *(len(layer.bias) for layer in self.layers)]

    @property
    def parameters(self) -> int:
        weights = sum(layer.weight.size + layer.bias.size for layer in self.layers)
        return weights + len(self.knots) * sum(self.widths[1:-1])

    def __call__(self, inputs: NDArray[Any]) -> Floats:
        """(rows, outputs) from standardised inputs."""
        rows = max(_CHUNK // max(self.widths[1:]), 64)
        parts = [list(self.sums(inputs[start : start + rows]))[-1] for start in range(0, len(inputs) or 1, rows)]
        return np.concatenate(parts)

    def sums(self, inputs: NDArray[Any]) -> Iterator[Floats]:
        """Each layer's weighted sums: the activations' inputs, and last the network's outputs."""
        values = np.asarray(inputs, dtype=np.float64)
        for number, layer in enumerate(self.layers):
            values = (self.activate(number - 1, values) if number else values) @ layer.weight.T + layer.bias
            yield values

    def curve(self, layer: int, channel: int) -> PiecewisePolynomial:
        """The learned activation of one neuron. Hidden layers and their neurons count from 0."""
        pieces = self.layers[require_integer("layer", layer, 0, len(self.layers) - 2)].pieces
        if pieces is None:
            name = self.activation
            raise InputError(f"This network uses {name} and has no learned curves. Use the function {name} itself.")
        rows = pieces[require_integer("channel", channel, 0, len(pieces) - 1)]
        return PiecewisePolynomial(self.knots, rows[1:-1], rows[[0, -1]])

    def activate(self, number: int, x: Floats) -> Floats:
        """A hidden layer's outputs from its sums, (rows, neurons)."""
        layer = self.layers[number]
        if layer.pieces is None:
            from knotsmith.functions import as_target

            return as_target(self.activation)(x.ravel()).reshape(x.shape)
        # The knots are uniform, so all the neurons' pieces are found at once, without a search.
        cell = np.nan_to_num((x - self.knots[0]) / (self.knots[1] - self.knots[0]) + 1).clip(0, len(self.knots))
        piece = cell.astype(np.intp)
        offset = x - np.r_[self.knots[0], self.knots][piece]
        piece += np.arange(x.shape[1]) * layer.pieces.shape[1]
        value = np.zeros_like(x)
        for column in layer.pieces.reshape(-1, layer.pieces.shape[2]).T[::-1]:
            value = value * offset + column[piece]
        return value
