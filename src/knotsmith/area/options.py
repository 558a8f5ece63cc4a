"""What a user may choose about training for area, checked once."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

from knotsmith.core.devices import require_device
from knotsmith.core.errors import InputError, require_choice, require_integer

DEVICES = ("lut4", "lut6", "asic", "cpu")
ACTIVATIONS = ("table", "relu", "catmull-rom", "hermite", "bspline", "linear")
MAX_CELLS = 20_000
MAX_BUDGETS = 16
MAX_INPUTS = 5000
MAX_CLASSES = 100


@dataclass(frozen=True, kw_only=True)
class AreaOptions:
    areas: Sequence[int]  # in ascending order, once checked
    device: str = "lut4"
    activation: str = "table"
    effort: float = 1.0  # a multiple of the usual number of moves

    def __post_init__(self) -> None:
        require_device(self.device, DEVICES)
        require_choice("activation", self.activation, ACTIVATIONS)
        areas = sorted({require_integer("area", area, 1, 10**6) for area in self.areas})
        if not 1 <= len(areas) <= MAX_BUDGETS:
            raise InputError(f"{len(areas)} areas are not allowed. Give 1 to {MAX_BUDGETS}, as in --area 100 200 400.")
        object.__setattr__(self, "areas", tuple(areas))
        if not isinstance(self.effort, Real) or not 0.001 <= self.effort <= 100:
            raise InputError(f"effort={self.effort!r} is not allowed. Give a number from 0.001 to 100; 1 is usual.")
