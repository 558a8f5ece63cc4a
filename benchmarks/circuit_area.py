"""Area and delay of function units in each mode, beside FloPoCo's figures and beside textbook designs.

    python benchmarks/circuit_area.py flopoco_area.csv              # against FloPoCo
    python benchmarks/circuit_area.py                               # other functions and widths, mode against mode
    python benchmarks/circuit_area.py flopoco_area.csv --textbook   # every measure, beside plain designs

The file has the columns function, input and output, and may have flopoco_lut4, flopoco_lut6 and flopoco_ns.
Needs Yosys and nextpnr.
"""

import argparse
import csv
import itertools
import json
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import knotsmith as ks
from knotsmith.tools.programs import run, scratch

MODES = {"default": {}, "lut6": {"device": "lut6"}, "speed": {"goal": "speed"}}
# No price or setting was fitted to these.
OTHERS = [
    ("erf", "s7.5", "s7.6"),
    ("softplus(2*x)/2", "s9.6", "u9.7"),
    ("cos(x)", "s10.7", "s10.8"),
    ("log2(1+x)", "u11.11", "u11.11"),
    ("gelu(x-1)", "s12.8", "s12.8"),
    ("selu", "s13.10", "s13.9"),
    ("sigmoid(x-0.7)", "s14.10", "u14.14"),
    ("exp(-x)", "u15.12", "u15.15"),
    ("x*tanh(x)", "s17.14", "u17.15"),
    ("1/(1+x)", "u18.18", "u18.18"),
]


class Measured(NamedTuple):
    lut4: int
    lut6: int
    ns: float


def xilinx_luts(design) -> int:
    """As FloPoCo's were counted. Unlike `--synthesize`, this lets Yosys join LUTs by the slices' multiplexers."""
    steps = f"synth_xilinx -flatten -nodsp -nobram -nosrl -noiopad -top {design.name}; write_json unit.json"
    with scratch({"unit.v": design.hardware.top.verilog()}) as folder:
        run(["yosys", "-q", "-p", f"read_verilog -sv unit.v; {steps}"], folder)
        cells = json.loads((folder / "unit.json").read_bytes())["modules"][design.name]["cells"]
    return sum(cell["type"].startswith("LUT") for cell in cells.values())


def measured(case: dict[str, str], mode: str) -> Measured:
    design = ks.compile(case["function"], case["input"], case["output"], **MODES[mode])
    counts = design.synthesize(families="ice40")
    return Measured(counts.lut4, xilinx_luts(design), round(counts.delay_ns, 1))


def beaten(modes: dict[str, Measured]) -> list[str]:
    """The modes that another beats in both delay and area, counted on the beaten mode's own device."""
    found = []
    for (name, own), (rival_name, rival) in itertools.permutations(modes.items(), 2):
        is_smaller = rival.lut6 < own.lut6 if name == "lut6" else rival.lut4 < own.lut4
        found += [f"{name}, by {rival_name}"] * (is_smaller and rival.ns < own.ns)
    return found


def each_mode(cases: list[dict[str, str]]) -> None:
    print("Each mode's cell has its LUT4s, LUT6s and nanoseconds.\n")
    print(f"| function | formats | FloPoCo | {' | '.join(MODES)} | beaten |\n|---|---|{'--:|' * 4}---|")
    ratios: dict[str, list[float]] = {figure: [] for figure in Measured._fields}
    for case in cases:
        modes = {mode: measured(case, mode) for mode in MODES}
        theirs = [case.get(f"flopoco_{figure}") for figure in Measured._fields]
        if all(theirs):
            for (figure, found), their, ours in zip(ratios.items(), theirs, modes.values(), strict=True):
                found.append(float(their) / getattr(ours, figure))
        cells = [case["function"], f"{case['input']} to {case['output']}", ", ".join(filter(None, theirs))]
        cells += [*(", ".join(map(str, ours)) for ours in modes.values()), "; ".join(beaten(modes))]
        print(f"| {' | '.join(cells)} |", flush=True)
    for figure, found in ratios.items():
        if found:
            print(f"FloPoCo's {figure} over ours: geometric mean {geometric_mean(found):.2f}, least {min(found):.2f}")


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
    parser.add_argument("cases", type=Path, nargs="?")
    parser.add_argument("--textbook", action="store_true")
    parser.add_argument("--rom-bits", type=int, default=16, help="the widest plain ROM; 16 bits takes minutes each")
    options = parser.parse_args()
    rows = [dict(zip(("function", "input", "output"), case, strict=True)) for case in OTHERS]
    rows = list(csv.DictReader(options.cases.read_text().splitlines())) if options.cases else rows
    against_textbook(rows, options.rom_bits) if options.textbook else each_mode(rows)
