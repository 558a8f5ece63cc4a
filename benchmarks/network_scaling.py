"""Compile time and memory against the number of weights, for wide networks and for deep ones.

    python benchmarks/network_scaling.py

Each network is compiled and written, in a process of its own, at a tenth of the size and at the full size. Linear
growth gives ratios of about 10. Memory is the peak beyond what the imports and the calibration rows take.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
from scipy import sparse

import knotsmith as ks
from knotsmith.functions import as_target
from knotsmith.network.floating import FloatNetwork

ROWS = 64


def layers_of(shape, weights, random):
    def dense(before, after, curve="relu"):
        curves = [as_target(curve)] * after if curve else ()
        return random.normal(0, before**-0.5, (after, before)), np.full(after, 0.5), curves

    if shape == "one sum":
        return [dense(weights, 1, None)]
    if shape == "one weight each":
        return [(sparse.diags_array(random.uniform(1, 2, weights)), np.ones(weights), ())]
    if shape == "one wide layer":
        return [dense(15, weights // 16), dense(weights // 16, 1, None)]
    if shape == "square layer":
        side = round(weights**0.5)
        return [dense(side, side), dense(side, 1, None)]
    relu = [as_target("relu")] * 16
    # Each layer turns its inputs a little, so that the signal neither dies nor grows.
    skews = (random.normal(0, 0.01, (16, 16)) for _ in range(weights // 256))
    return [(np.linalg.solve(np.eye(16) + s - s.T, np.eye(16) - s + s.T), np.full(16, 0.01), relu) for s in skews]


SHAPES = ("one sum", "one weight each", "one wide layer", "square layer", "deep")


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(shape, weights):
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        ks.compile_network(FloatNetwork.chain([([[1, 2]], [0], ())]), random.normal(size=(9, 2))).write(f"{folder}/a")
        model = FloatNetwork.chain(layers_of(shape, weights, random))
        rows = random.normal(size=(ROWS, len(model.input_names)))
        memory, start = peak_megabytes(), time.process_time()
        design = ks.compile_network(model, rows, bits=8)
        middle = time.process_time()
        design.write(f"{folder}/b")
        print(middle - start, time.process_time() - middle, peak_megabytes() - memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--weights", type=int, default=20_000)
    parser.add_argument("--shape", choices=SHAPES, help="measure only this one, in this process")
    arguments = parser.parse_args()
    if arguments.shape:
        return measure(arguments.shape, arguments.weights)
    print("| shape | weights | quantising, CPU s | writing, CPU s | memory, MB |\n|---|---|---|---|---|")
    for shape in SHAPES:
        for weights in (arguments.weights // 10, arguments.weights):
            words = [sys.executable, __file__, "--shape", shape, "--weights", str(weights)]
            figures = map(float, subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout.split())
            print("| {} | {:,} | {:.2f} | {:.1f} | {:.0f} |".format(shape, weights, *figures), flush=True)


if __name__ == "__main__":
    main()
