"""Area and compile time of floating-point units, beside the counts of other designs.

    python benchmarks/float_area.py sigmoid tanh gelu silu exp --formats bf16 fp16 e4m3 e5m2 --others COUNTS.csv
    python benchmarks/float_area.py silu --formats fp16 --no-yosys     # only the time

The file has the columns function, format and lut4.
"""

import argparse
import csv
import time
from pathlib import Path

import knotsmith as ks

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("functions", nargs="+")
    parser.add_argument("--formats", nargs="+", default=["bf16"])
    parser.add_argument("--others", type=Path)
    parser.add_argument("--no-yosys", action="store_true")
    options = parser.parse_args()
    rows = csv.DictReader(options.others.read_text().splitlines()) if options.others else []
    others = {(row["function"], row["format"]): int(row["lut4"]) for row in rows}
    ks.compile("tanh", "s6.3", "s6.5")  # loads the compiled search
    print("| function | format | seconds | LUT4s | other | ratio | design |\n|---|---|--:|--:|--:|--:|---|")
    for form in options.formats:
        for function in options.functions:
            start = time.perf_counter()
            design = ks.compile(function, form, form)
            seconds = time.perf_counter() - start
            ours = None if options.no_yosys else design.synthesize(families="ice40", timing=False).lut4
            other = others.get((function, form))
            ratio = f"{other / ours:.2f}" if other and ours else ""
            cells = function, form, f"{seconds:.1f}", ours or "", other or "", ratio, design.candidates[0]
            print("|", " | ".join(map(str, cells)), "|", flush=True)
