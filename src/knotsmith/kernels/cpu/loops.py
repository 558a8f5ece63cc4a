"""The outer loops of the route through tables: a walk over the tasks, chunks and strips that `tiling` lays out."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from knotsmith.kernels.cpu.tasks import NUMPY_TYPES, Task, name_emitter, pointer, run_emitted
from knotsmith.kernels.cpu.tiling import CpuTiling, tile_tensor
from knotsmith.kernels.cpu.vector import PERMUTE_ROWS, WIDEST, Strip, Variant, emit_strip
from knotsmith.kernels.evaluator import TensorLayout
from knotsmith.kernels.internals import allocate_on_cpu
from knotsmith.splines.basis import Cells


class TableWalk:
    """The `forward` or the `backward` of `reference`, for tensors of one shape. It fills a result that it is given.

    `variant.lookup` is taken only where one curve's table fits in registers.
    """

    def __init__(self, variant: Variant, shape: tuple[int, int, int], rows: int, cells: Cells, threads: int) -> None:
        tiling = tile_tensor(shape, rows, variant.real.itemsize, variant.backward, threads)
        if len(tiling.lane_rows):
            variant = variant._replace(lookup="mixed")
        elif variant.lanes < WIDEST or rows > PERMUTE_ROWS:
            variant = variant._replace(lookup="rows")
        self.task, self.needs_totals, self.slices = _plan(variant, tiling, cells), tiling.needs_totals, tiling.slices
        self.like_bins = TensorLayout.contiguous((tiling.workers * tiling.copies * tiling.bin_stride,), variant.real)
        sums_dtype = torch.float64 if self.needs_totals else variant.real
        self.like_sums = TensorLayout.contiguous((self.slices, tiling.curves, rows, 4), sums_dtype)

    def forward(self, x: Tensor, y: Tensor, table: Tensor) -> None:
        self.task.run(x, None, y, table, None, None)

    def backward(self, x: Tensor, grad: Tensor, grad_x: Tensor, table: Tensor) -> Tensor:
        """Returns the table's gradient as (1, curves, rows, 4), with junk where the tails have no square or cube."""
        sums = allocate_on_cpu(*self.like_sums)
        if not self.needs_totals:
            self.task.run(x, grad, grad_x, table, sums, None)
            return sums
        self.task.run(x, grad, grad_x, table, allocate_on_cpu(*self.like_bins), sums)
        return sums if self.slices == 1 else sums.sum(0, keepdim=True)


def _plan(variant: Variant, tiling: CpuTiling, cells: Cells) -> Task:
    """With totals, each worker has bins for one block. Without, there are bins for the whole table."""
    backward, real, real_bytes = variant.backward, NUMPY_TYPES[variant.real], variant.real.itemsize
    name = name_emitter(emit_strip, variant, Strip)

    def spline(first_worker: int, end_worker: int, c: Any) -> None:
        tasks, chunks = c.blocks * c.slices, -(-c.strips // c.chunk)
        line_strips, curve_values = -(-c.tile // c.strip), c.rows * 4
        copy_bytes = c.bin_stride * real_bytes if c.copies > 1 else 0
        own_bins = c.bins + first_worker * c.copies * c.bin_stride * real_bytes
        for task in range(first_worker * tasks // c.workers, end_worker * tasks // c.workers):
            part, block = divmod(task, c.blocks)
            curve = block * c.block_curves
            table = c.table + curve * curve_values * real_bytes
            bins = own_bins if c.totals else c.bins + curve * curve_values * real_bytes
            totals = pointer(c.totals + (part * c.curves + curve) * curve_values * 8, np.float64)
            count = min(c.block_curves, c.curves - curve) * curve_values
            tile = min(c.tile, c.width - block * c.tile)
            if backward and c.totals:
                for i in range(count):
                    totals[i] = 0
            for chunk in range(part * chunks // c.slices, (part + 1) * chunks // c.slices):
                if backward:
                    for copy in range(c.copies):
                        sums = pointer(bins + copy * copy_bytes, real)
                        for i in range(count):
                            sums[i] = 0
                band, column = divmod(chunk * c.chunk, line_strips)
                line, column = band * c.strip_lines, column * c.strip
                for _ in range(min(c.chunk, c.strips - chunk * c.chunk)):
                    start = line * c.width + block * c.tile + column
                    length, lines = min(c.strip, tile - column, c.size - start), min(c.strip_lines, c.lines - line)
                    # Past the last line, the walk goes on at the top of the next block.
                    ahead = c.ahead if start + c.ahead < c.size else c.ahead - c.size + c.tile
                    elements = c.x, c.grad, c.out, start, length, lines, c.width, ahead
                    curves = table, c.rows, c.lane_rows, bins, copy_bytes, c.origin, c.scale, c.first
                    run_emitted(name, elements + curves)
                    column += c.strip
                    if column >= tile:
                        line, column = line + c.strip_lines, 0
                if backward and c.totals:
                    for copy in range(c.copies):
                        sums = pointer(bins + copy * copy_bytes, real)
                        for i in range(count):
                            totals[i] += sums[i]

    return Task(spline, variant, ("x", "grad", "out", "table", "bins", "totals"), **tiling._asdict(), **cells._asdict())
