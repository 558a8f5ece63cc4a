"""An integer network of small neurons, drawn as a graph in which each table shows its words."""

from collections.abc import Sequence

import numpy as np

from knotsmith import report
from knotsmith.core.arrays import Floats
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.neuron import Lookup, Neuron

_MAX_LABELS = 48
_ROW_INCHES, _MAX_INCHES = 0.26, 11
_BOX = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) - 0.5


def network_graph(network: IntegerNetwork, input_names: Sequence[str], output_names: Sequence[str]) -> str:
    """As SVG. Data flows to the right, and inputs that nothing reads are left out."""
    from matplotlib.collections import LineCollection, PolyCollection

    first = len(network.input_formats)
    edges = [(source, number) for number, neuron in enumerate(network.neurons, first) for source in {*neuron.sources}]
    columns = _columns(network, edges)
    longest, places = max(map(len, columns)), _places(columns, edges)
    size = np.array([0.62, 0.72 / max(longest, 8)])
    height = min(max(longest, 8) * _ROW_INCHES, _MAX_INCHES)
    tables = {
        number: n.unit.words
        for number, n in enumerate(network.neurons, first)
        if isinstance(n, Neuron) and isinstance(n.unit, Lookup)
    }
    with report.canvas(height=height) as (figure, (axes,)):
        wires = [
            (places[a] + (size[0] / 2) * np.array([a >= first, 0]), places[b] - (size[0] / 2, 0))
            for a, b in sorted(edges)
        ]
        axes.add_collection(
            LineCollection(
                wires, colors="#9aa3b0", linewidths=0.35, alpha=min(0.8, 12 / max(len(wires), 1) ** 0.5), zorder=1
            )
        )
        neurons = [number for number in places if number >= first]
        fills = ["#fdf0df" if number in tables else "#b9d3f2" for number in neurons]
        boxes = [places[number] + _BOX * size for number in neurons]
        axes.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors="#9aa3b0", linewidths=0.3, zorder=2))
        curves = [places[number] + 0.8 * size * _steps(words) for number, words in tables.items() if number in places]
        axes.add_collection(LineCollection(curves, colors=report.COLORS[1], linewidths=0.6, zorder=3))
        for numbers, names, shift, side in (
            (columns[0], dict(enumerate(input_names)), -0.1, "right"),
            (columns[-1], dict(zip(network.outputs, output_names, strict=True)), 0.45, "left"),
        ):
            for number in numbers[:: len(numbers) // _MAX_LABELS + 1]:
                axes.text(
                    places[number][0] + shift, places[number][1], names[number][:24], ha=side, va="center", size=7
                )
        axes.set(xlim=(-0.2, len(columns) - 0.6), ylim=(1, 0))
        axes.set_axis_off()
        return report.to_svg(figure)


def _columns(network: IntegerNetwork, edges: Sequence[tuple[int, int]]) -> list[list[int]]:
    """The inputs that are read, the hidden neurons at each depth, and the outputs."""
    first, read = len(network.input_formats), {source for source, _ in edges}
    hidden: dict[int, list[int]] = {}
    for number in sorted(read.difference(range(first), network.outputs)):
        hidden.setdefault(network.depths[number], []).append(number)
    return [network.read_inputs, *(hidden[depth] for depth in sorted(hidden)), [*network.outputs]]


def _places(columns: list[list[int]], edges: Sequence[tuple[int, int]]) -> dict[int, Floats]:
    """Each hidden neuron sits near the middle of its sources, which keeps wires short."""
    sources: dict[int, list[int]] = {}
    for source, reader in edges:
        sources.setdefault(reader, []).append(source)
    places: dict[int, Floats] = {}
    for x, column in enumerate(columns):
        if 0 < x < len(columns) - 1:
            column = sorted(
                column, key=lambda number: np.mean([places[each][1] for each in sources.get(number, ())] or 0)
            )
        places |= {number: np.array([x, (rank + 0.5) / len(column)]) for rank, number in enumerate(column)}
    return places


def _steps(words: np.ndarray) -> Floats:
    """The words against their addresses, as a staircase in a unit square about the origin, where y runs down."""
    x = np.repeat(np.arange(len(words) + 1), 2)[1:-1] / len(words)
    return np.column_stack([x - 0.5, 0.5 - np.repeat(words - words.min(), 2) / max(np.ptp(words), 1)])
