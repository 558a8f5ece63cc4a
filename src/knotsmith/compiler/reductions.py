"""Cheap logic around a core that leaves it an easier corridor. Each is found from the allowed codes alone."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.corridor import Build, Corridor, Operand, roundest
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.format import Format

Wrap = Callable[[Operand, Build], Node]

MAGNITUDE = "exact magnitude"
_MAX_MAGNITUDE_BITS = 20
_MAX_RETRIED_BITS = 22  # past this, one more set of corridors takes too much memory


@dataclass(frozen=True, eq=False)
class Problem:
    """What is left for a core, and the logic that turns its result into the output."""

    corridor: Corridor
    around: Callable[[Build], Build] = lambda core: core
    steps: tuple[str, ...] = ()
    origin: int = 0  # the input position of the corridor's position 0
    overhead: int = 0  # roughly, in bits of logic

    def reduced(self, step: str, corridor: Corridor, wrap: Wrap, overhead: int, move: int = 0) -> "Problem":
        around = self.around  # not `self`, which would keep its arrays alive
        return Problem(
            corridor,
            lambda core: around(lambda operand: wrap(operand, core)),
            (*self.steps, step),
            self.origin + move,
            self.overhead + overhead,
        )


def problems(corridor: Corridor, output: Format, *, always_fold: bool = False) -> Iterator[Problem]:
    """The corridor under each combination of reductions that might pay."""
    whole, has_fold = Problem(corridor), False

    def variants(outer: Problem | None, *, only_folded: bool = False) -> Iterator[Problem]:
        nonlocal has_fold
        for rest in filter(None, (_subtract_ramp(outer, output), outer) if outer else ()):
            folded = _fold(rest)
            has_fold |= bool(folded)
            exact = _take_magnitude(folded) if folded and folded.corridor.bits < _MAX_MAGNITUDE_BITS else None
            for half in filter(None, (folded, exact, None if only_folded or (folded and always_fold) else rest)):
                yield from filter(None, (_cut_tails(half), half))

    yield from variants(_saturate(whole, output))
    yield from variants(whole)
    if not has_fold and corridor.bits <= _MAX_RETRIED_BITS:
        # A few clipped codes at one end can hide a symmetry that is worth far more than the clip costs.
        yield from variants(_saturate(whole, output, at_range=True), only_folded=True)


def _saturate(problem: Problem, output: Format, *, at_range: bool = False) -> Problem | None:
    """Where the output hits a floor or a ceiling with a kink, let the core run past it and clip afterwards.

    With `at_range`, do so wherever it reaches an end of the output range, kink or not.
    """
    low, high = problem.corridor.low, problem.corridor.high
    floor, ceiling, room = int(high.min()), int(low.max()), 16 << output.bits

    def has_kink(distance: Ints) -> bool:
        """A curve that merely flattens out, or only touches the limit, gains nothing."""
        reach = max(len(distance) >> 7, 1)
        edges = np.flatnonzero(np.diff(distance == 0))[:64, None]
        near, far = (distance[np.clip(edges + np.array([-k, k + 1]), 0, len(distance) - 1)] for k in (reach, 2 * reach))
        steady = (near.max(axis=1) >= 2) & (far.max(axis=1) <= 3 * near.max(axis=1))
        plateau = int(np.count_nonzero(distance == 0))
        return plateau > 2 and bool((steady & (near.max(axis=1) * plateau >= 12 * reach)).any())

    above, below = has_kink(np.maximum(ceiling - high, 0)), has_kink(np.maximum(low - floor, 0))
    if at_range:
        above, below = ceiling == output.max_code, floor == output.min_code
    if floor >= ceiling or not (above or below):
        return None
    wider = replace(
        problem.corridor,
        low=np.where(low <= floor, floor - room, low) if below else low,
        high=np.where(high >= ceiling, ceiling + room, high) if above else high,
    )

    def wrap(operand: Operand, core: Build) -> Node:
        # At the limit itself either answer is right, so the threshold is whichever compares fewer bits.
        value = core(operand).named("unclipped")
        under = _less_than(value, roundest(floor, floor + 1)).named("under_floor") if below else graph.constant(0)
        inside = (
            _less_than(value, roundest(ceiling, ceiling + 1)).named("under_ceiling") if above else graph.constant(1)
        )
        value = graph.select(under, graph.constant(floor), value)
        return graph.select(inside, value, graph.constant(ceiling)).named("saturated")

    return problem.reduced("saturation", wider, wrap, output.bits + 2)


def _less_than(value: Node, limit: int) -> Node:
    """Compares only the bits above the limit's trailing zeros."""
    zeros = (limit & -limit).bit_length() - 1 if limit else value.width
    return graph.less(graph.shift(value, -zeros), graph.constant(limit >> zeros))


def _subtract_ramp(problem: Problem, output: Format) -> Problem | None:
    """Take out a ramp through the centre whose slope on each side is 0 or a signed power of two."""
    corridor = problem.corridor
    if corridor.direction:
        return None  # A monotone output does not make the remainder monotone.
    low, high, half = corridor.low, corridor.high, len(corridor.low) // 2
    stride = max(half >> 10, 1)
    sharp = np.flatnonzero(high[::stride] - low[::stride] < 1 << (output.bits - 1)) * stride
    x, y = sharp - half, (low[sharp] + high[sharp]) / 2
    if len(x) < 4:
        return None
    left, right = (_outer_slope(x[side], y[side]) for side in (x < 0, x >= 0))
    if not 0 < np.count_nonzero(x[1:-1] < 0) < len(x) - 2:
        left = right = left or right  # one side is free, and may as well follow the other
    steepest = max(abs(left), abs(right))
    left, right = (slope if abs(slope) * 4 >= steepest else 0.0 for slope in (left, right))
    if not steepest or np.ptp(y - np.where(x < 0, left, right) * x) * 2 > np.ptp(y):
        return None
    # The remainder carries as many fraction bits as the ramp does.
    fraction = max(0, *(-int(np.log2(abs(slope))) for slope in (left, right) if slope))
    slopes = [int(slope * 2**fraction) for slope in (left, right)]
    remainder = Corridor(low << fraction, high << fraction)
    for first, slope in zip((0, half), slopes, strict=True):
        ramp = np.arange(first - half, first) * slope
        remainder.low[first : first + half] -= ramp
        remainder.high[first : first + half] -= ramp - ((1 << fraction) - 1)

    def wrap(operand: Operand, core: Build) -> Node:
        negative = _below_centre(operand)
        x = graph.concatenate(
            graph.bits(negative, 0, signed=True), operand.unflipped(0, operand.bits - 1), operand.bits - 1
        )
        total = core(operand).named("remainder")
        if slopes[0] == slopes[1]:
            sides = [(graph.constant(1), x, slopes[0])]
        else:
            upper = operand.unflipped(0, operand.bits - 1)
            sides = [(negative, x, slopes[0]), (graph.invert_bits(negative, 1), upper, slopes[1])]
        for active, value, slope in sides:
            if slope:
                term = graph.shift(value, abs(slope).bit_length() - 1)
                # a - b is ~(~a + b).
                total = graph.add_if(active, total if slope > 0 else graph.invert(total), term)
                total = total.named("with_ramp", f"adds {slope / 2**fraction:g} output codes per input code")
                total = total if slope > 0 else graph.invert(total)
        return graph.shift(total, -fraction)

    return problem.reduced(
        "linear part" if left == right else "ReLU part", remainder, wrap, corridor.bits * len({*slopes} - {0})
    )


def _outer_slope(x: Ints, y: Floats) -> float:
    """The signed power of two nearest the slope over the outer half of one side."""
    if len(x) < 2:
        return 0.0
    end, middle = (0 if x[0] < 0 else -1), (len(x) - (x[0] >= 0)) // 2
    rise = y[end] - y[middle]
    slope = rise / (x[end] - x[middle]) if abs(rise) >= 1 else 0.0
    return slope and math.copysign(2.0 ** round(math.log2(abs(slope))), slope)


def _below_centre(operand: Operand) -> Node:
    top = graph.bits(operand.code, operand.bits - 1)
    return (top if operand.signed else graph.invert_bits(top, 1)).named("negative")


def _fold(problem: Problem) -> Problem | None:
    """Use one half for both where `f(-x) = f(x)` or `f(-x) = c - f(x)` stays inside the corridor."""
    corridor = problem.corridor
    half = len(corridor.low) // 2
    if half < 4:
        return None
    # Both sides by distance from the centre; only the left reaches `half`, and only the right 0.
    right = corridor.low[half:], corridor.high[half:]
    left = corridor.low[half - 1 :: -1], corridor.high[half - 1 :: -1]

    def both(near: tuple[Ints, Ints], far: tuple[Ints, Ints]) -> Corridor:
        low, high = np.concatenate([near[0], far[0][-1:]]), np.concatenate([near[1], far[1][-1:]])
        np.maximum(low[1:], far[0], out=low[1:])
        np.minimum(high[1:], far[1], out=high[1:])
        return Corridor(low, high, corridor.direction)

    def folded(operand: Operand) -> Operand:
        return Operand(operand.code, operand.bits - 1, flip=_below_centre(operand))

    if not corridor.direction and (even := both(right, left)).is_open:
        return problem.reduced("even symmetry", even, lambda operand, core: core(folded(operand)), 4, half)

    least, most = right[0][1:] + left[0][:-1], right[1][1:] + left[1][:-1]  # of f(x) + f(-x)
    spread = most - least
    middle = float(np.mean((least + most)[spread <= 2 * spread.min() + 2])) / 2
    for total in sorted((math.floor(middle), math.floor(middle) + 1), key=lambda whole: abs(whole - middle)):
        # The output is centre + z on the right and centre + ~z on the left, which alone sums to 2 * centre - 1.
        # An even total needs a carry of 1 on the right, except in tails where two's complement saturates unevenly.
        centre, carried = (total + 1) // 2, half if total % 2 == 0 else 0
        misses = 1 + np.flatnonzero((least > total) | (most < total))
        if len(misses) and carried:
            without = 1 + np.flatnonzero((least > total - 1) | (most < total - 1))
            carried = roundest(min(without.max(initial=0) + 1, misses[0]), misses[0])
        if len(misses) and not 0 < carried <= misses[0]:
            continue
        carry = np.arange(half) < carried
        odd = both((right[0] - centre - carry, right[1] - centre - carry), (~(left[1] - centre), ~(left[0] - centre)))
        # A monotone half must not cross the centre, or the two halves would meet the wrong way round.
        if corridor.direction > 0:
            odd = replace(odd, low=np.maximum(odd.low, -int(carried > 0)))
        elif corridor.direction < 0:
            odd = replace(odd, high=np.minimum(odd.high, -1))
        if odd.is_open:
            centring = max(abs(centre).bit_length() - (centre & -centre).bit_length(), 0)
            return problem.reduced("odd symmetry", odd, _mirror(folded, centre, carried), 6 + centring, half)
    return None


def _mirror(folded: Callable[[Operand], Operand], centre: int, carried: int) -> Wrap:
    def wrap(operand: Operand, core: Build) -> Node:
        inner = folded(operand)
        near = _less_than(inner.unflipped(0, inner.bits), carried)
        carry = graph.select(near, graph.invert_bits(inner.flip, 1), graph.constant(0))
        carry = carry.named("carry", "makes the inversion below an exact negation")
        half = core(replace(inner, carry=carry)).named("half")
        mirrored = graph.select(inner.flip, graph.invert(half), half).named("mirrored", "f(-x) mirrors f(x)")
        return graph.add(mirrored, graph.constant(centre)).named("centred")

    return wrap


def _take_magnitude(problem: Problem) -> Problem:
    """After a fold, negate the input in full, so that the core need not know which side it is on.

    The most negative code then needs one more bit, and the other positions under that bit repeat it.
    """
    corridor = problem.corridor
    low, high = (np.pad(ends, (0, len(ends) - 2), "edge") for ends in (corridor.low, corridor.high))

    def wrap(operand: Operand, core: Build) -> Node:
        # Negating as ~(x - 1) lets the inversion share the adder's look-up tables.
        bits = operand.bits
        lowered = graph.subtract(operand.unflipped(0, bits), operand.flip).named("lowered")
        rest = operand.flipped(graph.bits(lowered, 0, bits), bits).named("magnitude")
        return core(Operand(graph.concatenate(graph.bits(lowered, bits), rest, bits), bits + 1, carry=operand.carry))

    return problem.reduced(MAGNITUDE, Corridor(low, high, corridor.direction), wrap, 2 * corridor.bits)


def _cut_tails(problem: Problem) -> Problem | None:
    """Give the core only the power-of-two window outside which the output can be constant."""
    corridor = problem.corridor
    low, high, count = corridor.low, corridor.high, 1 << corridor.bits
    head = 0 if corridor.folded else _flat_run(low, high)
    tail = len(low) - _flat_run(low[::-1], high[::-1])
    for bits in range(max(tail - head, 4).bit_length() - 1, corridor.bits):
        start = min(head >> (bits - 1) << (bits - 1), count - (1 << bits))
        stop = start + (1 << bits)
        if stop >= tail:
            break
    else:
        return None
    window = replace(corridor, low=low[start : stop + corridor.folded], high=high[start : stop + corridor.folded])
    before = (int(low[:head].max()), int(high[:head].min())) if start else (0, 0)
    after = (int(low[tail:].max()), int(high[tail:].min())) if stop < len(low) else (0, 0)
    signed = bool(start >> (bits - 1) & 1)

    def outside(operand: Operand) -> tuple[Node, Node]:
        top = operand.offset(bits - 1, operand.bits - bits + 1).named("window")
        ahead = graph.less(top, graph.constant(start >> (bits - 1))).named("in_first_tail")
        return ahead, graph.less(graph.constant((stop >> (bits - 1)) - 1), top).named("in_last_tail")

    def replace_output(operand: Operand, core: Build) -> Node:
        ahead, past = outside(operand)
        first, last = (
            graph.select(operand.carry, graph.constant(value + 1), graph.constant(value))
            for value in (roundest(*before), roundest(*after))
        )
        inside = core(replace(operand, bits=bits, signed=signed))
        return graph.select(past, last, graph.select(ahead, first, inside)).named("with_tails")

    # Where the window's own ends are flat for a while, steering its top bits there is cheaper.
    spare = min(head - start if start else count, stop - tail if stop < count else count, 1 << (bits - 1))
    if spare < 1:
        width = graph.width_of(int(window.low.min()), int(window.high.max()))
        return problem.reduced("flat tails", window, replace_output, width + 2, start)
    kept = spare.bit_length() - 1
    window = replace(window, low=window.low.copy(), high=window.high.copy())
    for ends, rows, exists in (
        (before, slice(1 << kept), start),
        (after, slice((1 << bits) - (1 << kept), None), stop < count),
    ):
        if exists:
            window.low[rows], window.high[rows] = (roundest(*ends),) * 2 if corridor.direction else ends

    def steer_input(operand: Operand, core: Build) -> Node:
        (ahead, past), size = outside(operand), bits - kept
        first = signed << (size - 1)
        top = graph.select(ahead, graph.constant(first), graph.bits(operand.code, kept, size))
        top = graph.select(past, operand.flipped(graph.constant(first ^ ((1 << size) - 1)), size), top)
        code = graph.concatenate(
            top.named("steered", "the tails repeat the window's ends"), graph.bits(operand.code, 0, kept), kept
        )
        return core(replace(operand, code=code, bits=bits, signed=signed))

    return problem.reduced("flat tails", window, steer_input, bits - kept + 1, start)


def _flat_run(low: Ints, high: Ints) -> int:
    """How many positions from the start one value can serve."""
    return int(np.count_nonzero(np.maximum.accumulate(low) <= np.minimum.accumulate(high)))
