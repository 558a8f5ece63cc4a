"""A run: a trained network with its encodings, and the rows that later steps measure it on, saved as a folder."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np
import pandas as pd
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError, require_choice
from knotsmith.core.files import StrPath, write_folder
from knotsmith.core.stored import read_part, reading, require_fields, to_json, with_parts
from knotsmith.network.integer import IntegerNetwork
from knotsmith.training.assessment.wording import score_sentences
from knotsmith.training.circuit import TrainedCircuit
from knotsmith.training.data.encoding import MAX_MAGNITUDE, Encoding, Response
from knotsmith.training.data.learning_set import LearningSet
from knotsmith.training.folder import is_run, refuse_near_run
from knotsmith.training.perceptron import Layer, Perceptron
from knotsmith.training.settings import BASES, STANDARD

if TYPE_CHECKING:
    from knotsmith.fitting import Fit

FORMAT_VERSION = 2
MAX_CALIBRATION_ROWS = 4096
MAX_TEST_ROWS = 10_000
_MAX_CELLS = 2_000_000
_ENDINGS = {"stopped early": ", then stopped early", "interrupted": ", then was interrupted"}


@dataclass(frozen=True, eq=False)
class Run:
    network: Perceptron | TrainedCircuit
    encoding: Encoding
    target: Response
    record: dict[str, Any]  # the settings and the results of training
    calibration: NDArray[np.float32]  # standardised training rows
    test_inputs: NDArray[np.float32]  # standardised held-out rows
    test_targets: NDArray[Any]  # as `Response.encode` gives them

    @classmethod
    def untested(
        cls, network: Perceptron | TrainedCircuit, encoding: Encoding, record: dict[str, Any], data: LearningSet
    ) -> "Run":
        """With some of the rows that it learned from, and no test rows yet."""
        count = min(_kept_rows(MAX_CALIBRATION_ROWS, data.inputs.shape[1]), data.training_rows)
        calibration = data.inputs[:count].copy()  # A view would keep the whole table in memory.
        return cls(network, encoding, data.target, record, calibration, calibration[:0], data.targets[:0].copy())

    @staticmethod
    def load(folder: StrPath) -> "Run":
        return load_run(folder)

    def __str__(self) -> str:
        return self.summary()

    def summary(self) -> str:
        return "\n".join([*self.training_sentences(), *score_sentences(self.record, self.target)])

    @property
    def was_interrupted(self) -> bool:
        return bool(self.record["ending"] == "interrupted")

    @property
    def perceptron(self) -> Perceptron:
        """The float network, which a run that was trained for area does not have."""
        if isinstance(self.network, TrainedCircuit):
            raise InputError(
                "This network was trained for area, so it is a circuit already, with no layers of float weights or "
                "splines. Compile it whole, or train without an area."
            )
        return self.network

    @property
    def circuit(self) -> TrainedCircuit:
        """Only for a run that was trained for area."""
        assert isinstance(self.network, TrainedCircuit)
        return self.network

    def training_sentences(self) -> list[str]:
        if isinstance(self.network, TrainedCircuit):
            return self.network.sentences(self.record)
        record, network, ending = self.record, self.network, _ENDINGS.get(self.record["ending"], "")
        return [
            f"The {'-'.join(map(str, network.widths))} network, with {network.activation} activations and "
            f"{network.parameters:,} parameters, trained on {record['training_rows']:,} rows for "
            f"{record['last_step']:,} steps{ending}.",
            f"{record['validation_rows']:,} validation rows chose step {record['best_step']:,}, "
            f"the learning rate {record['learning_rate']:g} and the weight decay {record['weight_decay']:g}.",
        ]

    def fields(self) -> dict[str, Any]:
        """What `knotsmith train --json` prints."""
        target, features = self.target, [feature.name for feature in self.encoding.features]
        fields = {"task": target.task, "target": target.name, "classes": target.classes, **self.record}
        return fields | {"parameters": self.network.parameters, "features": features}

    def predict(self, frame: pd.DataFrame) -> NDArray[Any]:
        """Values in the target's units, or its labels, from a frame that has the training columns."""
        return self.target.decode(self.network(self.encoding.encode_new(frame)))

    def test_score(self, outputs: Floats) -> float:
        """The target's metric, for any model's outputs on `test_inputs`."""
        return self.target.score(np.asarray(outputs), self.test_targets)

    def tested(self, inputs: NDArray[np.float32], targets: NDArray[Any]) -> "Run":
        """With its score on encoded rows that it has not seen, of which it keeps a bounded number."""
        if not len(inputs):
            return replace(self, record=self.record | {"test_rows": 0})
        score = self.target.score(self.network(inputs), targets)
        record = self.record | {"test_rows": len(inputs), f"test_{self.target.metric}": score}
        count = min(_kept_rows(MAX_TEST_ROWS, inputs.shape[1]), len(inputs))
        kept = np.arange(count) * len(inputs) // count
        return replace(self, record=record, test_inputs=inputs[kept], test_targets=targets[kept])

    def curve(self, activation: str) -> "Fit":
        """The learned curve that `LAYER:CHANNEL` names."""
        from knotsmith.fitting import Fit  # here, since predicting has no need of it

        hidden = self.perceptron.widths[1:-1]
        found = re.fullmatch(r"\s*(\d{1,9})\s*:\s*(\d{1,9})\s*", activation)
        if not found or int(found[1]) >= len(hidden) or int(found[2]) >= hidden[int(found[1])]:
            ranges = ", ".join(f"{layer}:0 to {layer}:{width - 1}" for layer, width in enumerate(hidden))
            raise InputError(f"The run has no activation {activation!r}. Give LAYER:CHANNEL, from {ranges}.")
        return Fit.of(self.perceptron.curve(int(found[1]), int(found[2])), f"activation {found[1]}:{found[2]}")

    def save(self, folder: StrPath, *, report: str | None = None, overwrite: bool = False) -> Path:
        return write_folder(folder, self.files(report), owner="run", overwrite=overwrite)

    def files(self, report: str | None = None) -> dict[str, str | bytes]:
        """What `save` writes, by file name."""
        body = {
            "features": [asdict(feature) for feature in self.encoding.features],
            "numbered_by_place": self.encoding.numbered_by_place,
            "target": asdict(self.target),
            "record": self.record,
        }
        rows = {"calibration": self.calibration, "test_inputs": self.test_inputs, "test_targets": self.test_targets}
        parts, network = {"rows.safetensors": _packed(rows)}, self.network
        if isinstance(network, TrainedCircuit):
            body["is_circuit"], parts["circuit.json"] = True, msgspec.json.encode(network.integers.to_fields())
        else:
            body |= {"activation": network.activation, "widths": network.widths, "knots": network.knots.tolist()}
            tensors = {
                f"{number}.{name}": array
                for number, layer in enumerate(network.layers)
                for name, array in vars(layer).items()
                if array is not None
            }
            parts["model.safetensors"] = _packed(tensors)
        files: dict[str, str | bytes] = {"run.json": to_json("run", FORMAT_VERSION, with_parts(body, parts)), **parts}
        return files | ({"report.html": report} if report else {})


def _kept_rows(limit: int, inputs: int) -> int:
    """How many rows a run keeps: fewer of a very wide table, so that its size stays bounded."""
    return min(limit, _MAX_CELLS // inputs)


def load_run(folder: StrPath) -> Run:
    """Open a folder that `knotsmith train` or an estimator's `save` wrote."""
    folder = Path(folder)
    if not is_run(folder):
        refuse_near_run(folder)
        raise InputError(f"{folder} is not a run: it has no run.json. Give the --out folder of `knotsmith train`.")
    with reading(folder / "run.json", "run", FORMAT_VERSION) as fields:
        require_fields([*fields["features"], fields["target"]], "mean", "scale")
        encoding, target = msgspec.convert(fields, Encoding), msgspec.convert(fields["target"], Response)
        _check_columns(encoding, target)
        network: Perceptron | TrainedCircuit
        if fields.get("is_circuit"):
            integers = IntegerNetwork.from_fields(msgspec.json.decode(read_part(folder / "circuit.json", fields)))
            encoding = replace(encoding, is_precise=True)
            network = TrainedCircuit(integers, encoding, target)
        else:
            network = _perceptron(_unpacked(folder / "model.safetensors", fields), fields, encoding, target)
        run = Run(network, encoding, target, dict(fields["record"]), **_unpacked(folder / "rows.safetensors", fields))
        if run.test_inputs.shape != (len(run.test_targets), len(encoding.input_names)):
            raise ValueError("the test rows belong to another network")
        if not np.isfinite(network(run.calibration[:1])).all():
            raise ValueError("a weight is not finite")
        if isinstance(network, TrainedCircuit):
            run.summary()  # Raises now if the record lacks a field that `compile` will read.
    return run


def _check_columns(encoding: Encoding, target: Response) -> None:
    """Raises one of the errors that `reading` reports as damage, as `_perceptron` does."""
    scales = np.r_[encoding.input_scale, target.scale].astype(np.float64)
    if (scales <= 0).any() or np.abs([*scales, *encoding.input_mean, target.mean]).max() > MAX_MAGNITUDE:
        raise ValueError("a scale or a mean is out of range")
    if target.classes is not None and (len(target.classes) < 2 or np.ndim(target.classes) != 1):
        raise ValueError("the classes are not a list of labels")


def _perceptron(
    tensors: Mapping[str, NDArray[Any]], fields: Mapping[str, Any], encoding: Encoding, target: Response
) -> Perceptron:
    require_choice("activation", fields["activation"], BASES + STANDARD)
    widths, layers = fields["widths"], []
    for number in range(len(widths) - 1):
        curves = ("points", "pieces") if fields["activation"] in BASES and number < len(widths) - 2 else ()
        layers.append(Layer(*(tensors[f"{number}.{name}"] for name in ("weight", "bias", *curves))))
    network = Perceptron(layers, fields["activation"], np.array(fields["knots"], dtype=np.float64))
    if network.widths != widths or [len(encoding.input_names), target.outputs] != [widths[0], widths[-1]]:
        raise ValueError("the weights belong to another network")
    if any(layer.pieces is not None and layer.pieces.shape[1] != len(network.knots) + 1 for layer in network.layers):
        raise ValueError("the curves have other knots")
    if len(network.knots) and not np.allclose(np.diff(network.knots), np.ptp(network.knots) / (len(network.knots) - 1)):
        raise ValueError("the knots are not evenly spaced")
    return network


def _packed(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})


def _unpacked(path: Path, fields: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
    try:
        return safetensors.numpy.load(read_part(path, fields))
    except SafetensorError as error:
        raise InputError(f"{path} is cut short or damaged. Restore it from a copy, or train again.") from error
