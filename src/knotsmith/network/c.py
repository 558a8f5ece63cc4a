"""A network as integer C: one loop over constant tables, with no heap."""

from collections.abc import Sequence

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.core.comments import comment
from knotsmith.emit.c import c_array, c_function, c_unit, code_type, interface, storage_type, working_bits
from knotsmith.emit.templates import render
from knotsmith.network.c_tables import Kind, Tables, column_bytes, tables_of
from knotsmith.network.integer import IntegerNetwork


def c_files(
    network: IntegerNetwork, name: str, header: Sequence[str], input_names: Sequence[str], output_names: Sequence[str]
) -> dict[str, str]:
    """NAME.c and NAME.h. The helpers that use floating point are inline, so only their callers pay for them."""
    tables, ports = tables_of(network), _ports(network)
    wide = "int_fast16_t" if tables.magnitude < 1 << 15 else f"int{working_bits(0, tables.magnitude)}_t"
    varying = {key: column for key, column in tables.columns.items() if column_bytes(column)}

    def entry(key: str, index: str) -> str:
        """An expression for one entry of a column."""
        column = tables.columns[key]
        if key not in varying:
            return str(column[0] if len(column) else 0)
        return f"READ({storage_type(int(column.min()), int(column.max()))}, {name}_{key}[{index}])"

    constants = []
    for key, column in varying.items():
        first, *rest = c_array(f"{name}_{key}", column)
        constants += [first.replace(" = {", " IN_FLASH = {"), *rest]
    fields = interface(ports, name) | {
        "constants": "\n".join([*constants, *_curves(tables, name, wide)]),
        "tables": tables,
        "entry": entry,
        "uses": {key for key, column in tables.columns.items() if column.any()},
        "kinds": [kind.name for kind in sorted(tables.kinds)],
        "Kind": Kind,
        "wide": wide,
        "stored": storage_type(*tables.stored),
        "has_long_entries": any(column_bytes(column) > 4 * len(column) for column in varying.values()),
        "x_comments": [comment("//", f"x[{index}]: {text}") for index, text in enumerate(input_names)],
        "y_comments": [comment("//", f"y[{index}]: {text}") for index, text in enumerate(output_names)],
    }
    code, helpers = (render(template, fields, "knotsmith.network").rstrip() for template in ("network.c", "network.h"))
    return c_unit(ports, name, header, code, helpers)


def _ports(network: IntegerNetwork) -> Circuit:
    """A circuit with the network's ports and nothing between them, since the C has no use for adder trees."""
    ins, outs = network.input_formats, network.output_formats
    return Circuit(tuple(map(graph.port, ins)), tuple(map(graph.port, outs)), ins, outs)


def _curves(tables: Tables, name: str, wide: str) -> list[str]:
    """An array of functions, since a switch would call the compiler's own library on a Cortex-M0."""
    lines = []
    for index, unit in enumerate(tables.curves):
        curve, code = f"{name}_curve{index}", code_type(unit.input_formats)
        lines += c_function(unit, f"{curve}_core")
        lines.append(f"static {wide} {curve}({wide} z) {{ return ({wide}){curve}_core(({code})z); }}")
    if lines:
        lines.append(f"typedef {wide} (*{name}_curve)({wide});")
        lines.append(f"static const {name}_curve {name}_curves[] IN_FLASH = {{")
        lines += [*(f"  {name}_curve{index}," for index in range(len(tables.curves))), "};"]
    return lines
