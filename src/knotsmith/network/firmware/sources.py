"""NAME.c and NAME.h: one loop over constant tables, with no floating point and no heap."""

from collections.abc import Sequence

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.core.comments import comment
from knotsmith.emit.c import (
    c_array,
    c_function,
    c_unit,
    code_type,
    flash_entry,
    interface,
    nearest_code,
    storage_type,
    working_bits,
)
from knotsmith.emit.templates import render
from knotsmith.network.compiled import CompiledNetwork
from knotsmith.network.firmware.tables import Kind, Tables, column_bytes, tables_of
from knotsmith.network.integer import IntegerNetwork

_AVR_HEADER = "#ifdef __AVR__\n#include <avr/pgmspace.h>\n#endif\n"


def c_files(design: CompiledNetwork, header: Sequence[str]) -> dict[str, str]:
    """The helpers that use floating point are inline, so only their callers pay for them."""
    name, network, classifier = design.name, design.network, design.classifier
    tables, ports = tables_of(network), _ports(network)
    wide = "int_fast16_t" if tables.magnitude < 1 << 15 else f"int{working_bits(0, tables.magnitude)}_t"
    varying = {key: column for key, column in tables.columns.items() if column_bytes(column)}

    def entry(key: str, index: str) -> str:
        """An expression for one entry of a column."""
        column = tables.columns[key]
        return flash_entry(f"{name}_{key}", column, index) if key in varying else str(column[0] if len(column) else 0)

    constants = [line for key, column in varying.items() for line in c_array(f"{name}_{key}", column, in_flash=True)]
    constants += _curves(tables, name, wide)
    fields = interface(ports, name) | {
        "constants": "\n".join(constants),
        "tables": tables,
        "entry": entry,
        "uses": {key for key, column in tables.columns.items() if column.any()},
        "kinds": [kind.name for kind in sorted(tables.kinds)],
        "Kind": Kind,
        "wide": wide,
        "stored": storage_type(*tables.stored),
        "nearest": nearest_code(ports, "own.scale", "own.zero_point", "own.least", "own.most"),
        "x_comments": [comment("//", f"x[{index}]: {text}") for index, text in enumerate(design.input_names)],
        "y_comments": [comment("//", f"y[{index}]: {text}") for index, text in enumerate(design.output_names)],
        "shares_format": len({(form.scale, form.zero_point) for form in network.output_formats}) == 1,
        "is_trained_to_saturate": design.is_trained_to_saturate,
        "classifier": classifier,
        "labels": [_literal(label) for label in (classifier.labels if classifier else ())],
    }
    code, helpers = (render(template, fields, __package__).rstrip() for template in ("network.c", "network.h"))
    return c_unit(ports, name, header, code, helpers, includes=_AVR_HEADER)


def _ports(network: IntegerNetwork) -> Circuit:
    """A circuit with the network's ports and nothing between them, since the C has no use for adder trees."""
    ins, outs = network.input_formats, network.output_formats
    return Circuit(tuple(map(graph.port, ins)), tuple(map(graph.port, outs)), ins, outs)


def _curves(tables: Tables, name: str, wide: str) -> list[str]:
    """An array of functions, since a switch would call the compiler's own library on a Cortex-M0."""
    lines: list[str] = []
    for index, unit in enumerate(tables.curves):
        curve, code = f"{name}_curve{index}", code_type(unit.input_formats)
        lines += c_function(unit, f"{curve}_core")
        lines.append(f"static {wide} {curve}({wide} z) {{ return ({wide}){curve}_core(({code})z); }}")
    if lines:
        lines.append(f"typedef {wide} (*{name}_curve)({wide});")
        lines.append(f"static const {name}_curve {name}_curves[] IN_FLASH = {{")
        lines += [*(f"  {name}_curve{index}," for index in range(len(tables.curves))), "};"]
    return lines


def _literal(text: str) -> str:
    """A C string. Octal escapes take three digits at most, so the next character cannot join one."""
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in text.encode(errors="replace")) + '"'
