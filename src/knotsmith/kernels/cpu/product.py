"""Control points to tables and back on the CPU: `(base + values) @ matrix` in float64, skipping the matrix's zeros.

Each lane of a vector takes one curve, so a group of curves is transposed on the way in and on the way out.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from llvmlite import ir
from numba.core import cgutils
from torch import Tensor

from knotsmith.core.arrays import Floats
from knotsmith.kernels.cpu import instructions as llvm
from knotsmith.kernels.cpu.instructions import DOUBLE, I64, STORED
from knotsmith.kernels.cpu.tasks import Task, name_emitter, run_emitted
from knotsmith.kernels.evaluator import TensorLayout
from knotsmith.kernels.internals import allocate_on_cpu

SPAN = 8  # values of one curve that are read or written at once
_GRAIN = 2**18  # multiplications that repay waking a thread


class Values(NamedTuple):
    """How the numbers of each curve are given."""

    dtype: torch.dtype  # float32 or float64
    has_base: bool = False  # a float64 array of the same shape, to be added

    def load(
        self, b: ir.IRBuilder, values: ir.Value, base: ir.Value, index: ir.Value, mask: ir.Value | None = None
    ) -> ir.Value:
        """`SPAN` of them; in float64 if there is a base."""
        loaded = llvm.load(b, llvm.vector_at(b, values, STORED[self.dtype], index, SPAN), mask)
        if not self.has_base:
            return loaded
        added = llvm.load(b, llvm.vector_at(b, base, DOUBLE, index, SPAN), mask)
        return b.fadd(b.fpext(loaded, added.type), added)


class SparseMatrix:
    """A product of matrices, as a list of weighted sums. They go in pairs, which list the sources that either needs.

    A curve's inputs and the results of the sums lie in one row of slots, where later sums find their sources.
    """

    def __init__(self, factors: Sequence[Floats]) -> None:
        self.depth, self.width = len(factors[0]), factors[-1].shape[1]
        weights: list[Floats] = []
        sources, self.results = [], 0  # the slot at which the latest factor's results start
        for matrix in factors:
            inputs, self.results = self.results, self.depth + 2 * len(weights)
            padded = np.pad(matrix, ((0, 0), (0, matrix.shape[1] % 2)))
            for pair in np.hsplit(padded, padded.shape[1] // 2):
                rows = np.flatnonzero(pair.any(axis=1))
                weights.append(pair[rows])
                sources.append(inputs + rows)
        self.pairs, self.starts = len(weights), np.cumsum([0, *map(len, sources)])
        self.weights, self.sources = np.ascontiguousarray(np.vstack(weights)), np.concatenate(sources)


class _Variant(NamedTuple):
    values: Values
    out: torch.dtype
    size: int  # curves in a group


class _Group(NamedTuple):
    values: ir.Value
    base: ir.Value
    out: ir.Value
    work: ir.Value  # float64 (slots, curves in a group)
    first: ir.Value  # curve
    curves: ir.Value
    weights: ir.Value
    sources: ir.Value
    starts: ir.Value
    depth: ir.Value
    pairs: ir.Value
    results: ir.Value
    width: ir.Value


class SparseProduct:
    """`(base + values) @ matrix`, for as many curves as the result has. `bits` is the width of a vector."""

    def __init__(
        self, matrix: SparseMatrix, values: Values, like_result: TensorLayout, bits: int, threads: int
    ) -> None:
        size = bits // 16  # four vectors of float64: with a pair of sums, enough to keep the multipliers busy
        variant, curves = _Variant(values, like_result.dtype, size), like_result.shape[0]
        name = name_emitter(_emit_group, variant, _Group)

        def product(first_worker: int, end_worker: int, c: Any) -> None:
            arrays = c.values, c.base, c.out, c.work + first_worker * c.work_size * 8
            sums = c.weights, c.sources, c.starts, c.depth, c.pairs, c.results, c.width
            for group in range(first_worker * c.groups // c.workers, end_worker * c.groups // c.workers):
                run_emitted(name, (*arrays, group * size, c.curves, *sums))

        groups, slots = -(-curves // size), matrix.depth + 2 * matrix.pairs + SPAN  # a last span is moved whole
        workers = max(min(threads, groups, curves * matrix.weights.size // _GRAIN), 1)
        sizes = {"curves": curves, "groups": groups, "work_size": slots * size}
        self.task = Task(product, variant, ("values", "base", "out", "work"), workers, **sizes, **vars(matrix))
        self.like_result, self.like_work = like_result, TensorLayout.contiguous((workers, slots, size), torch.float64)

    def run(self, values: Tensor, base: Tensor | None = None) -> Tensor:
        result = allocate_on_cpu(*self.like_result)
        self.task.run(values, base, result, allocate_on_cpu(*self.like_work))
        return result


def _emit_group(b: ir.IRBuilder, variant: _Variant, group: _Group) -> None:
    size = variant.size

    def member(pair: ir.Value, which: int) -> ir.Value:
        return b.add(b.mul(pair, I64(2)), I64(which))

    def slot(number: ir.Value, lane: ir.Value, lanes: int) -> ir.Value:
        return llvm.vector_at(b, group.work, DOUBLE, b.add(b.mul(number, I64(size)), lane), lanes)

    def in_curves(lane: ir.Value, length: ir.Value, at: ir.Value) -> list[ir.Value]:
        """The index of value `at` in each of `SPAN` curves. Lanes past the last curve repeat it."""
        curve, last = b.add(group.first, lane), b.sub(group.curves, I64(1))
        return [b.add(b.mul(llvm.smaller(b, b.add(curve, I64(j)), last), length), at) for j in range(SPAN)]

    def read(at: ir.Value, mask: ir.Value | None) -> None:
        rows = [variant.values.load(b, group.values, group.base, i, mask) for i in in_curves(lane, group.depth, at)]
        for j, column in enumerate(_transpose(b, rows)):
            llvm.store(b, b.fpext(column, ir.VectorType(DOUBLE, SPAN)), slot(b.add(at, I64(j)), lane, SPAN))

    def write(at: ir.Value, mask: ir.Value | None) -> None:
        first, kind = b.add(group.results, at), STORED[variant.out]
        columns = [llvm.load(b, slot(b.add(first, I64(j)), lane, SPAN)) for j in range(SPAN)]
        rows = _transpose(b, [b.fptrunc(column, ir.VectorType(kind, SPAN)) for column in columns])
        for row, index in zip(rows, in_curves(lane, group.width, at), strict=True):
            llvm.store(b, row, llvm.vector_at(b, group.out, kind, index, SPAN), mask)

    with cgutils.for_range_slice(b, I64(0), I64(size), I64(SPAN)) as (lane, _):
        llvm.for_vectors(b, group.depth, SPAN, read)
    zeros = ir.VectorType(DOUBLE, size)(None)
    totals = [cgutils.alloca_once(b, zeros.type) for _ in range(2)]
    with cgutils.for_range(b, group.pairs) as pair:
        low, high = (b.load(llvm.element_at(b, group.starts, I64, b.add(pair.index, I64(j)))) for j in (0, 1))
        for total in totals:
            b.store(zeros, total)
        with cgutils.for_range(b, high, start=low) as term:
            source = llvm.load(b, slot(b.load(llvm.element_at(b, group.sources, I64, term.index)), I64(0), size))
            for j, total in enumerate(totals):
                weight = b.load(llvm.element_at(b, group.weights, DOUBLE, member(term.index, j)))
                b.store(llvm.call(b, "fmuladd", llvm.splat(b, weight, size), source, b.load(total)), total)
        for j, total in enumerate(totals):
            llvm.store(b, b.load(total), slot(b.add(group.depth, member(pair.index, j)), I64(0), size))
    with cgutils.for_range_slice(b, I64(0), I64(size), I64(SPAN)) as (lane, _):
        llvm.for_vectors(b, group.width, SPAN, write)


def _transpose(b: ir.IRBuilder, vectors: Sequence[ir.Value]) -> list[ir.Value]:
    """Eight vectors of eight."""
    pairs = list(zip(llvm.transpose_blocks(b, vectors[:4]), llvm.transpose_blocks(b, vectors[4:]), strict=True))
    halves = (0, 1, 2, 3, 8, 9, 10, 11), (4, 5, 6, 7, 12, 13, 14, 15)
    return [llvm.shuffle(b, upper, lower, half) for half in halves for upper, lower in pairs]
