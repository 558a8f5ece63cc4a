"""Compile Q16.16 units, and run each one's C on all 2^32 input codes against the C library's doubles.

python benchmarks/wide_sweep.py [sigmoid gelu rsqrt reciprocal log] [--synthesize]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import knotsmith as ks

# The target, its formats, and its value in C. Past 40 the short cuts are right to 1e-17, and save most of the calls.
UNITS = {
    "sigmoid": ("sigmoid", "s32.16", "s32.16", "fabs(x) > 40 ? x > 0 : 1 / (1 + exp(-x))"),
    "gelu": ("gelu", "s32.16", "s32.16", "fabs(x) > 40 ? (x > 0) * x : x * erfc(-x / sqrt(2)) / 2"),
    "rsqrt": ("rsqrt", "u32.16", "u32.16", "1 / sqrt(x)"),
    "reciprocal": ("1/x", "s32.16", "s32.16", "1 / x"),
    "log": ("log(x)", "u32.16", "s32.16", "log(x)"),
}

SWEEP = """
#include <math.h>
#include <stdio.h>
#include "unit.c"

int main(void) {
    static double y[4096];
    double worst = 0;
    long long wrong = 0, count = 0;
    for (long long first = FIRST; first < FIRST + (1LL << 32); first += 4096) {
        for (int i = 0; i < 4096; i++) y[i] = unit(first + i);  /* a loop of its own, so that it is vectorised */
        for (int i = 0; i < 4096; i++, count++) {
            double x = (first + i) / 65536.0, exact = (VALUE) * 65536;
            double error = fabs(y[i] - (exact < LEAST ? LEAST : exact > MOST ? MOST : exact));
            wrong += !(error < 1);
            if (error > worst) worst = error;
        }
    }
    printf("%lld %lld %.6f", count, wrong, worst);
}
"""


def sweep(design, value):
    """How many codes were run, how many are 1 ULP or more off, and the worst error."""
    ends = {"FIRST": design.input.min_code, "LEAST": design.output.min_code, "MOST": design.output.max_code}
    macros = [f"-DVALUE={value}", *(f"-D{name}=({code}LL)" for name, code in ends.items())]
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (design.sources() | {"sweep.c": SWEEP}).items():
            Path(folder, name).write_text(text)
        options = ["-O3", "-march=native", "-fno-math-errno"]
        subprocess.run(["cc", *options, *macros, "sweep.c", "-o", "sweep", "-lm"], cwd=folder, check=True)
        count, wrong, worst = subprocess.run([Path(folder, "sweep")], capture_output=True, check=True).stdout.split()
    return int(count), int(wrong), float(worst)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("units", nargs="*", default=["sigmoid", "gelu", "rsqrt"])
    parser.add_argument("--synthesize", action="store_true", help="also count LUT4s with Yosys")
    parser.add_argument("--no-sweep", action="store_true", help="only compile")
    arguments = parser.parse_args()
    failed = False
    for name in arguments.units:
        *request, value = UNITS[name]
        start = time.perf_counter()
        design = ks.compile(*request, name="unit")
        line = f"{name}: compiled in {time.perf_counter() - start:.1f} s, reports {design.max_error_ulp:.6f} ULP"
        if arguments.synthesize:
            line += f", {design.synthesize(families='ice40', timing=False).lut4:,} LUT4s"
        if not arguments.no_sweep:
            count, wrong, worst = sweep(design, value)
            line += f"; swept {count:,} codes, {wrong:,} not faithful, worst {worst:.6f} ULP"
            failed |= wrong > 0
        print(line, flush=True)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
