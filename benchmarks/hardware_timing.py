"""What `--clock` gives, and the delay model against nextpnr, on an iCE40 HX8K.

python benchmarks/hardware_timing.py          a sigmoid at four clock rates
python benchmarks/hardware_timing.py check    the model on circuits that it was not fitted to
python benchmarks/hardware_timing.py fit      new figures for circuit/timing.py, from other circuits

`--cache FOLDER` keeps what nextpnr measured, so that only circuits which have changed are placed again.
"""

import argparse
import hashlib
import json
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from sklearn.neural_network import MLPRegressor

import knotsmith as ks
from knotsmith.circuit.packing import Packing
from knotsmith.circuit.timing import HX, Timing, stripped
from knotsmith.compiler.clocked import logic_cost
from knotsmith.compiler.request import Request
from knotsmith.core.ports import PortOptions
from knotsmith.hardware import Hardware
from knotsmith.hardware.clocking import Clocker, chip_for

PLAIN, STREAM = PortOptions(), PortOptions(interface="axis")
RATES = (10, 70, 100, 125, 150, 175, 200)  # MHz; the first leaves nearly every circuit combinational
SHARE_MET = 0.95  # of the fitted circuits, which sets the model's margin

_SIZES = Request(input=ks.Format(8), output=ks.Format(8), name="unit")  # only for its prices


def function(*arguments, **options):
    return partial(ks.compile, *arguments, effort="quick", **options)


def rows_and_targets(columns):
    rows = np.random.default_rng(columns).normal(size=(2000, columns))
    return rows, np.sin(rows[:, 0] * rows[:, 1]) + np.tanh(rows[:, 1:]).sum(axis=1)


def quantised(columns, hidden, bits, activation):
    rows, targets = rows_and_targets(columns)
    model = MLPRegressor(hidden_layer_sizes=hidden, activation=activation, random_state=0)
    return ks.compile_network(model.partial_fit(rows, targets), rows, bits=bits)


def trained(columns, area):
    return ks.compile_network(ks.SplineRegressor(area=area, effort=0.02, teacher=False).fit(*rows_and_targets(columns)))


# By name: how to make the design, and its ports.
FITTED = {
    "tanh 8": (function("tanh", "s8.4", "s8.7"), PLAIN),
    "silu 10 rom": (function("silu", "s10.6", "s10.6", architecture="rom", reductions=False), PLAIN),
    "gelu 12": (function("gelu", "s12.8", "s12.8"), PLAIN),
    "gelu 12 speed": (function("gelu", "s12.8", "s12.8", goal="speed"), PLAIN),
    "sin 12 multipartite": (function("sin(x)", "s12.9", "s12.11", architecture="multipartite"), PLAIN),
    "tanh 12 plain": (function("tanh", "s12.8", "s12.11", architecture="plain-linear"), PLAIN),
    "mish 14": (function("mish", "s14.10", "s14.10"), PLAIN),
    "mish 14 speed": (function("mish", "s14.10", "s14.10", goal="speed"), PLAIN),
    "tanh 16": (function("tanh", "s16.12", "s16.15"), PLAIN),
    "tanh 16 speed": (function("tanh", "s16.12", "s16.15", goal="speed"), PLAIN),
    "exp 18": (function("exp", "s18.16", "u18.15"), PLAIN),
    "sigmoid bf16": (function("sigmoid", "bf16", "bf16"), PLAIN),
    "silu 32": (function("silu", "s32.10", "s32.10"), PLAIN),
    "elu 12 lanes": (function("elu", "s12.8", "s12.8"), PortOptions(interface="axis", lanes=4)),
    "sigmoid 10 stream": (function("sigmoid", "s10.6", "u10.10"), STREAM),
    "bank in a RAM": (function(["gelu", "tanh", "mish"], "s12.8", "s12.8", memory="ram"), STREAM),
    "4-4-1": (partial(quantised, 4, (4,), 6, "tanh"), PLAIN),
    "6-8-4-1": (partial(quantised, 6, (8, 4), 6, "relu"), PLAIN),
    "3-3-1 serial": (partial(quantised, 3, (3,), 5, "relu"), PortOptions(interface="axis", serial=True)),
    "area 300": (partial(trained, 5, 300), PLAIN),
}
# The search for speed chooses among circuits like these, which are fitted without registers.
RIVALS = {
    f"{name} {bits} {architecture}{' unreduced' * (not reductions)}": function(
        name,
        f"s{bits}.{bits - 4}",
        f"s{bits}.{bits - whole}",
        goal="speed",
        architecture=architecture,
        reductions=reductions,
    )
    for name, whole in {"mish": 4, "softsign": 1, "elu": 4, "erf(x/2)": 1}.items()
    for architecture, widths in {
        "rom": (9, 11),
        "multipartite": (11,),
        "linear": (10, 11, 13, 15),
        "quadratic": (15,),
    }.items()
    for bits in widths
    for reductions in (True, False)
}
CHECKED = {
    "softplus 9": (function("softplus", "s9.5", "u9.5"), PLAIN),
    "sigmoid 12": (function("sigmoid", "s12.8", "u12.12"), PLAIN),
    "sigmoid 12 speed": (function("sigmoid", "s12.8", "u12.12", goal="speed"), PLAIN),
    "log 14": (function("log2(1+x)", "u14.14", "u14.14"), STREAM),
    "silu 16": (function("silu", "s16.12", "s16.12"), PLAIN),
    "gelu 16 speed": (function("gelu", "s16.12", "s16.12", goal="speed"), PLAIN),
    "atan 17": (function("atan(x)", "s17.14", "s17.15"), PLAIN),
    "tanh fp16": (function("tanh", "fp16", "fp16"), PLAIN),
    "bank": (function(["silu", "sigmoid"], "s12.8", "s12.8"), PortOptions(lanes=2)),
    "5-6-1": (partial(quantised, 5, (6,), 7, "logistic"), PLAIN),
    "area 500": (partial(trained, 8, 500), STREAM),
}


class Placed(NamedTuple):
    label: str
    hardware: Hardware
    delay_ns: float
    logic_cells: int


def at_each_rate(design, ports):
    """The design's circuit for each rate that it can meet, without repeats."""
    circuit, seen = design.circuit, set()
    clocker = Clocker(circuit, chip_for(circuit, "lut4", ports), None, partial(logic_cost, request=_SIZES))
    for rate in RATES:
        if (fitted := clocker.best(rate)) and (clocking := fitted.clocking(rate)).period_ns not in seen:
            seen.add(clocking.period_ns)
            yield Hardware("unit", circuit, stages=clocking.stages, clocking=clocking, ports=ports)


def place(label, hardware, cache):
    top = hardware.top
    file = cache and cache / f"{hashlib.sha256(f'{top.verilog()}{top.memory_files()}'.encode()).hexdigest()}.json"
    if file and file.exists():
        return Placed(label, hardware, *json.loads(file.read_text()))
    real = hardware.synthesize(families="ice40", hard_blocks=bool(top.blocks))
    if file:
        file.write_text(json.dumps([real.delay_ns, real.logic_cells]))
    return Placed(label, hardware, real.delay_ns, real.logic_cells)


def place_all(cases, cache):
    print("| circuit | MHz asked for | stages | estimated ns | ns | estimated cells | cells |\n|---" + "|--:" * 6 + "|")
    for label, (make, ports) in cases.items():
        for hardware in at_each_rate(make(), ports):
            yield (placed := place(label, hardware, cache))
            asked = hardware.clocking
            cells = [label, asked.clock, asked.stages, f"{asked.period_ns:.1f}", f"{placed.delay_ns:.1f}"]
            print(f"| {' | '.join(map(str, [*cells, round(asked.size), placed.logic_cells]))} |", flush=True)


def estimator(hardware):
    """The estimated period, as a function of the model's figures."""
    chip = chip_for(hardware.circuit, "lut4", hardware.ports)
    plain, stage, rams = stripped(hardware.pipelined, chip)
    packing = Packing(plain)
    return lambda delays: Timing(packing, rams, chip, delays).period(stage, hardware.stages)


def fit(placed):
    """Least squares in the logarithm. A pull to the present figures settles those that the circuits barely show."""
    estimators, real = [estimator(each.hardware) for each in placed], np.log([each.delay_ns for each in placed])
    start = np.array(HX[:-1])

    def errors(figures):
        return np.log([estimate(HX._make([*figures, 1])) for estimate in estimators]) - real

    def residuals(figures):
        return np.concatenate([errors(figures), 0.15 * (figures / start - 1)])

    figures = least_squares(residuals, start, bounds=(0.01, 10), x_scale=start, diff_step=0.03, max_nfev=8).x.round(2)
    print(f"Standard deviation: {errors(figures).std():.1%}")
    return HX._make([*figures.tolist(), round(float(np.exp(np.quantile(-errors(figures), SHARE_MET))), 2)])


def check(placed):
    ratios = np.array([each.hardware.period_ns / each.delay_ns for each in placed])
    clocked = [each for each in placed if each.hardware.stages]
    met = sum(1000 / each.delay_ns >= each.hardware.clocking.clock for each in clocked)
    print(f"nextpnr meets the clock in {met} of {len(clocked)} pipelines.")
    print(f"It is no slower than the estimate in {(ratios >= 1).sum()} of {len(ratios)} circuits.")
    print(
        "Estimated / routed delay: least {:.2f}, median {:.2f}, most {:.2f}".format(*np.quantile(ratios, [0, 0.5, 1]))
    )


def sigmoid_at_rates(cache):
    print("| `--clock` | stages | estimated cells | logic cells | routed MHz |\n" + "|--:" * 5 + "|")
    for rate in (50, 100, 150, 180):
        design = ks.compile("sigmoid", "s16.12", "u16.16", clock=rate)
        placed = place("sigmoid", design.hardware, cache)
        cells = [rate, design.stages, round(design.clocking.size), placed.logic_cells, round(1000 / placed.delay_ns)]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", nargs="?", choices=["check", "fit"])
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    if cache := arguments.cache:
        cache.mkdir(parents=True, exist_ok=True)
    if arguments.job == "fit":
        rivals = [place(label, make().hardware, cache) for label, make in RIVALS.items()]
        print(fit([*place_all(FITTED, cache), *rivals]))
    elif arguments.job == "check":
        check(list(place_all(CHECKED, cache)))
    else:
        sigmoid_at_rates(cache)


if __name__ == "__main__":
    main()
