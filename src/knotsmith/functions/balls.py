"""Formulas and curves in Arb's ball arithmetic. Imported on first use, so that floats need no python-flint."""

import operator
from bisect import bisect_right
from collections.abc import Callable, Iterable
from functools import reduce

from flint import arb, arb_poly, ctx

from knotsmith.core.arrays import Floats
from knotsmith.functions.primitives import PRIMITIVES
from knotsmith.functions.program import Program

# An argument that this many bits cannot tell from a switch, or from the edge of a domain, is taken to be on it.
_TIE_BITS = 8192
# The whole numbers at which an operation switches or stops being defined. For floor it is every one.
_EDGES = {"select": (0,), "sqrt": (0,), "pow": (0,), "asin": (-1, 1), "acos": (-1, 1), "acosh": (1,)}


def enclose(program: Program, x: arb, *, settle_ties: bool = False) -> arb:
    """A ball around every value on `x`; not finite at a pole or where the formula may be undefined.

    No precision shows that sin(pi*x) is exactly 0 at x = 1, so balls alone never decide its sign there.
    `settle_ties` takes it for 0 once `_TIE_BITS` cannot tell. That is not rigorous, and proofs do without it.
    """
    results: list[arb] = []
    for op, arguments, number in program:
        if op in ("x", "number"):
            results.append(x if op == "x" else arb(number))
            continue
        operands = [results[i] for i in arguments]
        if settle_ties and operands and (edge := _straddled_edge(op, operands[0])) is not None:
            if ctx.prec < _TIE_BITS:
                with ctx.workprec(_TIE_BITS):
                    return enclose(program, x, settle_ties=True)
            if operands[0].rad() < arb(2) ** (-_TIE_BITS // 2):
                operands[0] = arb(edge)
        defined = op == "select" or all(operand.is_finite() for operand in operands)
        results.append(OPERATIONS[op](*operands) if defined else arb.nan())
    return results[-1]


def _straddled_edge(op: str, argument: arb) -> int | None:
    if (op != "floor" and op not in _EDGES) or argument.is_exact() or not abs(argument) < 2.0**1000:
        return None
    whole = argument.unique_fmpz()
    return int(whole) if whole is not None and (op == "floor" or whole in _EDGES[op]) else None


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
