"""The range of each instruction of a formula, as two exact ends. Unlike a ball, such a range can stop exactly at 0."""

from flint import arb

from knotsmith.functions.balls import OPERATIONS
from knotsmith.functions.primitives import PRIMITIVES
from knotsmith.functions.program import Program

# None where the instruction may be undefined or unbounded.
Span = tuple[arb, arb] | None


def spans(program: Program, low: float, high: float) -> list[Span]:
    results: list[Span] = []
    for op, arguments, number in program:
        if op in ("x", "number"):
            results.append((arb(low), arb(high)) if op == "x" else (arb(number), arb(number)))
        else:
            results.append(_span(op, [results[i] for i in arguments]))
    return results


def _span(op: str, operands: list[Span]) -> Span:
    if op == "select" and (test := operands[0]):
        operands = [operands[1]] if test[0] >= 0 else [operands[2]] if test[1] < 0 else operands[1:]
    known = [operand for operand in operands if operand]
    if len(known) < len(operands):
        return None
    if op in ("select", "pi"):
        return _hull(*(end for operand in known for end in operand)) if known else _hull(arb.pi())
    (a, b), (c, d), apply = known[0], known[-1], OPERATIONS[op]
    if op in ("add", "min", "max"):
        return _hull(apply(a, c), apply(b, d))
    if op == "sub":
        return _hull(a - d, b - c)
    if (op == "div" and c <= 0 <= d) or (op == "pow" and a < 0):
        return None
    if op in ("mul", "div", "pow"):
        return _hull(apply(a, c), apply(a, d), apply(b, c), apply(b, d))
    if op in ("abs", "square") and a < 0 < b:
        return _hull(arb(0), apply(a), apply(b))
    if op in PRIMITIVES and PRIMITIVES[op].shape == "wave":
        ball = a.union(b)
        if PRIMITIVES[op].slope(ball).contains(0):
            wide = apply(ball)
            return max(wide.lower(), arb(-1)), min(wide.upper(), arb(1))
    return _hull(apply(a), apply(b))


def _hull(*balls: arb) -> Span:
    if not all(ball.is_finite() for ball in balls):
        return None
    # The ends are exact numbers, so Python's min and max are sound on them.
    return min(ball.lower() for ball in balls), max(ball.upper() for ball in balls)
