"""Kernels for the loss on a batch: squared error for one output, and cross-entropy for several.

A change of the outputs changes each row's loss by a `linear` part, the gradient times the step, and a `bend`, the
rest. Both losses are convex, so a bend is never negative.
"""

import numpy as np

from knotsmith.area.parts import F32, Shorts, Singles
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import compiled, compiled_sums

_LOG_2 = 0.6931471805599453
_INVERSE, _ORIGIN = -2, -1  # the last two rows of `powers`: see `entropy_loss`
_WILD_STEP = 20  # logits; past this `_exp` could saturate and hide a rise in the loss


@compiled
def _exp(x: float) -> float:
    """To a few parts in a million, and with no call that would keep a loop from being vectorised."""
    x = min(max(x * F32(1 / _LOG_2), F32(-80)), F32(80))
    whole = np.floor(x + F32(0.5))
    t = (x - whole) * F32(_LOG_2)
    series = F32(1) + t * (F32(1) + t * (F32(1 / 2) + t * (F32(1 / 6) + t * (F32(1 / 24) + t * F32(1 / 120)))))
    return series * np.int32(np.int32(whole) + 127 << 23).view(F32)


@compiled
def _log(x: float) -> float:
    pattern = F32(x).view(np.int32)
    exponent = np.int32(np.int32(pattern - 0x3F3504F3) >> 23)  # that is the pattern of the square root of a half
    mantissa = np.int32(pattern - (exponent << 23)).view(F32)
    t = (mantissa - F32(1)) / (mantissa + F32(1))
    return F32(exponent) * F32(_LOG_2) + t * (F32(2) + t * t * (F32(2 / 3) + t * t * F32(2 / 5)))


@compiled_sums
def squared_loss(output: Shorts, scale: float, target: Singles) -> float:
    total = F32(0)
    for row in range(len(output)):
        error = F32(output[row]) * F32(scale) - target[row]
        total += error * error
    return total / len(output)


@compiled_sums
def squared_change(old: Shorts, new: Shorts, scale: float, target: Singles, linear: Singles, bend: Singles) -> float:
    total = F32(0)
    for row in range(len(linear)):
        step = (F32(new[row]) - F32(old[row])) * F32(scale)
        linear[row], bend[row] = F32(2) * (F32(old[row]) * F32(scale) - target[row]) * step, step * step
        total += linear[row] + bend[row]
    return total / len(linear)


@compiled_sums
def entropy_loss(sums: Shorts, outputs: Ints, scale: float, targets: Singles, powers: Singles) -> float:
    """Fills the rows of `powers`: each class's `exp(logit - origin)`, then one over their sum, then the origin."""
    rows, total = sums.shape[1], 0.0
    origin = powers[_ORIGIN]
    origin[:] = -np.inf
    for output in outputs:
        scores = sums[output]
        for row in range(rows):
            origin[row] = max(origin[row], F32(scores[row]) * F32(scale))
    update_powers(sums, outputs + 1, outputs, scale, powers)  # as if every class had changed
    for k in range(len(outputs)):
        scores, target, part = sums[outputs[k]], targets[k], F32(0)
        for row in range(rows):
            part -= target[row] * (F32(scores[row]) * F32(scale) - origin[row])
        total += part
    inverse, part = powers[_INVERSE], F32(0)
    for row in range(rows):
        part -= _log(inverse[row])
    return (total + part) / rows


@compiled
def update_powers(sums: Shorts, old: Ints, new: Ints, scale: float, powers: Singles) -> None:
    """For the classes whose row of `sums` has moved from `old` to `new`."""
    inverse, origin = powers[_INVERSE], powers[_ORIGIN]
    inverse[:] = 0
    for k in range(len(new)):
        scores, power = sums[new[k]], powers[k]
        if old[k] != new[k]:
            for row in range(len(power)):
                power[row] = _exp(F32(scores[row]) * F32(scale) - origin[row])
        for row in range(len(power)):
            inverse[row] += power[row]
    for row in range(len(inverse)):
        inverse[row] = F32(1) / inverse[row]


@compiled_sums
def entropy_change(
    sums: Shorts, old: Ints, new: Ints, scale: float, targets: Singles, powers: Singles, linear: Singles, bend: Singles
) -> float:
    rows, inverse = len(linear), powers[_INVERSE]
    linear[:], bend[:] = 0, 0
    growth = np.ones(rows, F32)  # of the softmax's denominator
    for k in range(len(old)):
        if old[k] != new[k]:
            before, after, target, power = sums[old[k]], sums[new[k]], targets[k], powers[k]
            for row in range(rows):
                step, share = (F32(after[row]) - F32(before[row])) * F32(scale), power[row] * inverse[row]
                linear[row] += (share - target[row]) * step
                bend[row] += max(abs(step) - F32(_WILD_STEP), F32(0)) - share * step
                growth[row] += share * (_exp(step) - F32(1))
    total = F32(0)
    for row in range(rows):
        bend[row] = max(bend[row] + _log(max(growth[row], F32(1e-6))), F32(0))
        total += linear[row] + bend[row]
    return total / rows
