"""A network in integers, and its circuit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.graph import Node
from knotsmith.circuit.serial import from_fields, to_fields
from knotsmith.core.arrays import Ints
from knotsmith.core.format import Format
from knotsmith.network.adders import weighted_sums


@dataclass(frozen=True, eq=False)
class IntegerLayer:
    """`(weights @ x + biases) >> shifts`. With `units`, each is then saturated and put through its own."""

    weights: Ints  # (neurons, inputs)
    biases: Ints
    shifts: Ints
    units: Sequence[Circuit] = ()

    @property
    def tops(self) -> Ints:
        """The largest input code of each unit; the least is 0."""
        return np.array([unit.input_formats[0].max_code for unit in self.units])

    def sum_ranges(self, tops: Ints) -> tuple[Ints, Ints]:
        """The exact ends of each sum, and so bounds on its partial sums, for inputs from 0 to `tops`."""
        return self.biases + self.weights.clip(max=0) @ tops, self.biases + self.weights.clip(min=0) @ tops

    def __call__(self, codes: Ints) -> Ints:
        sums = (codes @ self.weights.T + self.biases) >> self.shifts
        if not self.units:
            return sums
        return np.hstack(
            [evaluate(unit, z[:, None]) for unit, z in zip(self.units, sums.clip(0, self.tops).T, strict=True)]
        )


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    """Every code is unsigned, but for the outputs of a last layer that has no units."""

    input_formats: tuple[Format, ...]
    layers: Sequence[IntegerLayer]
    output_formats: tuple[Format, ...]

    def __call__(self, codes: Ints) -> Ints:
        for layer in self.layers:
            codes = layer(codes)
        return codes

    @property
    def input_tops(self) -> Ints:
        return np.array([form.max_code for form in self.input_formats])

    @cached_property
    def circuit(self) -> Circuit:
        inputs = tuple(graph.port(form, f"x{index}") for index, form in enumerate(self.input_formats))
        values = list(inputs)
        for depth, layer in enumerate(self.layers):
            sums = weighted_sums(values, layer.weights, layer.biases, f"l{depth}_")
            values = [graph.shift(total, -int(shift)) for total, shift in zip(sums, layer.shifts, strict=True)]
            for index, unit in enumerate(layer.units):
                label = f"l{depth}_n{index}_"
                code = _saturated(values[index], unit.input_formats[0].bits, label)
                if code.low == code.high:
                    values[index] = graph.constant(evaluate(unit, np.array([[code.low]])).item())
                else:
                    (values[index],) = unit.instantiate([code], label)
        return Circuit(inputs, tuple(values), self.input_formats, self.output_formats)

    def to_fields(self) -> list[dict[str, Any]]:
        return [
            {key: getattr(layer, key).tolist() for key in ("weights", "biases", "shifts")}
            | {"units": [to_fields(unit) for unit in layer.units]}
            for layer in self.layers
        ]

    @classmethod
    def from_fields(
        cls, inputs: Sequence[Format], entries: Sequence[Mapping[str, Any]], outputs: Sequence[Format]
    ) -> "IntegerNetwork":
        """Raises ValueError, LookupError or TypeError for layers that do not fit together."""
        layers: list[IntegerLayer] = []
        width, tops = len(inputs), np.array([form.max_code for form in inputs])
        for entry in entries:
            weights, biases, shifts = (
                np.array(entry[key]).astype(np.int64, casting="same_kind") for key in ("weights", "biases", "shifts")
            )
            units = [from_fields(unit) for unit in entry["units"]]
            forms = [form for unit in units for form in (*unit.input_formats, *unit.output_formats)]
            count = len(biases)
            shapes_fit = (weights.shape, biases.shape, shifts.shape) == ((count, width), (count,), (count,))
            units_fit = len(forms) == 2 * len(units) == 2 * count or (not units and entry is entries[-1])
            if not (shapes_fit and units_fit and 0 <= shifts.min() <= shifts.max() < 63):
                raise ValueError(f"layer {len(layers)} does not fit the one before it")
            if any(form.signed for form in (*inputs, *forms)):
                raise ValueError("a format that must be unsigned is signed")
            if (np.abs(weights * 1.0) @ tops + np.abs(biases * 1.0)).max() >= 2**63:
                raise ValueError(f"the sums of layer {len(layers)} overflow")
            layers.append(IntegerLayer(weights, biases, shifts, units))
            if units:
                lows, tops = np.array([(unit.outputs[0].low, unit.outputs[0].high) for unit in units]).T
            else:
                lows, tops = (ends >> shifts for ends in layers[-1].sum_ranges(tops))
            width = count
        if not layers or not all(
            form.min_code <= low and top <= form.max_code for form, low, top in zip(outputs, lows, tops, strict=True)
        ):
            raise ValueError("the last layer does not fit the outputs")
        return cls(tuple(inputs), layers, tuple(outputs))


def _saturated(value: Node, bits: int, label: str) -> Node:
    """Held to `bits` unsigned bits. The sign and the high bits decide, so there is no comparator."""
    top = (1 << bits) - 1
    low, high = min(max(value.low, 0), top), max(min(value.high, top), 0)
    if low == high or (value.low, value.high) == (low, high):
        return graph.constant(low) if low == high else value
    code = graph.bits(value, 0, bits)
    if value.high > top:
        excess = graph.bits(value, bits, value.high.bit_length() - bits)
        code = graph.select(graph.equal(excess, graph.constant(0)).named(f"{label}fits"), code, graph.constant(top))
        code = code.named(f"{label}capped")
    if value.is_signed:
        code = graph.select(graph.bits(value, value.width - 1), graph.constant(0), code).named(f"{label}code")
    return code
