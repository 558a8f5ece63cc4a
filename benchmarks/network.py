"""Whole networks, by default and made smaller: accuracy, area, compile time, back ends, and size on a Cortex-M0.

    python benchmarks/network.py california.csv median_house_value --cache /tmp/networks

It trains the default network on the given table, and a 64-32-10 one on scikit-learn's digits. `--quick` stops after the
accuracy, area and time; `--synthesize` adds Yosys and nextpnr, which take minutes.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from knotsmith import NetworkDesign
from knotsmith.cli import main as command
from knotsmith.emit.vectors import sample_codes
from knotsmith.network.codes import encode
from knotsmith.training.folder import is_run
from knotsmith.training.run import load_run

MODES = ([], ["--bits", "8"], ["--max-loss", "0.02"])


def train(folder, data, target):
    if not is_run(folder):
        if not data.exists():
            from sklearn.datasets import load_digits

            load_digits(as_frame=True).frame.to_csv(data, index=False)
        with contextlib.redirect_stdout(io.StringIO()):
            assert command(["train", str(data), "--target", target, "--hidden", "32", "--out", str(folder)]) == 0


def output(line, folder):
    done = subprocess.run(line.split(), cwd=folder, capture_output=True, text=True, check=True)
    return (done.stdout + done.stderr).strip()


def check(design, run, build):
    held_out = encode(design.input_formats, run.test_inputs * run.encoding.input_scale + run.encoding.input_mean)
    codes = np.vstack([held_out, sample_codes(design.circuit, 1000)])
    print(f"  {len(held_out):,} test rows, then extreme and random ones: {design.verify(codes)}")
    warnings = output("cc -std=c99 -Wall -Wextra -fsanitize=undefined network.c network_tb.c -o checked", build)
    print(f"  sanitised C: {output('./checked', build)}; warnings: {warnings or 'none'}")
    print(f"  Verilator's lint: {output('verilator --lint-only -Wall network.v', build) or 'clean'}")
    output("arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb -Os -std=c99 -fstack-usage -c network.c", build)
    flash = output("arm-none-eabi-size network.o", build).splitlines()[1].split()[0]
    stack = sum(int(line.split("\t")[1]) for line in (build / "network.su").read_text().splitlines())
    calls = output("arm-none-eabi-nm -u network.o", build) or "none"
    print(f"  Cortex-M0: {int(flash):,} bytes of flash, at most {stack} of stack; library calls: {calls}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("target")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--synthesize", action="store_true")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    for data, target in ((arguments.data, arguments.target), (arguments.cache / "digits.csv", "target")):
        folder, build = arguments.cache / data.stem, arguments.cache / f"{data.stem}-build"
        train(folder, data, target)
        for mode in MODES:
            start = time.perf_counter()
            words = ["compile", folder, *mode, "--stages", "8", "--out", build, "--force"]
            subprocess.run([sys.executable, "-m", "knotsmith", *words], check=True, stdout=subprocess.DEVNULL)
            seconds = time.perf_counter() - start
            design = NetworkDesign.load(build)
            print(f"{data.stem}, {' '.join(mode) or 'by default'}, in {seconds:.1f} s: {design.summary()}.")
            print(f"  {design.scores} Deviation {design.scores.deviation:.1%}; {design.scores.saturated:.1%} saturate.")
            if not arguments.quick:
                check(design, load_run(folder), build)
            if arguments.synthesize:
                print(f"  {design.synthesize()}")


if __name__ == "__main__":
    main()
