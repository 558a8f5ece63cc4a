"""Which evaluator serves a call, and those that are kept ready."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor

from knotsmith.core.errors import InputError
from knotsmith.kernels import internals, reference
from knotsmith.kernels.evaluator import Evaluator, Spec, is_dense
from knotsmith.kernels.plain import device_matrix

_FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
_MOST_KEPT = 4096
_kept: dict[tuple[Any, ...], Any] = {}


def evaluator_for(spec: Spec, x: Tensor, points: Tensor, has_base: bool = False) -> Any:
    """Something with the `evaluate`, `tabulate` and `backward` of an `Evaluator`, for tensors laid out like these.

    It is bound to that layout if it can be, since working the layout out can take longer than the kernels do.
    """
    of_x, of_points = (x.shape, x.stride(), x.dtype, x.device), (points.shape, points.dtype, points.device)
    key = spec, of_x, of_points, has_base, torch.get_num_threads()
    if (evaluator := _kept.get(key)) is None:
        require_usable(x, points)
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        evaluator = _kept[key] = _bind(spec, x, points, has_base)
    return evaluator


def require_usable(x: Tensor, points: Tensor) -> None:
    if x.dtype not in _FLOATS:
        raise InputError(f"A spline takes a floating-point tensor, not {x.dtype}. Convert it with .float().")
    if x.device != points.device:
        raise InputError(f"The input is on {x.device} and the spline on {points.device}. Move one with .to().")


def _bind(spec: Spec, x: Tensor, points: Tensor, has_base: bool) -> Any:
    # The devices' own modules are imported only here, since numba and Triton are slow to load.
    if x.is_cpu and x.numel() and internals.parallel_for():
        from knotsmith.kernels.cpu.launch import bind

        return bind(spec, x, points, has_base)
    evaluator = _general_evaluator(spec, points.shape[1], x.device)
    if evaluator.kernels is reference or not x.numel() or not is_dense(x):
        return evaluator
    from knotsmith.kernels.gpu.eager import BoundEvaluator

    bound = BoundEvaluator(evaluator, x, points)
    return bound if bound.is_usual else evaluator


@lru_cache(maxsize=1024)
def _general_evaluator(spec: Spec, points: int, device: torch.device) -> Evaluator:
    matrix = _kept_matrix(*spec.matrix_key(points), device)
    return Evaluator(device_kernels(device), spec.cells(points), matrix, matrix.T, spec.dim)


@cache
def device_kernels(device: torch.device) -> Any:
    if device.type == "cuda" and find_spec("triton"):
        from knotsmith.kernels.gpu import launch

        if launch.usable(device):
            return launch
    return reference


@cache  # never evicted, since a captured CUDA graph keeps the address
def _kept_matrix(basis: str, points: int, order: int, factor: float, device: torch.device) -> Tensor:
    # Made by another thread, or a first call during torch.compile's warm-up would leave it in a CUDA graph's pool.
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(device_matrix, basis, points, order, factor, device).result()
