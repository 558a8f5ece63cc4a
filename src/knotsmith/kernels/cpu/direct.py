"""The route for a few elements to a curve, where most of a table would be built in vain.

Each element's table row is worked out from the control points that reach it, and kept for the backward pass. That
pass adds each element's gradient straight to the same points. So the work follows the elements, not the knots.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import NDArray

from knotsmith.kernels.cpu import instructions as llvm
from knotsmith.kernels.cpu.instructions import DOUBLE, I32, I64
from knotsmith.kernels.cpu.product import SPAN, Values
from knotsmith.kernels.cpu.tasks import NUMPY_TYPES, Task, name_emitter, pointer, run_emitted
from knotsmith.kernels.cpu.vector import Strip, StripEmitter, Variant, VectorPlace
from knotsmith.splines.basis import Cells, table_matrix

MOST_ELEMENTS = 128  # in a strip, and so in a curve
_GRAIN = 16 * 1024  # windows that repay waking a thread


class Windows(NamedTuple):
    """For each table row, windows of `SPAN` points that cover all the points on which it depends."""

    starts: NDArray[np.int64]  # (rows, windows)
    weights: dict[torch.dtype, NDArray[Any]]  # (rows, windows, 4, SPAN), in each precision


@lru_cache(maxsize=64)
def find_windows(basis: str, points: int, order: int, factor: float) -> Windows:
    """For at least `SPAN` points."""
    matrix = table_matrix(basis, points, order).transpose(1, 2, 0) * factor
    is_used = matrix.any(axis=1)
    first = is_used.argmax(axis=1)[:, None]
    reach = (is_used * (np.arange(points) - first)).max() + 1
    wanted = first + np.arange(0, reach, SPAN)
    # A window that would pass the last point moves back, and gives no weight to the points before its proper start.
    starts = np.minimum(wanted, points - SPAN)
    covered = starts[:, :, None, None] + np.arange(SPAN)
    weights = np.take_along_axis(matrix[:, None], covered, axis=3) * (covered >= wanted[:, :, None, None])
    # PyTorch aligns its memory to cache lines, and NumPy does not.
    whole = torch.from_numpy(np.ascontiguousarray(weights))
    return Windows(starts, {real: whole.to(real, copy=True).numpy() for real in NUMPY_TYPES})


class _Run(NamedTuple):
    """The consecutive elements that a block of curves has in one line. They fit in a batch."""

    x: ir.Value
    grad: ir.Value
    out: ir.Value
    table: ir.Value  # a row for each element of the tensor
    start: ir.Value
    length: ir.Value
    width: ir.Value  # elements in a line
    rows: ir.Value  # that a curve's table would have
    origin: ir.Value
    scale: ir.Value
    first: ir.Value
    values: ir.Value  # the points, or in the backward pass their gradient
    base: ir.Value
    offset: ir.Value  # of the block's first curve, in points
    columns: ir.Value  # int64: the offset of each column's curve from there
    starts: ir.Value
    weights: ir.Value

    def as_strip(self) -> Strip:
        shared = {name: value for name, value in self._asdict().items() if name in Strip._fields}
        return Strip(**shared, lines=I64(1), ahead=self.width, lane_rows=None, bins=None, copy_bytes=None)


class _Variant(NamedTuple):
    strip: Variant
    values: Values
    windows: int  # of a row; fixed, so that the loop over them is unrolled


def plan_direct(
    variant: Variant,
    values: Values,
    shape: tuple[int, int, int],
    points: int,
    windows: Windows,
    cells: Cells,
    threads: int,
) -> Task:
    """A task on the tensors x, grad, out, table, values and base. The table needs `WIDEST` rows to spare."""
    backward, real, (outer, curves, inner) = variant.backward, NUMPY_TYPES[variant.real], shape
    rows, windows_each = windows.starts.shape
    whole_variant = _Variant(variant, values, windows_each)
    name = name_emitter(_emit_direct, whole_variant, _Run)

    def direct(first_worker: int, end_worker: int, c: Any) -> None:
        for block in range(first_worker * c.blocks // c.workers, end_worker * c.blocks // c.workers):
            curve = block * c.block_curves
            count = min(c.block_curves, c.curves - curve)
            if backward:
                gradients = pointer(c.values, real)
                for i in range(curve * c.points, (curve + count) * c.points):
                    gradients[i] = 0
            for line in range(c.outer):
                span = (line * c.curves + curve) * c.inner, count * c.inner, c.curves * c.inner
                reach = c.values, c.base, curve * c.points, c.column_points, c.starts, c.weights
                run_emitted(name, (c.x, c.grad, c.out, c.table, *span, c.rows, c.origin, c.scale, c.first, *reach))

    block_curves = MOST_ELEMENTS // inner
    blocks = -(-curves // block_curves)
    return Task(
        direct,
        whole_variant,
        ("x", "grad", "out", "table", "values", "base"),
        workers=max(min(threads, blocks, outer * curves * inner * windows_each // _GRAIN), 1),
        outer=outer,
        curves=curves,
        inner=inner,
        points=points,
        blocks=blocks,
        block_curves=block_curves,
        column_points=np.arange(block_curves * inner) // inner * points,
        rows=rows,
        starts=windows.starts,
        weights=windows.weights[variant.real if backward else torch.float64],
        **cells._asdict(),
    )


def _emit_direct(b: ir.IRBuilder, variant: _Variant, run: _Run) -> None:
    emitter = _DirectEmitter(b, variant, run)
    emitter.sweep(emitter.find_cells, I64(0), run.length)
    if not variant.strip.backward:
        emitter.build_rows()
    emitter.sweep(emitter.apply_rows, I64(0), run.length)
    if variant.strip.backward:
        emitter.spread_gradients()


class _DirectEmitter(StripEmitter):
    def __init__(self, builder: ir.IRBuilder, variant: _Variant, run: _Run) -> None:
        super().__init__(builder, variant.strip, run.as_strip())
        self.run, self.values, self.windows = run, variant.values, variant.windows
        self.cells, self.grads = self.new_notes(I32), self.new_notes(self.real)

    def note_cells(self, cells: ir.Value, place: VectorPlace) -> None:
        self.b.store(cells, self.noted(self.cells, place))

    def look_up(self, place: VectorPlace) -> list[ir.Value]:
        return self.as_coefficients([self.row_of(self.b.add(place.element, I64(lane))) for lane in range(self.lanes)])

    def take_gradients(self, grad: ir.Value, t: ir.Value, place: VectorPlace) -> None:
        self.b.store(grad, self.noted(self.grads, place))

    def build_rows(self) -> None:
        """In float64, as a table is built, so that a result does not depend on the size of its batch."""
        b, zeros = self.b, ir.VectorType(DOUBLE, SPAN)(None)
        totals = [cgutils.alloca_once(b, zeros.type) for _ in range(4)]
        with cgutils.for_range(b, self.strip.length) as column:
            for total in totals:
                b.store(zeros, total)
            with cgutils.for_range(b, I64(self.windows)) as window:
                index, weights = self.open_window(column.index, window.index, DOUBLE)
                points = b.fpext(self.values.load(b, self.run.values, self.run.base, index), zeros.type)
                for total, weight in zip(totals, weights, strict=True):
                    b.store(llvm.call(b, "fmuladd", weight, points, b.load(total)), total)
            row = b.fptrunc(_sum_each(b, [b.load(total) for total in totals]), ir.VectorType(self.real, 4))
            llvm.store(b, row, self.row_of(b.add(self.strip.start, column.index)))

    def spread_gradients(self) -> None:
        b = self.b
        # Windows are the outer loop: those of one element may overlap, and a load would wait for the store before it.
        with cgutils.for_range(b, I64(self.windows)) as window, cgutils.for_range(b, self.strip.length) as column:
            index, weights = self.open_window(column.index, window.index, self.real)
            t, grad = (llvm.splat(b, b.load(b.gep(notes, [column.index])), SPAN) for notes in (self.ts, self.grads))
            share = weights.pop()
            while weights:
                share = llvm.call(b, "fmuladd", share, t, weights.pop())
            gradients = llvm.vector_at(b, self.run.values, self.real, index, SPAN)
            llvm.store(b, llvm.call(b, "fmuladd", share, grad, llvm.load(b, gradients)), gradients)

    def open_window(self, column: ir.Value, window: ir.Value, kind: ir.Type) -> tuple[ir.Value, list[ir.Value]]:
        """The index of the window's first point, and its weights in each of the element's four coefficients."""
        b, run = self.b, self.run
        row = b.sub(b.sext(b.load(b.gep(self.cells, [column])), I64), self.strip.first)
        number = b.add(b.mul(row, I64(self.windows)), window)
        curve = b.add(run.offset, b.load(llvm.element_at(b, run.columns, I64, column)))
        firsts = [b.add(b.mul(number, I64(4 * SPAN)), I64(power * SPAN)) for power in range(4)]
        weights = [llvm.load(b, llvm.vector_at(b, run.weights, kind, first, SPAN)) for first in firsts]
        return b.add(curve, b.load(llvm.element_at(b, run.starts, I64, number))), weights

    def row_of(self, element: ir.Value) -> ir.Value:
        return llvm.vector_at(self.b, self.strip.table, self.real, self.b.mul(element, I64(4)), 4)


def _sum_each(b: ir.IRBuilder, vectors: list[ir.Value]) -> ir.Value:
    """The sums of four vectors of eight, as one vector."""

    def fold(left: ir.Value, right: ir.Value, lanes: tuple[int, ...], distance: int) -> ir.Value:
        return b.fadd(llvm.shuffle(b, left, right, lanes), llvm.shuffle(b, left, right, [i + distance for i in lanes]))

    low, high = (fold(vectors[at], vectors[at + 1], (0, 8, 2, 10, 4, 12, 6, 14), 1) for at in (0, 2))
    both = fold(low, high, (0, 1, 8, 9, 4, 5, 12, 13), 2)
    return fold(both, both, (0, 1, 2, 3), 4)
