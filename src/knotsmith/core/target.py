"""What the fitter, the prover and the compiler need to know of a function."""

from typing import TYPE_CHECKING, Protocol, runtime_checkable

from knotsmith.core.arrays import Floats

if TYPE_CHECKING:
    from flint import arb


@runtime_checkable
class Target(Protocol):
    """A real function of one variable. One that is defined only on a range also has `domain`, its two ends."""

    @property
    def name(self) -> str:
        """The catalogue name, the formula or a short description. Users' text: escape it wherever it is printed."""

    def __call__(self, x: Floats) -> Floats:
        """Float values: NaN where undefined, infinite at a pole, and never a warning."""

    def rounding_error(self, x: Floats) -> Floats:
        """A bound on how far each float value lies from the exact one.

        It is 0 for a black box, whose floats are all it has, and at a true pole or a truly undefined point.
        It is infinite where floats say nothing, as after an overflow: ask `ball` there.
        """

    def ball(self, x: "arb") -> "arb | None":
        """An enclosure over the ball `x` at the working precision; None for a black box."""

    def kinks(self, low: float, high: float) -> Floats:
        """The known places in (low, high) where the value or a derivative jumps, ascending."""
