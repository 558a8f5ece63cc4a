"""The delay model against nextpnr, and what pipelining buys, on an iCE40 HX8K.

python benchmarks/hardware_timing.py
"""

import numpy as np

import knotsmith as ks
from knotsmith.circuit.pipeline import pipeline
from knotsmith.circuit.timing import delay
from knotsmith.tools import synthesize

CASES = (
    ("sigmoid", "s16.12", "u16.16", {}, (0, 2, 4, 6, 8)),
    ("mish", "s14.10", "s14.10", {}, (0, 3, 6)),
    ("gelu", "s12.8", "s12.8", {}, (0, 2)),
    ("tanh", "s8.4", "s8.7", {}, (0,)),
    ("silu", "s10.6", "s10.6", {"architecture": "rom"}, (0,)),
    ("sin(x)", "s12.9", "s12.11", {"architecture": "multipartite"}, (0, 3)),
    ("tanh", "s12.8", "s12.11", {"architecture": "plain-linear"}, (0, 3)),
    ("exp", "s18.16", "u18.15", {}, (0, 8)),
)


def main():
    print("| function | input | architecture | stages | logic cells | flip-flops | MHz | ns | estimated ns |")
    print("|---|---|---|---|---|---|---|---|---|")
    ratios = []
    for function, source, result, options, stages in CASES:
        design = ks.compile(function, source, result, **options)
        for count in stages:
            circuit = pipeline(design.circuit, count)
            real = synthesize(circuit, families="ice40")
            ratios.append(delay(circuit) / real.delay_ns)
            cells = [function, source, design.architecture, count, real.logic_cells, real.flip_flops]
            cells += [f"{real.clock_mhz:.0f}", f"{real.delay_ns:.1f}", f"{delay(circuit):.1f}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print("Estimate / nextpnr: least {:.2f}, median {:.2f}, most {:.2f}".format(*np.quantile(ratios, [0, 0.5, 1])))


if __name__ == "__main__":
    main()
