"""Tables that share an address, as one Verilog look-up."""

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np

from knotsmith.circuit.graph import Node
from knotsmith.core.arrays import Ints
from knotsmith.emit.netlist import indented, spans, words_of

# Simulators try a case's labels one by one, so a longer table becomes cases within a case.
_MAX_CASE_BITS = 10
_PAGE_BITS = 6


def literal(value: int, width: int) -> str:
    if width == 1:
        return f"1'b{value & 1}"
    return f"{width}'d{value}" if value >= 0 else f"-{width}'sd{-value}"


def lookup(name: str, address: str, tables: Sequence[Node], wires: Sequence[str], *, flat: bool) -> Iterator[str]:
    """Lines that drive `wires`, which are already declared. `flat` keeps one case, which block RAM needs.

    It is a function, since ASIC synthesis ignores the `initial` that would fill an array.
    """
    rows = np.stack([words_of(table) for table in tables], axis=1)
    bits, width = tables[0].args[0].width, sum(table.width for table in tables)

    def assigned(row: Ints) -> str:
        return f"{name} = {joined([literal(int(word), table.width) for word, table in zip(row, tables, strict=True)])};"

    def case(rows: Ints, size: int) -> Iterator[str]:
        """For the words that the low `size` bits of the address tell apart."""
        low = 0 if flat or bits <= _MAX_CASE_BITS else (size - 1) // _PAGE_BITS * _PAGE_BITS
        pages = rows.reshape(-1, 1 << low, len(tables))
        yield "case (entry)" if size - low == bits else f"case (entry[{size - 1}:{low}])"
        for span in spans(pages.reshape(len(pages), -1)):
            page = pages[span.start]
            *before, last = textwrap.wrap(", ".join(literal(entry, size - low) for entry in span), 80)
            first, *rest = [assigned(page[0])] if (page == page[0]).all() else case(page, low)
            yield from indented([*before, f"{last}: {first}", *rest])
        yield "endcase"

    yield f"function [{width - 1}:0] {name}(input [{bits - 1}:0] entry);"
    yield from (*indented(case(rows, bits)), "endfunction", f"assign {joined(wires)} = {name}({address});")


def lut_function(name: str, size: int) -> list[str]:
    """Lines that declare a function for any look-up table of `size` inputs."""
    head = f"function {name}(input [{(1 << size) - 1}:0] truth, input [{size - 1}:0] entry);"
    return [
        f"// One look-up table of the FPGA, with {size} input{'s' * (size > 1)}.",
        head,
        f"  {name} = truth[entry];",
        "endfunction",
    ]


def joined(parts: Sequence[str]) -> str:
    return parts[0] if len(parts) == 1 else f"{{{', '.join(parts)}}}"
