"""The 16-bit search against searches that share nothing with it."""

import numpy as np
import pytest
from scipy import special

import knotsmith as ks
from knotsmith.runtimes.interpolation import best_entries

CODES, OFFSETS = np.arange(-32768, 32768), np.arange(128)
BOTH = pytest.mark.parametrize("rounded", [True, False], ids=["tflite", "tosa"])


def outputs(base, following, rounded):
    slope = following - base
    return base + ((slope * OFFSETS + 64) >> 7) if rounded else base + slope * OFFSETS / 128


def worst(entries, values, rounded):
    assert np.abs(entries + 0.5).max() < 32768
    assert np.abs(np.diff(entries) + 0.5).max() < 32768
    return np.nanmax(np.abs(outputs(entries[:-1, None], entries[1:, None], rounded).ravel() - values))


def least_near_the_samples(values, rounded, reach, pinned=None):
    """Every table whose entries are within `reach` of the function's values, by dynamic programming."""
    centres = np.rint(np.append(values[::128], values[-1])).astype(int)
    choices = np.clip(centres[:, None] + np.arange(-reach, reach + 1), -32768, 32767)
    for index, entry in (pinned or {}).items():
        choices[index] = entry
    best = np.zeros(2 * reach + 1)
    for base, following, row in zip(choices, choices[1:], values.reshape(512, 128), strict=False):
        errors = np.abs(outputs(base[:, None, None], following[:, None], rounded) - row).max(axis=2)
        best = np.maximum(best[:, None], errors).min(axis=0)
    return best.min()


def some_table_meets(rows, bound, rounded):
    """Carries the set of all usable entries, out of all 65,536, from one knot to the next."""
    usable = CODES
    for row in rows:
        low, high = 128 * (row - bound), 128 * (row + bound)
        if rounded:
            low, high = 128 * np.ceil(row - bound) - 64, 128 * np.floor(row + bound) + 63
        base = usable[(low[0] <= 128 * usable) & (128 * usable <= high[0])]
        gentlest, steepest = np.maximum(-32768, -32768 - base), np.minimum(32767, 32767 - base)
        for offset in range(1, 128):
            gentlest = np.maximum(gentlest, np.ceil((low[offset] - 128 * base) / offset))
            steepest = np.minimum(steepest, np.floor((high[offset] - 128 * base) / offset))
        runs = (base + 32768 + [gentlest, steepest + 1])[:, gentlest <= steepest].astype(int)
        opened, closed = (np.bincount(ends, minlength=65537) for ends in runs)
        usable = CODES[np.cumsum(opened - closed)[:-1] > 0]
    return len(usable) > 0


@BOTH
@pytest.mark.parametrize(
    "values",
    [
        special.expit(CODES / 4096) * 32768,
        np.tanh(CODES / 5000) * 30000 + 17,
        CODES * special.ndtr(CODES / 4096),
        CODES * special.expit(CODES / 3000) * 0.7,
    ],
    ids=["sigmoid", "tanh", "gelu", "silu"],
)
def test_a_smooth_function_gets_the_least_worst_error(values, rounded):
    found = worst(best_entries(values, rounded=rounded), values, rounded)
    assert found == pytest.approx(least_near_the_samples(values, rounded, reach=4), abs=1e-6)


@BOTH
@pytest.mark.parametrize("seed", range(10))
def test_no_table_at_all_is_better_on_jumps_kinks_noise_and_steep_ramps(seed, rounded):
    random, x = np.random.default_rng(seed), np.arange(4 * 128)
    centre, size = random.uniform(100, 400), random.choice([-1, 1]) * 10 ** random.uniform(0, 4.5)
    shapes = [size * (x > centre), size / 100 * np.abs(x - centre), random.normal(0, abs(size) / 100, len(x))]
    shapes += [40000 * np.sin((x - centre) / 45), np.sign(size) * 500 * (x - centre), 32767 * np.sign(x - centre)]
    part, values = np.clip(shapes[seed % 6], -32768, 32767), np.full(65536, np.nan)
    values[1280 : 1280 + len(x)] = part
    found = worst(best_entries(values, rounded=rounded), values, rounded)
    assert some_table_meets(part.reshape(-1, 128), found + 1e-9, rounded)
    assert not some_table_meets(part.reshape(-1, 128), found - 1e-5, rounded)


@pytest.mark.parametrize("runtime", ["tflite", "tosa"])
def test_a_kink_between_knots_leaves_the_rest_exact(runtime):
    table = ks.runtime_table("relu", ks.Format(16, True, 1e-3, 50), ks.Format(16, True, 1e-3), runtime=runtime)
    error = np.abs(table.evaluate(CODES) / table.lookup.steps_per_code - np.maximum(CODES - 50, 0))
    assert 10 < error.max() < 16  # sampling at the knots would give 30.5
    assert not error[np.abs(CODES - 64) > 192].any()


@pytest.mark.parametrize("domain", [(-1.01, 2.503), (0.001, 0.01), (1, 1.0001)])
def test_a_domain_that_ends_between_knots_is_as_accurate_at_its_ends(domain):
    table = ks.runtime_table("3*x + 0.25", "s16.12", "s16.12", runtime="tosa", domain=domain)
    assert table.max_error_ulp < 1e-9


@pytest.mark.parametrize("runtime", ["tflite", "tosa"])
@pytest.mark.parametrize(("input_zero", "output_zero"), [(0, 0), (-256, -1000)])
def test_zero_stays_zero_in_the_best_table_that_allows_it(runtime, input_zero, output_zero):
    """GELU bends most at 0, so the least error of all would need an entry of -1 there."""
    input, output = ks.Format(16, True, 2**-10, input_zero), ks.Format(16, True, 2**-10, output_zero)
    table = ks.runtime_table("gelu", input, output, runtime=runtime)
    assert table(0.0) == 0
    distances, pinned = CODES - input_zero, {(input_zero + 32768) // 128: output_zero}
    values = distances * special.ndtr(distances / 1024) + output_zero
    least = least_near_the_samples(values, runtime == "tflite", reach=4, pinned=pinned)
    assert table.max_error_ulp == pytest.approx(least, abs=1e-6)
