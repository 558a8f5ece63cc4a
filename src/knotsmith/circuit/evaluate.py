"""The bit-exact model of a circuit, and the exact ranges that it gives."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op, bits, constant, words_of_luts
from knotsmith.core.arrays import Ints

_CHUNK = 1 << 14  # keeps the live values in cache


def _slice(node: Node, a: Ints) -> Ints:
    half = 1 << (node.size - 1) if node.signed else 0
    return (((a >> min(node.amount, 63)) + half) & ((1 << node.size) - 1)) - half


_RULES: dict[Op, Callable[..., Ints]] = {
    Op.CONSTANT: lambda node: np.asarray(node.low, dtype=np.int64),
    Op.SLICE: _slice,
    Op.CONCATENATE: lambda node, a, b: (a << node.size) | b,
    Op.SHIFT: lambda node, a: a << node.amount if node.amount > 0 else a >> min(-node.amount, 63),
    Op.ADD: lambda _, a, b: a + b,
    Op.SUBTRACT: lambda _, a, b: a - b,
    Op.MULTIPLY: lambda _, a, b: a * b,
    Op.ADD_IF: lambda _, c, a, b: a + c * b,
    Op.AND: lambda _, a, b: a & b,
    Op.OR: lambda _, a, b: a | b,
    Op.XOR: lambda _, a, b: a ^ b,
    Op.NOT: lambda _, a: ~a,
    Op.LESS: lambda _, a, b: (a < b).astype(np.int64),
    Op.EQUAL: lambda _, a, b: (a == b).astype(np.int64),
    Op.SELECT: lambda _, c, a, b: np.asarray(np.where(c, a, b)),
    Op.TABLE: lambda node, a: node.words.take(a, mode="wrap"),
    Op.REGISTER: lambda _, a: a,
}


def trace(circuit: Circuit, inputs: Sequence[Ints]) -> Iterator[tuple[Node, Ints]]:
    """Every node with its values, for one array of codes per input. Registers pass values straight through."""
    last_use = {arg: node for node in circuit.nodes for arg in node.args}
    live = dict(zip(circuit.inputs, inputs, strict=True))
    for node in circuit.nodes:
        if node not in live:
            live[node] = _RULES[node.op](node, *(live[arg] for arg in node.args))
        yield node, live[node]
        for arg in node.args:
            if last_use[arg] is node:
                live.pop(arg, None)


def evaluate(circuit: Circuit, codes: Ints) -> Ints:
    """Output codes (rows, outputs) for input codes (rows, inputs)."""
    result = np.empty((len(codes), len(circuit.outputs)), dtype=np.int64)
    wanted = set(circuit.outputs)
    for start in range(0, len(codes), _CHUNK):
        rows = slice(start, start + _CHUNK)
        found = {node: values for node, values in trace(circuit, list(codes[rows].T)) if node in wanted}
        for column, node in enumerate(circuit.outputs):
            result[rows, column] = found[node]
    return result


def with_each_select(codes: Ints, selects: Ints) -> Ints:
    """Rows of (x, select), for a bank."""
    return np.c_[np.tile(codes, len(selects)), np.repeat(selects, len(codes))]


def tighten(circuit: Circuit, codes: Ints | None = None) -> Circuit:
    """Narrow each range of a one-input circuit to the values that occur, over every input code.

    With `codes`, over those alone, which is good only for an estimate of size unless they are all that can occur. For a
    circuit with several inputs they are (rows, inputs).
    """
    codes = circuit.input_formats[0].codes() if codes is None else codes
    seen: dict[Node, tuple[int, int]] = {}
    for start in range(0, len(codes), _CHUNK):
        for node, values in trace(circuit, list(codes.reshape(len(codes), -1)[start : start + _CHUNK].T)):
            low, high = seen.get(node, (node.high, node.low))
            seen[node] = min(low, int(values.min())), max(high, int(values.max()))

    def narrowed(node: Node, args: tuple[Node, ...]) -> Node:
        if node.op is Op.INPUT:
            return node
        low, high = seen[node]
        if low == high:
            return constant(low)
        if node.op in (Op.SELECT, Op.ADD_IF) and args[0].op is Op.CONSTANT:
            if node.op is Op.ADD_IF and args[0].low:
                return replace(node, op=Op.ADD, args=args[1:], low=low, high=high)
            return args[2 if node.op is Op.SELECT and not args[0].low else 1]
        node = replace(node, args=args, low=low, high=high, leeway=None)
        if node.words is not None:
            words = words_of_luts(node) if node.luts else node.words[: 1 << args[0].width]
            return replace(node, words=np.clip(words, low, high))
        return args[0] if _changes_nothing(node) else node

    return circuit.rewritten(narrowed)


def _changes_nothing(node: Node) -> bool:
    """Whether it is an unlabelled slice that takes all of its argument."""
    if node.op is not Op.SLICE or node.amount or node.name or node.kept or node.block:
        return False
    return bits(node.args[0], 0, node.size, signed=node.signed) is node.args[0]
