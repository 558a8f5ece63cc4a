"""What a unit with a floating-point input or output must give for every bit pattern, and how near it came."""

from dataclasses import dataclass, replace

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import Domain
from knotsmith.accuracy.measurement import Closest, CodeErrors
from knotsmith.accuracy.ranks import InRanks, WithLimits
from knotsmith.accuracy.reference import Reference, Slack
from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.bound import ErrorBound
from knotsmith.core.errors import InfeasibleError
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
        target = WithLimits(target)
        codes = input.layout.ascending() if input.floating else input.codes()
        nans, x = np.setdiff1d(input.codes(), codes), input.decode(codes)
        if domain:
            # A domain that reaches the largest number takes in the infinity beyond it.
            ends = np.clip(x, *input.extremes)
            codes = codes[(domain[0] <= ends) & (ends <= domain[1])]
            if not len(codes):
                raise InfeasibleError(f"No code of {input} lies in the domain {domain}. Widen it.")
        read = codes
        if flush and input.floating:
            is_subnormal = codes % input.layout.sign_bit < 1 << input.layout.mantissa_bits
            read = np.where(is_subnormal, codes & input.layout.sign_bit, codes)
        x = input.decode(read)
        values = target(x)
        if output.floating:
            ranks = InRanks(target, output.layout)
            numbers = Reference.of(ranks, input, Format(output.bits), None, read, allow_undefined=True)
            top = output.layout.top_rank
            numbers = replace(numbers, values=np.clip(numbers.values, -top, top))
            defined = numbers.cared
            beyond = np.abs(values) > output.layout.largest + output.layout.step(output.layout.largest)
            beyond &= np.abs(numbers.values) == top
        else:
            # There is no NaN to give, so only an infinity at which the target has no limit goes unrefused.
            defined = ~(np.isinf(x) & np.isnan(values))
            numbers = Reference.of(target, input, output, None, read[defined])
            beyond = np.abs(numbers.values - numbers.clipped()) > 1
            beyond &= np.isfinite(x[defined])
        if not defined.any():
            raise InfeasibleError(f"{target.name} is undefined on every code of {input}. Check the function.")
        if output.floating:
            beyond &= np.isfinite(x)
            numbers = replace(
                numbers, values=numbers.values[defined], doubt=numbers.doubt[defined], codes=read[defined]
            )
        is_negative = _signs(numbers.values, values[defined], x[defined])
        nans = np.concatenate([nans, codes[~defined]])
        return cls(
            numbers, codes[defined], is_negative, nans, output, int(beyond.sum()), flush and bool(output.floating)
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


def _signs(ranks: Floats, values: Floats, x: Floats) -> Bools:
    """A zero result has the sign that floats give it. At an input of zero, it follows the inputs on that side."""
    is_negative = np.where(ranks == 0, np.signbit(values), ranks < 0)
    for index in np.flatnonzero((x == 0) & (ranks == 0)):
        side = np.flatnonzero(x < 0)[-1:] if np.signbit(x[index]) else np.flatnonzero(x > 0)[:1]
        is_negative[index] = is_negative[side[0]] if len(side) else is_negative[index]
    return is_negative


def _plotted(x: Floats, y: Floats, is_floating: bool) -> Ints:
    """Indices at evenly spread x, over the part of the curve that is of moderate size, if it has one."""
    moderate = np.flatnonzero((np.abs(x) <= _PLOTTED) & (np.abs(y) <= _PLOTTED**2))
    shown = moderate if is_floating and len(moderate) > 1 else np.arange(len(x))
    places = np.searchsorted(x[shown], np.linspace(x[shown[0]], x[shown[-1]], _PLOT_POINTS))
    return shown[np.unique(np.minimum(places, len(shown) - 1))]
