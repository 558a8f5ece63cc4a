"""What users choose when they compile a network."""

from dataclasses import dataclass
from numbers import Real

from knotsmith.compiler.cost import DEVICES
from knotsmith.core.clock import checked_clock, checked_stages
from knotsmith.core.devices import require_device
from knotsmith.core.errors import InputError, require_integer
from knotsmith.core.names import check_name
from knotsmith.core.ports import PortOptions

MIN_BITS, MAX_BITS = 2, 16


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(PortOptions):
    """See `compile_network`."""

    bits: int | None = None
    max_loss: float | None = None
    argmax: bool = False
    device: str | None = None  # by default the one that a network was trained for, or else lut4
    clock: float | None = None
    stages: int | None = None
    name: str = "network"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.name)
        if self.device is not None:
            require_device(self.device, DEVICES)
        object.__setattr__(self, "clock", checked_clock(self.clock, self.device))
        object.__setattr__(self, "stages", checked_stages(self.stages, self.clock))
        if self.bits is not None:
            object.__setattr__(self, "bits", require_integer("bits", self.bits, MIN_BITS, MAX_BITS))
        if self.max_loss is not None and not (isinstance(self.max_loss, Real) and 0 <= float(self.max_loss) < 1):
            raise InputError(
                f"max_loss={self.max_loss!r} is not allowed. Give a share from 0 to under 1, such as 0.02 for 2%."
            )

    @property
    def chosen_device(self) -> str:
        return self.device or "lut4"


DEFAULT_OPTIONS = NetworkOptions()
