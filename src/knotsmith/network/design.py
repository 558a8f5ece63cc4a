"""A compiled network: run it, write it, check it, measure it, and open it again."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from knotsmith import report, tools
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.pipeline import MAX_STAGES
from knotsmith.circuit.timing import delay
from knotsmith.compiler.cost import DEVICES, parts_of
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError, require_integer
from knotsmith.core.files import StrPath
from knotsmith.core.format import Format
from knotsmith.core.names import check_identifier
from knotsmith.core.ports import PLAIN_PORTS, PortOptions
from knotsmith.core.stored import reading, to_json, typed
from knotsmith.emit.ports import offsets
from knotsmith.emit.vectors import sample_codes
from knotsmith.hardware import Hardware, HardwareDesign, design_file
from knotsmith.network.c import c_files
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.page import curves, network_page
from knotsmith.network.quantize import encode
from knotsmith.network.saved import formats_of, from_version_1
from knotsmith.network.scores import Scores

FORMAT_VERSION = 2
KEPT_ROWS = 256  # real inputs for the test benches; as many extreme and random ones join them


@dataclass(frozen=True, eq=False, repr=False)
class NetworkDesign(HardwareDesign):
    name: str
    network: IntegerNetwork
    bits: int | None  # None for a network that was trained in integers
    stages: int
    input_names: Sequence[str]
    output_names: Sequence[str]
    scores: Scores
    trials: Mapping[int, Scores]  # each width that the search for the fewest bits tried
    examples: Ints  # the input codes of some real rows
    ports: PortOptions = PLAIN_PORTS

    @classmethod
    def of(
        cls,
        network: IntegerNetwork,
        input_names: Sequence[str],
        output_names: Sequence[str],
        rows: Floats,
        *,
        scores: Scores | None = None,
        name: str = "network",
        stages: int = 0,
    ) -> "NetworkDesign":
        """For a network that is already in integers. `rows` are some real inputs, for the test benches."""
        examples = encode(network.input_formats, rows[:KEPT_ROWS])
        stages = require_integer("stages", stages, 0, MAX_STAGES)
        scores = scores or Scores(0)
        return cls(check_identifier(name), network, None, stages, input_names, output_names, scores, {}, examples)

    @property
    def input_formats(self) -> tuple[Format, ...]:
        return self.network.input_formats

    @property
    def output_formats(self) -> tuple[Format, ...]:
        return self.network.output_formats

    @property
    def widths(self) -> list[int]:
        return self.network.widths

    @cached_property
    def circuit(self) -> Circuit:
        return self.network.named_circuit(self.input_names, self.output_names)

    @cached_property
    def estimates(self) -> dict[str, float]:
        """For an iCE40 HX, without any outside tool. `synthesize` measures the same things."""
        area = DEVICES["lut4"].cost(parts_of(self.circuit, DEVICES["lut4"]))
        period = delay(self.hardware.pipelined)
        return {"lut4": round(area), "delay_ns": round(period, 1), "clock_mhz": round(1000 / period, 1)}

    def __repr__(self) -> str:
        return f"<NetworkDesign {self.summary}. {self.scores}>"

    def __str__(self) -> str:
        return f"{self.summary}.\n{self.scores}"

    def _repr_html_(self) -> str:
        return report.card(str(self), curves(self))

    @property
    def summary(self) -> str:
        timing = f"latency {self.stages}" if self.stages else "combinational"
        bits = "" if self.bits is None else f"{self.bits} bits, "
        return f"{self.name}: {'-'.join(map(str, self.widths))} network, {bits}{timing}"

    def encode(self, values: ArrayLike) -> Ints:
        """Input codes for real inputs, (..., inputs). Those outside the calibrated range saturate."""
        real = self._shaped("inputs", values).astype(np.float64)
        if np.isnan(real).any():
            raise InputError("An input is NaN, which has no code. Remove or fill the missing values first.")
        return encode(self.input_formats, real)

    def evaluate(self, codes: ArrayLike) -> Ints:
        """Output codes for input codes, (..., inputs): bit for bit what the HDL and the C give."""
        given = self._shaped("codes", codes)
        low, high = np.array(self.network.ranges[: len(self.input_formats)]).T
        if given.dtype.kind not in "iub" or (given < low).any() or (given > high).any():
            raise InputError("Input codes must be integers within their formats. Get them from encode(values).")
        rows = given.reshape(-1, given.shape[-1]).astype(np.int64)
        return self.network(rows).reshape(*given.shape[:-1], len(self.output_formats))

    def decode(self, codes: ArrayLike) -> Floats:
        """Real outputs for output codes."""
        scales, zero_points = np.array([(form.scale, form.zero_point) for form in self.output_formats]).T
        if not (np.ptp(scales) or np.ptp(zero_points)):
            return self.output_formats[0].decode(codes)
        return (np.asarray(codes) - zero_points) * scales

    def __call__(self, values: ArrayLike) -> Floats:
        """Real outputs for real inputs, through the integer network."""
        return self.decode(self.evaluate(self.encode(values)))

    def _shaped(self, what: str, values: Any) -> np.ndarray:
        if hasattr(values, "detach"):
            values = values.detach().cpu().double() if values.is_floating_point() else values.cpu()
        array = np.asarray(values)
        if array.shape[-1:] != (len(self.input_formats),) or array.dtype.kind not in "iubf":
            raise InputError(
                f"The {what} are {array.dtype} of shape {array.shape}. Give {self.widths[0]} numbers a row."
            )
        return array

    @cached_property
    def hardware(self) -> Hardware:
        name, header = self.name, [self.summary, str(self.scores)]
        layout = [*header, "A code stands for scale * (code - zero point)."]
        for port, entries in self._ports().items():
            for entry in entries:
                start, form = entry["low_bit"], entry["format"]
                layout.append(f"{port}[{start + entry['bits'] - 1}:{start}] {form}: {entry['name']}")
        return Hardware(
            name,
            self.circuit,
            header=layout,
            stages=self.stages,
            ports=self.ports,
            families=["ice40"],  # since each family takes minutes
            test_codes=self.test_codes(),
            c_files=partial(c_files, self.network, name, header, self.input_names, self.output_names),
        )

    def _ports(self) -> dict[str, list[dict[str, Any]]]:
        sides = {"x": (self.input_names, self.input_formats), "y": (self.output_names, self.output_formats)}
        return {
            port: [
                {"name": name, "format": str(form), **asdict(form), "low_bit": start}
                for name, form, start in zip(names, formats, offsets(formats), strict=False)
            ]
            for port, (names, formats) in sides.items()
        }

    def fields(self) -> dict[str, Any]:
        """What design.json holds, less the weights."""
        ports = self._ports()
        return {
            "name": self.name,
            "bits": self.bits,
            "stages": self.stages,
            **asdict(self.ports),
            "widths": self.widths,
            "inputs": ports["x"],
            "outputs": ports["y"],
            "scores": asdict(self.scores),
            "trials": [{"bits": bits, **asdict(scores)} for bits, scores in self.trials.items()],
            "estimates": self.estimates,
        }

    def test_codes(self) -> Ints:
        """Real rows, then extreme and random ones."""
        return np.vstack([self.examples, sample_codes(self.circuit, KEPT_ROWS)])

    def to_json(self) -> str:
        body = self.fields() | {"network": self.network.to_fields(), "examples": self.examples.tolist()}
        return to_json("network", FORMAT_VERSION, body)

    def page(self, command: str, verification: tools.Verification | None, synthesis: tools.Synthesis | None) -> str:
        return network_page(self, command, verification, synthesis)

    @classmethod
    def load(cls, path: StrPath, name: str | None = None) -> "NetworkDesign":
        """Open a design.json, or the folder that holds it. `name` picks one of a folder's several designs."""
        with reading(design_file(path, name), "network", FORMAT_VERSION) as fields:
            ins, outs = formats_of(fields["inputs"]), formats_of(fields["outputs"])
            if fields["format_version"] == 1:
                network = IntegerNetwork(*from_version_1(ins, fields["layers"], outs))
            else:
                network = IntegerNetwork.from_fields(fields["network"])
            if (network.input_formats, network.output_formats) != (ins, outs):
                raise ValueError("the ports do not match the network")
            design = cls(
                check_identifier(fields["name"]),
                network,
                None if fields["bits"] is None else typed(int, fields["bits"], "bits"),
                require_integer("stages", fields["stages"], 0, MAX_STAGES),
                [str(entry["name"]) for entry in fields["inputs"]],
                [str(entry["name"]) for entry in fields["outputs"]],
                typed(Scores, fields["scores"]),
                {typed(int, trial["bits"], "bits"): typed(Scores, trial) for trial in fields["trials"]},
                np.array(fields["examples"], dtype=np.int64).reshape(len(fields["examples"]), len(ins)),
                msgspec.convert(fields, PortOptions),
            )
            design.evaluate(design.examples)
        return design
