"""Deciding whether a curve stays within a tolerance of a target, by bisection under Taylor models."""

import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from threading import RLock
from typing import Literal

import numpy as np
from flint import arb, arb_poly, ctx

from knotsmith.core.arrays import Floats
from knotsmith.core.bound import GRACE, ErrorBound
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.progress import progress
from knotsmith.core.target import Target
from knotsmith.functions import Curve, Formula
from knotsmith.functions.balls import enclose
from knotsmith.functions.program import Instruction, Program
from knotsmith.proof.intervals import spans
from knotsmith.proof.taylor import taylor_model, upper_bound

_BITS = 192
# Bisection steps granted to a whole proof, and to each of its pieces on top.
_STEPS, _STEPS_PER_PIECE = 20_000, 200
_precision_lock = RLock()  # Arb's precision is one global.


@dataclass(frozen=True)
class Verdict:
    """`places` holds inputs where the tolerance is surely broken, or the one where the prover gave up."""

    status: Literal["proved", "violated", "undecided"]
    places: tuple[float, ...] = ()


def prove(target: Target, curve: PiecewisePolynomial, bound: ErrorBound, domain: tuple[float, float]) -> Verdict:
    """Check the curve's float coefficients, taken as exact, against the exact target.

    A proof covers every real number of the domain up to the largest float. For a formula that may jump, it omits the
    reals strictly between a kink, or an end of the domain, and the next float.
    """
    if not isinstance(target, Formula | Curve):
        return Verdict("undecided")
    pieces = list(_pieces(target, curve, max(domain[0], -sys.float_info.max), min(domain[1], sys.float_info.max)))
    origins, rows = curve.pieces
    steps, violations, stuck = _STEPS, list[float](), list[float]()
    with arb_settings(), progress("Proving the error bound", len(pieces)) as advance:
        for program, low, high in pieces:
            index = curve.locate(np.array(low / 2 + high / 2 if math.nextafter(low, high) < high else low))
            if not np.isfinite(rows[index]).all():
                return Verdict("violated", (low if low < curve.domain[0] else high,))
            claim = _Claim(program, arb_poly([arb(c) for c in rows[index]]), float(origins[index]), bound)
            verdict, steps = _bisect(claim, low, high, steps + _STEPS_PER_PIECE)
            (violations if verdict.status == "violated" else stuck).extend(verdict.places)
            advance()
    if violations:
        return Verdict("violated", tuple(violations))
    return Verdict("undecided", tuple(stuck[:1])) if stuck else Verdict("proved")


def unbounded_places(target: Formula, low: float, high: float) -> list[float]:
    """Places near which intervals cannot show the formula to be defined and finite, within a modest effort."""
    stack, found = [(low, high)], list[float]()
    with arb_settings():
        for _ in range(3000):
            if not stack or len(found) == 8:
                break
            a, b = stack.pop()
            if spans(target.program, a, b)[-1] is None:
                middle = _split(a, b)
                if a < middle < b and b - a > 1e-40 * min(high - low, 1):
                    stack += [(middle, b), (a, middle)]
                else:
                    found.append(min(a, b, key=abs))
    return found


@contextmanager
def arb_settings() -> Iterator[None]:
    with _precision_lock:
        before = ctx.prec, ctx.cap
        ctx.prec, ctx.cap = _BITS, 32
        try:
            yield
        finally:
            ctx.prec, ctx.cap = before


def _pieces(
    target: Formula | Curve, curve: PiecewisePolynomial, low: float, high: float
) -> Iterator[tuple[Program, float, float]]:
    """Closed intervals on which both sides keep to one polynomial or formula."""
    kinks = target.kinks(low, high)
    cuts = np.unique(np.r_[low, high, kinks, curve.breakpoints])
    cuts = cuts[(low <= cuts) & (cuts <= high)].tolist()
    if isinstance(target, Curve):
        origins, rows = target.curve.pieces
        for a, b in [*pairwise(cuts), (high, high)]:
            index = target.curve.locate(np.array(a if a == b or a < target.curve.breakpoints[-1] else b))
            yield horner_program(float(origins[index]), rows[index]), a, b
        return
    may_jump = any(step.op in ("select", "floor") for step in target.program)
    edges = {low, high, *kinks.tolist()} if may_jump else set()
    for a, b in pairwise(cuts):
        start, end = math.nextafter(a, b) if a in edges else a, math.nextafter(b, a) if b in edges else b
        if start < b and start <= end:
            yield target.program, start, end
    for edge in sorted(edges | {high}):
        yield target.program, edge, edge


def horner_program(origin: float, row: Floats) -> Program:
    steps = [
        Instruction("x"),
        Instruction("number", number=float(origin)),
        Instruction("sub", (0, 1)),
        Instruction("number", (), float(row[-1])),
    ]
    for coefficient in row[-2::-1]:
        n = len(steps)
        steps += [
            Instruction("mul", (n - 1, 2)),
            Instruction("number", number=float(coefficient)),
            Instruction("add", (n, n + 1)),
        ]
    return tuple(steps)


@dataclass(frozen=True)
class _Claim:
    """That one polynomial, in powers of x - origin, is within the bound of one formula."""

    program: Program
    polynomial: arb_poly
    origin: float
    bound: ErrorBound

    def excess(self, x: float) -> arb:
        """The error at a point, less what is allowed there."""
        exact = enclose(self.program, arb(x))
        allowed = (self.bound.atol + self.bound.rtol * abs(exact)) * (1 + arb(GRACE))
        return abs(self.polynomial(arb(x) - self.origin) - exact) - allowed

    def holds(self, low: float, high: float) -> bool:
        terms = max(self.polynomial.length(), 2) + 4
        model = taylor_model(self.program, low, high, terms)
        if model is not None and self._covers(model, low, high):
            return True
        # A model with so small a remainder is sharp, and a plain range would do no better.
        if model is not None and model[-1].rad() * (arb(high) - low) ** (terms - 1) < self.bound.atol:
            return False
        span = spans(self.program, low, high)[-1]  # Needs no derivative, as at the foot of a square root.
        return span is not None and self._covers([span[0].union(span[1]), *[arb(0)] * (terms - 1)], low, high)

    def _covers(self, model: list[arb], low: float, high: float) -> bool:
        middle, radius = (arb(low) + high) / 2, (arb(high) - low) / 2
        fitted = self.polynomial(arb_poly([middle - self.origin, 1]))
        atol, rtol = (arb(part) * (1 + arb(GRACE)) for part in (self.bound.atol, self.bound.rtol))
        # |f| is no polynomial. Both f and -f are at most |f|, so either is sound; the positive one loses nothing.
        rtol = rtol if model[0].mid() >= 0 else -rtol
        errors = [fitted[k] - c for k, c in enumerate(model)]
        return all(
            upper_bound([sign * error - rtol * c for error, c in zip(errors, model, strict=True)], radius) <= atol
            for sign in (1, -1)
        )


def _bisect(claim: _Claim, low: float, high: float, steps: int) -> tuple[Verdict, int]:
    stack, stuck = [(low, high)], list[float]()
    while stack:
        a, b = stack.pop()
        steps -= 1
        ctx.prec = _BITS + max(0, math.frexp(max(-a, b))[1])  # A far tail is a small difference of huge numbers.
        if claim.excess(a) <= 0 if a == b else claim.holds(a, b):
            continue
        middle = _split(a, b)
        divisible = a < middle < b
        for place in (middle,) if divisible else (a, b):
            if claim.excess(place) > 0 and (place < high or low == high):
                return Verdict("violated", (place,)), steps
        if divisible and steps > 0:
            stack += sorted([(middle, b), (a, middle)], key=lambda ends: -abs(ends[0] / 2 + ends[1] / 2))
        else:
            stuck.append(middle)
            if steps <= 0 or len(stuck) > 8:
                break
    return Verdict("undecided", (stuck[0],)) if stuck else Verdict("proved"), steps


def _split(low: float, high: float) -> float:
    """The middle; but 0, where so much happens, if it is inside, and the geometric mean across many magnitudes."""
    if low < 0 < high:
        return 0.0
    near, far = sorted((abs(low), abs(high)))
    if far > 16 * max(near, 1):
        return math.copysign(math.sqrt(max(near, 1)) * math.sqrt(far), low + high)
    return low / 2 + high / 2
