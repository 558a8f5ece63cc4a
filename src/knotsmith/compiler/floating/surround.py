"""The logic around the output's size, which is its value without a sign: the sign itself, and NaN."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.patterns import PatternReference
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, trace
from knotsmith.circuit.graph import Node, Op
from knotsmith.compiler.floating.binades import FREE, Binades
from knotsmith.compiler.floating.plans import Sizes
from knotsmith.core.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class Surround:
    """`sizes` is what a plan has to make, `around` completes its circuit, and `corridor` checks the whole."""

    reference: PatternReference
    allowed: Corridor  # for each of the reference's codes
    reductions: bool  # as in `Sizes`

    @cached_property
    def binades(self) -> Binades:
        return Binades(self.reference.numbers.input)

    def _spread(self, codes: Ints, values: object, elsewhere: int | bool) -> np.ndarray:
        """(binades, mantissas): the values at these input codes, and `elsewhere` at the rest."""
        spread = np.full(1 << self.binades.form.bits, elsewhere)
        spread[codes - self.binades.form.min_code] = values
        return spread.reshape(self.binades.shape)

    @cached_property
    def sizes(self) -> Sizes:
        reference, low, high = self.reference, self.allowed.low, self.allowed.high
        if reference.output.floating:
            low, high = np.where(reference.is_negative, [-high, -low], [low, high]).clip(0)
        low, high = self._spread(reference.codes, low, -FREE), self._spread(reference.codes, high, FREE)
        return Sizes(self.binades, reference.output, low, high, reference.flushes, self.reductions)

    @cached_property
    def _nans(self) -> Bools:
        return self._spread(self.reference.nans, True, False)

    @cached_property
    def _negatives(self) -> Bools:
        return self._spread(self.reference.codes, self.reference.is_negative, False)

    @cached_property
    def _is_nan(self) -> Node:
        return self.binades.flag(self._nans, self._nans | self.sizes.cared).named("is_nan")

    @cached_property
    def _is_negative(self) -> Node:
        return self.binades.flag(self._negatives, self.sizes.cared).named("is_negative")

    @property
    def _zero(self) -> int:
        """What a fixed-point output gives for NaN."""
        return int(self.reference.output.encode(0.0))

    def _circuit(self, y: Node) -> Circuit:
        return Circuit((self.binades.port,), (y,), (self.binades.form,), (self.reference.output,))

    def _values(self, node: Node, where: Bools) -> Ints:
        """What a node gives at some of the (binades, mantissas)."""
        return evaluate(self._circuit(node), self.binades.form.codes()[where.ravel(), None])[:, 0]

    def around(self, size: Node) -> Circuit:
        """The whole unit, from a node that gives the size."""
        output = self.reference.output
        if not output.floating:
            value = graph.bits(size, 0, output.bits, signed=output.signed)
            return self._circuit(graph.select(self._is_nan, graph.constant(self._zero), value))
        size = graph.bits(size, 0, output.bits - 1).named("size")
        # A NaN sets only the bits that it would otherwise lack.
        lacking = output.layout.quiet_nan & ~int(np.bitwise_and.reduce(self._values(size, self._nans), initial=-1))
        size = graph.bitwise(Op.OR, size, graph.select(self._is_nan, graph.constant(lacking), graph.constant(0)))
        unit = self._circuit(graph.concatenate(self._is_negative, size.named("size_or_nan"), output.bits - 1))
        return unit if lacking == output.layout.quiet_nan else self._with_nans_pinned(unit)

    def _with_nans_pinned(self, unit: Circuit) -> Circuit:
        """A NaN now relies on bits of the size, so the annealer may not change any word that a NaN input reads."""
        loose = {node.args[0] for node in unit.nodes if node.leeway is not None}
        nans = self.binades.form.codes()[self._nans.ravel()]
        reached = {node: np.unique(values) for node, values in trace(unit, [nans]) if node in loose}

        def pinned(node: Node, args: tuple[Node, ...]) -> Node:
            if node.leeway is None or node.words is None:
                return node if node.op is Op.INPUT else replace(node, args=args)
            addresses, leeway = reached[node.args[0]], node.leeway.copy()
            leeway[addresses % len(leeway)] = node.words[addresses, None]
            return replace(node, args=args, leeway=leeway)

        return unit.rewritten(pinned)

    @cached_property
    def corridor(self) -> Corridor:
        """The output codes allowed at every input code. A NaN keeps whichever sign the logic gives it."""
        output, cared, nans = self.reference.output, self.sizes.cared, self._nans
        low, high = np.where(cared, self.sizes.low, output.min_code), np.where(cared, self.sizes.high, output.max_code)
        if output.floating:
            signs = self._negatives * output.layout.sign_bit
            signs[nans] = self._values(self._is_negative, nans) * output.layout.sign_bit
            low[nans], high[nans] = output.layout.quiet_nan, output.layout.sign_bit - 1
            low, high = low + signs, high + signs
        else:
            low[nans] = high[nans] = self._zero
        return Corridor(low.ravel(), high.ravel())
