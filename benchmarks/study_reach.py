"""How far one update reaches: the change in a curve after one plain gradient step on a single sample."""

import argparse
from pathlib import Path

import numpy as np
import torch

from knotsmith.core.files import write_file
from knotsmith.nn import Spline
from knotsmith.report import canvas, to_svg

BASES = ("linear", "catmull-rom", "bspline", "hermite")
SAMPLE = 0.5  # halfway between two knots, which lie one unit apart


def change(basis, x):
    """The control points that moved, and the curve's change at x relative to its change at the sample."""
    layer = Spline(basis=basis, init="linear", knots=21, domain=(-10, 10), dtype=torch.float64)
    before = layer.curve()
    layer(torch.tensor([SAMPLE], dtype=torch.float64)).backward()
    torch.optim.SGD(layer.parameters(), lr=1).step()
    after = layer.curve()
    return int(layer.offset.count_nonzero()), np.abs((after(x) - before(x)) / (after(SAMPLE) - before(SAMPLE)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, help="write an SVG here")
    options = parser.parse_args()
    x, distances = np.linspace(-10, 10, 801), (1, 2, 3, 4, 6)
    print("| basis | points moved |", " | ".join(map(str, distances)), "|\n" + "|---" * (2 + len(distances)) + "|")
    with canvas(height=3) as (figure, (axes,)):
        for basis in BASES:
            moved, size = change(basis, x)
            size[size < 1e-12] = 0  # rounding in the subtraction
            beyond = " | ".join(f"{size[abs(x - SAMPLE) >= distance - 1e-9].max():.2g}" for distance in distances)
            print(f"| {basis} | {moved} | {beyond} |")
            axes.plot(x - SAMPLE, size.clip(1e-9), label=basis)
        axes.set(yscale="log", ylim=(1e-6, 2), xlabel="distance from the sample, in knots", ylabel="relative change")
        axes.legend()
        if options.picture:
            write_file(options.picture, to_svg(figure), overwrite=True)


if __name__ == "__main__":
    main()
