"""numba's compiler, with its disk cache wherever a folder can be written."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """Division by zero gives inf or NaN, as in NumPy."""
    try:
        return njit(cache=True, error_model="numpy")(function)
    except RuntimeError:  # Neither the package nor the user's cache folder is writable.
        return njit(error_model="numpy")(function)
