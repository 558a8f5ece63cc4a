"""Checking the printed Verilog, VHDL and C against the evaluator, with the test benches that users get."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError, ToolError, VerificationError, require_choice
from knotsmith.core.progress import progress
from knotsmith.emit.benches import benches
from knotsmith.emit.top import Top
from knotsmith.emit.vectors import every_code, sample_codes, vectors
from knotsmith.tools.programs import attempt, deep_stacks, failure, find, run, scratch

MAX_EXHAUSTIVE_BITS = 24

_BATCH = 1 << 18  # vectors in one run of a simulator
_SAMPLED = 4096
_MAX_BANK_CODES = 1 << 20  # a bank of a whole layer has millions, for which Icarus and GHDL take many minutes
_VERILATOR_MAIN = """#include "Vbench.h"
#include "verilated.h"
double sc_time_stamp() { return 0; }
int main() {
  Vbench *bench = new Vbench;
  for (int clk = 0; !Verilated::gotFinish(); clk = !clk) { bench->clk = clk; bench->eval(); }
}
"""


def _icarus(program: str, name: str, folder: Path) -> list[str]:
    run([program, "-g2005", "-o", "icarus.out", f"{name}_tb.v", f"{name}.v"], folder)
    return [find("vvp") or "vvp", "-n", "icarus.out"]


def _verilator(program: str, name: str, folder: Path) -> list[str]:
    # A clock from C++ builds in a fraction of the time that delays do, and works before Verilator 5.
    (folder / "bench-main.cpp").write_text(_VERILATOR_MAIN)
    options = ["--cc", "--exe", "--build", "-DEXTERNAL_CLOCK", "--prefix", "Vbench", "--top-module", f"{name}_tb"]
    # Building takes longer than simulating, so its four objects are compiled at once, and unoptimised.
    unoptimised = ["-MAKEFLAGS", "-j4 OPT_FAST=-O0 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0", "-Wno-fatal"]
    run([program, *options, *unoptimised, f"{name}_tb.v", f"{name}.v", "bench-main.cpp"], folder)
    return [str(folder / "obj_dir" / "Vbench")]


def _ghdl(program: str, name: str, folder: Path) -> list[str]:
    run([program, "-a", "--std=93", f"{name}.vhd", f"{name}_tb.vhd"], folder)
    run([program, "-e", "--std=93", f"{name}_tb"], folder)
    return [program, "-r", "--std=93", f"{name}_tb"]


def _c(program: str, name: str, folder: Path) -> list[str]:
    run([program, "-std=c99", "-O1", "-o", "c.out", f"{name}_tb.c", f"{name}.c"], folder)
    return [str(folder / "c.out")]


class _Simulator(NamedTuple):
    programs: tuple[str, ...]  # any one of which will do
    build: Callable[[str, str, Path], list[str]]  # builds the bench, and returns the command that runs it


SIMULATORS = {
    "icarus": _Simulator(("iverilog",), _icarus),
    "verilator": _Simulator(("verilator",), _verilator),
    "ghdl": _Simulator(("ghdl",), _ghdl),
    "c": _Simulator(("cc", "gcc", "clang"), _c),
}


@dataclass(frozen=True)
class Verification:
    """Each of `ran` matched the evaluator on all the vectors. False if nothing was there to run."""

    ran: tuple[str, ...]
    missing: tuple[str, ...]
    vectors: int
    exhaustive: bool

    def __bool__(self) -> bool:
        return bool(self.ran)

    def __str__(self) -> str:
        inputs = f"all {self.vectors:,} inputs" if self.exhaustive else f"{self.vectors:,} sampled inputs"
        verdict = f"{', '.join(self.ran)} matched the model on {inputs}." if self.ran else "Nothing was simulated."
        return verdict + (f" Not installed: {', '.join(self.missing)}." if self.missing else "")


def verify(
    top: Top,
    sources: Mapping[str, str],
    codes: Ints | None = None,
    *,
    simulators: str | Sequence[str] | None = None,
) -> Verification:
    """Run `codes` (rows, inputs) through each simulator; by default every code if they are few enough, else a sample.

    A simulator that is asked for by name must be installed.
    """
    programs, missing = _installed(simulators)
    name, circuit, is_exhaustive = top.name, top.circuit, False
    if codes is None:
        every = every_code(circuit, _MAX_BANK_CODES if circuit.channels else 1 << MAX_EXHAUSTIVE_BITS)
        codes = sample_codes(circuit, max(_SAMPLED, 16 * circuit.channels)) if every is None else every
        is_exhaustive = every is not None
    if not len(codes):
        raise InputError("There are no inputs to verify on. Give at least one row of codes.")
    starts = range(0, len(codes) if programs else 0, _BATCH)
    texts = {**sources, **benches(top)}
    with scratch(texts) as folder, deep_stacks(), progress("Simulating", len(programs) * (1 + len(starts))) as advance:
        commands = {}
        for simulator, path in programs.items():
            commands[simulator] = SIMULATORS[simulator].build(path, name, folder)
            advance()
        for start in starts:
            batch = codes[start : start + _BATCH]
            made = vectors(top, batch)
            for file, text in made.files.items():
                (folder / file).write_text(text)
            for simulator, command in commands.items():
                _check(simulator, name, command, folder, len(batch) if simulator == "c" else made.hdl_checks)
                advance()
    return Verification(tuple(programs), missing, len(codes), is_exhaustive)


def _installed(simulators: str | Sequence[str] | None) -> tuple[dict[str, str], tuple[str, ...]]:
    """The program of each simulator that is there, and the names of the others."""
    wanted = [simulators] if isinstance(simulators, str) else list(SIMULATORS if simulators is None else simulators)
    for simulator in wanted:
        require_choice("simulator", simulator, SIMULATORS)
    programs = {simulator: path for simulator in wanted if (path := find(*SIMULATORS[simulator].programs))}
    if not (find("make") and find("g++", "clang++")):
        programs.pop("verilator", None)  # It simulates by building C++.
    missing = tuple(simulator for simulator in wanted if simulator not in programs)
    if missing and simulators is not None:
        needed = SIMULATORS[missing[0]].programs[0] + ", make or a C++ compiler" * (missing[0] == "verilator")
        raise ToolError(f"{needed} is not on PATH. Install it, or leave out {missing[0]!r}.")
    return programs, missing


def _check(simulator: str, name: str, command: Sequence[str], folder: Path, count: int) -> None:
    succeeded, output = attempt(command, folder)
    if mismatch := re.search(r"FAIL: (.*)", output):
        raise VerificationError(f"Under {simulator}, {name} differs from its model: {mismatch[1]} (hexadecimal).")
    if not succeeded or f"PASS: {count} " not in output:
        raise failure(simulator, output)
