"""The CPU kernels' outer loops: a walk over the tasks, chunks and strips that `tiling` lays out."""

from functools import cache
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from knotsmith.kernels.cpu.threads import compile_task, pointer
from knotsmith.kernels.cpu.tiling import CpuTiling
from knotsmith.kernels.cpu.vector import Strip, Variant, emit_strip

# One call's arguments. Tensors are passed by address; `bins` starts and ends as zeros.
CALL = np.dtype(
    [(name, "i8") for name in ("x", "grad", "out", "table", "bins", "totals")]
    + [("origin", "f8"), ("scale", "f8")]
    + [(name, "i8") for name in ("first", "rows", "lane_rows", "bin_stride", *CpuTiling._fields)]
)


@cache
def compile_kernel(variant: Variant) -> Any:
    # numba can specialise on plain constants only, so the rest of the variant travels as text.
    backward, name = variant.backward, " ".join(map(str, variant[1:]))
    real, real_bytes = (np.float64, 8) if variant.dtype == "float64" else (np.float32, 4)

    def spline(first_worker: int, end_worker: int, c: Any) -> None:
        tasks, chunks = c.blocks * c.slices, -(-c.strips // c.chunk)
        line_strips, curve_values = -(-c.tile // c.strip), c.rows * 4
        copy_bytes = c.bin_stride * real_bytes if c.copies > 1 else 0
        for worker in range(first_worker, end_worker):
            bins = c.bins + worker * c.copies * c.bin_stride * real_bytes
            for task in range(worker * tasks // c.workers, (worker + 1) * tasks // c.workers):
                part, block = divmod(task, c.blocks)
                curve = block * c.block_curves
                table = c.table + curve * curve_values * real_bytes
                totals = pointer(c.totals + (part * c.curves + curve) * curve_values * 8, np.float64)
                count = min(c.block_curves, c.curves - curve) * curve_values if backward else 0
                tile = min(c.tile, c.width - block * c.tile)
                for i in range(count):
                    totals[i] = 0
                for chunk in range(part * chunks // c.slices, (part + 1) * chunks // c.slices):
                    line, column = divmod(chunk * c.chunk, line_strips)
                    column *= c.strip
                    for _ in range(min(c.chunk, c.strips - chunk * c.chunk)):
                        start = line * c.width + block * c.tile + column
                        length = min(c.strip, tile - column, c.size - start)
                        elements = c.x, c.grad, c.out, start, length, c.ahead
                        curves = table, c.rows, c.lane_rows, bins, copy_bytes, c.origin, c.scale, c.first
                        _run_strip(backward, name, elements + curves)
                        column += c.strip
                        if column >= tile:
                            line, column = line + 1, 0
                    for copy in range(c.copies):
                        sums = pointer(bins + copy * copy_bytes, real)
                        for i in range(count):
                            totals[i] += sums[i]
                            sums[i] = 0
                # The tails have no square or cube, and their sums may have overflowed.
                for i in range(0, count, curve_values):
                    totals[i + 2] = totals[i + 3] = totals[i + curve_values - 2] = totals[i + curve_values - 1] = 0

    return compile_task(spline, CALL, variant)


@intrinsic(prefer_literal=True)
def _run_strip(typing: Any, backward: Any, name: Any, strip: Any) -> Any:
    dtype, lanes, lookup = name.literal_value.split()
    variant = Variant(backward.literal_value, dtype, int(lanes), lookup)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        emit_strip(builder, variant, Strip(*cgutils.unpack_tuple(builder, values[2])))

    return types.void(backward, name, strip), generate
