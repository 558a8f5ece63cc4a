"""A core that reads x as a float does: by the place of its leading one, and the bits that follow it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.operand import roundest
from knotsmith.compiler.reductions.reduction import less_than
from knotsmith.compiler.request import MAX_INPUT_BITS, MIN_INPUT_BITS
from knotsmith.compiler.wide.allowed import Allowance, longest_cell
from knotsmith.compiler.wide.laws import Law, Octave, laws_of
from knotsmith.compiler.wide.narrowing import CELL_BUDGETS, CoreRegion, InputRegion, Narrowing
from knotsmith.core.format import Format

_ZERO = Octave(0, 0)
_PENALTY = 3  # the two shifters cost about what this many more bits of a core do


class _OctaveLogic(NamedTuple):
    """All that it takes to build the logic around the core."""

    centre: int  # the code of x = 0
    width: int  # of the greatest distance from it
    mantissa_bits: int
    core_input: Format
    output: Format
    cores: Mapping[Octave, CoreRegion]
    constants: Mapping[Octave, int]


def octave_narrowings(allowance: Allowance) -> Iterator[Narrowing]:
    """One for each law that the octaves follow. Octaves that can be constant stay out of the core."""
    corners, centre = allowance.corners, round(allowance.request.input.zero_point)
    first, last = corners.codes[[0, -1]].tolist()
    width = max(last - centre, centre - first, 1).bit_length()
    if width > MAX_INPUT_BITS:
        return
    spans = {Octave(sign, e): sorted((sign << e, (2 * sign << e) - sign)) for sign in (-1, 1) for e in range(width)}
    regions = {
        octave: InputRegion(first=max(centre + low, first), last=min(centre + high, last))
        for octave, (low, high) in sorted((spans | {_ZERO: [0, 0]}).items(), key=lambda item: item[1])
        if centre + low <= last and first <= centre + high
    }
    limits, constants = _keep_in_order(allowance, regions), {}
    for octave, region in regions.items():
        inside, (least, most) = corners.between(region.first, region.last), limits[octave]
        if (low := max(int(inside.low.max()), least)) <= (high := min(int(inside.high.min()), most)):
            constants[octave] = roundest(low, high)
    bending = {octave: region for octave, region in regions.items() if octave not in constants}
    if not bending or _ZERO in bending:
        return
    for law in laws_of(allowance.line, list(bending)):
        part_bits = max(rule.part for rule in law.rules.values()).bit_length()
        if (mantissa_bits := _mantissa_bits(allowance, bending, part_bits)) is None:
            continue
        cores = _core_regions(allowance, law, bending, mantissa_bits)
        cores = {
            octave: replace(core, least=limits[octave][0], most=limits[octave][1]) for octave, core in cores.items()
        }
        # Within an octave the output follows the core, against it if inverted, and against x on the negative side.
        directions = {allowance.direction * core.sign * (-1 if core.negated else 1) for core in cores.values()}
        if len(directions) == 1:
            core_input = Format(part_bits + mantissa_bits, signed=False)
            logic = _OctaveLogic(centre, width, mantissa_bits, core_input, allowance.request.output, cores, constants)
            step = f"normalising by leading zeros, with {law.name}"
            covering = list((regions | cores).values())
            yield Narrowing(step, covering, core_input, directions.pop(), partial(_build, logic), _PENALTY)


def _keep_in_order(allowance: Allowance, regions: Mapping[Octave, InputRegion]) -> dict[Octave, tuple[int, int]]:
    """Limits for each region's output. A monotone one meets its neighbour at a value that neither passes."""
    output = allowance.request.output
    if not allowance.direction:
        return dict.fromkeys(regions, (output.min_code, output.max_code))
    ends = [output.min_code, output.max_code][:: allowance.direction]
    starts = [region.first for region in regions.values()][1:]
    seams = [ends[0], *(round(allowance.corners.between(code - 1, code).values.mean()) for code in starts), ends[1]]
    return {octave: (min(seams[i : i + 2]), max(seams[i : i + 2])) for i, octave in enumerate(regions)}


def _mantissa_bits(allowance: Allowance, regions: Mapping[Octave, InputRegion], part_bits: int) -> int | None:
    for share, most_bits in CELL_BUDGETS:
        needed = MIN_INPUT_BITS
        for octave, region in regions.items():
            longest = longest_cell(allowance.corners.between(region.first, region.last), share)
            needed = max(needed, octave.exponent - int(np.log2(np.clip(longest, 1, 2**MAX_INPUT_BITS))))
        if part_bits + needed <= most_bits:
            return needed
    return None


def _core_regions(
    allowance: Allowance, law: Law, regions: Mapping[Octave, InputRegion], mantissa_bits: int
) -> dict[Octave, CoreRegion]:
    centre, corners = round(allowance.request.input.zero_point), allowance.corners
    insides = [corners.between(region.first, region.last) for region in regions.values()]
    clamped = law.extrapolates and any((inside.unclipped != inside.values).any() for inside in insides)
    return {
        octave: CoreRegion(
            first=regions[octave].first,
            last=regions[octave].last,
            origin=centre + (octave.sign << octave.exponent),
            dropped=octave.exponent - mantissa_bits,
            sign=octave.sign,
            base=rule.part << mantissa_bits,
            negated=rule.negated,
            shift=rule.shift,
            offset=rule.offset,
            guard=law.guard,
            clamped=clamped,
        )
        for octave, rule in law.rules.items()
    }


def _build(logic: _OctaveLogic, x: Node, core: Callable[[Node], Node]) -> Node:
    width, mantissa_bits, output = logic.width, logic.mantissa_bits, logic.output
    signs = {octave.sign for octave in (*logic.cores, *logic.constants)} - {0}
    negative = less_than(x, logic.centre).named("negative") if len(signs) > 1 else graph.constant(-1 in signs)
    # Negating as ~(x - 1) lets the inversion share the adder's look-up tables.
    lowered = graph.subtract(graph.subtract(x, graph.constant(logic.centre)), negative)
    magnitude = graph.bits(graph.select(negative, graph.invert(lowered), lowered), 0, width).named("magnitude")
    normal, zeros = _normalise(magnitude, width)
    zero_bits = (width - 1).bit_length()
    address = graph.concatenate(negative, zeros, zero_bits) if len(signs) > 1 else zeros
    sides = [1, -1] if len(signs) > 1 else list(signs)
    octaves = [Octave(sign, width - 1 - count) for sign in sides for count in range(1 << zero_bits)]

    def by_octave(words: Mapping[Octave, int], name: str) -> Node:
        """An octave whose word is never used takes the nearest one's, which tends to need the least logic."""
        nearest = (min(words, key=lambda o: (abs(o.exponent - e), o.sign != sign)) for sign, e in octaves)
        return graph.table(address, [words[octave] for octave in nearest]).named(name)

    def of_cores(field: str) -> dict[Octave, int]:
        return {octave: int(getattr(region, field)) for octave, region in logic.cores.items()}

    part = by_octave({octave: base >> mantissa_bits for octave, base in of_cores("base").items()}, "part")
    mantissa = graph.bits(graph.shift(normal, mantissa_bits - (width - 1)), 0, mantissa_bits).named("mantissa")
    y = core(graph.concatenate(part, mantissa, mantissa_bits))
    y = graph.select(by_octave(of_cores("negated"), "negated"), graph.invert(y), y)
    amounts = by_octave(of_cores("shift"), "amount")
    for place in range(amounts.width):
        y = graph.select(graph.bits(amounts, place), graph.shift(y, -(1 << place)), y).named(f"shifted_{1 << place}")
    region = next(iter(logic.cores.values()))  # They all have the same guard bits and the same clamp.
    y = graph.shift(graph.add(y, by_octave(of_cores("offset"), "offset")).named("unrounded"), -region.guard)
    y = graph.clamp(y, output.min_code, output.max_code) if region.clamped else y
    y = graph.bits(y, 0, output.bits, signed=output.signed)  # which changes no value that is ever chosen
    if flat := {octave: value for octave, value in logic.constants.items() if octave != _ZERO}:
        is_flat = by_octave(dict.fromkeys(flat, 1) | dict.fromkeys(logic.cores, 0), "is_flat")
        y = graph.select(is_flat, by_octave(flat, "flat_value"), y)
    if _ZERO in logic.constants:
        y = graph.select(graph.bits(normal, width - 1).named("nonzero"), y, graph.constant(logic.constants[_ZERO]))
    return y.named("whole_range")


def _normalise(value: Node, width: int) -> tuple[Node, Node]:
    """The value shifted left until its top bit is set, and by how many places."""
    zeros = graph.constant(0)
    for place in reversed(range((width - 1).bit_length())):
        step = 1 << place
        is_short = graph.equal(graph.shift(value, step - width), graph.constant(0)).named(f"top_{step}_clear")
        moved = graph.shift(graph.bits(value, 0, width - step), step)
        value = graph.select(is_short, moved, value).named(f"normal_{step}")
        zeros = graph.concatenate(zeros, is_short, 1)
    return value, zeros.named("leading_zeros")
