"""The moves of the search. Each draws a place at random, and attempts the best change that it finds there."""

from collections.abc import Callable

from knotsmith.area.moves import addends, contrasts, neurons, tables, windows
from knotsmith.area.search import Search

Move = Callable[[Search], bool]

# How often each is drawn.
_ON_SUMS: dict[Move, float] = {
    addends.add_value: 1,
    addends.reshape_addend: 0.8,
    addends.drop_addend: 0.8,
    addends.refit_bias: 0.3,
    neurons.add_neuron: 0.5,
    neurons.gather_addends: 0.2,
    contrasts.add_contrast: 0.2,
    windows.move_window: 1.2,
}
_ON_CURVES: dict[Move, float] = {tables.rewire_table: 8, tables.refit_table: 1.5, tables.add_table: 2.5}
_BETWEEN_TABLES: dict[Move, float] = {tables.insert_table: 1.5, tables.dissolve_table: 1}
_OUTLINING: dict[Move, float] = {contrasts.add_contrast: 2, tables.refit_table: 2}


def moves_for(activation: str, *, is_outlining: bool) -> dict[Move, float]:
    """Tables patch whatever is there, and then hold it in place. So an outline of sums is first drawn without them."""
    if activation == "relu":
        return _ON_SUMS
    if is_outlining:
        return _ON_SUMS | _OUTLINING
    return _ON_SUMS | _ON_CURVES | (_BETWEEN_TABLES if activation == "table" else {})
