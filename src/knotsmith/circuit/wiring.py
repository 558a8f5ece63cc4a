"""The circuit bit by bit: which bit of which computed signal each bit of a node is."""

from collections.abc import Callable
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op

# These cost no logic: an inverter merges into whatever reads it.
WIRING = frozenset({Op.CONSTANT, Op.SLICE, Op.CONCATENATE, Op.SHIFT, Op.NOT})


class Bit(NamedTuple):
    """A bit of a signal. With no signal it is 0, or 1 if inverted."""

    signal: Node | None
    place: int = 0
    inverted: bool = False


ZERO = Bit(None)


class Wiring:
    """Looks through wiring nodes, except those for which `keep` is true. Lists of bits start at the lowest."""

    def __init__(self, circuit: Circuit, keep: Callable[[Node], bool] = lambda _: False) -> None:
        self.signals: list[Node] = []
        self._bits: dict[Node, list[Bit]] = {}
        for node in circuit.nodes:
            if node.op in WIRING and not keep(node):
                self._bits[node] = self.source(node)
            else:
                self._bits[node] = [Bit(node, place) for place in range(node.width)]
                self.signals.append(node)

    def bits(self, node: Node, width: int, start: int = 0) -> list[Bit]:
        """`width` bits from `start` up, cut or extended as needed."""
        own = self._bits[node]
        taken = own[start : start + width]
        return taken + [own[-1] if node.is_signed else ZERO] * (width - len(taken))

    def source(self, node: Node) -> list[Bit]:
        """What a wiring node is made of."""
        width = node.width
        if node.op is Op.CONSTANT:
            return [Bit(None, 0, bool(node.low >> place & 1)) for place in range(width)]
        a = node.args[0]
        if node.op is Op.NOT:
            return [Bit(signal, place, not inverted) for signal, place, inverted in self.bits(a, width)]
        if node.op is Op.CONCATENATE:
            return (self.bits(node.args[1], node.size) + self.bits(a, width))[:width]
        if node.op is Op.SHIFT and node.amount > 0:
            return ([ZERO] * node.amount + self.bits(a, width))[:width]
        return self.bits(a, width, abs(node.amount))

    def operands(self, node: Node) -> list[list[Bit]]:
        """The bits that a node reads from each argument. Arithmetic is done modulo its own width."""
        if node.op in WIRING:
            return [self.source(node)]
        if node.op is Op.TABLE:
            widths = [node.args[0].width]
        elif node.op in (Op.LESS, Op.EQUAL):
            widths = [max(_width_as(arg, reads_signed(node)) for arg in node.args)] * 2
        elif node.op is Op.MULTIPLY:
            widths = [min(_width_as(arg, reads_signed(node)), node.width) for arg in node.args]
        elif node.op in (Op.SELECT, Op.ADD_IF):
            widths = [1, node.width, node.width]
        else:
            widths = [node.width] * len(node.args)
        return [self.bits(arg, width) for arg, width in zip(node.args, widths, strict=True)]


def reads_signed(node: Node) -> bool:
    """Whether a comparison or a product takes its operands as two's complement."""
    return any(arg.is_signed for arg in node.args)


def _width_as(node: Node, signed: bool) -> int:
    return node.width + (signed and not node.is_signed)
