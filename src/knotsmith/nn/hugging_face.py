"""Keeping Hugging Face from opening a folder without its curves.

`save_pretrained` stores the curves, but `from_pretrained` builds the original activations and passes over them. It
offers no hook, and a layer cannot see the model that holds it. So once a layer exists, saving is wrapped, and a model
that has such layers gets a mark in its `config.json` at which `from_pretrained` stops. Other models are untouched.

PEFT saves only its adapters. Its saving is wrapped too, to put the curves beside them.
"""

import inspect
import json
import sys
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any

from torch import nn

from knotsmith.nn.state_file import write_state

# The entry names the file of weights. `from_pretrained` refuses one that is no such name, and prints it.
MARK = "transformers_weights"
_MESSAGE = "THIS MODEL HAS LEARNED ACTIVATIONS. Open it with knotsmith.nn.from_pretrained(model_class, folder)."
_CURVES_FILE = "curves.safetensors"
# PEFT warns of an entry that it does not know, and prints its name.
_ADAPTER_MARK = f"THIS ADAPTER HAS LEARNED ACTIVATIONS. Also call knotsmith.nn.load(model, folder / '{_CURVES_FILE}')."

_is_saving_curves = ContextVar("is_saving_curves", default=False)


def mark_saved_folders(kind: type) -> None:
    """From now on, mark the folder of each model that holds a layer of this kind. It imports neither library."""
    if transformers := sys.modules.get("transformers"):
        _wrap_saving(transformers, kind)
    if peft := sys.modules.get("peft"):
        _wrap_saving_adapters(peft, kind)


@cache
def _wrap_saving(transformers: Any, kind: type) -> None:
    save, describe = transformers.PreTrainedModel.save_pretrained, transformers.PretrainedConfig.to_json_string

    @wraps(save)
    def save_pretrained(model: nn.Module, *arguments: Any, **options: Any) -> Any:
        if not any(isinstance(module, kind) for module in model.modules()):
            return save(model, *arguments, **options)
        if "save_original_format" in inspect.signature(save).parameters:
            options["save_original_format"] = False  # it would rename the keys, which say where each layer belongs
        token = _is_saving_curves.set(True)
        try:
            return save(model, *arguments, **options)
        finally:
            _is_saving_curves.reset(token)

    # The mark goes into the text alone: the configuration in memory must still build a fresh model.
    @wraps(describe)
    def to_json_string(config: Any, *arguments: Any, **options: Any) -> str:
        text = describe(config, *arguments, **options)
        return json.dumps(json.loads(text) | {MARK: _MESSAGE}, indent=2) + "\n" if _is_saving_curves.get() else text

    transformers.PreTrainedModel.save_pretrained = save_pretrained
    transformers.PretrainedConfig.to_json_string = to_json_string


@cache
def _wrap_saving_adapters(peft: Any, kind: type) -> None:
    save = peft.PeftModel.save_pretrained

    @wraps(save)
    def save_pretrained(model: Any, save_directory: str, *arguments: Any, **options: Any) -> Any:
        result, folder = save(model, save_directory, *arguments, **options), Path(save_directory)
        if options.get("is_main_process", True) and any(isinstance(module, kind) for module in model.modules()):
            state = options.get("state_dict") or model.state_dict()  # A trainer gathers a sharded state first.
            write_state(model, state, folder / _CURVES_FILE, only=kind, overwrite=True)
            for name in model.peft_config:
                config = folder / ("" if name == "default" else name) / "adapter_config.json"
                if config.is_file():
                    config.write_text(json.dumps(json.loads(config.read_bytes()) | {_ADAPTER_MARK: True}, indent=2))
        return result

    peft.PeftModel.save_pretrained = save_pretrained
