"""Time the Spline layer on a GPU against GELU, and against its own plain PyTorch form under torch.compile.

python benchmarks/gpu.py           # the main table
python benchmarks/gpu.py --more    # other shapes and knots too
"""

import argparse
import statistics
import sys
import time
from functools import partial

import torch

import knotsmith as ks
from knotsmith.kernels.evaluator import Spec
from knotsmith.kernels.plain import plain_forward

LAST, FIRST = (16384, 4096), (256, 64, 56, 56)
MAIN = [(shape, dtype, {}) for shape in (LAST, FIRST) for dtype in (torch.float32, torch.bfloat16)]
MORE = [
    (LAST, torch.float16, {}),
    ((16381, 4093), torch.bfloat16, {}),
    ((2048, 512, 7, 7), torch.bfloat16, {}),
    (FIRST, torch.bfloat16, {"channels_last": True}),
    (LAST, torch.bfloat16, {"groups": 1}),
    (LAST, torch.bfloat16, {"knots": 31}),
    (LAST, torch.bfloat16, {"knots": 65}),
    (FIRST, torch.bfloat16, {"knots": 65}),
    (LAST, torch.bfloat16, {"knots": 257}),
    (LAST, torch.float64, {}),
    ((128, 20), torch.float32, {}),
]


def seconds(work, calls):
    """Wall-clock time a call, so that Python's share counts wherever the GPU has to wait for it."""
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        work()
    torch.cuda.synchronize()
    return (time.perf_counter() - start) / calls


def race(works):
    """Each one's median microseconds over nine rounds, taken in turn."""
    for work in works:
        seconds(work, 3)
    calls = [min(max(round(0.02 / seconds(work, 1)), 1), 100) for work in works]
    rounds = [[seconds(work, count) for work, count in zip(works, calls, strict=True)] for _ in range(9)]
    return [1e6 * statistics.median(times) for times in zip(*rounds, strict=True)]


def captured(work):
    """`work` as a CUDA graph, which takes the host out of its time."""
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        work()
    return graph.replay


def measure(shape, dtype, with_plain, channels_last=False, **options):
    x, grad = (torch.randn(shape, device="cuda", dtype=dtype) for _ in range(2))
    if channels_last:
        x, grad = (tensor.contiguous(memory_format=torch.channels_last) for tensor in (x, grad))
    x.requires_grad_()
    layer = ks.nn.Spline(shape[1], device="cuda", **options)
    entrants = [(torch.nn.GELU(), [x]), (layer, [x, layer.offset])]
    if with_plain:
        spec = Spec(layer.basis, *layer.domain, layer.dim)
        plain = torch.compile(lambda x: plain_forward(x, layer.points, spec), dynamic=False)
        entrants.append((plain, [x, layer.offset]))

    def both(activation, inputs):
        torch.autograd.grad(activation(x), inputs, grad)

    forwards = race([partial(activation, x) for activation, _ in entrants[:2]])
    eager = race([partial(both, *entrant) for entrant in entrants[:2]])
    graphs = race([captured(partial(both, *entrant)) for entrant in entrants[:2]])
    return [forwards, eager, graphs], race([partial(both, *entrants[2])])[0] if with_plain else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--more", action="store_true")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs an NVIDIA GPU and a CUDA build of PyTorch.")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}; microseconds a call, Spline / GELU\n")
    print("| input | dtype | forward | both passes | both, in a CUDA graph | plain, compiled |")
    print("|---|---|" + "--:|" * 4)
    for shape, dtype, options in MAIN + MORE * arguments.more:
        pairs, plain = measure(shape, dtype, (shape, dtype, options) in MAIN, **options)
        label = ", ".join([str(shape), *(f"{name}={value}" for name, value in options.items())])
        times = " | ".join(f"{spline:,.0f} / {gelu:,.0f} = {spline / gelu:.2f}" for gelu, spline in pairs)
        slower = f"{plain:,.0f} ({plain / pairs[1][1]:.0f}× Spline)" if plain else ""
        print(f"| {label} | {str(dtype).removeprefix('torch.')} | {times} | {slower} |", flush=True)


if __name__ == "__main__":
    main()
