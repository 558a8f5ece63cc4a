"""What the printers share: a name for each signal, the order of statements, and runs of bits and words."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Block, Node, Op
from knotsmith.circuit.luts import MAX_LUT_INPUTS
from knotsmith.circuit.wiring import Bit, Wiring
from knotsmith.core.arrays import Ints
from knotsmith.core.comments import comment
from knotsmith.core.names import Namer
from knotsmith.emit.ports import offsets

_NO_BLOCK = Block(1 << 62, "")

INFIX = {Op.ADD: "+", Op.SUBTRACT: "-", Op.MULTIPLY: "*", Op.AND: "&", Op.OR: "|", Op.XOR: "^"}

_HINTS = {
    Op.ADD: "sum",
    Op.ADD_IF: "row",
    Op.SUBTRACT: "difference",
    Op.MULTIPLY: "product",
    Op.LESS: "below",
    Op.EQUAL: "same",
    Op.SELECT: "choice",
    Op.TABLE: "word",
}


class Netlist:
    """The signals of a circuit: its inputs, its logic, and the wiring that has a name."""

    def __init__(self, circuit: Circuit, top: str) -> None:
        self.wiring = Wiring(circuit, keep=lambda node: bool(node.name) or node.kept)
        self.stage: dict[Node, int] = {}  # the most registers that come before the node's own operation
        for node in circuit.nodes:
            self.stage[node] = max((self.stage[arg] + (arg.op is Op.REGISTER) for arg in node.args), default=0)
        self.uses = Counter([*circuit.outputs, *(arg for node in circuit.nodes for arg in node.args)])
        self.inner: set[Node] = set()  # choices that are printed inside the one choice that reads them
        for node in reversed(circuit.nodes):
            if node.op is Op.SELECT and node not in self.inner:
                plain = (a for a in node.args[1:] if not (a.name or a.kept))
                self.inner |= {a for a in plain if a.op is Op.SELECT and self.uses[a] == 1}
        listed = (node for node in self.wiring.signals if node not in self.inner)
        self.blocks = _blocks(circuit)
        self.signals = sorted(listed, key=lambda n: (self.stage[n], n.op is Op.REGISTER, self.blocks[n].number))
        hints = {node: node.name or _HINTS.get(node.op, "bits") for node in self.signals}
        self.fresh = Namer(top, (hint for node, hint in hints.items() if node.op not in (Op.INPUT, Op.REGISTER)))
        self.names = {circuit.inputs[0]: "x"} if len(circuit.data_formats) == 1 else {}
        # For each input: its port, and its lowest bit there.
        self.sources = {
            node: ("x", start) for node, start in zip(circuit.inputs, offsets(circuit.input_formats), strict=False)
        }
        if circuit.channels:
            self.sources[circuit.inputs[-1]] = "select", 0
        stems: dict[Node, str] = {}
        for node, hint in hints.items():
            if node.op is Op.REGISTER:
                stems[node] = node.name or stems.get(node.args[0], hint)
                self.names[node] = self.fresh(f"{stems[node]}_q{self.stage[node] + 1}")
            else:
                stems[node] = self.names[node] = self.names.get(node) or self.fresh(hint)

    def heading(self, marker: str, node: Node, previous: Node | None) -> list[str]:
        """The comment that goes between two statements."""
        block = self.blocks[node]
        if not block.title or node.op is Op.REGISTER or (previous and self.blocks[previous] is block):
            return []
        return ["", *(comment(marker, line) for line in textwrap.wrap(block.title, 112, subsequent_indent="  "))]

    def operands(self, node: Node) -> list[list[list[Bit]]]:
        """For each argument its bits; or, for an inner choice, its condition and its two values at the outer width."""
        found = []
        for arg, bits in zip(node.args or [node], self.wiring.operands(node), strict=False):
            if arg in self.inner:
                condition, *values = self.wiring.operands(arg)
                found.append([condition, *([v[bit.place] if bit.signal else bit for bit in bits] for v in values)])
            else:
                found.append([bits])
        return found


def _blocks(circuit: Circuit) -> dict[Node, Block]:
    """A node is in the first block that needs it, so printing block by block defines each signal before its use."""
    blocks = {node: node.block or _NO_BLOCK for node in circuit.nodes}
    for node in reversed(circuit.nodes):
        for arg in node.args:
            blocks[arg] = min(blocks[arg], blocks[node])
    return blocks | dict.fromkeys(circuit.inputs, Block(-1, ""))


@dataclass
class BitRun:
    """Bits `low` to `high` of a signal, `copies` times over; with no signal, a constant of `high + 1` bits."""

    signal: Node | None
    low: int
    high: int
    inverted: bool = False
    copies: int = 1
    value: int = 0

    @property
    def width(self) -> int:
        return (self.high - self.low + 1) * self.copies


def runs(bits: Sequence[Bit]) -> list[BitRun]:
    """The bits as few parts, the most significant first."""
    parts: list[BitRun] = []
    for signal, place, inverted in bits:
        last = parts[-1] if parts and parts[-1].signal is signal else None
        if signal is None and last:
            last.high += 1
            last.value |= inverted << last.high
        elif signal is None:
            parts.append(BitRun(None, 0, 0, value=int(inverted)))
        elif last and (last.inverted, last.high + 1, last.copies) == (inverted, place, 1):
            last.high += 1
        elif last and (last.inverted, last.low, last.high) == (inverted, place, place):
            last.copies += 1
        else:
            parts.append(BitRun(signal, place, place, inverted))
    return parts[::-1]


def wrapped(value: int, width: int, signed: bool) -> int:
    """The low `width` bits of a value, read with or without a sign."""
    half = 1 << (width - 1) if signed else 0
    return (value + half) % (1 << width) - half


def is_lut(node: Node) -> bool:
    """Whether a node is one look-up table of an FPGA, which is printed on one line, as its truth table."""
    return (
        node.op is Op.TABLE and node.kept and (node.low, node.high) == (0, 1) and node.args[0].width <= MAX_LUT_INPUTS
    )


def truth_of(lut: Node) -> int:
    """Bit k is its output at address k."""
    return sum(int(word) << address for address, word in enumerate(words_of(lut)))


def words_of(table: Node) -> Ints:
    """A word for each address. Those that are never read are brought into the table's range."""
    assert table.words is not None
    return np.clip(table.words, table.low, table.high)


def spans(rows: Ints) -> list[range]:
    """The addresses, as runs over which a (words, tables) array does not change."""
    starts = [0, *(np.flatnonzero((rows[1:] != rows[:-1]).any(axis=1)) + 1).tolist()]
    return [range(start, stop) for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True)]


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return ["  " * depth + line if line else "" for line in lines]
