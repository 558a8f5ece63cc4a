"""A function on a domain, as the fitter samples it, and the reasons for which it can refuse one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from flint import arb, ctx

from knotsmith.core.arrays import Floats
from knotsmith.core.bound import ErrorBound
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.target import Target
from knotsmith.functions import Formula
from knotsmith.functions.kinks import first_change, scan_points
from knotsmith.proof import unbounded_places

MAX_SEGMENTS = 50_000
EPSILON = 2.0**-52
# Below this, differences between neighbouring values would be subnormal floats.
SMALLEST = 1e-290


@dataclass(frozen=True)
class FitProblem:
    """`low` and `high` are finite. Where the domain is not, they lie far out and `asymptotes` has (slope, level)."""

    target: Target
    low: float
    high: float
    degree: int
    continuous: bool
    bound: ErrorBound
    asymptotes: tuple[tuple[float, float] | None, tuple[float, float] | None] = (None, None)

    @property
    def domain(self) -> tuple[float, float]:
        return -np.inf if self.asymptotes[0] else self.low, np.inf if self.asymptotes[1] else self.high

    def with_atol(self, atol: float) -> "FitProblem":
        return replace(self, bound=ErrorBound(atol))

    @cached_property
    def kinks(self) -> Floats:
        return self.target.kinks(self.low, self.high)

    @cached_property
    def jumps(self) -> Floats:
        """Pairs of neighbouring floats, at a kink or an end, between which the value jumps."""
        edges = np.r_[self.low, self.kinks, self.high]
        before = np.unique(np.r_[np.nextafter(edges[1:], -np.inf), edges[:-1]])
        pairs = np.c_[before, np.nextafter(before, np.inf)]
        reach = (self.high - self.low) * 1e-13 + np.spacing(np.abs(before)) * 64
        beyond = np.clip(pairs + reach[:, None] * [-1, 1], self.low, self.high)
        # At a jump, the change across one float is nearly all of the change across many; on a steep slope it is not.
        rise, wider = (np.abs(np.diff(self.values(ends), axis=1))[:, 0] for ends in (pairs, beyond))
        return pairs[rise > 0.75 * wider + 64 * EPSILON * self.size]

    @cached_property
    def seeds(self) -> Floats:
        """Where sampling starts: evenly, at every magnitude of a wide domain, and on both sides of each jump."""
        even = self.low + (self.high - self.low) * np.linspace(0, 1, 1025)[1:-1]
        wide = scan_points(self.low, self.high) if self.high - self.low > 256 else np.empty(0)
        return np.unique(np.r_[self.low, self.high, self.kinks, even, wide[np.abs(wide) > 2.0**-6], self.jumps.ravel()])

    @cached_property
    def size(self) -> float:
        """A typical magnitude of the values."""
        values = np.abs(self.target(np.linspace(self.low, self.high, 257)))
        return float(np.max(values[np.isfinite(values)], initial=0))

    def width(self, values: Floats) -> Floats:
        return self.bound.atol + self.bound.rtol * np.abs(values)

    def values(self, x: Floats) -> Floats:
        """Finite values, recomputed with balls where floats cancel or overflow."""
        y = np.array(self.target(x))
        if isinstance(self.target, Formula):
            error = self.target.rounding_error(x)
            with np.errstate(invalid="ignore"), ctx.workprec(256):
                doubtful = (error > 1e-11 * np.abs(y) + 1e-6 * self.bound.atol + SMALLEST) | (error == np.inf)
                y[doubtful] = [float(self.target.ball(arb(point))) for point in x[doubtful]]
                y[doubtful] = np.where(np.isnan(y[doubtful]), self.target(x[doubtful]), y[doubtful])
        if not (finite := np.abs(y) < 1e150).all():
            bad = np.flatnonzero(~finite.ravel())
            raise self.singular(x.ravel()[bad[0]], y.ravel()[bad[0]])
        return y

    def singular(self, x: float, y: float) -> InfeasibleError:
        what = "is undefined" if np.isnan(y) else "exceeds 1e150" if np.isfinite(y) else "is unbounded"
        return InfeasibleError(f"{self.target.name} {what} at x = {x:.6g}. Choose a domain that stays clear of it.")

    def refuse_poles(self) -> None:
        """Find even those that lie between floats, as tan's do."""
        if isinstance(self.target, Formula):
            for place in unbounded_places(self.target, self.low, self.high):
                # Intervals also fail where the formula is merely awkward. At a pole the values grow toward the place.
                away = np.spacing(abs(place)) * 2**20 + 1e-30 * (self.high - self.low)
                around = np.r_[np.nextafter(place, [-np.inf, np.inf]), place, place - away, place + away]
                inside = around[(self.low <= around) & (around <= self.high)]
                sizes = np.abs(self.values(np.r_[place, inside]))
                if sizes.max() > 1.2 * sizes[1:][np.abs(inside - place) > away / 2].max(initial=0) + 1e-9 * self.size:
                    raise self.singular(place, np.inf)

    def refuse_zeros(self, x: Floats, y: Floats) -> None:
        """A purely relative tolerance leaves no room where the function is 0."""
        if self.bound.atol:
            return
        crossed = np.flatnonzero(np.sign(y[:-1]) * np.sign(y[1:]) < 0)[:3]
        roots = first_change(lambda t: (self.target(t) > 0) != (y[crossed] > 0), x[crossed], x[crossed + 1])[1]
        roots = np.where(np.abs(roots) < 1e-15 * (self.high - self.low), 0.0, roots)
        if len(roots):
            raise self.no_room(roots)
        if len(tiny := x[np.abs(y) < SMALLEST]):
            raise self._too_small(tiny[0]) if self._underflows(tiny[0]) else self.no_room(tiny[:1])

    def broken(self, x: float, rise: float) -> InfeasibleError:
        return InfeasibleError(
            f"{self.target.name} jumps by {rise:.3g} at x = {0 if abs(x) < 1e-300 else x:.6g}, which no continuous "
            "curve can follow. Allow jumps with continuous=False (--jumps)."
        )

    def no_room(self, zeros: Floats) -> InfeasibleError:
        return InfeasibleError(
            f"rtol={self.bound.rtol:g} cannot hold at {' or '.join(f'x = {x + 0.0:.6g}' for x in zeros)}, where "
            f"{self.target.name} is 0. Add an absolute floor, such as atol={self._modest_floor(zeros):.0e}."
        )

    def _modest_floor(self, zeros: Floats) -> float:
        """An atol that outweighs the rtol only close to these zeros, however large the function is elsewhere."""
        step = (self.high - self.low) / 1024
        x = np.linspace(self.low, self.high, 1025)
        sizes = np.abs(self.target(x))
        beside = []
        for zero in np.clip(zeros, self.low, self.high):
            distances = np.where((sizes >= SMALLEST) & (np.abs(x - zero) > step / 2), np.abs(x - zero), np.inf)
            beside.append(sizes[distances.argmin()] if np.isfinite(distances.min()) else 1e-3)
        return max(10.0 ** np.floor(np.log10(self.bound.rtol * min(beside) / 10)), SMALLEST)

    def _underflows(self, x: float) -> bool:
        """Whether a value that floats show as 0, or nearly, is not truly 0."""
        ball = self.target.ball(arb(x))
        return bool(self.target(np.array([x]))[0]) if ball is None else ball.is_finite() and not ball.contains(0)

    def _too_small(self, x: float) -> InfeasibleError:
        return InfeasibleError(
            f"rtol={self.bound.rtol:g} cannot be held at x = {x:.6g}, where {self.target.name} is below {SMALLEST:g} "
            f"in size and float64 runs out of digits. Add the floor atol={SMALLEST:g}, or narrow the domain."
        )
