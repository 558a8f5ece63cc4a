"""An integer network with its names and formats: real values in, real values out."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Bools, Floats, Ints, as_array
from knotsmith.core.errors import InputError, SaturationWarning
from knotsmith.core.format import Format
from knotsmith.emit.ports import offsets
from knotsmith.hardware.clocking import Clocking
from knotsmith.network import codes as coding
from knotsmith.network.classes import Classifier
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.rows import as_numbers, by_name
from knotsmith.network.scores import Scores


class PortElement(NamedTuple):
    """One input on the port x, or one output on the port y."""

    port: str
    name: str
    form: Format
    low_bit: int

    @property
    def place(self) -> str:
        """Such as `x[7:4]`."""
        return f"{self.port}[{self.low_bit + self.form.bits - 1}:{self.low_bit}]"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class CompiledNetwork:
    """Real inputs are (..., inputs), or rows of `input_shape`. A data frame's columns are matched by name."""

    name: str
    network: IntegerNetwork
    input_names: Sequence[str]
    output_names: Sequence[str]
    examples: Ints  # the input codes of some real rows
    scores: Scores
    bits: int | None = None  # None for a network that was trained in integers
    stages: int = 0
    clocking: Clocking | None = None  # where a clock was asked for
    device: str = "lut4"
    classifier: Classifier | None = None
    input_shape: tuple[int, ...] = ()  # of one row as the model took it, such as an image's
    trials: Mapping[int, Scores] = field(default_factory=dict)  # of the search for the fewest bits
    notes: tuple[str, ...] = ()

    @property
    def input_formats(self) -> tuple[Format, ...]:
        return self.network.input_formats

    @property
    def output_formats(self) -> tuple[Format, ...]:
        return self.network.output_formats

    @cached_property
    def widths(self) -> list[int]:
        """A classifier's end at its scores: choosing among those is no layer."""
        if self.classifier and self.classifier.is_decided:
            return self.network.widths_ending_in(self.network.neurons[-1].sources)
        return self.network.widths

    @property
    def is_trained_to_saturate(self) -> bool:
        """Whether it was trained as a circuit. Saturating is then part of the model, and no sign of an error."""
        return self.bits is None

    @property
    def port_elements(self) -> list[PortElement]:
        """The inputs, then the outputs."""
        sides = {"x": (self.input_names, self.input_formats), "y": (self.output_names, self.output_formats)}
        return [
            PortElement(port, name, form, low_bit)
            for port, (names, formats) in sides.items()
            for name, form, low_bit in zip(names, formats, offsets(formats), strict=False)
        ]

    def encode(self, values: ArrayLike) -> Ints:
        """Input codes for real inputs. One outside its format saturates, with a `SaturationWarning`."""
        real = self._real(values)
        self._warn(coding.outside(self.input_formats, real), np.zeros(real.shape[:-1], dtype=bool))
        return coding.encode(self.input_formats, real)

    def evaluate(self, codes: ArrayLike) -> Ints:
        """Output codes for input codes, (..., inputs): bit for bit what the HDL and the C give."""
        given = self._flat("codes", as_array(codes))
        low, high = np.array(self.network.ranges[: len(self.input_formats)]).T
        if given.dtype.kind not in "iub" or (given < low).any() or (given > high).any():
            raise InputError("Input codes must be integers within their formats. Get them from encode(values).")
        rows = given.reshape(-1, given.shape[-1]).astype(np.int64)
        return self.network(rows).reshape(*given.shape[:-1], len(self.output_formats))

    def decode(self, codes: ArrayLike) -> Floats:
        """Real outputs for output codes."""
        return coding.decode(self.output_formats, codes)

    def __call__(self, values: ArrayLike) -> Floats:
        """Real outputs for real inputs. Gives a `SaturationWarning` if an input or a neuron saturates."""
        real = self._real(values)
        codes = coding.encode(self.input_formats, real)
        neurons = self.network.saturations(codes.reshape(-1, codes.shape[-1])).reshape(codes.shape[:-1]) > 0
        self._warn(coding.outside(self.input_formats, real), neurons)
        return self.decode(self.evaluate(codes))

    def classify(self, values: ArrayLike) -> Ints:
        """A classifier's class numbers, which index `classifier.labels`."""
        if self.classifier is None:
            raise InputError(f"{self.name} is not known to be a classifier. Compile it with metric='accuracy'.")
        return self.classifier.classes(self(values))

    def saturated(self, values: ArrayLike) -> Bools:
        """For each row, whether an input or a neuron saturates, so that its outputs may be far from the model's."""
        real = self._real(values)
        return coding.saturated(self.network, real.reshape(-1, real.shape[-1])).reshape(real.shape[:-1])

    def _warn(self, inputs: Bools, neurons: Bools) -> None:
        rows = inputs.any(axis=-1) | neurons
        if rows.any() and not self.is_trained_to_saturate:
            columns = np.flatnonzero(inputs.reshape(-1, inputs.shape[-1]).any(axis=0))
            places = [f"the input {self.input_names[column]!r}" for column in columns[:5]]
            places += ["other inputs"] * (len(columns) > 5) + ["some neurons"] * bool(neurons.any())
            warnings.warn(
                f"{np.count_nonzero(rows):,} of {rows.size:,} rows saturate {' and '.join(places)}, so their outputs "
                "may be far from the model's. saturated(values) marks them; calibrate on such rows to cover them.",
                SaturationWarning,
                stacklevel=3,
            )

    def _real(self, values: Any) -> Floats:
        real = self._flat("inputs", as_numbers("the inputs", by_name("the inputs", values, self.input_names)))
        if np.isnan(real).any():
            raise InputError("An input is NaN, which has no code. Remove or fill the missing values first.")
        return real

    def _flat(self, what: str, array: np.ndarray) -> np.ndarray:
        count, axes = len(self.input_formats), len(self.input_shape)
        if axes and array.shape[-axes:] == self.input_shape and math.prod(self.input_shape) == count:
            return array.reshape(*array.shape[:-axes], count)
        if array.shape[-1:] != (count,):
            raise InputError(f"The {what} have shape {array.shape}. Give {count} numbers a row.")
        return array
