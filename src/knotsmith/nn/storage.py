"""Saving a model with its curves, and putting them back into a freshly built original."""

import json
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from torch import Tensor, nn

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath, require_unused
from knotsmith.nn import compiled, hugging_face
from knotsmith.nn.compiled import Compiled
from knotsmith.nn.grid import as_stored
from knotsmith.nn.layer import CurveLayer
from knotsmith.nn.replace.sites import mend_transformers, nearest_parameter, put_activation
from knotsmith.nn.sharding import is_sharded
from knotsmith.nn.spline import Spline
from knotsmith.nn.state_file import CONTENT, write_state
from knotsmith.splines import stored
from knotsmith.splines.checkpoint import Checkpoint, key_of

Model = TypeVar("Model", bound=nn.Module)


def save(model: nn.Module, path: StrPath, *, curves_only: bool = False, overwrite: bool = False) -> Path:
    """Write the model's weights and curves to one safetensors file, for `load` and for the command.

    `curves_only` leaves the other weights out, for a model in which they are frozen. An existing file is replaced
    only with `overwrite`. Every process of a sharded model must call it, and the first writes.
    """
    model, path = _unwrapped(model), Path(path)
    require_unused(path.parent, [path.name], overwrite=overwrite)  # in every process, before they wait for each other
    return write_state(model, model.state_dict(), path, only=CurveLayer if curves_only else None, overwrite=overwrite)


def load(model: Model, path: StrPath) -> Model:
    """Put the saved layers in the places of the model's activations, load every weight, and return the model.

    `path` is a file from `save`, or a folder from Hugging Face's `save_pretrained`. No calibration batch is needed.
    Make the optimizer afterwards. If the file does not suit the model, the model is left as it was.
    """
    root, checkpoint = _unwrapped(model), Checkpoint(path, "pt")
    if root is not model and any(isinstance(part, nn.parallel.DistributedDataParallel) for part in model.modules()):
        raise InputError("DistributedDataParallel would not train the loaded splines. Load first, then wrap the model.")
    if any(tensor.is_meta or is_sharded(tensor) for tensor in root.parameters()):
        raise InputError("The model is sharded or on the meta device. Load first and then shard, or call to_empty.")
    layers = _stored_layers(checkpoint)
    if checkpoint.metadata.get(CONTENT) == "curves":  # An adapter opens with or without PEFT's wrapper.
        layers = _rehomed(root, layers, "base_model.model.")
    if "" in layers:  # the model is itself one layer
        root.load_state_dict(layers[""].state_dict())
        return model
    _require_places(root, layers, path)
    _load_weights(root, checkpoint, layers)
    _install(root, layers)
    return model


def from_pretrained(model_class: Any, folder: StrPath, **options: Any) -> Any:
    """Hugging Face's `model_class.from_pretrained(folder, **options)`, with the curves that the folder holds."""
    if not (config_file := Path(folder, "config.json")).is_file():
        if (curves := Path(folder, hugging_face.CURVES_FILE)).is_file():
            raise InputError(f"{folder} holds an adapter. Open it as usual, then call load(model, {str(curves)!r}).")
        raise InputError(
            f"{folder} has no config.json. Give a folder from save_pretrained; "
            "huggingface_hub.snapshot_download(name) fetches one from the Hub."
        )
    config, layers = json.loads(config_file.read_bytes()), _stored_layers(Checkpoint(folder, "pt"))
    unmarked = {hugging_face.MARK: None} if hugging_face.MARK in config else {}
    model, found = hugging_face.open_original(model_class, folder, layers, unmarked | options)
    if type(model).__name__ not in config.get("architectures", ()):
        # Under another head the body may gain or lose its prefix, and the old head's layers go with that head.
        layers = _rehomed(model, layers, f"{model.base_model_prefix}.", drop=True)
    _require_places(model, layers, folder)
    _install(model, layers)
    return (model, found) if options.get("output_loading_info") else model


def _unwrapped(model: nn.Module) -> nn.Module:
    if not isinstance(model, nn.Module):
        raise InputError(f"The model cannot be a {type(model).__name__}. Give a torch.nn.Module, and then the path.")
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    return _unwrapped(model.get_submodule("_orig_mod")) if "_orig_mod" in model._modules else model


def _stored_layers(checkpoint: Checkpoint) -> dict[str, CurveLayer]:
    layers: dict[str, CurveLayer] = {}
    built: dict[str, CurveLayer] = {}  # by the key of the first tensor, so that a shared layer stays shared
    for names, build in ((stored.KEYS, _spline), (compiled.KEYS, Compiled.from_state)):
        for layer in checkpoint.layers_with(names):
            first = key_of(layer, names[0])
            if (first := checkpoint.tied.get(first, first)) not in built:
                built[first] = build({name: checkpoint[key_of(layer, name)] for name in names})
            layers[layer] = built[first]
    return layers


def _spline(state: dict[str, Tensor]) -> CurveLayer:
    spline = stored.decode_spline(*(as_stored(state[key]) for key in stored.KEYS))
    if spline.placement is None:
        raise InputError(
            "knotsmith 0.1 saved these splines, without their channel axes. Call replace_activations on the model "
            "with any batch, then load_state_dict, and save it again."
        )
    channels, dim, inplace = spline.placement
    layer = Spline(channels, knots=2, dim=dim, groups=spline.groups, inplace=inplace, dtype=state["offset"].dtype)
    layer.load_state_dict(state)  # which brings the grid
    return layer


def _is_place(model: nn.Module, name: str) -> bool:
    parent, _, attribute = name.rpartition(".")
    try:
        return callable(getattr(model.get_submodule(parent), attribute))
    except AttributeError:
        return False


def _rehomed(model: nn.Module, layers: dict[str, CurveLayer], prefix: str, drop: bool = False) -> dict[str, CurveLayer]:
    """Each layer under the name that the model has for it, with or without the prefix.

    Those without a place keep their names, for the error. `drop` leaves them out, unless that leaves none.
    """
    homes = {
        name: next((home for home in (name, prefix + name, name.removeprefix(prefix)) if _is_place(model, home)), None)
        for name in layers
    }
    kept = [name for name in layers if homes[name] or not drop] or layers
    return {homes[name] or name: layers[name] for name in kept}


def _require_places(model: nn.Module, layers: Mapping[str, CurveLayer], path: StrPath) -> None:
    if missing := [name for name in layers if not _is_place(model, name)]:
        raise InputError(
            f"{path} has curves for {missing[0]!r}, and this {type(model).__name__} has no activation of that name. "
            "Build the model as it was built before saving."
        )


def _load_weights(model: nn.Module, checkpoint: Checkpoint, layers: Mapping[str, CurveLayer]) -> None:
    """All but the layers' own, and what they take the place of, such as a PReLU's slopes."""
    if checkpoint.metadata.get(CONTENT) == "curves":
        return
    inside = tuple(f"{name}." for name in layers)
    wanted = {key: value for key, value in model.state_dict(keep_vars=True).items() if not key.startswith(inside)}
    state = {key: checkpoint[key] for key in checkpoint.keys() if not key.startswith(inside)}  # noqa: SIM118
    covered = {id(wanted[key]) for key in state if key in wanted}  # Hugging Face stores a tied weight once
    problems = chain(
        (f"has {key}, which the model lacks" for key in state if key not in wanted),
        (f"lacks the model's {key}" for key, value in wanted.items() if id(value) not in covered),
        (
            f"has {key} with shape {tuple(state[key].shape)}, and the model with {tuple(value.shape)}"
            for key, value in wanted.items()
            if key in state and not nn.parameter.is_lazy(value) and state[key].shape != value.shape
        ),
    )
    if problem := next(problems, None):
        raise InputError(f"{checkpoint.path} {problem}. Build the model as it was built before saving.")
    model.load_state_dict(state, strict=False)


def _install(model: nn.Module, layers: Mapping[str, CurveLayer]) -> None:
    for name, layer in layers.items():
        path, _, attribute = name.rpartition(".")
        parent = model.get_submodule(path)
        held = getattr(parent, attribute)
        like = nearest_parameter(parent, model)
        if like is not None:
            layer.to(like.device)
            if isinstance(layer, Spline) and like.dtype.itemsize > layer.offset.dtype.itemsize:
                layer.to(like.dtype)  # only ever widened, so that nothing learned is rounded
        if isinstance(held, Spline) and isinstance(layer, Spline) and _is_alike(held, layer):
            held.load_state_dict(layer.state_dict())  # an optimizer may hold its parameter
        else:
            put_activation(parent, attribute, layer.train(parent.training))
    mend_transformers(model)


def _is_alike(first: Spline, second: Spline) -> bool:
    return all(getattr(first, name) == getattr(second, name) for name in ("channels", "groups", "dim", "inplace"))
