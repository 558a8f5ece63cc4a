"""Whatever users give as a function, as a Target; and two of its kinds, a formula and a black box."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.target import Target
from knotsmith.functions import floats
from knotsmith.functions.catalogue import canonical_name
from knotsmith.functions.curve import Curve
from knotsmith.functions.kinks import find_kinks
from knotsmith.functions.parser import parse
from knotsmith.functions.program import Program
from knotsmith.functions.samples import Samples
from knotsmith.functions.tensors import belongs_to_torch, on_arrays

if TYPE_CHECKING:
    from flint import arb


def as_target(thing: object, interpolation: str | None = None) -> Target:
    """A catalogue name, a formula, a curve, `(xs, ys)` samples, a callable or a torch module, as a Target.

    `interpolation` says what samples mean between their rows.
    """
    if interpolation is not None:
        target = as_target(thing)
        if not isinstance(target, Samples):
            raise InputError(
                f"interpolation={interpolation!r} is for samples, and {target.name} is none. Leave it out."
            )
        return replace(target, interpolation=interpolation)
    if isinstance(thing, str):
        name = canonical_name(thing)
        return Formula(name, parse(f"{name}(x)")) if name else Formula(" ".join(thing.split()), parse(thing))
    if isinstance(thing, PiecewisePolynomial):
        return Curve(thing)
    if callable(curve := getattr(thing, "curve", None)) and (groups := getattr(thing, "groups", 0)):  # a spline layer
        if groups > 1:
            raise InputError(f"The layer has {groups} curves, and a target is one. Pick it with .curve(channel=0).")
        return Curve(curve())
    if isinstance(thing, Target):
        return thing
    if isinstance(thing, tuple | list) and len(thing) == 2:
        return Samples.sorted(*thing)
    if callable(thing) and not isinstance(thing, type):
        return _black_box(thing)
    raise InputError(
        f"Cannot use {'the class ' + thing.__name__ if isinstance(thing, type) else 'a ' + type(thing).__name__} as a "
        "target. Give a name such as 'gelu', a formula, a function, a module instance, a curve, or samples as (xs, ys)."
    )


@dataclass(frozen=True)
class Formula:
    name: str
    program: Program

    def __call__(self, x: ArrayLike) -> Floats:
        return floats.in_blocks(lambda block: floats.values(self.program, block)[-1], x)

    def rounding_error(self, x: ArrayLike) -> Floats:
        return floats.in_blocks(lambda block: floats.rounding_error(self.program, block), x)

    def ball(self, x: "arb") -> "arb":
        from knotsmith.functions.balls import enclose

        return enclose(self.program, x, settle_ties=x.is_exact())

    def kinks(self, low: float, high: float) -> Floats:
        return find_kinks(self.program, float(low), float(high))


@dataclass(frozen=True)
class BlackBox:
    """A function known only by its float values."""

    name: str
    function: Callable[[Floats], Any]

    def __call__(self, x: ArrayLike) -> Floats:
        points = np.array(x, dtype=np.float64)  # A copy, since the function may work in place.
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(self.function(points.reshape(-1)))
        except (TypeError, ValueError) as error:
            raise InputError(
                f"The function {self.name} failed on an array ({error}). It must take and return NumPy arrays: "
                "wrap a scalar function in numpy.vectorize."
            ) from error
        if result.dtype.kind not in "biuf" or (result.ndim and result.size != points.size):
            raise InputError(
                f"The function {self.name} gave {result.dtype} of shape {result.shape} for {points.size} inputs. "
                "It must return one real number for each."
            )
        return np.broadcast_to(result.reshape(-1), points.size).astype(np.float64).reshape(points.shape)

    def rounding_error(self, x: ArrayLike) -> Floats:
        return np.zeros(np.shape(x))

    def ball(self, x: "arb") -> None:
        return None

    def kinks(self, low: float, high: float) -> Floats:
        return np.empty(0)


def _black_box(function: Callable[..., Any]) -> BlackBox:
    name = getattr(function, "__name__", type(function).__name__)
    if not (belongs_to_torch(function) or _takes_only_tensors(function)):
        return BlackBox(name, function)
    evaluate = on_arrays(function)

    def on_column(x: Floats) -> Floats:
        """A column suits an elementwise module, and also a whole model with one input and one output."""
        try:
            return evaluate(x[:, None])
        except RuntimeError as error:
            raise InputError(
                f"{name} failed on a column of inputs ({error}). Give one that maps one number to one number."
            ) from error

    return BlackBox(name, on_column)


def _takes_only_tensors(function: Callable[..., Any]) -> bool:
    """Whether a function of the user's own, such as `lambda x: x * torch.sigmoid(x)`, is written for tensors."""
    if "torch" not in sys.modules:
        return False
    trial = np.array([0.25, 0.5])
    return isinstance(_failure(function, trial), TypeError | AttributeError) and not _failure(
        on_arrays(function), trial[:, None]
    )


def _failure(function: Callable[[Floats], Any], x: Floats) -> Exception | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            function(x)
    except Exception as error:  # A trial input may be outside the function's domain, and it may say so in any way.
        return error
    return None
