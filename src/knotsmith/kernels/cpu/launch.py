"""Evaluators for CPU tensors. Each is bound to one layout, so that a call costs little but allocating and running."""

from functools import cache, cached_property, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor

from knotsmith.core.jit import processor
from knotsmith.kernels.cpu.direct import MOST_ELEMENTS, find_windows, plan_direct
from knotsmith.kernels.cpu.loops import TableWalk
from knotsmith.kernels.cpu.product import SPAN, SparseMatrix, SparseProduct, Values
from knotsmith.kernels.cpu.tasks import Task
from knotsmith.kernels.cpu.vector import WIDEST, Variant
from knotsmith.kernels.evaluator import Spec, TensorLayout, dense_strides, fold_shape
from knotsmith.kernels.internals import allocate_on_cpu
from knotsmith.kernels.memo import TableMemo
from knotsmith.splines.basis import count_knots, table_factors


class VectorUnit(NamedTuple):
    """What a processor offers."""

    bits: int
    permute: str = "rows"  # the lookup for a curve that fits in registers
    converts_half: bool = False


@cache
def native_vectors() -> VectorUnit:
    triple, _, listed = processor()
    features = listed.split(",")
    converts_half = triple.startswith(("aarch64", "arm64")) or "+f16c" in features
    if "+avx512f" in features:
        return VectorUnit(512, "permute", converts_half)
    return VectorUnit(256 if "+avx2" in features else 128, "rows", converts_half)


def bind(spec: Spec, x: Tensor, points: Tensor, has_base: bool) -> "CpuEvaluator":
    """The quicker evaluator for tensors laid out like these. `x` is not empty."""
    curves, count = points.shape
    if count >= SPAN:
        windows = find_windows(*spec.matrix_key(count))
        rows, each = windows.starts.shape
        if _is_direct_quicker(x.numel() // curves, rows, each):
            return DirectEvaluator(spec, x, points, has_base)
    return TableEvaluator(spec, x, points, has_base)


def _is_direct_quicker(elements: int, rows: int, windows: int) -> bool:
    """For one curve, over both passes. The weights are measured costs, which for either route grow with the windows."""
    return elements <= MOST_ELEMENTS and elements * (2 + 9 * windows) <= rows * (4 + windows)


class CpuEvaluator:
    """Brings tensors to the layout and the types that its kernels were planned for. Each pass compiles on first use."""

    def __init__(self, spec: Spec, x: Tensor, points: Tensor, has_base: bool) -> None:
        self.vectors, self.threads = native_vectors(), torch.get_num_threads()
        self.curves, self.count = points.shape
        self.cells, self.matrix_key = spec.cells(self.count), spec.matrix_key(self.count)
        self.rows = count_knots(spec.basis, self.count) + 1
        self.result_dtype = x.dtype
        self.dtype = torch.float32 if x.dtype == torch.float16 and not self.vectors.converts_half else x.dtype
        self.real = torch.promote_types(x.dtype, torch.float32)
        self.values = Values(torch.promote_types(points.dtype, torch.float32), has_base)
        self.strides = dense_strides(x)
        self.like_x = TensorLayout(tuple(x.shape), self.strides, self.dtype)
        self.shape = fold_shape(x, self.strides, self.curves, spec.dim)

    def evaluate(
        self, x: Tensor, points: Tensor, base: Tensor | None = None, memo: TableMemo | None = None
    ) -> tuple[Tensor, Tensor]:
        y = allocate_on_cpu(*self.like_x)
        base = None if base is None else _convert(base, torch.float64).contiguous()
        table = self.run_forward(self.arrange(x), y, _convert(points, self.values.dtype).contiguous(), base, memo)
        return _convert(y, self.result_dtype), table

    def tabulate(self, points: Tensor, x: Tensor) -> Tensor:
        """The table of `evaluate` alone."""
        raise NotImplementedError

    def backward(self, grad: Tensor, x: Tensor, table: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        grad_x = allocate_on_cpu(*self.like_x)
        grad_points = self.run_backward(self.arrange(x), self.arrange(grad), grad_x, table.contiguous())
        return _convert(grad_x, self.result_dtype), _convert(grad_points, points.dtype)

    def arrange(self, tensor: Tensor) -> Tensor:
        if tensor.stride() == self.strides and tensor.dtype is self.dtype:
            return tensor
        return allocate_on_cpu(*self.like_x).copy_(tensor)

    def run_forward(self, x: Tensor, y: Tensor, points: Tensor, base: Tensor | None, memo: TableMemo | None) -> Tensor:
        """Fill `y`, and return what `run_backward` takes as its table."""
        raise NotImplementedError

    def run_backward(self, x: Tensor, grad: Tensor, grad_x: Tensor, table: Tensor) -> Tensor:
        """Fill `grad_x`, and return the gradient of the points."""
        raise NotImplementedError


class TableEvaluator(CpuEvaluator):
    def tabulate(self, points: Tensor, x: Tensor) -> Tensor:
        return self._to_table.run(_convert(points, self.values.dtype).contiguous())

    def run_forward(self, x: Tensor, y: Tensor, points: Tensor, base: Tensor | None, memo: TableMemo | None) -> Tensor:
        if memo is None or base is None:
            table = self._to_table.run(points, base)
        else:
            table = memo.recall(
                (self.matrix_key, self.curves, self.values, self.real), self._to_table.run, points, base
            )
        self._forward.forward(x, y, table)
        return table

    def run_backward(self, x: Tensor, grad: Tensor, grad_x: Tensor, table: Tensor) -> Tensor:
        return self._to_points.run(self._backward.backward(x, grad, grad_x, table))

    @cached_property
    def _to_table(self) -> SparseProduct:
        like_table = TensorLayout.contiguous((self.curves, self.rows, 4), self.real)
        return _product(_sparse_matrices(*self.matrix_key)[0], self.values, like_table, self.vectors.bits, self.threads)

    @cached_property
    def _forward(self) -> TableWalk:
        return self._plan(backward=False)

    @cached_property
    def _backward(self) -> TableWalk:
        return self._plan(backward=True)

    @cached_property
    def _to_points(self) -> SparseProduct:
        sums = Values(self._backward.like_sums.dtype)
        like_points = TensorLayout.contiguous((self.curves, self.count), self.values.dtype)
        return _product(_sparse_matrices(*self.matrix_key)[1], sums, like_points, self.vectors.bits, self.threads)

    def _plan(self, backward: bool) -> TableWalk:
        variant = Variant(backward, self.dtype, self.vectors.bits, self.vectors.permute)
        return TableWalk(variant, self.shape, self.rows, self.cells, self.threads)


class DirectEvaluator(CpuEvaluator):
    def __init__(self, spec: Spec, x: Tensor, points: Tensor, has_base: bool) -> None:
        super().__init__(spec, x, points, has_base)
        self.like_rows = TensorLayout.contiguous((x.numel() + WIDEST, 4), self.real)  # the last vector is read whole
        self.like_gradient = TensorLayout.contiguous((self.curves, self.count), self.real)

    def tabulate(self, points: Tensor, x: Tensor) -> Tensor:
        return self.evaluate(x, points)[1]

    def run_forward(self, x: Tensor, y: Tensor, points: Tensor, base: Tensor | None, memo: TableMemo | None) -> Tensor:
        rows = allocate_on_cpu(*self.like_rows)
        self._forward.run(x, None, y, rows, points, base)
        return rows

    def run_backward(self, x: Tensor, grad: Tensor, grad_x: Tensor, table: Tensor) -> Tensor:
        gradient = allocate_on_cpu(*self.like_gradient)
        self._backward.run(x, grad, grad_x, table, gradient, None)
        return gradient

    @cached_property
    def _forward(self) -> Task:
        return self._plan(self.values, backward=False)

    @cached_property
    def _backward(self) -> Task:
        return self._plan(Values(self.real), backward=True)

    def _plan(self, values: Values, backward: bool) -> Task:
        variant, windows = Variant(backward, self.dtype, self.vectors.bits, "direct"), find_windows(*self.matrix_key)
        return plan_direct(variant, values, self.shape, self.count, windows, self.cells, self.threads)


_product = lru_cache(maxsize=1024)(SparseProduct)  # the same for every size of batch


@lru_cache(maxsize=64)
def _sparse_matrices(basis: str, points: int, order: int, factor: float) -> tuple[SparseMatrix, SparseMatrix]:
    """From points to a flat table, and its transpose."""
    first, *others = table_factors(basis, points, order)
    matrices = [first * factor, *others]
    return SparseMatrix(matrices), SparseMatrix([matrix.T for matrix in reversed(matrices)])


def _convert(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    return tensor if tensor.dtype is dtype else tensor.to(dtype)  # `to` takes long to find that it has nothing to do
