"""A formula as a flat list of instructions, and the builder that simplifies them as they are added."""

import math
from functools import cache
from typing import NamedTuple

from knotsmith.core.errors import InputError


class Instruction(NamedTuple):
    """One operation on the results of earlier instructions.

    Beside the primitives: x, number, pi, neg, add, sub, mul, div, square, pow, abs, min, max, floor, and
    `select`, which gives its second argument where the first is at least 0 and its third elsewhere.
    """

    op: str
    arguments: tuple[int, ...] = ()
    number: float = 0.0


Program = tuple[Instruction, ...]


def needed(program: Program, result: int = -1) -> Program:
    """Only the instructions that one result depends on."""
    keep = {result % len(program)}
    for index in range(max(keep), -1, -1):
        if index in keep:
            keep.update(program[index].arguments)
    place = {old: new for new, old in enumerate(sorted(keep))}
    return tuple(program[i]._replace(arguments=tuple(place[a] for a in program[i].arguments)) for i in place)


class ProgramBuilder:
    """Each method adds instructions, and returns the index of the one that holds its result. Equal ones are shared."""

    def __init__(self) -> None:
        self._instructions: list[Instruction] = []
        self._indices: dict[Instruction, int] = {}

    def finish(self, result: int) -> Program:
        program = needed(tuple(self._instructions), result)
        if any(math.isinf(instruction.number) for instruction in program):
            raise InputError("inf can only be a limit that is never reached, as in clip(x, 0, inf). Use a number.")
        return program

    def emit(self, op: str, *arguments: int) -> int:
        return self._add(Instruction(op, arguments))

    def number(self, value: float) -> int:
        return self._add(Instruction("number", number=float(value)))

    def literal(self, index: int) -> float | None:
        """The value, if that instruction is a plain number."""
        instruction = self._instructions[index]
        return instruction.number if instruction.op == "number" else None

    def negate(self, operand: int) -> int:
        value = self.literal(operand)
        return self.emit("neg", operand) if value is None else self.number(0 - value)

    def binary(self, op: str, left: int, right: int) -> int:
        """add, sub, mul, div, min or max, without the instruction where one operand changes nothing."""
        neutral = {"add": 0, "sub": 0, "mul": 1, "div": 1, "min": math.inf, "max": -math.inf}[op]
        if self.literal(right) == neutral:
            return left
        if op in ("mul", "min", "max") and self.literal(left) == neutral:
            return right
        return self.emit("square", left) if op == "mul" and left == right else self.emit(op, left, right)

    def power(self, base: int, exponent: int) -> int:
        """A whole exponent becomes products, which unlike `pow` are defined in balls for a negative base."""
        n = self.literal(exponent)
        if n == 0.5:
            return self.emit("sqrt", base)
        if n is None or abs(n) > 2**20 or n != math.floor(n):
            return self.emit("pow", base, exponent)
        result = self.number(1)
        for bit in f"{abs(int(n)):b}":
            result = result if self.literal(result) == 1 else self.emit("square", result)
            result = self.binary("mul", result, base) if bit == "1" else result
        return result if n >= 0 else self.emit("div", self.number(1), result)

    def select(self, left: int, right: int, yes: int, no: int) -> int:
        """`yes` where left >= right, and `no` elsewhere."""
        if self.literal(left) == math.inf or self.literal(right) == -math.inf:
            return yes
        if self.literal(left) == -math.inf or self.literal(right) == math.inf:
            return no
        return self.emit("select", self.binary("sub", left, right), yes, no)

    def choose(self, test: int, yes: int, no: int) -> int:
        """Put `yes` and `no` in the place of a comparison's 1 and 0."""

        @cache  # Nested conditions share their branches.
        def chosen(test: int) -> int:
            op, arguments, number = self._instructions[test]
            if op == "number":
                return yes if number else no
            if op != "select":
                raise InputError("a condition must be a comparison, as in where(x > 0, x, 0).")
            return self.emit("select", arguments[0], *map(chosen, arguments[1:]))

        return chosen(test)

    def _add(self, instruction: Instruction) -> int:
        if instruction not in self._indices:
            self._indices[instruction] = len(self._instructions)
            self._instructions.append(instruction)
        return self._indices[instruction]
