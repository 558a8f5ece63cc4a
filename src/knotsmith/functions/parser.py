"""Formula text to a flat program. Python's parser supplies the syntax tree; nothing in it is ever executed."""

import ast
import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache
from typing import NamedTuple

from knotsmith.core.errors import InputError
from knotsmith.functions.catalogue import CATALOGUE, FUNCTIONS, canonical_name
from knotsmith.functions.primitives import PRIMITIVES

MAX_CHARACTERS = 2000

_TYPOGRAPHY = str.maketrans(
    {"^": "**", "−": "-", "\u2013": "-", "×": "*", "·": "*", "÷": "/", "π": " pi ", "²": "**2 ", "³": "**3 "}
)
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
_MODULES = ("np", "numpy", "math", "torch", "f")
_KEYWORDS = {"negative_slope": "slope", "centre": "center", "min": "low", "max": "high"}
_OPERATORS = ("min", "max", "minimum", "maximum", "pow", "power", "where")


class Instruction(NamedTuple):
    """One operation on the results of earlier steps.

    Beside the primitives: x, number, pi, neg, add, sub, mul, div, square, pow, abs, min, max, floor, and
    `select`, which gives its second argument where the first is at least 0 and its third elsewhere.
    """

    op: str
    arguments: tuple[int, ...] = ()
    number: float = 0.0


Program = tuple[Instruction, ...]


def parse(text: str) -> Program:
    """The steps of a formula, with the result last. A number in the text means the float64 nearest to it."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The formula has {len(text):,} characters. Shorten it to {MAX_CHARACTERS:,} or fewer.")
    source = re.sub(r"^(y|f\(x\)) ?=(?!=)", "", " ".join(text.lower().translate(_TYPOGRAPHY).split())).strip()
    builder = _Builder({})
    try:
        if "#" in source:  # Python would drop the rest as a comment.
            raise SyntaxError
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
        return needed(tuple(builder.steps_of(tree)))
    except InputError as error:
        raise InputError(f"Cannot read the formula {text!r}: {error}") from None
    except (SyntaxError, ValueError):
        raise InputError(f"Cannot read the formula {text!r}: {_syntax_hint(source)}") from None
    except (RecursionError, MemoryError):
        raise InputError("The formula is nested too deeply. Keep it to 200 levels or terms in a row.") from None


def needed(program: Program, result: int = -1) -> Program:
    """Only the steps that one result depends on."""
    keep = {result % len(program)}
    for index in range(max(keep), -1, -1):
        if index in keep:
            keep.update(program[index].arguments)
    place = {old: new for new, old in enumerate(sorted(keep))}
    return tuple(program[i]._replace(arguments=tuple(place[a] for a in program[i].arguments)) for i in place)


def _syntax_hint(source: str) -> str:
    if source.count("(") != source.count(")"):
        return "its brackets do not pair up. Check each ( and )."
    if re.search(r"[\d)] ?[a-z(]|\w \w", source):
        return "write every product with *, as in 2*x, and every call with brackets, as in sin(x)."
    return "write it as in Python, in terms of x, such as x*tanh(x) + 0.5."


@dataclass
class _Builder:
    index: dict[Instruction, int]  # Equal steps are shared.

    def steps_of(self, tree: ast.expr) -> Program:
        names = {"x": self.emit("x"), "pi": self.emit("pi"), "e": self.emit("exp", self.number(1))}
        result = self.read(tree, names)
        return tuple(self.index)[: result + 1]

    def emit(self, op: str, *arguments: int) -> int:
        return self.index.setdefault(Instruction(op, arguments), len(self.index))

    def number(self, value: float) -> int:
        return self.index.setdefault(Instruction("number", number=float(value)), len(self.index))

    def literal(self, step: int) -> float | None:
        found = list(self.index)[step]
        return found.number if found.op == "number" else None

    def read(self, node: ast.expr, names: Mapping[str, int], *, inside: str = "") -> int:
        def read(child: ast.expr) -> int:
            return self.read(child, names, inside=inside)

        match node:
            case ast.Constant(value=int() | float() as value):
                if not abs(value) < 1e308:
                    raise InputError("a number in it is too large. Keep each below 1e308.")
                return self.number(value)
            case ast.Name(id=name) if name in names:
                return names[name]
            case ast.Attribute(value=ast.Name(id=module), attr="pi" | "e" as name) if module in _MODULES:
                return names[name]
            case ast.Name(id=name):
                raise InputError(_unknown(name))
            case ast.UnaryOp(op=ast.UAdd()):
                return read(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                operand = read(node.operand)
                return self.emit("neg", operand) if (v := self.literal(operand)) is None else self.number(0 - v)
            case ast.BinOp(op=ast.Pow()):
                return self.power(read(node.left), read(node.right))
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return self.arithmetic(_ARITHMETIC[type(op)], read(node.left), read(node.right))
            case ast.Compare(ops=ops) if all(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in ops):
                return self.compare(ops, [read(side) for side in (node.left, *node.comparators)])
            case ast.IfExp():
                return self.choose(read(node.test), read(node.body), read(node.orelse))
            case ast.Call(func=ast.Name(id=name)):
                pass
            case ast.Call(func=ast.Attribute(value=ast.Name(id=module), attr=name)) if module in _MODULES:
                pass
            case _:
                raise InputError(
                    f"{ast.unparse(node)!r} is not allowed. Use x, numbers, pi, e, + - * / **, < <= > >= and functions."
                )
        if name not in _OPERATORS and canonical_name(name) is None:
            raise InputError(_unknown(name))
        arguments = [read(argument) for argument in node.args]
        if inside and (name in PRIMITIVES or name in ("abs", "floor")):
            return self.emit(name, *arguments)
        return self.call(name, arguments, {str(word.arg): read(word.value) for word in node.keywords}, names)

    def arithmetic(self, op: str, left: int, right: int) -> int:
        if self.literal(right) == (0 if op in ("add", "sub") else 1):
            return left
        if op == "mul" and (left == right or self.literal(left) == 1):
            return self.emit("square", left) if left == right else right
        return self.emit(op, left, right)

    def power(self, base: int, exponent: int) -> int:
        n = self.literal(exponent)
        if n == 0.5:
            return self.emit("sqrt", base)
        if n is None or n != math.floor(n) or abs(n) > 2**20:
            return self.emit("pow", base, exponent)
        result = self.number(1)
        for bit in f"{abs(int(n)):b}":
            result = result if self.literal(result) == 1 else self.emit("square", result)
            result = self.arithmetic("mul", result, base) if bit == "1" else result
        return result if n >= 0 else self.emit("div", self.number(1), result)

    def compare(self, ops: list[ast.cmpop], sides: list[int]) -> int:
        """1 where a chain of comparisons holds, else 0."""
        result, zero = self.number(1), self.number(0)
        for op, left, right in zip(ops, sides, sides[1:], strict=False):
            larger, smaller = (left, right) if isinstance(op, ast.GtE | ast.Lt) else (right, left)
            outcomes = (result, zero) if isinstance(op, ast.GtE | ast.LtE) else (zero, result)
            result = self.emit("select", self.arithmetic("sub", larger, smaller), *outcomes)
        return result

    def choose(self, test: int, yes: int, no: int) -> int:
        """Put `yes` and `no` in the place of a comparison's 1 and 0."""
        steps = list(self.index)

        @cache  # Nested conditions share their branches.
        def chosen(test: int) -> int:
            op, arguments, number = steps[test]
            if op == "number":
                return yes if number else no
            if op != "select":
                raise InputError("a condition must be a comparison, as in where(x > 0, x, 0).")
            return self.emit("select", arguments[0], *map(chosen, arguments[1:]))

        return chosen(test)

    def call(self, name: str, arguments: list[int], keywords: dict[str, int], names: Mapping[str, int]) -> int:
        match name, arguments, len(keywords):
            case "min" | "max" | "minimum" | "maximum", [result, _, *_], 0:
                for other in arguments[1:]:
                    result = self.emit(name[:3], result, other)
                return result
            case "pow" | "power", [base, exponent], 0:
                return self.power(base, exponent)
            case "where", [test, yes, no], 0:
                return self.choose(test, yes, no)
            case "log", [value, base], 0:
                return self.emit("div", self.emit("log", value), self.emit("log", base))
        if (function := canonical_name(name)) is None:
            raise InputError(f"{name} takes {3 if name == 'where' else 2} arguments, without keywords.")
        entry = FUNCTIONS[function]
        parameters = ["x", *entry.defaults]
        given = dict(zip(parameters, arguments, strict=False))
        named = {_KEYWORDS.get(word, word): value for word, value in keywords.items()}
        if len(given | named) < len(arguments) + len(keywords) or not named.keys() <= set(parameters):
            signature = ", ".join(["x", *(f"{word}={value:g}" for word, value in entry.defaults.items())])
            raise InputError(f"the arguments of {name} do not match. Call it as {function}({signature}).")
        defaults = {word: self.number(value) for word, value in entry.defaults.items()}
        body = ast.parse(entry.formula, mode="eval").body
        return self.read(body, {**names, **defaults, **given, **named}, inside=function)


def _unknown(name: str) -> str:
    if canonical_name(name) or name in _OPERATORS:
        return f"{name} is a function. Write {name}(x)."
    if nearest := get_close_matches(name, list(FUNCTIONS), n=1):
        return f"{name!r} is unknown. Did you mean {nearest[0]}?"
    return f"{name!r} is unknown. The variable is x, and the functions include {', '.join(CATALOGUE)}."
