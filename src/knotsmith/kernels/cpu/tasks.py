"""Compiling a task for this processor, and running it on PyTorch's own thread pool.

On that pool the kernels follow `torch.set_num_threads`, add no threads that spin beside it, and behave as PyTorch's
operators do in forked workers and in several Python threads.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
import torch
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from knotsmith.core.jit import compile_callback
from knotsmith.kernels.internals import parallel_for

NUMPY_TYPES = {torch.float32: np.float32, torch.float64: np.float64}

_compiled: dict[tuple[Any, object], Any] = {}
_emitters: dict[str, Callable[[Any, list[Any]], None]] = {}


class Task:
    """`function(first_worker, end_worker, c)`, compiled, with every argument fixed but the tensors.

    The record `c` has a field for the address of each of `tensors`, and one for each constant. An array among the
    constants is passed by address too. `variant` tells apart the closures that one `def` makes.

    A thread gets one run of workers, and uses the scratch memory of the first.
    """

    def __init__(
        self, function: Callable[..., None], variant: object, tensors: Sequence[str], workers: int, **constants: Any
    ) -> None:
        self._constants = constants = constants | {"workers": workers}  # kept, so that the arrays stay alive
        values = [value.ctypes.data if isinstance(value, np.ndarray) else value for value in constants.values()]
        codes = "".join("d" if isinstance(value, float) else "q" for value in values)
        key = function.__code__, variant
        if key not in _compiled:
            record = np.dtype([*((name, "q") for name in tensors), *zip(constants, codes, strict=True)])
            signature = types.void(types.int64, types.int64, numba.from_dtype(record))
            _compiled[key] = compile_callback(function, signature, variant)
        self.code, self._workers, self._run = _compiled[key], workers, parallel_for()
        self._pack, self._packed = struct.Struct(f"{len(tensors)}q").pack, struct.pack(codes, *values)
        self._address = self.code.address

    def run(self, *tensors: torch.Tensor | None) -> None:
        addresses = [0 if tensor is None else tensor.data_ptr() for tensor in tensors]
        if self._run(0, self._workers, 1, self._address, self._pack(*addresses) + self._packed):
            raise RuntimeError("PyTorch's thread pool could not run a spline kernel.")


def name_emitter(emit: Callable[..., None], variant: object, arguments: Callable[..., Any]) -> str:
    """A name under which `run_emitted` inlines what `emit(builder, variant, arguments(...))` writes.

    It is text since numba specialises on plain constants only.
    """
    name = f"{emit.__module__}.{emit.__name__} {variant!r}"
    _emitters[name] = lambda builder, values: emit(builder, variant, arguments(*values))
    return name


@intrinsic(prefer_literal=True)
def run_emitted(typing: Any, name: Any, values: Any) -> Any:
    """In compiled code: run the named emitter's code on a tuple of numbers."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        _emitters[name.literal_value](builder, cgutils.unpack_tuple(builder, operands[1]))

    return types.void(name, values), generate


@intrinsic
def pointer(typing: Any, address: Any, kind: Any) -> Any:
    """In compiled code: an integer address as a pointer to a NumPy scalar type."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

    return types.CPointer(kind.instance_type)(address, kind), generate
