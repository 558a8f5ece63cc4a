"""Rows of real values as rows of codes, with a format for each column, and back."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.format import Format, nearest_codes
from knotsmith.network.integer import IntegerNetwork


def encode(formats: Sequence[Format], values: Floats) -> Ints:
    """As each format's own `encode`."""
    return _rounded(formats, values, 0)


def outside(formats: Sequence[Format], values: Floats) -> Bools:
    """Which values saturate."""
    return np.asarray(_rounded(formats, values, 1) != _rounded(formats, values, 0))


def saturated(network: IntegerNetwork, rows: Floats) -> Bools:
    """For each of (rows, inputs), whether an input or a neuron saturates."""
    formats = network.input_formats
    return np.asarray(outside(formats, rows).any(axis=1) | (network.saturations(encode(formats, rows)) > 0))


def _rounded(formats: Sequence[Format], values: Floats, slack: int) -> Ints:
    scales, zero_points = np.array([(form.scale, form.zero_point) for form in formats]).T
    lows, highs = np.array([(form.min_code, form.max_code) for form in formats]).T
    return nearest_codes(values, scales, zero_points, lows - slack, highs + slack)


def decode(formats: Sequence[Format], codes: ArrayLike) -> Floats:
    """Where all the formats agree, the codes may have any shape."""
    scales, zero_points = np.array([(form.scale, form.zero_point) for form in formats]).T
    if not (np.ptp(scales) or np.ptp(zero_points)):
        return formats[0].decode(codes)
    return (np.asarray(codes) - zero_points) * scales
