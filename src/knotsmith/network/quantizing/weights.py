"""Rounding a layer's weights to integers of few signed digits."""

import numpy as np
from scipy import sparse

from knotsmith.core.arrays import Floats, Ints
from knotsmith.network.sharing import digit_counts

_GROUP = 64  # of one neuron's weights, rounded together; the time for each weight grows with this
_MAX_CELLS = 1 << 22


def rounded_weights(exact: sparse.csr_array, samples: Floats, floors: Floats, prices: Floats) -> Ints:
    """Integers for `exact.data`. Each is rounded in turn, and correlated inputs still to come make up for the error.

    `samples` are (inputs, rows) of codes less their means. `floors` are added to their variances, which keeps a weight
    near its own value even where calibration hardly moved its input. A signed digit costs an adder, so a weight gets
    one only if that lowers its sum's variance by the neuron's entry in `prices`.
    """
    deviations = np.sqrt(1.01 * (samples**2).mean(axis=1) + floors)
    standard = samples / deviations[:, None] / np.sqrt(samples.shape[1])
    neurons = np.repeat(np.arange(exact.shape[0]), np.diff(exact.indptr))
    firsts = np.flatnonzero((np.arange(exact.nnz) - exact.indptr[neurons]) % _GROUP == 0)
    sizes, result = np.diff(firsts, append=exact.nnz), np.zeros(exact.nnz, dtype=np.int64)
    for size in np.unique(sizes):
        # (groups, size): places in `exact.data`, with the inputs that vary most first
        places = firsts[sizes == size, None] + np.arange(size)
        places = np.take_along_axis(places, np.argsort(-deviations[exact.indices[places]], kind="stable"), axis=1)
        inputs, price = exact.indices[places], prices[neurons[places[:, 0]], None]
        distinct, which = np.unique(inputs, axis=0, return_inverse=True)
        batches = np.array_split(distinct, 1 + distinct.size * samples.shape[1] // _MAX_CELLS)
        factors = np.concatenate([_factors(standard[batch]) for batch in batches])
        wanted = exact.data[places]
        grains = 2.0 ** np.arange(int(np.abs(wanted).max()).bit_length() + 2)
        for step in range(size):
            factor, own = factors[which.ravel(), step] / deviations[inputs], wanted[:, step, None]
            options = (np.hstack([np.floor(own / grains), np.ceil(own / grains)]) * np.tile(grains, 2)).astype(np.int64)
            costs = ((options - own) / factor[:, step, None]) ** 2 + price * digit_counts(options)
            result[places[:, step]] = chosen = options[np.arange(len(options)), costs.argmin(axis=1)]
            wanted -= (own - chosen[:, None]) * factor / factor[:, step, None]
    return result


def _factors(standard: Floats) -> Floats:
    """For (groups, inputs, rows): the upper Cholesky factor of the inverse of each group's correlations."""
    correlations = standard @ standard.swapaxes(1, 2)
    diagonal = np.arange(standard.shape[1])
    correlations[:, diagonal, diagonal] = 1
    return np.linalg.cholesky(np.linalg.inv(correlations)).swapaxes(1, 2)
