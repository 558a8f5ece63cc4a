"""Area and delay of the default circuits, beside FloPoCo's counts and beside textbook designs.

    python benchmarks/circuit_area.py flopoco_area.csv              # LUT4s against FloPoCo's
    python benchmarks/circuit_area.py flopoco_area.csv --textbook   # every measure, beside plain designs

The file has the columns function, input, output and flopoco_lut4. Needs Yosys, and nextpnr for --textbook.
"""

import argparse
import csv
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import knotsmith as ks


def against_flopoco(cases: list[dict[str, str]]) -> None:
    print("| function | formats | FloPoCo | knotsmith | ratio | design |\n|---|---|--:|--:|--:|---|")
    wide = []
    for case in cases:
        design = ks.compile(case["function"], case["input"], case["output"])
        ours = design.synthesize(families="ice40", timing=False).lut4
        ratio = int(case["flopoco_lut4"]) / ours
        wide += [ratio] * (design.input.bits >= 12)
        cells = case["function"], f"{design.input} to {design.output}", case["flopoco_lut4"], ours, f"{ratio:.2f}"
        print("|", " | ".join(map(str, cells)), "|", design.candidates[0], "|", flush=True)
    if wide:
        print(f"\nGeometric mean from 12 bits up: {geometric_mean(wide):.2f}")


def against_textbook(cases: list[dict[str, str]], rom_bits: int) -> None:
    print("| function | bits | design | LUT4s | logic cells | LUT6s | gates | delay (ns) |")
    print("|---|--:|---|" + "--:|" * 5)
    for case in cases:
        # A textbook design is only faithful, so none is held to exact tails.
        compiled = partial(ks.compile, case["function"], case["input"], case["output"], exact_tails=False)
        default = compiled()
        designs = {f"**default** ({default.architecture})": default}
        for degree in ("linear", "quadratic", "cubic"):
            if degree in ("linear", default.architecture):
                designs[f"plain {degree}"] = compiled(architecture=f"plain-{degree}", reductions=False)
        if default.input.bits <= rom_bits:
            designs["plain ROM"] = compiled(architecture="rom", reductions=False, rounding="correct")
        for label, design in designs.items():
            counts = design.synthesize()
            delay = f"{counts.delay_ns:.1f}" if counts.delay_ns else "does not fit"
            cells = (
                case["function"],
                design.input.bits,
                label,
                counts.lut4,
                counts.logic_cells,
                counts.lut6,
                counts.gates,
            )
            print("|", " | ".join(map(str, cells)), "|", delay, "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", type=Path)
    parser.add_argument("--textbook", action="store_true")
    parser.add_argument("--rom-bits", type=int, default=16, help="the widest plain ROM; 16 bits takes minutes each")
    options = parser.parse_args()
    rows = list(csv.DictReader(options.cases.read_text().splitlines()))
    against_textbook(rows, options.rom_bits) if options.textbook else against_flopoco(rows)
