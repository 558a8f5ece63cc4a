"""A compiled network: write it, check it, measure it, and open it again."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from knotsmith import report
from knotsmith.circuit.circuit import Circuit
from knotsmith.compiler.cost import DEVICES, parts_of
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.clock import MAX_STAGES
from knotsmith.core.errors import require_choice, require_integer
from knotsmith.core.files import StrPath
from knotsmith.core.names import check_identifier
from knotsmith.core.ports import PLAIN_PORTS, PortOptions
from knotsmith.core.stored import reading, to_json
from knotsmith.emit.vectors import sample_codes
from knotsmith.hardware import Hardware, HardwareDesign, design_file
from knotsmith.hardware.clocking import Clocker, Clocking, chip_for, clock_fields
from knotsmith.network.classes import Classifier, classifier_for_argmax
from knotsmith.network.codes import encode
from knotsmith.network.compiled import CompiledNetwork
from knotsmith.network.firmware.flash import flash_bytes
from knotsmith.network.firmware.sources import c_files
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.options import DEFAULT_OPTIONS, NetworkOptions
from knotsmith.network.page import curves, network_page
from knotsmith.network.saved import formats_of, from_version_1
from knotsmith.network.scores import Scores
from knotsmith.tools import Synthesis, Verification

FORMAT_VERSION = 2
KEPT_ROWS = 256  # real inputs for the test benches; as many extreme and random ones join them


class _AreaUnit(NamedTuple):
    key: str  # in `estimates`, and of the same figure in a `Synthesis`
    label: str
    family: str  # what `synthesize` counts for by default


_AREA_UNITS = {
    "lut4": _AreaUnit("lut4", "iCE40 LUT4s", "ice40"),
    "lut6": _AreaUnit("lut6", "Xilinx LUTs", "xilinx"),
    "asic": _AreaUnit("gates", "gates", "gates"),
    "blocks": _AreaUnit("lut4", "iCE40 LUT4s", "ice40"),
    "cpu": _AreaUnit("bytes", "bytes of flash on a Cortex-M0", "ice40"),
}
_LOGIC_CELLS = _AreaUnit("logic_cells", "iCE40 logic cells", "ice40")  # of a budget on an iCE40
_MAX_LISTED_WIDTHS = 6


def _cost(circuit: Circuit, device: str) -> int:
    return round(DEVICES[device].cost(parts_of(circuit, DEVICES[device])))


class _SavedPort(msgspec.Struct):
    name: str


class _SavedDesign(msgspec.Struct):
    """Version 1 lacks the fields that have defaults."""

    name: str
    bits: int | None
    stages: int
    inputs: list[_SavedPort]
    outputs: list[_SavedPort]
    scores: Scores
    trials: list[dict[str, Any]]
    examples: list[list[int]]
    device: str = "lut4"
    classifier: Classifier | None = None
    input_shape: tuple[int, ...] = ()
    notes: tuple[str, ...] = ()
    clocking: Clocking | None = None
    counted_area: int | None = None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class NetworkDesign(CompiledNetwork, HardwareDesign):
    """What `compile_network` gives."""

    ports: PortOptions = PLAIN_PORTS
    # For a network that was trained for area: its size by the count that held it to its budget, in the budget's unit.
    counted_area: int | None = None

    def __post_init__(self) -> None:
        check_identifier(self.name)
        require_choice("device", self.device, _AREA_UNITS)
        require_integer("stages", self.stages, 0, MAX_STAGES)
        outputs, classifier = len(self.output_formats), self.classifier
        if (len(self.input_names), len(self.output_names)) != (len(self.input_formats), outputs):
            raise ValueError("a network needs one name for each input and output")
        if classifier:
            last_class = self.network.ranges[self.network.outputs[0]].high if classifier.is_decided else outputs - 1
            if len(classifier.labels) <= max(last_class, 1):
                raise ValueError("a classifier needs a label for each class")

    @classmethod
    def of(
        cls,
        network: IntegerNetwork,
        input_names: Sequence[str],
        output_names: Sequence[str],
        rows: Floats,
        *,
        scores: Scores | None = None,
        classifier: Classifier | None = None,
        options: NetworkOptions = DEFAULT_OPTIONS,
    ) -> Self:
        """For a network that is already in integers. `rows` are some real inputs, for the test benches.

        `options.bits` and `options.max_loss` are for quantising, and play no part here.
        """
        if options.argmax:
            classifier = classifier_for_argmax(classifier)
            network, output_names = classifier.decided(network), ["class"]
            classifier = replace(classifier, is_decided=True)
        design = cls(
            name=options.name,
            network=network,
            input_names=list(input_names),
            output_names=list(output_names),
            examples=encode(network.input_formats, rows[:KEPT_ROWS]),
            scores=scores or Scores(0),
            classifier=classifier,
            device=options.chosen_device,
            stages=options.stages or 0,
            ports=options.ports,
        )
        if not options.clock:
            return design
        chip = chip_for(design.circuit, design.device, design.ports)
        clocker = Clocker(design.circuit, chip, options.stages, partial(_cost, device=design.device))
        clocking = clocker.clocking(options.clock)
        return replace(design, stages=clocking.stages, clocking=clocking)

    @cached_property
    def circuit(self) -> Circuit:
        return self.network.named_circuit(self.input_names, self.output_names)

    @property
    def _area_unit(self) -> _AreaUnit:
        return _LOGIC_CELLS if self.device == "lut4" and self.counted_area is not None else _AREA_UNITS[self.device]

    @cached_property
    def _areas(self) -> dict[str, int]:
        areas, key = {"lut4": _cost(self.circuit, "lut4")}, self._area_unit.key
        if self.counted_area is not None:
            areas[key] = self.counted_area
        elif key not in areas:
            areas[key] = flash_bytes(self.network) if self.device == "cpu" else _cost(self.circuit, self.device)
        return areas

    @cached_property
    def estimates(self) -> dict[str, float]:
        """Area and speed on an iCE40 HX, and the device's own area, without any outside tool."""
        period = self.hardware.period_ns
        return {**self._areas, "delay_ns": round(period, 1), "clock_mhz": round(1000 / period, 1)}

    def summary(self) -> str:
        key, unit, _ = self._area_unit
        shape = f"{'-'.join(map(str, self.widths))} network"
        if len(self.widths) > _MAX_LISTED_WIDTHS:
            shape = f"network of {len(self.network.neurons):,} neurons, {len(self.widths) - 1:,} deep"
        if self.classifier and self.classifier.is_decided:
            shape += " with argmax"
        parts = [shape, *[f"{self.bits} bit{'s' * (self.bits != 1)}"] * (self.bits is not None)]
        parts += [f"latency {self.stages}" if self.stages else "combinational"] * (self.device != "cpu")
        return f"{self.name}: {', '.join(parts)}, about {self._areas[key]:,} {unit}"

    def __repr__(self) -> str:
        return f"<NetworkDesign {self.summary()}. {self.scores}>"

    def __str__(self) -> str:
        wrapper = [] if self.ports == PLAIN_PORTS else [self.hardware.top.summary()]
        clock = [self.clocking.sentence(self.device)] if self.clocking else []
        return "\n".join([f"{self.summary()}.", str(self.scores), *self.notes, *clock, *wrapper])

    def _repr_html_(self) -> str:
        return report.card(str(self), curves(self.network))

    @cached_property
    def hardware(self) -> Hardware:
        header = [self.summary(), str(self.scores), *self.notes]
        layout = [*header, "A code stands for scale * (code - zero point)."]
        layout.append("So feed floor(value / scale + zero point + 0.5), held to its format's range: it must not wrap.")
        layout += [f"{element.place} {element.form}: {element.name}" for element in self.port_elements]
        if self.classifier and self.classifier.is_decided:
            layout += [f"Class {number}: {label}" for number, label in enumerate(self.classifier.labels)]
        layout.append("An adder's spare low bit keeps synthesis from merging it with the next, and brings in a carry.")
        return Hardware(
            self.name,
            self.circuit,
            header=layout,
            stages=self.stages,
            clocking=self.clocking,
            ports=self.ports,
            device=self.device,
            families=[self._area_unit.family],  # only one, since each takes minutes
            test_codes=self.test_codes(),
            c_files=partial(c_files, self, header),
        )

    def _port_fields(self, port: str) -> list[dict[str, Any]]:
        return [
            {"name": element.name, "format": str(element.form), **asdict(element.form), "low_bit": element.low_bit}
            for element in self.port_elements
            if element.port == port
        ]

    def fields(self) -> dict[str, Any]:
        """What design.json holds, less the weights and the examples."""
        return {
            "name": self.name,
            "bits": self.bits,
            "stages": self.stages,
            **clock_fields(self.clocking),
            "device": self.device,
            **asdict(self.ports),
            "widths": self.widths,
            "inputs": self._port_fields("x"),
            "outputs": self._port_fields("y"),
            "input_shape": self.input_shape,
            "classifier": self.classifier and asdict(self.classifier),
            "scores": asdict(self.scores),
            "trials": [{"bits": bits, **asdict(scores)} for bits, scores in self.trials.items()],
            "estimates": self.estimates,
            "counted_area": self.counted_area,
            "notes": self.notes,
        }

    def test_codes(self) -> Ints:
        """Real rows, then extreme and random ones."""
        return np.vstack([self.examples, sample_codes(self.circuit, KEPT_ROWS)])

    def to_json(self) -> str:
        body = self.fields() | {"network": self.network.to_fields(), "examples": self.examples.tolist()}
        return to_json("network", FORMAT_VERSION, body)

    def page(self, command: str, verification: Verification | None, synthesis: Synthesis | None) -> str:
        key, unit, _ = self._area_unit
        area = {key: (unit, self.estimates[key]), "clock_mhz": ("MHz on an iCE40 HX", self.estimates["clock_mhz"])}
        return network_page(self, self.summary(), area, command, verification, synthesis)

    @classmethod
    def load(cls, path: StrPath, name: str | None = None) -> Self:
        """Open a design.json, or the folder that holds it. `name` picks one of a folder's several designs."""
        with reading(design_file(path, name), "network", FORMAT_VERSION) as fields:
            saved = msgspec.convert(fields, _SavedDesign)
            ins, outs = formats_of(fields["inputs"]), formats_of(fields["outputs"])
            if fields["format_version"] == 1:
                network = IntegerNetwork(*from_version_1(ins, fields["layers"], outs))
            else:
                network = IntegerNetwork.from_fields(fields["network"])
            if (network.input_formats, network.output_formats) != (ins, outs):
                raise ValueError("the ports do not match the network")
            design = cls(
                name=saved.name,
                network=network,
                input_names=[port.name for port in saved.inputs],
                output_names=[port.name for port in saved.outputs],
                examples=np.array(saved.examples, dtype=np.int64).reshape(len(saved.examples), len(ins)),
                scores=saved.scores,
                bits=saved.bits,
                stages=saved.stages,
                clocking=saved.clocking,
                device=saved.device,
                classifier=saved.classifier,
                input_shape=saved.input_shape,
                trials={msgspec.convert(trial["bits"], int): msgspec.convert(trial, Scores) for trial in saved.trials},
                notes=saved.notes,
                counted_area=saved.counted_area,
                ports=msgspec.convert(fields, PortOptions),
            )
            design.evaluate(design.examples)
        return design
