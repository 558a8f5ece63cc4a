"""Test error against iCE40 LUT4s, for spline and ReLU networks of the same shapes and widths in bits.

    python benchmarks/network_area.py california.csv median_house_value --cache /tmp/area --plot area.svg

Both kinds are trained with the default settings on the same split, and go through the same compiler. Yosys counts every
design that the estimate puts on, or within a tenth of, its own kind's best curve. Finished steps are kept in the cache.
"""

import argparse
import contextlib
import io
import json
from itertools import product
from pathlib import Path

import numpy as np

from knotsmith import report
from knotsmith.cli import main as command
from knotsmith.core.files import write_file
from knotsmith.network.options import NetworkOptions
from knotsmith.training.hardware import compile_run
from knotsmith.training.run import is_run, load_run

KINDS = {"hermite": "spline", "relu": "ReLU"}
SHAPES = ("2", "4", "8", "16", "32", "64", "4 4", "8 4", "8 8", "16 8", "16 16", "32 16")
BITS = (5, 6, 7, 8, 10)


def trained(arguments, kind, shape):
    folder = arguments.cache / f"{kind}-{shape.replace(' ', '-')}-seed{arguments.seed}"
    if not is_run(folder):
        words = ["train", arguments.data, "--target", arguments.target, "--activation", kind, "--out", str(folder)]
        with contextlib.redirect_stdout(io.StringIO()):
            assert command([*words, "--seed", str(arguments.seed), "--hidden", *shape.split()]) == 0
    return load_run(folder)


def best(points, area, margin=1.0):
    """The points that no other beats in both error and area, by more than the margin in area."""
    return [p for p in points if not any(q["error"] < p["error"] and q[area] * margin <= p[area] for q in points)]


def measure(arguments, kind):
    path = arguments.cache / f"{kind}-seed{arguments.seed}.json"
    if path.exists():
        return json.loads(path.read_text())
    runs = {shape: trained(arguments, kind, shape) for shape in SHAPES}
    designs = {
        (shape, bits): compile_run(runs[shape], NetworkOptions(bits=bits)) for shape, bits in product(SHAPES, BITS)
    }
    points = [
        {"shape": shape, "bits": bits, "error": design.scores.fixed_score, "estimate": design.estimates["lut4"]}
        for (shape, bits), design in designs.items()
    ]
    for point in best(points, "estimate", 1.1):
        point["lut4"] = designs[point["shape"], point["bits"]].synthesize(timing=False).lut4
    path.write_text(json.dumps(points))
    return points


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("target")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    counted = {kind: [point for point in measure(arguments, kind) if "lut4" in point] for kind in KINDS}
    fronts = {kind: sorted(best(points, "lut4"), key=lambda point: point["lut4"]) for kind, points in counted.items()}

    print("| test NRMSE at most | spline LUT4s (shape, bits) | ReLU LUT4s (shape, bits) | ReLU / spline |")
    print("|---|---|---|---|")
    ratios = []
    for level in np.arange(56, 43, -1) / 100:
        firsts = [next((point for point in front if point["error"] <= level), None) for front in fronts.values()]
        cells = [f"{p['lut4']:,} ({p['shape'].replace(' ', '-')}, {p['bits']})" if p else "not reached" for p in firsts]
        if all(firsts):
            ratios.append(firsts[1]["lut4"] / firsts[0]["lut4"])
        if any(firsts):
            print(f"| {level:.2f} | {' | '.join(cells)} | {f'{ratios[-1]:.2f}' if all(firsts) else ''} |")
    print(f"Geometric mean of the ratios: {np.exp(np.mean(np.log(ratios))):.2f}")
    errors = [point["estimate"] / point["lut4"] for points in counted.values() for point in points]
    print("Estimate / Yosys, quartiles:", np.round(np.quantile(errors, [0.25, 0.5, 0.75]), 2))

    if arguments.plot:
        with report.canvas(height=4) as (figure, (axes,)):
            for (kind, label), color in zip(KINDS.items(), report.COLORS, strict=False):
                axes.plot(*np.array([(p["lut4"], p["error"]) for p in counted[kind]]).T, "o", ms=3, color=color)
                front = np.array([(p["lut4"], p["error"]) for p in fronts[kind]]).T
                axes.step(*front, where="post", color=color, label=label)
            axes.set(xscale="log", xlabel="iCE40 LUT4s", ylabel="test NRMSE, in fixed point")
            axes.legend()
        write_file(arguments.plot, report.to_svg(figure), overwrite=True)


if __name__ == "__main__":
    main()
