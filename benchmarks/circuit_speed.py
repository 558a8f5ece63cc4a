"""How long compiling takes, how fast the C is beside libm, and the clock rate of a pipeline.

python benchmarks/circuit_speed.py [compile] [c] [clock]
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import knotsmith as ks
from knotsmith.circuit.graph import Op
from knotsmith.compiler.cost import word_bytes

# Both sides are called once per element from another file, and then as a whole array.
DRIVER = """#define _POSIX_C_SOURCE 199309L
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "unit.h"
enum { N = 4096 };
float libm(float x);
void libm_array(const float *x, float *y, size_t n);
static double now(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec * 1e9 + t.tv_nsec; }
#define TIME(work) do { double best = 1e18; \\
  for (int r = 0; r < 2000; r++) { double t = now(); work; t = now() - t; if (t < best) best = t; } \\
  printf("%f ", best / N); } while (0)
int16_t codes[N]; uint16_t words[N]; float x[N], y[N];
int main(void) {
  for (int i = 0; i < N; i++) { codes[i] = (int16_t)(rand() % 65536 - 32768); x[i] = codes[i] / 4096.0f; }
  TIME(for (int i = 0; i < N; i++) words[i] = unit(codes[i]));
  TIME(for (int i = 0; i < N; i++) y[i] = libm(x[i]));
  TIME(unit_array(codes, words, N));
  TIME(libm_array(x, y, N));
}
"""
LIBM = """#include <math.h>
#include <stddef.h>
float libm(float x) { return 1 / (1 + expf(-x)); }
void libm_array(const float *x, float *y, size_t n) { for (size_t i = 0; i < n; i++) y[i] = 1 / (1 + expf(-x[i])); }
"""


def compile_time() -> None:
    ks.compile("tanh", "s8.4", "s8.7")
    for bits in (8, 12, 16, 20, 24):
        for name, output in (("sigmoid", f"u{bits}.{bits}"), ("mish", f"s{bits}.{bits - 4}")):
            start = time.perf_counter()
            design = ks.compile(name, f"s{bits}.{bits - 4}", output)
            seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
            best = design.candidates[0]
            print(
                f"{name}, {bits} bits: {seconds:.1f} s, peak {peak:.2f} GB; {best.cost:.0f} LUT4s, {best}", flush=True
            )


def c_time() -> None:
    design = ks.compile("sigmoid", "s16.12", "u16.16", device="cpu", goal="speed", name="unit")
    size = sum(len(node.words) * word_bytes(node.width) for node in design.circuit.nodes if node.op is Op.TABLE)
    print(f"{design.candidates[0]}; {size} bytes of tables")
    with tempfile.TemporaryDirectory() as folder:
        for name, text in (design.sources() | {"driver.c": DRIVER, "libm.c": LIBM}).items():
            Path(folder, name).write_text(text)
        for flags in ("-Os", "-O2", "-O3 -march=native", "-O3 -march=native -ffast-math"):
            subprocess.run(["cc", *flags.split(), "driver.c", "unit.c", "libm.c", "-lm"], cwd=folder, check=True)
            call, libm_call, array, libm_array = map(float, subprocess.check_output([f"{folder}/a.out"]).split())
            print(
                f"{flags}: a call {call:.2f} ns against {libm_call:.2f} ({libm_call / call:.1f}x); "
                f"in an array {array:.2f} ns against {libm_array:.2f} ({libm_array / array:.1f}x)"
            )


def clock_rate() -> None:
    for stages in (0, 4, 6, 8):
        print(
            f"{stages} stages:", ks.compile("sigmoid", "s16.12", "u16.16", stages=stages).synthesize(families="ice40")
        )


if __name__ == "__main__":
    parts = {"compile": compile_time, "c": c_time, "clock": clock_rate}
    for part in sys.argv[1:] or parts:
        parts[part]()
