"""numba's compiler, imported on the first call, with its disk cache wherever a folder can be written."""

from collections.abc import Callable
from functools import cache, wraps
from threading import Lock
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_unregistered: list[Any] = []
_lock = Lock()


def compiled(function: Function) -> Function:
    """Division by zero gives inf or NaN, as in NumPy."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return _dispatcher(function)(*arguments, **keywords)

    _unregistered.append(call)
    return cast(Function, call)


@cache
def _dispatcher(function: Callable[..., Any]) -> Any:
    from numba import njit

    with _lock:
        while _unregistered:
            _register(_unregistered.pop())
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # Neither the package nor the user's cache folder is writable.
        return njit(**_OPTIONS)(function)


def _register(call: Any) -> None:
    """Compiled callers get an overload. A dispatcher would compile twice for a variable that starts as a literal."""
    from numba.extending import overload

    overload(call, jit_options=_OPTIONS, strict=False)(lambda *arguments, **keywords: call.__wrapped__)
