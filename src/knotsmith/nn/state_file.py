"""Writing a model's state as one safetensors file."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from knotsmith.core.errors import InputError
from knotsmith.core.files import write_large_file
from knotsmith.nn.sharding import gathered, is_sharded
from knotsmith.splines.checkpoint import TIED

CONTENT = "knotsmith.content"  # a metadata entry: "model" or "curves"


def write_state(model: nn.Module, state: Mapping[str, Any], path: Path, *, only: type | None, overwrite: bool) -> Path:
    """With `only`, the state of the layers of that kind. Every process calls it on a sharded state."""
    if only:
        layers = {name for name, held in model.named_modules(remove_duplicate=False) if isinstance(held, only)}
        state = {key: value for key, value in state.items() if key.rpartition(".")[0] in layers}
    tensors, tied = _distinct_tensors({_plain_name(key): value for key, value in state.items()})
    if any(map(is_sharded, state.values())) and torch.distributed.get_rank():
        return path
    metadata = {"format": "pt", CONTENT: "curves" if only else "model", TIED: json.dumps(tied)}
    return write_large_file(path, lambda staged: save_file(tensors, staged, metadata), overwrite=overwrite)


def _plain_name(key: str) -> str:
    """Without the level that `torch.compile` adds to a part of the model."""
    return key.replace("_orig_mod.", "")


def _distinct_tensors(state: Mapping[str, Any]) -> tuple[dict[str, Tensor], dict[str, str]]:
    """What safetensors can store, and for each tied tensor the key of its twin."""
    tensors: dict[str, Tensor] = {}
    tied: dict[str, str] = {}
    keys: dict[object, str] = {}
    storages = set()
    for key, value in state.items():
        if not isinstance(value, Tensor) or value.is_meta or value.layout != torch.strided:
            raise InputError(f"{key} is not a dense tensor with values, so it cannot be saved. Try curves_only=True.")
        if is_sharded(value) or not value.numel():
            tensors[key] = gathered(value).cpu().contiguous()
            continue
        view = value.device, value.data_ptr(), value.shape, value.stride(), value.dtype
        if keys.setdefault(view, key) != key:
            tied[key] = keys[view]
            continue
        # safetensors refuses different views of one storage.
        storage = value.device, value.untyped_storage().data_ptr()
        tensors[key] = value.to("cpu", copy=storage in storages).contiguous()
        storages.add(storage)
    return tensors, tied
