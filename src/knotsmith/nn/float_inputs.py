"""For `Compiled` units whose input is floating point: each input's bit pattern, and the slope at each pattern."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from knotsmith.core.arrays import Floats
from knotsmith.core.floating import FloatLayout

_WIDE_STEP = 2.0**-20


def patterns(x: Tensor, layout: FloatLayout) -> Tensor:
    """`layout.encode` on a tensor, as float64."""
    size = x.double().abs().clamp(max=float(layout.at_rank(layout.top_rank)))
    exponent = torch.frexp(size.nan_to_num(0).clamp(min=2.0**layout.least_exponent)).exponent.long() - 1
    # The power of two is put together from its bits, since `ldexp` and `exp2` are not exact on every device.
    per_step = ((1023 + layout.mantissa_bits - exponent) << 52).view(torch.float64)
    rank = (size * per_step).round() + ((exponent - layout.least_exponent) << layout.mantissa_bits)
    return rank.nan_to_num(layout.quiet_nan) + layout.sign_bit * x.signbit()


def slopes(function: Callable[[Floats], Floats], layout: FloatLayout) -> Floats:
    """The mean slope over each pattern's cell of real inputs."""
    x = layout.decode(np.arange(1 << layout.bits))
    x = np.where(np.isfinite(x), x, 0)
    half = layout.step(x) / 2
    with np.errstate(all="ignore"):
        rise = function(x + half) - function(x - half)
        # Near 0 a cell is so narrow that a function such as a sigmoid does not move across it in float64.
        is_lost = (np.abs(rise) <= 1e-9 * np.abs(function(x))) & (half < _WIDE_STEP)
        wide = (function(x + _WIDE_STEP) - function(x - _WIDE_STEP)) / (2 * _WIDE_STEP)
        return np.nan_to_num(np.where(is_lost & (function(x) != 0), wide, rise / (2 * half)), posinf=0, neginf=0)
