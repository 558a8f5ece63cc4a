"""The figures for training in docs/benchmarks.md.

peers FILE      test NRMSE beside scikit-learn's regressors, on the same splits; the last column is the target
commands FILE   seconds and peak memory of train and predict
rows COUNT...   the same on generated tables of these lengths
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from knotsmith.tables import read_table

DEEP = {"hidden": (64, 64), "steps": 15_000, "learning_rate": 0.02, "weight_decay": 0.02}


def peers(path, seeds):
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.ensemble import HistGradientBoostingRegressor
    from sklearn.neural_network import MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from knotsmith import SplineRegressor
    from knotsmith.training.data.dataset import read_dataset

    def mlp(*hidden, **settings):
        network = MLPRegressor(hidden_layer_sizes=hidden, early_stopping=True, max_iter=500, random_state=0, **settings)
        return TransformedTargetRegressor(make_pipeline(StandardScaler(), network), transformer=StandardScaler())

    models = {
        "knotsmith, default": lambda seed: SplineRegressor(random_state=seed),
        "knotsmith, deep": lambda seed: SplineRegressor(**DEEP, random_state=seed),
        "MLPRegressor 100": lambda _: mlp(100),
        "MLPRegressor 64-64": lambda _: mlp(64, 64, learning_rate_init=0.003, n_iter_no_change=30),
        "HistGradientBoostingRegressor": lambda _: HistGradientBoostingRegressor(random_state=0),
    }
    dataset = read_dataset(path, read_table(path).names[-1])
    x, y = dataset.features, dataset.target
    for name, make in models.items():
        scores = []
        for seed in range(seeds):
            learning, test = dataset.split(0.2, seed)
            model = make(seed).fit(x.iloc[learning], y.iloc[learning])
            scores.append(np.sqrt(1 - model.score(x.iloc[test], y.iloc[test])))
        print(f"| {name} | {np.mean(scores):.3f} |", flush=True)


def timed(*words):
    """A command's output, and its seconds and peak memory as text."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "knotsmith", *map(str, words)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"knotsmith {words[0]} failed")
    return output, f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss / 1024:.0f} MB"


def commands(path, target):
    with tempfile.TemporaryDirectory() as folder:
        output, training = timed("train", path, "--target", target, "--out", folder, "--json")
        _, predicting = timed("predict", folder, path, "--out", Path(folder, "predictions.csv"))
    size, score = Path(path).stat().st_size / 2**20, json.loads(output)["test_nrmse"]
    print(f"| {Path(path).name}, {size:.1f} MB | train {training} | predict {predicting} | test NRMSE {score:.4f} |")


def generated(rows):
    """Eight numbers and a label, with a smooth target and noise. Written in parts, to keep this process small."""
    generator = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"{rows}-rows.csv")
        for start in range(0, rows, 50_000):
            x = generator.normal(size=(min(rows - start, 50_000), 8))
            kind = generator.choice(list("abcd"), len(x))
            y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + (kind == "a") + 0.1 * generator.normal(size=len(x))
            frame = pd.DataFrame(x).add_prefix("x").assign(kind=kind, y=y).round(4)
            frame.to_csv(path, mode="a", header=not start, index=False)
        commands(path, "y")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=("peers", "commands", "rows"))
    parser.add_argument("inputs", nargs="+")
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    for given in options.inputs:
        if options.what == "peers":
            peers(given, options.seeds)
        elif options.what == "commands":
            commands(given, read_table(given).names[-1])
        else:
            generated(int(given))
