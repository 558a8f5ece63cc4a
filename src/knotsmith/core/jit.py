"""numba's compiler, with its disk cache wherever a folder can be written."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from numba import njit
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Division by zero gives inf or NaN, as in NumPy."""
    try:
        dispatcher = njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the package nor the user's cache folder is writable.
        dispatcher = njit(**_OPTIONS)(function)

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return dispatcher(*arguments, **keywords)

    # Compiled callers get an overload. A dispatcher would be compiled twice for a variable that starts as a literal.
    overload(call, jit_options=_OPTIONS, strict=False)(lambda *arguments, **keywords: function)
    return cast(Function, call)
