"""How each binade gets the size of its output. Every choice is made from the allowed outputs alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from knotsmith.compiler.floating.antilog import AntilogAccuracy, Underflow
from knotsmith.compiler.floating.binades import FREE, Binades
from knotsmith.compiler.operand import roundest
from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.format import Format

# What is added to the result of a core that gives no logarithm: nothing; the input's own rank, in every binade or only
# where that leaves less; or an exponent for each binade, so that a function that scales with x repeats its rows.
Addend = Literal["nothing", "input", "input where it helps", "exponent"]

_STEEPNESSES = (1.5, 3.0)  # to try as `Plan.steep`. Only a binade as steep as the last suggests an exponential tail.
_USUAL_ANTILOG = AntilogAccuracy(guard=2, error=0.75)
_OTHER_ANTILOGS = AntilogAccuracy(1, 0.8), AntilogAccuracy(2, 0.9), AntilogAccuracy(3, 0.6)


class Plan(NamedTuple):
    addend: Addend = "nothing"
    steep: float = math.inf  # a core gives the logarithm in binades whose output spans more exponents than this
    split: bool = False  # whether those binades have a core of their own
    steered: bool = False  # whether constant binades are rows of a core, and not a choice after it
    underflow: Underflow = "core"
    antilog: AntilogAccuracy = _USUAL_ANTILOG


class Constants(NamedTuple):
    """The binades that need no core. Each field has an entry for every binade."""

    found: Bools
    values: Ints
    adds_input: Bools  # the output is the constant plus the input's rank, as for x itself or x / 2


@dataclass(frozen=True, eq=False)
class Sizes:
    """The ranks allowed for each input, without their sign; for a fixed-point output, the codes."""

    binades: Binades
    output: Format
    low: Ints
    high: Ints
    flushes: bool  # whether subnormal outputs become 0
    reductions: bool  # whether any but the constant binades may be used

    @cached_property
    def cared(self) -> Bools:
        return self.high < FREE

    @cached_property
    def input_shift(self) -> int | None:
        """What lines up the input's mantissa with the output's, if both have one."""
        if not (self.binades.form.floating and self.output.floating and self.reductions):
            return None
        return self.output.layout.mantissa_bits - self.binades.mantissa_bits

    def input_ranks(self, shift: int) -> Ints:
        ranks = np.arange(self.low.size).reshape(self.low.shape) % (self.low.size // 2)
        return ranks << shift if shift > 0 else ranks >> -shift

    def less(self, addend: Ints) -> tuple[Ints, Ints]:
        """The least and the most that may be added to `addend`."""
        return np.where(self.cared, self.low - addend, -FREE), np.where(self.cared, self.high - addend, FREE)

    @cached_property
    def constants(self) -> Constants:
        """Greedily, the constant that serves the most binades takes them."""
        # Kind 0 is the constant alone, and kind 1 is added to the input's rank.
        kinds = [(self.low, self.high)]
        kinds += [] if self.input_shift is None else [self.less(self.input_ranks(self.input_shift))]
        low, high = np.array([ends.max(axis=1) for ends, _ in kinds]), np.array([ends.min(axis=1) for _, ends in kinds])
        offers = {(kind, roundest(low[kind, at], high[kind, at])) for kind, at in np.argwhere(low <= high).tolist()}
        served = {(kind, value): (low[kind] <= value) & (value <= high[kind]) for kind, value in sorted(offers)}
        waiting = self.cared.max(axis=1)
        result = Constants(np.zeros_like(waiting), np.zeros(len(waiting), np.int64), np.zeros_like(waiting))
        while served:
            kind, value = max(served, key=lambda offer: np.count_nonzero(served[offer] & waiting))
            taken = served.pop((kind, value)) & waiting
            if taken.sum() > 2 * kind:  # An adder does not pay for a binade or two.
                result.found[taken], result.adds_input[taken], waiting = True, kind, waiting & ~taken
                result.values[taken] = value
            elif not taken.any():
                break
        return result

    @cached_property
    def halved(self) -> Bools:
        """Binades in which the output is x / 2 and subnormal, which is the input's rank shifted right."""
        if self.input_shift is None:
            return np.zeros_like(self.constants.found)
        low, high = self.less(self.input_ranks(self.input_shift - 1))
        is_small = np.arange(len(low)) % (len(low) // 2) < 2
        return ((low <= 0) & (high >= 0)).all(axis=1) & is_small & self.cared.any(axis=1) & ~self.constants.found

    @cached_property
    def active(self) -> Bools:
        """The binades that need a core."""
        return self.cared.any(axis=1) & ~self.constants.found & ~self.halved

    def _spread(self, values: Floats | Ints) -> Floats:
        most = np.max(values, axis=1, where=self.cared, initial=-FREE)
        return most - np.min(values, axis=1, where=self.cared, initial=FREE)

    @cached_property
    def steepness(self) -> Floats:
        """How many powers of two the output spans in each binade."""
        return self._spread(np.log2(self.output.layout.at_rank(np.where(self.cared, self.low + self.high + 1, 1) / 2)))

    @cached_property
    def input_helps(self) -> Bools:
        assert self.input_shift is not None
        return self._spread(self.low - self.input_ranks(self.input_shift)) < self._spread(self.low)

    @cached_property
    def exponents(self) -> Ints:
        """The least output exponent in each binade."""
        return np.min(self.low, axis=1, where=self.cared, initial=FREE) >> self.output.layout.mantissa_bits

    def steep(self, plan: Plan) -> Bools:
        return self.active & (plan.steep < math.inf and self.steepness >= plan.steep)

    def first_plans(self) -> Iterator[Plan]:
        """The few kinds of plan that suit these sizes."""
        if not (self.output.floating and self.reductions and self.active.any()):
            yield Plan()
            return
        follows_input = self.constants.adds_input.any() or (
            self.input_shift is not None and self.input_helps[self.active].mean() > 0.5
        )
        addend: Addend = "input" if follows_input else "nothing"
        # Where many more binades are active than an activation has, the function may well scale with x.
        if self.binades.form.floating and (self.active.mean() > 0.4 or self.active.sum() > 48):
            yield Plan("exponent")
        has_tail = (self.steepness[self.active] >= _STEEPNESSES[-1]).any()
        if has_tail:
            underflow: Underflow = "flush" if self.flushes else "shifter"
            plan = Plan(addend, _STEEPNESSES[0], underflow=underflow)
            # Correct rounding, which allows one rank at most inputs, needs an antilog that skips no mantissa.
            if np.mean((self.low == self.high)[self.active]) > 0.8:
                plan = plan._replace(antilog=AntilogAccuracy(guard=2, error=0.5))
            yield plan._replace(split=True)
            yield plan if follows_input else plan._replace(steep=0)
        yield Plan(addend)

    def variations(self, plan: Plan) -> Iterator[list[dict[str, object]]]:
        """For each choice that is left, its settings."""
        if plan.addend != "exponent" and self.input_shift is not None:
            yield [{"addend": addend} for addend in ("nothing", "input", "input where it helps")]
        if plan.steep < math.inf:
            yield [{"steep": steep} for steep in _STEEPNESSES]
            yield [{"underflow": "core"}]
            yield [{"antilog": antilog} for antilog in _OTHER_ANTILOGS]
        yield [{"steered": True}]
