"""Pictures that the pages of a run and of a study share."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats
from knotsmith.functions import as_target
from knotsmith.report import BAND, COLORS, Picture, canvas, to_svg
from knotsmith.training.perceptron import Perceptron

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CURVES_CAPTION = (
    "Each panel is one neuron, LAYER:CHANNEL: its learned curve, the curve that it started as (dotted), and a "
    "histogram of the inputs that it gets from the training rows."
)


def loss_name(classify: bool) -> str:
    return "cross-entropy" if classify else "mean squared error, standardised"


def curves_picture(network: Perceptron, inputs: NDArray[Any], init: str, *, limit: int, caption: str) -> Picture:
    """The neurons of each layer that matter most, by the spread of what they pass to the next layer."""
    hidden = list(network.sums(inputs))[:-1]
    panels = []
    for layer, sums in enumerate(hidden):
        spread = network.activate(layer, sums).std(axis=0) * np.linalg.norm(network.layers[layer + 1].weight, axis=0)
        panels += [(layer, int(channel)) for channel in np.sort(np.argsort(-spread)[: max(limit // len(hidden), 1)])]
    if caption and len(panels) < (total := sum(network.widths[1:-1])):
        caption += f" Shown: the {len(panels)} of {total} neurons with the most effect on the next layer."
    columns = min(len(panels), 4)
    rows = math.ceil(len(panels) / columns)
    with canvas(rows, columns, height=1.65 * rows + 0.2) as (figure, grid):
        figure.set_layout_engine(None)  # Solving the layout of many panels takes longer than a small training.
        margin = 0.28 / figure.get_figheight()
        figure.subplots_adjust(0.05, margin, 0.99, 1 - margin, wspace=0.25, hspace=0.5)
        for axes, (layer, channel) in zip(grid, panels, strict=False):
            _draw_curve(axes, network, layer, channel, hidden[layer][:, channel], init)
        for axes in grid[len(panels) :]:
            axes.set_visible(False)
        return Picture(to_svg(figure), caption.strip())


def _draw_curve(axes: "Axes", network: Perceptron, layer: int, channel: int, seen: Floats, init: str) -> None:
    low, high = np.quantile(seen, [0.005, 0.995])
    x = np.linspace(min(low, network.knots[0]), max(high, network.knots[-1]), 161)
    counts, edges = np.histogram(seen, bins=40, range=(x[0], x[-1]))
    heights = np.repeat(0.8 * counts / max(counts.max(), 1), 2)
    axes.fill_between(np.repeat(edges, 2)[1:-1], heights, color=BAND, linewidth=0, transform=axes.get_xaxis_transform())
    axes.plot(x, as_target(init)(x), ":", color=COLORS[5], linewidth=1)
    axes.plot(x, network.curve(layer, channel)(x), color=COLORS[0])
    axes.set_title(f"{layer}:{channel}", y=1, pad=3)
    axes.locator_params(nbins=3)
    axes.grid(False)
