"""What a unit with a floating-point input or output must give for every bit pattern, and how near it came."""

from dataclasses import dataclass, replace

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import Domain, empty_domain
from knotsmith.accuracy.measurement import Closest, CodeErrors
from knotsmith.accuracy.ranks import InRanks, WithLimits
from knotsmith.accuracy.reference import Reference, Slack
from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.bound import ErrorBound
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.floating import FloatLayout
from knotsmith.core.format import Format
from knotsmith.core.target import Target

_PLOTTED = 16.0  # A linear axis over a float's whole range would show nothing.
_PLOT_POINTS = 800


@dataclass(frozen=True, eq=False)
class PatternReference:
    """The inputs fall in three groups: those in `numbers`, those that give NaN, and those outside the domain."""

    numbers: Reference  # over `codes`, by ascending x; its values are signed ranks if the output is floating point
    codes: Ints
    is_negative: Bools  # for each of `codes`, the sign of the result, which a zero has too
    nans: Ints  # input codes
    output: Format
    saturated: int
    flushes: bool

    @classmethod
    def of(
        cls, target: Target, input: Format, output: Format, domain: Domain | None, *, flush: bool
    ) -> "PatternReference":
        target, codes = WithLimits(target), _in_domain(input, domain)
        read = _flushed(codes, input) if flush and input.floating else codes
        x = input.decode(read)
        values = target(x)
        if output.floating:
            numbers, defined = _ranks(target, input, output.layout, read, values)
            beyond = np.abs(values[defined]) > output.layout.largest + output.step(output.layout.largest)
            beyond &= np.abs(numbers.values) == output.layout.top_rank
        else:
            # With no NaN to give, undefined inputs are refused, except an infinity at which the target has no limit.
            defined = ~(np.isinf(x) & np.isnan(values))
            numbers = Reference.of(target, input, output, None, read[defined])
            beyond = np.abs(numbers.values - numbers.clipped()) > 1
        return cls(
            numbers=numbers,
            codes=codes[defined],
            is_negative=_signs(numbers, values[defined], x[defined]),
            nans=np.concatenate([input.codes()[np.isnan(input.decode(input.codes()))], codes[~defined]]),
            output=output,
            saturated=int(np.count_nonzero(beyond & np.isfinite(x[defined]))),
            flushes=flush and bool(output.floating),
        )

    @property
    def x(self) -> Floats:
        return self.numbers.x_at(np.arange(len(self.codes)))

    def real(self, places: Floats | Ints) -> Floats:
        """The values of signed ranks, or of fixed-point codes; neither need be whole."""
        return self.output.layout.at_rank(places) if self.output.floating else self.output.decode(places)

    def within(self, bound: ErrorBound) -> Corridor:
        """The signed ranks that a tolerance allows. Where none is, the refusal gives a tolerance that works."""
        layout, ranks, doubt = self.output.layout, self.numbers.values, self.numbers.doubt
        least, most = self.real(ranks - doubt), self.real(ranks + doubt)
        low = np.ceil(layout.rank(most - bound.allowed(most))).astype(np.int64)
        high = np.floor(layout.rank(least + bound.allowed(least))).astype(np.int64)
        if layout.has_infinity:
            # An infinity is within no tolerance of a number, so it is given exactly where rounding to nearest gives it.
            overflows, top = np.abs(ranks) >= layout.top_rank - 0.5, layout.top_rank
            low, high = np.maximum(low, 1 - top), np.minimum(high, top - 1)
            low[overflows] = high[overflows] = np.sign(ranks[overflows]) * top
        # A value that floats cannot tell from one of the format's numbers, such as an exact 0, may take that number.
        whole = np.abs(ranks - np.rint(ranks)) <= doubt
        low[whole], high[whole] = np.minimum(low, np.rint(ranks))[whole], np.maximum(high, np.rint(ranks))[whole]
        corridor = self.flushed(Corridor(low, high))
        if not corridor.is_open:
            closed = np.flatnonzero(corridor.low > corridor.high)
            value = float(self.real(ranks[closed[0]]))
            raise InfeasibleError(
                f"{bound} cannot hold at x = {self.x[closed[0]]:g}, where {self.numbers.target.name} is {value:.6g} "
                f"and {self.output} has steps of {layout.step(value):g} ({len(closed):,} inputs fail). Use at least "
                f"rtol={2.0 ** -(layout.mantissa_bits + 1)!r} and atol={float(layout.step(0)) / 2!r}."
            )
        return corridor

    @property
    def _is_flushed(self) -> Bools:
        normal = 1 << self.output.layout.mantissa_bits if self.flushes else -np.inf
        return np.abs(self.numbers.values) < normal - 0.5

    def flushed(self, corridor: Corridor) -> Corridor:
        """With flushing, a value that rounds to a subnormal gives 0, and no other value may give either."""
        if not self.flushes:
            return corridor
        normal = 1 << self.output.layout.mantissa_bits
        low = np.where(self.is_negative, corridor.low, np.maximum(corridor.low, normal))
        high = np.where(self.is_negative, np.minimum(corridor.high, -normal), corridor.high)
        return Corridor(np.where(self._is_flushed, 0, low), np.where(self._is_flushed, 0, high), corridor.direction)

    def measure(self, outputs: Ints, slack: Slack, bound: ErrorBound | None) -> CodeErrors:
        """`outputs` has one code for each input code. `slack` serves where there is no `bound`."""
        input, x, exact = self.numbers.input, self.x, self.numbers.clipped()
        given = outputs[self.codes - input.min_code]
        if self.output.floating:
            given = np.where(given >= self.output.layout.sign_bit, self.output.layout.sign_bit - given, given)
            exact = np.where(self._is_flushed, 0, exact)
            if bound and self.output.layout.has_infinity:
                exact = np.where(np.abs(given) == self.output.layout.top_rank, given, exact)
        error, steps, wanted = np.abs(given - exact), np.diff(given), self.real(exact)
        real_error = np.abs(self.real(given) - wanted)
        allowed = bound.allowed(wanted) if bound else slack.ulps * self.output.step(wanted)
        shares = np.divide(real_error, allowed, out=np.zeros(len(x)), where=allowed > 0)
        # JSON has no infinity, so an infinite input is reported as the largest number.
        x = np.clip(x, *input.extremes)
        worst, closest, kept = int(error.argmax()), int(shares.argmax()), _plotted(x, wanted, bool(input.floating))
        return CodeErrors(
            max_error_ulp=float(error[worst]),
            worst_x=float(x[worst]),
            rms_error_ulp=float(np.sqrt(np.mean(error**2))),
            monotone=bool((steps >= 0).all() or (steps <= 0).all()),
            checked=len(self.codes) + len(self.nans),
            saturated=self.saturated,
            between_ulp=None,
            trace=[series[kept].tolist() for series in (x, wanted, self.real(given), allowed)],
            closest=Closest(float(x[closest]), float(real_error[closest]), float(shares[closest])),
        )


def _in_domain(input: Format, domain: Domain | None) -> Ints:
    """By ascending value. A domain that reaches the largest number takes in the infinity beyond it."""
    codes = input.layout.ascending() if input.floating else input.codes()
    x, (low, high) = np.clip(input.decode(codes), *input.extremes), domain or (-np.inf, np.inf)
    codes = codes[(low <= x) & (x <= high)]
    if not len(codes):
        raise empty_domain(domain, input)
    return codes


def _flushed(codes: Ints, form: Format) -> Ints:
    is_subnormal = codes % form.layout.sign_bit < 1 << form.layout.mantissa_bits
    return np.where(is_subnormal, codes & form.layout.sign_bit, codes)


def _ranks(target: Target, input: Format, layout: FloatLayout, codes: Ints, values: Floats) -> tuple[Reference, Bools]:
    """The signed ranks at the codes where the target is defined, and which those are. `values` are its floats."""
    ranks = Reference.of(InRanks(target, layout), input, Format(layout.bits), None, codes, allow_undefined=True)
    defined = ranks.cared
    if not defined.any():
        raise InfeasibleError(f"{target.name} is undefined on every code of {input}. Check the function.")
    # Where floats give a number that balls cannot confirm, NaN would be a guess.
    if len(unknown := np.flatnonzero(~defined & ~np.isnan(values))):
        raise InfeasibleError(
            f"{target.name} cannot be evaluated reliably at x = {ranks.x_at(unknown[0]):g} and {len(unknown) - 1:,} "
            f"other inputs of {input}. Write it so that no part overflows, or leave those out with a domain."
        )
    clipped = np.clip(ranks.values[defined], -layout.top_rank, layout.top_rank)
    return replace(ranks, values=clipped, doubt=ranks.doubt[defined], codes=codes[defined]), defined


def _signs(numbers: Reference, values: Floats, x: Floats) -> Bools:
    """A zero result has the sign that floats give it. At an input of zero, it follows the inputs on that side."""
    is_zero = np.abs(numbers.values) <= numbers.doubt
    is_negative = np.where(is_zero, np.signbit(values) & ~np.isnan(values), numbers.values < 0)
    for index in np.flatnonzero((x == 0) & is_zero):
        side = np.flatnonzero(x < 0)[-1:] if np.signbit(x[index]) else np.flatnonzero(x > 0)[:1]
        is_negative[index] = is_negative[side[0]] if len(side) else is_negative[index]
    return is_negative


def _plotted(x: Floats, y: Floats, is_floating: bool) -> Ints:
    """Indices at evenly spread x, over the part of the curve that is of moderate size, if it has one."""
    moderate = np.flatnonzero((np.abs(x) <= _PLOTTED) & (np.abs(y) <= _PLOTTED**2))
    shown = moderate if is_floating and len(moderate) > 1 else np.arange(len(x))
    places = np.searchsorted(x[shown], np.linspace(x[shown[0]], x[shown[-1]], _PLOT_POINTS))
    return shown[np.unique(np.minimum(places, len(shown) - 1))]
