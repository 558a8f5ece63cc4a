"""Time and peak memory of every feature: through Python and the command, cold and warm, small and ten times larger.

python benchmarks/sweep.py                              # every case, in about four minutes
python benchmarks/sweep.py fit table                    # the cases whose names start so
python benchmarks/sweep.py --update docs/benchmarks.md  # also rewrite these cases' rows in that page
"""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

START, END = "<!-- sweep: start -->\n", "<!-- sweep: end -->"
HEADER = [
    "| case | input | Python, cold | Python | its call | MB | command, cold | command | MB |",
    "|---|---|---|---|---|---|---|---|---|",
]
FORMULA = "x*atan(exp(0.7*x))+sin(x)/9"

# This process stays free of NumPy, because a child's peak memory starts from its parent's.
SAMPLES = """
import numpy as np
x = np.linspace(0, 6, {n})
y = np.exp(-x / 3) * np.cos(4 * x) + np.random.default_rng(0).uniform(-0.004, 0.004, {n})
np.savetxt("samples.csv", np.c_[x, y], "%.7f", ",", header="x,y", comments="")
"""
TABLE = """
import numpy as np
random = np.random.default_rng(0)
x, kind = random.normal(size=({n}, 6)), random.integers(3, size={n})
y = np.sin(2 * x[:, 0]) * x[:, 1] + np.abs(x[:, 2]) + kind / 2 + random.normal(0, 0.1, {n})
with open("table.csv", "w") as file:
    file.write("a,b,c,d,e,f,kind,y\\n")
    file.writelines(("%.4f," * 6 + "k%d,%.4f\\n") % tuple(row) for row in np.c_[x, kind, y].tolist())
"""
SAVED_RUN = Path(__file__).parents[1] / "tests/training/run-v1"
HOUSES = """
with open("table.csv", "w") as file:
    file.write("size,age,district\\n")
    file.writelines(f"{{40 + i * 0.37 % 150:.2f}},{{i % 79}},{{('north', 'west')[i % 2]}}\\n" for i in range({n}))
"""
TRAIN = """
import pandas as pd
x = pd.read_csv("table.csv")
y, split = x.pop("y"), len(x) * 4 // 5
ks.SplineRegressor({options}).fit(x[:split], y[:split]).save("{out}", x[split:], y[split:])
"""
PERCEPTRON = """
import torch
torch.manual_seed(0)
layers = [torch.nn.Linear(8, {n}), ks.nn.Spline({n}), torch.nn.Linear({n}, 1)]
layers[1].offset.data.normal_(0, 0.05)
model, x = torch.nn.Sequential(*layers), torch.randn(2000, 8)
"""
LAYER = """
import torch
layer, x = ks.nn.Spline(48), torch.randn({n}, 48, 30, 30, requires_grad=True)
x.clone().backward(x.detach())  # PyTorch imports SymPy on its first backward pass with a given gradient.
"""
BLOCKS = """
import torch
from torch import nn
layers = [m for _ in range({n}) for m in (nn.Conv2d(24, 24, 3, padding=1), nn.BatchNorm2d(24), nn.Mish())]
model, x = nn.Sequential(*layers), torch.randn(8, 24, 20, 20)
"""


@dataclass(frozen=True)
class Case:
    """`{n}` in any text stands for the size. `data` runs beforehand in a process of its own, and is not timed."""

    name: str
    label: str
    sizes: tuple = ("",)
    call: str = ""
    command: str = ""
    setup: str = ""
    data: str = ""
    cold: bool = True  # False where another case compiles the same kernels, or none is used


def fitting(name, label, sizes, keywords, options):
    call = f"ks.fit({FORMULA!r}, (-6, 7), {keywords})"
    return Case(f"fit {name}", label, sizes, call, f"fit {FORMULA} --domain -6 7 {options}")


COMPILE = f"ks.compile({FORMULA!r}, 's{{n}}', 's{{n}}', name='unit')"
QUICK = "design = " + COMPILE.replace("name=", "effort='quick', name=")
COMPILE_COMMAND = f"compile {FORMULA} --input s{{n}} --output s{{n}} --name unit --out out"
CASES = [
    Case("import", "", call="pass", cold=False),
    Case("help", "", command="--help", cold=False),
    # Linear segments grow as the tolerance's square root, and cubic ones as its fourth root.
    fitting("fewest", "atol {n}", ("3e-4", "3e-6"), "atol={n}", "--atol {n}"),
    fitting("cubic", "atol {n}", ("1e-5", "1e-9"), "atol={n}, degree=3", "--atol {n} --degree 3"),
    fitting("max", "{n} segments", (24, 240), "segments={n}", "--segments {n}"),
    fitting("l2", "{n} segments", (24, 240), "segments={n}, objective='l2'", "--segments {n} --objective l2"),
    Case(
        "fit samples",
        "{n:,} rows",
        (100_000, 1_000_000),
        "ks.fit(tuple(np.loadtxt('samples.csv', delimiter=',', skiprows=1).T), atol=0.01)",
        "fit samples.csv --atol 0.01",
        setup="import numpy as np",
        data=SAMPLES,
    ),
    Case("compile", "s{n}", ("9.5", "13.9"), COMPILE + ".write('out')", COMPILE_COMMAND),
    Case("write", "s{n}", ("9.5", "13.9"), "design.write('out')", setup=QUICK, cold=False),
    Case(
        "verify",
        "s{n}",
        ("9.5", "13.9"),
        "design.verify()",
        COMPILE_COMMAND + " --effort quick --verify",
        QUICK,
        cold=False,
    ),
    Case(
        "table",
        "s{n}",
        ("8.4", "16.12"),
        f"ks.runtime_table({FORMULA!r}, 's{{n}}', 's{{n}}', runtime='tflite').write('out')",
        f"table {FORMULA} --runtime tflite --input s{{n}} --output s{{n}} --out out",
        cold=False,
    ),
    Case(
        "compile_network",
        "8-{n}-1",
        (5, 50),
        "ks.compile_network(model, x, 8).write('out')",
        setup=PERCEPTRON,
        cold=False,
    ),
    Case(
        "compile run",
        "9-{n}-1",
        (5, 50),
        command="compile run --out out",
        cold=False,
        data=TABLE.replace("{n}", "1000") + TRAIN.format(options="hidden=[{n}], steps=100", out="run"),
    ),
    Case(
        "train",
        "{n:,} rows",
        (20_000, 200_000),
        TRAIN.format(options="steps=200", out="out"),
        "train table.csv --target y --steps 200 --out out",
        data=TABLE,
    ),
    Case(
        "predict",
        "{n:,} rows",
        (100_000, 1_000_000),
        f"pd.Series(ks.load_run({str(SAVED_RUN)!r}).predict(pd.read_csv('table.csv'))).to_csv('out', index=False)",
        f"predict {shlex.quote(str(SAVED_RUN))} table.csv --out out",
        setup="import pandas as pd",
        data=HOUSES,
        cold=False,
    ),
    Case(
        "study",
        "{n:,} rows",
        (2_000, 20_000),
        command="study table.csv --target y --seeds 3 --steps 50 --out out",
        data=TABLE,
        cold=False,
    ),
    Case(
        "layer",
        "({n}, 48, 30, 30)",
        (20, 200),
        "for _ in range(20): layer(x).backward(x.detach())",
        setup=LAYER,
    ),
    Case("replace_activations", "{n} blocks", (5, 50), "ks.nn.replace_activations(model, x)", setup=BLOCKS, cold=False),
]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    printed: str

    def __str__(self):
        return f"{self.wall:.2f} ({self.cpu:.2f})"


def environment(cache):
    return os.environ | {"NUMBA_CACHE_DIR": str(cache), "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def measure(words, data, cache):
    """Run Python in a fresh folder that holds the data."""
    settings = environment(cache)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        for path in data.iterdir():
            Path(folder, path.name).symlink_to(path)
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *words], cwd=folder, env=settings, stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        log.seek(0)
        printed = log.read()
    if child.returncode:
        sys.exit(f"{shlex.join(words)} failed:\n{printed}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed)


def warm(words, data, cache):
    """A run that had to compile something does not count."""
    start = time.time()
    cost = measure(words, data, cache)
    return measure(words, data, cache) if any(path.stat().st_mtime > start for path in cache.rglob("*.nbc")) else cost


def program(case):
    timed = f"start = time.perf_counter()\n{case.call}\nprint(time.perf_counter() - start)"
    return f"import time, knotsmith as ks\n{case.setup}\n{timed}"


def row(case, size, scratch, cache):
    data = Path(tempfile.mkdtemp(dir=scratch))
    if case.data:
        code = "import knotsmith as ks\n" + case.data.format(n=size)
        subprocess.run([sys.executable, "-c", code], cwd=data, env=environment(cache), check=True)

    def cells(words):
        empty = Path(tempfile.mkdtemp(dir=scratch))
        first = measure(words, data, empty) if case.cold and size == case.sizes[0] else ""
        shutil.copytree(empty, cache, dirs_exist_ok=True)
        cost = warm(words, data, cache)
        return first, cost, f"{cost.megabytes:.0f}"

    python, command = [""] * 4, [""] * 3
    if case.call:
        first, cost, peak = cells(["-c", program(case).format(n=size)])
        python = [first, cost, f"{float(cost.printed.split()[-1]):.2f}", peak]
    if case.command:
        command = cells(["-m", "knotsmith", *shlex.split(case.command.format(n=size))])
    return "| " + " | ".join(map(str, [case.name, case.label.format(n=size), *python, *command])) + " |"


def update(page, rows):
    """Rows of the cases that did not run are kept."""
    before, rest = page.read_text().split(START)
    old, after = rest.split(END)
    lines = [
        line
        for case in CASES
        for line in rows.get(case.name) or [line for line in old.splitlines() if line.startswith(f"| {case.name} |")]
    ]
    page.write_text(before + START + "\n".join(["", *HEADER, *lines, "", END]) + after)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=[""], help=", ".join(case.name for case in CASES))
    parser.add_argument("--update", type=Path, metavar="PAGE", help="rewritten after each case")
    options = parser.parse_args()
    chosen = [case for case in CASES if case.name.startswith(tuple(options.names))]
    if not chosen:
        parser.error("no case has such a name")
    print(*HEADER, sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        for case in chosen:
            rows = [row(case, size, scratch, Path(scratch, "cache")) for size in case.sizes]
            print(*rows, sep="\n", flush=True)
            if options.update:
                update(options.update, {case.name: rows})
