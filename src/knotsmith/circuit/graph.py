"""Nodes of the circuit graph, and the functions that build them.

A node is an integer, computed without wrapping from its arguments, and lies in `[low, high]` for every input
that the formats allow. Its width is the fewest bits that hold that range, in two's complement if `low < 0`.
An argument can be wider than the result, so hardware may do any arithmetic modulo `2**width`.

| op | arguments | value |
|---|---|---|
| `input`, `constant` | | a port's code; `low` |
| `slice` | a | bits `amount` to `amount + size - 1` of a, sign-extended as needed, read as `signed` or not |
| `concatenate` | a, b | `a * 2**size + b`, where b is unsigned and fits `size` bits |
| `shift` | a | `floor(a * 2**amount)` |
| `add`, `subtract`, `multiply` | a, b | the exact result |
| `add_if` | c, a, b | `a + b` if the bit c is set, else a |
| `and`, `or`, `xor`, `not` | a, b; a | bitwise, on infinite two's complement: `not a` is `-1 - a` |
| `less`, `equal` | a, b | 1 or 0 |
| `select` | c, a, b | a if the bit c is set, else b |
| `table` | a | `words[a]`, where a is unsigned and there is a word for every value of its bits |
| `register` | a | a, one clock later |
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.circuit.luts import LutNetwork
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import MAX_BITS, Format


class Op(StrEnum):
    INPUT = "input"
    CONSTANT = "constant"
    SLICE = "slice"
    CONCATENATE = "concatenate"
    SHIFT = "shift"
    ADD = "add"
    SUBTRACT = "subtract"
    MULTIPLY = "multiply"
    ADD_IF = "add_if"
    AND = "and"
    OR = "or"
    XOR = "xor"
    NOT = "not"
    LESS = "less"
    EQUAL = "equal"
    SELECT = "select"
    TABLE = "table"
    REGISTER = "register"


def width_of(low: int, high: int) -> int:
    """The fewest bits that hold every integer from low to high."""
    return max(high.bit_length(), 1) if low >= 0 else max((~low).bit_length(), max(high, 0).bit_length()) + 1


def words_from_bits(bits: Ints, *, signed: bool) -> Ints:
    """The numbers whose bits, from the lowest, are the rows."""
    weights = 1 << np.arange(len(bits))
    weights[-1:] *= -1 if signed else 1
    return weights @ bits


def trailing_zeros(value: int) -> int:
    """Of a value other than 0."""
    return (value & -value).bit_length() - 1


class Block(NamedTuple):
    """A heading for printers: over a node, and over what it reads that no block with a lower number does."""

    number: int
    title: str


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One value of the graph. `name` is a hint for printers, and `note` a comment."""

    op: Op
    args: tuple["Node", ...]
    low: int
    high: int
    amount: int = 0
    size: int = 0
    signed: bool = False  # how a slice reads its bits; for any node's own type, see `is_signed`
    words: Ints | None = None
    name: str = ""
    note: str = ""
    block: Block | None = None
    memory: str = ""  # for a table that is kept in a memory: "rom", or "ram" if it has a write port
    kept: bool = False  # whether synthesis should keep it apart from the logic that reads it
    luts: LutNetwork | None = None  # for a table: the look-up tables that make its words in hardware
    # For a table that the compiler may still change: (addresses, choices) of words that would serve as well. Tables on
    # the same address node must take the same choice.
    leeway: Ints | None = None

    def __post_init__(self) -> None:
        if self.width > MAX_BITS:
            raise InfeasibleError(
                f"A value inside the circuit needs {self.width} bits, over {MAX_BITS}. Use fewer bits."
            )

    @property
    def width(self) -> int:
        return width_of(self.low, self.high)

    @property
    def is_signed(self) -> bool:
        return self.low < 0

    def named(self, name: str, note: str = "") -> "Node":
        """A labelled copy of a node that nothing uses yet; an input, or a node with a name, stays as it is."""
        return self if self.name or self.op is Op.INPUT else replace(self, name=name, note=note)

    def __repr__(self) -> str:
        return f"<{self.op} {self.name} in [{self.low}, {self.high}]>"


def words_of_luts(node: Node) -> Ints:
    """What a table's LUTs give at each address. Where that is outside its range, the address cannot occur."""
    assert node.luts
    rows = node.luts.signals()[list(node.luts.outputs[: node.width]), : 1 << node.args[0].width]
    return words_from_bits(rows, signed=node.is_signed)


def port(form: Format, name: str = "x") -> Node:
    return Node(Op.INPUT, (), form.min_code, form.max_code, name=name)


def constant(value: int) -> Node:
    return Node(Op.CONSTANT, (), int(value), int(value))


def _node(op: Op, args: Sequence[Node], low: int, high: int, amount: int = 0, size: int = 0) -> Node:
    return constant(low) if low == high else Node(op, tuple(args), low, high, amount, size)


def _is(node: Node, value: int) -> bool:
    return node.low == node.high == value


def bits(a: Node, start: int, size: int = 1, *, signed: bool = False) -> Node:
    """`size` bits of a, from bit `start` up."""
    if size <= 0:
        return constant(0)
    least = -(1 << (size - 1)) if signed else 0
    low, high = a.low >> start, a.high >> start
    wraps = (low - least) >> size
    if wraps != (high - least) >> size:
        low, high = least, least + (1 << size) - 1
    elif wraps == 0:
        return shift(a, -start)
    else:
        low, high = low - (wraps << size), high - (wraps << size)
    return constant(low) if low == high else Node(Op.SLICE, (a,), low, high, start, size, signed)


def concatenate(a: Node, b: Node, size: int) -> Node:
    """a above the `size` bits of b."""
    assert b.low >= 0
    assert b.high < 1 << size
    if _is(a, 0):
        return b
    if _is(b, 0):
        return shift(a, size)
    return _node(Op.CONCATENATE, (a, b), (a.low << size) + b.low, (a.high << size) + b.high, size=size)


def joined(bits: Sequence[Node]) -> Node:
    """One-bit nodes as one unsigned number, from its lowest bit."""
    value = constant(0)
    for bit in reversed(bits):
        value = concatenate(value, bit, 1)
    return value


def shift(a: Node, amount: int) -> Node:
    """Left for a positive amount; right, rounding down, for a negative one."""
    if amount == 0:
        return a
    low, high = (end << amount if amount > 0 else end >> -amount for end in (a.low, a.high))
    return _node(Op.SHIFT, (a,), low, high, amount)


def add(a: Node, b: Node) -> Node:
    if _is(a, 0) or _is(b, 0):
        return b if _is(a, 0) else a
    return _node(Op.ADD, (a, b), a.low + b.low, a.high + b.high)


def subtract(a: Node, b: Node) -> Node:
    return a if _is(b, 0) else _node(Op.SUBTRACT, (a, b), a.low - b.high, a.high - b.low)


def multiply(a: Node, b: Node) -> Node:
    corners = [p * q for p in (a.low, a.high) for q in (b.low, b.high)]
    return _node(Op.MULTIPLY, (a, b), min(corners), max(corners))


def add_if(condition: Node, a: Node, b: Node) -> Node:
    """One row of a multiplier. On an FPGA the choice shares the adder's own look-up tables."""
    if _is(condition, 0) or _is(b, 0):
        return a
    if _is(condition, 1):
        return add(a, b)
    if _is(a, 0):
        return select(condition, b, a)
    return _node(Op.ADD_IF, (condition, a, b), a.low + min(b.low, 0), a.high + max(b.high, 0))


def bitwise(op: Op, a: Node, b: Node) -> Node:
    """`Op.AND`, `Op.OR` or `Op.XOR`."""
    if _is(a, 0) or _is(b, 0):
        return constant(0) if op is Op.AND else add(a, b)
    if op is Op.AND and not (a.is_signed and b.is_signed):
        return _node(op, (a, b), 0, min(side.high for side in (a, b) if not side.is_signed))
    low = min(a.low, b.low)
    top = 1 << (width_of(low, max(a.high, b.high)) - (low < 0))
    return _node(op, (a, b), -top if low < 0 else 0, top - 1)


def invert(a: Node) -> Node:
    return _node(Op.NOT, (a,), ~a.high, ~a.low)


def invert_bits(a: Node, size: int) -> Node:
    """The low `size` bits of a, each inverted, read without a sign."""
    return bits(invert(a), 0, size)


def less(a: Node, b: Node) -> Node:
    return _node(Op.LESS, (a, b), int(a.high < b.low), int(a.low < b.high))


def equal(a: Node, b: Node) -> Node:
    overlap = a.low <= b.high and b.low <= a.high
    return _node(Op.EQUAL, (a, b), int(a.low == a.high == b.low == b.high), int(overlap))


def select(condition: Node, a: Node, b: Node) -> Node:
    if condition.low == condition.high:
        return a if condition.low else b
    return _node(Op.SELECT, (condition, a, b), min(a.low, b.low), max(a.high, b.high))


def clamp(a: Node, low: int, high: int) -> Node:
    """Saturate; a side that the range cannot reach costs nothing."""
    value = select(less(constant(high), a), constant(high), a)
    value = select(less(a, constant(low)), constant(low), value)
    return value if value is a else within(value, min(max(a.low, low), high), max(min(a.high, high), low))


def within(a: Node, low: int, high: int) -> Node:
    """A copy of a node that nothing uses yet, with a narrower range that the caller has established."""
    return constant(low) if low == high else replace(a, low=low, high=high)


def table(address: Node, words: ArrayLike, leeway: Ints | None = None) -> Node:
    """Look up one word. Words past the address's range are never read: they may be left out."""
    assert address.low >= 0
    given = np.asarray(words, dtype=np.int64)[: 1 << address.width]
    assert len(given) > address.high
    reached = given[address.low : address.high + 1]
    low, high = int(reached.min()), int(reached.max())
    if low == high:
        return constant(low)
    full = np.clip(np.pad(given, (0, (1 << address.width) - len(given)), mode="edge"), low, high)
    return Node(Op.TABLE, (address,), low, high, words=full, leeway=leeway)


def memory(address: Node, words: ArrayLike, size: int, *, writable: bool = False) -> Node:
    """A table that is a memory of `address.high + 1` words. Its range is any `size` bits, whatever it now holds."""
    given = np.asarray(words, dtype=np.int64)
    assert address.low >= 0
    assert len(given) == address.high + 1
    full = np.pad(given, (0, (1 << address.width) - len(given)))
    return Node(Op.TABLE, (address,), 0, (1 << size) - 1, words=full, memory="ram" if writable else "rom")


def register(a: Node) -> Node:
    return _node(Op.REGISTER, (a,), a.low, a.high)
