"""LUT4s over the catalogue at every width, to show any bump: a width that costs more than the next one up.

    python benchmarks/circuit_sweep.py [--yosys] [--no-exact-tails] [--bits 6 18] [names ...]

The input spans [-8, 8), or (0, 8) where the function needs it; the output has as many bits, and just holds the values.
"""

import argparse
import itertools
import math

import numpy as np

import knotsmith as ks
from knotsmith.functions import CATALOGUE, as_target


def formats(name: str, bits: int) -> tuple[str, str]:
    signed = not np.isnan(as_target(name)(np.array([-1.0]))).any()
    values = as_target(name)(np.linspace(-7.75 if signed else 0.25, 7.75, 32))
    negative = bool(values.min() < -0.01)
    whole = min(math.ceil(math.log2(np.abs(values).max())), 4) + negative
    return f"{'s' if signed else 'u'}{bits}.{bits - 3 - signed}", f"{'s' if negative else 'u'}{bits}.{bits - whole}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CATALOGUE))
    parser.add_argument("--bits", nargs=2, type=int, default=(6, 18))
    parser.add_argument("--yosys", action="store_true", help="count with Yosys instead of the cost model")
    parser.add_argument("--no-exact-tails", dest="exact_tails", action="store_false")
    options = parser.parse_args()
    widths = range(options.bits[0], options.bits[1] + 1)
    print("| function |", " | ".join(map(str, widths)), "|\n|---|" + "--:|" * len(widths))
    for name in options.names:
        designs = (ks.compile(name, *formats(name, bits), exact_tails=options.exact_tails) for bits in widths)
        counts = [
            design.synthesize(families="ice40", timing=False).lut4
            if options.yosys
            else round(design.candidates[0].cost)
            for design in designs
        ]
        marked = [f"**{a}**" if a > 1.1 * b + 2 else str(a) for a, b in itertools.pairwise([*counts, math.inf])]
        print("|", name, "|", " | ".join(marked), "|", flush=True)


if __name__ == "__main__":
    main()
