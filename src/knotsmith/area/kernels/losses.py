"""Kernels for the loss on a batch: squared error for one output, and cross-entropy for several.

A change of the outputs changes each row's loss by a `linear` part, the gradient times the step, and a `bend`, the
rest. Both losses are convex, so a bend is never negative.
"""

from typing import Any

import numpy as np

from knotsmith.area.parts import Shorts, Singles
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import compiled, compiled_sums

_F: Any = np.float32  # Any, since kernels hand these back to Python as floats
_LOG_2 = 0.6931471805599453
_WILD_STEP = 20  # logits; past this `_exp` could saturate and hide a rise in the loss


@compiled
def _exp(x: float) -> float:
    """To a few parts in a million, and with no call that would keep a loop from being vectorised."""
    x = min(max(x * _F(1 / _LOG_2), _F(-80)), _F(80))
    whole = np.floor(x + _F(0.5))
    t = (x - whole) * _F(_LOG_2)
    series = _F(1) + t * (_F(1) + t * (_F(1 / 2) + t * (_F(1 / 6) + t * (_F(1 / 24) + t * _F(1 / 120)))))
    return series * np.int32(np.int32(whole) + 127 << 23).view(_F)


@compiled
def _log(x: float) -> float:
    pattern = _F(x).view(np.int32)
    exponent = np.int32(np.int32(pattern - 0x3F3504F3) >> 23)  # that is the pattern of the square root of a half
    mantissa = np.int32(pattern - (exponent << 23)).view(_F)
    t = (mantissa - _F(1)) / (mantissa + _F(1))
    return _F(exponent) * _F(_LOG_2) + t * (_F(2) + t * t * (_F(2 / 3) + t * t * _F(2 / 5)))


@compiled_sums
def squared_loss(output: Shorts, scale: float, target: Singles) -> float:
    total = _F(0)
    for row in range(len(output)):
        error = _F(output[row]) * _F(scale) - target[row]
        total += error * error
    return total / len(output)


@compiled_sums
def squared_change(old: Shorts, new: Shorts, scale: float, target: Singles, linear: Singles, bend: Singles) -> float:
    total = _F(0)
    for row in range(len(linear)):
        step = (_F(new[row]) - _F(old[row])) * _F(scale)
        linear[row], bend[row] = _F(2) * (_F(old[row]) * _F(scale) - target[row]) * step, step * step
        total += linear[row] + bend[row]
    return total / len(linear)


@compiled_sums
def entropy_loss(sums: Shorts, outputs: Ints, scale: float, targets: Singles, powers: Singles) -> float:
    """Fills the rows of `powers`: each class's exponential, then one over their sum, then the logit they start from."""
    rows, total = sums.shape[1], 0.0
    origin = powers[-1]
    origin[:] = -np.inf
    for output in outputs:
        scores = sums[output]
        for row in range(rows):
            origin[row] = max(origin[row], _F(scores[row]) * _F(scale))
    update_powers(sums, outputs + 1, outputs, scale, powers)
    for k in range(len(outputs)):
        scores, target, part = sums[outputs[k]], targets[k], _F(0)
        for row in range(rows):
            part -= target[row] * (_F(scores[row]) * _F(scale) - origin[row])
        total += part
    inverse, part = powers[-2], _F(0)
    for row in range(rows):
        part -= _log(inverse[row])
    return (total + part) / rows


@compiled
def update_powers(sums: Shorts, old: Ints, new: Ints, scale: float, powers: Singles) -> None:
    inverse, origin = powers[-2], powers[-1]
    inverse[:] = 0
    for k in range(len(new)):
        scores, power = sums[new[k]], powers[k]
        if old[k] != new[k]:
            for row in range(len(power)):
                power[row] = _exp(_F(scores[row]) * _F(scale) - origin[row])
        for row in range(len(power)):
            inverse[row] += power[row]
    for row in range(len(inverse)):
        inverse[row] = _F(1) / inverse[row]


@compiled_sums
def entropy_change(
    sums: Shorts, old: Ints, new: Ints, scale: float, targets: Singles, powers: Singles, linear: Singles, bend: Singles
) -> float:
    rows, inverse = len(linear), powers[-2]
    linear[:], bend[:] = 0, 0
    growth = np.ones(rows, _F)  # of the softmax's denominator
    for k in range(len(old)):
        if old[k] != new[k]:
            before, after, target, power = sums[old[k]], sums[new[k]], targets[k], powers[k]
            for row in range(rows):
                step, share = (_F(after[row]) - _F(before[row])) * _F(scale), power[row] * inverse[row]
                linear[row] += (share - target[row]) * step
                bend[row] += max(abs(step) - _F(_WILD_STEP), _F(0)) - share * step
                growth[row] += share * (_exp(step) - _F(1))
    total = _F(0)
    for row in range(rows):
        bend[row] = max(bend[row] + _log(max(growth[row], _F(1e-6))), _F(0))
        total += linear[row] + bend[row]
    return total / rows
