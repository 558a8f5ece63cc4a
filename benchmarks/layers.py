"""Time `ks.nn.Spline` on the CPU, as a multiple of `torch.nn.GELU` in the same run.

python benchmarks/layers.py                   # the layer on every case, as a Markdown table
python benchmarks/layers.py --peer compiled   # beside a plain Catmull-Rom under torch.compile, or torchcurves
python benchmarks/layers.py --first-call      # seconds to the first result, cold and from the disk cache
"""

import argparse
import ctypes
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from typing import NamedTuple

import torch
from torch import nn

import knotsmith as ks


class Case(NamedTuple):
    shape: tuple[int, ...]
    dim: int
    note: str = ""
    knots: int = 21
    basis: str = "hermite"
    shared: bool = False
    dtype: torch.dtype = torch.float32
    layout: torch.memory_format = torch.contiguous_format

    @property
    def curves(self):
        return 1 if self.shared else self.shape[self.dim]


CASES = [
    Case((32, 64, 32, 32), 1),
    Case((32, 64, 32, 32), 1, "channels last", layout=torch.channels_last),
    Case((64, 512, 7, 7), 1),
    Case((4096, 512), -1),
    Case((4096, 512), -1, "one curve", shared=True),
    Case((4096, 512), -1, "bfloat16", dtype=torch.bfloat16),
    Case((4096, 512), -1, "65 knots", knots=65),
    Case((4099, 509), -1),
    Case((8, 256, 3072), -1),
    Case((128, 3072), -1),
    Case((128, 20), -1),
    Case((16, 3072), -1),
    Case((1, 3072), -1),
    Case((1, 3072), -1, "`bspline`", basis="bspline"),
    Case((1, 3072), -1, "65 knots", knots=65),
]


class PlainCatmullRom(nn.Module):
    """What one would write first: four control points gathered for each element, clamped to the domain."""

    def __init__(self, case):
        super().__init__()
        self.points = nn.Parameter(torch.randn(case.curves, case.knots + 2))
        shape = [1] * len(case.shape)
        shape[case.dim] = case.curves
        self.register_buffer("starts", (torch.arange(case.curves) * (case.knots + 2)).view(shape))
        self.segments = case.knots - 1

    def forward(self, x):
        u = ((x.float() + 4) * (self.segments / 8)).clamp(0, self.segments)
        cell = u.detach().floor().clamp(max=self.segments - 1)
        t, index = u - cell, cell.long() + self.starts
        a, b, c, d = (self.points.view(-1)[index + step] for step in range(4))
        return (b + t * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a))) / 2).to(x.dtype)


class TorchCurves(nn.Module):
    def __init__(self, case):
        import torchcurves

        super().__init__()
        self.case = case
        self.curves = torchcurves.BSplineCurve(case.curves, 1, knots_config=case.knots + 2, input_map="real.clamp")

    def forward(self, x):
        moved = x.movedim(self.case.dim, -1)
        y = self.curves(moved.reshape(-1, self.case.curves).float() / 4)
        return y.view(moved.shape).movedim(-1, self.case.dim).to(x.dtype)


def compiled(case):
    torch.compiler.reset()
    return torch.compile(PlainCatmullRom(case), dynamic=False)


PEERS = {"compiled": compiled, "torchcurves": TorchCurves}


def keep_freed_memory():
    """glibc hands large freed blocks back to the system, and the page faults then land on either layer by chance."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4  # the names of two settings in malloc.h
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(most_mappings, 0)


def passes(layer, x, grad):
    inputs = x, *layer.parameters()
    return [torch.no_grad()(lambda: layer(x)), lambda: layer(x), lambda: torch.autograd.grad(layer(x), inputs, grad)]


def medians(calls, seconds):
    """Each call's median time. The calls take turns, so that a busy moment slows them all.

    A turn is the better of two calls, since the first finds the caches as the layer before it left them.
    """
    for call in calls:
        call()
    times, end = [[] for _ in calls], time.perf_counter() + seconds
    while len(times[0]) < 3 or time.perf_counter() < end:
        for call, record in zip(calls, times, strict=True):
            record.append(min(timeit.repeat(call, number=1, repeat=2)))
    return [statistics.median(record) for record in times]


def measure(case, peer, seconds):
    """For each layer but GELU, its three times as multiples of GELU's."""
    torch.manual_seed(0)
    x = torch.randn(case.shape, dtype=case.dtype).contiguous(memory_format=case.layout).requires_grad_()
    grad = torch.randn_like(x)
    layers = [nn.GELU(), ks.nn.Spline(case.curves, basis=case.basis, knots=case.knots, dim=case.dim)]
    layers += [PEERS[peer](case)] if peer else []
    columns = [medians(calls, seconds) for calls in zip(*(passes(layer, x, grad) for layer in layers), strict=True)]
    gelu, *others = zip(*columns, strict=True)
    return [[own / base for own, base in zip(times, gelu, strict=True)] for times in others]


FIRST_CALL = """
import time, torch
torch.ones(1, requires_grad=True).sum().backward()
start = time.perf_counter()
import knotsmith as ks
ks.nn.Spline(64)(torch.randn(128, 64, requires_grad=True)).sum().backward()
print(f"{time.perf_counter() - start:.2f} s")
"""


def first_call():
    with tempfile.TemporaryDirectory() as cache:
        for label in ("cold", "from the cache"):
            print(f"import, build, forward and backward, {label}:", end=" ", flush=True)
            subprocess.run([sys.executable, "-c", FIRST_CALL], env=os.environ | {"NUMBA_CACHE_DIR": cache}, check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--peer", choices=PEERS)
    parser.add_argument("--cases", type=int, nargs="+", default=range(len(CASES)), help="row numbers, from 0")
    parser.add_argument("--seconds", type=float, default=0.5, help="for each figure")
    parser.add_argument("--page-faults", action="store_true", help="let glibc hand freed memory back, as by default")
    parser.add_argument("--first-call", action="store_true")
    options = parser.parse_args()
    if options.first_call:
        return first_call()
    if not options.page_faults:
        keep_freed_memory()
    torch.set_num_threads(options.threads)
    print("| input | inference | forward | both passes |\n|---|--:|--:|--:|")
    for case in (CASES[number] for number in options.cases):
        label = f"{case.shape}, {case.note}".removesuffix(", ")
        for name, ratios in zip(
            [label, f"the same, {options.peer}"], measure(case, options.peer, options.seconds), strict=False
        ):
            print(f"| {name} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |", flush=True)


if __name__ == "__main__":
    main()
