"""Each table as the memory files that simulators and FPGA vendors' tools load."""

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.emit.memory_blocks import memory_blocks
from knotsmith.emit.netlist import Netlist, words_of


def memories(circuit: Circuit, name: str) -> dict[str, str]:
    """`.hex` for `$readmemh`, `.memb` for `$readmemb`, `.coe` and `.mif`, in two's complement at full width."""
    # A table that is the output has words as wide as the port.
    widths = {}
    for node, form in zip(circuit.outputs, circuit.output_formats, strict=True):
        while node.op is Op.REGISTER:
            node = node.args[0]
        widths[node] = form.bits
    tables = {node: text for node, text in Netlist(circuit, name).names.items() if node.op is Op.TABLE}
    blocks = {block.table: block.name for block in memory_blocks(circuit, name)}
    files = {}
    for node, text in tables.items():
        # Only a table that is the whole function takes the bare name.
        whole = node in widths and len(tables) == 1 and node.args[0].width == circuit.input_formats[0].bits
        stem, width = name if whole else f"{name}_{text}", widths.get(node, node.width)
        if node in blocks:
            stem, width = blocks[node], node.width
        files[f"{stem}.hex"] = hex_file(node, width)
        words, digits = _words(node, width), files[f"{stem}.hex"].split()
        files[f"{stem}.memb"] = "".join(f"{word:0{width}b}\n" for word in words)
        files[f"{stem}.coe"] = "memory_initialization_radix=16;\nmemory_initialization_vector=\n{};\n".format(
            ",\n".join(digits)
        )
        rows = "".join(f"{address} : {word.upper()};\n" for address, word in enumerate(digits))
        files[f"{stem}.mif"] = (
            f"DEPTH = {len(words)};\nWIDTH = {width};\nADDRESS_RADIX = UNS;\nDATA_RADIX = HEX;\n"
            f"CONTENT\nBEGIN\n{rows}END;\n"
        )
    return files


def hex_file(table: Node, width: int) -> str:
    return "".join(f"{word:0{-(-width // 4)}x}\n" for word in _words(table, width))


def _words(table: Node, width: int) -> list[int]:
    """A memory has only the words that can be read."""
    words = words_of(table)[: table.args[0].high + 1] if table.memory else words_of(table)
    return (words & ((1 << width) - 1)).tolist()
