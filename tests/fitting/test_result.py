import ctypes
import io
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

import knotsmith as ks
from knotsmith.fitting import Fit, load

X = np.r_[np.linspace(-4, 4, 1001), -50, 50]
CURVES = {
    "lines": lambda: ks.fit("sigmoid", (-4, 4), atol=1e-3),
    "cubics": lambda: ks.fit("x*sin(x)", (-4, 4), atol=1e-4, degree=3),
    "levels": lambda: ks.fit("step", (-4, 4), atol=0.1, degree=0),
    "tails": lambda: ks.fit("elu", (-np.inf, np.inf), atol=1e-2),
    "one tail": lambda: ks.fit("exp", (-np.inf, 4), atol=1e-1),
    "learned": lambda: Fit.of(ks.PiecewisePolynomial([0, 1], [[0, 1, 1]], [[0, 1, 0], [2, 3, 0]]), "a\\\n<b>*/"),
}


@pytest.fixture(scope="module", params=CURVES)
def curve(request):
    return CURVES[request.param]()


def test_json_and_ppoly_keep_the_curve(curve, tmp_path):
    loaded = load(curve.save(tmp_path / "curve.json"))
    assert (loaded.fields(), str(loaded)) == (curve.fields(), str(curve))
    np.testing.assert_array_equal(loaded(X), curve(X))
    np.testing.assert_allclose(curve.to_ppoly()(X), curve(X), atol=1e-12)


def test_the_csv_rows_give_the_curve(curve):
    for start, end, origin, *coefficients in np.loadtxt(io.StringIO(curve.to_csv()), delimiter=",", skiprows=1):
        x = X[(start < X) & (end > X)]
        np.testing.assert_allclose(np.polyval(coefficients[::-1], x - origin), curve(x), atol=1e-12)


@pytest.mark.needs("gcc")
@pytest.mark.parametrize(("c_type", "tolerance"), [("double", 1e-12), ("float", 1e-5)])
def test_the_c_function_gives_the_curve(curve, c_type, tolerance, tmp_path):
    curve.write(tmp_path / "f.c", name="f", c_type=c_type)
    flags = ["-std=c99", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-pedantic", "-shared", "-fPIC"]
    subprocess.run(["gcc", *flags, "f.c", "-o", "f.so"], cwd=tmp_path, check=True)
    function = ctypes.CDLL(str(tmp_path / "f.so")).f
    function.restype = getattr(ctypes, f"c_{c_type}")
    values = [function(function.restype(x)) for x in X]
    np.testing.assert_allclose(values, curve(np.clip(X, *curve.domain)), atol=tolerance, rtol=tolerance)


def test_the_plot_shows_the_error_in_its_band():
    error = CURVES["lines"]().plot().axes[1]
    assert 0.8e-3 < np.abs(error.lines[0].get_ydata()).max() <= 1e-3
    assert error.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(1e-3)
    assert "<b>" not in CURVES["learned"]().to_html()


def test_a_file_of_version_1_opens_and_a_damaged_one_is_named(tmp_path):
    path = Path(__file__).with_name("curve_v1.json")
    assert (len(load(path)), load(path).proved) == (5, True)
    assert load(path)(2.0) == pytest.approx(0.8808, abs=0.01)
    text = path.read_text()
    for content, message in (
        (text[:200], "damaged"),
        (text.replace('"breakpoints": [', '"breakpoints": [9, '), "damaged"),
        (text.replace('"format_version": 1', '"format_version": 2'), "Upgrade"),
    ):
        (tmp_path / "bad.json").write_text(content)
        with pytest.raises(ks.InputError, match=message):
            load(tmp_path / "bad.json")


@pytest.mark.parametrize("name", ["hypot", "fmaf", "square", "inherit", "INV", "a__b"])
def test_a_c_function_s_name_follows_the_one_rule(name):
    with pytest.raises(ks.InputError, match="The name"):
        ks.fit("tanh", (0, 1), atol=0.1).to_c(name)


def test_different_fits_get_different_files_and_the_same_fit_is_written_again(tmp_path):
    written = [ks.fit(text, (0, 1), atol=0.1).write(tmp_path) for text in ("x*sin(x)", "x+sin(x)", "x*sin(x)")]
    assert written[0] == written[2]
    assert not set(written[0]) & set(written[1])


@pytest.mark.parametrize(("formula", "is_kept"), [("clip(x, 0, 1)", True), ("clip(x, 0)", False), ("clip(x)", False)])
def test_a_curve_whose_formula_has_changed_its_meaning_opens_without_it(tmp_path, formula, is_kept):
    curve = ks.fit("linear_threshold", (-2, 2), atol=1e-3)
    (tmp_path / "old.json").write_text(json.dumps(json.loads(curve.to_json()) | {"formula": formula}))
    loaded = load(tmp_path / "old.json")
    assert (loaded.summary(), loaded.target is not None) == (curve.summary(), is_kept)
