"""Every spline of a model in one figure."""

from collections import defaultdict
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from knotsmith.core.errors import InputError, require_integer
from knotsmith.nn.replace.calibration import evaluating, read_batches, run_batch, sample_values
from knotsmith.nn.spline import Spline

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_ROWS = 64
_ROW_INCHES = 2.8


def plot_activations(model: nn.Module, batches: Any = None, *, max_batches: int = 8) -> "Figure":
    """A pyplot figure with a row for each spline: its curves, and their change from the start.

    `batches`, as `replace_activations` takes them, add a histogram of each layer's inputs.
    """
    from matplotlib import pyplot

    layers = {name: layer for name, layer in model.named_modules() if isinstance(layer, Spline)}
    if not 0 < len(layers) <= _MOST_ROWS:
        raise InputError(
            f"The model has {len(layers)} splines, and a figure holds 1 to {_MOST_ROWS}. "
            + ("Give a part of the model, or call a layer's plot." if layers else "Call replace_activations first.")
        )
    inputs: dict[nn.Module, list[Tensor]] = defaultdict(list)
    if batches is not None:
        with ExitStack() as stack, evaluating(model):
            for layer in layers.values():
                stack.enter_context(
                    layer.register_forward_pre_hook(lambda layer, given: inputs[layer].append(sample_values(given[0])))
                )
            for batch in read_batches(model, batches, require_integer("max_batches", max_batches, 1, 10**9)):
                run_batch(model, batch)
    figure = pyplot.figure(figsize=(10, _ROW_INCHES * len(layers)), layout="constrained")
    rows = figure.subplots(len(layers), 2, squeeze=False)
    for (name, layer), (left, right) in zip(layers.items(), rows, strict=True):
        seen = torch.cat(inputs[layer]) if inputs[layer] else None
        layer.plot(axes=left, inputs=seen).set_title(name, loc="left", parse_math=False)
        layer.plot(axes=right, inputs=seen, change=True).get_legend().remove()  # type: ignore[union-attr]
    return figure
