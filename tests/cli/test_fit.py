from pathlib import Path

import numpy as np
import pytest

SIGMOID = ("fit", "sigmoid", "--domain", -5, 5)


def test_a_fit_prints_its_proof_and_its_table(command):
    text = command(*SIGMOID, "--atol", 1e-3).out
    assert "17 segments" in text
    assert "proved: error within atol=0.001" in text
    fields = command("fit", "-x^2", "--domain", -10, 10, "--atol", 2, "--jumps", "--json").json
    assert (fields["segments"], fields["status"], fields["continuous"]) == (5, "proved", False)


def test_several_tolerances_make_a_sweep(command):
    fits = command(*SIGMOID, "--rtol", 0.1, 0.01, 0.001, "--out", "sweep.csv", "--json").json["fits"]
    assert [fit["segments"] for fit in fits] == [5, 13, 41]
    assert np.loadtxt("sweep.csv", delimiter=",", skiprows=1, usecols=2).tolist() == [5, 13, 41]


def test_a_folder_gets_every_export_and_the_saved_curve_is_a_target(command):
    files = command("fit", "tanh", "--domain", "-inf", "inf", "--atol", 0.01, "--out", "build", "--json").json["files"]
    assert sorted(Path(file).suffix for file in files) == [".c", ".csv", ".html", ".json", ".svg"]
    assert command("fit", "build/tanh_fit.json", "--atol", 0.1, "--json").json["status"] == "proved"


def test_samples_come_from_chosen_columns(command):
    Path("data.csv").write_text("id,t,v\n" + "".join(f"{7 * t % 5},{t},{abs(t - 3)}\n" for t in range(9)))
    fields = command("fit", "data.csv", "--columns", "t", "v", "--atol", 1e-6, "--json").json
    assert fields["breakpoints"] == pytest.approx([0, 3, 8])
    assert fields["status"] == "sampled"


def test_inputs_weigh_the_squared_error(command):
    np.save("inputs.npy", np.linspace(1, 2, 100))
    fields = command(*SIGMOID, "--segments", 6, "--objective", "l2", "--inputs", "inputs.npy", "--json").json
    assert fields["rms_error"] < 5e-4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("data/missing.csv", "--atol", 1), "does not exist"),
        (("runs/first", "--atol", 1), "does not exist"),
        (("sigmod", "--domain", 0, 1, "--atol", 1), "Did you mean sigmoid"),
        (("1/x", "--domain", -1, 1, "--atol", 1, "--out", "build"), "x = 0"),
        (("sigmoid", "--domain", 0, 1, "--atol", 0), "tolerance of 0"),
        (("sigmoid", "--atol", 1), "--domain"),
        (("sigmoid", "--domain", 0, 1, "--atol", 1, "--out", "a.xyz"), ".json"),
        (("sigmoid", "--domain", 0, 1, "--atol", 1, "--out", "build", "--name", "../a"), "The name"),
        (("sigmoid", "--activation", "0:0", "--atol", 1), "a run or a model"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(command, words, message):
    assert message in command("fit", *words).error
    assert not list(Path().iterdir())


def test_someone_else_s_file_is_kept(command):
    Path("mine.c").write_text("int mine;")
    assert "--force" in command(*SIGMOID, "--atol", 0.1, "--out", "mine.c").error
    assert Path("mine.c").read_text() == "int mine;"


def test_two_columns_are_named_as_x_and_y(command):
    Path("data.csv").write_text("volts,kelvin\n1,270\n2,280\n3,310\n")
    result = command("fit", "data.csv", "--atol", 0.1, "--interpolation", "monotone-cubic")
    assert "x is the column 'volts' and y is 'kelvin'" in result.err
    assert "joined by a monotone cubic" in result.out


def test_repeated_rows_that_disagree_are_named_as_in_the_file(command):
    Path("data.csv").write_text("x,y\n2,10\n0,0\n2,10\n4,20\n2,90\n")
    assert "rows 2, 4, 6 of data.csv" in command("fit", "data.csv", "--columns", "x", "y", "--atol", 1).error
