"""How one octave of a function follows from another, found from its values.

From one octave to the next 1/x halves, and log adds a constant; rsqrt halves over two. A function with no such law,
such as atan, gives each octave a part of the core of its own.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.polyline import Polyline
from knotsmith.core.arrays import Floats

_PERIODS = (1, 2, 3, 4)
_MANTISSAS = 1 + np.arange(32) / 32
_MISFIT = 1 / 32  # ULP. A law that passes here is only a guess, which the corridor then holds to every cell.
_MOST_SHIFT = 40


class Octave(NamedTuple):
    """The codes whose distance from zero, on one side of it, has its leading one at bit `exponent`."""

    sign: int
    exponent: int


class Rule(NamedTuple):
    """The octave's values are `((core >> shift) + offset) >> guard`, from the core's `part`, inverted if `negated`."""

    part: int
    negated: bool = False
    shift: int = 0
    offset: int = 0


class Law(NamedTuple):
    name: str
    rules: dict[Octave, Rule]
    guard: int = 0
    extrapolates: bool = False  # past the output's range, so that the result needs clipping


def laws_of(line: Polyline, octaves: Sequence[Octave]) -> Iterator[Law]:
    """The law of the shortest period, if there is one, and then the rules that need none."""
    with np.errstate(all="ignore"):
        values = {octave: _values(line, octave) for octave in octaves}
        scaling = next(filter(None, (_scaling(line, values, period) for period in _PERIODS)), None)
    if scaling:
        yield scaling
    yield _separate({octave: np.clip(y, line.output.min_code, line.output.max_code) for octave, y in values.items()})


def _values(line: Polyline, octave: Octave) -> Floats:
    """In output codes, and at reals, since a low octave has too few codes to show its shape."""
    codes = round(line.input.zero_point) + octave.sign * 2.0**octave.exponent * _MANTISSAS
    return line.target(line.input.decode(codes)) / line.output.scale + line.output.zero_point


def _scaling(line: Polyline, values: dict[Octave, Floats], period: int) -> Law | None:
    """The core holds the `period` octaves over which the function moves most, and the others are shifted from those."""
    # Rounding to float32 makes equally tall octaves tie, so that the positive side wins.
    tallest = max(values, key=lambda octave: (np.float32(np.ptp(values[octave])), octave.sign))
    is_top = Octave(tallest.sign, tallest.exponent + 1) not in values
    first = tallest.exponent - (period - 1) * is_top
    parts = np.array([_values(line, Octave(tallest.sign, first + part)) for part in range(period)])
    parts -= line.output.zero_point
    rules, offsets = {}, {}
    for octave, y in values.items():
        part = (octave.exponent - first) % period
        ratio = np.polyfit(parts[part], y, 1)[0] if np.isfinite([parts[part], y]).all() and np.ptp(parts[part]) else 0
        if not 2.0**-_MOST_SHIFT < abs(ratio) < 1.4:  # from the square root of 2 up, the shift would be to the left
            return None
        shift = round(-math.log2(abs(ratio)))
        rest = y - math.copysign(2.0**-shift, ratio) * parts[part]
        if not np.ptp(rest) <= _MISFIT:
            return None
        rules[octave], offsets[octave] = Rule(part, bool(ratio < 0), shift), float(rest.mean())
    # One guard bit rounds to nearest. Offsets that are not all whole have a rounding of their own to hide.
    guard = 1 if all(abs(offset - round(offset)) <= _MISFIT for offset in offsets.values()) else 3
    # With no shift, the level of the core's part moves into the offsets, which leaves the core fewer bits.
    level = 0 if any(rule.shift for rule in rules.values()) or guard == 1 else math.floor(parts.min())
    for octave, rule in rules.items():
        offset = offsets[octave] + (-level if rule.negated else level)
        rules[octave] = rule._replace(offset=round((offset + 0.5) * 2**guard))
    change = "a shift" if any(rule.shift for rule in rules.values()) else "an offset"
    return Law(f"{change} for each octave", rules, guard, extrapolates=True)


def _separate(values: dict[Octave, Floats]) -> Law:
    """Only the two signs share their parts, where the function is even or odd."""
    pairs = np.array([(values[Octave(1, e)], y) for (sign, e), y in values.items() if sign < 0 and (1, e) in values])
    mirror = None
    if len(pairs) and np.abs(pairs[:, 0] - pairs[:, 1]).max() <= _MISFIT:
        mirror = Rule(0)
    elif len(pairs) and np.abs(pairs.sum(axis=1) - (total := np.rint(pairs[0, :, 0].sum()))).max() <= _MISFIT:
        mirror = Rule(0, negated=True, offset=int(total) + 1)
    keys = {octave: (0 if mirror else octave.sign, octave.exponent) for octave in values}
    order = sorted(set(keys.values()))
    rules = {
        octave: (mirror if mirror and octave.sign < 0 else Rule(0))._replace(part=order.index(key))
        for octave, key in keys.items()
    }
    return Law("a part of the core for each octave", rules)
