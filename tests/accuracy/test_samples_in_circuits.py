"""Samples mean the same in a circuit as in a fit."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import PchipInterpolator

import knotsmith as ks

QUICK = {"architecture": "rom", "effort": "quick"}
CODES = np.arange(32)


@pytest.mark.parametrize("interpolation", ["linear", "monotone-cubic"])
def test_a_fit_and_a_circuit_follow_the_same_interpolant(interpolation):
    rows = [0, 3, 10, 31], [150, 90, 40, -20]
    exact = np.interp(CODES, *rows) if interpolation == "linear" else PchipInterpolator(*rows)(CODES)
    design = ks.compile(rows, "u5.0", "s12.3", interpolation=interpolation, **QUICK)
    curve = ks.fit(rows, atol=0.1, interpolation=interpolation)
    assert np.abs(design(CODES) - exact).max() < 1 / 8
    assert np.abs(curve(CODES) - exact).max() <= 0.1
    assert curve.accuracy.note in design.summary()


@pytest.mark.parametrize(
    "build",
    [
        lambda rows: ks.compile(rows, "u5.0", "u8.0", **QUICK),
        lambda rows: ks.compile(rows, "u5.0", "u8.0", atol=30, **QUICK),
        lambda rows: ks.compile(rows, output="u8.0", words=8),
        lambda rows: ks.runtime_table(rows, "s8.0", "s8.0", runtime="tosa"),
    ],
)
@pytest.mark.parametrize("x", [8, 8.5])
def test_repeated_rows_that_disagree_are_refused(build, x):
    with pytest.raises(ks.InfeasibleError, match=r"from y = 10 to 90 \(rows 1, 2, 3, 4,"):
        build(([0, x, x, x, x, 20], [0, 10, 10, 10, 90, 100]))


def test_the_suggested_tolerance_holds_for_every_repeated_row():
    rows = [0, 8, 8, 20], [0, 10.2, 11.9, 100]
    with pytest.raises(ks.InfeasibleError, match="rows 1, 2") as refusal:
        ks.compile(rows, "u5.0", "u8.0", atol=0.86, **QUICK)
    atol = float(re.search(r"use atol=([\d.]+)", str(refusal.value))[1])
    assert np.abs(ks.compile(rows, "u5.0", "u8.0", atol=atol, **QUICK)(8) - np.array([10.2, 11.9])).max() <= atol


def test_the_command_takes_the_interpolation_and_repeats_it(command):
    Path("t.csv").write_text("adc,celsius\n0,150\n3,90\n10,40\n31,-20\n")
    words = "compile", "t.csv", "--input", "u5.0", "--output", "s9.0", "--effort", "quick"
    assert "--interpolation pchip" in command(*words, "--interpolation", "pchip", "--json").json["command"]
