import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import load_diabetes

import knotsmith as ks

SIGMOID = ("compile", "sigmoid", "--input", "s8.4", "--output", "u8.8", "--effort", "quick")


def test_the_command_in_the_header_rebuilds_the_same_files(command):
    first = command(*SIGMOID, "--domain", -6, 6, "--stages", 2, "--monotone", "--no-reductions", "--json").json
    assert first["max_error_ulp"] < 1
    assert (first["inputs_checked"], first["dont_cares"]) == (193, 63)
    verilog = Path("build/sigmoid.v").read_text()
    words = shlex.split(verilog.splitlines()[1].removeprefix("// knotsmith "))
    assert command(*words, "--out", "again").status == 0
    assert Path("again/sigmoid.v").read_text() == verilog


def test_a_spreadsheet_of_samples_compiles(command):
    Path("ntc.csv").write_text("Thermistor\n\nvolts;celsius\n0,25;90,5\n1;50\n2;20\n3,5;-15\n")
    assert command("compile", "ntc.csv", "--input", "u8.6", "--output", "s10.2", "--device", "cpu").status == 0
    assert ks.Design.load("build")([0, 3.9]).tolist() == [90.5, -15]
    assert ks.Design.load("build")([0.25, 1.5, 3.5]) == pytest.approx([90.5, 35, -15], abs=0.25)


@pytest.mark.needs("iverilog")
def test_a_learned_curve_compiles_and_simulates(command):
    load_diabetes(as_frame=True).frame.to_csv("diabetes.csv", index=False)
    assert command("train", "diabetes.csv", "--target", "target", "--hidden", 4, "--steps", 50).status == 0
    formats = ("--input", "s10.6", "--output", "s10.6", "--effort", "quick")
    assert command("compile", "run", "--activation", "0:3", *formats).status == 0
    design, x = ks.Design.load("build"), np.arange(-512, 512) / 64
    exact = np.clip(ks.load_run("run").curve("0:3")(x), -8, 8 - 1 / 64)
    assert np.abs(design(x) - exact).max() < 1 / 64
    assert design.verify(simulators="icarus").exhaustive
    assert "--activation" in command("compile", "run", *formats).error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("sigmoid",), "--input"),
        (("sigmoid", "--input", "12.8", "--output", "u8.8"), "'12.8'"),
        (("sigmod", "--input", "s8.4", "--output", "u8.8"), "sigmoid"),
        (("missing.csv", "--input", "s8.4", "--output", "u8.8"), "missing.csv"),
        ((*SIGMOID[1:], "--atol", 0), "tolerance of 0"),
        ((*SIGMOID[1:], "--atol", "small"), "small"),
        ((*SIGMOID[1:], "--bits", 8), "whole run"),
        ((*SIGMOID[1:], "--name", "a b"), "a_b"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(command, words, message):
    assert message in command("compile", *words).error
    assert not list(Path().iterdir())


def test_an_edited_file_survives(command):
    assert command(*SIGMOID).status == 0
    Path("build/sigmoid.v").write_text("// mine")
    assert "--force" in command(*SIGMOID).error
    assert Path("build/sigmoid.v").read_text() == "// mine"
    assert command(*SIGMOID, "--force").status == 0


def test_the_summary_counts_the_bytes_that_the_c_declares(command):
    request = ("sqrt", "--input", "u12.0", "--output", "u16.9", "--device", "cpu", "--effort", "quick")
    said = command("compile", *request, "--architecture", "linear", "--name", "root").out
    declared = re.findall(r"static const u?int(\d+)_t \w+\[(\d+)\]", Path("build/root.c").read_text())
    tables = [(int(bits), int(words)) for bits, words in declared]
    assert any(words & (words - 1) for _, words in tables)  # one is shorter than its address can reach
    assert f"has {sum(bits * words for bits, words in tables) // 8:,} bytes" in said
