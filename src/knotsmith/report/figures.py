"""Figures in one style, drawn without pyplot and whatever the user's own matplotlib settings are."""

import io
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.files import STAMP

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLORS = ("#1f62b4", "#d9730d", "#25804d", "#b5336b", "#6f52b5", "#5b6676")
BAND = "#dcebe1"

_WIDTH = 8.4  # inches; fills the page's column with text of about the page's own size
_MAX_MARKS = 200
_STYLE = {
    "axes.edgecolor": "#9aa3b0",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "font.size": 9,
    "grid.color": "#eceff3",
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",
    "svg.hashsalt": "knotsmith",  # the same figure gives the same bytes
    "text.parse_math": False,  # a column may well be named "$ in, $ out"
}


@contextmanager
def _styled() -> Iterator[None]:
    from matplotlib import style

    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in an SVG the browser's fonts draw it
        yield


@contextmanager
def canvas(
    rows: int = 1, columns: int = 1, *, height: float = 3.4, **subplots: Any
) -> Iterator[tuple["Figure", list["Axes"]]]:
    """A figure and its axes, row by row. Draw inside the block, where the style holds."""
    from matplotlib.figure import Figure

    with _styled():
        figure = Figure(figsize=(_WIDTH, height), layout="constrained")
        yield figure, list(figure.subplots(rows, columns, squeeze=False, **subplots).flat)


def to_svg(figure: "Figure") -> str:
    """For a page, a notebook or a file of its own."""
    text = _saved(figure, "svg", dict.fromkeys(("Creator", "Date", "Format", "Type"))).decode()
    return f"<!-- {STAMP} -->\n{text[text.index('<svg') :]}"


def to_png(figure: "Figure") -> bytes:
    return _saved(figure, "png", {"Software": STAMP})


def _saved(figure: "Figure", kind: str, metadata: dict[str, Any]) -> bytes:
    from matplotlib.ticker import LogFormatterMathtext

    # Logarithmic axes label their ticks in mathtext, which is switched off.
    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
            axis.set_major_formatter("{x:g}")
        if isinstance(minor := axis.get_minor_formatter(), LogFormatterMathtext):
            minor.set_locs(axis.get_minorticklocs())
            axis.set_minor_formatter(_plain(minor))
    buffer = io.BytesIO()
    with _styled():
        figure.savefig(buffer, format=kind, metadata=metadata, dpi=150)
    return buffer.getvalue()


def _plain(formatter: Callable[[float], str]) -> Callable[[float, float], str]:
    """Labels the same ticks, in plain digits."""
    return lambda x, _: f"{x:g}" if formatter(x) else ""


def decimate(*series: ArrayLike, bins: int = 600) -> Ints:
    """Ascending indices that keep both ends and, in each of `bins` runs, every series' least and greatest value."""
    count = np.size(series[0])
    if count <= 2 * bins:
        return np.arange(count)
    size = math.ceil(count / bins)
    kept = {0, count - 1}
    for values in map(np.asarray, series):
        for start in range(0, count, size):
            run = values[start : start + size]
            gaps = np.isnan(run)
            kept |= {
                start + int(np.where(gaps, np.inf, run).argmin()),
                start + int(np.where(gaps, -np.inf, run).argmax()),
            }
    return np.array(sorted(kept))


def error_figure(
    x: Floats,
    exact: Floats,
    approximate: Floats,
    allowed: ArrayLike | None = None,
    *,
    unit: float | Floats = 1.0,
    error_label: str = "error",
    labels: tuple[str, str] = ("target", "approximation"),
    x_label: str = "x",
    breakpoints: Sequence[float] | Floats = (),
) -> "Figure":
    """The function above its error. x ascends, NaN leaves a gap, and `allowed` is in the units of `exact`.

    The lower panel is in multiples of `unit`, such as one ULP.
    """
    with np.errstate(invalid="ignore"):
        error = (approximate - exact) / unit
    marks = np.asarray(breakpoints if len(breakpoints) <= _MAX_MARKS else (), dtype=np.float64)
    with canvas(2, height=5, sharex=True, height_ratios=(3, 2)) as (figure, (top, bottom)):
        kept = decimate(exact, approximate)
        lines = top.plot(x[kept], exact[kept], color="#c3c9d2", linewidth=4)
        lines += top.plot(x[kept], approximate[kept], color=COLORS[0])
        top.plot(marks, np.interp(marks, x, approximate), "o", color=COLORS[1], markersize=3.5)
        top.legend(lines, labels)
        if allowed is not None:
            band = np.broadcast_to(np.asarray(allowed) / unit, x.shape)
            kept = decimate(band, bins=300) if np.ndim(allowed) else np.array([0, -1])
            bottom.fill_between(x[kept], -band[kept], band[kept], color=BAND, linewidth=0)
            error_label += ",\nin the allowed band"
        kept = decimate(error)
        bottom.plot(x[kept], error[kept], color=COLORS[0], linewidth=0.7)
        bottom.set(xlabel=x_label, ylabel=error_label)
    return figure
