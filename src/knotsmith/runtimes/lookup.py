"""How each runtime reads a table."""

from dataclasses import dataclass, replace

from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError, require_choice
from knotsmith.core.format import Format
from knotsmith.runtimes.interpolation import SEGMENTS, STEP, interpolate

RUNTIMES = {"tosa": "TOSA", "tflite": "TFLite"}
_TYPES = {"tosa": ("int8", "int16"), "tflite": ("int8", "uint8", "int16")}


@dataclass(frozen=True)
class TableOperator:
    """A runtime with the quantisation on each side. `runtime_table` describes the fields."""

    runtime: str
    input: Format
    output: Format
    rescale: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "runtime", str(self.runtime).lower())
        require_choice("runtime", self.runtime, RUNTIMES)
        if self.dtype != _dtype(self.output) or self.dtype not in _TYPES[self.runtime]:
            raise InputError(
                f"{RUNTIMES[self.runtime]} has no table from {self.dtype} to {_dtype(self.output)}. "
                f"Give both sides one of these types: {', '.join(_TYPES[self.runtime])}."
            )
        for side, form in ("input", self.input), ("output", self.output):
            if form.zero_point % 1 or not form.min_code <= form.zero_point <= form.max_code:
                raise InputError(
                    f"The {side} zero point {form.zero_point} is not a code of {self.dtype}. "
                    f"Give a whole number from {form.min_code} to {form.max_code}."
                )
        if self.rescale and (self.runtime, self.dtype) != ("tosa", "int16"):
            raise InputError(f"rescale is for TOSA's int16 table, and {self} already gives {self.dtype}. Leave it out.")

    @property
    def dtype(self) -> str:
        return _dtype(self.input)

    @property
    def interpolates(self) -> bool:
        return self.input.bits == 16

    @property
    def size(self) -> int:
        return SEGMENTS + 1 if self.interpolates else 256

    @property
    def rotation(self) -> int:
        """Where an 8-bit table has the lowest code: TOSA counts from it, and TFLite indexes by the code's bits."""
        return self.input.min_code % 256 if self.runtime == "tflite" else 0

    @property
    def is_wide(self) -> bool:
        """Whether the result is an int32 that keeps the interpolation's 7 fraction bits."""
        return self.interpolates and self.runtime == "tosa" and not self.rescale

    @property
    def steps_per_code(self) -> int:
        return STEP if self.is_wide else 1

    @property
    def result(self) -> Format:
        """The format of what `run` gives."""
        if not self.is_wide:
            return self.output
        return replace(self.output, bits=32, scale=self.output.scale / STEP, zero_point=self.output.zero_point * STEP)

    def run(self, entries: Ints, codes: Ints) -> Ints:
        if self.interpolates:
            return interpolate(entries, codes, rounded=not self.is_wide)
        return entries[(codes - self.input.min_code + self.rotation) % 256]

    def __str__(self) -> str:
        return f"{RUNTIMES[self.runtime]} {self.dtype}{' with RESCALE' * self.rescale}"


def _dtype(form: Format) -> str:
    return f"{'' if form.signed else 'u'}int{form.bits}"
