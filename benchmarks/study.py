"""The tables of docs/study.md: `knotsmith study` with default settings, a fixed GELU and equal-parameter arms.

Example: python benchmarks/study.py california.csv concrete.csv digits diabetes wine breast_cancer
A name without a suffix is a data set that scikit-learn ships. In a file, the last column is the target.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from sklearn import datasets

from knotsmith.study.comparison import run_study
from knotsmith.tables import read_table
from knotsmith.training.data.dataset import read_dataset
from knotsmith.training.settings import STUDIED, Settings

PAIRS = [("hermite", other) for other in ("tanh", "relu", "gelu", "tanh-wide", "relu-wide", "gelu-wide", "catmull-rom")]
PAIRS += [("bspline", "catmull-rom")]


def load(name):
    if Path(name).suffix:
        return read_dataset(name, read_table(name).names[-1])
    with tempfile.TemporaryDirectory() as folder:
        getattr(datasets, f"load_{name}")(as_frame=True).frame.to_csv(Path(folder, "data.csv"), index=False)
        return read_dataset(Path(folder, "data.csv"), "target")


def measure(name):
    return run_study(load(name), Settings(), activations=[*STUDIED, "gelu"], equal_parameters=True)


def report(name, study):
    print(f"\n{name}: {len(study.dataset.target):,} rows\n")
    columns = ["hidden", "parameters", f"test_{study.metric}", "seconds_per_step"]
    columns += [f"{cost}_to_{goal}_loss" for goal in ("common", "tanh") for cost in ("steps", "seconds")]
    print("| arm |", " | ".join(columns), "|\n" + "|---" * (len(columns) + 1) + "|")
    for arm in study.arms:
        values = map(study.summary(arm).get, columns)
        print(f"| {arm} |", " | ".join(f"{v:.4g}" if isinstance(v, float) else str(v) for v in values), "|")
    print("\n| arm | against | test error | steps | seconds |\n|---|---|---|---|---|")
    for pair in PAIRS:
        c = study.compare(*pair)
        cells = [f"{i.estimate:.3g} [{i.low:.3g}, {i.high:.3g}] {i.verdict}" for i in (c.error, c.steps, c.seconds)]
        print("|", " | ".join([*pair, *cells]), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="+")
    torch.set_num_threads(1)
    for data in parser.parse_args().data:
        report(data, measure(data))
