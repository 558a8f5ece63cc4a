"""A whole circuit: ports with their formats, and the nodes between them in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from knotsmith.circuit.graph import Node, Op
from knotsmith.core.format import Format


@dataclass(frozen=True, eq=False)
class Circuit:
    """A function unit has one input and one output; a network has several of each, element 0 in the low bits."""

    inputs: tuple[Node, ...]
    outputs: tuple[Node, ...]
    input_formats: tuple[Format, ...]
    output_formats: tuple[Format, ...]
    stages: int = 0  # clocks from x to y; 0 is combinational
    channels: int = 0  # a bank's curves. Its last input, which is unsigned, picks one, and has a port of its own.

    @property
    def data_formats(self) -> tuple[Format, ...]:
        """Of the inputs that lie on the port x."""
        return self.input_formats[:-1] if self.channels else self.input_formats

    @property
    def select_bits(self) -> int:
        return self.input_formats[-1].bits if self.channels else 0

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        """The inputs, then every node that an output needs, each after its arguments."""
        done = dict.fromkeys(self.inputs)
        pending = list(reversed(self.outputs))
        while pending:
            waiting = [arg for arg in pending[-1].args if arg not in done]
            if waiting:
                pending.extend(reversed(waiting))
            else:
                done[pending.pop()] = None
        return tuple(done)

    def rewritten(self, rule: Callable[[Node, tuple[Node, ...]], Node]) -> "Circuit":
        """A copy in which each node is `rule(node, its rewritten arguments)`."""
        new: dict[Node, Node] = {}
        for node in self.nodes:
            new[node] = rule(node, tuple(new[arg] for arg in node.args))
        return replace(self, inputs=tuple(new[n] for n in self.inputs), outputs=tuple(new[n] for n in self.outputs))

    def without_registers(self) -> "Circuit":
        """The same function, combinational."""
        plain = self.rewritten(lambda node, args: args[0] if node.op is Op.REGISTER else replace(node, args=args))
        return replace(plain, stages=0)

    def instantiate(self, sources: Sequence[Node], prefix: str = "") -> tuple[Node, ...]:
        """The outputs of a copy that reads `sources`, whose ranges must lie within the input formats."""
        wired = dict(zip(self.inputs, sources, strict=True))
        assert all(old.low <= new.low and new.high <= old.high for old, new in wired.items())

        def copy(node: Node, args: tuple[Node, ...]) -> Node:
            if node.op is Op.INPUT:
                return wired[node]
            # A narrower address needs fewer words.
            words = None if node.words is None else node.words[: 1 << args[0].width]
            return replace(node, args=args, words=words, name=node.name and prefix + node.name)

        return self.rewritten(copy).outputs
