"""The circuit as C99 with no undefined behaviour, whatever the width of `int`."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op, width_of
from knotsmith.core.arrays import Ints
from knotsmith.core.comments import comment
from knotsmith.core.format import Format
from knotsmith.emit.c_search import BinarySearch, printed_nodes, searches
from knotsmith.emit.memory_blocks import memory_blocks
from knotsmith.emit.netlist import INFIX, Netlist, indented, words_of
from knotsmith.emit.ports import describe
from knotsmith.emit.templates import render


def c_files(circuit: Circuit, name: str, header: Sequence[str] = (), *, in_cells: bool = False) -> dict[str, str]:
    """NAME.c and NAME.h. Registers are left out: a pipelined circuit gives the same C.

    `in_cells` says that a real input is rounded down to its code, as for a ROM of a given size.
    """
    circuit = circuit.without_registers() if circuit.stages else circuit
    rams = {block.table: block.name for block in memory_blocks(circuit, name) if block.is_writable}
    code, declarations = [], []
    for table, array in rams.items():
        declared = f"{storage_type(0, table.high)} {array}[{table.args[0].high + 1}]"
        declarations.append(f"// The RAM, to which you may write new words.\nextern {declared};")
        code += [*_definition(declared, _reachable(table)), ""]
    code += c_function(circuit, f"{name}_core", rams)
    if is_scalar(circuit) and not any(form.floating for form in (*circuit.input_formats, *circuit.output_formats)):
        form, macro = circuit.input_formats[0], f"{name.upper()}_X"
        nudge = 1e-9 if in_cells else 0.5  # A value that rounding leaves a hair under a cell's edge counts as on it.
        nearest = nearest_code(circuit, f"{macro}_SCALE", f"{macro}_ZERO_POINT", form.min_code, form.max_code, nudge)
        declarations.append(
            render("real.h", interface(circuit, name) | {"nearest": nearest, "in_cells": in_cells}).rstrip()
        )
    return c_unit(circuit, name, header, "\n".join(code), "\n\n".join(declarations))


def nearest_code(
    circuit: Circuit, scale: str, zero_point: str, least: str | int, most: str | int, nudge: float = 0.5
) -> str:
    """Statements that round `value` into `*code`, down after adding `nudge`, and return whether it saturated."""
    fields = {"scale": scale, "zero_point": zero_point, "least": least, "most": most, "nudge": nudge}
    return render("nearest.h", fields | {"x_type": code_type(circuit.data_formats)}).rstrip()


def c_unit(
    circuit: Circuit, name: str, header: Sequence[str], code: str, declarations: str = "", includes: str = ""
) -> dict[str, str]:
    """The two files around `code`, which defines NAME_core as `c_function` would; `declarations` join the header."""
    fields = {"header": [comment("//", line) for line in header], "code": code, "declarations": declarations}
    flash = {"includes": includes, "has_long_entries": bool(re.search(r"int64_t .* IN_FLASH = ", code))}
    return {f"{name}.{kind}": render(f"unit.{kind}", interface(circuit, name) | fields | flash) for kind in "ch"}


def interface(circuit: Circuit, name: str) -> dict[str, object]:
    """What the templates need to know of the C functions."""
    return {
        "name": name,
        "scalar": is_scalar(circuit),
        "x_type": code_type(circuit.data_formats),
        "channels": circuit.channels,
        "select_type": code_type(circuit.input_formats[-1:]),
        "y_type": code_type(circuit.output_formats),
        "x_formats": circuit.input_formats,
        "y_formats": circuit.output_formats,
        "x_note": describe(circuit.data_formats),
        "y_note": describe(circuit.output_formats),
    }


def is_scalar(circuit: Circuit) -> bool:
    """Whether the C function takes and returns one code, instead of arrays."""
    return len(circuit.data_formats) == len(circuit.outputs) == 1


def storage_type(low: int, high: int) -> str:
    """The narrowest type that holds the range."""
    bits = next(bits for bits in (8, 16, 32, 64) if width_of(low, high) <= bits)
    return f"{'u' * (low >= 0)}int{bits}_t"


def code_type(formats: Sequence[Format]) -> str:
    return storage_type(min(form.min_code for form in formats), max(form.max_code for form in formats))


def code_bits(formats: Sequence[Format]) -> int:
    return _bits(code_type(formats))


def working_bits(low: int, high: int) -> int:
    """The width of the signed type in which to compute over the range."""
    return 32 if width_of(min(low, -1), high) <= 32 else 64


def c_array(name: str, values: Ints, *, in_flash: bool = False) -> Iterator[str]:
    """A constant array of one or two dimensions, in the narrowest type. See `flash_entry` for `in_flash`."""
    sizes = "".join(f"[{size}]" for size in values.shape)
    return _definition(f"static const {_entry_type(values)} {name}{sizes}{' IN_FLASH' * in_flash}", values)


def _definition(declared: str, values: Ints) -> Iterator[str]:
    yield f"{declared} = {{"
    for row in np.atleast_2d(values):
        text = ", ".join(map(str, row.tolist()))
        yield from indented(textwrap.wrap(f"{{{text}}}," if values.ndim > 1 else text, 110))
    yield "};"


def flash_entry(name: str, values: Ints, index: str) -> str:
    """Reads an array that is `in_flash`. `c_unit` defines the macros IN_FLASH and READ(type, item)."""
    return f"READ({_entry_type(values)}, {name}[{index}])"


def table_bytes(circuit: Circuit) -> int:
    """The size of the constant arrays in the C."""
    return sum(array_bytes(_reachable(node)) for node in printed_nodes(circuit) if node.op is Op.TABLE)


def array_bytes(values: Ints) -> int:
    """The size of what `c_array` declares."""
    return values.size * _bits(_entry_type(values)) // 8


def _entry_type(values: Ints) -> str:
    return storage_type(int(values.min()), int(values.max()))


def _reachable(table: Node) -> Ints:
    return words_of(table)[: table.args[0].high + 1]


def _bits(kind: str) -> int:
    return int(kind.strip("uint_"))


def _clamped(text: str, low: int, high: int, kind: str) -> str:
    """`text`, of type `kind`, held to the range. Compilers warn of a test that the type makes needless."""
    bits = _bits(kind)
    least = 0 if kind[0] == "u" else -(1 << (bits - 1))
    sides = [("<", low)] * (low > least) + [(">", high)] * (high < least + (1 << bits) - 1)
    return "".join(f"{text} {test} {end} ? {end} : " for test, end in sides) + text


def c_function(circuit: Circuit, name: str, arrays: Mapping[Node, str] | None = None) -> Iterator[str]:
    """One static function, with its tables inside it, except those that are the `arrays` of these names."""
    circuit = circuit.without_registers() if circuit.stages else circuit
    x_type, y_type, scalar = code_type(circuit.data_formats), code_type(circuit.output_formats), is_scalar(circuit)
    body, select_type = _Body(circuit, name, arrays or {}), code_type(circuit.input_formats[-1:])
    for index, node in enumerate(circuit.inputs):
        is_select = body.net.sources[node][0] == "select"
        code = "select" if is_select else "x" if scalar else f"x[{index}]"
        if body.net.uses[node]:
            body.define(node, _clamped(code, node.low, node.high, select_type if is_select else x_type))
        else:
            body.lines.append(f"(void){code};")
    for node in printed_nodes(circuit)[len(circuit.inputs) :]:
        body.add(node)
    for index, node in enumerate(circuit.outputs):
        body.lines.append(f"{'return' if scalar else f'y[{index}] ='} ({y_type}){body.terms[node].text};")
    select = f", {select_type} select" * bool(circuit.channels)
    head = f"{y_type} {name}({x_type} x{select})" if scalar else f"void {name}(const {x_type} *x, {y_type} *y)"
    yield from (f"static inline {head} {{", *indented([*body.tables, *body.lines]), "}")


class _Expression(NamedTuple):
    """An expression that binds tightly, and the fewest bits that its signed type can have."""

    text: str
    bits: int

    def at_least(self, bits: int) -> "_Expression":
        return self if self.bits >= bits else _Expression(f"(int{bits}_t){self.text}", bits)


class _Body:
    def __init__(self, circuit: Circuit, name: str, arrays: Mapping[Node, str]) -> None:
        self.net, self.arrays, self.searches = Netlist(circuit, name), arrays, searches(circuit)
        self.names = {node: self.net.fresh("code") if text == "x" else text for node, text in self.net.names.items()}
        self.terms: dict[Node, _Expression] = {}
        self.tables: list[str] = []
        self.table_names: dict[Node, str] = {}
        self.lines: list[str] = []

    def define(self, node: Node, text: str, bits: int = 0) -> None:
        name, own = self.names.get(node) or self.net.fresh("part"), working_bits(node.low, node.high)
        note = f"  {comment('//', node.note)}" if node.note else ""
        self.lines.append(f"const int{own}_t {name} = {f'(int{own}_t)({text})' if bits > own else text};{note}")
        self.terms[node] = _Expression(name, own)

    def read(self, table: Node, index: str) -> str:
        """One word of a table, which is declared when it is first read."""
        if table not in self.table_names:
            self.table_names[table] = self.net.fresh(f"{self.names[table]}_table")
            self.tables += c_array(self.table_names[table], _reachable(table), in_flash=True)
        return flash_entry(self.table_names[table], _reachable(table), index)

    def loop(self, node: Node, search: BinarySearch) -> None:
        kind = "int" if node.high < 1 << 14 else "int32_t"
        index = self.names.get(node) or self.net.fresh("index")
        step, key = self.net.fresh("step"), self.terms[search.key]
        start = f"(int{max(key.bits, 32)}_t){self.read(search.starts, f'{index} + {step}')}"
        self.lines += [
            f"{kind} {index} = 0;  // A binary search for the last start that is at most the key.",
            f"for ({kind} {step} = {1 << (node.width - 1)}; {step}; {step} >>= 1)",
            f"  if ({index} + {step} <= {node.high} && {start} <= {key.text}) {index} += {step};",
        ]
        self.terms[node] = _Expression(index, 16)

    def add(self, node: Node) -> None:
        if node in self.searches:
            self.loop(node, self.searches[node])
            return
        if node.op is Op.CONSTANT and not node.name:
            self.terms[node] = _Expression(str(node.low), 16)
            return
        terms = [self.terms[arg] for arg in node.args]
        bits = max([working_bits(node.low, node.high), *(term.bits for term in terms)])
        text, bits = self.expression(node, terms, bits)
        if node in self.names or self.net.uses[node] > 1 or len(text) > 60:
            self.define(node, text, bits)
        else:
            self.terms[node] = _Expression(f"({text})", bits)

    def expression(self, node: Node, terms: list[_Expression], bits: int) -> tuple[str, int]:
        """The node's value, computed in `bits` bits unless it needs more, and the bits it was computed in."""
        if node.op is Op.CONSTANT:
            return str(node.low), 0
        if node in self.arrays:
            return f"{self.arrays[node]}[{terms[0].text}]", 0
        if node.op is Op.TABLE:
            return self.read(node, terms[0].text), 0
        if node.op is Op.SLICE:
            return _slice(node, terms[0], bits)
        if node.op in (Op.SELECT, Op.ADD_IF):
            first = terms[1] if terms[2].bits >= bits else terms[1].at_least(bits)
            return self.choice(node, terms[0].text, first.text, terms[2].text), bits
        if node.op is Op.CONCATENATE:
            bits = max(bits, working_bits(node.args[0].low << node.size, node.args[0].high << node.size))
            return f"{terms[0].at_least(bits).text} * {1 << node.size} + {terms[1].text}", bits
        a = terms[0].text if terms[-1].bits >= bits else terms[0].at_least(bits).text
        if node.op is Op.SHIFT:
            # Shifting a negative value left is undefined; compilers turn the product into the same shift.
            return f"{a} * {1 << node.amount}" if node.amount > 0 else f"{a} >> {min(-node.amount, bits - 1)}", bits
        if node.op is Op.NOT:
            return f"~{a}", bits
        return f"{a} {({Op.LESS: '<', Op.EQUAL: '=='} | INFIX)[node.op]} {terms[1].text}", bits

    def choice(self, node: Node, condition: str, a: str, b: str) -> str:
        """Masks, where a compiler might make a branch that the data cannot predict."""
        test, first, second = node.args
        if node.op is Op.ADD_IF:
            return f"{a} + ({b} & -{condition})"
        if first.op is Op.NOT and first.args[0] is second:
            return f"{b} ^ -{condition}"
        if second.op is Op.NOT and second.args[0] is first:
            return f"{a} ^ ({condition} - 1)"
        if test.op is Op.LESS and self.net.uses[test] == 1:
            return f"{condition} ? {a} : {b}"
        return f"PICK({condition}, {a}, {b})"


def _slice(node: Node, a: _Expression, bits: int) -> tuple[str, int]:
    mask, half = (1 << min(node.size, 63)) - 1, 1 << (min(node.size, 63) - 1)
    bits = max(bits, working_bits(0, mask))
    text = a.at_least(bits).text
    text = f"({text} >> {min(node.amount, bits - 1)})" if node.amount else text
    return f"(({text} & {mask:#x}) ^ {half:#x}) - {half}" if node.signed else f"{text} & {mask:#x}", bits
