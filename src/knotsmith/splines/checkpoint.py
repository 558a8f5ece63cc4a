"""Reading the curves in a saved model: a safetensors file, or a Hugging Face folder of them. Nothing is unpickled."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from knotsmith.core.errors import InputError
from knotsmith.core.files import StrPath
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.wording import listed
from knotsmith.splines.stored import KEYS, StoredSpline, decode_spline

# A metadata entry: JSON that gives, for each tensor that was left out for being tied, the key of its twin.
TIED = "knotsmith.tied"

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"


class Checkpoint:
    """A saved model's tensors, each read only when it is asked for."""

    def __init__(self, path: StrPath, framework: str) -> None:
        """`framework` is "numpy" or "pt", for arrays or tensors."""
        self.path = Path(path)
        self.metadata: dict[str, str] = {}
        self._readers: dict[str, Callable[[str], Any]] = {}
        try:
            for part in _parts(self.path):
                file = safe_open(part, framework)
                keys = file.keys()
                if framework == "numpy" and any(file.get_slice(key).get_dtype() == "BF16" for key in keys):
                    import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16, and is slow to import)
                self.metadata |= file.metadata() or {}
                self._readers |= dict.fromkeys(keys, file.get_tensor)
            self.tied: dict[str, str] = json.loads(self.metadata.get(TIED, "{}"))
            self._readers |= {key: self._readers[twin] for key, twin in self.tied.items()}
        except FileNotFoundError as error:
            raise InputError(
                f"{error}. Give a file from knotsmith.nn.save, or a folder from save_pretrained."
            ) from error
        except (SafetensorError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged, or is not in the safetensors format ({error}). "
                "Write it with knotsmith.nn.save: a file from torch.save is a pickle, which is never opened."
            ) from error

    def __getitem__(self, key: str) -> Any:
        return self._readers[key](self.tied.get(key, key))

    def __contains__(self, key: str) -> bool:
        return key in self._readers

    def keys(self) -> list[str]:
        return list(self._readers)

    def layers_with(self, names: tuple[str, ...]) -> list[str]:
        """The layers that hold a tensor under each of these names, with layer 2 before layer 10."""
        holders = {key.rpartition(".")[0] for key in self._readers}
        found = [layer for layer in holders if all(key_of(layer, name) in self for name in names)]
        return sorted(found, key=lambda layer: re.sub(r"\d+", lambda number: number[0].zfill(12), layer))


def key_of(layer: str, name: str) -> str:
    return f"{layer}.{name}" if layer else name


def is_checkpoint(path: Path) -> bool:
    """Whether it is meant as a saved model, in a format that can be read or not."""
    if path.is_dir():
        return (path / "config.json").is_file()
    if path.suffix.lower() in (".safetensors", ".pt", ".pth", ".ckpt", ".bin"):
        return True
    if not path.is_file():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(9)[5:] == b"\0\0\0{"  # a header's length in 64 bits, then the header in JSON


def read_layers(path: StrPath) -> dict[str, StoredSpline]:
    """Every spline layer of a saved model, by its name in the model."""
    checkpoint = Checkpoint(path, "numpy")
    names = checkpoint.layers_with(KEYS)
    if not names:
        raise InputError(f"{path} holds no spline layer. Save the model after knotsmith.nn.replace_activations.")
    return {name: decode_spline(*(checkpoint[key_of(name, key)] for key in KEYS)) for name in names}


def read_layer(path: StrPath, name: str | None) -> StoredSpline:
    """The layer of this name. A model with one layer needs no name."""
    layers = read_layers(path)
    if not name and len(layers) == 1:
        return next(iter(layers.values()))
    if name not in layers:
        known = listed([f"{name} ({layer.channels:,} channels)" for name, layer in layers.items()], 6)
        problem = f"has no spline layer {name!r}" if name else "has several spline layers"
        raise InputError(f"{path} {problem}. Give --activation LAYER:CHANNEL, from: {known}.")
    return layers[name]


def read_curve(path: StrPath, activation: str | None) -> PiecewisePolynomial:
    """The curve that `LAYER:CHANNEL` names. A layer with one curve needs no channel."""
    name, colon, channel = (activation or "").partition(":")
    layer = read_layer(path, name.strip())
    if not colon and layer.groups == 1:
        return layer.curve()
    if not channel.strip().isdecimal():
        raise InputError(
            f"That layer of {path} has {layer.channels:,} channels. Pick one, as in --activation {name}:0."
        )
    return layer.curve(int(channel))


def _parts(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if (path / _WEIGHTS).exists() or not (path / _INDEX).exists():
        return [path / _WEIGHTS]
    return [path / Path(name).name for name in set(json.loads((path / _INDEX).read_bytes())["weight_map"].values())]
