"""The slips of a first use. Each gets one line that names its cause."""

import shutil
import subprocess
from pathlib import Path

import pytest

import knotsmith as ks

SAVED = Path(__file__).parents[1] / "training/run-v1"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train t.csv --area 50", "train needs --target."),
        ("train t.csv --target", "--target requires an argument"),
        ("predict run", "predict needs DATA."),
        ("train --target y --area 50 t.csv", "--area takes several values, and read t.csv as one of them"),
        ("predict run --keep id t.csv", "Put t.csv before the options"),
        ("train t.csv --target y --area 500LC", "--area takes a whole number, and '500LC' is not one"),
        ("train t.csv --target y --area 50 --effort quick", "--effort takes a number"),
        ("train t.csv --target y --stages 2", "--stages is an option of compile, not of train"),
        ("compile run --area=500", "--area is an option of train, not of compile"),
        ("train t.csv --target y --area 50 --device ice40", "lut4 (iCE40, ECP5)"),
        ("compile tanh --input s4.2 --output s4.2 --device avr", "such as a Cortex-M or an AVR"),
        ("train t.csv --target temp --out new", "Did you mean 'Temp (°C)'?"),
        ("compile t.csv", "use knotsmith train"),
        ("compile silu --input bf16", "The format of the output is missing"),
        ("compile silu --output bf16", "The format of the input is missing"),
        ("compile silu --input s4.2 --words 8 --output s4.2", "Leave out --input, or --words"),
        ("compile silu --dtype bf16 --output s8.4", "--output s8.4 is not of --dtype bf16"),
        ("compile run/run.json", "Give the whole folder: run"),
        ("predict run/model.safetensors t.csv", "Give the whole folder: run"),
        ("predict t.csv run", "knotsmith predict run t.csv"),
    ],
)
def test_a_slip_is_named(command, line, message):
    Path("t.csv").write_text("Temp (°C),ohms,y\n1,2,3\n4,5,6\n", encoding="utf-8")
    shutil.copytree(SAVED, "run")
    assert message in command(*line.split()).error


def test_a_floating_point_dtype_sets_both_ports(command):
    assert command("compile", "relu", "--dtype", "float8_e4m3fn", "--input", "e4m3", "--effort", "quick").status == 0
    design = ks.Design.load("build")
    assert design([-2.0, 0.375, 448.0]).tolist() == [0, 0.375, 448]


@pytest.mark.needs("cc")
def test_a_sketch_keeps_its_own_main_beside_the_written_files(command):
    command("compile", "tanh", "--input", "s4.2", "--output", "s4.2", "--name", "unit", "--effort", "quick")
    Path("build/sketch.c").write_text('#include "unit.h"\nint main(void) { return unit(0); }\n')
    subprocess.run(["cc", "-DARDUINO=10819", *Path("build").glob("*.c"), "-o", "sketch"], check=True)
    subprocess.run(["./sketch"], check=True)
