"""numba's compiler, imported on the first call, with a disk cache that never serves stale machine code."""

import ast
import hashlib
import sys
from collections.abc import Callable
from functools import cache, wraps
from importlib.util import resolve_name
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_unregistered: list[Any] = []
_dispatchers: dict[Callable[..., Any], Any] = {}
_lock = Lock()


def compiled(function: Function) -> Function:
    """Compile a function when it is first called. Division by zero gives inf or NaN, as in NumPy."""

    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        return _dispatcher(function)(*arguments, **keywords)

    _unregistered.append(call)
    return cast(Function, call)


def compiled_sums(function: Function) -> Function:
    """As `compiled`, but floats may be added in any order, so that a loop that sums them is vectorised."""
    vars(function)["options"] = {"fastmath": {"reassoc", "contract", "nsz"}}
    return compiled(function)


def borrowing(function: Function) -> Function:
    """Goes under `compiled`, on a short function that neither makes nor returns an array.

    Its compiled callers then skip counting references to each array that they pass, which can take longer than it does.
    """
    vars(function)["options"] = {"_nrt": False}
    return function


def inlined(function: Function) -> Function:
    """As `borrowing`, and copied into each caller: a call would pass every field of every array in its records."""
    vars(function)["options"] = {"_nrt": False, "forceinline": True}
    return function


def compile_callback(function: Callable[..., Any], signature: Any, variant: object = None) -> Any:
    """Compile a function for C code to call. `variant` tells apart the closures that one `def` makes."""
    from numba import cfunc

    return _with_cache(lambda cached: cfunc(signature, cache=cached, error_model="numpy")(function), function, variant)


def processor() -> tuple[str, str, str]:
    """The triple, name and features that numba compiles for; NUMBA_CPU_NAME and NUMBA_CPU_FEATURES override them."""
    from numba.core.registry import cpu_target

    return cpu_target.target_context.codegen().magic_tuple()


def _dispatcher(function: Callable[..., Any]) -> Any:
    """Two threads that meet a new function must get the same one, or each would compile it."""
    with _lock:
        if function not in _dispatchers:
            from numba import njit

            while _unregistered:
                _register(_unregistered.pop())
            options = _options(function) | {"nogil": True}
            _dispatchers[function] = _with_cache(lambda cached: njit(cache=cached, **options)(function), function, None)
        return _dispatchers[function]


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    return _OPTIONS | getattr(function, "options", {})


def _register(call: Any) -> None:
    """Compiled callers get an overload. A dispatcher would compile twice for a variable that starts as a literal."""
    from numba.extending import overload

    overload(call, jit_options=_options(call), strict=False)(lambda *arguments, **keywords: call.__wrapped__)


def _with_cache(build: Callable[[bool], Any], function: Callable[..., Any], variant: object) -> Any:
    """`build(True)` under a cache key of the function's own, or `build(False)` where there can be no cache."""
    try:
        # numba notices changes to the function's own file only, and two processes that add to one of its index files
        # can swap their entries. It names those files after the function, so a key in the name avoids both.
        key = repr((variant, processor(), _reachable_sources(function.__module__)))
        function.__qualname__ = f"{function.__name__}_{hashlib.sha256(key.encode()).hexdigest()[:24]}"
        return build(True)
    except (RuntimeError, OSError):  # No folder can be written, or the function has no file.
        return build(False)


def _reachable_sources(module: str) -> list[str]:
    """The text of all that a module's kernels can call or read: itself, and what it imports from its own package."""
    reached, waiting = set(), {module}
    while waiting:
        reached |= waiting
        waiting = {name for importer in waiting for name in _own_imports(importer)} - reached
    return [_source(name) for name in sorted(reached)]


@cache
def _own_imports(module: str) -> set[str]:
    """Only imports at the top of a file count, since a kernel sees other files through its globals."""
    names = set()
    for statement in ast.parse(_source(module)).body:
        if isinstance(statement, ast.Import):
            names |= {alias.name for alias in statement.names}
        elif isinstance(statement, ast.ImportFrom):
            origin = resolve_name("." * statement.level + (statement.module or ""), sys.modules[module].__package__)
            names |= {origin, *(f"{origin}.{alias.name}" for alias in statement.names)}
    return {name for name in names if name in sys.modules and name.partition(".")[0] == module.partition(".")[0]}


@cache
def _source(module: str) -> str:
    """Empty for a package without an `__init__.py`, and for an interactive session."""
    file = getattr(sys.modules[module], "__file__", None)
    return Path(file).read_text(encoding="utf-8") if file else ""
