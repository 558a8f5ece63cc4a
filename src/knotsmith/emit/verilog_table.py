"""Tables that share an address, as one Verilog look-up."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from knotsmith.circuit.graph import Node
from knotsmith.emit.netlist import spans, words_of

# Simulators try a case's labels one by one, so a longer table becomes an array.
_MAX_CASE_WORDS = 1024


def literal(value: int, width: int) -> str:
    if width == 1:
        return f"1'b{value & 1}"
    return f"{width}'d{value}" if value >= 0 else f"-{width}'sd{-value}"


def lookup(name: str, address: str, tables: Sequence[Node], wires: Sequence[str]) -> Iterator[str]:
    """Lines that drive `wires`, which are already declared. Both forms are ones that synthesis reads as a ROM."""
    rows = np.stack([words_of(table) for table in tables], axis=1)
    bits, width = tables[0].args[0].width, sum(table.width for table in tables)
    words = {
        span: _joined([literal(int(word), table.width) for word, table in zip(rows[span.start], tables, strict=True)])
        for span in spans(rows)
    }
    if len(rows) > _MAX_CASE_WORDS:
        yield f"reg [{width - 1}:0] {name} [0:{len(rows) - 1}];"
        yield from (f"initial {name}[{entry}] = {word};" for span, word in words.items() for entry in span)
        yield f"assign {_joined(wires)} = {name}[{address}];"
        return
    yield from (f"function [{width - 1}:0] {name}(input [{bits - 1}:0] entry);", "  case (entry)")
    for span, word in words.items():
        *before, last = textwrap.wrap(", ".join(literal(entry, bits) for entry in span), 80)
        yield from (f"    {labels}" for labels in before)
        yield f"    {last}: {name} = {word};"
    yield from ("  endcase", "endfunction", f"assign {_joined(wires)} = {name}({address});")


def _joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"
