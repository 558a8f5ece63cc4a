"""What a user may choose about training, checked once, and the defaults that follow from the data's size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, NamedTuple

from knotsmith.area.options import AreaOptions
from knotsmith.core.errors import InputError, require_choice, require_integer

BASES = ("hermite", "catmull-rom", "bspline", "linear")
STANDARD = ("tanh", "relu", "gelu", "silu", "sigmoid")
STUDIED = ("tanh", "relu", "catmull-rom", "hermite", "bspline")
MAX_PARAMETERS = 20_000_000
# What is tried side by side. The weight decay is the second figure over the number of training rows, since the fewer
# the rows, the more a model needs holding back.
_CANDIDATES = (
    (0.01, 30),  # a low learning rate, and a light decay
    (0.03, 30),  # a high rate, and a light decay
    (0.03, 100),  # a medium decay
    (0.03, 300),  # a strong decay
)


class Rates(NamedTuple):
    learning_rate: float
    weight_decay: float


@dataclass(frozen=True)
class Settings:
    """`None` leaves a value to the size of the data, or to the validation rows."""

    hidden: Sequence[int] = (32,)
    activation: str = "hermite"
    init: str = "gelu"
    knots: int = 21
    domain: tuple[float, float] = (-4.0, 4.0)
    steps: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    knot_rate: float = 0.1
    smoothing: float = 2.0
    weight_decay: float | None = None
    early_stopping: bool = True
    validation_fraction: float = 0.15

    def __post_init__(self) -> None:
        hidden = [self.hidden] if isinstance(self.hidden, Integral) else self.hidden
        if not hasattr(hidden, "__len__") or not 1 <= len(hidden) <= 16:
            raise InputError(f"hidden={self.hidden!r} is not allowed. Give 1 to 16 layer widths, as in (32, 16).")
        object.__setattr__(self, "hidden", tuple(require_integer("hidden", width, 1, 4096) for width in hidden))
        require_choice("activation", self.activation, BASES + STANDARD)
        if not isinstance(self.init, str):
            raise InputError(f"init={self.init!r} is not allowed. Give a function's name or a formula, as in 'tanh'.")
        if not hasattr(self.domain, "__len__") or len(self.domain) != 2:
            raise InputError(f"domain={self.domain!r} is not allowed. Give two numbers, low then high, as in (-4, 4).")
        object.__setattr__(self, "domain", tuple(require_between("domain", end, -1e6, 1e6) for end in self.domain))
        object.__setattr__(self, "knots", require_integer("knots", self.knots, 2, 257))
        for name, high in (("steps", 10**8), ("batch_size", 2**16)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, require_integer(name, getattr(self, name), 1, high))
        limits = {"learning_rate": (1e-7, 1), "weight_decay": (0, 1), "knot_rate": (0, 100), "smoothing": (0, 1000)}
        for name, ends in (limits | {"validation_fraction": (0.001, 0.9)}).items():
            is_left_open = getattr(self, name) is None and getattr(Settings, name) is None
            if not is_left_open:
                object.__setattr__(self, name, require_between(name, getattr(self, name), *ends))

    @property
    def is_spline(self) -> bool:
        return self.activation in BASES

    def candidates(self, rows: int) -> list[Rates]:
        """What is tried side by side on this many training rows; the validation rows pick one."""
        # Adam moves every weight by about the rate, so a wider layer's output moves further, and needs a lower one.
        gentler = min(math.sqrt(32 / max(self.hidden)), 1)
        candidates = (
            Rates(
                self.learning_rate or float(f"{rate * gentler:.2g}"),
                float(f"{min(decay / rows, 1):.2g}") if self.weight_decay is None else self.weight_decay,
            )
            for rate, decay in _CANDIDATES
        )
        return list(dict.fromkeys(candidates))

    def plan(self, rows: int) -> tuple[int, int]:
        """The number of steps and the batch size for this many training rows."""
        batch_size = min(self.batch_size or (128 if rows < 50_000 else 512), rows)
        fifty_passes = 1000 * math.ceil(50 * rows / batch_size / 1000)  # rounded up to whole thousands
        return self.steps or min(max(fifty_passes, 3000), 20_000), batch_size

    def count_parameters(self, inputs: int, outputs: int) -> int:
        widths = [inputs, *self.hidden, outputs]
        weights = sum((before + 1) * after for before, after in pairwise(widths))
        return weights + self.is_spline * self.knots * sum(self.hidden)


def choose_training(
    descent: Mapping[str, Any],
    activation: str | None,
    areas: Sequence[int],
    device: str,
    effort: float,
    teacher: object,
) -> Settings | AreaOptions:
    """The settings of a float network or, given `areas`, of circuits. An option of the other kind is refused."""
    settings = Settings(**descent, activation=Settings.activation if areas or activation is None else activation)
    if not areas:
        given = {
            "device": device != AreaOptions.device,
            "effort": effort != AreaOptions.effort,
            "teacher": teacher is not True,
        }
        if misplaced := [name for name, is_given in given.items() if is_given]:
            raise InputError(f"{misplaced[0]} applies to training for area. Give an area too, or leave it out.")
        return settings
    if changed := [name for name in descent if getattr(settings, name) != getattr(Settings, name)]:
        raise InputError(
            f"{changed[0]} applies to a float network, and training for area chooses its own shape. Leave it out."
        )
    return AreaOptions(areas=areas, device=device, effort=effort, activation=activation or AreaOptions.activation)


def require_between(what: str, value: object, low: float, high: float) -> float:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"{what}={value!r} is not allowed. Give a number from {low:g} to {high:g}.")
    return float(value)
