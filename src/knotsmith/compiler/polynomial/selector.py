"""From the top bits of the offset to a segment's coefficients."""

from dataclasses import dataclass

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.graph import Node
from knotsmith.compiler.decision_diagram import anneal_labels
from knotsmith.compiler.operand import Operand
from knotsmith.core.arrays import Ints

MAX_SPARE_BITS = 3  # address bits that a direct table may have beyond what numbering its segments would take
_MAX_RELABELLED = 64  # segments


@dataclass(frozen=True, eq=False)
class Selection:
    """An address for the coefficient tables, and the segment that each of its values means."""

    address: Node
    owners: Ints

    def table(self, values: Ints, leeway: Ints | None = None) -> Node:
        return graph.table(self.address, values[self.owners], None if leeway is None else leeway[self.owners])


def address_bits(segments: int) -> int:
    """The most address bits that one table may have for this many segments."""
    return max((32 * segments).bit_length(), 9)


def direct(operand: Operand, starts: Ints, least: int) -> Selection:
    """The offset's own top bits, down to the smallest segment, whose size is `2**least`."""
    address, in_order = operand.address(operand.bits - least)
    return Selection(address, in_order(_owners(starts, np.arange(1 << (operand.bits - least)) << least)))


def numbered(operand: Operand, starts: Ints, least: int) -> Selection:
    """A narrow table gives each segment a number, so that the wide tables need only one word for each."""
    size = min(operand.bits - least, address_bits(len(starts)))
    address, in_order = operand.address(size)
    cells = in_order(np.arange(1 << size) << (operand.bits - size))
    labels, width = np.arange(len(starts)), (len(starts) - 1).bit_length()
    owners = np.minimum(np.arange(1 << width), len(starts) - 1)
    if operand.bits - size == least and len(starts) <= _MAX_RELABELLED:
        labels = anneal_labels(_owners(starts, cells), width, (len(starts) << 13) >> size)[: len(starts)]
        # A number that no segment has repeats its sibling's word, which costs no logic.
        owners = np.argmin(np.arange(1 << width)[:, None] ^ labels, axis=1)
    index = _index(operand, starts, labels, address, cells, operand.bits - size, least)
    return Selection(index.named("segment"), owners)


def _index(operand: Operand, starts: Ints, labels: Ints, address: Node, cells: Ints, size: int, least: int) -> Node:
    """`address` picks one of `cells`, each `2**size` offsets. Cells with several segments go on to a further table."""
    owners = _owners(starts, cells)
    split = owners != _owners(starts, cells + (1 << size) - 1)
    coarse = graph.table(address, labels[owners])
    if not split.any():
        return coarse
    ranks = np.maximum(np.cumsum(split) - 1, 0)
    more = min(size - least, max(address_bits(len(starts)) - 3 - int(ranks[-1]).bit_length(), 2))
    rank = graph.table(address, ranks).named("split_cell")
    finer = graph.concatenate(rank, operand.offset(size - more, more), more)
    parts = (cells[split][:, None] + (np.arange(1 << more) << (size - more))).ravel()
    fine = _index(operand, starts, labels, finer, parts, size - more, least)
    return graph.select(graph.table(address, split).named("is_split"), fine, coarse)


def _owners(starts: Ints, offsets: Ints) -> Ints:
    return np.searchsorted(starts, offsets, side="right") - 1
