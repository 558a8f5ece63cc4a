"""CPU seconds and peak memory to read every column of generated tables: the better of two new processes.

    python benchmarks/tables.py [--against CHECKOUT]

With --against, the same files are also read by the knotsmith in another checkout.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

READ = """
import re, sys, time
from knotsmith.tables import read_table
start = time.process_time()
table = read_table(sys.argv[1], expected=["x0"])
columns = [(table.numbers if table.is_numeric(name) else table.labels)(name) for name in table.names]
seconds = time.process_time() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(f"{seconds:.2f} s, {peak / 1024:.0f} MB", end="")
"""
CASES = [  # what it is, rows, columns of numbers, a column of labels, and how it is saved
    ("commas", 100_000, 9, True, {}),
    ("commas", 1_000_000, 9, True, {}),
    ("commas, numbers only", 1_000_000, 10, False, {}),
    ("semicolons and decimal commas", 1_000_000, 9, True, {"sep": ";", "decimal": ","}),
    ("spaces, numbers only", 1_000_000, 10, False, {"sep": " "}),
    ("commas", 1000, 999, True, {}),
    ("commas", 1000, 9999, True, {}),
]


def write(path, rows, numbers, labels, options):
    """A tenth of the rows, ten times over, since writing is slower than reading."""
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(generator.normal(size=(rows // 10, numbers)).round(4)).add_prefix("x")
    if labels:
        frame = pd.concat([frame, pd.Series(generator.choice(list("abcd"), len(frame)), name="kind")], axis=1)
    header, body = frame.to_csv(index=False, **options).split("\n", 1)
    path.write_text(header + "\n" + 10 * body)


def read(path, checkout):
    environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
    runs = [subprocess.check_output([sys.executable, "-c", READ, path], env=environment, text=True) for _ in range(2)]
    return min(runs, key=lambda text: float(text.split()[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--against", type=Path)
    checkouts = [Path(__file__).parent.parent, *filter(None, [parser.parse_args().against])]
    with tempfile.TemporaryDirectory() as folder:
        for name, rows, numbers, labels, options in CASES:
            write(Path(folder, "table.csv"), rows, numbers, labels, options)
            results = " | ".join(read(Path(folder, "table.csv"), checkout) for checkout in checkouts)
            print(f"| {name} | {rows:,} × {numbers + labels:,} | {results} |", flush=True)
