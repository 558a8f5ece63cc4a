"""Which kernels serve each device, and the evaluators that are kept ready for them."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from knotsmith.kernels import internals, reference
from knotsmith.kernels.evaluator import Evaluator, Spec, is_dense
from knotsmith.kernels.plain import device_matrix
from knotsmith.splines.basis import table_factors


@lru_cache(maxsize=1024)
def evaluator_for(spec: Spec, points: int, device: torch.device) -> Evaluator:
    cells = spec.cells(points)
    key = spec.basis, points, spec.order, cells.scale**spec.order
    kernels = device_kernels(device)
    is_sparse = device.type == "cpu" and kernels is not reference
    matrices = _sparse_matrices(*key) if is_sparse else _dense_matrices(*key, device)
    return Evaluator(kernels, cells, *matrices, spec.dim)


_bound: dict[tuple[Any, ...], Any] = {}


def cuda_evaluator_for(spec: Spec, x: Tensor, points: Tensor) -> Any:
    """`evaluator_for`, bound to the layout of `x` if it can be, since the host's work can outlast the GPU's."""
    key = spec, x.shape, x.stride(), x.dtype, x.get_device(), points.shape, points.dtype
    if evaluator := _bound.get(key):
        return evaluator
    evaluator = evaluator_for(spec, points.shape[1], x.device)
    if evaluator.kernels is not reference and x.numel() and is_dense(x):
        from knotsmith.kernels.gpu.eager import BoundEvaluator

        bound = BoundEvaluator(evaluator, x, points)
        evaluator = bound if bound.is_usual else evaluator
    if len(_bound) >= 4096:
        _bound.clear()
    _bound[key] = evaluator
    return evaluator


@cache
def device_kernels(device: torch.device) -> Any:
    """Imported here, since numba and Triton are slow to load."""
    if device.type == "cpu" and internals.parallel_for():
        from knotsmith.kernels.cpu.launch import native_kernels

        return native_kernels()
    if device.type == "cuda" and find_spec("triton"):
        from knotsmith.kernels.gpu import launch

        if launch.usable(device):
            return launch
    return reference


@lru_cache(maxsize=64)
def _sparse_matrices(basis: str, points: int, order: int, factor: float) -> tuple[Any, Any]:
    from knotsmith.kernels.cpu.product import Sparse

    first, *others = table_factors(basis, points, order)
    matrices = [first * factor, *others]
    return Sparse(matrices), Sparse([matrix.T for matrix in reversed(matrices)])


@cache  # never evicted, since a captured CUDA graph keeps the address
def _dense_matrices(basis: str, points: int, order: int, factor: float, device: torch.device) -> tuple[Any, Any]:
    # Made by another thread, or a first call during torch.compile's warm-up would leave it in a CUDA graph's pool.
    with ThreadPoolExecutor(1) as pool:
        matrix = pool.submit(device_matrix, basis, points, order, factor, device).result()
    return matrix, matrix.T
