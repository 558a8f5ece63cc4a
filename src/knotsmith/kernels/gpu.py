"""The kernels for NVIDIA GPUs, to the contract in `reference`. Nothing here waits for the device."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from knotsmith.kernels.basis import Cells
from knotsmith.kernels.gpu_plan import Card, Plan, plan_pass
from knotsmith.kernels.gpu_program import spline_program


def forward(x: Tensor, table: Tensor, cells: Cells) -> Tensor:
    return _launch(x, None, table, cells)[0]


def backward(grad: Tensor, x: Tensor, table: Tensor, cells: Cells) -> tuple[Tensor, Tensor]:
    grad_x, sums = _launch(x, grad, table, cells)
    assert sums is not None
    return grad_x, sums.sum((0, 2))


@dataclass
class _Launcher:
    plan: Plan
    sums_shape: tuple[int, ...]
    compiled: Callable[..., None] | None = None


@lru_cache(maxsize=4096)
def _launcher(
    device: int, shape: tuple[int, ...], rows: int, dtype: torch.dtype, backward: bool, misaligned: tuple[bool, ...]
) -> _Launcher:
    """The arguments hold all that Triton specialises on, so one compiled program serves every call with them."""
    card = Card(processors=1, shared_bytes=0)  # for CPU tensors, under Triton's interpreter
    if device >= 0:
        properties = torch.cuda.get_device_properties(device)
        card = Card(properties.multi_processor_count, properties.shared_memory_per_multiprocessor)
    plan = plan_pass(shape, rows, dtype.itemsize, not any(misaligned), backward, card)
    _, curves, inner = shape
    layers, repeats = (plan.chunks * plan.width // (curves * inner), inner) if plan.tile.lanes else (plan.chunks, 1)
    return _Launcher(plan, (layers, curves, repeats, rows, 4))


def _launch(x: Tensor, grad: Tensor | None, table: Tensor, cells: Cells) -> tuple[Tensor, Tensor | None]:
    device, shape = x.get_device(), x.shape
    if device >= 0 and device != torch.cuda.current_device():
        with torch.cuda.device(device):
            return _launch(x, grad, table, cells)
    misaligned = x.data_ptr() % 16 > 0, table.data_ptr() % 16 > 0, grad is not None and grad.data_ptr() % 16 > 0
    launcher = _launcher(device, shape, table.shape[1], x.dtype, grad is not None, misaligned)
    tile, width, length, strips, chunks, steps, entries, on_chip = launcher.plan
    out = torch.empty_like(x)
    sums = None if grad is None else table.new_empty(launcher.sums_shape)
    scratch = table.new_empty(strips * chunks * entries * 4) if entries and not on_chip else None
    arguments = x, grad, out, table, sums, scratch, *cells, shape[1], shape[2], width, length, strips, steps, tile
    if launcher.compiled:
        # Triton's own entry would work out the specialisation again, which takes longer than the launch.
        launcher.compiled(*arguments)
    else:
        grid = strips * chunks, 1, 1
        kernel = spline_program[grid](*arguments, num_warps=tile.threads // 32, num_stages=1, enable_fp_fusion=True)
        launcher.compiled = kernel[grid] if device >= 0 else None
    return out, sums
