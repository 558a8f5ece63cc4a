"""Tables that a write port can change, so that a chip can load curves that are learned after it is made."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op, Writable
from knotsmith.core.format import Format


class WritePort(NamedTuple):
    address_bits: int
    data_bits: int


def ram(address: Node, columns: Sequence[tuple[ArrayLike, Format]], base: int = 0) -> list[Node]:
    """A writable table for each column: its first words, and the format of any that it may hold.

    One write sets a word of every column, the first in the low bits. Word `a` is written at `base + a`, so a circuit's
    several RAMs need different bases, each a multiple of `2**address.width`.
    """
    assert not address.is_signed
    assert base % (1 << address.width) == 0
    tables, low = [], 0
    for words, form in columns:
        given = np.asarray(words, dtype=np.int64)
        padded = np.pad(given, (0, (1 << address.width) - len(given)))
        table = Node(Op.TABLE, (address,), form.min_code, form.max_code, words=padded)
        tables.append(replace(table, writable=Writable(base, low)))
        low += table.width
    return tables


def depth(table: Node) -> int:
    """The words that can be read, which is all that a RAM needs."""
    return table.args[0].high + 1


def write_port(circuit: Circuit) -> WritePort | None:
    tables = [(node, node.writable) for node in circuit.nodes if node.writable]
    if not tables:
        return None
    address_bits = max((place.base + (1 << node.args[0].width) - 1).bit_length() for node, place in tables)
    return WritePort(address_bits, max(place.low + node.width for node, place in tables))


def writes(circuit: Circuit) -> list[tuple[int, int]]:
    """The address and the data of each write that loads this circuit's words into one of the same shape."""
    data: defaultdict[int, int] = defaultdict(int)
    for node in circuit.nodes:
        if node.writable and node.words is not None:
            for address, word in enumerate(node.words[: depth(node)].tolist(), node.writable.base):
                data[address] |= word % (1 << node.width) << node.writable.low
    return sorted(data.items())
