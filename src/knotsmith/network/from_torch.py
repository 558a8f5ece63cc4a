"""Reading a sequential PyTorch model as it behaves in evaluation mode."""

import copy
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import nn

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError
from knotsmith.network.model import Curve, Dense, as_array
from knotsmith.nn import Spline

_PASSIVE = (nn.Identity, nn.Flatten, nn.Dropout, nn.AlphaDropout)
_ELEMENTWISE = (
    *(nn.CELU, nn.ELU, nn.GELU, nn.Hardshrink, nn.Hardsigmoid, nn.Hardswish, nn.Hardtanh, nn.LeakyReLU, nn.LogSigmoid),
    *(nn.Mish, nn.ReLU, nn.RReLU, nn.SELU, nn.SiLU, nn.Sigmoid, nn.Softplus, nn.Softshrink, nn.Softsign, nn.Tanh),
    *(nn.Tanhshrink, nn.Threshold),
)
_Affine = tuple[Floats, Floats]


def layers_of(model: nn.Module, width: int) -> list[Dense]:
    """Whatever is affine between two activations folds into one layer. `width` is that of the inputs."""
    if not isinstance(model, nn.Module):
        raise InputError(f"Cannot compile a {type(model).__name__} as a network. Give a torch.nn.Sequential.")
    layers: list[Dense] = []
    pending: _Affine | None = None
    for label, module in _leaves(model, "model"):
        if _is(module, nn.Linear, nn.BatchNorm1d):
            weight, bias = _affine(label, module)
            _require_width(label, weight.shape[1], width)
            pending = (weight @ pending[0], weight @ pending[1] + bias) if pending else (weight, bias)
            width = len(bias)
        elif not _is(module, *_PASSIVE):
            curves = _curves(label, module, width)
            layers.append(Dense(*(pending or (np.eye(width), np.zeros(width))), curves))
            pending = None
    if not (layers or pending):
        raise InputError("The model has no layers to compile. Give a Sequential with at least one Linear.")
    return [*layers, Dense(*pending)] if pending else layers


def _is(module: nn.Module, *kinds: type[nn.Module]) -> bool:
    """A subclass counts only if it computes the same thing."""
    forward = getattr(module.forward, "__func__", None)
    return any(isinstance(module, kind) and forward is kind.forward for kind in kinds)


def _leaves(module: nn.Module, path: str) -> Iterator[tuple[str, nn.Module]]:
    label = f"{path} ({type(module).__name__})"
    if module._forward_hooks or module._forward_pre_hooks:
        raise InputError(f"Cannot compile {label}: it has a forward hook, which may change its values. Remove it.")
    if not _is(module, nn.Sequential):
        yield label, module
        return
    # Unlike `named_children`, this repeats a module that is used twice.
    for name, child in module._modules.items():
        assert child is not None
        yield from _leaves(child, f"{path}.{name}")


def _require_width(label: str, takes: int, gets: int) -> None:
    if takes != gets:
        raise InputError(f"{label} takes {takes} values, but gets {gets}. Check the calibration rows and the model.")


def _affine(label: str, module: nn.Module) -> _Affine:
    def read(name: str, default: float = 0.0) -> Floats:
        tensor = getattr(module, name)
        return np.array(default) if tensor is None else as_array(f"the {name} of {label}", tensor)

    if isinstance(module, nn.Linear):
        return read("weight"), read("bias") + np.zeros(module.out_features)
    assert isinstance(module, nn.BatchNorm1d)
    if module.running_var is None:
        raise InputError(f"Cannot fold {label}: it keeps no statistics. Train it with track_running_stats=True.")
    gain = read("weight", 1.0) / np.sqrt(read("running_var") + module.eps)
    return np.diag(gain), read("bias") - gain * read("running_mean")


def _curves(label: str, module: nn.Module, width: int) -> Sequence[Curve]:
    if isinstance(module, Spline) and _is(module, Spline):
        if module.channels == 1:
            return [module.curve()] * width
        _require_width(label, module.channels, width)
        return [module.curve(channel) for channel in range(width)]
    if _is(module, nn.PReLU):
        slopes = as_array(f"the slopes of {label}", module.weight)
        _require_width(label, len(slopes) if len(slopes) > 1 else width, width)
        return [_function(nn.LeakyReLU(slope)) for slope in np.broadcast_to(slopes, width).tolist()]
    if _is(module, *_ELEMENTWISE):
        return [_function(copy.deepcopy(module).eval())] * width
    advice = "Use a Sequential of Linear, BatchNorm1d, Dropout, Spline and torch.nn's elementwise activations."
    if isinstance(module, nn.Softmax | nn.LogSoftmax):
        advice = "Leave it out: the largest output is the same class without it."
    raise InputError(f"Cannot compile {label}. {advice}")


def _function(module: nn.Module) -> Curve:
    return lambda x: module(torch.tensor(x, dtype=torch.float64, device="cpu")).numpy()
