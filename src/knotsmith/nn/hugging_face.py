"""Keeping Hugging Face from opening a folder without its curves.

`save_pretrained` stores the curves, but `from_pretrained` builds the original activations and passes over them. It
offers no hook, and a layer cannot see the model that holds it. So once a layer exists, saving is wrapped, and a model
that has such layers gets a mark in its `config.json` at which `from_pretrained` stops. Other models are untouched.
"""

import inspect
import json
import sys
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any

from torch import nn

# The entry names the file of weights. `from_pretrained` refuses one that is no such name, and prints it.
MARK = "transformers_weights"
_MESSAGE = "THIS MODEL HAS LEARNED ACTIVATIONS. Open it with knotsmith.nn.from_pretrained(model_class, folder)."

_is_saving_curves = ContextVar("is_saving_curves", default=False)


def mark_saved_folders(kind: type) -> None:
    """From now on, mark the folder of each model that holds a layer of this kind. It never imports transformers."""
    if transformers := sys.modules.get("transformers"):
        _wrap_saving(transformers, kind)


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
