from itertools import product

import numpy as np
import pytest
from scipy.optimize import linprog

import knotsmith as ks


def feasible(rows, limits):
    return linprog(np.zeros(len(rows[0])), rows, limits, bounds=(None, None)).status == 0


def fewest_with_jumps(x, y, atol, degree):
    count, first = 1, 0
    for last in range(len(x)):
        rows, values = np.vander(x[first : last + 1] - x[first], degree + 1), y[first : last + 1]
        if not feasible(np.r_[rows, -rows], np.r_[values + atol, atol - values]):
            count, first = count + 1, last
    return count


def joined_fit_exists(x, y, atol, count):
    """Try every choice of the gaps that hold the breakpoints, and of the way each one bends."""

    def line(k, t):
        return np.kron(np.eye(count)[k], [t, 1])

    for gaps in product(range(len(x) - 1), repeat=count - 1):
        if list(gaps) != sorted(set(gaps)):
            continue
        fitted = np.array([line(np.searchsorted(gaps, i), t) for i, t in enumerate(x)])
        for bends in product((1, -1), repeat=count - 1):
            crossings = [
                bend * side * (line(k + 1, x[gap + step]) - line(k, x[gap + step]))
                for k, (gap, bend) in enumerate(zip(gaps, bends, strict=True))
                for step, side in ((0, 1), (1, -1))
            ]
            if feasible(np.vstack([fitted, -fitted, *crossings]), np.r_[y + atol, atol - y, [0] * len(crossings)]):
                return True
    return False


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_with_jumps_the_count_is_a_linear_programme_s(seed, degree):
    random = np.random.default_rng(seed)
    x, y = np.sort(random.uniform(0, 9, 60)), random.normal(size=60).cumsum()
    curve = ks.fit((x, y), atol=0.6, degree=degree, continuous=False)
    assert len(curve) == fewest_with_jumps(x, y, 0.6, degree)
    assert np.abs(curve(x) - y).max() == curve.max_error <= 0.6 * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(12))
def test_no_continuous_fit_has_fewer_segments(seed):
    random = np.random.default_rng(seed)
    x, y = np.sort(random.uniform(0, 9, 8)), random.normal(size=8).cumsum()
    curve = ks.fit((x, y), atol=0.35)
    assert np.abs(np.interp(x, curve.breakpoints, curve(curve.breakpoints)) - y).max() <= 0.35 * (1 + 1e-8)
    assert len(curve) == 1 or not joined_fit_exists(x, y, 0.35, len(curve) - 1)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("continuous", [True, False])
@pytest.mark.parametrize(
    "options", [{"atol": 0.1}, {"segments": 1}, {"segments": 5}, {"segments": 5, "objective": "l2"}]
)
def test_two_samples_and_repeated_ones_are_fitted(options, continuous, degree):
    for x, y in (([0, 1], [3, 3.1]), ([2, 0, 1, 1, 0, 2], [1.1, 1, 1.05, 1.1, 1.02, 1.12])):
        curve = ks.fit((x, y), degree=degree, continuous=continuous, **options)
        assert np.abs(curve(x) - y).max() <= 0.1
        assert len(curve) == options.get("segments", 1)


def test_least_squares_recovers_a_noisy_polyline():
    random = np.random.default_rng(0)
    x = random.uniform(0, 10, 20_000) + 1.7e9
    y = np.interp(x - 1.7e9, [0, 2, 7, 10], [0, 3, 1, 2]) + random.normal(0, 0.05, len(x))
    curve = ks.fit((x, y), segments=3, objective="l2")
    np.testing.assert_allclose(curve.breakpoints - 1.7e9, [0, 2, 7, 10], atol=0.02)
    assert curve.status == "sampled"


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (([0, 1, 2], [0, np.nan, 1]), {"atol": 1}, "row 1"),
        (([0, 1, 1], [0, 1, 2]), {"atol": 0.1}, "x = 1 run from y = 1 to 2.*atol=0.505"),
        (([0, 1, 2], [1, 0, 1]), {"rtol": 0.1}, "x = 1,.*atol"),
        (([1], [1]), {"atol": 1}, "at least two"),
        (([0, 1], [1, 2, 3]), {"atol": 1}, "one length"),
    ],
)
def test_bad_samples_are_named(samples, options, message):
    with pytest.raises(ValueError, match=message):
        ks.fit(samples, **options)
