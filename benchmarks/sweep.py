"""Time and peak memory of every feature: through Python, the command and the emitted C, small and ten times larger.

python benchmarks/sweep.py                              # every case, in about six minutes
python benchmarks/sweep.py area "unit float"            # the cases whose names start so
python benchmarks/sweep.py --warm area                  # with the kernels that earlier runs compiled, and no cold start
python benchmarks/sweep.py --update docs/benchmarks.md  # also rewrite these cases' rows in that page
"""

# This process stays free of NumPy, because a child's peak memory starts from its parent's.

import argparse
import ctypes
import functools
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import timeit
from dataclasses import dataclass
from pathlib import Path

from sweep_cases import CASES

START, END = "<!-- sweep: start -->\n", "<!-- sweep: end -->"
HEADER = [
    "| case | input | cold | Python | its call | MB | command | MB | C, ns |",
    "|---|---|--:|--:|--:|--:|--:|--:|--:|",
]
C_INPUTS = 4096
_ARRAY_FUNCTION = re.compile(r"void (?P<name>\w+)_array\(const (?P<input>\w+)_t \*x, (?P<output>\w+)_t \*y")


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: float
    printed: str
    folder: Path  # where it ran

    def __str__(self):
        return f"{self.wall:.2f} ({self.cpu:.2f})"


def environment(cache):
    """Without a `cache`, numba keeps its kernels where it usually does."""
    settings = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return settings | ({"NUMBA_CACHE_DIR": str(cache)} if cache else {})


def measure(words, data, cache):
    """Run Python in a fresh folder that holds the data."""
    folder = Path(tempfile.mkdtemp(dir=data.parent))
    for path in data.iterdir():
        (folder / path.name).symlink_to(path)
    with tempfile.TemporaryFile("w+") as log:
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, *words], cwd=folder, env=environment(cache), stdout=log, stderr=log)
        _, child.returncode, usage = os.wait4(child.pid, 0)
        wall = time.perf_counter() - start
        log.seek(0)
        printed = log.read()
    if child.returncode:
        sys.exit(f"{shlex.join(words)} failed:\n{printed}")
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed, folder)


def measure_cold(words, data, cache):
    """From an empty cache, whose kernels then join the shared one."""
    empty = Path(tempfile.mkdtemp(dir=data.parent))
    cost = measure(words, data, empty)
    shutil.copytree(empty, cache, dirs_exist_ok=True)
    return cost


def measure_warm(words, data, cache):
    """A run that had to compile something does not count."""
    start = time.time()
    cost = measure(words, data, cache)
    has_compiled = cache and any(path.stat().st_mtime > start for path in cache.rglob("*.nbc"))
    return measure(words, data, cache) if has_compiled else cost


def c_nanoseconds(folder):
    """For one input of the design in this folder, over its test bench's inputs in random order, at -O2."""
    (header,) = folder.glob("*.h")
    function, design = _ARRAY_FUNCTION.search(header.read_text()), json.loads((folder / "design.json").read_text())
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", header.with_suffix(".c"), "-o", folder / "unit.so"], check=True)
    words = (folder / f"{header.stem}_tb.txt").read_text().split()[::2]
    elements = design.get("inputs") or [only_input(design["input"])]
    codes = [code(int(word, 16), each) for word in random.Random(0).choices(words, k=C_INPUTS) for each in elements]
    x = (getattr(ctypes, f"c_{function['input']}") * len(codes))(*codes)
    y = (getattr(ctypes, f"c_{function['output']}") * (C_INPUTS * len(design.get("outputs", [0]))))()
    run = getattr(ctypes.CDLL(str(folder / "unit.so")), f"{function['name']}_array")
    first_curve = [0] if design["kind"] == "bank" else []
    seconds = timeit.repeat(lambda: run(x, y, ctypes.c_size_t(C_INPUTS), *first_curve), number=1, repeat=5)
    return 1e9 * min(seconds) / C_INPUTS


def only_input(form):
    """A function's input, described as a network's are, from a format such as s9.5 or bf16."""
    fixed = re.fullmatch(r"([su])(\d+)\.\d+", form)
    bits = int(fixed[2]) if fixed else 16 if form.endswith("16") else 8
    return {"bits": bits, "signed": form.startswith("s"), "low_bit": 0}


def code(word, element):
    bits = element["bits"]
    value = (word >> element["low_bit"]) % 2**bits
    return value - 2**bits if element["signed"] and value >= 2 ** (bits - 1) else value


@functools.cache
def files_from(program, scratch, cache):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    if program:
        words = [sys.executable, "-c", f"import knotsmith as ks\n{program}"]
        subprocess.run(words, cwd=folder, env=environment(cache), check=True)
    return list(folder.iterdir())


def row(case, size, scratch, cache):
    data = Path(tempfile.mkdtemp(dir=scratch))
    programs = case.data.format(n=size), case.more_data.format(n=size)
    for name, path in {path.name: path for each in programs for path in files_from(each, scratch, cache)}.items():
        (data / name).symlink_to(path)
    timed = f"start = time.perf_counter()\n{case.call}\nprint(time.perf_counter() - start)"
    call = ["-c", f"import time, knotsmith as ks\n{case.setup}\n{timed}".format(n=size)]
    command = ["-m", "knotsmith", *shlex.split(case.command.format(n=size))]
    is_small = size == case.sizes[0]

    cold, in_python, by_command, in_c = "", ["", "", ""], ["", ""], ""
    if case.cold and is_small and cache:
        cold = measure_cold(command if case.command else call, data, cache)
    if case.call and (is_small or not case.is_long):
        cost = measure_warm(call, data, cache)
        in_python = [cost, f"{float(cost.printed.split()[-1]):.2f}", f"{cost.megabytes:.0f}"]
    if case.command:
        cost = measure_warm(command, data, cache)
        by_command = [cost, f"{cost.megabytes:.0f}"]
    if (cost.folder / "out/design.json").is_file():
        in_c = f"{c_nanoseconds(cost.folder / 'out'):,.1f}"
    cells = [case.name, case.label.format(n=size), cold, *in_python, *by_command, in_c]
    return "| " + " | ".join(map(str, cells)) + " |"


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
    parser.add_argument("--warm", action="store_true", help="use numba's usual cache, and time no cold start")
    options = parser.parse_args()
    chosen = [case for case in CASES if case.name.startswith(tuple(options.names))]
    if not chosen:
        parser.error("no case has such a name")
    print(*HEADER, sep="\n")
    with tempfile.TemporaryDirectory() as scratch:
        cache = None if options.warm else Path(scratch, "cache")
        for case in chosen:
            rows = [row(case, size, scratch, cache) for size in case.sizes]
            print(*rows, sep="\n", flush=True)
            if options.update:
                update(options.update, {case.name: rows})
