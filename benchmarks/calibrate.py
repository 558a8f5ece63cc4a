"""Fit the compiler's cost model to Yosys, and report how well the prices in use predict it.

    python benchmarks/calibrate.py --cache /tmp/calibration

Candidates of every architecture are drawn for seeded functions and widths, and synthesised once into the cache.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from scipy.optimize import nnls

from knotsmith.accuracy.reference import FAITHFUL, Reference
from knotsmith.circuit import serial
from knotsmith.compiler.cost import DEVICES, parts_of
from knotsmith.compiler.search import ARCHITECTURES, EFFORTS, PLAIN, Job, candidates, checked
from knotsmith.core.format import Format
from knotsmith.functions import as_target
from knotsmith.tools import synthesize

# For each: the integer bits of the input, and of the output with its sign.
FUNCTIONS = {
    "mish": (4, "s", 4),
    "softsign": (4, "s", 1),
    "gaussian": (3, "u", 0),
    "elu": (3, "s", 3),
    "sin(x)": (3, "s", 1),
    "exp": (2, "u", 2),
    "atan(x)": (3, "s", 2),
    "softplus": (4, "u", 3),
    "sigmoid(x, gain=1.3)": (4, "u", 0),
    "hardswish": (4, "s", 4),
    "tanh(0.8*x)": (4, "s", 1),
    "gelu_tanh(1.2*x)/1.2": (4, "s", 4),
}
FAMILIES = {"lut4": ("ice40", "lut4"), "lut6": ("xilinx", "lut6"), "asic": ("gates", "gates")}


def collect(cache: Path) -> None:
    random = np.random.default_rng(0)
    for number, (formula, (whole, sign, out_whole)) in enumerate(FUNCTIONS.items()):
        for bits in (8, 9 + number % 3, 12 + number % 4):
            path = cache / f"{number}_{bits}.json"
            if path.exists():
                continue
            x, y = Format.parse(f"s{bits}.{bits - whole}"), Format.parse(f"{sign}{bits}.{bits - out_whole}")
            corridor = Reference.of(as_target(formula), x, y, None).corridor(FAITHFUL)
            job = Job(x, y, list(ARCHITECTURES), DEVICES["lut4"], EFFORTS["normal"])
            found = candidates(corridor, job, lambda: None)
            found = [*found[:4], *random.permutation(found[4:])[:5]]
            plain = Job(x, y, [list(PLAIN)[number % 2]], DEVICES["lut4"], EFFORTS["quick"])
            records = []
            for place, candidate in enumerate([*candidates(corridor, plain, lambda: None)[:1], *found]):
                if passed := checked(candidate, corridor):
                    families = ["ice40", "gates", "xilinx"][: 3 if place % 4 == number % 4 else 2]
                    counts = synthesize(passed[0].circuit, families=families, timing=False).fields()
                    records.append({"circuit": serial.to_fields(passed[0].circuit), **counts})
            path.write_text(json.dumps(records))


def fit(cache: Path) -> None:
    cases = [json.loads(path.read_text()) for path in sorted(cache.glob("*.json"))]
    for name, (_, figure) in FAMILIES.items():
        device = DEVICES[name]
        usable = [(case, record) for case, records in enumerate(cases) for record in records if record[figure]]
        parts = [parts_of(serial.from_fields(record["circuit"]), device) for _, record in usable]
        counts, owners = np.array([record[figure] for _, record in usable]), np.array([case for case, _ in usable])
        amounts = np.array([[found[part] for part in device.prices] for found in parts])
        prices, _ = nnls(amounts / (counts[:, None] + 10), counts / (counts + 10))
        print(f"{name}: {len(counts)} circuits")
        for label, vector in (("in use", np.array(list(device.prices.values()))), ("fitted", prices)):
            predicted = amounts @ vector
            error = np.abs(predicted / counts - 1)
            regrets = [
                counts[rows][predicted[rows].argmin()] / counts[rows].min() - 1
                for rows in (owners == case for case in set(owners))
            ]
            print(
                f"  {label}: median error {np.median(error):.1%}, 90th percentile {np.quantile(error, 0.9):.1%}, "
                f"first choice {np.mean(regrets):.1%} above the best synthesised"
            )
        print("  ", {part: round(float(price), 2) for part, price in zip(device.prices, prices, strict=True)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cache", type=Path, required=True)
    folder = parser.parse_args().cache
    folder.mkdir(parents=True, exist_ok=True)
    collect(folder)
    fit(folder)
