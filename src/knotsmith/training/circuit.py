"""A network that was trained for area, in the place of a run's float network."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats
from knotsmith.core.wording import listed
from knotsmith.network.codes import decode, encode
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.neuron import Lookup, Neuron
from knotsmith.training.data.encoding import Encoding, Response

_CHUNK_CELLS = 65_536  # Encoding makes several copies of its input, which at this size stay in the cache.


@dataclass(frozen=True, eq=False)
class TrainedCircuit:
    """It is called as a float network is. The formats of `integers` are in the table's own units."""

    integers: IntegerNetwork
    encoding: Encoding
    target: Response

    def __post_init__(self) -> None:
        sizes = len(self.integers.input_formats), len(self.integers.outputs)
        if sizes != (len(self.encoding.input_names), self.target.outputs):
            raise ValueError("the network belongs to another table")

    def __call__(self, inputs: NDArray[Any]) -> Floats:
        """From standardised inputs to a standardised value, or to a logit for each class."""
        network, scale, mean = self.integers, self.encoding.input_scale, self.encoding.input_mean
        rows = max(_CHUNK_CELLS // len(scale), 1024)
        chunks = (inputs[start : start + rows] for start in range(0, len(inputs) or 1, rows))
        outputs = np.vstack([network(encode(network.input_formats, chunk * scale + mean)) for chunk in chunks])
        return (decode(network.output_formats, outputs) - self.target.mean) / self.target.scale

    @property
    def tables(self) -> list[Lookup]:
        units = (neuron.unit for neuron in self.integers.neurons if isinstance(neuron, Neuron))
        return [unit for unit in units if isinstance(unit, Lookup)]

    @property
    def parameters(self) -> int:
        """Its terms, and its tables' words."""
        terms = sum(len(neuron.sources) for neuron in self.integers.neurons)
        return terms + sum(len(table.words) for table in self.tables)

    @property
    def column_bits(self) -> dict[str, int]:
        """The columns that it needs, and how many bits it reads of each."""
        read = self.integers.read_inputs
        bits = [self.integers.input_formats[number].bits for number in read]
        totals = np.bincount(self.encoding.input_columns[read], bits, len(self.encoding.features)).astype(int).tolist()
        return {feature.name: total for feature, total in zip(self.encoding.features, totals, strict=True) if total}

    def sentences(self, record: Mapping[str, Any]) -> list[str]:
        needed, columns = list(self.column_bits), len(self.encoding.features)
        which = f": {listed(needed)}" if 0 < len(needed) < columns else ""
        reading = f"It reads {len(needed):,} of the {columns:,} columns{which}."
        return [self.size_sentence(record), reading, *self.teacher_sentences(record)]

    def size_sentence(self, record: Mapping[str, Any]) -> str:
        ending = ", and was interrupted" if record["ending"] == "interrupted" else ""
        return (
            f"The network takes about {record['area']:,} of its {record['budget']:,} {record['unit']}, with "
            f"{len(self.tables):,} learned tables{ending}."
        )

    def teacher_sentences(self, record: Mapping[str, Any]) -> list[str]:
        """None for a network without a teacher, or with the user's own, which has no score."""
        score = record["teacher_score"]
        if score is None or not record["teacher"]:
            return []
        shown = f"NRMSE {score:.4f}" if self.target.classes is None else f"accuracy {score:.2%}"
        return [f"Its teacher ({listed(list(record['teacher']))}) reaches {shown} on validation rows."]
