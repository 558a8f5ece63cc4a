"""A formula in NumPy floats, alone or with a running bound on its rounding error."""

from collections.abc import Callable
from typing import Any

import numpy as np

from knotsmith.core.arrays import Bools, Floats
from knotsmith.functions.primitives import PRIMITIVES
from knotsmith.functions.program import Program

ROUNDING = 2.0**-53
# Covers underflow, in our own operations and inside library routines.
TINY = 1e-300
# Covers the rounding of the bound's own arithmetic.
_UPWARD = 1 + 2.0**-48

_OPERATIONS: dict[str, Callable[..., Any]] = {
    "pi": lambda: np.float64(np.pi),
    "neg": lambda a: 0.0 - a,  # Unlike -a, this leaves no negative zero to flip the sign of a pole.
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "square": np.square,
    "pow": np.power,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "floor": np.floor,
    "select": lambda test, yes, no: np.where(test >= 0, yes, np.where(test < 0, no, np.nan)),
    **{name: primitive.floats for name, primitive in PRIMITIVES.items()},
}


def in_blocks(function: Callable[[Floats], Floats], x: object) -> Floats:
    """Apply an elementwise function to blocks that stay in cache, without warnings."""
    points = np.asarray(x, dtype=np.float64)
    flat, result = points.reshape(-1), np.empty(points.size)
    with np.errstate(all="ignore"):
        for start in range(0, flat.size, 8192):
            result[start : start + 8192] = function(flat[start : start + 8192])
    return result.reshape(points.shape)


def values(program: Program, x: Floats) -> list[Floats]:
    """The value of every instruction."""
    results: list[Any] = []
    for op, arguments, number in program:
        if op in ("x", "number"):
            results.append(x if op == "x" else np.float64(number))
        else:
            results.append(_OPERATIONS[op](*[results[i] for i in arguments]))
    return results


def rounding_error(program: Program, x: Floats) -> Floats:
    """Infinite where floats say nothing. A true pole or a truly undefined point has 0."""
    results, errors = values(program, x), list[Any]()
    for (op, arguments, _), value in zip(program, results, strict=True):
        operands, inherited = [results[i] for i in arguments], [errors[i] for i in arguments]
        error = _instruction_error(op, value, operands, inherited) * _UPWARD
        if not np.isfinite(error).all() or not np.isfinite(value).all():
            error = np.where(np.isfinite(value) & ~np.isnan(error), error, np.inf)
            error = np.where(_exactly_singular(op, value, operands, inherited), 0.0, error)
        errors.append(error)
    return errors[-1]


def _instruction_error(op: str, value: Any, operands: list[Any], errors: list[Any]) -> Any:
    """A bound on one result's error: how far its operands' errors can spread it, plus its own rounding."""
    if not operands:
        return 4 * ROUNDING if op == "pi" else np.float64(0)
    a, b, ea, eb = operands[0], operands[-1], errors[0], errors[-1]
    match op:
        case "neg" | "abs":
            return ea
        case "add" | "sub":
            b = b if op == "add" else -b
            part = value - a  # Knuth's two-sum gives the rounding error itself.
            return ea + eb + abs((a - (value - part)) + (b - part))
        case "mul" | "square":
            exact = (_short(a) & _short(b)) | (a == 0) | (b == 0)
            spread = abs(a) * eb + abs(b) * ea + ea * eb
            # Where the true spread is not 0, though its float may have underflowed to 0.
            touched = ((ea > 0) & ((b != 0) | (eb > 0))) | ((eb > 0) & (a != 0))
            return spread + TINY * touched + ~exact * (abs(value) * ROUNDING + TINY)
        case "div":
            exact = _short(value) & _short(b) & (value * b == a)
            spread = (ea + (abs(value) + TINY) * eb) / np.maximum(abs(b) - eb, 0)
            return spread + TINY * (ea + eb > 0) + ~exact * (abs(value) * ROUNDING + TINY)
        case "min" | "max":
            return np.where(abs(a - b) > (ea + eb) * _UPWARD, np.where(value == a, ea, eb), np.maximum(ea, eb))
        case "select":
            sure = (abs(a) > ea) | (ea == 0)
            return np.where(sure, np.where(a >= 0, errors[1], eb), abs(operands[1] - b) + errors[1] + eb)
        case "floor":
            return np.maximum(*(abs(np.floor(end) - value) for end in _ends(a, ea)))
        case "pow":
            corners = [abs(np.power(base, power) - value) for base in _ends(a, ea) for power in _ends(b, eb)]
            spread = np.where((ea > 0) & (a <= ea), np.inf, np.max(np.broadcast_arrays(*corners), axis=0))
            return spread + (abs(value) + spread) * 32 * ROUNDING + TINY
    primitive = PRIMITIVES[op]
    own = abs(value) * (primitive.roundings * ROUNDING) + TINY
    if primitive.shape == "wave" or not np.any(ea):
        return own + ea
    spread = np.maximum(*(abs(primitive.floats(end) - value) for end in _ends(a, ea)))
    return own + spread * (1 + primitive.roundings * ROUNDING)


def _exactly_singular(op: str, value: Any, operands: list[Any], errors: list[Any]) -> Bools:
    """Where an instruction meets, or passes on, a pole or an undefined point that no rounding or overflow caused."""
    if op == "select":
        taken = np.where(operands[0] >= 0, errors[1], errors[2])
        return (errors[0] == 0) & np.isnan(operands[0]) | (errors[0] == 0) & (taken == 0)
    known: Any = np.True_
    singular: Any = np.False_
    undefined: Any = np.False_
    for operand, error in zip(operands, errors, strict=True):
        # An inexact operand still has a sure sign, which is all that matters beside an infinity.
        known = known & ((error == 0) | (error < abs(operand)))
        singular = singular | ~np.isfinite(operand)
        undefined = undefined | (np.isnan(operand) & (error == 0))
    if op == "div":
        singular = singular | (operands[1] == 0)
    elif op in ("log", "log2", "log10", "sqrt", "pow"):
        singular = singular | (operands[0] == 0) | (np.isnan(value) & ((op != "pow") | (errors[-1] == 0)))
    elif op in ("log1p", "asin", "acos", "acosh", "atanh"):
        singular = singular | (errors[0] == 0) | (abs(abs(operands[0]) - 1) > errors[0])
    return undefined | (known & singular & (~np.isfinite(value) | ((value == 0) & (op == "div"))))


def _short(a: Any) -> Bools:
    """Whether a float32 holds the value. The product of two such values is exact."""
    return a.astype(np.float32) == a


def _ends(a: Any, error: Any) -> tuple[Any, Any]:
    """Floats on either side of every value that `a` may stand for."""
    reach = np.where(error > 0, error * _UPWARD + abs(a) * (2 * ROUNDING), 0.0)
    return a - reach, a + reach
