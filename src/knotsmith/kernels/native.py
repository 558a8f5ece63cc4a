"""Compiling a function for this processor, and running it on PyTorch's own thread pool.

On that pool the kernels follow `torch.set_num_threads`, add no threads that spin beside it, and behave as PyTorch's
operators do in forked workers and in several Python threads.
"""

import ctypes
import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import torch
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic

_SOURCES = ("native", "loops", "product", "tiling", "vector")


def processor() -> tuple[str, str, str]:
    """The triple, name and features that numba compiles for; NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override them."""
    return cpu_target.target_context.codegen().magic_tuple()


def compile_task(function: Callable[[int, int, Any], None], call: np.dtype, variant: object = None) -> Any:
    """Compile `function(begin, end, call)`, or load it from numba's disk cache. `call` is a record of arguments."""
    # numba notices changes to the function's own file only, and two processes that add to one of its index files can
    # swap their entries. A name of its own for each variant, processor and source text avoids both.
    sources = [Path(__file__).with_name(f"{name}.py").read_bytes() for name in _SOURCES]
    digest = hashlib.sha256(repr((variant, processor(), sources)).encode()).hexdigest()
    function.__qualname__ = f"{function.__name__}_{digest[:24]}"
    signature = types.void(types.int64, types.int64, numba.from_dtype(call))
    try:
        return numba.cfunc(signature, cache=True, error_model="numpy")(function)
    except (RuntimeError, OSError):  # no folder can be written
        return numba.cfunc(signature, error_model="numpy")(function)


def run_task(task: Any, count: int, grain: int, call: bytes) -> None:
    """Cover `range(count)`, with at least `grain` of it to a thread."""
    if _parallel_for()(0, count, grain, task.address, call):
        raise RuntimeError("PyTorch's thread pool could not run a spline kernel.")


@cache
def _parallel_for() -> Any:
    """`at::parallel_for`, from PyTorch's stable C interface."""
    # Windows looks for a symbol in the named library only; other systems search its dependencies too.
    windows = Path(torch.__file__).parent / "lib" / "torch_cpu.dll"
    function = ctypes.CDLL(str(windows) if windows.exists() else torch._C.__file__).torch_parallel_for
    function.argtypes = *[ctypes.c_int64] * 3, ctypes.c_void_p, ctypes.c_char_p
    return function


@intrinsic
def pointer(typing: Any, address: Any, kind: Any) -> Any:
    """In compiled code: an integer address as a pointer to a NumPy scalar type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(kind.instance_type)(address, kind), generate
