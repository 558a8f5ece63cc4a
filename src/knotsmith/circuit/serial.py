"""A circuit as the fields of a JSON file, and back."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

import msgspec
import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import trace
from knotsmith.circuit.expansion import expanded
from knotsmith.circuit.graph import Node, Op
from knotsmith.circuit.luts import MAX_NETWORK_INPUTS, LutNetwork
from knotsmith.core.format import MAX_BITS, Format

_ARITY = dict.fromkeys(Op, 2) | {Op.INPUT: 0, Op.CONSTANT: 0, Op.SELECT: 3, Op.ADD_IF: 3}
_ARITY |= dict.fromkeys((Op.SLICE, Op.SHIFT, Op.NOT, Op.TABLE, Op.REGISTER), 1)
_OPTIONAL = {"amount": 0, "size": 0, "signed": False, "name": "", "note": "", "memory": "", "kept": False}
_MAX_SHIFT = 4096
_MAX_CHECKED_BITS = 24
_CHUNK = 1 << 14


def to_fields(circuit: Circuit) -> dict[str, Any]:
    """Nodes come in order, the inputs first, and refer to their arguments by position."""
    position = {node: index for index, node in enumerate(circuit.nodes)}

    def entry(node: Node) -> dict[str, Any]:
        fields: dict[str, Any] = {
            "op": node.op.value,
            "args": [position[arg] for arg in node.args],
            "range": [node.low, node.high],
        }
        fields |= {key: getattr(node, key) for key, default in _OPTIONAL.items() if getattr(node, key) != default}
        fields |= {"luts": node.luts} if node.luts else {}
        return fields if node.words is None else fields | {"words": node.words.tolist()}

    return {
        "input_formats": [asdict(form) for form in circuit.input_formats],
        "output_formats": [asdict(form) for form in circuit.output_formats],
        "stages": circuit.stages,
        **({"channels": circuit.channels} if circuit.channels else {}),
        "nodes": [entry(node) for node in circuit.nodes],
        "outputs": [position[node] for node in circuit.outputs],
    }


def from_fields(fields: Mapping[str, Any]) -> Circuit:
    """Raises ValueError, LookupError or TypeError for a graph that is not well formed: call it inside `reading`."""
    ins, outs = (msgspec.convert(fields[key], tuple[Format, ...]) for key in ("input_formats", "output_formats"))
    nodes: dict[int, Node] = {}
    for index, entry in enumerate(fields["nodes"]):
        nodes[index] = node = _node(entry, nodes)
        if (node.op is Op.INPUT) != (index < len(ins)) or not _is_sound(node):
            raise ValueError(f"node {index} of the circuit breaks the rules of {node.op}")
    inputs, outputs = tuple(nodes[index] for index in range(len(ins))), tuple(nodes[i] for i in fields["outputs"])
    circuit = Circuit(inputs, outputs, ins, outs, fields["stages"], msgspec.convert(fields.get("channels", 0), int))
    if circuit.channels and not (len(ins) == 2 and not ins[1].signed and 0 < circuit.channels <= 1 << ins[1].bits):
        raise ValueError("the circuit's select input does not match its channels")
    if not (ins and outs) or not all(
        (node.low, node.high) == (form.min_code, form.max_code) for node, form in zip(inputs, ins, strict=True)
    ):
        raise ValueError("the circuit's inputs do not match their formats")
    if not all(form.min_code <= n.low and n.high <= form.max_code for n, form in zip(outputs, outs, strict=True)):
        raise ValueError("the circuit's outputs do not fit their formats")
    _check_latency(circuit)
    if len(circuit.data_formats) == 1 and sum(form.bits for form in ins) <= _MAX_CHECKED_BITS:
        _check_ranges(expanded(circuit))
    return circuit


def _node(entry: Mapping[str, Any], earlier: Mapping[int, Node]) -> Node:
    low, high = entry["range"]
    options = {key: entry.get(key, default) for key, default in _OPTIONAL.items()}
    numbers = [low, high, *entry.get("words", ())]
    if any(type(options[key]) is not type(_OPTIONAL[key]) for key in options) or {*map(type, numbers)} != {int}:
        raise TypeError("a node of the circuit has a field of the wrong type")
    words = np.array(entry["words"], dtype=np.int64) if "words" in entry else None
    args, luts = tuple(earlier[index] for index in entry["args"]), msgspec.convert(entry.get("luts"), LutNetwork | None)
    return Node(Op(entry["op"]), args, low, high, words=words, luts=luts, **options)


def _is_sound(node: Node) -> bool:
    """Whether the evaluator and the printers can take the node."""
    op, args = node.op, node.args
    if len(args) != _ARITY[op] or node.low > node.high or abs(node.amount) > _MAX_SHIFT:
        return False
    if node.memory and not (op is Op.TABLE and node.memory in ("rom", "ram") and node.low == 0):
        return False
    if op is Op.TABLE:
        is_whole = node.words is not None and not args[0].is_signed and len(node.words) == 1 << args[0].width
        return is_whole and _luts_give_words(node)
    if node.luts:
        return False
    if op is Op.CONSTANT:
        return node.low == node.high
    if op is Op.SLICE:
        return node.amount >= 0 and 0 < node.size <= MAX_BITS
    if op is Op.CONCATENATE:
        return 0 <= node.size <= MAX_BITS and args[1].low >= 0 and args[1].high < 1 << node.size
    return op not in (Op.SELECT, Op.ADD_IF) or 0 <= args[0].low <= args[0].high <= 1


def _luts_give_words(node: Node) -> bool:
    """The hardware has a table's LUTs, and the model and the C its words."""
    network, address = node.luts, node.args[0]
    if network is None:
        return True
    assert node.words is not None
    fits = address.width <= network.inputs <= MAX_NETWORK_INPUTS and node.width <= len(network.outputs)
    if not (fits and network.is_sound()):
        return False
    return np.array_equal(np.clip(graph.words_of_luts(node), node.low, node.high), node.words)


def _check_ranges(circuit: Circuit) -> None:
    """Printers size each wire by its range, so a wrong one would give hardware that differs from the evaluator."""
    counts = [port.high - port.low + 1 for port in circuit.inputs]
    for start in range(0, math.prod(counts), _CHUNK):
        places = np.unravel_index(np.arange(start, min(start + _CHUNK, math.prod(counts))), counts)
        for node, values in trace(circuit, [port.low + at for port, at in zip(circuit.inputs, places, strict=True)]):
            if values.min() < node.low or values.max() > node.high:
                raise ValueError(f"a value of {node} leaves its range")


def _check_latency(circuit: Circuit) -> None:
    clocks: dict[Node, set[int]] = {}
    for node in circuit.nodes:
        before = {0} if node.op is Op.INPUT else set().union(*(clocks[arg] for arg in node.args))
        clocks[node] = {count + (node.op is Op.REGISTER) for count in before}
    found = set().union(*(clocks[node] for node in circuit.outputs))
    if type(circuit.stages) is not int or circuit.stages < 0 or found - {circuit.stages}:
        raise ValueError(f"the circuit's paths do not all take {circuit.stages} clocks")
