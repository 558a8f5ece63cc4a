"""Learn an activation function, then compile it to small, verified hardware."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knotsmith import nn as nn
    from knotsmith.compiler import Design as Design
    from knotsmith.compiler import compile as compile
    from knotsmith.core.errors import InfeasibleError as InfeasibleError
    from knotsmith.core.errors import InputError as InputError
    from knotsmith.core.errors import KnotsmithError as KnotsmithError
    from knotsmith.core.format import Format as Format
    from knotsmith.core.piecewise import PiecewisePolynomial as PiecewisePolynomial
    from knotsmith.fitting import fit as fit
    from knotsmith.fitting.result import Fit as Fit
    from knotsmith.network import NetworkDesign as NetworkDesign
    from knotsmith.network import compile_network as compile_network
    from knotsmith.runtimes import RuntimeTable as RuntimeTable
    from knotsmith.runtimes import runtime_table as runtime_table
    from knotsmith.training.estimators import SplineClassifier as SplineClassifier
    from knotsmith.training.estimators import SplineRegressor as SplineRegressor
    from knotsmith.training.run import load_run as load_run

# Each name is imported on first use, so that `import knotsmith` loads no numerical library.
_HOMES = {
    "Design": "compiler",
    "Fit": "fitting.result",
    "Format": "core.format",
    "InfeasibleError": "core.errors",
    "InputError": "core.errors",
    "KnotsmithError": "core.errors",
    "NetworkDesign": "network",
    "PiecewisePolynomial": "core.piecewise",
    "RuntimeTable": "runtimes",
    "SplineClassifier": "training.estimators",
    "SplineRegressor": "training.estimators",
    "compile": "compiler",
    "compile_network": "network",
    "fit": "fitting",
    "load_run": "training.run",
    "runtime_table": "runtimes",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("knotsmith.nn")
    if name not in _HOMES:
        raise AttributeError(f"module 'knotsmith' has no attribute {name!r}")
    return getattr(import_module(f"knotsmith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*_HOMES, "nn"]
