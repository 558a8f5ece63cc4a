"""Compiling a task for this processor, and running it on PyTorch's own thread pool.

On that pool the kernels follow `torch.set_num_threads`, add no threads that spin beside it, and behave as PyTorch's
operators do in forked workers and in several Python threads.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import types
from numba.extending import intrinsic

from knotsmith.core.jit import compile_callback
from knotsmith.kernels.internals import parallel_for


def compile_task(function: Callable[[int, int, Any], None], call: np.dtype, variant: object = None) -> Any:
    """Compile `function(begin, end, call)`, or load it from the disk cache. `call` is a record of arguments."""
    return compile_callback(function, types.void(types.int64, types.int64, numba.from_dtype(call)), variant)


def run_task(task: Any, count: int, grain: int, call: bytes) -> None:
    """Cover `range(count)`, with at least `grain` of it to a thread."""
    if parallel_for()(0, count, grain, task.address, call):
        raise RuntimeError("PyTorch's thread pool could not run a spline kernel.")


@intrinsic
def pointer(typing: Any, address: Any, kind: Any) -> Any:
    """In compiled code: an integer address as a pointer to a NumPy scalar type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(kind.instance_type)(address, kind), generate
