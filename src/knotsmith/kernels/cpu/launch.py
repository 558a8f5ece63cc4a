"""The fused kernels for CPU tensors. `reference` states the contract."""

import struct
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor

from knotsmith.core.jit import processor
from knotsmith.kernels.cpu import product
from knotsmith.kernels.cpu.loops import compile_kernel
from knotsmith.kernels.cpu.threads import run_task
from knotsmith.kernels.cpu.tiling import CpuTiling, tile_tensor
from knotsmith.kernels.cpu.vector import PERMUTE_ROWS, Variant
from knotsmith.splines.basis import Cells

_TENSORS = struct.Struct("6q2dq")  # the head of `loops.CALL`; a launch holds the rest


@dataclass(frozen=True, eq=False)
class CpuKernels:
    """The kernels for one width of vector."""

    bits: int
    permute: str = "rows"  # the lookup for a curve that fits in registers

    multiply = staticmethod(product.multiply)

    def forward(self, x: Tensor, table: Tensor, cells: Cells) -> Tensor:
        if x.dtype == torch.float16 and not _converts_half():
            return self.forward(x.float(), table, cells).half()
        launch = _prepare(self, False, x.dtype, x.shape, table.shape[1], torch.get_num_threads())
        y = torch.empty_like(x)
        launch.run(_TENSORS.pack(x.data_ptr(), 0, y.data_ptr(), table.data_ptr(), 0, 0, *cells))
        return y

    def backward(self, grad: Tensor, x: Tensor, table: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
        if x.dtype == torch.float16 and not _converts_half():
            grad_x, grad_table = self.backward(grad.float(), x.float(), table, cells)
            return grad_x.half(), grad_table
        launch = _prepare(self, True, x.dtype, x.shape, table.shape[1], torch.get_num_threads())
        slices = launch.tiling.slices
        grad_x, bins = torch.empty_like(x), table.new_zeros(launch.bin_count)
        totals = table.new_empty(table.shape if slices == 1 else (slices, *table.shape), dtype=torch.float64)
        tensors = x.data_ptr(), grad.data_ptr(), grad_x.data_ptr(), table.data_ptr(), bins.data_ptr(), totals.data_ptr()
        launch.run(_TENSORS.pack(*tensors, *cells))
        return grad_x, totals if slices == 1 else totals.sum(0)


@cache
def native_kernels() -> CpuKernels:
    features = processor()[2].split(",")
    if "+avx512f" in features:
        return CpuKernels(512, "permute")
    return CpuKernels(256 if "+avx2" in features else 128)


@dataclass(frozen=True)
class CpuLaunch:
    task: Any
    tiling: CpuTiling
    bin_count: int
    arguments: bytes
    lane_rows: Any  # kept alive, since `arguments` holds its address

    def run(self, tensors: bytes) -> None:
        run_task(self.task, self.tiling.workers, 1, tensors + self.arguments)


@lru_cache(maxsize=1024)
def _prepare(
    kernels: CpuKernels, backward: bool, dtype: torch.dtype, shape: tuple[int, int, int], rows: int, threads: int
) -> CpuLaunch:
    real_bytes = max(dtype.itemsize, 4)
    tiling, lane_rows = tile_tensor(shape, rows * 4 * real_bytes, backward, threads)
    lanes = max(kernels.bits // (8 * real_bytes), 4)
    in_registers = lanes == 16 and rows <= PERMUTE_ROWS
    lookup = "mixed" if lane_rows is not None else kernels.permute if in_registers else "rows"
    task = compile_kernel(Variant(backward, str(dtype).removeprefix("torch."), lanes, lookup))
    bin_stride = (tiling.block_curves * rows * 4 + 31) & ~15  # no two workers' bins share a cache line
    numbers = rows, 0 if lane_rows is None else lane_rows.ctypes.data, bin_stride, *tiling
    bin_count = tiling.workers * tiling.copies * bin_stride
    return CpuLaunch(task, tiling, bin_count, struct.pack(f"{len(numbers)}q", *numbers), lane_rows)


@cache
def _converts_half() -> bool:
    triple, _, features = processor()
    return triple.startswith(("aarch64", "arm64")) or "+f16c" in features.split(",")
