"""The ports that a design is given, declared once for Python and for the command."""

from dataclasses import dataclass, fields
from typing import Any

from knotsmith.core.errors import InputError, require_choice, require_integer

INTERFACES = ("plain", "axis")
MAX_LANES = 1024


@dataclass(frozen=True, kw_only=True)
class PortOptions:
    interface: str = "plain"
    """plain (x and y), or axis (AXI4-Stream: valid, ready and last)."""
    lanes: int = 1
    """How many inputs enter side by side at each clock."""
    serial: bool = False
    """With axis: a bank steps through its channels by itself, and a network takes its inputs one at a time."""

    def __post_init__(self) -> None:
        require_choice("interface", self.interface, INTERFACES)
        object.__setattr__(self, "lanes", require_integer("lanes", self.lanes, 1, MAX_LANES))
        object.__setattr__(self, "serial", bool(self.serial))
        if self.serial and self.interface != "axis":
            raise InputError("serial needs a stream, whose last signal marks where to start. Add --interface axis.")

    @property
    def ports(self) -> "PortOptions":
        """These options alone, from a subclass that holds others too."""
        return PortOptions(**{field.name: getattr(self, field.name) for field in fields(PortOptions)})

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults, as a command repeats them."""
        return {f.name: getattr(self, f.name) for f in fields(PortOptions) if getattr(self, f.name) != f.default}

    def require_series(self, values: int) -> None:
        """Refuse `serial` where there is nothing to step through. `values` counts curves, inputs or outputs."""
        if self.serial and values < 2:
            raise InputError("serial steps through a bank's curves or a network's inputs, and there is one. Drop it.")


PLAIN_PORTS = PortOptions()
