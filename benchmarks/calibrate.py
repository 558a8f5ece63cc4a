"""The compiler's prices against Yosys.

    python benchmarks/calibrate.py check lut4 lut6 asic   # the prices in use, on functions that they were not fitted to
    python benchmarks/calibrate.py fit lut4               # new prices, from other functions

For lut4 and lut6 the prices are those of compiler/mapping/forecast.py, which guess what annealing will leave of a
table. The rest are in compiler/cost.py, for logic that is left to synthesis: plain-lut4 and plain-lut6 serve networks
and the device `blocks`.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from knotsmith.accuracy.reference import FAITHFUL, Reference
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import tighten
from knotsmith.compiler.cost import DEVICES, LUT_SIZES, Device, parts_of
from knotsmith.compiler.heats import with_luts
from knotsmith.compiler.mapping import forecast
from knotsmith.compiler.mapping.fences import fenced
from knotsmith.compiler.search import ARCHITECTURES, EFFORTS, Job, candidates
from knotsmith.compiler.winner import MEASURES
from knotsmith.core.format import Format
from knotsmith.functions import as_target
from knotsmith.tools import synthesize


class Case(NamedTuple):
    formula: str
    whole_bits: int  # of the input, with its sign
    output_sign: str
    output_whole_bits: int


FITTED = [
    Case("mish", 4, "s", 4),
    Case("softsign", 4, "s", 1),
    Case("gaussian", 3, "u", 0),
    Case("elu", 3, "s", 3),
    Case("sin(x)", 3, "s", 1),
    Case("exp", 2, "u", 2),
    Case("atan(x)", 3, "s", 2),
    Case("softplus", 4, "u", 3),
    Case("sigmoid(x, gain=1.3)", 4, "u", 0),
    Case("hardswish", 4, "s", 4),
    Case("tanh(0.8*x)", 4, "s", 1),
    Case("gelu_tanh(1.2*x)/1.2", 4, "s", 4),
]
CHECKED = [
    Case("erf(x-0.3)", 3, "s", 1),
    Case("selu", 3, "s", 4),
    Case("log(3+x)", 2, "u", 1),
    Case("x*exp(-x*x)", 3, "s", 0),
    Case("sqrt(1+x*x)", 3, "u", 3),
]
RIVALS = 3  # of each search: its best candidates of different architectures or reductions


MODELS = {
    **{name: replace(DEVICES[name], lut_inputs=size) for name, size in LUT_SIZES.items()},
    **{f"plain-{name}": DEVICES[name] for name in LUT_SIZES},
    "asic": DEVICES["asic"],
}


class Sample(NamedTuple):
    circuit: Circuit  # as the search prices it, before any annealing
    counted: float  # the compiler's figure for the finished circuit
    real: int


def samples(name: str, cases: list[Case]) -> Iterator[Sample]:
    device, effort = MODELS[name], replace(EFFORTS["normal"], polish=0.3, heats=(1,))
    family, figure = MEASURES[name.removeprefix("plain-")]
    for number, (formula, whole, sign, output_whole) in enumerate(cases):
        for bits in (8 + number % 4, 12 + number % 3):
            x, y = Format.parse(f"s{bits}.{bits - whole}"), Format.parse(f"{sign}{bits}.{bits - output_whole}")
            corridor = Reference.of(as_target(formula), x, y, None).corridor(FAITHFUL)
            job, kinds = Job(x, y, list(ARCHITECTURES), device, effort), {}
            for candidate in candidates(corridor, job, lambda: None):
                kinds.setdefault((candidate.architecture, candidate.reductions), candidate)
            for candidate in list(kinds.values())[:RIVALS]:
                (finished,) = with_luts([candidate], job, lambda: None)
                circuit = tighten(finished.circuit)
                circuit = fenced(circuit, device.lut_inputs) if device.lut_inputs else circuit
                real = getattr(synthesize(circuit, families=family, timing=False), figure)
                yield Sample(tighten(candidate.circuit), finished.cost, real)


def errors(device: Device, found: list[Sample]) -> np.ndarray:
    return np.array([device.cost(parts_of(sample.circuit, device)) / sample.real - 1 for sample in found])


def spread(errors: np.ndarray) -> str:
    return "median error {:.1%}, 90th percentile {:.1%}".format(*np.quantile(np.abs(errors), [0.5, 0.9]))


def check(name: str) -> None:
    device, found = MODELS[name], list(samples(name, CHECKED))
    print(f"{name}, {len(found)} circuits, in the search: {spread(errors(device, found))}", flush=True)
    if device.lut_inputs:
        print(f"  once annealed: {spread(np.array([sample.counted / sample.real - 1 for sample in found]))}")


def fit(name: str) -> None:
    device, found = MODELS[name], list(samples(name, FITTED))
    in_use = forecast.PRICES[device.lut_inputs]._asdict() if device.lut_inputs else device.prices

    def errors_at(prices: np.ndarray) -> np.ndarray:
        if not device.lut_inputs:
            return errors(replace(device, prices=dict(zip(in_use, prices, strict=True))), found)
        forecast.PRICES[device.lut_inputs] = forecast.Roughness(*prices)
        return errors(device, found)

    print(f"{name}, {len(found)} circuits, in use: {spread(errors(device, found))}")
    best = least_squares(errors_at, np.array(list(in_use.values())) + 1e-3, bounds=(0, np.inf), max_nfev=15)
    print(f"  fitted: {spread(best.fun)}", dict(zip(in_use, best.x.round(3).tolist(), strict=True)), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=["check", "fit"])
    parser.add_argument("models", nargs="+", choices=MODELS)
    options = parser.parse_args()
    for model_name in options.models:
        (check if options.job == "check" else fit)(model_name)
