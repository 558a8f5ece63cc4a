from bisect import bisect
from functools import partial

import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator, make_interp_spline
from scipy.optimize import linprog

import knotsmith as ks

# A 10 kilohm thermistor under a pull-up, read by a 12-bit converter: steep at both ends, where the rows are far apart.
CELSIUS = np.linspace(150, -40, 20)
ADC = np.round(4095 / (1 + np.exp(-3950 * (1 / (CELSIUS + 273.15) - 1 / 298.15))))
READINGS = {"linear": lambda x, y: make_interp_spline(x, y, k=1), "monotone-cubic": PchipInterpolator}


def between(x, count=200):
    return np.unique(np.linspace(np.unique(x)[:-1], np.unique(x)[1:], count))


def fewest_with_jumps(x, y, atol, degree):
    """Greedy longest segments through the points, each decided by a linear programme."""

    def too_long(first, last):
        rows, values = np.vander(x[first : last + 1] - x[first], degree + 1), y[first : last + 1]
        limits = np.r_[values + atol, atol - values]
        return linprog(np.zeros(degree + 1), np.r_[rows, -rows], limits, bounds=(None, None)).status != 0

    count = first = 0
    while first < len(x):
        count, first = count + 1, bisect(range(len(x)), False, lo=first, key=partial(too_long, first))
    return count


@pytest.mark.parametrize("interpolation", READINGS)
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_with_jumps_the_count_is_a_linear_programme_s(degree, interpolation):
    random = np.random.default_rng(degree)
    x, y = np.sort(random.uniform(0, 9, 20)), random.normal(size=20).cumsum()
    curve = ks.fit((x, y), atol=0.6, degree=degree, continuous=False, interpolation=interpolation)
    dense = between(x, 100)
    assert len(curve) == fewest_with_jumps(dense, READINGS[interpolation](x, y)(dense), 0.6, degree)
    assert curve.accuracy.optimal


@pytest.mark.parametrize("seed", range(4))
def test_joined_lines_are_as_few_as_for_the_interpolant_given_as_a_curve(seed):
    random = np.random.default_rng(seed)
    x, y = np.sort(random.uniform(0, 9, 30)), random.normal(size=30).cumsum()
    joined = ks.PiecewisePolynomial(x, np.c_[y[:-1], np.diff(y) / np.diff(x)], np.full((2, 2), np.nan))
    assert len(ks.fit((x, y), atol=0.35)) == len(ks.fit(joined, atol=0.35))


@pytest.mark.parametrize("interpolation", READINGS)
@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize(
    "options",
    [
        {"atol": 0.1},
        {"atol": 0.1, "continuous": False},
        {"atol": 0.05, "rtol": 0.01},
        {"segments": 7},
        {"segments": 7, "objective": "l2"},
    ],
    ids=str,
)
def test_the_tolerance_and_the_reported_error_hold_between_the_rows(options, degree, interpolation):
    curve = ks.fit((ADC, CELSIUS), degree=degree, interpolation=interpolation, **options)
    x = np.r_[between(ADC, 2000), curve.breakpoints[:-1], np.nextafter(curve.breakpoints[1:-1], 0)]
    y = READINGS[interpolation](ADC, CELSIUS)(x)
    errors = np.abs(curve(x) - y)
    assert errors.max() == pytest.approx(curve.max_error, rel=1e-4, abs=1e-12)
    assert (errors <= (options.get("atol", np.inf) + options.get("rtol", 0) * np.abs(y)) * (1 + 2e-9)).all()


@pytest.mark.parametrize("seed", range(16))
def test_any_table_is_held_between_its_rows_and_at_each_repeat(seed):
    random = np.random.default_rng(seed)
    x = np.unique(random.exponential(size=random.integers(2, 60)).cumsum() ** random.choice([1, 3]))
    x, y = x + random.choice([0, 1.7e9]), random.normal(size=len(x)).cumsum()
    atol, interpolation = random.choice([0.01, 0.5]), random.choice(list(READINGS))
    spread = random.uniform(0, 0.9 * atol, len(x)) * (seed % 3 == 0)
    rows = np.r_[x, x], np.r_[y - spread, y + spread]
    curve = ks.fit(rows, atol=atol, degree=seed % 4, continuous=seed < 10, interpolation=interpolation)
    dense = between(x)
    errors = np.abs(curve(dense) - READINGS[interpolation](x, y)(dense)) + np.interp(dense, x, spread)
    assert errors.max() <= curve.max_error * (1 + 1e-9) + 1e-12
    assert curve.max_error <= atol * (1 + 2e-9)


def test_a_tight_tolerance_gives_the_interpolant_itself():
    for interpolation, degree in (("linear", 1), ("linear", 3), ("monotone-cubic", 3)):
        assert len(ks.fit((ADC, CELSIUS), atol=1e-7, degree=degree, interpolation=interpolation)) == 19


def test_a_domain_cuts_the_interpolant_and_not_the_rows():
    curve = ks.fit(([0, 10, 20], [0, 10, 0]), (2, 15), atol=1e-6)
    assert curve.breakpoints == pytest.approx([2, 10, 15])


def test_a_sparse_table_says_how_far_the_two_readings_differ():
    x = between(ADC, 2000)
    gap = np.abs(PchipInterpolator(ADC, CELSIUS)(x) - np.interp(x, ADC, CELSIUS)).max()
    assert f"would differ by up to {gap:.3g}," in ks.fit((ADC, CELSIUS), atol=0.1).summary()
    assert "would differ" not in ks.fit(([0, 1, 2], [1, 2, 3]), atol=0.1).summary()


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
        (([0, 1, 2], [1, -1, 1]), {"rtol": 0.1}, "x = 0.5 or x = 1.5,.*atol"),
        (([1, 0, 1, 1, 1], [10, 0, 10, 10, 90]), {"atol": 1}, "rows 0, 2, 3, 4, counting from 0"),
        (([0, 1], [1, 2]), {"atol": 1, "interpolation": "spline"}, "linear, monotone-cubic"),
        ("tanh", {"atol": 1, "interpolation": "linear"}, "is for samples"),
        (([0, 1], np.array([1, 2j])), {"atol": 1}, "complex"),
        (([1], [1]), {"atol": 1}, "at least two"),
        (([0, 1], [1, 2, 3]), {"atol": 1}, "one length"),
    ],
)
def test_bad_samples_are_named(samples, options, message):
    with pytest.raises(ValueError, match=message):
        ks.fit(samples, **options)
