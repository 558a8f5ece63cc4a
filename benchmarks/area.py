"""Test score against synthesised area, for networks that are trained for area.

python benchmarks/area.py measure train.csv test.csv --area 150 300 600 --seeds 0 1 2 >> california.jsonl
python benchmarks/area.py plot front.svg --table California california.jsonl peers.csv

The tables hold numbers, with the target last. `measure` prints a line of JSON for each network; --front trains each
seed's areas in one command. A file of peers has the columns tool, score, logic_cells and lut6. `plot` also prints each
area's gain: what the best of the peers needs for the same score, over what we need.
"""

import argparse
import json
import re
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pandas as pd

import knotsmith as ks
from knotsmith import report
from knotsmith.cli import main
from knotsmith.core.files import write_file
from knotsmith.emit.verilog import verilog
from knotsmith.tools import synthesize
from knotsmith.tools.programs import run

UNITS = {"lut4": "logic_cells", "lut6": "lut6", "asic": "gates"}


def area_of(circuit, device="lut4"):
    """Packed iCE40 cells, Xilinx LUT1 to LUT6, or gates."""
    if device == "asic":
        return synthesize(circuit, families="gates").gates
    if device == "lut6":
        cells = synthesize(circuit, families="xilinx").cells["xilinx"]
        return sum(count for cell, count in cells.items() if cell.startswith("LUT"))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "net.v").write_text(verilog(circuit, "net"))
        run(["yosys", "-q", "-p", "read_verilog -sv net.v; synth_ice40 -nobram -top net; write_json net.json"], folder)
        log = run(["nextpnr-ice40", "--hx8k", "--package", "ct256", "--pack-only", "--json", "net.json"], folder)
    return int(re.search(r"ICESTORM_LC:\s+(\d+)", log)[1])


def measure(args):
    target = pd.read_csv(args.train, nrows=1).columns[-1]
    for seed in args.seeds:
        for areas in [args.area] if args.front else [[area] for area in args.area]:
            with tempfile.TemporaryDirectory() as folder:
                words = ["train", args.train, "--target", target, "--test", args.test, "--area", *areas, "--seed", seed]
                words += ["--device", args.device, "--activation", args.activation, "--out", folder]
                with redirect_stdout(sys.stderr):
                    if status := main([str(word) for word in words]):
                        sys.exit(status)
                for budget in areas:
                    trained = ks.load_run(Path(folder, str(budget)) if len(areas) > 1 else folder)
                    line = {"device": args.device, "activation": args.activation, "budget": budget, "seed": seed}
                    line[trained.target.metric] = trained.record[f"test_{trained.target.metric}"]
                    line[UNITS[args.device]] = area_of(trained.network.integers.circuit, args.device)
                    print(json.dumps(line), flush=True)


def joint_front(areas, errors):
    """The points that no smaller one beats, by ascending area."""
    points = pd.DataFrame({"area": areas, "error": errors}).sort_values(["area", "error"])
    return points[points.error < points.error.cummin().shift(fill_value=np.inf)]


def needed(front, errors):
    """Between the front's points. Past its best score this is its largest area, which understates the gain."""
    return np.exp(np.interp(errors, front.error[::-1], np.log(front.area[::-1]), right=-np.inf))


def plot(args):
    with report.canvas(columns=len(args.table), height=3.2) as (figure, panels):
        for axes, (title, results, others) in zip(panels, args.table, strict=True):
            ours, peers = pd.read_json(results, lines=True), pd.read_csv(others)
            is_accuracy = "accuracy" in ours
            ours["error"] = 100 * (1 - ours.accuracy) if is_accuracy else ours.nrmse
            peers["error"] = 100 * (1 - peers.score) if is_accuracy else peers.score
            for (device, activation), rows in ours.groupby(["device", "activation"]):
                unit = UNITS[device]
                rows = rows.assign(gain=needed(joint_front(peers[unit], peers.error), rows.error) / rows[unit])
                gains = rows.groupby("budget").gain.agg(lambda gain: gain.prod() ** (1 / len(gain)))
                print(title, device, activation, rows.groupby("budget")[["error", unit]].mean().join(gains), sep="\n")
            own = ours[(ours.device == "lut4") & (ours.activation == "table")]
            means = own.groupby("budget")[["logic_cells", "error"]].mean()
            axes.plot(means.logic_cells, means.error, "o-", label="knotsmith", linewidth=2.2)
            axes.plot(own.logic_cells, own.error, ".", color=report.COLORS[0], alpha=0.4)
            for tool, rows in peers.groupby("tool"):
                color = {"HGQ-LUT": 1, "HGQ2": 4}.get(tool.partition("+")[0], 2)
                axes.plot(rows.logic_cells, rows.error, "s--", label=tool, color=report.COLORS[color], markersize=3.5)
            axes.set(title=title, xscale="log", xlabel="iCE40 logic cells")
            axes.set_ylabel("test error (%)" if is_accuracy else "test NRMSE")
            axes.set_xticks([150, 300, 600, 1200, 2400])
            axes.minorticks_off()
            axes.legend(fontsize=8)
    write_file(args.picture, report.to_svg(figure), overwrite=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    jobs = parser.add_subparsers(required=True)
    job = jobs.add_parser("measure")
    job.add_argument("train")
    job.add_argument("test")
    job.add_argument("--area", type=int, nargs="+", required=True)
    job.add_argument("--seeds", type=int, nargs="+", default=[0])
    job.add_argument("--device", choices=UNITS, default="lut4")
    job.add_argument("--activation", default="table")
    job.add_argument("--front", action="store_true")
    job.set_defaults(job=measure)
    job = jobs.add_parser("plot")
    job.add_argument("picture")
    job.add_argument("--table", nargs=3, action="append", required=True, metavar=("TITLE", "RESULTS", "PEERS"))
    job.set_defaults(job=plot)
    arguments = parser.parse_args()
    arguments.job(arguments)
