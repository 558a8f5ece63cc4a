"""The kernels for NVIDIA GPUs, to the contract in `reference`. Nothing here waits for the device."""

import warnings
from functools import lru_cache
from typing import Any

import torch
import triton
from torch import Tensor

from knotsmith.kernels.basis import Cells
from knotsmith.kernels.gpu_plan import Card, Plan, plan_pass
from knotsmith.kernels.gpu_product import BLOCK, product_program
from knotsmith.kernels.gpu_program import spline_program

_INTERPRETER = Card(processors=1, shared_bytes=0)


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
    assert sums is not None
    return grad_x, sums.sum((0, 2))


def multiply(values: Tensor, matrix: Tensor, dtype: torch.dtype, base: Tensor | None = None) -> Tensor:
    """`(base + values) @ matrix`, worked in float64 and rounded to `dtype`, in one launch instead of four."""
    (curves, depth), width = values.shape, matrix.shape[1]
    out = values.new_empty((curves, width), dtype=dtype)
    if base is not None:
        base = base.expand_as(values).contiguous() if base.shape != values.shape else base.contiguous()
    arguments = values.contiguous(), base, matrix, out, curves, depth, width, *matrix.stride()
    grid = -(-curves // BLOCK.value), -(-width // BLOCK.value), 1
    key = values.dtype, None if base is None else base.dtype, matrix.dtype, dtype
    _launch(product_program, key, values.get_device(), grid, 4, arguments)
    return out


def _walk(x: Tensor, grad: Tensor | None, table: Tensor, cells: Cells) -> tuple[Tensor, Tensor | None]:
    device, shape, dtype = x.get_device(), x.shape, x.dtype
    offsets = x.data_ptr() % 16, table.data_ptr() % 16, None if grad is None else grad.data_ptr() % 16
    plan = _plan(device, shape, table.shape[1], dtype.itemsize, not any(offsets), grad is not None)
    tile, width, length, strips, chunks, steps, scratch_size, sums_shape = plan
    out = torch.empty_like(x)
    sums = None if grad is None else table.new_empty(sums_shape)
    scratch = table.new_empty(scratch_size) if scratch_size else None
    arguments = x, grad, out, table, sums, scratch, *cells, shape[1], shape[2], width, length, strips, steps, tile
    key = tile, dtype, offsets, length >= 2**31, width >= 2**31, shape[2] >= 2**31
    _launch(spline_program, key, device, (strips * chunks, 1, 1), tile.threads // 32, arguments)
    return out, sums


@lru_cache(maxsize=4096)
def _plan(device: int, shape: tuple[int, ...], rows: int, itemsize: int, aligned: bool, backward: bool) -> Plan:
    card = _INTERPRETER
    if device >= 0:
        properties = torch.cuda.get_device_properties(device)
        card = Card(properties.multi_processor_count, properties.shared_memory_per_multiprocessor)
    return plan_pass(shape, rows, itemsize, aligned, backward, card)


_compiled: dict[tuple[Any, ...], Any] = {}


def _launch(program: Any, key: Any, device: int, grid: tuple[int, ...], warps: int, arguments: tuple[Any, ...]) -> None:
    """`key` holds all that Triton specialises on. Its own entry works that out anew, which outlasts the launch."""
    if device >= 0 and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return _launch(program, key, device, grid, warps, arguments)
    if kernel := _compiled.get((device, key)):
        return kernel[grid](*arguments)
    kernel = program[grid](*arguments, num_warps=warps, num_stages=1, enable_fp_fusion=True)
    if device >= 0:
        _compiled[device, key] = kernel
