"""Users' models as float networks."""

import math
from typing import Any

from knotsmith.network.floating import FloatNetwork
from knotsmith.network.importers.imported import Imported

__all__ = ["Imported", "import_model"]


def import_model(model: Any, shape: tuple[int, ...] | None = None) -> Imported:
    """`shape` is that of one calibration row. The network reads a row flattened in C order."""
    from knotsmith.network.from_torch import layers_of

    assert shape is not None
    layers = layers_of(model, math.prod(shape))
    return Imported(FloatNetwork.chain((layer.weight, layer.bias, layer.curves) for layer in layers))
