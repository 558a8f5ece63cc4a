"""Fitting: time and error beside pwlf, the time of proofs, samples and the command, and the pictures in the docs.

python benchmarks/fitting.py peer [--segments 16] [--functions sigmoid gelu]
python benchmarks/fitting.py speed
python benchmarks/fitting.py pictures docs/images
"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import knotsmith as ks
from knotsmith import report
from knotsmith.core.files import write_file
from knotsmith.functions import as_target


def timed(work, repeats=3):
    """The best time, and the result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def peer(names, segments):
    import pwlf

    x, dense = np.linspace(-8, 8, 2001), np.linspace(-8, 8, 200_001)
    print("function  method       seconds  speed-up  worst error  mean squared error")
    for name in names:
        function = as_target(name)
        model = pwlf.PiecewiseLinFit(x, function(x), seed=0)
        theirs = timed(partial(model.fitfast, segments), repeats=1)[0]
        results = {"pwlf fitfast": (theirs, model.predict)}
        for objective in ("max", "l2"):
            results[objective] = timed(partial(ks.fit, name, (-8, 8), segments=segments, objective=objective))
        for method, (seconds, curve) in results.items():
            error = curve(dense) - function(dense)
            print(
                f"{name:9} {method:12} {seconds:7.3f} {theirs / seconds:9.1f} "
                f"{np.abs(error).max():12.3g} {np.mean(error**2):19.5g}"
            )


def speed():
    for atol, degree in ((1e-4, 1), (1e-6, 1), (1e-9, 3)):
        seconds, curve = timed(partial(ks.fit, "sigmoid", (-8, 8), atol=atol, degree=degree))
        print(f"sigmoid, atol={atol:g}, degree {degree}: {len(curve)} segments, {curve.status}, {seconds:.3f} s")
    command = [sys.executable, "-m", "knotsmith", "fit", "sigmoid", "--domain", "-8", "8", "--atol", "1e-4"]
    print(f"the whole command: {timed(partial(subprocess.check_output, command), 2)[0]:.2f} s")
    for count in (10**6, 10**7):
        x = np.linspace(-8, 8, count)
        y = np.tanh(x) + np.random.default_rng(0).uniform(-0.005, 0.005, count)
        seconds, curve = timed(partial(ks.fit, (x, y), atol=0.01), 2 if count == 10**6 else 1)
        print(f"{count:,} noisy samples: {len(curve)} segments, {seconds:.2f} s")


def pictures(folder):
    x, sigmoid = np.linspace(-5, 5, 1001), as_target("sigmoid")
    cases = [{"rtol": rtol} for rtol in (0.0005, 0.005, 0.01, 0.05, 0.1)] + [{"atol": 0.01}]
    with report.canvas(height=2.4) as (figure, (axes,)):
        axes.plot(x, sigmoid(x))
        axes.set(xlabel="x", title="1 / (1 + exp(-x))")
    write_file(folder / "park-sigmoid.svg", report.to_svg(figure))
    with report.canvas(2, 3, height=4.6, sharex=True, sharey=True) as (figure, panels):
        for axes, tolerance in zip(panels, cases, strict=True):
            curve = ks.fit("sigmoid", (-5, 5), **tolerance)
            axes.plot(x, sigmoid(x), color="#c3c9d2", linewidth=4)
            axes.plot(curve.breakpoints, curve(curve.breakpoints), "o-", markersize=2.5, linewidth=1)
            ((kind, value),) = tolerance.items()
            axes.set(title=f"{kind}={value:g}: {len(curve)} segments")
    write_file(folder / "park-fits.svg", report.to_svg(figure))
    ks.fit("sigmoid", (-5, 5), atol=0.01).save(folder / "fit-sigmoid.svg")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("peer", "speed", "pictures"))
    parser.add_argument("folder", nargs="?", type=Path, default=Path("docs/images"))
    parser.add_argument("--segments", type=int, default=16)
    parser.add_argument("--functions", nargs="+", default=["sigmoid", "tanh", "gelu", "silu"])
    options = parser.parse_args()
    if options.part == "peer":
        peer(options.functions, options.segments)
    elif options.part == "speed":
        speed()
    else:
        pictures(options.folder)
