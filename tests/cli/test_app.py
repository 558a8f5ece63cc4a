import os
import re
import subprocess
import sys

import pytest

from knotsmith.cli.app import COMMANDS

HEAVY = {"torch", "scipy", "numba", "matplotlib", "numpy", "pandas"}
# Makes an import fail as it does where the package is not installed.
HIDE = """
import sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *others: None if name in {names} else find(name, *others)
"""
WITHOUT_TORCH = HIDE.format(names=["torch", "sklearn"]) + "from knotsmith.cli import main; sys.exit(main(sys.argv[1:]))"


def python(code, *words, folder=None):
    return subprocess.run([sys.executable, "-c", code, *words], capture_output=True, text=True, cwd=folder)


def loaded_by(code):
    done = python(f"{code}; import sys; print(*sys.modules)")
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_importing_and_help_load_no_numerical_library():
    done = python("import sys, knotsmith.cli; knotsmith.cli.main(['--help']); print(*sys.modules, file=sys.stderr)")
    assert "compile" in done.stdout
    assert not HEAVY & set(done.stderr.split())


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(command, name):
    assert f"Example: knotsmith {name}" in command(name, "--help").out


def test_the_main_help_says_what_each_command_does(command):
    assert all(re.search(rf"│ {name} +[A-Z]", command("--help").out) for name in COMMANDS)


def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, "-m", "knotsmith", "fit", "tanh", "--domain", "-2", "2", "--atol", "0.01"]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_an_unknown_command_or_option_is_one_line(command):
    assert "compile" in command("compiel").error
    assert "--colour" in command("fit", "sigmoid", "--colour").error


def test_hardware_users_need_no_torch(tmp_path):
    fit = python(WITHOUT_TORCH, "fit", "tanh", "--domain", "-2", "2", "--atol", "0.01")
    assert fit.returncode == 0, fit.stderr
    built = python(WITHOUT_TORCH, "compile", "tanh", "--input", "s4.2", "--output", "s4.3", folder=tmp_path)
    assert built.returncode == 0, built.stderr
    (tmp_path / "data.csv").write_text("a,b\n" + "".join(f"{n},{n * n / 7}\n" for n in range(50)))
    train = python(WITHOUT_TORCH, "train", "data.csv", "--target", "b", folder=tmp_path)
    assert train.returncode == 1
    assert train.stderr.endswith("pip install '.[torch]'\n")


def test_predicting_loads_no_compiler_and_the_estimators_no_torch():
    assert not {"scipy", "knotsmith.compiler"} & loaded_by("import knotsmith.training.prediction")
    assert "torch" not in loaded_by("import knotsmith.training.for_area.learn; knotsmith.SplineRegressor(area=50)")


def test_the_library_lists_what_works_without_torch_and_says_what_to_install():
    hide = HIDE.format(names=["torch"])
    done = python(f"{hide}from knotsmith import *; import knotsmith; help(knotsmith); knotsmith.nn")
    assert "class Design" in done.stdout
    assert done.stderr.endswith("knotsmith.nn needs the torch extra. Run: pip install torch\n")
