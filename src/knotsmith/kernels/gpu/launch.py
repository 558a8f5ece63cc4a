"""The kernels for NVIDIA GPUs, to the contract in `reference`. Nothing here waits for the device."""

import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import torch
import triton
from torch import Tensor

from knotsmith.kernels.gpu.product import BLOCK, product_program
from knotsmith.kernels.gpu.program import spline_program
from knotsmith.kernels.gpu.tiling import Card, GpuTiling, tile_pass
from knotsmith.kernels.internals import current_gpu, relaunch
from knotsmith.splines.basis import Cells

_INTERPRETER = Card(processors=1, shared_bytes=0)
MOST_PARTS = 2048  # of one curve's gradient, past which one program is too few to add them up


def usable(device: torch.device) -> bool:
    """Whether Triton can build these kernels for a CUDA device."""
    if torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0):
        return False
    try:
        triton.runtime.driver.active.get_current_device()
    except Exception as error:  # Triton builds its driver here, and has no one error for a missing C compiler
        warnings.warn(f"Splines take the slower plain PyTorch path, as Triton cannot start: {error}", stacklevel=2)
        return False
    return True


def forward(x: Tensor, table: Tensor, cells: Cells) -> Tensor:
    return _walk(x, None, table, cells)[0]


def backward(grad: Tensor, x: Tensor, table: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    grad_x, sums = _walk(x, grad, table, cells)
    return grad_x, sums.sum((0, 2)).view_as(table)


def multiply(values: Tensor, matrix: Tensor, dtype: torch.dtype, base: Tensor | None = None) -> Tensor:
    """`(base + values) @ matrix`, worked in float64 and rounded to `dtype`, in one launch instead of four."""
    out = values.new_empty((values.shape[0], matrix.shape[1]), dtype=dtype)
    if base is not None:
        base = base.expand_as(values).contiguous()
    dtypes = values.dtype, dtype, None if base is None else base.dtype
    launch = prepare_product(values.get_device(), values.shape, matrix.shape[1], matrix.stride(), *dtypes)
    launch(values.contiguous(), base, matrix, out)
    return out


def _walk(x: Tensor, grad: Tensor | None, table: Tensor, cells: Cells) -> tuple[Tensor, Any]:
    offsets = x.data_ptr() % 16, table.data_ptr() % 16, None if grad is None else grad.data_ptr() % 16
    launch, tiling = prepare_walk(x.get_device(), x.shape, table.shape[1], x.dtype, cells, offsets)
    out = torch.empty_like(x)
    sums = None if grad is None else table.new_empty(tiling.sums_shape)
    launch(x, grad, out, table, sums, table.new_empty(tiling.scratch_size) if tiling.scratch_size else None)
    return out, sums


@dataclass(slots=True)
class GpuLaunch:
    """A program with all but its tensors fixed. Their dtypes and alignment must be the same at every call."""

    program: Any
    device: int  # -1 under the interpreter
    grid: tuple[int, int, int]
    warps: int
    numbers: tuple[Any, ...]
    registers: int | None = None  # the most that a thread may have
    kernel: Any = None  # what Triton compiled at the first call

    def __call__(self, *tensors: Tensor | None) -> None:
        kernel, device = self.kernel, self.device
        if kernel is not None and device == current_gpu():
            arguments = [None if tensor is None else tensor.data_ptr() for tensor in tensors]
            arguments += self.numbers
            if relaunch(kernel, device, self.grid, arguments):
                return
        with torch.cuda.device(device):
            options = {"num_warps": self.warps, "maxnreg": self.registers, "num_stages": 1, "enable_fp_fusion": True}
            kernel = self.program[self.grid](*tensors, *self.numbers, **options)
        self.kernel = kernel if device >= 0 else None


@lru_cache(maxsize=4096)
def prepare_walk(
    device: int, shape: tuple[int, ...], rows: int, dtype: torch.dtype, cells: Cells, offsets: tuple[int | None, ...]
) -> tuple[GpuLaunch, GpuTiling]:
    """`offsets` are those of x, the table and the gradient, if there is one, from a multiple of 16 bytes."""
    card = _INTERPRETER
    if device >= 0:
        properties = torch.cuda.get_device_properties(device)
        card = Card(properties.multi_processor_count, properties.shared_memory_per_multiprocessor)
    tiling = tile_pass(shape, rows, dtype.itemsize, not any(offsets), offsets[2] is not None, card)
    numbers = *cells, *shape[1:], tiling.width, tiling.length, tiling.strips, tiling.steps, tiling.tile
    grid = tiling.strips * tiling.chunks, 1, 1
    return GpuLaunch(spline_program, device, grid, tiling.tile.threads // 32, numbers, tiling.registers), tiling


@lru_cache(maxsize=4096)
def prepare_product(
    device: int, shape: tuple[int, ...], width: int, strides: tuple[int, ...], *dtypes: torch.dtype | None
) -> GpuLaunch:
    """For values shaped (curves, depth), or (layers, curves, repeats, depth) to be summed to that.

    `dtypes`, of the values, the result and the base, only keep launches apart.
    """
    layers, curves, repeats, depth = shape if len(shape) == 4 else (1, shape[0], 1, shape[1])
    parts, block = layers * repeats, BLOCK.value
    # The more parts a curve has, the more rows of a tile add them up side by side.
    spread = 1 if parts == 1 else 4 if parts <= 16 else block
    grid = triton.cdiv(curves * spread, block), triton.cdiv(width, block), 1
    numbers = curves, depth, width, *strides, parts, repeats, spread
    return GpuLaunch(product_program, device, grid, 4, numbers)
