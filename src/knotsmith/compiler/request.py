"""What the user asked for, checked once and in one place."""

import math
import shlex
from dataclasses import dataclass, fields, replace
from typing import Any

from knotsmith.circuit.pipeline import MAX_STAGES
from knotsmith.compiler.cost import DEVICES, Device
from knotsmith.compiler.reference import FAITHFUL, NEAREST, Slack
from knotsmith.compiler.search import ARCHITECTURES, EFFORTS, PLAIN
from knotsmith.core.bound import ErrorBound
from knotsmith.core.errors import InputError, require_choice, require_integer
from knotsmith.core.format import Format
from knotsmith.emit import check_name

MIN_INPUT_BITS, MAX_INPUT_BITS = 2, 24
MAX_OUTPUT_BITS = 32
MAX_WORDS = 1 << 16
ROUNDINGS = {"faithful": FAITHFUL, "correct": NEAREST}


@dataclass(frozen=True)
class Request:
    """The arguments of `compile`, which describes them."""

    input: Format
    output: Format
    name: str
    domain: tuple[float, float] | None = None
    rounding: str = "faithful"
    atol: float | None = None
    rtol: float | None = None
    monotone: bool = False
    architecture: str = "auto"
    reductions: bool = True
    words: int | None = None
    device: str = "lut4"
    goal: str = "area"
    effort: str = "normal"
    stages: int = 0

    def __post_init__(self) -> None:
        if not MIN_INPUT_BITS <= self.input.bits <= MAX_INPUT_BITS:
            raise InputError(
                f"The input {self.input} has {self.input.bits} bits. Every code is checked, so an input has "
                f"{MIN_INPUT_BITS} to {MAX_INPUT_BITS}: drop low bits, or narrow the range."
            )
        if self.output.bits > MAX_OUTPUT_BITS:
            raise InputError(f"The output {self.output} has {self.output.bits} bits. Use at most {MAX_OUTPUT_BITS}.")
        check_name(self.name)
        require_choice("rounding", self.rounding, ROUNDINGS)
        require_choice("architecture", self.architecture, ["auto", *ARCHITECTURES, *PLAIN])
        require_choice("device", self.device, DEVICES)
        require_choice("goal", self.goal, ("area", "speed"))
        require_choice("effort", self.effort, EFFORTS)
        object.__setattr__(self, "stages", require_integer("stages", self.stages, 0, MAX_STAGES))
        if bound := self.bound:
            if self.rounding != "faithful":
                raise InputError(f"rounding={self.rounding!r} and {bound} both set the accuracy. Give only one.")
            object.__setattr__(self, "atol", bound.atol or None)
            object.__setattr__(self, "rtol", bound.rtol or None)
        if self.words and (bound or self.rounding != "faithful" or self.architecture not in ("auto", "rom")):
            raise InputError(
                f"words={self.words} fixes the table, and with it the error. Leave out the accuracy and the architecture."
            )

    @property
    def bound(self) -> ErrorBound | None:
        return None if self.atol is self.rtol is None else ErrorBound(self.atol or 0, self.rtol or 0)

    @property
    def slack(self) -> Slack:
        return Slack.of(self.bound, self.output) if self.bound else ROUNDINGS[self.rounding]

    @property
    def accuracy(self) -> str:
        if self.words:
            return "nearest the middle of each cell's values"
        return (
            f"within {self.bound}"
            if self.bound
            else {"faithful": "faithful", "correct": "correctly rounded"}[self.rounding]
        )

    @property
    def priced(self) -> Device:
        """The device's prices, for this goal and these stages."""
        device = DEVICES[self.device]
        if self.device == "cpu" and self.goal == "speed":
            return replace(device, prices={"operation": 1, "byte": 1 / 16384})
        # A block RAM's output is a register.
        return replace(device, has_block_ram=device.has_block_ram and self.stages > 0, wants_speed=self.goal == "speed")

    def command(self, source: list[str]) -> str:
        """The command that repeats this request; `source` is the words that name the target."""
        formats = [self.output] if self.words else [self.input, self.output]
        if not source or any(form.fraction_bits is None for form in formats):
            return ""
        words = ["knotsmith", "compile", *source]
        for field in fields(self):
            value, option = getattr(self, field.name), f"--{field.name}"
            if value != field.default and not (self.words and field.name == "input"):
                if isinstance(value, bool):
                    words += [option if value else f"--no-{field.name}"]
                else:
                    words += [option, *map(str, value if isinstance(value, tuple) else [value])]
        return shlex.join(words)


def read_domain(domain: Any) -> tuple[float, float] | None:
    if domain is None:
        return None
    try:
        low, high = map(float, domain)
    except (TypeError, ValueError):
        low = high = math.nan
    if not low < high:
        raise InputError(f"domain={domain!r} is not a range. Give its two ends in ascending order, such as (-5, 5).")
    return low, high
