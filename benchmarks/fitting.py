"""Fitting: counts and least errors, time and error beside pwlf, the time of proofs and samples, and the pictures.

python benchmarks/fitting.py counts [--published counts.csv] [--judge fewest_segments.py]
python benchmarks/fitting.py peer [--segments 16] [--functions sigmoid gelu]
python benchmarks/fitting.py speed
python benchmarks/fitting.py pictures docs/images

The file has the columns expression, low, high, kind (abs or rel), tolerance and segments. The judge is a Python script
that takes `FORMULA LOW HIGH --atol A`, and prints a lower bound on the linear segments, with jumps allowed.
"""

import argparse
import csv
import random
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


def counts(names, published, judge):
    tolerances = (1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 0.1)
    print("segments of the sigmoid at", *tolerances)
    for kind in ("atol", "rtol"):
        for domain, continuous in (((0, 5), False), ((-5, 5), False), ((-5, 5), True)):
            found = [len(ks.fit("sigmoid", domain, continuous=continuous, **{kind: value})) for value in tolerances]
            print(f"  {kind}, {domain}, {'continuous' if continuous else 'with jumps'}:", *found)
    print("least error on [-8, 8] for", *names)
    for segments in (8, 16, 32):
        print(f"  worst, {segments}:", *(f"{ks.fit(name, (-8, 8), segments=segments).max_error:.3g}" for name in names))
    squares = [ks.fit(name, (-8, 8), segments=16, objective="l2").accuracy.rms_error ** 2 for name in names]
    print("  mean squared, 16:", *(f"{square:.3g}" for square in squares))
    if published:
        compare("published counts", list(published_cases(published)))
    if judge:
        compare("the judge's bounds", [judged_case(judge, seed) for seed in range(30)])


def published_cases(path):
    for row in csv.DictReader(path.read_text().splitlines()):
        tolerance = {{"abs": "atol", "rel": "rtol"}[row["kind"]]: float(row["tolerance"])}
        yield row["expression"], (float(row["low"]), float(row["high"])), tolerance, int(row["segments"])


def judged_case(judge, seed):
    """A seeded sum of two smooth or kinked terms, with the judge's count."""
    chance = random.Random(seed)
    shapes = ("sin({})", "tanh({})", "exp(-({})**2)", "log(1+exp({}))", "sqrt(1+({})**2)", "abs({})", "x*erf({})")
    inner = (f"{chance.uniform(0.3, 2):.2f}*x{chance.uniform(-2, 2):+.2f}" for _ in range(2))
    formula = chance.choice("+-").join(chance.choice(shapes).format(line) for line in inner)
    domain, atol = (-chance.randint(1, 5), chance.randint(1, 5)), 10 ** chance.uniform(-3.5, -1.5)
    bound = subprocess.check_output([sys.executable, judge, formula, *map(str, domain), "--atol", str(atol)])
    return formula, domain, {"atol": atol}, int(bound)


def compare(title, cases):
    found = [len(ks.fit(formula, domain, continuous=False, **tolerance)) for formula, domain, tolerance, _ in cases]
    differing = [(case, count) for case, count in zip(cases, found, strict=True) if count != case[-1]]
    print(f"{title}: {len(cases) - len(differing)} of {len(cases)} equal, from {min(found)} to {max(found)} segments")
    for (formula, domain, tolerance, expected), count in differing:
        print(f"  {formula} on {domain}, {tolerance}: {count}, against {expected}")


def peer(names, segments):
    import pwlf

    x, dense = np.linspace(-8, 8, 2001), np.linspace(-8, 8, 200_001)
    rows = {
        "worst error, ours / pwlf, ×1e-3": [],
        "mean squared error, our `l2` / pwlf, ×1e-6": [],
        "seconds, ours / pwlf": [],
    }
    worst, squares, seconds = rows.values()
    for name in names:
        function = as_target(name)
        model = pwlf.PiecewiseLinFit(x, function(x), seed=0)
        their_seconds = timed(partial(model.fitfast, segments), repeats=1)[0]
        our_seconds, minimax = timed(partial(ks.fit, name, (-8, 8), segments=segments))
        least_squares = ks.fit(name, (-8, 8), segments=segments, objective="l2")
        ours, l2, theirs = (1e3 * (curve(dense) - function(dense)) for curve in (minimax, least_squares, model.predict))
        worst.append(f"{np.abs(ours).max():.2f} / {np.abs(theirs).max():.2f}")
        squares.append(f"{np.mean(l2**2):.2f} / {np.mean(theirs**2):.2f}")
        seconds.append(f"{our_seconds:.3f} / {their_seconds:.2f}")
    print(f"| | {' | '.join(names)} |\n|---|" + "--:|" * len(names))
    for label, cells in rows.items():
        print(f"| {label} | {' | '.join(cells)} |")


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
    write_file(folder / "park-sigmoid.svg", report.to_svg(figure), overwrite=True)
    with report.canvas(2, 3, height=4.6, sharex=True, sharey=True) as (figure, panels):
        for axes, tolerance in zip(panels, cases, strict=True):
            curve = ks.fit("sigmoid", (-5, 5), **tolerance)
            axes.plot(x, sigmoid(x), color="#c3c9d2", linewidth=4)
            axes.plot(curve.breakpoints, curve(curve.breakpoints), "o-", markersize=2.5, linewidth=1)
            ((kind, value),) = tolerance.items()
            axes.set(title=f"{kind}={value:g}: {len(curve)} segments")
    write_file(folder / "park-fits.svg", report.to_svg(figure), overwrite=True)
    ks.fit("sigmoid", (-5, 5), atol=0.01).save(folder / "fit-sigmoid.svg")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=("counts", "peer", "speed", "pictures"))
    parser.add_argument("folder", nargs="?", type=Path, default=Path("docs/images"))
    parser.add_argument("--segments", type=int, default=16)
    parser.add_argument("--functions", nargs="+", default=["sigmoid", "tanh", "gelu", "silu"])
    parser.add_argument("--published", type=Path)
    parser.add_argument("--judge", type=Path)
    options = parser.parse_args()
    if options.part == "counts":
        counts(options.functions, options.published, options.judge)
    elif options.part == "peer":
        peer(options.functions, options.segments)
    elif options.part == "speed":
        speed()
    else:
        pictures(options.folder)
