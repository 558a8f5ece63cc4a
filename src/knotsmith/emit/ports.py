"""A module's ports, and their declaration in Verilog and VHDL."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.core.format import Format


class Port(NamedTuple):
    name: str
    is_input: bool
    note: str
    width: int = 0  # 0 for a control line
    signed: bool = False


def vhdl_name(port: str) -> str:
    return "sel" if port == "select" else port  # a keyword there


def offsets(formats: Sequence[Format]) -> list[int]:
    """Where each element starts in a packed port, then the port's width."""
    return [0, *accumulate(form.bits for form in formats)]


def describe(formats: Sequence[Format]) -> str:
    if len(formats) == 1:
        return str(formats[0])
    kinds = {f"{'signed' if form.signed else 'unsigned'} {form.bits}-bit " for form in formats}
    return f"{len(formats)} {kinds.pop() if len(kinds) == 1 else ''}codes"


def ports_of(circuit: Circuit, lanes: int = 1) -> list[Port]:
    """The plain interface. With lanes, each bus holds that many copies."""
    each = f" in each of {lanes} lanes, lane 0 in the low bits" * (lanes > 1)

    def bus(name: str, formats: Sequence[Format]) -> Port:
        note = describe(formats) + (each or ", element 0 in the low bits" * (len(formats) > 1))
        signed = lanes == len(formats) == 1 and formats[0].signed and formats[0].bits > 1
        return Port(name, name == "x", note, lanes * offsets(formats)[-1], signed)

    inputs, y = [bus("x", circuit.data_formats)], bus("y", circuit.output_formats)
    if circuit.channels:
        inputs.append(
            Port("select", True, f"the curve, 0 to {circuit.channels - 1}{each}", lanes * circuit.select_bits)
        )
    if not circuit.stages:
        return [*inputs, y]
    return [
        Port("clk", True, "rising edge"),
        Port("rst", True, "synchronous; clears only the valid bits"),
        Port("en", True, "while low, every stage holds"),
        Port("x_valid", True, "x holds an input"),
        *inputs,
        Port("y_valid", False, f"x_valid, delayed by {circuit.stages} of the clocks with en high"),
        y,
        *write_ports(circuit),
    ]


def write_ports(circuit: Circuit) -> list[Port]:
    """Every lane takes the same writes."""
    if not (ram := next((node for node in circuit.nodes if node.memory == "ram"), None)):
        return []
    return [
        Port("write_enable", True, "a word is written at this edge, even in a stall or a reset"),
        Port("write_address", True, f"which word, 0 to {ram.args[0].high}", ram.args[0].width),
        Port("write_data", True, "its new value", ram.width),
    ]


def module_head(name: str, ports: Sequence[Port]) -> list[str]:
    texts = [
        f"{'input ' if port.is_input else 'output'} wire {'signed ' * port.signed}"
        + f"[{port.width - 1}:0] " * bool(port.width)
        + port.name
        + "," * (port is not ports[-1])
        for port in ports
    ]
    column = max(map(len, texts))
    lines = (f"  {text:{column}}  // {port.note}" for text, port in zip(texts, ports, strict=True))
    return [f"module {name} (", *lines, ");"]


def entity(name: str, ports: Sequence[Port]) -> list[str]:
    """With the libraries that it and its architecture use."""
    longest = max(len(vhdl_name(port.name)) for port in ports)
    texts = [
        f"{vhdl_name(port.name):{longest}} : {'in ' if port.is_input else 'out'} "
        + (f"std_logic_vector({port.width - 1} downto 0)" if port.width else "std_logic")
        + ";" * (port is not ports[-1])
        for port in ports
    ]
    column = max(map(len, texts))
    return [
        *("library ieee;", "use ieee.std_logic_1164.all;", "use ieee.numeric_std.all;", ""),
        *(f"entity {name} is", "  port ("),
        *(f"    {text:{column}}  -- {port.note}" for text, port in zip(texts, ports, strict=True)),
        *("  );", "end entity;"),
    ]
