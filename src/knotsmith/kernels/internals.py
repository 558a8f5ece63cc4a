"""Every use of a private part of PyTorch or Triton, each behind a guard.

Most only save time: if a release drops or changes one, layers go through the registered operator, and GPU programs
through Triton's own launcher. Those that calibration and importing need give a clear error.
"""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

from knotsmith.core.errors import ToolError

Function = TypeVar("Function", bound=Callable[..., Any])

_OLDER, _AS_ONNX = "use an earlier PyTorch", "export the model to ONNX and compile that file"


def _find(name: str, default: Any = None) -> Any:
    try:
        return resolve_name(name)
    except (ImportError, AttributeError):
        return default


def _require(name: str, way_out: str) -> Any:
    if (found := _find(name)) is None:
        raise ToolError(f"PyTorch {torch.__version__} has no {name}. Upgrade knotsmith, or {way_out}.")
    return found


# What surrounds a call

_has_storage = _find("torch:_C._has_storage")
_is_tracing = _find("torch:_C._is_tracing")
_count_dispatch_modes = _find("torch:_C._len_torch_dispatch_stack")
_is_in_dispatch_mode = _find("torch.utils._python_dispatch:is_in_torch_dispatch_mode")
_are_transforms_active = _find("torch:_C._are_functorch_transforms_active")
_active_transforms = _find("torch:_C._functorch.get_interpreter_stack")
_FUSED_TRANSFORMS = tuple(_find(f"torch:_C._functorch.TransformType.{name}") for name in ("Vmap", "Grad"))


def _can_tell_surroundings() -> bool:
    try:
        _has_storage(probe := torch.empty(0, device="cpu")), probe._is_zerotensor(), forward_ad._current_level >= 0
        _is_tracing(), _count_dispatch_modes(), _is_in_dispatch_mode(), _are_transforms_active(), _active_transforms()
    except (TypeError, AttributeError):
        return False
    return None not in _FUSED_TRANSFORMS


_CAN_TELL = _can_tell_surroundings()


def is_ordinary(tensor: Tensor) -> bool:
    """Whether its memory is known to hold its values."""
    return (
        _CAN_TELL
        and not torch.compiler.is_compiling()
        and type(tensor) in (Tensor, torch.nn.Parameter)
        and _has_storage(tensor)
        and not (tensor.is_meta or tensor.is_neg() or tensor._is_zerotensor())
    )


def is_eager() -> bool:
    """Whether it is known that nothing watches the operators that run."""
    return _CAN_TELL and not (
        _is_in_dispatch_mode()
        or _count_dispatch_modes()
        or _is_tracing()
        or _are_transforms_active()
        or forward_ad._current_level >= 0
    )


def may_be_transformed() -> bool:
    """Whether a transform of `torch.func` may be running."""
    return _are_transforms_active() if _CAN_TELL else True


def rules_out_custom_operators() -> bool:
    """PyTorch can neither nest forward-mode derivatives of a custom operator, nor compile a transform of one.

    Where this cannot be told, such a call meets PyTorch's own error, never a wrong derivative.
    """
    if not _CAN_TELL:
        return False
    if forward_ad._current_level >= 0:
        return True
    if not _are_transforms_active():
        return False
    return torch.compiler.is_compiling() or any(t.key() not in _FUSED_TRANSFORMS for t in _active_transforms())


def bare_apply(function: type[torch.autograd.Function]) -> Any:
    """`function.apply`, less its provisions for `torch.func`."""
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


def constant_to_compiler(function: Function) -> Function:
    """What `torch.compiler.assume_constant_result` does, without the seconds that it takes to import the compiler."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


# Nested batches and results. Only calibration needs these, so they are looked up when it runs.


def leaves(tree: Any) -> list[Any]:
    return _require("torch.utils._pytree:tree_leaves", _OLDER)(tree)


def map_tensors(change: Callable[[Tensor], Tensor], tree: Any) -> Any:
    return _require("torch.utils._pytree:tree_map_only", _OLDER)(Tensor, change, tree)


# Watching the operators that a model runs. Only importing a module needs these.


def dispatch_mode() -> Any:
    """The base class that "Extending PyTorch" documents, despite its private path."""
    _require("torch:ops.aten.relu_.default._schema.is_mutable", _AS_ONNX)
    return _require("torch.utils._python_dispatch:TorchDispatchMode", _AS_ONNX)


def writes_in_place(operator: Any) -> bool:
    return operator._schema.is_mutable


# Allocating without the dispatcher, as Inductor's generated code does


def _allocator(device: str) -> Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Tensor]:
    def by_dispatcher(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype) -> Tensor:
        return torch.empty_strided(shape, strides, dtype=dtype, device=device)

    return _find(f"torch:_C._dynamo.guards._empty_strided_{device}", by_dispatcher)


allocate_on_cpu, allocate_on_current_gpu = _allocator("cpu"), _allocator("cuda")


# The CPU


@cache
def parallel_for() -> Any:
    """`at::parallel_for` from PyTorch's stable C interface, or None where it cannot be found."""
    # Windows looks for a symbol in the named library only; other systems search its dependencies too.
    windows = Path(torch.__file__).parent / "lib" / "torch_cpu.dll"
    try:
        function = ctypes.CDLL(str(windows) if windows.exists() else torch._C.__file__).torch_parallel_for
    except (OSError, AttributeError):
        return None
    function.argtypes = *[ctypes.c_int64] * 3, ctypes.c_void_p, ctypes.c_char_p
    return function


# The GPU. Inductor's generated code makes the same calls.

current_gpu: Callable[[], int] = _find("torch:_C._cuda_getDevice", torch.cuda.current_device)
_current_stream = _find("torch:_C._cuda_getCurrentRawStream")


def relaunch(kernel: Any, device: int, grid: tuple[int, int, int], arguments: list[Any]) -> bool:
    """Start a kernel that Triton has compiled, on tensors given by address. False if this Triton takes no such call.

    Triton's own launcher would work out anew which kernel to take, and check each address.
    """
    try:
        stream = _current_stream(device)
        kernel.run(*grid, stream, kernel.function, kernel.packed_metadata, None, None, None, *arguments)
    except (TypeError, AttributeError):
        return False
    return True
