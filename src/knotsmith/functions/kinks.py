"""Where a formula switches from one smooth branch to another."""

from collections.abc import Callable

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.functions.floats import in_blocks, values
from knotsmith.functions.program import Instruction, Program, needed

BRANCHING = ("abs", "min", "max", "select", "floor")
_MAX_KINKS = 200_000


def find_kinks(program: Program, low: float, high: float) -> Floats:
    """Each switch that a scan sees, to the last bit. Two that undo each other between scan points are missed."""
    found = [np.empty(0)]
    for op, arguments, _ in program:
        if op in BRANCHING:
            test = (
                needed((*program, Instruction("sub", arguments)))
                if op in ("min", "max")
                else needed(program, arguments[0])
            )
            scan = np.unique(np.concatenate([scan_points(low, high), *found]))
            found.append(_switches(test, op == "floor", scan))
    kinks = np.unique(np.concatenate(found)) + 0.0
    return kinks[(low < kinks) & (kinks < high)]


def scan_points(low: float, high: float) -> Floats:
    """Evenly spaced points, and points of every magnitude, in a range that may be infinite."""
    low, high = max(low, -1e30), min(high, 1e30)
    magnitudes = 2.0 ** np.arange(-40, 100, 1 / 16)
    points = np.concatenate([np.linspace(low, high, 4097), magnitudes, -magnitudes, [0.0]])
    return np.unique(points[(low <= points) & (points <= high)])


def first_change(changed: Callable[[Floats], np.ndarray], left: Floats, right: Floats) -> tuple[Floats, Floats]:
    """Narrow each pair to neighbouring floats, with `changed` false at the left one and true at the right."""
    below, above = _rank(left.view(np.int64)), _rank(right.view(np.int64))
    while (above - 1 > below).any():
        middle = (below >> 1) + (above >> 1) + (below & above & 1)
        flipped = changed(_rank(middle).view(np.float64))
        below, above = np.where(flipped, below, middle), np.where(flipped, middle, above)
    return _rank(below).view(np.float64), _rank(above).view(np.float64)


def _rank(bits: Ints) -> Ints:
    """Float bit patterns to integers in the floats' order, and back."""
    return np.where(bits < 0, np.iinfo(np.int64).min - bits, bits)


def _switches(program: Program, whole: bool, scan: Floats) -> Floats:
    """Where the program's value changes its sign or, with `whole`, its whole part."""

    def test(x: Floats) -> Floats:
        return in_blocks(lambda block: values(program, block)[-1], x)

    def branch(x: Floats) -> Floats:
        return np.nan_to_num(np.floor(test(x)) if whole else np.sign(test(x)), nan=0.5)

    def on_edge(x: Floats) -> np.ndarray:
        return test(x) == (np.floor(test(x)) if whole else 0)

    left, right, found = scan[:-1], scan[1:], [np.empty(0)]
    while (crossed := branch(left) != branch(right)).any() and sum(map(len, found)) < _MAX_KINKS and len(found) < 64:
        left, right = left[crossed], right[crossed]
        start = branch(left)
        before, left = first_change(lambda x, start=start: branch(x) != start, left, right)  # type: ignore[misc]
        places = np.where(on_edge(before), before, left)
        # Rounding can hold the value on the edge for several floats. The one with few decimals is the true place.
        plain: Floats = places.round(12)
        found.append(np.where(on_edge(plain) & on_edge(places) & (test(plain) == test(places)), plain, places))
    return np.concatenate(found)
