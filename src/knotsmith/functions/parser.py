"""Formula text to a flat program. Python's parser supplies the syntax tree; nothing in it is ever executed."""

import ast
import math
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial, reduce

from knotsmith.core.errors import InputError
from knotsmith.functions.catalogue import CATALOGUE, FUNCTIONS, KEYWORD_ALIASES, Definition, canonical_name
from knotsmith.functions.primitives import PRIMITIVES
from knotsmith.functions.program import Program, ProgramBuilder

MAX_CHARACTERS = 2000

_TYPOGRAPHY = str.maketrans(
    {"^": "**", "−": "-", "\u2013": "-", "×": "*", "·": "*", "÷": "/", "π": " pi ", "²": "**2 ", "³": "**3 "}
)
_ARITHMETIC = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div"}
# What may stand before a name, as in torch.nn.functional.gelu. Formulas are read in lower case.
_MODULES = ("np", "numpy", "math", "torch", "nn", "functional", "f", "scipy", "special")
_OPERATORS = ("min", "max", "minimum", "maximum", "pow", "power", "where")


def parse(text: str) -> Program:
    """The instructions of a formula, with the result last. A number in the text means the float64 nearest to it."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"The formula has {len(text):,} characters. Shorten it to {MAX_CHARACTERS:,} or fewer.")
    source = re.sub(r"^(y|f\(x\)) ?=(?!=)", "", " ".join(text.lower().translate(_TYPOGRAPHY).split())).strip()
    build = ProgramBuilder()
    names = {
        "x": build.emit("x"),
        "pi": build.emit("pi"),
        "e": build.emit("exp", build.number(1)),
        "inf": build.number(math.inf),
    }
    try:
        if "#" in source:  # Python would drop the rest as a comment.
            raise SyntaxError
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
        return build.finish(_Reader(build, names).read(tree))
    except InputError as error:
        raise InputError(f"Cannot read the formula {text!r}: {error}") from None
    except (SyntaxError, ValueError):
        raise InputError(f"Cannot read the formula {text!r}: {_syntax_hint(source)}") from None
    except (RecursionError, MemoryError):
        raise InputError("The formula is nested too deeply. Keep it to 200 levels or terms in a row.") from None


def _syntax_hint(source: str) -> str:
    if source.count("(") != source.count(")"):
        return "its brackets do not pair up. Check each ( and )."
    if re.search(r"[\d)] ?[a-z(]|\w \w", source):
        return "write every product with *, as in 2*x, and every call with brackets, as in sin(x)."
    return "write it as in Python, in terms of x, such as x*tanh(x) + 0.5."


@dataclass(frozen=True)
class _Reader:
    """Turns the nodes of one syntax tree into instructions. Each method returns the index of its result."""

    build: ProgramBuilder
    names: Mapping[str, int]
    # True within a definition's formula, where tanh is the primitive and not the catalogue's function of that name.
    in_definition: bool = False

    def read(self, node: ast.expr) -> int:
        build, read = self.build, self.read
        match node:
            case ast.Constant(value=int() | float() as value):
                if not abs(value) < 1e308:
                    raise InputError("a number in it is too large. Keep each below 1e308.")
                return build.number(value)
            case ast.Name() | ast.Attribute() if name := _name_of(node):
                if name not in self.names:
                    raise InputError(_unknown(name))
                return self.names[name]
            case ast.UnaryOp(op=ast.UAdd()):
                return read(node.operand)
            case ast.UnaryOp(op=ast.USub()):
                return build.negate(read(node.operand))
            case ast.BinOp(op=ast.Pow()):
                return build.power(read(node.left), read(node.right))
            case ast.BinOp(op=op) if type(op) in _ARITHMETIC:
                return build.binary(_ARITHMETIC[type(op)], read(node.left), read(node.right))
            case ast.Compare(ops=ops) if all(isinstance(op, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for op in ops):
                return self._compare(ops, [read(side) for side in (node.left, *node.comparators)])
            case ast.IfExp():
                return build.choose(read(node.test), read(node.body), read(node.orelse))
            case ast.Call() if name := _name_of(node.func):
                return self._operator(name, node) if name in _OPERATORS else self._function(name, node)
        raise InputError(
            f"{ast.unparse(node)!r} is not allowed. Use x, numbers, pi, e, + - * / **, < <= > >= and functions."
        )

    def _compare(self, ops: list[ast.cmpop], sides: list[int]) -> int:
        """1 where a chain of comparisons holds, else 0. A strict one is the opposite of a comparison with >=."""
        result, zero = self.build.number(1), self.build.number(0)
        for op, left, right in zip(ops, sides, sides[1:], strict=False):
            larger, smaller = (left, right) if isinstance(op, ast.GtE | ast.Lt) else (right, left)
            outcomes = (result, zero) if isinstance(op, ast.GtE | ast.LtE) else (zero, result)
            result = self.build.select(larger, smaller, *outcomes)
        return result

    def _operator(self, name: str, call: ast.Call) -> int:
        arguments = [self.read(argument) for argument in call.args]
        match name, arguments, call.keywords:
            case "min" | "max" | "minimum" | "maximum", [_, _, *_], []:
                return reduce(partial(self.build.binary, name[:3]), arguments)
            case "pow" | "power", [base, exponent], []:
                return self.build.power(base, exponent)
            case "where", [test, yes, no], []:
                return self.build.choose(test, yes, no)
        raise InputError(f"{name} takes {3 if name == 'where' else 2} arguments, without keywords.")

    def _function(self, name: str, call: ast.Call) -> int:
        if (function := canonical_name(name)) is None:
            raise InputError(_unknown(name))
        if self.in_definition and (name in PRIMITIVES or name in ("abs", "floor")):
            return self.build.emit(name, self.read(call.args[0]))
        if name == "log" and len(call.args) == 2 and not call.keywords:
            return self.build.emit("div", *(self.build.emit("log", self.read(argument)) for argument in call.args))
        keywords = []
        for keyword in call.keywords:
            match keyword.arg, keyword.value:
                case "inplace", ast.Constant() | ast.Name(id="true" | "false"):
                    pass
                case "approximate", ast.Constant(value="tanh" | "none" as form) if function == "gelu":
                    function = "gelu_tanh" if form == "tanh" else "gelu"
                case word, value:
                    keywords.append((KEYWORD_ALIASES.get(str(word), str(word)), value))
        definition = FUNCTIONS[function]
        defaults = {word: self.build.number(value) for word, value in definition.defaults.items() if value is not None}
        given = {word: self.read(value) for word, value in _bind(name, definition, call.args, keywords).items()}
        body = ast.parse(definition.formula, mode="eval").body
        return _Reader(self.build, {**self.names, **defaults, **given}, in_definition=True).read(body)


def _bind(
    name: str, definition: Definition, arguments: list[ast.expr], keywords: list[tuple[str, ast.expr]]
) -> dict[str, ast.expr]:
    """The parameters that a call sets, by name. None leaves one unset, as in clip(x, None, 1)."""
    parameters = ["x", *definition.defaults]
    bound = dict([*zip(parameters[: 1 if definition.keywords_only else None], arguments, strict=False), *keywords])
    given = {word: node for word, node in bound.items() if _name_of(node) != "none"}
    if (
        len(bound) < len(arguments) + len(keywords)
        or not bound.keys() <= set(parameters)
        or any(default is None and word not in given for word, default in definition.defaults.items())
        or any(_name_of(node) in ("true", "false") for node in given.values())
    ):
        signature = [word if value is None else f"{word}={value:g}" for word, value in definition.defaults.items()]
        raise InputError(f"the arguments of {name} do not match. Call it as {name}({', '.join(['x', *signature])}).")
    if definition is FUNCTIONS["clamp"] and given.keys() <= {"x"}:
        raise InputError(f"{name} needs a limit, as in {name}(x, min=0). For the range -1 to 1, use hard_clip.")
    return given


def _name_of(node: ast.expr) -> str | None:
    """A name, without the modules before it; None for any other node."""
    if isinstance(node, ast.Attribute):
        return node.attr if _name_of(node.value) in _MODULES else None
    return node.id if isinstance(node, ast.Name) else None


def _unknown(name: str) -> str:
    if canonical_name(name) or name in _OPERATORS:
        return f"{name} is a function. Write {name}(x)."
    if nearest := get_close_matches(name, list(FUNCTIONS), n=1):
        return f"{name!r} is unknown. Did you mean {nearest[0]}?"
    return f"{name!r} is unknown. The variable is x, and the functions include {', '.join(CATALOGUE)}."
