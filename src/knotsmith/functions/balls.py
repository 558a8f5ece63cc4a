"""Formulas and curves in Arb's ball arithmetic. Imported on first use, so that floats need no python-flint."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import reduce

from flint import arb, arb_poly

from knotsmith.core.arrays import Floats
from knotsmith.functions.parser import Program
from knotsmith.functions.primitives import PRIMITIVES


def enclose(program: Program, x: arb) -> arb:
    """A ball around every value on `x`; not finite at a pole or where the formula may be undefined."""
    results: list[arb] = []
    for op, arguments, number in program:
        if op in ("x", "number"):
            results.append(x if op == "x" else arb(number))
        else:
            operands = [results[i] for i in arguments]
            defined = op == "select" or all(operand.is_finite() for operand in operands)
            results.append(OPERATIONS[op](*operands) if defined else arb.nan())
    return results[-1]


def enclose_pieces(breakpoints: Floats, piece: Callable[[int], tuple[float, Iterable[float]]], x: arb) -> arb:
    """The union over the pieces that `x` meets. `piece` gives an origin and coefficients; 0 is the left tail."""
    if not x.is_finite():
        return arb.nan()
    first, last = (
        bisect_right(breakpoints, end, hi=len(breakpoints) - 1, key=arb) + (end > float(breakpoints[-1]))
        for end in (x.lower(), x.upper())
    )
    parts = (arb_poly([arb(c) for c in row])(x - float(origin)) for origin, row in map(piece, range(first, last + 1)))
    return reduce(arb.union, parts)


def _select(test: arb, yes: arb, no: arb) -> arb:
    if not test.is_finite():
        return arb.nan()
    return yes if test >= 0 else no if test < 0 else yes.union(no)


def _power(base: arb, exponent: arb) -> arb:
    return arb(0) if base.is_zero() and exponent > 0 else base**exponent


OPERATIONS: dict[str, Callable[..., arb]] = {
    "pi": arb.pi,
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "square": lambda a: a * a,
    "pow": _power,
    "abs": abs,
    "min": lambda a, b: a if a <= b else b if b <= a else a.min(b),
    "max": lambda a, b: a if a >= b else b if b >= a else a.max(b),
    "floor": arb.floor,
    "select": _select,
    **{name: primitive.ball for name, primitive in PRIMITIVES.items()},
}
