"""Users' models as float networks. Each framework is imported only to read a model of its own."""

import os
import sys
from typing import Any

from knotsmith.core.errors import InputError, ToolError
from knotsmith.network.floating import FloatNetwork
from knotsmith.network.importers.imported import Imported, ShapeNeeded

__all__ = ["Imported", "ShapeNeeded", "import_model"]


def import_model(model: Any, shape: tuple[int, ...] | None = None) -> Imported:
    """`shape` is that of one calibration row. The network reads a row flattened in C order.

    The model is an `nn.Module`, an ONNX path or model, or a scikit-learn estimator, such as one of ours.
    """
    shape = None if shape is None else tuple(shape)
    if isinstance(model, type):
        raise InputError(f"Cannot compile the class {model.__name__}. Give a trained instance of it.")
    if isinstance(model, FloatNetwork):
        return Imported(model)
    if _is(model, "torch.nn", "Module"):
        from knotsmith.network.importers.from_torch import read_module

        return read_module(model, shape)
    if _is(model, "sklearn.base", "BaseEstimator"):
        from knotsmith.network.importers.from_sklearn import read_estimator

        return read_estimator(model)
    model = getattr(model, "model_proto", model)  # what torch.onnx.export returns
    if isinstance(model, str | os.PathLike) or _is(model, "onnx", "ModelProto"):
        try:
            from knotsmith.network.importers.from_onnx import read_onnx
        except ModuleNotFoundError as error:
            raise ToolError("Reading an ONNX model needs the onnx extra. Run: pip install onnx") from error
        return read_onnx(model, shape)
    raise InputError(
        f"Cannot compile this {type(model).__name__} as a network. Give a torch.nn.Module with its weights loaded, a "
        "scikit-learn MLP, or an ONNX file, which Keras writes with model.export('model.onnx', format='onnx')."
    )


def _is(model: object, module: str, kind: str) -> bool:
    """No object can be of a framework's class before that framework is imported."""
    return isinstance(model, getattr(sys.modules.get(module), kind, ()))
