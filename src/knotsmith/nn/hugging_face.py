"""Keeping Hugging Face from opening a folder without its curves.

`save_pretrained` stores the curves, but `from_pretrained` builds the original activations and passes over them. It
offers no hook for that. So once a layer exists, saving is wrapped, and a model that has such layers gets a mark in its
`config.json` at which `from_pretrained` stops. Other models are untouched. Nothing narrower is safe:

| instead | what goes wrong |
|---|---|
| wrapping one model | a layer cannot see the model that holds it, so one put in by hand, or into a part, is missed |
| marking the configuration in memory | saving removes this entry, and loading passes over any unknown one |
| wrapping `from_pretrained`, or registering a quantizer | a process without knotsmith still drops the curves |

A model with adapters saves only those, through PEFT or by itself. The curves are then put beside them.
"""

import inspect
import json
import logging
import sys
from collections.abc import Collection
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path
from typing import Any

from torch import nn

from knotsmith.core.files import StrPath
from knotsmith.nn.state_file import write_state

# The entry names the file of weights. `from_pretrained` refuses one that is no such name, and prints it.
MARK = "transformers_weights"
_MESSAGE = "THIS MODEL HAS LEARNED ACTIVATIONS. Open it with knotsmith.nn.from_pretrained(model_class, folder)."
CURVES_FILE = "curves.safetensors"
# PEFT warns of an entry that it does not know, and prints its name.
_ADAPTER_MARK = f"THIS ADAPTER HAS LEARNED ACTIVATIONS. Also call knotsmith.nn.load(model, folder / '{CURVES_FILE}')."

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
        if not _holds(model, kind):
            return save(model, *arguments, **options)
        if getattr(model, "_hf_peft_config_loaded", False):  # by `add_adapter` or `load_adapter`
            return _save_with_adapters(save, kind, model, *arguments, **options)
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
    def save_pretrained(model: nn.Module, *arguments: Any, **options: Any) -> Any:
        if not _holds(model, kind):
            return save(model, *arguments, **options)
        return _save_with_adapters(save, kind, model, *arguments, **options)

    peft.PeftModel.save_pretrained = save_pretrained


def _holds(model: nn.Module, kind: type) -> bool:
    return any(isinstance(module, kind) for module in model.modules())


def _save_with_adapters(save: Any, kind: type, model: Any, *arguments: Any, **options: Any) -> Any:
    given = inspect.signature(save).bind(model, *arguments, **options).arguments | options
    folder = Path(given["save_directory"])
    if not given.get("is_main_process", True):
        return save(model, *arguments, **options)
    # The curves come first, since `save` may end by uploading the folder. A trainer passes a state that it gathered.
    write_state(model, given.get("state_dict") or model.state_dict(), folder / CURVES_FILE, only=kind, overwrite=True)
    result = save(model, *arguments, **options)
    for config in (folder / name / "adapter_config.json" for name in ("", *model.peft_config)):
        if config.is_file():
            config.write_text(json.dumps(json.loads(config.read_bytes()) | {_ADAPTER_MARK: True}, indent=2))
    return result


def open_original(model_class: Any, folder: StrPath, layers: Collection[str], options: dict[str, Any]) -> Any:
    """`from_pretrained`, and what it found. Its report is left out if all that it lists is the named layers' keys."""
    logger, reports = logging.getLogger("transformers.modeling_utils"), []

    def hold_back(record: logging.LogRecord) -> bool:
        if is_report := "LOAD REPORT" in record.getMessage():
            reports.append(record)
        return not is_report

    logger.addFilter(hold_back)
    try:
        model, found = model_class.from_pretrained(folder, **options | {"output_loading_info": True})
        found["unexpected_keys"] = {key for key in found["unexpected_keys"] if key.rpartition(".")[0] not in layers}
        if not any(found.values()):
            reports.clear()
        return model, found
    finally:
        logger.removeFilter(hold_back)
        for record in reports:
            logger.handle(record)
