"""Tables that are kept in memories. Each is a module of its own, so that an ASIC can put a macro in its place."""

from collections import defaultdict
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node, Op
from knotsmith.core.names import Namer
from knotsmith.emit.templates import render


class MemoryBlock(NamedTuple):
    name: str  # of its module, and of the .hex file that fills it
    table: Node
    output: Node  # the register that alone reads the table, and so moves inside the block; or else the table

    @property
    def depth(self) -> int:
        return self.table.args[0].high + 1

    @property
    def is_registered(self) -> bool:
        return self.output is not self.table

    @property
    def is_writable(self) -> bool:
        return self.table.memory == "ram"

    @property
    def controls(self) -> list[str]:
        """Its ports beside `address` and `data`. Each connects to the circuit's port of the same name."""
        writes = ["write_enable", "write_address", "write_data"] * self.is_writable
        return ["clk"] * (self.is_registered or self.is_writable) + ["en"] * self.is_registered + writes

    def source(self, language: str, *, black_box: bool = False) -> str:
        sizes = {"address_bits": self.table.args[0].width, "bits": self.table.width}
        return render(f"memory.{language}", {"block": self, "black_box": black_box, **sizes})


def memory_blocks(circuit: Circuit, design: str) -> list[MemoryBlock]:
    """`design` starts each one's name."""
    readers = defaultdict(list)
    for node in circuit.nodes:
        for arg in node.args:
            if arg.memory:
                readers[arg].append(node)
    blocks, fresh = [], Namer("core")
    for table in (node for node in circuit.nodes if node.memory):
        is_registered = [reader.op for reader in readers[table]] == [Op.REGISTER] and table not in circuit.outputs
        name = f"{design}_{fresh(table.name or 'memory')}"
        blocks.append(MemoryBlock(name, table, readers[table][0] if is_registered else table))
    return blocks
