"""Control points to tables and back on the CPU: `(base + values) @ matrix` in one pass that skips the matrix's zeros.

With few elements to a curve this product, not the spline, is most of a layer's time.
"""

import struct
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
from knotsmith.kernels.native import compile_task, pointer, run_task

_GROUP = 8  # curves at a time, by 4 columns: enough independent sums to keep the multipliers busy
_GRAIN = 2**17  # multiplications that repay waking a thread
_FIELDS = "values base out curves wide_values wide_out matrix bands depth width"
_CALL, _PACKED = np.dtype([(name, "i8") for name in _FIELDS.split()]), struct.Struct("10q")
_NATIVE = (torch.float32, torch.float64)


class Banded:
    """A matrix in panels of 4 columns, each with the range of its rows that are not all zero."""

    def __init__(self, matrix: Floats) -> None:
        self.depth, self.width = matrix.shape
        padded = np.pad(matrix, ((0, 0), (0, -self.width % 4)))
        self._panels = np.ascontiguousarray(padded.reshape(self.depth, -1, 4).swapaxes(0, 1))
        used = self._panels.any(axis=2)
        self._bands = np.stack([used.argmax(axis=1), self.depth - used[:, ::-1].argmax(axis=1)], axis=1)
        self.grain = max(_GRAIN // (4 * _GROUP * int(np.diff(self._bands).sum())), 1)
        self.arguments = self._panels.ctypes.data, self._bands.ctypes.data, self.depth, self.width


def multiply(values: Tensor, matrix: Banded, dtype: torch.dtype, base: Tensor | None = None) -> Tensor:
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
    depth, width, panels = c.depth, c.width, -(-c.width // 4)
    inputs, outputs = np.zeros((_GROUP, depth)), np.zeros((_GROUP, 4 * panels))
    narrow_values, wide_values = pointer(c.values, np.float32), pointer(c.values, np.float64)
    narrow_out, wide_out = pointer(c.out, np.float32), pointer(c.out, np.float64)
    base, bands = pointer(c.base, np.float64), pointer(c.bands, np.int64)
    has_base, is_wide_in, is_wide_out = c.base != 0, c.wide_values != 0, c.wide_out != 0
    for first in range(begin * _GROUP, end * _GROUP, _GROUP):
        members = min(_GROUP, c.curves - first)
        for j in range(members):
            at = (first + j) * depth
            for i in range(depth):
                value = wide_values[at + i] if is_wide_in else narrow_values[at + i]
                inputs[j, i] = value + base[at + i] if has_base else value
        for panel in range(panels):
            _multiply_panel(
                inputs, c.matrix + 32 * depth * panel, bands[2 * panel], bands[2 * panel + 1], outputs, panel
            )
        for j in range(members):
            at = (first + j) * width
            if is_wide_out:
                for i in range(width):
                    wide_out[at + i] = outputs[j, i]
            else:
                for i in range(width):
                    narrow_out[at + i] = outputs[j, i]


@intrinsic
def _multiply_panel(typing: Any, inputs: Any, address: Any, low: Any, high: Any, outputs: Any, panel: Any) -> Any:
    """`outputs[:, 4 * panel :][:, :4] = inputs[:, low:high] @ rows[low:high]`, for the rows of 4 at `address`."""

    def generate(context: Any, b: Any, signature: Any, values: Any) -> None:
        source, target = (context.make_array(signature.args[i])(context, b, values[i]) for i in (0, 4))
        _, address, low, high, _, panel = values
        four, integer, lane = ir.VectorType(ir.DoubleType(), 4), low.type, ir.IntType(32)
        fmuladd = cgutils.get_or_insert_function(b.module, ir.FunctionType(four, [four] * 3), "llvm.fmuladd.v4f64")

        def element(array: Any, row: int, column: Any) -> Any:
            return b.gep(array.data, [b.add(b.mul(b.extract_value(array.shape, 1), integer(row)), column)])

        sums = [cgutils.alloca_once_value(b, four(0.0)) for _ in range(_GROUP)]
        with cgutils.for_range(b, high, start=low) as loop:
            row = b.load(b.gep(b.inttoptr(address, four.as_pointer()), [loop.index]), align=8)
            for j, total in enumerate(sums):
                value = b.insert_element(four(None), b.load(element(source, j, loop.index)), lane(0))
                value = b.shuffle_vector(value, value, ir.VectorType(lane, 4)(None))
                b.store(b.call(fmuladd, [value, row, b.load(total)]), total)
        for j, total in enumerate(sums):
            b.store(b.load(total), b.bitcast(element(target, j, b.mul(panel, integer(4))), four.as_pointer()), align=8)

    return types.void(inputs, address, low, high, outputs, panel), generate
