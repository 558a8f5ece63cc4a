"""A layer's curves on one pair of axes, readable whether there are two or twenty thousand."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import require_integer
from knotsmith.splines.stored import StoredSpline

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LINES = 16  # past this many curves, bands stand for them
_MOST_LABELS = 8
_BANDS = (("all", 0, 0.12), ("90%", 5, 0.25), ("50%", 25, 0.4))  # name, percentile of the lower edge, opacity
_MOVERS = ("#d9730d", "#25804d", "#b5336b")
_BLUE = "#1f62b4"
_HISTOGRAM_HEIGHT = 0.3  # of the axes


def draw_layer(
    axes: "Axes", layer: StoredSpline, channels: Sequence[int] | None, inputs: Floats | None, change: bool
) -> None:
    """Draw the curves, or with `change` their distance from where they started, over a histogram of `inputs`."""
    grid, run = layer.grid, layer.channels // layer.groups
    inputs = np.empty(0) if inputs is None else inputs[np.isfinite(inputs)]
    margin = (grid.high - grid.low) / 10
    # A few far inputs would squeeze the curves into a corner.
    reach = [grid.low - margin, grid.high + margin, *(np.quantile(inputs, [0.005, 0.995]) if inputs.size else [])]
    x = np.linspace(min(reach), max(reach), 481)
    if channels is not None or layer.groups <= _MOST_LINES:
        x = np.union1d(x, np.linspace(grid.low, grid.high, 4 * grid.knots - 3))
    shares = grid.shares(x).T
    points = layer.offset if change else layer.initial + layer.offset

    axes.plot(x, 0 * x if change else np.median(layer.initial, axis=0) @ shares, "--", color="0.4", label="initial")
    if channels is None and layer.groups > _MOST_LINES:
        _draw_bands(axes, x, points, shares)
        # A change counts where the inputs are.
        places = np.quantile(inputs, np.linspace(0.005, 0.995, 100)) if inputs.size else grid.positions
        distances = np.square(layer.offset @ grid.shares(places).T).sum(axis=1)
        for group, color in zip(np.argsort(-distances, kind="stable"), _MOVERS, strict=False):
            axes.plot(x, points[group] @ shares, color=color, linewidth=1, label=f"channel {group * run}")
    else:
        chosen = range(0, layer.channels, run) if channels is None else channels
        for channel in chosen:
            curve = grid.curve(points[require_integer("channel", channel, 0, layer.channels - 1) // run])
            axes.plot(x, curve(x), linewidth=1.2, label=f"channel {channel}" * (len(chosen) <= _MOST_LABELS))
    axes.axvspan(grid.low, grid.high, color="0.5", alpha=0.06, linewidth=0)
    if inputs.size:
        counts, edges = np.histogram(inputs, 96, (x[0], x[-1]))
        heights = _HISTOGRAM_HEIGHT * counts / counts.max()
        limits, place = axes.get_ylim(), axes.get_xaxis_transform()
        axes.stairs(heights, edges, fill=True, color="0.6", alpha=0.5, transform=place, zorder=0.6, label="inputs")
        axes.set_ylim(limits)
    axes.set(xlabel="input", ylabel="change from the start" if change else "output", xlim=(x[0], x[-1]))
    axes.legend(frameon=False, fontsize="small", loc="upper left")


def _draw_bands(axes: "Axes", x: Floats, points: Floats, shares: Floats) -> None:
    levels = [level for _, level, _ in _BANDS]
    # A few columns at a time, so that a layer of a million curves needs no table of them all.
    parts = np.array_split(shares, 16, axis=1)
    percentiles = [*levels, *(100 - level for level in levels), 50]
    *edges, median = np.hstack([np.percentile(points @ part, percentiles, axis=0) for part in parts])
    for (name, _, alpha), low, high in zip(_BANDS, edges, edges[len(levels) :], strict=False):
        axes.fill_between(
            x, low, high, color=_BLUE, alpha=alpha, linewidth=0, label=f"{name} of {len(points):,} curves"
        )
    axes.plot(x, median, color=_BLUE, linewidth=1.4, label="median")
