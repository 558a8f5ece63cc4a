"""Which inputs a design answers for: the range that was asked for, and the one that samples or a fit bring."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from knotsmith import functions
from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.core.target import Target
from knotsmith.functions import Domain

if TYPE_CHECKING:
    from flint import arb


def read_domain(domain: Any, target: Target) -> Domain | None:
    """The range given, or else the target's own, if it has one."""
    if domain is None:
        domain = getattr(target, "domain", np.inf)
        if not np.isfinite(domain).any():
            return None
    return functions.read_domain(domain)


def finite(domain: Domain, input: Format) -> Domain:
    """An infinite end, which JSON cannot hold, becomes the end of the format's range."""
    ends = input.extremes if input.floating else input.decode([input.min_code, input.max_code + 1])
    low, high = np.where(np.isinf(domain), ends, domain).tolist()
    if low > high:
        raise empty_domain(domain, input)
    return low, high


def empty_domain(domain: Domain | None, input: Format) -> InfeasibleError:
    low, high = input.extremes if input.floating else input.decode([input.min_code, input.max_code])
    return InfeasibleError(f"No code of {input} lies in the domain {domain}; they run from {low:g} to {high:g}.")


def longest_run(defined: Bools, places: Ints | None = None) -> Ints | None:
    """The first and last index of the longest run of set flags, which stand at `places` or else evenly spaced."""
    runs = np.flatnonzero(np.diff(defined, prepend=False, append=False)).reshape(-1, 2) - np.arange(2)
    return runs[np.argmax(np.diff(runs if places is None else places[runs]))] if len(runs) else None


def way_to_exclude(defined: ArrayLike | None) -> str:
    """Advice on inputs at which a target is undefined, from the ends of the longest stretch that has none."""
    if defined is None:
        return "Choose an input format on which it is defined."
    low, high = map(repr, np.asarray(defined, np.float64).tolist())
    return f"Exclude them with domain=({low}, {high}), or --domain {low} {high}."


def codes_within(domain: Domain | None, input: Format) -> range:
    """Found by bisection, since a wide input has too many codes to list."""
    codes = range(input.min_code, input.max_code + 1)
    low, high = domain or (-np.inf, np.inf)

    def value(code: int) -> float:
        return float(input.decode(code))

    return codes[bisect_left(codes, low, key=value) : bisect_right(codes, high, key=value)]


def held_outside(target: Target, input: Format) -> "Held | None":
    """Samples or a fit, with their end values kept, if the input has codes both inside their range and outside it."""
    own = read_domain(None, target)
    return Held(target, own) if own and _covers_some(own, input) else None


def _covers_some(domain: Domain, input: Format) -> bool:
    """Whether some codes lie in the range, and some outside."""
    if input.floating:
        return True  # An end of the range is finite, and the format's own lie far beyond any table.
    return 0 < len(codes_within(domain, input)) < 1 << input.bits


@dataclass(frozen=True)
class Held:
    """A target that keeps its end values outside its range, so that a shorted sensor reads as an end of the scale."""

    target: Target
    ends: Domain

    @property
    def name(self) -> str:
        return self.target.name

    def __call__(self, x: ArrayLike) -> Floats:
        return self.target(np.clip(x, *self.ends))

    def rounding_error(self, x: ArrayLike) -> Floats:
        return self.target.rounding_error(np.clip(x, *self.ends))

    def ball(self, x: "arb") -> "arb | None":
        low, high = map(type(x), self.ends)
        return self.target.ball(low if x < low else high if x > high else x)

    def kinks(self, low: float, high: float) -> Floats:
        return np.union1d(self.target.kinks(low, high), [end for end in self.ends if low < end < high])
