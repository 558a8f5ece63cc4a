"""Finding a model's activations by what they do, so that no library's classes need be known."""

import copy
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from knotsmith.core.arrays import Floats
from knotsmith.functions.tensors import on_arrays
from knotsmith.nn.replace.knots import Function

_FUNCTIONS = """celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish prelu relu
relu6 rrelu selu sigmoid silu softplus softshrink softsign tanh tanhshrink threshold"""
FUNCTION_NAMES = frozenset(_FUNCTIONS.split())
# A function is tried if it has one of those names, or if its attribute's name has one of these words.
_HINTS = frozenset({"act", "activation", "nonlinearity"})


@dataclass(frozen=True, eq=False)
class Site:
    """An attribute that holds an activation. A module that two attributes hold is two sites."""

    name: str
    parent: nn.Module
    attribute: str
    original: Any
    function: Function | None  # None if training makes it random

    @property
    def kind(self) -> str:
        return getattr(self.original, "__name__", type(self.original).__name__)

    def put(self, activation: Any) -> None:
        # A function and a module live in different places, and neither may be assigned over the other.
        if not (isinstance(activation, nn.Module) and self.attribute in self.parent._modules):
            delattr(self.parent, self.attribute)
        setattr(self.parent, self.attribute, activation)


def find_sites(model: nn.Module) -> list[Site]:
    return list(_sites_in(model, "", set()))


def _sites_in(parent: nn.Module, prefix: str, visited: set[nn.Module]) -> Iterator[Site]:
    visited.add(parent)
    for attribute, held in {**parent._modules, **vars(parent)}.items():
        if _is_candidate(attribute, held) and _is_activation(function := _as_function(held, training=False)):
            steady = _agree(function, _as_function(held, training=True))
            # Around an activation and a dropout, say, only the activation inside is taken.
            if steady or not (isinstance(held, nn.Module) and held._modules):
                yield Site(prefix + attribute, parent, attribute, held, function if steady else None)
                continue
        if attribute in parent._modules and _is_open(held) and held not in visited:
            yield from _sites_in(held, f"{prefix}{attribute}.", visited)


def _is_open(held: object) -> bool:
    return isinstance(held, nn.Module) and not isinstance(held, torch.jit.ScriptModule)


def _is_candidate(attribute: str, held: Any) -> bool:
    """Whether it is worth a trial call."""
    if not isinstance(held, nn.Module):
        if not callable(held) or isinstance(held, type):
            return False
        return getattr(held, "__name__", "") in FUNCTION_NAMES or not _HINTS.isdisjoint(attribute.split("_"))
    home = type(held).__module__
    if not _is_open(held) or (home.startswith("torch.") and home != nn.ReLU.__module__):
        return False
    return type(held) is nn.PReLU or next(chain(held.parameters(), held.buffers()), None) is None


def _stand_in(module: nn.Module, training: bool) -> nn.Module:
    """A shallow copy without hooks, so that a trial call leaves no trace on the model."""
    twin = copy.copy(module)
    children = {name: None if child is None else _stand_in(child, training) for name, child in module._modules.items()}
    vars(twin).update(training=training, _modules=children, _forward_hooks={}, _forward_pre_hooks={})
    return twin


def _as_function(held: Callable[[Tensor], Tensor], training: bool) -> Function:
    """The activation on float64 arrays. A PReLU's own slopes are filled in later."""
    if isinstance(held, nn.Module):
        held = nn.ReLU() if isinstance(held, nn.PReLU) else _stand_in(held, training)
    return on_arrays(held, copy=False)


_TRIAL = np.sinh(np.linspace(-5, 5, 60))


def _is_activation(function: Function) -> bool:
    """Whether it takes each element alone, and is not a straight line."""

    def in_pieces(x: Floats) -> Floats:
        return np.concatenate([function(part.reshape(2, 1, -1)).ravel() for part in np.split(x[::-1].copy(), 3)])[::-1]

    if not _agree(function, in_pieces):
        return False
    y = function(_TRIAL)
    return not np.allclose(y, np.interp(_TRIAL, _TRIAL[[0, -1]], y[[0, -1]]), rtol=1e-5, atol=1e-5)


def _agree(first: Function, second: Function) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            a, b = first(_TRIAL), second(_TRIAL)
    except Exception:  # any other kind of module may fail in any way on a plain vector
        return False
    return a.shape == b.shape == _TRIAL.shape and np.allclose(a, b, rtol=1e-6, atol=1e-6, equal_nan=True)
