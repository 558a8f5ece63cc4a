"""From recorded layers to a float network: drop what no output reads, and fold sums into the sums that read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from knotsmith.core.arrays import Bools, Floats, Ints
from knotsmith.network.floating import FloatNetwork, Layer, Maxima, Sums, numbered

# A sum that is kept must be rounded and clipped, which costs about as much as this many weights.
_PRICE_OF_A_VALUE = 2


class _Affine(NamedTuple):
    """Some recorded values, as `weight @ the new network's values + bias`."""

    weight: sparse.csr_array
    bias: Floats


def fold(input_count: int, layers: Sequence[Layer], outputs: Ints) -> FloatNetwork:
    """A fold is made only if it adds no weights, so a bottleneck or a deep residual stream stays linear in size."""
    starts = np.cumsum([0, input_count, *map(len, layers)])  # of the inputs, and of each layer
    total = int(starts[-1])
    live, pinned, readers = _uses(layers, starts, outputs)
    known = [_Affine(_selecting(np.arange(input_count), total), np.zeros(input_count))]
    renumbered = np.arange(total)  # of the recorded values that stay values
    built: list[Layer] = []
    count = input_count
    for start, layer in zip(starts[1:], layers, strict=False):
        own = slice(start, start + len(layer))
        kept = live[own]
        if isinstance(layer, Maxima):
            folded = _Affine(sparse.csr_array((len(layer), total)), np.zeros(len(layer)))
            new: Layer = Maxima(renumbered[layer.groups[kept]])
        else:
            folded = _substituted(_only(layer.weight, kept), layer.bias, known, starts)
            free = kept & ~pinned[own]
            if not layer.curves and _is_worth_folding(folded.weight[free], readers[own][free]):
                kept = kept & pinned[own]
            rows = folded.weight[kept]
            curves = tuple(curve for curve, keep in zip(layer.curves, kept, strict=False) if keep)
            new = Sums(_with_width(rows, count), folded.bias[kept], curves)
        renumbered[own] = count + np.cumsum(kept) - 1
        values = _only(_selecting(np.where(kept, renumbered[own], 0), total), kept)
        known.append(_Affine(_only(folded.weight, ~kept) + values, np.where(kept, 0.0, folded.bias)))
        if len(new):
            built.append(new)
            count += len(new)
    names = numbered("x", input_count), numbered("y", len(outputs))
    return FloatNetwork(names[0], tuple(built), tuple(renumbered[outputs].tolist()), names[1])


def _uses(layers: Sequence[Layer], starts: Ints, outputs: Ints) -> tuple[Bools, Bools, sparse.csr_array]:
    """Which values an output depends on, which of those must stay values, and for each the sums that read it."""
    total = int(starts[-1])
    live = np.zeros(total, dtype=bool)
    live[outputs] = True
    pinned, sources, readers = live.copy(), [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for start, layer in zip(starts[-2:0:-1], reversed(layers), strict=True):
        wanted = live[start : start + len(layer)]
        if isinstance(layer, Maxima):
            live[layer.groups[wanted]] = pinned[layer.groups[wanted]] = True
        else:
            rows, columns = _only(layer.weight, wanted).nonzero()
            live[columns] = True
            sources.append(columns)
            readers.append(rows + start)
    pairs = np.concatenate(sources), np.concatenate(readers)
    return live, pinned, sparse.csr_array((np.ones(len(pairs[0])), pairs), shape=(total, total))


def _is_worth_folding(sums: sparse.csr_array, readers: sparse.csr_array) -> bool:
    """It goes by a bound on the folded weights, since the product itself could be vast."""
    _, reader = np.unique(readers.indices, return_inverse=True)
    gained = np.bincount(reader, np.repeat(np.diff(sums.indptr), np.diff(readers.indptr)))
    folded = np.minimum(gained, len(np.unique(sums.indices))).sum()
    return bool(folded <= sums.nnz + readers.nnz + _PRICE_OF_A_VALUE * sums.shape[0])


def _substituted(weight: sparse.csr_array, bias: Floats, known: Sequence[_Affine], starts: Ints) -> _Affine:
    """Sums of recorded values, as sums of the new network's."""
    used, columns = np.unique(weight.indices, return_inverse=True)
    if not len(used):
        return _Affine(_with_width(weight, int(starts[-1])), bias)
    owners, firsts = np.unique(np.searchsorted(starts, used, side="right") - 1, return_index=True)
    parts = [
        (known[owner], values - starts[owner]) for owner, values in zip(owners, np.split(used, firsts[1:]), strict=True)
    ]
    compact = sparse.csr_array((weight.data, columns, weight.indptr), shape=(len(bias), len(used)))
    product = compact @ sparse.vstack([part.weight[rows] for part, rows in parts], format="csr")
    product.sort_indices()
    return _Affine(product, bias + compact @ np.concatenate([part.bias[rows] for part, rows in parts]))


def _only(matrix: sparse.csr_array, rows: Bools) -> sparse.csr_array:
    """The same shape, with the other rows emptied and no stored zeros."""
    result = matrix.copy()
    result.data[~np.repeat(rows, np.diff(matrix.indptr))] = 0
    result.eliminate_zeros()
    return result


def _selecting(values: Ints, width: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(values)), values, np.arange(len(values) + 1)), shape=(len(values), width))


def _with_width(matrix: sparse.csr_array, width: int) -> sparse.csr_array:
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape=(matrix.shape[0], width))
