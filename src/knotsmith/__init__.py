"""Learn an activation function, then compile it to small, verified hardware."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knotsmith import nn as nn
    from knotsmith.banks import Bank as Bank
    from knotsmith.banks import compile as compile
    from knotsmith.compiler import Design as Design
    from knotsmith.core.errors import InfeasibleError as InfeasibleError
    from knotsmith.core.errors import InputError as InputError
    from knotsmith.core.errors import KnotsmithError as KnotsmithError
    from knotsmith.core.errors import SaturationWarning as SaturationWarning
    from knotsmith.core.errors import UnseenDataWarning as UnseenDataWarning
    from knotsmith.core.format import Format as Format
    from knotsmith.core.piecewise import PiecewisePolynomial as PiecewisePolynomial
    from knotsmith.fitting import fit as fit
    from knotsmith.fitting.result import Fit as Fit
    from knotsmith.network.design import NetworkDesign as NetworkDesign
    from knotsmith.network.driver import compile_network as compile_network
    from knotsmith.runtimes import RuntimeTable as RuntimeTable
    from knotsmith.runtimes import runtime_table as runtime_table
    from knotsmith.training.estimators import SplineClassifier as SplineClassifier
    from knotsmith.training.estimators import SplineRegressor as SplineRegressor
    from knotsmith.training.run import load_run as load_run

# Each name is imported on first use, so that `import knotsmith` loads no numerical library.
_HOMES = {
    "Bank": "banks",
    "Design": "compiler",
    "Fit": "fitting.result",
    "Format": "core.format",
    "InfeasibleError": "core.errors",
    "InputError": "core.errors",
    "KnotsmithError": "core.errors",
    "NetworkDesign": "network.design",
    "PiecewisePolynomial": "core.piecewise",
    "RuntimeTable": "runtimes",
    "SaturationWarning": "core.errors",
    "SplineClassifier": "training.estimators",
    "SplineRegressor": "training.estimators",
    "UnseenDataWarning": "core.errors",
    "compile": "banks",
    "compile_network": "network.driver",
    "fit": "fitting",
    "load_run": "training.run",
    "runtime_table": "runtimes",
}


def __getattr__(name: str) -> Any:
    if name == "__all__":
        return __dir__()
    if name not in (*_HOMES, "nn"):
        raise AttributeError(f"module 'knotsmith' has no attribute {name!r}")
    try:
        module = import_module(f"knotsmith.{_HOMES.get(name, name)}")
    except ModuleNotFoundError as error:
        if error.name == "torch":
            error.add_note(f"knotsmith.{name} needs the torch extra. Run: pip install torch")
        raise
    return module if name == "nn" else getattr(module, name)


def __dir__() -> list[str]:
    """Only what can be imported, so that `help` and `import *` work without the extra."""
    return [*_HOMES, "nn"] if find_spec("torch") else list(_HOMES)
