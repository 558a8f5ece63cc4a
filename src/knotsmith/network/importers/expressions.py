"""Functions of one variable, as a model spells them out one elementwise operator at a time.

An expression is a number in a table, after all its arguments. Equal expressions have one number, so that the work on
a tensor grows with its distinct curves, not with its elements.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any, NamedTuple

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.functions import BlackBox
from knotsmith.network.floating import Activation

# Hashable, and applied to float64 arrays that broadcast.
Elementwise = Callable[..., Any]

VARIABLE = 0
NO_BASE = -1


class Operation(NamedTuple):
    """A function of earlier expressions. Without a function it is the constant `number`."""

    function: Elementwise | None
    arguments: tuple[int, ...] = ()
    number: float = 0.0


class Line(NamedTuple):
    """`slope * base + offset`, where the base is the variable, an expression that is no such line, or `NO_BASE`."""

    base: int
    slope: float = 1.0
    offset: float = 0.0


class Expressions:
    def __init__(self) -> None:
        self.lines = [Line(VARIABLE)]  # each expression, as a line
        self._operations = [Operation(None)]
        self._numbers: dict[Operation, int] = {}
        self._curves: dict[tuple[Operation, ...], Activation] = {}

    def constant(self, number: float) -> int:
        # NaN equals nothing, and a dict finds it only as the same object.
        operation = Operation(None, (), math.nan if math.isnan(number) else number)
        return self._entered(operation, Line(NO_BASE, 0.0, number))

    def applied(self, function: Elementwise, arguments: tuple[int, ...]) -> int:
        lines = [self.lines[argument] for argument in arguments]
        if all(line.base == NO_BASE for line in lines):
            with np.errstate(all="ignore"):
                return self.constant(float(function(*(np.array([line.offset]) for line in lines))[0]))
        return self._entered(Operation(function, arguments), _as_line(function, lines) or Line(len(self.lines)))

    def _entered(self, operation: Operation, line: Line) -> int:
        number = self._numbers.setdefault(operation, len(self.lines))
        if number == len(self.lines):
            self._operations.append(operation)
            self.lines.append(line)
        return number

    def curve(self, base: int) -> tuple[Activation, Line]:
        """An expression as a curve of a line of the variable.

        The line is the last that every path passes through. So a bias or a batch norm stays in the weighted sum, and
        the neurons after it share one curve.
        """
        pending, seen, steps = [-base], {base}, []  # a heap, with the latest expression on top
        while self.lines[(latest := -heappop(pending))].base != VARIABLE or pending:
            steps.append(latest)
            for argument in set(self._operations[latest].arguments) - seen:
                seen.add(argument)
                if self.lines[argument].base != NO_BASE:
                    heappush(pending, -argument)
        places, program = {latest: 0}, []
        for step in reversed(steps):
            operation = self._operations[step]
            for expression in operation.arguments:
                if expression not in places:  # a constant
                    program.append(self._operations[expression])
                    places[expression] = len(program)
            program.append(operation._replace(arguments=tuple(places[each] for each in operation.arguments)))
            places[step] = len(program)
        if (key := tuple(program)) not in self._curves:
            self._curves[key] = _as_curve(key)
        return self._curves[key], self.lines[latest]


def _as_line(function: Elementwise, lines: list[Line]) -> Line | None:
    if function not in (np.add, np.multiply, np.divide):
        return None
    left, right = lines
    if left.base == NO_BASE and function is not np.divide:
        left, right = right, left
    if function is np.add and right.base in (NO_BASE, left.base):
        return Line(left.base, left.slope + right.slope, left.offset + right.offset)
    if function is np.multiply and right.base == NO_BASE:
        return Line(left.base, left.slope * right.offset, left.offset * right.offset)
    if function is np.divide and right.base == NO_BASE and right.offset:
        return Line(left.base, left.slope / right.offset, left.offset / right.offset)
    return None


@dataclass(frozen=True)
class _Program:
    """Operations on x, which is result 0, and on each other's results."""

    operations: tuple[Operation, ...]

    def __call__(self, x: Floats) -> Floats:
        results: list[Any] = [x]
        for function, arguments, number in self.operations:
            result = number if function is None else function(*(results[argument] for argument in arguments))
            results.append(np.asarray(result, dtype=np.float64))
        return results[-1]


def _as_curve(program: tuple[Operation, ...]) -> Activation:
    last = program[-1].function
    if len(program) == 1 and isinstance(last, PiecewisePolynomial):
        return last
    return BlackBox("curve", _Program(program))
