"""Taylor models: a polynomial with ball coefficients that encloses a formula over a whole interval."""

from flint import arb, arb_series

from knotsmith.functions.balls import OPERATIONS
from knotsmith.functions.kinks import BRANCHING
from knotsmith.functions.primitives import PRIMITIVES
from knotsmith.functions.program import Program
from knotsmith.proof.intervals import Span, spans


def taylor_model(program: Program, low: float, high: float, terms: int) -> list[arb] | None:
    """Coefficients in powers of the distance from the middle; the last one holds Lagrange's remainder.

    None where the formula may not be smooth. Where a branch is undecided, the model covers both sides.
    """
    middle, radius = (arb(low) + high) / 2, (arb(high) - low) / 2
    ranges = spans(program, low, high) if any(step.op in BRANCHING for step in program) else []
    remainder = _series(program, arb(middle, radius), terms, ranges)
    centre = _series(program, middle, terms, ranges)
    if remainder is None or centre is None:
        return None
    return [*(centre[k] for k in range(terms - 1)), remainder[terms - 1]]


def second_derivative(program: Program, low: float, high: float) -> arb | None:
    """An enclosure over the interval; None where the formula may not be smooth, or may change branches."""
    ranges = spans(program, low, high) if any(step.op in BRANCHING for step in program) else []
    series = _series(program, arb(low).union(high), 3, ranges, one_branch=True)
    return None if series is None else 2 * series[2]


def upper_bound(coefficients: list[arb], radius: arb) -> arb:
    """Of the polynomial on [-radius, radius]: sharp for the quadratic part, so that it closes in fast on a peak."""
    slope, bend, rest = coefficients[1].abs_upper(), coefficients[2].upper(), arb(0)
    for coefficient in coefficients[:2:-1]:
        rest = (rest + coefficient.abs_upper()) * radius
    bend = (bend + rest).upper()
    if bend >= 0 or slope >= -2 * bend * radius:
        return coefficients[0] + (slope + bend * radius) * radius
    return coefficients[0] - slope * slope / (4 * bend)


def _series(program: Program, x: arb, terms: int, ranges: list[Span], one_branch: bool = False) -> arb_series | None:
    results: list[arb_series | None] = []
    for op, arguments, number in program:
        operands = [results[i] for i in arguments]
        if not arguments:
            result = arb_series([x, 1] if op == "x" else [arb.pi() if op == "pi" else number], prec=terms)
        elif op in BRANCHING:
            result = _branch(op, operands, [ranges[i] for i in arguments], terms, one_branch)
        elif any(operand is None for operand in operands):
            result = None
        else:
            result = _smooth(op, operands, terms)
        results.append(result)
    return results[-1]


def _smooth(op: str, operands: list[arb_series], terms: int) -> arb_series | None:
    u = operands[0]
    if op not in PRIMITIVES and op not in ("div", "pow"):
        return OPERATIONS[op](*operands)
    try:
        if op == "div":
            result = u * operands[1].inv()
        elif op == "pow":
            result = (operands[1] * u.log()).exp()
        else:
            result = arb_series([PRIMITIVES[op].ball(u[0])], prec=terms)
            if u.length() > 1:
                result += (PRIMITIVES[op].slope(u) * u.derivative()).integral()
    except (ValueError, ZeroDivisionError):
        return None
    # Arb shortens a series when it cancels a common zero, and the lost terms would read as 0.
    return result if result.prec >= terms and all(c.is_finite() for c in result.coeffs()) else None


def _branch(
    op: str, operands: list[arb_series | None], ranges: list[Span], terms: int, one_branch: bool
) -> arb_series | None:
    first, last, u = ranges[0], ranges[-1], operands[0]
    if first is None:
        return None
    if op == "floor":
        least, most = first[0].floor(), first[1].floor()
        return arb_series([least.union(most)], prec=terms) if least == most or not one_branch else None
    if op == "select":
        sides, yes, no = operands[1:], first[0] >= 0, first[1] < 0
    elif op == "abs":
        sides, yes, no = [u, None if u is None else -u], first[0] >= 0, first[1] <= 0
    elif last is None:
        return None
    else:
        sides, yes, no = operands[:: 1 if op == "max" else -1], first[0] >= last[1], first[1] <= last[0]
    if yes or no:
        return sides[0 if yes else 1]
    if one_branch or sides[0] is None or sides[1] is None:
        return None
    return arb_series([sides[0][k].union(sides[1][k]) for k in range(terms)], prec=terms)
