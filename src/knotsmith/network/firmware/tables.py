"""A network as the constant tables that its C walks through, and what they take of a processor's flash."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.core.arrays import Ints
from knotsmith.emit.c import array_bytes
from knotsmith.network.firmware.curves import curve_bytes
from knotsmith.network.integer import IntegerNetwork
from knotsmith.network.neuron import Clip, Largest, Lookup, Neuron, Range, Term, sum_magnitude


class Kind(IntEnum):
    """What the C does with a neuron."""

    SUM = 0
    CLIP = 1
    LOOKUP = 2  # words[start + (z & high)]
    TABLE = 3  # clips, then words[start + z - low]
    CURVE = 4  # clips, then curves[start](z)
    LARGEST = 5
    POSITION = 6


@dataclass(frozen=True)
class Tables:
    """A column that holds one number throughout is stored as that number alone, and takes no flash."""

    columns: dict[str, Ints]  # see `_NEURON_COLUMNS` and `_TERM_COLUMNS`; then `words`, `outputs`, `x_min` and `x_max`
    kinds: frozenset[Kind]
    curves: Sequence[Circuit]
    is_dense: bool  # each neuron reads a run of values from its `first`, so that terms need no `source`
    inputs: int
    neurons: int
    stored: Range  # of all values
    magnitude: int  # a bound on everything that is computed

    @property
    def has_shapes(self) -> bool:
        """Whether `weight`, `drop` and `bits` have an entry for each distinct `shape` of term, not for each term."""
        return "shape" in self.columns


# `watch` has bit 0 set if the clip's low end counts as saturation, and bit 1 for its high end.
_NEURON_COLUMNS = ("kind", "count", "first", "bias", "shift", "low", "high", "watch", "start")
_SHAPE_COLUMNS = ("weight", "drop", "bits")
_TERM_COLUMNS = ("source", *_SHAPE_COLUMNS)
_SHAPE_CODE_BYTES = 16  # the instructions that look a term's shape up


def column_bytes(column: Ints) -> int:
    return array_bytes(column) if len(column) and np.ptp(column) else 0


def tables_of(network: IntegerNetwork) -> Tables:
    network = network.pruned()
    ranges, words, curves = network.ranges, _Words(), dict[Circuit, int]()
    rows, term_lists, magnitude = [], [], max(each.magnitude for each in ranges)
    for neuron in network.neurons:
        if isinstance(neuron, Largest):
            rows.append({"kind": int(Kind.POSITION if neuron.position else Kind.LARGEST)})
            term_lists.append([Term(source, 1) for source in neuron.sources])
            continue
        rows.append({"bias": neuron.bias, "shift": neuron.shift} | _unit(neuron, words, curves))
        term_lists.append([term for term in neuron.terms if term.weight])
        magnitude = max(magnitude, sum_magnitude(neuron, ranges))
    kinds = frozenset(Kind(row["kind"]) for row in rows)
    # A zero weight would still take part in a maximum, so a maximum must read a run of values as it is.
    maxima = (neuron.sources for neuron in network.neurons if isinstance(neuron, Largest))
    dense = _dense(term_lists) if all((np.diff(sources) == 1).all() for sources in maxima) else None
    for row, terms in zip(rows, dense or term_lists, strict=True):
        row |= {"count": len(terms)} | ({"first": terms[0].source} if dense and terms else {})
    terms_table = np.array([term for terms in dense or term_lists for term in terms], dtype=np.int64).reshape(-1, 4)
    columns = {key: _column(rows, key) for key in _NEURON_COLUMNS}
    columns |= dict(zip(_TERM_COLUMNS, terms_table.T, strict=True))
    columns |= _by_shape({key: columns[key] for key in _SHAPE_COLUMNS})
    if dense:
        del columns["source"]
    columns |= {"words": np.array(words.listed, dtype=np.int64), "outputs": np.array(network.outputs)}
    count = len(network.input_formats)
    columns["x_min"], columns["x_max"] = np.array(ranges[:count]).T
    magnitude = max(magnitude, *(int(np.abs(column).max(initial=0)) for column in columns.values()))
    # C does not define a shift by the width of its type or more.
    magnitude = max(magnitude, *(1 << int(columns[key].max(initial=0)) for key in ("shift", "drop", "bits")))
    stored = Range(min(each.low for each in ranges), max(each.high for each in ranges))
    return Tables(columns, kinds, list(curves), bool(dense), count, len(rows), stored, magnitude)


def _by_shape(columns: dict[str, Ints]) -> dict[str, Ints]:
    """The columns with each distinct row once, and a `shape` that picks one for each term, if that takes less room."""
    shapes, numbers = np.unique(np.column_stack([*columns.values()]), axis=0, return_inverse=True)
    shared = dict(zip(columns, shapes.T, strict=True)) | {"shape": numbers.ravel()}
    saving = sum(map(column_bytes, columns.values())) - sum(map(column_bytes, shared.values()))
    return shared if saving > _SHAPE_CODE_BYTES else columns


class _Words:
    """All the tables' words in one list, which holds equal tables once."""

    def __init__(self) -> None:
        self.listed: list[int] = []
        self._starts: dict[bytes, int] = {}

    def start(self, table: Ints) -> int:
        key = table.astype(np.int64).tobytes()
        if key not in self._starts:
            self._starts[key] = len(self.listed)
            self.listed += table.tolist()
        return self._starts[key]


def _unit(neuron: Neuron, words: _Words, curves: dict[Circuit, int]) -> dict[str, int]:
    """The columns that say what happens to the neuron's z."""
    unit, clip = neuron.unit, neuron.clip
    if isinstance(unit, Lookup):
        return {"kind": int(Kind.LOOKUP), "high": len(unit.words) - 1, "start": words.start(unit.words)}
    if unit is None or clip is None:
        return {"kind": int(Kind.SUM)}
    row = {"low": clip.low, "high": clip.high, "watch": neuron.saturates[0] + 2 * neuron.saturates[1]}
    if isinstance(unit, Clip):
        return row | {"kind": int(Kind.CLIP)}
    # All tables share one type, so a curve with wide words stays a function rather than widen the others.
    if unit.outputs[0].width > 8 or clip.high - clip.low >= curve_bytes(unit):
        return row | {"kind": int(Kind.CURVE), "start": curves.setdefault(unit, len(curves))}
    table = evaluate(unit, np.arange(clip.low, clip.high + 1)[:, None])[:, 0]
    return row | {"kind": int(Kind.TABLE), "start": words.start(table)}


def _column(rows: Sequence[dict[str, int]], key: str) -> Ints:
    """A neuron that has no use for the column repeats another's entry, which may leave the column constant."""
    filler = next((row[key] for row in rows if key in row), 0)
    return np.array([row.get(key, filler) for row in rows], dtype=np.int64)


def _dense(term_lists: Sequence[Sequence[Term]]) -> list[list[Term]] | None:
    """Each neuron's terms with zeros in the gaps, if those take less room than naming every source."""
    terms = [term for each in term_lists for term in each]
    sources = [{term.source for term in each} for each in term_lists]
    if not terms or sum(map(len, sources)) < len(terms) or any(term.drop or term.bits for term in terms):
        return None
    spans = [range(min(each), max(each) + 1) if each else range(0) for each in sources]
    source_bytes, weight_bytes = map(column_bytes, np.array(terms).T[:2])
    if max(weight_bytes / len(terms), 1) * sum(map(len, spans)) + len(spans) > source_bytes + weight_bytes:
        return None
    weights = [{term.source: term.weight for term in each} for each in term_lists]
    return [[Term(source, known.get(source, 0)) for source in span] for span, known in zip(spans, weights, strict=True)]
