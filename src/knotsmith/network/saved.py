"""An integer network as the fields of a JSON file, and back; also from the dense layers of format version 1."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import msgspec
import numpy as np

from knotsmith.circuit import serial
from knotsmith.circuit.circuit import Circuit
from knotsmith.core.format import Format
from knotsmith.network.neuron import Clip, Largest, Lookup, Neuron, Term


class NetworkFields(NamedTuple):
    """The fields of an IntegerNetwork, which checks that they fit together."""

    input_formats: tuple[Format, ...]
    neurons: tuple[Neuron | Largest, ...]
    outputs: tuple[int, ...]
    output_formats: tuple[Format, ...]


class _SavedNeuron(msgspec.Struct, tag="sum", omit_defaults=True, forbid_unknown_fields=True):
    terms: list[tuple[int, int, int, int]]
    bias: int
    shift: int
    clip: tuple[int, int] | None = None
    words: list[int] | None = None
    circuit: int | None = None  # its place in `circuits`, since many neurons may share one
    saturates: tuple[bool, bool] = (False, False)
    kept: bool = False


class _SavedLargest(msgspec.Struct, tag="largest"):
    sources: tuple[int, ...]
    position: bool


class _SavedNetwork(msgspec.Struct):
    input_formats: list[dict[str, Any]]
    neurons: list[_SavedNeuron | _SavedLargest]
    circuits: list[dict[str, Any]]
    outputs: tuple[int, ...]
    output_formats: list[dict[str, Any]]


class _LayerOfVersion1(msgspec.Struct):
    weights: list[list[int]]
    biases: list[int]
    shifts: list[int]
    units: list[dict[str, Any]]


def to_fields(network: NetworkFields) -> dict[str, Any]:
    circuits: dict[Circuit, int] = {}

    def entry(neuron: Neuron | Largest) -> _SavedNeuron | _SavedLargest:
        if isinstance(neuron, Largest):
            return _SavedLargest(neuron.sources, neuron.position)
        record, unit = _SavedNeuron([(*term,) for term in neuron.terms], neuron.bias, neuron.shift), neuron.unit
        record.saturates, record.kept = neuron.saturates, neuron.kept
        if isinstance(unit, Clip):
            record.clip = unit.low, unit.high
        elif isinstance(unit, Lookup):
            record.words = unit.words.tolist()
        elif isinstance(unit, Circuit):
            record.circuit = circuits.setdefault(unit, len(circuits))
        return record

    neurons = [entry(neuron) for neuron in network.neurons]
    ins, outs = ([asdict(form) for form in side] for side in (network.input_formats, network.output_formats))
    return msgspec.to_builtins(_SavedNetwork(ins, neurons, [*map(serial.to_fields, circuits)], network.outputs, outs))


def from_fields(fields: Mapping[str, Any]) -> NetworkFields:
    record = msgspec.convert(fields, _SavedNetwork)
    circuits = dict(enumerate(map(serial.from_fields, record.circuits)))

    def neuron(entry: _SavedNeuron | _SavedLargest) -> Neuron | Largest:
        if isinstance(entry, _SavedLargest):
            return Largest(entry.sources, entry.position)
        units: list[Clip | Lookup | Circuit] = [] if entry.clip is None else [Clip(*entry.clip)]
        units += [] if entry.words is None else [Lookup(np.array(entry.words, dtype=np.int64))]
        units += [] if entry.circuit is None else [circuits[entry.circuit]]
        if len(units) > 1:
            raise ValueError("a neuron has more than one unit")
        terms = tuple(Term(*term) for term in entry.terms)
        return Neuron(terms, entry.bias, entry.shift, units[0] if units else None, entry.saturates, entry.kept)

    ins, outs = (formats_of(side) for side in (record.input_formats, record.output_formats))
    return NetworkFields(ins, tuple(map(neuron, record.neurons)), record.outputs, outs)


def formats_of(entries: Sequence[Mapping[str, Any]]) -> tuple[Format, ...]:
    """Each entry may have other fields too, as a port does."""
    return msgspec.convert(entries, tuple[Format, ...])


def from_version_1(inputs: Sequence[Format], layers: Any, outputs: Sequence[Format]) -> NetworkFields:
    """Each layer read all of the one before, and gave `unit(saturated((weights @ codes + biases) >> shifts))`."""
    neurons: list[Neuron | Largest] = []
    before = range(len(inputs))
    for layer in msgspec.convert(layers, list[_LayerOfVersion1]):
        units: list[Circuit | Clip | None] = [simplest(serial.from_fields(unit)) for unit in layer.units]
        units = units or [None] * len(layer.biases)
        for weights, bias, shift, unit in zip(layer.weights, layer.biases, layer.shifts, units, strict=True):
            terms = tuple(Term(source, weight) for source, weight in zip(before, weights, strict=True) if weight)
            neurons.append(Neuron(terms, bias, shift, unit, (isinstance(unit, Circuit), unit is not None)))
        before = range(before.stop, before.stop + len(units))
    return NetworkFields(tuple(inputs), tuple(neurons), tuple(before), tuple(outputs))


def simplest(unit: Circuit) -> Circuit | Clip:
    """A circuit that only passes its input on is a Clip."""
    return Clip(unit.inputs[0].low, unit.inputs[0].high) if unit.outputs == unit.inputs else unit
