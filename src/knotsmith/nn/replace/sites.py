"""Finding a model's activations by what they do, so that no library's classes need be known."""

import copy
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError
from knotsmith.functions.tensors import on_arrays
from knotsmith.nn.layer import CurveLayer
from knotsmith.nn.replace.knots import Function

_FUNCTIONS = """celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu log_sigmoid mish prelu relu
relu6 rrelu selu sigmoid silu softplus softshrink softsign tanh tanhshrink threshold"""
FUNCTION_NAMES = frozenset(_FUNCTIONS.split())
# A function is tried if it has one of those names, or if its attribute's name has one of these words.
_HINTS = frozenset({"act", "activation", "nonlinearity"})
_TRIAL = np.sinh(np.linspace(-5, 5, 60))  # the inputs of a trial call


class Leak(NamedTuple):
    """What a PReLU adds to ReLU."""

    slopes: Tensor  # below zero: one for each channel, or one for all
    dim: int


@dataclass(frozen=True, eq=False)
class CallSite:
    """An attribute that holds an activation. A module that two attributes hold is two sites."""

    name: str
    parent: nn.Module
    attribute: str
    original: Any
    function: Function | None  # None if `obstacle` keeps it from being replaced; ReLU if there is a `leak`
    overwrites: bool = False  # its input, with its result
    leak: Leak | None = None
    obstacle: str = ""

    @property
    def kind(self) -> str:
        return getattr(self.original, "__name__", type(self.original).__name__)

    def put(self, activation: Any) -> None:
        put_activation(self.parent, self.attribute, activation)


def put_activation(parent: nn.Module, attribute: str, activation: Any) -> None:
    # A function and a module live in different places, and neither may be assigned over the other.
    if not (isinstance(activation, nn.Module) and attribute in parent._modules):
        delattr(parent, attribute)
    setattr(parent, attribute, activation)


def mend_transformers(model: nn.Module) -> None:
    """Keep PyTorch's own transformer layers from going back to a built-in activation."""
    for module in model.modules():
        if isinstance(module, nn.TransformerEncoderLayer) and isinstance(module.activation, CurveLayer):
            module.activation_relu_or_gelu = 0  # else inference takes a fused path that never calls the activation
        elif isinstance(module, nn.TransformerEncoder):
            if any(isinstance(layer, CurveLayer) for layer in module.modules()):
                module.use_nested_tensor = False
        elif isinstance(module, nn.TransformerDecoderLayer) and isinstance(module.activation, CurveLayer):
            # Copied or unpickled, the layer puts in ReLU unless it finds an activation in its own __dict__.
            vars(module)["activation"] = module.activation


def nearest_parameter(parent: nn.Module, model: nn.Module) -> Tensor | None:
    """The one whose device and dtype a new layer in `parent` should take."""
    return next((p for p in chain(parent.parameters(), model.parameters()) if p.is_floating_point()), None)


def match_sites(sites: list[CallSite], patterns: str | Sequence[str]) -> set[CallSite]:
    """The sites that `exclude` names, and those inside a module that it names."""
    matched = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = [site for site in sites if fnmatchcase(site.name, pattern) or fnmatchcase(site.name, f"{pattern}.*")]
        if not found:
            names = ", ".join(site.name for site in sites[:5])
            raise InputError(f"exclude={pattern!r} matches no activation. The first names are: {names or 'none'}.")
        matched.update(found)
    return matched


def find_sites(model: nn.Module) -> list[CallSite]:
    return list(_sites_in(model, "", set()))


def _sites_in(parent: nn.Module, prefix: str, visited: set[nn.Module]) -> Iterator[CallSite]:
    visited.add(parent)
    for attribute, held in {**parent._modules, **vars(parent)}.items():
        if site := _examine(CallSite(prefix + attribute, parent, attribute, held, None)):
            yield site
        elif attribute in parent._modules and _is_open(held) and held not in visited:
            yield from _sites_in(held, f"{prefix}{attribute}.", visited)


def _examine(site: CallSite) -> CallSite | None:
    """The site with what trial calls show of it, or None if it holds no activation."""
    held = site.original
    if isinstance(held, nn.PReLU) and (leak := _find_leak(held)):
        return replace(site, function=on_arrays(nn.ReLU()), leak=leak)
    if not _is_candidate(site.attribute, held):
        return None
    trial, in_training = (_stand_in(held, training) for training in (False, True))
    function = on_arrays(trial, copy=False)
    if not _is_activation(function):
        unlike = "is a PReLU whose own forward does more than give each channel a slope"
        return replace(site, obstacle=unlike) if isinstance(held, nn.PReLU) else None
    afterwards = [on_arrays(partial(_input_after, call), copy=False) for call in (trial, in_training)]
    if _own_tensors(held) and not isinstance(held, nn.PReLU):
        obstacle = "has parameters or buffers of its own; put Spline(init=it) in its place by hand"
    elif not _agree(function, on_arrays(in_training, copy=False)):
        obstacle = "is random in training"
    elif all(_agree(after, lambda x: x) for after in afterwards):
        return replace(site, function=function)
    elif all(_agree(after, function) for after in afterwards):
        return replace(site, function=function, overwrites=True)
    else:
        obstacle = "changes its input in a way that a spline cannot follow"
    # Around an activation and a dropout, say, only the activation inside is taken.
    return None if isinstance(held, nn.Module) and held._modules else replace(site, obstacle=obstacle)


def _input_after(call: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    call(x)
    return x


def _find_leak(module: nn.PReLU) -> Leak | None:
    """A subclass may transform its slopes or put the channels last, so its own `forward` is measured."""
    if type(module).forward is nn.PReLU.forward:
        return Leak(module.weight.detach(), 1)
    channels, row = module.weight.numel(), np.r_[-1, _TRIAL]
    for rank, dim in product((3, 4, 5, 2), (1, -1)):
        with suppress(Exception):  # it may fail in any way on a shape that it does not expect
            # The inputs lie along the batch axis, and every other axis but the channels' has length 1.
            x = np.moveaxis(np.tile(row, (channels, 1)).reshape(channels, -1, *[1] * (rank - 2)), 0, dim)
            results = [on_arrays(_stand_in(module, training), copy=False)(x) for training in (False, True)]
            y = np.stack([np.moveaxis(result, dim, 0).reshape(channels, -1) for result in results])
            slopes = -y[0, :, :1]
            if results[0].shape == x.shape and np.allclose(y, np.where(row < 0, slopes * row, row), 1e-6, 1e-9):
                return Leak(torch.from_numpy(slopes[:, 0]), dim)
    return None


def _is_open(held: object) -> bool:
    return isinstance(held, nn.Module) and not isinstance(held, torch.jit.ScriptModule)


def _is_candidate(attribute: str, held: Any) -> bool:
    """Whether it is worth a trial call."""
    if not isinstance(held, nn.Module):
        if not callable(held) or isinstance(held, type):
            return False
        name = getattr(held, "__name__", "").rstrip("_")
        return name in FUNCTION_NAMES or not _HINTS.isdisjoint(attribute.split("_"))
    home = type(held).__module__
    if not _is_open(held) or isinstance(held, CurveLayer) or (home.startswith("torch.") and home != nn.ReLU.__module__):
        return False
    if isinstance(held, nn.PReLU):
        return True
    # A learned scalar or two, as in Swish, still make an activation, which is then reported.
    tensors = [*held.parameters(), *held.buffers()]
    return len(tensors) == len(_own_tensors(held)) and all(not is_lazy(t) and t.numel() == 1 for t in tensors)


def _own_tensors(held: Any) -> list[Tensor]:
    return [*held.parameters(recurse=False), *held.buffers(recurse=False)] if isinstance(held, nn.Module) else []


def _stand_in(held: Any, training: bool) -> Any:
    """A module's copy in float64 on the CPU and without hooks, so that a trial call leaves no trace on the model."""
    if not isinstance(held, nn.Module):
        return held
    twin = copy.copy(held)
    vars(twin).update(training=training, _forward_hooks={}, _forward_pre_hooks={})
    vars(twin)["_modules"] = {name: _stand_in(child, training) for name, child in held._modules.items()}
    for kind in "_parameters", "_buffers":
        vars(twin)[kind] = {name: _trial_copy(tensor) for name, tensor in vars(held)[kind].items()}
    return twin


def _trial_copy(tensor: Tensor | None) -> Tensor | None:
    if tensor is None or tensor.is_meta:
        return tensor
    tensor = tensor.detach().to("cpu", copy=True)
    return tensor.double() if tensor.is_floating_point() else tensor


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
