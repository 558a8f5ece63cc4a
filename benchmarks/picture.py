"""Redraw the README's picture: the most curved activation of a default run, compiled to 12 bits.

python benchmarks/picture.py run/ docs/images/learned.svg
"""

import sys

import numpy as np

import knotsmith as ks
from knotsmith.core.files import write_file
from knotsmith.functions import Curve, as_target
from knotsmith.report import to_svg

run, x = ks.load_run(sys.argv[1]), np.linspace(-4, 4, 200)
curves = [run.curve(f"0:{channel}") for channel in range(len(run.network.layers[0].bias))]
curve = max(curves, key=lambda curve: np.std(curve(x) - as_target("gelu")(x)))
design = ks.compile(Curve(curve, "learned activation"), "s12.9", "s12.8")
print(design)
write_file(sys.argv[2], to_svg(design.plot()), overwrite=True)
