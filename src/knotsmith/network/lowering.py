"""An integer network as one circuit, with a commented block of statements for each neuron."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.graph import Block, Node, Op
from knotsmith.core.format import Format
from knotsmith.network.neuron import Clip, Largest, Lookup, Neuron, Range, Term, sum_range, value_ranges
from knotsmith.network.sharing import SharedOperands
from knotsmith.network.sums import neuron_sum


def lower(
    input_formats: Sequence[Format], neurons: Sequence[Neuron | Largest], names: Sequence[str]
) -> tuple[Node, ...]:
    """A node for every value. `names` are those of `value_names`."""
    ranges = value_ranges(input_formats, neurons)
    shared = SharedOperands(neurons, ranges)
    values = [graph.port(form, name) for form, name in zip(input_formats, names, strict=False)]
    for index, neuron in enumerate(neurons):
        name = names[len(values)]
        if isinstance(neuron, Largest):
            node = _largest([values[source] for source in neuron.sources], neuron.position, name)
        else:
            operands, excess = shared.of(index, values)
            total = _narrowed(neuron_sum(operands, neuron.bias - excess, name), sum_range(neuron, ranges))
            node = _unit(neuron, graph.shift(total, -neuron.shift), name)
        if node.op is not Op.CONSTANT:
            fresh = _wire(node, Range(node.low, node.high)) if node.name else node
            node = replace(fresh, name=name, block=Block(index, f"{name} = {formula(neuron, names)}"))
        values.append(node)
    return tuple(values)


def value_names(inputs: int, neurons: int, given: Mapping[int, str]) -> list[str]:
    """For wires and comments: a `given` name in lower case, or else x3 for an input and n7 for a neuron."""
    plain = [f"x{index}" for index in range(inputs)] + [f"n{index}" for index in range(neurons)]
    names, taken = list(plain), set(plain)
    for number, text in given.items():
        name = "_".join(re.findall("[a-z0-9]+", text.lower()))[:32].rstrip("_")
        if name and (name in taken or name[0].isdigit()):
            name = name if name == plain[number] else f"{plain[number]}_{name}"
        names[number] = name or plain[number]
        taken.add(name)
    return names


def formula(neuron: Neuron | Largest, names: Sequence[str]) -> str:
    """Such as `clip((3*age - 2*size[5:3] + 7) >> 2, 0, 15)`."""
    if isinstance(neuron, Largest):
        return f"{'argmax' if neuron.position else 'max'}({', '.join(names[source] for source in neuron.sources)})"

    def read(term: Term) -> str:
        name = names[term.source]
        if term.bits:
            return f"{name}[{term.drop + term.bits - 1}:{term.drop}]"
        return f"({name} >> {term.drop})" if term.drop else name

    parts = [(term.weight, f"{abs(term.weight)}*" * (abs(term.weight) != 1) + read(term)) for term in neuron.terms]
    parts += [(neuron.bias, str(abs(neuron.bias)))] * bool(neuron.bias or not parts)
    text = " ".join(f"{'-' if weight < 0 else '+'} {part}" for weight, part in parts).removeprefix("+ ")
    text = f"({text}) >> {neuron.shift}" if neuron.shift else text
    if isinstance(neuron.unit, Lookup):
        return f"table[({text}) mod {len(neuron.unit.words)}]"
    if clip := neuron.clip:
        text = f"clip({text}, {clip.low}, {clip.high})"
    return f"curve({text})" if isinstance(neuron.unit, Circuit) else text


def _wire(node: Node, known: Range) -> Node:
    """A new node for the same value, which is known to lie in this range."""
    return Node(Op.SLICE, (node,), *known, size=known.width, signed=known.low < 0)


def _narrowed(node: Node, known: Range) -> Node:
    """Adders do not see that 8x - x is 7x, so their own ranges can be wider than the sum's."""
    both = Range(max(node.low, known.low), min(node.high, known.high))
    if both.low == both.high:
        return graph.constant(both.low)
    return node if both == (node.low, node.high) else _wire(node, both)


def _unit(neuron: Neuron, z: Node, name: str) -> Node:
    unit, clip = neuron.unit, neuron.clip
    if isinstance(unit, Lookup):
        word = graph.table(graph.bits(z, 0, len(unit.words).bit_length() - 1), unit.words)
        return replace(word, kept=True) if neuron.kept and word.op is Op.TABLE else word
    code = z if clip is None else _clipped(z, clip, name)
    if not isinstance(unit, Circuit):
        return code
    if code.low == code.high:
        return graph.constant(evaluate(unit, np.array([[code.low]])).item())
    return unit.instantiate([code.named(f"{name}_code")], f"{name}_")[0]


def _clipped(z: Node, clip: Clip, name: str) -> Node:
    """At 0 the sign decides, and at one less than a power of two the high bits do: neither needs a comparator."""
    held = Range(z.low, z.high).clipped(clip)
    if held.low == held.high or held == (z.low, z.high):
        return graph.constant(held.low) if held.low == held.high else z
    z = z.named(f"{name}_sum")
    code = graph.bits(z, 0, held.width, signed=held.low < 0)
    if z.high > held.high:
        if held.low >= 0 and held.high == (1 << held.width) - 1:
            fits = graph.equal(graph.bits(z, held.width, z.high.bit_length() - held.width), graph.constant(0))
        else:
            fits = graph.less(z, graph.constant(held.high + 1))
        code = graph.select(fits.named(f"{name}_fits"), code, graph.constant(held.high))
    if z.low < held.low:
        below = graph.bits(z, z.width - 1) if held.low == 0 else graph.less(z, graph.constant(held.low))
        below = below.named(f"{name}_below") if below.op is Op.LESS else below
        code = code.named(f"{name}_capped") if code.op is Op.SELECT else code
        code = graph.select(below, graph.constant(held.low), code)
    return _narrowed(code, held)


def _largest(values: Sequence[Node], position: bool, name: str) -> Node:
    """A tournament, in which a tie goes to the earlier value."""

    def winner(first: int, stop: int) -> tuple[Node, Node]:
        if stop - first == 1:
            return values[first], graph.constant(first)
        middle = first + (1 << (stop - first - 1).bit_length() - 1)  # each round settles one bit of the position
        (a, a_place), (b, b_place) = winner(first, middle), winner(middle, stop)
        later = graph.less(a, b).named(f"{name}_later")
        best, place = graph.select(later, b, a), graph.select(later, b_place, a_place)
        best = _narrowed(best.named(f"{name}_best"), Range(max(a.low, b.low), max(a.high, b.high)))
        return best, place.named(f"{name}_place")

    return winner(0, len(values))[position]
