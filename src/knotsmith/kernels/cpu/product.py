"""Control points to tables and back on the CPU: `(base + values) @ matrix` in one pass that skips the matrix's zeros.

With few elements to a curve this product, not the spline, is most of a layer's time.
"""

import struct
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

from knotsmith.core.arrays import Floats
from knotsmith.kernels.cpu.threads import compile_task, pointer, run_task

_GROUP = 8  # curves at a time, by 4 columns: enough independent sums to keep the multipliers busy
_GRAIN = 2**17  # multiplications that repay waking a thread
_FIELDS = "values base out curves wide_values wide_out entries sources starts panels depth width"
_CALL, _PACKED = np.dtype([(name, "i8") for name in _FIELDS.split()]), struct.Struct("12q")
_NATIVE = (torch.float32, torch.float64)


class Sparse:
    """A product of matrices, as panels of 4 columns that list only their rows that are not all zero.

    A curve's inputs and every panel's results lie side by side in one array, where later panels find their sources.
    """

    def __init__(self, factors: Sequence[Floats]) -> None:
        depth, self.width = len(factors[0]), factors[-1].shape[1]
        entries: list[Floats] = []
        sources, first = [], 0
        for matrix in factors:
            results = depth + 4 * len(entries)
            padded = np.pad(matrix, ((0, 0), (0, -matrix.shape[1] % 4)))
            for panel in np.hsplit(padded, padded.shape[1] // 4):
                rows = np.flatnonzero(panel.any(axis=1))
                entries.append(panel[rows])
                sources.append(first + rows)
            first = results
        starts = np.cumsum([0, *map(len, sources)])
        self._arrays = np.ascontiguousarray(np.vstack(entries)), np.concatenate(sources), starts
        self.grain = _GRAIN // (4 * _GROUP * int(starts[-1] + 1)) + 1
        self.arguments = *(array.ctypes.data for array in self._arrays), len(entries), depth, self.width


def multiply(values: Tensor, matrix: Sparse, dtype: torch.dtype, base: Tensor | None = None) -> Tensor:
    """Worked in float64 and rounded to `dtype`."""
    if dtype not in _NATIVE:
        return multiply(values, matrix, torch.float32, base).to(dtype)
    values = (values if values.dtype in _NATIVE else values.float()).contiguous()
    base = None if base is None else base.double().contiguous()
    curves = values.shape[0]
    out = values.new_empty((curves, matrix.width), dtype=dtype)
    addresses = values.data_ptr(), 0 if base is None else base.data_ptr(), out.data_ptr()
    call = _PACKED.pack(*addresses, curves, values.dtype == torch.float64, dtype == torch.float64, *matrix.arguments)
    run_task(_task(), -(-curves // _GROUP), matrix.grain, call)
    return out


@cache
def _task() -> Any:
    return compile_task(_product, _CALL)


def _product(begin: int, end: int, c: Any) -> None:
    depth, width = c.depth, c.width
    work = np.zeros((_GROUP, depth + 4 * c.panels))
    narrow_values, wide_values = pointer(c.values, np.float32), pointer(c.values, np.float64)
    narrow_out, wide_out = pointer(c.out, np.float32), pointer(c.out, np.float64)
    base, starts = pointer(c.base, np.float64), pointer(c.starts, np.int64)
    has_base, is_wide_in, is_wide_out = c.base != 0, c.wide_values != 0, c.wide_out != 0
    for first in range(begin * _GROUP, end * _GROUP, _GROUP):
        members = min(_GROUP, c.curves - first)
        for j in range(members):
            at = (first + j) * depth
            for i in range(depth):
                value = wide_values[at + i] if is_wide_in else narrow_values[at + i]
                work[j, i] = value + base[at + i] if has_base else value
        for panel in range(c.panels):
            _multiply_panel(work, c.entries, c.sources, starts[panel], starts[panel + 1], depth + 4 * panel)
        for j in range(members):
            at, results = (first + j) * width, work[j, -(width + -width % 4) :]
            if is_wide_out:
                for i in range(width):
                    wide_out[at + i] = results[i]
            else:
                for i in range(width):
                    narrow_out[at + i] = results[i]


@intrinsic
def _multiply_panel(typing: Any, work: Any, entries: Any, sources: Any, low: Any, high: Any, column: Any) -> Any:
    """`work[:, column : column + 4] = work[:, sources[low:high]] @ entries[low:high]`; those two are addresses."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> None:
        work, entries, sources, low, high, column = values
        work = context.make_array(signature.args[0])(context, b, work)
        four, integer, lane = ir.VectorType(ir.DoubleType(), 4), low.type, ir.IntType(32)
        fmuladd = cgutils.get_or_insert_function(b.module, ir.FunctionType(four, [four] * 3), "llvm.fmuladd.v4f64")
        curves = [b.gep(work.data, [b.mul(b.extract_value(work.shape, 1), integer(j))]) for j in range(_GROUP)]
        sums = [cgutils.alloca_once_value(b, four(0.0)) for _ in curves]
        with cgutils.for_range(b, high, start=low) as loop:
            entry = b.load(b.gep(b.inttoptr(entries, four.as_pointer()), [loop.index]), align=8)
            source = b.load(b.gep(b.inttoptr(sources, integer.as_pointer()), [loop.index]))
            for curve, total in zip(curves, sums, strict=True):
                value = b.insert_element(four(None), b.load(b.gep(curve, [source])), lane(0))
                value = b.shuffle_vector(value, value, ir.VectorType(lane, 4)(None))
                b.store(b.call(fmuladd, [value, entry, b.load(total)]), total)
        for curve, total in zip(curves, sums, strict=True):
            b.store(b.load(total), b.bitcast(b.gep(curve, [column]), four.as_pointer()), align=8)

    return types.void(work, entries, sources, low, high, column), generate
