"""A linear model on the same inputs, which shows how much the network adds."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats
from knotsmith.training.data.encoding import Response

_MAX_ROWS = 50_000
_MAX_PRODUCTS = 50_000_000  # in one pass over the rows
_MAX_CELLS = 5_000_000


def rows_for_linear_model(inputs: int, outputs: int) -> int:
    """How many training rows it takes, so that it costs a second or two on any table."""
    return max(min(_MAX_ROWS, _MAX_CELLS // (inputs + outputs), _MAX_PRODUCTS // (inputs * outputs)), 100)


def linear_model(inputs: NDArray[Any], targets: NDArray[Any], target: Response) -> Callable[[NDArray[Any]], Floats]:
    """Ridge or logistic regression, with the penalty that scikit-learn gives each by default."""
    from scipy.optimize import minimize  # here, since it is slow to import and `predict` has no need of it
    from scipy.special import log_softmax

    x = np.c_[inputs, np.ones(len(inputs))]  # The last weight is the intercept, which has no penalty.

    def loss_and_gradient(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(-1, target.outputs)
        outputs = x @ weights
        if target.classes is None:
            residual = outputs - targets[:, None]
            loss = np.sum(residual**2) / 2
        else:
            logs = log_softmax(outputs, axis=1)
            loss, residual = -logs[np.arange(len(x)), targets].sum(), np.exp(logs)
            residual[np.arange(len(x)), targets] -= 1
        gradient = x.T @ residual
        gradient[:-1] += weights[:-1]
        return (loss + np.sum(weights[:-1] ** 2) / 2) / len(x), gradient.ravel() / len(x)

    start = np.zeros(x.shape[1] * target.outputs)
    found = minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options={"maxiter": 100})
    weights = found.x.reshape(-1, target.outputs)
    return lambda rows: rows @ weights[:-1] + weights[-1]
