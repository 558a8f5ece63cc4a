"""The exact value at every input code, and from it the output codes that an accuracy allows."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import empty_domain, longest_run, way_to_exclude
from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.bound import GRACE, ErrorBound
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.core.target import Target

_BLOCK = 1 << 16
_PRECISIONS = (128, 1024, 8192)  # bits; what the last cannot tell from a tie is taken as one


@dataclass(frozen=True)
class Slack:
    """An output may be `ulps + relative * |value|` from the value, all in output ULPs."""

    ulps: float
    relative: float = 0.0

    @classmethod
    def of(cls, bound: ErrorBound, output: Format) -> "Slack":
        return cls(bound.atol / output.scale * (1 + GRACE), bound.rtol * (1 + GRACE))

    def at(self, values: Floats, output: Format) -> Floats:
        return self.ulps + self.relative * np.abs(values - output.zero_point)


# Under 1 ULP, by just enough that a value within 1e-6 ULP of a code gets that code.
FAITHFUL = Slack(1 - 1.000001e-6)
NEAREST = Slack(0.5)


@dataclass(frozen=True, eq=False)
class Reference:
    """`values` are in output codes, not yet clipped, and NaN outside the domain. `doubt` bounds their error."""

    target: Target
    input: Format
    output: Format
    values: Floats
    doubt: Floats
    codes: Ints | None = None  # ascending, for an input too wide to list; by default every code

    @classmethod
    def of(
        cls,
        target: Target,
        input: Format,
        output: Format,
        domain: tuple[float, float] | None,
        codes: Ints | None = None,
        *,
        allow_undefined: bool = False,
    ) -> "Reference":
        x = input.decode(input.codes() if codes is None else codes)
        first, stop = (
            (0, len(x)) if domain is None else (np.searchsorted(x, domain[0]), np.searchsorted(x, domain[1], "right"))
        )
        if first >= stop:
            raise empty_domain(domain, input)
        values, doubt = np.full(len(x), np.nan), np.zeros(len(x))
        reference = cls(target, input, output, values, doubt, codes)
        for start in range(first, stop, _BLOCK):
            rows = slice(start, min(start + _BLOCK, stop))
            with np.errstate(all="ignore"):
                values[rows] = target(x[rows]) / output.scale + output.zero_point
                doubt[rows] = target.rounding_error(x[rows]) / output.scale
                if output.fraction_bits is None:
                    doubt[rows] += np.nan_to_num(np.abs(values[rows]) + abs(output.zero_point), posinf=0) * 2.0**-51
                beyond = np.maximum(values[rows] - output.max_code, output.min_code - values[rows]) > doubt[rows]
            for index in start + np.flatnonzero(~(doubt[rows] < 1e-3) & ~beyond):
                reference._sharpen(int(index))
        undefined = first + np.flatnonzero(np.isnan(values[first:stop]))
        if len(undefined) and not allow_undefined:
            raise _undefined(target, input, x, undefined, np.isnan(values))
        return reference

    @property
    def cared(self) -> Bools:
        return ~np.isnan(self.values)

    def x_at(self, index: int | Ints) -> Floats:
        return self.input.decode(self.input.min_code + np.asarray(index) if self.codes is None else self.codes[index])

    def only(self, rows: Bools) -> "Reference":
        """Of a reference at chosen codes."""
        assert self.codes is not None
        return replace(self, values=self.values[rows], doubt=self.doubt[rows], codes=self.codes[rows])

    def clipped(self, rows: slice = slice(None)) -> Floats:
        return np.clip(self.values[rows], self.output.min_code, self.output.max_code)

    def corridor(self, slack: Slack, *, exact: bool = True) -> Corridor:
        """The codes that floats show to be within the slack. With `exact`, balls decide wherever that leaves none."""
        least, most = self.output.min_code, self.output.max_code
        low, high = np.empty(len(self.values), np.int64), np.empty(len(self.values), np.int64)
        for start in range(0, len(low), _BLOCK):
            rows = slice(start, start + _BLOCK)
            with np.errstate(invalid="ignore"):
                ends = [np.clip(self.values[rows] + sign * self.doubt[rows], least, most) for sign in (-1, 1)]
            lows, highs = zip(*(_within(end, slack.at(end, self.output), self.output) for end in ends), strict=True)
            low[rows], high[rows] = np.maximum(*lows), np.minimum(*highs)
            if exact:
                in_doubt = (lows[0] != lows[1]) | (highs[0] != highs[1])
                for index in start + np.flatnonzero(in_doubt & (low[rows] > high[rows])):
                    low[index], high[index] = self._decide(int(index), slack) or (low[index], high[index])
        return Corridor(low, high)

    def _enclose(self, index: int, precision: int) -> tuple[Fraction, Fraction] | None:
        """Exact ends around the value in output codes; None for a black box, or where the ball says nothing."""
        from flint import arb, ctx

        with ctx.workprec(precision):
            ball = self.target.ball(arb(float(self.x_at(index))))
            if ball is None or not ball.is_finite():
                return None
            # Exponents far outside any format would make huge fractions.
            big, tiny = arb(2) ** 1024, arb(2) ** (-2 * precision)
            if abs(ball) > big:
                ball = big * ball.sgn()
            elif ball.rad() > big:
                return None
            elif abs(ball) < tiny and not ball.is_zero():
                ball = tiny * ball.sgn()
            middle, radius = (_fraction(part) for part in (ball.mid(), ball.rad().max(tiny * (ball.rad() > 0)).upper()))
        scale, zero = Fraction(self.output.scale), Fraction(self.output.zero_point)
        return (middle - radius) / scale + zero, (middle + radius) / scale + zero

    def _sharpen(self, index: int) -> None:
        """Replace a float value that cancelled or overflowed."""
        least, most = self.output.min_code - 2, self.output.max_code + 2  # far enough out to count as saturated
        for precision in _PRECISIONS:
            if ends := self._enclose(index, precision):
                low, high = _clipped(ends, least, most)
                if high - low < 1e-9:
                    self.values[index], self.doubt[index] = float(low), float(high - low) + abs(low) * 2.0**-51
                    return
        # Neither floats nor balls can pin it down: a pole if the floats said so, and otherwise undefined.
        self.values[index] = self.values[index] if np.isinf(self.values[index]) else np.nan
        self.doubt[index] = 0

    def _decide(self, index: int, slack: Slack) -> tuple[int, int] | None:
        least, most, zero = self.output.min_code, self.output.max_code, Fraction(self.output.zero_point)
        widest = None
        for precision in _PRECISIONS:
            if ends := self._enclose(index, precision):
                values = _clipped(ends, least, most)
                reach = [Fraction(slack.ulps) + Fraction(slack.relative) * abs(value - zero) for value in values]
                lows = {max(math.ceil(value - far), least) for value, far in zip(values, reach, strict=True)}
                highs = {min(math.floor(value + far), most) for value, far in zip(values, reach, strict=True)}
                widest = min(lows), max(highs)
                if len(lows) == len(highs) == 1:
                    break
        return widest


def _within(values: Floats, reach: Floats, output: Format) -> tuple[Ints, Ints]:
    # Splitting off the whole part keeps the sum exact enough to tell a tie from its neighbour.
    whole = np.rint(values)
    low, high = whole + np.ceil(values - whole - reach), whole + np.floor(values - whole + reach)
    return np.fmax(low, output.min_code).astype(np.int64), np.fmin(high, output.max_code).astype(np.int64)


def _clipped(ends: tuple[Fraction, Fraction], least: int, most: int) -> list[Fraction]:
    return [min(max(end, Fraction(least)), Fraction(most)) for end in ends]


def _fraction(exact: object) -> Fraction:
    mantissa, exponent = exact.man_exp()  # type: ignore[attr-defined]
    return int(mantissa) * Fraction(2) ** int(exponent)


def _undefined(target: Target, input: Format, x: Floats, undefined: Ints, missing: Bools) -> InfeasibleError:
    first = int(undefined[0])
    run = longest_run(~missing)
    way_out = way_to_exclude(None if run is None else x[run])
    return InfeasibleError(
        f"{target.name} is undefined on {len(undefined):,} of the codes of {input}, the first at x = {x[first]:g} "
        f"(code {input.encode(x[first])}). {way_out}"
    )
