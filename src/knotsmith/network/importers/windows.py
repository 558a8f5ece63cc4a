"""Convolution and pooling, on tensors (batch, channels, *space) with any number of axes in space."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from knotsmith.core.arrays import Ints
from knotsmith.network.importers.operators import along, require_constant
from knotsmith.network.importers.recording import Signal

_PADDING = -1
_BEYOND = -2  # past the padding too, or past the end of a window that is shorter than the others


@dataclass(frozen=True)
class Slide:
    """How a window moves along one axis."""

    size: int
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0  # padding
    after: int = 0
    ceil: bool = False  # whether a last window may overhang the padding

    @property
    def count(self) -> int:
        """Of windows."""
        room = self.size + self.before + self.after - self.dilation * (self.kernel - 1) - 1
        count = (-(-room // self.stride) if self.ceil else room // self.stride) + 1
        if count < 1:
            raise ValueError(f"a window of {self.kernel} does not fit in {self.size} values")
        return count - (self.ceil and (count - 1) * self.stride >= self.size + self.before)

    def transposed(self, extra: int) -> "Slide":
        """The slide that has `size` windows, over an axis with `extra` more places than that takes."""
        reach = (self.size - 1) * self.stride + self.dilation * (self.kernel - 1) + 1
        return replace(self, size=reach - self.before - self.after + extra, after=self.after - extra)

    def taps(self) -> Ints:
        """(windows, kernel): the place that each tap reads."""
        places = np.arange(self.count)[:, None] * self.stride + np.arange(self.kernel) * self.dilation - self.before
        outside = np.where(places >= self.size + self.after, _BEYOND, _PADDING)
        return np.where((places >= 0) & (places < self.size), places, outside)


@dataclass(frozen=True)
class Spread:
    """`count` windows that cover an axis evenly, as in adaptive pooling."""

    size: int
    count: int

    @property
    def kernel(self) -> int:
        return -(-self.size // self.count) + (self.size % self.count > 0)

    def taps(self) -> Ints:
        windows = np.arange(self.count)[:, None]
        places = windows * self.size // self.count + np.arange(self.kernel)
        return np.where(places * self.count < (windows + 1) * self.size, places, _BEYOND)


def _taps(axes: Sequence[Slide | Spread]) -> Ints:
    """(windows, taps) over all axes together, as places in the flattened space."""
    places = np.zeros((1, 1), dtype=np.int64)
    for axis in axes:
        outer, inner = places[:, None, :, None], axis.taps()[None, :, None, :]
        worst = np.minimum(outer, inner)
        places = np.where(worst < 0, worst, outer * axis.size + inner).reshape(len(outer) * axis.count, -1)
    return places


def _kernel_matrix(x: Signal, weight: Any, groups: int, axes: Sequence[Slide]) -> sparse.csr_array:
    """(filters * windows, channels * space), for a weight (filters, channels of a group, *kernel)."""
    filters, members = weight.shape[:2]
    windows, space = math.prod(axis.count for axis in axes), math.prod(axis.size for axis in axes)
    flat = weight.reshape(filters, members, -1)
    x.recording.require_room(windows * max(int(np.count_nonzero(flat)), filters, flat.shape[2]))
    own, member, tap = flat.nonzero()
    places = _taps(axes)[:, tap]  # (windows, weights)
    rows = own * windows + np.arange(windows)[:, None]
    columns = (own // (filters // groups) * members + member) * space + places
    inside = places >= 0
    entries = np.broadcast_to(flat[own, member, tap].astype(np.float64), places.shape)[inside]
    shape = (filters * windows, groups * members * space)
    return sparse.csr_array((entries, (rows[inside], columns[inside])), shape=shape)


def convolution(x: Signal, weight: Any, bias: Any, groups: int, axes: Sequence[Slide], *, transposed: bool) -> Signal:
    """If `transposed`, `axes` describe the ordinary convolution from the result back to x."""
    require_constant("its weights", weight)
    matrix = _kernel_matrix(x, weight, groups, axes)
    result = x.recording.linear(x.reshape(x.shape[0], -1), matrix.T if transposed else matrix)
    result = result.reshape(x.shape[0], -1, *(axis.size if transposed else axis.count for axis in axes))
    return result if bias is None else result + along(1, result, bias)


def pooled(kind: str, x: Signal, axes: Sequence[Slide | Spread], *, count_padding: bool = False) -> Signal:
    """The "max", "mean" or "sum" of each window over the last axes of x."""
    recording, lead = x.recording, x.shape[: -len(axes)]
    size = math.prod(axis.count * axis.kernel for axis in axes)
    recording.require_room(size)
    places, planes = _taps(axes), x.reshape(*lead, -1)
    if kind == "max":
        recording.require_elements(math.prod(lead) * size)
        members = np.where(places >= 0, planes.tags[..., places.clip(0)], recording.tags(-np.inf))
        result = recording.largest(x.holding(members))
    else:
        counts = (places >= (_PADDING if count_padding else 0)).sum(axis=1) if kind == "mean" else np.ones(len(places))
        windows, taps = np.nonzero(places >= 0)
        entries = (1 / counts[windows], (windows, places[windows, taps]))
        result = recording.linear(planes, sparse.csr_array(entries, shape=(len(places), planes.shape[-1])))
    return result.reshape(*lead, *(axis.count for axis in axes))
