"""What the user asked for, checked once and in one place."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from knotsmith.accuracy.domain import Domain, finite
from knotsmith.accuracy.reference import FAITHFUL, NEAREST, Slack
from knotsmith.circuit.circuit import Circuit
from knotsmith.compiler.cost import DEVICES, FAST_CPU, LUT_SIZES, Device
from knotsmith.compiler.search import ARCHITECTURES, EFFORTS, PLAIN, SEARCHED, Job
from knotsmith.core.arrays import Ints
from knotsmith.core.bound import ErrorBound
from knotsmith.core.clock import checked_clock, checked_stages
from knotsmith.core.command import command_line
from knotsmith.core.devices import require_device
from knotsmith.core.errors import InputError, require_choice
from knotsmith.core.format import Format
from knotsmith.core.names import check_identifier
from knotsmith.core.options import CircuitOptions
from knotsmith.core.ports import PortOptions
from knotsmith.hardware import Hardware
from knotsmith.hardware.clocking import Clocking

MIN_INPUT_BITS, MAX_INPUT_BITS = 2, 32
MAX_LISTED_BITS = 24  # up to here every code is listed and checked; past it, `wide` finds a core of this size
MAX_OUTPUT_BITS = 32
MAX_BITS_INTO_FLOAT = 20
_POOLED_BITS = 10  # of input, up to which a second search takes little time
ROUNDINGS = {"faithful": FAITHFUL, "correct": NEAREST}


@dataclass(frozen=True, kw_only=True)
class Request(PortOptions, CircuitOptions):
    """The arguments of `compile`, which describes them."""

    input: Format
    output: Format
    name: str
    domain: Domain | None = None
    clock: float | None = None
    stages: int | None = None  # stays None only under a clock

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_formats()
        check_identifier(self.name)
        require_choice("rounding", self.rounding, ROUNDINGS)
        require_choice("architecture", self.architecture, ["auto", *ARCHITECTURES, *SEARCHED, *PLAIN])
        require_device(self.device, DEVICES)
        require_choice("goal", self.goal, ("area", "speed"))
        require_choice("effort", self.effort, EFFORTS)
        for flag in fields(self):
            if flag.type is bool:
                object.__setattr__(self, flag.name, bool(getattr(self, flag.name)))
        object.__setattr__(self, "clock", checked_clock(self.clock, self.device))
        object.__setattr__(self, "stages", checked_stages(self.stages, self.clock))
        object.__setattr__(self, "domain", self.domain and finite(self.domain, self.input))
        object.__setattr__(self, "words", self.words and int(self.words))
        self._check_accuracy()

    def _check_formats(self) -> None:
        if not MIN_INPUT_BITS <= self.input.bits <= MAX_INPUT_BITS:
            raise InputError(
                f"The input {self.input} has {self.input.bits} bits, and an input has {MIN_INPUT_BITS} to "
                f"{MAX_INPUT_BITS}: drop low bits, or narrow the range."
            )
        if self.output.bits > MAX_OUTPUT_BITS:
            raise InputError(f"The output {self.output} has {self.output.bits} bits. Use at most {MAX_OUTPUT_BITS}.")
        if self.words:
            self.output.require_fixed("A ROM of a given size")
        if self.output.floating and self.input.bits > MAX_BITS_INTO_FLOAT:
            raise InputError(
                f"The input {self.input} has {self.input.bits} bits, and a floating-point output takes up to "
                f"{MAX_BITS_INTO_FLOAT}. Drop low bits, or use a fixed-point output."
            )
        if self.flush_subnormals and not (self.input.floating or self.output.floating):
            raise InputError(f"{self.input} and {self.output} have no subnormals. Leave out flush_subnormals.")

    def _check_accuracy(self) -> None:
        if bound := self.bound:
            if self.rounding != "faithful":
                raise InputError(f"rounding={self.rounding!r} and {bound} both set the accuracy. Give only one.")
            object.__setattr__(self, "atol", bound.atol or None)
            object.__setattr__(self, "rtol", bound.rtol or None)
        if self.words and (bound or self.rounding != "faithful" or self.architecture not in ("auto", "rom")):
            raise InputError(
                f"words={self.words} fixes the table and its error. Leave out the accuracy and the architecture."
            )

    @property
    def bound(self) -> ErrorBound | None:
        return None if self.atol is None and self.rtol is None else ErrorBound(self.atol or 0, self.rtol or 0)

    @property
    def slack(self) -> Slack:
        return Slack.of(self.bound, self.output) if self.bound else ROUNDINGS[self.rounding]

    @property
    def accuracy(self) -> str:
        if self.words:
            return "nearest the middle of each cell's values"
        if self.bound:
            return f"within {self.bound}"
        return "correctly rounded" if self.rounding == "correct" else "faithful"

    @property
    def wants_soonest(self) -> bool:
        """Under a clock, speed means the fewest stages."""
        return self.goal == "speed" and self.stages is None

    @property
    def priced(self) -> Device:
        """The device's prices, for this goal and these stages."""
        device = DEVICES[self.device]
        if self.device == "cpu" and self.goal == "speed":
            return FAST_CPU
        has_block_ram = device.has_block_ram and self.stages != 0  # Its output is a register.
        # The search for speed finds the smallest candidates too, and a clock chooses among them all.
        wants_speed = self.goal == "speed" or bool(self.clock)
        # The textbook designs are there to be compared with, so their logic is left to synthesis.
        lut_inputs = 0 if self.architecture in PLAIN else LUT_SIZES.get(self.device, 0)
        return replace(device, has_block_ram=has_block_ram, wants_speed=wants_speed, lut_inputs=lut_inputs)

    @property
    def job(self) -> Job:
        """What the search needs to know."""
        every = [*ARCHITECTURES, *(SEARCHED if self.priced.counts_flash else ())]
        names = every if self.architecture == "auto" else [self.architecture]
        # A small unit's best design for one goal is often close to the other's, so both goals choose from one pool.
        # That doubles the time, which a network of many curves, each compiled quickly, cannot spare.
        is_small = self.input.bits <= _POOLED_BITS and not self.input.floating
        both = bool(self.clock or (self.priced.lut_inputs and is_small and self.effort != "quick"))
        return Job(self.input, self.output, names, self.priced, EFFORTS[self.effort], self.reductions, both)

    def command(self, target: str, **reading: object) -> str:
        """The command that repeats this request, if one can. `reading` is the options that pick out the target."""
        formats = {"output": self.output} if self.words else {"input": self.input, "output": self.output}
        if not all(isinstance(form.zero_point, int) for form in formats.values()):
            return ""
        options = dict(reading)
        for side, form in formats.items():
            options |= _format_options(side, form)
        options |= {"name": self.name, "domain": self.domain}
        for option in fields(self):
            if option.name not in ("input", "output") and (value := getattr(self, option.name)) != option.default:
                options[option.name] = value
        if not (self.clock or self.stages):
            del options["stages"]  # 0 goes without saying
        return command_line(["compile", target], options)


def _format_options(side: str, form: Format) -> dict[str, object]:
    """A format with a name, such as s12.8, is one option. Any other is a type, a scale and a zero point."""
    if form.fraction_bits is not None or form.floating:
        return {side: form}
    kind = f"{'int' if form.signed else 'uint'}{form.bits}"
    return {side: kind, f"{side}_scale": form.scale, f"{side}_zero_point": form.zero_point or None}


class Requested:
    """What a compiled function and a bank both take from their request."""

    request: Request
    clocking: Clocking | None

    @property
    def name(self) -> str:
        return self.request.name

    @property
    def input(self) -> Format:
        return self.request.input

    @property
    def output(self) -> Format:
        return self.request.output

    @property
    def stages(self) -> int:
        """The latency in clocks: as asked for, or as the clock needs."""
        return self.clocking.stages if self.clocking else self.request.stages or 0

    def _clock_lines(self) -> list[str]:
        return [self.clocking.sentence(self.request.device)] if self.clocking else []

    def _clock_facts(self) -> dict[str, object]:
        latency = {"Latency (clocks)": self.stages} if self.stages else {}
        return {**(self.clocking.facts() if self.clocking else {}), **latency}

    def _hardware_of(self, circuit: Circuit, header: Sequence[str], test_codes: Ints | None) -> Hardware:
        request = self.request
        return Hardware(
            self.name,
            circuit,
            header=header,
            stages=self.stages,
            clocking=self.clocking,
            ports=request.ports,
            test_codes=test_codes,
            device=request.device,
        )
