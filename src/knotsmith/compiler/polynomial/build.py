"""The graph of a polynomial core: coefficient tables, the shifter that lines up t, and the datapath."""

from collections.abc import Callable, Sequence

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node, width_of
from knotsmith.circuit.luts import MAX_NETWORK_INPUTS
from knotsmith.compiler.decision_diagram import anneal_choices
from knotsmith.compiler.operand import Operand, roundest
from knotsmith.compiler.polynomial.datapath import Datapath, Row, shifter_stride
from knotsmith.compiler.polynomial.segmenter import Sets
from knotsmith.compiler.polynomial.selector import Selection
from knotsmith.core.arrays import Ints

MAX_ANNEALED = 1 << 10  # segments
_MOST_OPTIONS = 48  # of a segment, for the annealer of LUTs


def build_core(
    operand: Operand,
    *,
    datapath: Datapath,
    sets: Sets,
    aligned: Ints,
    select: Callable[[Operand, Ints, int], Selection],
    polish: float,
    maps_tables: bool,
) -> Node:
    """For each of the sets, t spans `2**aligned` offsets."""
    starts, firsts, segments = np.unique(sets.start, return_index=True, return_inverse=True)
    selection = select(operand, starts, int(sets.size.min()))
    first, options, owners = _options(sets, firsts, segments)
    is_mapped = maps_tables and selection.address.width <= MAX_NETWORK_INPUTS
    chosen = first if is_mapped else _annealed(first, options, owners, selection.owners, polish)
    # Each segment's options, repeated until all have as many.
    counts = np.bincount(owners)
    leeway = options[
        (np.cumsum(counts) - counts)[:, None] + np.arange(min(counts.max(), _MOST_OPTIONS)) % counts[:, None]
    ]
    coefficients = [
        selection.table(chosen[:, k], leeway[..., k] if is_mapped and polish else None).named(
            f"c{k}", f"in units of 2^{-bits.coefficient}"
        )
        for k, bits in enumerate(datapath.fractions())
    ]
    t = build_along(operand, selection, aligned[firsts], datapath.digits)
    return build_datapath(datapath, coefficients, t, operand.carry)


def build_along(operand: Operand, selection: Selection, aligned: Ints, digits: int) -> Node:
    """t, which in each segment spans `2**aligned` offsets."""
    least, span = int(aligned.min()), int(aligned.max() - aligned.min())
    stride = shifter_stride(aligned)
    note = f"t spans 2^({least} + {f'{stride} ' * (stride > 1)}scale) codes"
    amount = selection.table((aligned - least) // stride).named("scale", note)
    t = operand.unflipped(least - digits, digits + span)
    for place in reversed(range((span // stride).bit_length())):
        kept = digits + (stride << place) - stride
        t = graph.select(graph.bits(amount, place), graph.bits(t, stride << place, kept), graph.bits(t, 0, kept))
        t = t.named("aligned")
    return operand.flipped(t, digits).named("along", "t, the place in the segment")


def _options(sets: Sets, firsts: Ints, segments: Ints) -> tuple[Ints, Ints, Ints]:
    """(segments, degree + 1) coefficients; then every option that widens no table, and its segment, in their order."""
    # Each set comes with the roundest c0, those next to it, the least and the most.
    least, most = sets.coefficients[:, :1], sets.most[:, None]
    round_ = np.array(list(map(roundest, least.ravel().tolist(), sets.most.tolist())))[:, None]
    constants = np.c_[np.clip(round_ + np.array([0, 1, -1, 2, 3, -2]), least, most), least, most]
    options = np.repeat(sets.coefficients[:, None], constants.shape[1], axis=1)
    options[:, :, 0] = constants
    first = options[firsts, 0]
    fresh = ~np.tril(constants[:, :, None] == constants[:, None, :], -1).any(axis=2)
    rows, kept = np.nonzero(fresh & ((options >= first.min(axis=0)) & (options <= first.max(axis=0))).all(axis=2))
    return first, options[rows, kept], segments[rows]


def _annealed(first: Ints, options: Ints, segments: Ints, owners: Ints, polish: float) -> Ints:
    """The option for each segment that gives the smallest decision diagram found, for tables left to synthesis."""
    widths = list(map(width_of, first.min(axis=0).tolist(), first.max(axis=0).tolist()))
    if not polish or sum(widths) > 62 or not 2 < len(owners) <= 4 * MAX_ANNEALED:
        return first
    packed = ((options & ((1 << np.array(widths)) - 1)) << np.cumsum([0, *widths[:-1]])).sum(axis=1)
    steps = int(polish * min(40 * len(packed), 30_000) * len(first) / len(owners))
    return options[anneal_choices(owners, packed, segments, sum(widths), steps)]


def build_datapath(datapath: Datapath, coefficients: Sequence[Node], t: Node, carry: Node) -> Node:
    """The result in output codes, plus `carry`."""
    fractions, products = datapath.fractions(), datapath.rows()
    # In the narrowest row of the outer product, the carry costs an adder of only a few bits.
    carries_early = datapath.booth and fractions[0].product >= 0
    value = coefficients[-1]
    for k in reversed(range(len(products))):
        bits, label = fractions[k], f"p{k + 1}" if len(products) > 1 else "p"
        carried = carry if k == 0 and carries_early else graph.constant(0)
        total = _sum_rows(products[k], value, t, label, carried, bits.product)
        name = f"factor{k}" if k else "total"
        value = _add_shifted(total, bits.total - bits.product, coefficients[k], bits.total - bits.coefficient, name)
    return graph.add(graph.shift(value, -fractions[0].total), graph.constant(0) if carries_early else carry)


def _sum_rows(rows: Sequence[Row], factor: Node, t: Node, label: str, carry: Node, guard: int) -> Node:
    total = graph.constant(0)
    for index, row in enumerate(rows):
        part = _row(row, factor, t, f"{label}_row{index}" if len(rows) > 1 else label)
        if index == 0:
            fraction = guard + sum(later.dropped for later in rows)
            total = _add_above(part, carry, fraction, f"{label}_carried")
        elif row.shift > 0:
            total = _add_above(
                graph.shift(total, -row.dropped), graph.shift(part, -row.shift), row.shift, f"{label}_sum{index}"
            )
        else:
            total = graph.add(graph.shift(total, -row.dropped), part).named(f"{label}_sum{index}")
    return total


def _row(row: Row, factor: Node, t: Node, name: str) -> Node:
    if row.mask > 1 and not row.bias:  # a whole multiplier
        digit = graph.bits(t, row.place + row.halved, row.mask.bit_length() - row.halved)
        digit = graph.add(digit, graph.bits(t, row.place, row.halved)).named("rounded_t") if row.halved else digit
        return graph.shift(graph.multiply(factor, digit).named(name), row.shift)
    digits = [((value + row.halved) >> row.halved) - row.bias for value in range(row.mask + 1)]
    multiples = {0: graph.constant(0), 1: factor, 2: graph.shift(factor, 1)}
    options = [graph.shift(graph.invert(multiples[-d]) if d < 0 else multiples[d], min(row.shift, 0)) for d in digits]
    for place in range(row.place, row.place + row.mask.bit_length()):
        options = [graph.select(graph.bits(t, place), b, a) for a, b in zip(options[::2], options[1::2], strict=True)]
    note = f"{', '.join(map(str, digits[:-1]))} or {digits[-1]} times {factor.name or 'the factor'}"
    return graph.shift(options[0].named(name, note), max(row.shift, 0))


def _add_above(a: Node, b: Node, place: int, name: str) -> Node:
    """`a + b * 2**place`, with no adder under that place."""
    if b.low == b.high == 0:
        return a
    return graph.concatenate(graph.add(graph.shift(a, -place), b).named(name), graph.bits(a, 0, place), place)


def _add_shifted(a: Node, a_place: int, b: Node, b_place: int, name: str) -> Node:
    """`shift(a, a_place) + shift(b, b_place)`, with an adder only where the two overlap."""
    if a_place > b_place:
        return _add_shifted(b, b_place, a, a_place, name)
    common = max(a_place, 0)
    return graph.shift(_add_above(graph.shift(a, a_place - common), b, b_place - common, name), common)
