"""A float network's values and gradients. Arrays here are (values, rows)."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knotsmith.core.arrays import Floats, Ints
from knotsmith.network.floating import Activation, FloatNetwork, Layer, Maxima, by_curve


class PlacedLayer(NamedTuple):
    """A layer with only the columns that it reads, so that its cost does not grow with the layers before it."""

    layer: Layer
    own: slice  # the numbers of its values
    sources: Ints
    weight: sparse.csr_array  # (own, sources); empty for maxima


class Trace(NamedTuple):
    sums: Floats  # before each value's curve; the value itself where there is none
    values: Floats


class Flow:
    def __init__(self, network: FloatNetwork) -> None:
        self.network, self.inputs, self.count = network, network.starts[0], network.starts[-1]
        self.layers = [_placed(layer, start) for layer, start in zip(network.layers, network.starts, strict=False)]
        self.curves: list[Activation | None] = [None] * self.count
        for layer, own, _, _ in self.layers:
            if not isinstance(layer, Maxima) and layer.curves:
                self.curves[own] = layer.curves

    def by_curve(self, numbers: Iterable[int]) -> list[tuple[Activation, Ints]]:
        """Each curve, with those of these values that have it."""
        return by_curve(self.curves, numbers)

    def forward(self, x: Floats) -> Trace:
        """For inputs (rows, inputs). A curve may give NaN outside its domain."""
        sums, values = np.empty((2, self.count, len(x)))
        sums[: self.inputs] = values[: self.inputs] = x.T
        for layer, own, sources, weight in self.layers:
            if isinstance(layer, Maxima):
                sums[own] = values[own] = layer(values.T).T
            else:
                sums[own] = weight @ values[sources] + layer.bias[:, None]
                values[own] = layer.activate(sums[own].T).T
        return Trace(sums, values)

    def slopes(self, trace: Trace, nudges: Floats) -> Floats:
        """Of each curve, between points `nudges` to either side, so that a jump or a staircase counts too."""
        slopes = np.ones(trace.sums.shape)
        for curve, numbers in self.by_curve(range(self.count)):
            z, nudge = trace.sums[numbers], nudges[numbers, None]
            slopes[numbers] = (curve(z + nudge) - curve(z - nudge)) / (2 * nudge)
        return np.nan_to_num(slopes, copy=False, posinf=0, neginf=0)

    def backward(self, trace: Trace, slopes: Floats, of_values: Floats, of_sums: Floats | None = None) -> Floats:
        """The gradient by each value, of `of_values * values + of_sums * sums`. It is built in `of_values`."""
        gradient, rows = of_values, np.arange(of_values.shape[1])
        for layer, own, sources, weight in reversed(self.layers):
            by_sums = gradient[own] * slopes[own] + (0 if of_sums is None else of_sums[own])
            if isinstance(layer, Maxima):
                winners = np.take_along_axis(layer.groups, trace.values[layer.groups].argmax(axis=1), axis=1)
                np.add.at(gradient, (winners, rows), by_sums)
            else:
                gradient[sources] += weight.T @ by_sums
        return gradient


def _placed(layer: Layer, start: int) -> PlacedLayer:
    own = slice(start, start + len(layer))
    if isinstance(layer, Maxima):
        return PlacedLayer(layer, own, np.unique(layer.groups), sparse.csr_array((len(layer), 0)))
    sources, columns = np.unique(layer.weight.indices, return_inverse=True)
    weight = sparse.csr_array((layer.weight.data, columns, layer.weight.indptr), (len(layer), len(sources)), copy=True)
    weight.sum_duplicates()
    return PlacedLayer(layer, own, sources.astype(np.int64), weight)
