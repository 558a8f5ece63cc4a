"""Reading a PyTorch module, by running a copy of it in evaluation mode and watching the operators that it calls.

Every block of memory that depends on the input has a shadow, with a tag for each element. So views, slices and
operators that work in place need no rules of their own.
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import as_strided
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError, KnotsmithError
from knotsmith.kernels.internals import dispatch_mode, writes_in_place
from knotsmith.network.floating import CompiledUnit
from knotsmith.network.importers import operators as ops
from knotsmith.network.importers.imported import Imported, ShapeNeeded
from knotsmith.network.importers.recording import Recording, Signal, Unsupported, first_line
from knotsmith.network.importers.torch_operators import SHAPED_LIKE, handler, reason_against

_BATCH = 2  # the second row shows up any operator that mixes rows
_LEAVES_TORCH = (
    "it takes values out of a tensor, to branch on them, to select by them or to use them outside PyTorch. "
    "Keep them in tensors, and choose with torch.where."
)


class _ForwardFailed(InputError):
    """The model's own code raised an error."""


def read_module(model: nn.Module, shape: tuple[int, ...] | None) -> Imported:
    if shape is None:
        raise ShapeNeeded("A PyTorch model does not say what shape its input has. Give calibration rows of that shape.")
    with torch.inference_mode(False), torch.no_grad(), torch.random.fork_rng(devices=[]):
        try:
            return _recorded(_stand_in(model), shape or (1,))
        except _ForwardFailed:
            if len(shape) > 1:  # Images may be given to a model that takes them flattened.
                with suppress(_ForwardFailed):
                    return _recorded(_stand_in(model), (math.prod(shape),))
            raise


def _recorded(model: nn.Module, shape: tuple[int, ...]) -> Imported:
    recording = Recording()
    watcher = _Watcher(recording)
    watcher.enter_layers(model)
    like = next((each for each in (*model.parameters(), *model.buffers()) if each.is_floating_point()), torch.zeros(()))
    signal = recording.input(shape, _BATCH)
    x = like.new_zeros(signal.shape)
    watcher.write(x, signal)
    try:
        with torch.autocast(x.device.type, enabled=False), _Exits(watcher), watcher:
            result = model(x)
    except KnotsmithError:
        raise
    except Exception as error:  # It is the user's own code, and can raise anything.
        raise _ForwardFailed(
            f"The model fails in {watcher.layers[-1]} on rows of shape {shape}: {first_line(error)}. "
            "Give calibration rows in the shape that forward() takes as its only argument, with the batch first."
        ) from error
    return recording.finish([watcher.read(tensor) for tensor in _tensors(result)], _BATCH)


def _stand_in(model: nn.Module) -> nn.Module:
    """A copy to run, since even a forward pass can change a module."""
    if any(each.is_meta or nn.parameter.is_lazy(each) for each in model.parameters()):
        raise InputError("The model has no weights yet: it is lazy, or on the meta device. Train or load it first.")
    # Pruning and weight norm leave the results of autograd among a module's attributes, and those refuse to be copied.
    held = [value for module in model.modules() for value in _tensors(vars(module)) if not value.is_leaf]
    copies: dict[int, Any] = {id(value): value.detach().clone() for value in held}
    # Designs never change, so the copy shares them.
    copies |= {id(designs): designs for module in model.modules() if (designs := vars(module).get("designs"))}
    try:
        stand_in = copy.deepcopy(model, copies)
    except Exception as error:
        raise InputError(
            f"Cannot copy the model ({error}). Remove what cannot be copied, or export it to ONNX."
        ) from error
    # An exported program is fixed in the mode it was exported in, and refuses to change.
    with suppress(NotImplementedError):
        stand_in.eval()
    return stand_in


def _tensors(thing: Any) -> Iterator[Tensor]:
    if isinstance(thing, Tensor):
        yield thing
    elif isinstance(thing, tuple | list | Mapping):
        for each in thing.values() if isinstance(thing, Mapping) else thing:
            yield from _tensors(each)


class _Shadow(NamedTuple):
    tags: Ints
    owner: Tensor  # kept alive, so that no other tensor gets its address


class _Watcher(dispatch_mode()):  # type: ignore[misc]
    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording
        self.layers = ["model"]  # those that are running, the innermost last
        self._shadows: dict[int, _Shadow] = {}

    # Shadows

    def varies(self, tensor: Tensor) -> bool:
        """Whether it shares memory with anything that depends on the input."""
        return tensor.layout == torch.strided and tensor.untyped_storage().data_ptr() in self._shadows

    def _view(self, tensor: Tensor) -> Ints:
        tags, owner = self._shadows[tensor.untyped_storage().data_ptr()]
        if owner.dtype != tensor.dtype:
            raise InputError(self.recording.message("it reads a tensor's bits as another type. Convert it with .to()."))
        strides = [stride * tags.itemsize for stride in tensor.stride()]
        return as_strided(tags[tensor.storage_offset() :], tuple(tensor.shape), strides)

    def read(self, argument: Any) -> Any:
        """The argument, with a signal or an array of constants for each tensor."""
        if isinstance(argument, tuple | list):
            return [self.read(each) for each in argument]
        if not isinstance(argument, Tensor):
            return argument
        if self.varies(argument):
            return Signal(self.recording, self._view(argument).copy())
        plain = argument.detach().to_dense()
        return plain.to("cpu", copy=True).to(torch.float64 if plain.is_floating_point() else plain.dtype).numpy()

    def write(self, tensor: Tensor, value: Any) -> None:
        if not tensor.numel():
            return
        if not self.varies(tensor):
            count = tensor.untyped_storage().nbytes() // tensor.element_size()
            # A slice of constants may be written to, and then the others keep their values.
            rest = 0.0 if count == tensor.numel() else self.read(tensor.as_strided([count], [1], 0))
            tags = np.broadcast_to(self.recording.tags(rest), count).copy()
            self._shadows[tensor.untyped_storage().data_ptr()] = _Shadow(tags, tensor.detach())
        self._view(tensor)[...] = self.recording.tags(value)

    # Operators

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        options = dict(kwargs or {})
        name = func.overloadpacket.__name__
        name = name if name.endswith("__") else name.removesuffix("_")  # the same operator, in place
        tensors = list(_tensors([args, options]))
        random = torch.Tag.nondeterministic_seeded in func.tags and name != "rrelu_with_noise"
        if not (random or any(map(self.varies, tensors))) or name in SHAPED_LIKE or torch.Tag.inplace_view in func.tags:
            return func(*args, **options)
        self.recording.node = f"{self.layers[-1]}, at its operator {name.strip('_')}"
        handle = None if random else handler(name, [tensor.dtype for tensor in tensors])
        if handle is None:
            with self:  # In inference mode, an operator that is made of others arrives whole.
                if (result := func.decompose(*args, **options)) is not NotImplemented:
                    return result
        if name == "index" and any(self.varies(mask) and mask.dtype == torch.bool for mask in tensors[1:]):
            raise InputError(self.recording.message(_LEAVES_TORCH))
        value, reason = None, ops.RANDOM if random else reason_against(name)
        arguments = self.read(args) if handle else []  # before the operator overwrites any
        result = func(*args, **options)
        outputs = list(_tensors(result))
        if handle:
            try:
                keywords = {key: self.read(each) for key, each in options.items() if key != "out"}
                value = _as_dtype(handle(*arguments, **keywords), outputs[0].dtype)
            except Unsupported as error:
                reason = str(error)
        elif outputs and all(map(self.varies, outputs)) and not writes_in_place(func):
            return result  # a view
        elif torch.Tag.dynamic_output_shape in func.tags or not (outputs or result is None):
            raise InputError(self.recording.message(_LEAVES_TORCH))
        if value is not None:
            self.write(outputs[0], value)
            # The others are such things as the position of a maximum.
            outputs, reason = outputs[1:], ops.PICKS_CLASS
        for output in outputs if outputs or result is not None else _tensors(args[:1] * writes_in_place(func)):
            self.write(output, Signal(self.recording, np.array(self.recording.refused(reason))))
        return result

    # Layers

    def enter_layers(self, model: nn.Module) -> None:
        """Follow which layer is running, and stand in for those of `knotsmith.nn`, known by what they offer."""
        for path, module in model.named_modules(prefix="model"):
            if isinstance(module, torch.jit.ScriptModule):
                continue
            forward: Callable[..., Any] = module.forward
            if str(getattr(forward, "__module__", "")).startswith("knotsmith.nn"):
                if hasattr(module, "curve"):
                    forward = partial(self._spline, module)
                elif getattr(module, "designs", None):
                    forward = partial(self._compiled, module)
                elif hasattr(module, "designs"):
                    raise InputError(
                        f"Cannot compile {path}: its tables were loaded from a state dict, without their circuits. "
                        "Call compile_activations with the formats that made them, and then load the state."
                    )
            module.forward = partial(self._within, f"{path} ({type(module).__name__})", forward)

    def _within(self, label: str, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self.layers.append(label)
        result = forward(*args, **kwargs)
        self.layers.pop()
        return result

    def _channels(self, layer: Any, x: Tensor) -> Signal:
        self.recording.node = self.layers[-1]
        if layer.channels > 1 and x.shape[layer.dim] != layer.channels:
            raise ValueError(f"it takes {layer.channels} channels, but gets {x.shape[layer.dim]}")
        return Signal(self.recording, self.recording.tags(self.read(x)))

    def _spline(self, layer: Any, x: Tensor) -> Tensor:
        signal, y = self._channels(layer, x), x if layer.inplace else x.clone()
        curves = [layer.curve(channel) for channel in range(0, layer.channels, layer.channels // layer.groups)]
        self.write(y, ops.by_channel(signal, curves, layer.dim))
        return y

    def _compiled(self, layer: Any, x: Tensor) -> Tensor:
        signal, y = self._channels(layer, x), x if layer.inplace else x.clone()
        units = {design: CompiledUnit(design.circuit) for design in layer.designs}
        # A ROM's cell starts at its code, where any other design's is centred on it.
        shifts = [(1e-9 - 0.5) * design.input.scale if design.request.words else 0.0 for design in layer.designs]
        axis = layer.dim if layer.channels > 1 else -1
        chosen = ops.along(axis, signal, np.array([units[design] for design in layer.designs]))
        self.write(y, self.recording.activated(signal + ops.along(axis, signal, np.array(shifts)), chosen))
        return y


def _as_dtype(value: Any, dtype: torch.dtype) -> Any:
    """What storing in a tensor of that type does. Floats of 16 bits or more count as exact."""
    if dtype.is_floating_point and dtype.itemsize == 1:
        raise Unsupported(f"it rounds to {dtype}. Keep the model in float32: quantising comes later.")
    if dtype == torch.bool:
        return ops.elementwise(np.not_equal, value, 0.0)
    return value if dtype.is_floating_point else ops.elementwise(np.trunc, value)


class _Exits(TorchFunctionMode):
    """Catches the ways out of a tensor that no operator takes, after which its values would pass for constants."""

    def __init__(self, watcher: _Watcher) -> None:
        super().__init__()
        self.watcher = watcher

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.numpy, Tensor.tolist, Tensor.__array__, Tensor.__dlpack__) and self.watcher.varies(args[0]):
            raise InputError(f"Cannot compile {self.watcher.layers[-1]}: {_LEAVES_TORCH}")
        return func(*args, **(kwargs or {}))
