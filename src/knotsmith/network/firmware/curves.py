"""A neuron's curve as a C function: its size, and a circuit that keeps that small."""

from contextlib import suppress

from knotsmith import compiler
from knotsmith.circuit.circuit import Circuit
from knotsmith.compiler.cost import operations
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.format import Format
from knotsmith.emit.c import table_bytes
from knotsmith.network.floating import Activation

_FUNCTION_BYTES, _OPERATION_BYTES = 40, 3
# The `cpu` device's goal of speed is for one fast function, and spends up to 2 KB on tables. A network has one for each
# neuron, so it also tries the prices of `blocks`, where a multiplier is cheap and a table is not.
_RECIPES = (("blocks", "linear"), ("blocks", "quadratic"), ("cpu", "quadratic"))
_PLAIN_TABLE_BITS = 6  # no function is smaller than a table this small


def curve_bytes(unit: Circuit) -> int:
    """On a Cortex-M0."""
    count = sum(operations(node.op, node.width) for node in unit.nodes)
    return round(_FUNCTION_BYTES + _OPERATION_BYTES * count) + table_bytes(unit)


def compact_curve(curve: Activation, source: Format, result: Format) -> Circuit:
    def compiled(device: str, architecture: str) -> Circuit:
        goal = "speed" if device == "cpu" else "area"
        design = compiler.compile(
            curve, source, result, device=device, goal=goal, architecture=architecture, effort="quick", name="curve"
        )
        return design.circuit

    found = []
    for recipe in _RECIPES if source.bits > _PLAIN_TABLE_BITS else ():
        with suppress(InfeasibleError):
            found.append(compiled(*recipe))
    return min(found, key=curve_bytes) if found else compiled("cpu", "auto")
