"""The CPU kernels' outer loops, compiled by numba for this processor and kept in its disk cache."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic

from knotsmith.kernels import tiling, vector
from knotsmith.kernels.vector import Strip, Variant

# One call's arguments. Tensors are passed by address.
CALL = np.dtype(
    [(name, "i8") for name in ("x", "grad", "out", "table", "bins", "totals")]
    + [("origin", "f8"), ("scale", "f8")]
    + [(name, "i8") for name in ("first", "rows", "lane_rows", "bin_stride", *tiling.Tiling._fields)]
)


def processor() -> tuple[str, str, str]:
    """The triple, name and features that numba compiles for; NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override them."""
    return cpu_target.target_context.codegen().magic_tuple()


@cache
def compile_kernel(variant: Variant) -> Any:
    """A C function `(first_worker, end_worker, call)`."""
    work = _describe(variant)
    # numba notices changes to this file only, and two processes that add to one of its index files can swap their
    # entries. A name of its own for each variant, processor and source text avoids both.
    sources = [Path(str(module.__file__)).read_bytes() for module in (tiling, vector)]
    work.__qualname__ = "work_" + hashlib.sha256(repr((variant, processor(), sources)).encode()).hexdigest()[:24]
    signature = types.void(types.int64, types.int64, numba.from_dtype(CALL))
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(work)
    except (RuntimeError, OSError):  # no folder can be written
        return numba.cfunc(signature, error_model="numpy")(work)


def _describe(variant: Variant) -> Callable[..., None]:
    backward, name = variant.backward, " ".join(map(str, variant[1:]))
    real, real_bytes = (np.float64, 8) if variant.dtype == "float64" else (np.float32, 4)

    def work(first_worker: int, end_worker: int, c: Any) -> None:
        tasks, chunks = c.blocks * c.slices, -(-c.strips // c.chunk)
        line_strips, curve_values = -(-c.tile // c.strip), c.rows * 4
        for worker in range(first_worker, end_worker):
            bins = c.bins + worker * c.copies * c.bin_stride * real_bytes
            copy_bytes = c.bin_stride * real_bytes if c.copies > 1 else 0
            for task in range(worker * tasks // c.workers, (worker + 1) * tasks // c.workers):
                part, block = divmod(task, c.blocks)
                curve = block * c.block_curves
                table = c.table + curve * curve_values * real_bytes
                tile = min(c.tile, c.width - block * c.tile)
                for chunk in range(part * chunks // c.slices, (part + 1) * chunks // c.slices):
                    line, column = divmod(chunk * c.chunk, line_strips)
                    column *= c.strip
                    for _ in range(min(c.chunk, c.strips - chunk * c.chunk)):
                        start = line * c.width + block * c.tile + column
                        length = min(c.strip, tile - column, c.size - start)
                        strip = (c.x, c.grad, c.out, start, length, c.ahead, table, c.rows, c.lane_rows, bins)
                        _run_strip(backward, name, strip, (copy_bytes, c.origin, c.scale, c.first))
                        column += c.strip
                        if column >= tile:
                            line, column = line + 1, 0
                    if backward:
                        count = min(c.block_curves, c.curves - curve) * curve_values
                        totals = _pointer(c.totals + (part * c.curves + curve) * curve_values * 8, np.float64)
                        for copy in range(c.copies):
                            sums = _pointer(bins + copy * copy_bytes, real)
                            for i in range(count):
                                totals[i] += sums[i]
                                sums[i] = 0
                        # The tails have no square or cube, and their sums may have overflowed.
                        for i in range(0, count, curve_values):
                            totals[i + 2] = totals[i + 3] = 0
                            totals[i + curve_values - 2] = totals[i + curve_values - 1] = 0

    return work


@intrinsic(prefer_literal=True)
def _run_strip(typing: Any, backward: Any, name: Any, head: Any, tail: Any) -> Any:
    dtype, lanes, lookup = name.literal_value.split()

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        strip = Strip(*cgutils.unpack_tuple(builder, values[2]), *cgutils.unpack_tuple(builder, values[3]))
        vector.emit_strip(builder, Variant(backward.literal_value, dtype, int(lanes), lookup), strip)

    return types.void(backward, name, head, tail), generate


@intrinsic
def _pointer(typing: Any, address: Any, kind: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(kind.instance_type)(address, kind), generate
