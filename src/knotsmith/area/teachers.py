"""Teachers: strong models that label extra rows. The default is a blend of several, weighted on held-out rows."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import inv
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, RidgeCV
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import QuantileTransformer

from knotsmith.area.parts import Singles
from knotsmith.core.arrays import Bools, Floats

# From inputs, (rows, inputs), to targets, (rows, outputs): a standardised value, or the classes' probabilities.
Teacher = Callable[[np.ndarray], np.ndarray]
Learner = Callable[[Singles, Singles, int], Teacher]

_CHUNK = 2048
_MAX_KERNEL_ROWS = 3000
_GAINS = (1, 2, 3, 4, 6, 8, 11, 15)  # tried for turning a kernel model's scores into logits
_MAX_TREE_WORK = 5000  # inputs, times the trees in a round
_MAX_PAIRS = 8  # of correlated columns, whose differences the trees are given
_BLEND_STEPS = 12


class Blend(NamedTuple):
    teacher: Teacher
    weights: dict[str, float]
    held_out_loss: float
    held_out_score: float  # the NRMSE, or the accuracy


def row_losses(predicted: Floats | Singles, targets: Singles) -> Floats:
    """Each row's squared error, or its cross-entropy."""
    if targets.shape[1] == 1:
        return np.square(predicted - targets, dtype=np.float64)[:, 0]
    return -(targets * np.log(predicted + 1e-4, dtype=np.float64)).sum(axis=1)


def in_chunks(teacher: Teacher, x: Singles) -> Singles:
    return np.vstack([teacher(x[start : start + _CHUNK]) for start in range(0, len(x), _CHUNK)], dtype=np.float32)


def blend(
    x: Singles,
    y: Singles,
    folds: list[Bools],
    seed: int,
    *,
    refits: bool,
    varied: Callable[[Singles, Singles], tuple[Singles, Singles]] | None = None,
) -> Blend:
    """Each fold is a mask of rows to hold out. With `refits`, the chosen models then learn again from every row.

    For images, `varied` gives more rows with the same targets.
    """
    learners = _learners(x, y, is_image=varied is not None)

    def fitted(name: str, rows: Bools) -> Teacher:
        inputs, targets = varied(x[rows], y[rows]) if varied else (x[rows], y[rows])
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            warnings.filterwarnings("error", "Training interrupted")  # scikit-learn's networks swallow Ctrl-C
            try:
                return learners[name](inputs, targets, seed)
            except UserWarning as warning:
                raise KeyboardInterrupt if "interrupted" in str(warning) else warning from None

    models = {name: [fitted(name, ~fold) for fold in folds] for name in learners}
    guesses = {
        name: np.vstack([in_chunks(model, x[fold]) for model, fold in zip(models[name], folds, strict=True)])
        for name in learners
    }
    answers = np.vstack([y[fold] for fold in folds])
    weights = _weights(guesses, answers)
    chosen = [fitted(name, np.ones(len(x), bool)) if refits else models[name][0] for name in weights]

    def blended(each: list[Singles]) -> Singles:
        return np.average(each, axis=0, weights=list(weights.values())).astype(np.float32)

    guess = blended([guesses[name] for name in weights])
    loss, score = float(row_losses(guess, answers).mean()), _score(guess, answers)
    return Blend(lambda rows: blended([model(rows) for model in chosen]), weights, loss, score)


def _weights(guesses: dict[str, Singles], answers: Singles) -> dict[str, float]:
    """Add the model that helps most, again and again, and keep the best blend on the way."""
    total, picked, losses = np.zeros_like(answers), list[str](), list[float]()
    for count in range(1, _BLEND_STEPS + 1):
        loss, name = min((row_losses((total + each) / count, answers).mean(), name) for name, each in guesses.items())
        total, picked, losses = total + guesses[name], [*picked, name], [*losses, loss]
    picked = picked[: int(np.argmin(losses)) + 1]
    return {name: picked.count(name) / len(picked) for name in guesses if name in picked}


def _score(predicted: Singles, targets: Singles) -> float:
    if targets.shape[1] == 1:
        return float(np.sqrt(row_losses(predicted, targets).mean()) / (targets.std() or 1))
    return float(np.mean(predicted.argmax(axis=1) == targets.argmax(axis=1)))


def _learners(x: Singles, y: Singles, *, is_image: bool) -> dict[str, Learner]:
    """Those that suit the table, and are quick enough on it."""
    is_small = len(x) <= _MAX_KERNEL_ROWS
    if is_image:
        return {"kernel": _kernel(1.5, 0.02)} if is_small else {"neural network": _network}
    learners: dict[str, Learner] = {"constant": _constant, "linear": _linear, "neural network": _network}
    if is_small:
        learners |= {"wide kernel": _kernel(0.25, 0.1), "kernel": _kernel(1, 0.1), "tight kernel": _kernel(1.5, 0.005)}
    if x.shape[1] * (1 if y.shape[1] <= 2 else y.shape[1]) <= _MAX_TREE_WORK:
        learners["boosted trees"] = _trees
    return learners


def _constant(x: Singles, y: Singles, seed: int) -> Teacher:
    return lambda rows: np.broadcast_to(y.mean(axis=0), (len(rows), y.shape[1]))


def _fitted(regressor: Any, classifier: Any, features: Callable[[Singles], Any], x: Singles, y: Singles) -> Teacher:
    """Whichever of the two models suits the targets, fitted on the `features` of x."""
    if y.shape[1] == 1:
        regressor.fit(features(x), y[:, 0])
        return lambda rows: regressor.predict(features(rows))[:, None]
    labels = y.argmax(axis=1)
    if not np.ptp(labels):
        return _constant(x, y, 0)
    classifier.fit(features(x), labels)
    places = np.eye(y.shape[1], dtype=np.float32)[classifier.classes_]  # a fold may lack a class
    return lambda rows: classifier.predict_proba(features(rows)) @ places


def _linear(x: Singles, y: Singles, seed: int) -> Teacher:
    return _fitted(RidgeCV(np.logspace(-3, 4, 15)), LogisticRegression(C=min(10 / x.shape[1], 1)), np.asarray, x, y)


def _ranked(x: Singles) -> Callable[[Singles], Singles]:
    """Maps each column onto a normal distribution. Skewed amounts become like logarithms, so ratios become linear."""
    ranks = QuantileTransformer(n_quantiles=min(len(x), 50), output_distribution="normal", subsample=None)
    ranks.fit(x[:20_000])
    return lambda rows: ranks.transform(rows).clip(-3, 3)


def _trees(x: Singles, y: Singles, seed: int) -> Teacher:
    """With the differences of the most correlated columns too, since trees cannot cut along a diagonal."""
    features: Callable[[Singles], Any] = np.asarray
    if 1 < x.shape[1] <= 100:
        ranked, (a, b) = _ranked(x), np.triu_indices(x.shape[1], 1)
        with np.errstate(all="ignore"):
            correlations = np.nan_to_num(np.atleast_2d(np.corrcoef(ranked(x[:5000]).T))[a, b])
        strongest = [k for k in np.argsort(-np.abs(correlations))[:_MAX_PAIRS] if abs(correlations[k]) > 0.5]
        a, b, signs = a[strongest], b[strongest], np.sign(correlations[strongest]).astype(np.float32)

        def features(rows: Singles) -> Singles:
            return np.hstack([rows, *(each[:, a] - signs * each[:, b] for each in (rows, ranked(rows)) if strongest)])

    x, y, many = x[:100_000], y[:100_000], len(x) > _MAX_KERNEL_ROWS
    trees_in_a_round = min(y.shape[1], 3)
    options = {
        "max_iter": (500 if many else 150) // trees_in_a_round,
        "learning_rate": 0.06 * trees_in_a_round**0.5,
        "max_leaf_nodes": 48 if many else 12,
        "min_samples_leaf": 20 if many else 5,
        "max_features": 0.4,
        "l2_regularization": 1.0,
        # Stopping early holds out a share of each class, so each needs a few rows.
        "early_stopping": bool(many and (y.shape[1] == 1 or y.sum(axis=0).min() >= 10)),
        "n_iter_no_change": 30,
        "validation_fraction": 0.05,
        "random_state": seed,
    }
    return _fitted(HistGradientBoostingRegressor(**options), HistGradientBoostingClassifier(**options), features, x, y)


def _network(x: Singles, y: Singles, seed: int) -> Teacher:
    features: Callable[[Singles], Any] = np.asarray
    if x.shape[1] <= 32:
        ranked = _ranked(x)

        def features(rows: Singles) -> Singles:
            return np.hstack([rows.clip(-8, 8), ranked(rows)])

    width, batch = (512 if len(x) > 100_000 and x.shape[1] > 100 else 96), min(len(x), 256 if len(x) > 3000 else 64)
    epochs = min(max(600_000 // len(x), 4), 80)
    options = {"hidden_layer_sizes": (width, width), "batch_size": batch, "random_state": seed, "max_iter": epochs}
    options |= {"alpha": min(50 / len(x), 0.3), "learning_rate_init": 0.002, "tol": 0, "warm_start": True}
    models = MLPRegressor(**options), MLPClassifier(**options)
    _fitted(*models, features, x, y)
    for model in models:  # a gentler last stretch settles the weights
        model.set_params(learning_rate_init=0.0002, max_iter=max(epochs // 4, 1))
    return _fitted(*models, features, x, y)


def _kernel(sharpness: float, ridge: float) -> Learner:
    """Kernel ridge regression. A classifier's scores become probabilities at a temperature from leaving rows out."""

    def learn(x: Singles, y: Singles, seed: int) -> Teacher:
        x, y = x[: 2 * _MAX_KERNEL_ROWS], y[: 2 * _MAX_KERNEL_ROWS]
        gamma, mean = sharpness / max(2 * float(x.var(axis=0).sum()), 1e-9), y.mean(axis=0)
        gram = rbf_kernel(x, gamma=gamma)
        gram[np.diag_indices(len(x))] += ridge
        inverse = inv(gram, overwrite_a=True, check_finite=False)
        weights = inverse @ (y - mean)

        def scores(rows: Singles) -> Singles:
            return rbf_kernel(rows, x, gamma=gamma) @ weights + mean

        if y.shape[1] == 1:
            return scores
        left_out = y - weights / inverse.diagonal()[:, None]
        gain = min(_GAINS, key=lambda gain: row_losses(softmax(gain * left_out, axis=1), y).mean())
        return lambda rows: softmax(gain * scores(rows), axis=1)

    return learn
