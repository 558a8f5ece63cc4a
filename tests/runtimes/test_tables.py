import json
import re
import subprocess
from pathlib import Path

import mpmath
import numpy as np
import pytest
from scipy import special

import knotsmith as ks

KINDS = [
    ("tosa", 8, True, False),
    ("tosa", 16, True, False),
    ("tosa", 16, True, True),
    ("tflite", 8, True, False),
    ("tflite", 8, False, False),
    ("tflite", 16, True, False),
]
INT8 = ["--runtime", "tosa", "--dtype", "int8", "--input-scale", 0.05, "--output-scale", 0.03]


def make(runtime, bits, signed, rescale, target="gelu"):
    step, middle = 10 / 2**bits, 0 if signed else 128
    input, output = ks.Format(bits, signed, step, middle + 9), ks.Format(bits, signed, 0.9 * step, middle - 21)
    return ks.runtime_table(target, input, output, runtime=runtime, rescale=rescale, name="f")


def by_the_book(runtime, bits, rescale, table, x):
    """Each runtime's lookup as its source gives it, in Python integers."""
    if bits == 8:
        return table[x + 128] if runtime == "tosa" else table[x & 255]
    index, offset = 256 + (x >> 7), x & 127
    base, slope = table[index], table[index + 1] - table[index]
    assert -32768 <= slope <= 32767
    if runtime == "tflite":
        return base + ((slope * offset + 64) >> 7)
    wide = (base << 7) + slope * offset
    return (wide * 2**14 + 2**20) >> 21 if rescale else wide


@pytest.mark.parametrize(("runtime", "bits", "signed", "rescale"), KINDS)
def test_the_runtime_s_lookup_gives_the_function_with_the_stated_error(runtime, bits, signed, rescale):
    table = make(runtime, bits, signed, rescale)
    input, output, entries = table.lookup.input, table.lookup.output, table.entries.tolist()
    got = np.array([by_the_book(runtime, bits, rescale, entries, code) for code in input.codes().tolist()])
    assert np.array_equal(table.evaluate(input.codes().astype(table.entries.dtype)), got)
    x = (input.codes() - input.zero_point) * input.scale
    steps = 128 if (runtime, bits, rescale) == ("tosa", 16, False) else 1
    error = np.abs(got / steps - (x * special.ndtr(x) / output.scale + output.zero_point).clip(None, output.max_code))
    assert table.max_error_ulp == pytest.approx(error.max(), abs=1e-9)
    assert table.errors.worst_x == x[error.argmax()]
    assert error.max() <= (0.5 if bits == 8 else 40)  # the top of the range saturates between two knots
    assert table([-1, 0.5]) == pytest.approx([-0.158655, 0.345731], abs=1.5 * input.scale)


def test_eight_bit_entries_are_rounded_from_exact_values():
    # Floats lose every digit of this difference.
    table = ks.runtime_table("(exp(x*1e-17) - 1)*1e17 + sin(x)", "s8.4", "s8.3", runtime="tosa")
    exact = [int(mpmath.nint(8 * (x + mpmath.sin(x)))) for x in mpmath.arange(-8, 8, 1 / 16)]
    assert table.entries.tolist() == exact


def test_ties_round_away_from_the_zero_point():
    table = ks.runtime_table("x/2", "s8.0", ks.Format(8, zero_point=-40), runtime="tflite")
    assert (table.evaluate([-3, -1, 1, 3]) + 40).tolist() == [-2, -1, 1, 2]


def test_poles_saturate_and_undefined_codes_need_a_domain():
    positive = ks.Format(8, scale=0.1, zero_point=-128)
    table = ks.runtime_table("log", positive, "s8.5", runtime="tosa")
    assert table.evaluate([-128, -118]).tolist() == [-128, 0]
    with pytest.raises(ks.InfeasibleError, match=r"undefined on 128 .* --domain"):
        ks.runtime_table("sqrt", "s8.0", "s8.0", runtime="tosa")
    table = ks.runtime_table("sqrt", "s8.0", "s8.0", runtime="tosa", domain=(4, 100))
    assert table.evaluate([-128, 4, 49, 127]).tolist() == [2, 2, 7, 10]
    assert "159 inputs outside the domain" in table.to_c()


def test_curves_samples_and_callables_are_targets():
    xs = np.linspace(-2, 2, 9)
    for target, function in [
        ((xs, xs**2), lambda x: np.interp(x, xs, xs**2)),
        (np.arctan, np.arctan),
        (curve := ks.nn.Spline(init="mish").curve(), curve),
    ]:
        table, x = ks.runtime_table(target, "s16.12", "s16.12", runtime="tflite"), np.arange(-2, 2, 2**-12)
        assert np.abs(table(x) - function(x)).max() < 1.2 * 2**-12


@pytest.mark.needs("gcc")
@pytest.mark.parametrize("target", ["gelu", "-5*sign(sin(x))"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_c_header_is_clean_and_bit_exact(kind, target, tmp_path):
    table = make(*kind, target)
    form = table.lookup.input
    table.write(tmp_path)
    (tmp_path / "main.c").write_text(
        f'#include "f_table.h"\n#include <stdio.h>\nint main(void) {{ for (long x = {form.min_code}; '
        f'x <= {form.max_code}; x++) printf("%ld ", (long)f_lookup(({table.lookup.dtype}_t)x)); }}\n'
    )
    flags = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-fsanitize=undefined"]
    subprocess.run(["gcc", *flags, "-fno-sanitize-recover", "main.c", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout
    assert list(map(int, printed.split())) == table.evaluate(form.codes()).tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_every_file_holds_the_same_entries(kind, tmp_path):
    table = make(*kind)
    table.write(tmp_path)
    array, loaded = np.load(tmp_path / "f_table.npy"), ks.RuntimeTable.load(tmp_path / "f_table.json")
    assert array.dtype == loaded.entries.dtype == table.lookup.dtype
    assert array.tolist() == table.entries.tolist()
    assert loaded.files() == table.files()
    assert (tmp_path / "f_table.mlir").exists() == (kind[0] == "tosa")
    if kind[0] == "tosa":
        graph = table.to_mlir([2, 5])
        assert json.loads(re.search(r"dense<(\[.*?\])>", graph, re.S)[1]) == array.tolist()
        assert f"(%x: tensor<2x5xi{kind[1]}>) -> tensor<2x5xi{table.lookup.result.bits}>" in graph
        assert ("tosa.rescale" in graph) == kind[3]


def test_the_first_file_format_still_opens_and_damage_is_named(tmp_path):
    fixture = Path(__file__).with_name("table_v1.json")
    assert ks.RuntimeTable.load(fixture)([-1, 0, 1]) == pytest.approx(np.tanh([-1, 0, 1]), abs=1 / 256)
    text, fields = fixture.read_text(), json.loads(fixture.read_text())
    for content, message in [
        (text[:400], "cut short"),
        (json.dumps(fields | {"format_version": 99}), "Upgrade"),
        (json.dumps(fields | {"entries": fields["entries"][1:]}), "not 256 of int8"),
        (json.dumps(fields | {"entries": [300] * 256}), "not 256 of int8"),
        (json.dumps(fields | {"max_error_ulp": None}), "damaged"),
    ]:
        (tmp_path / "bad.json").write_text(content)
        with pytest.raises(ks.InputError, match=message):
            ks.RuntimeTable.load(tmp_path / "bad.json")


def test_a_target_s_name_stays_in_its_comment():
    def function(x):
        return x

    function.__name__ = "a */\n#error b \\"
    table = ks.runtime_table(function, "s8.0", "s8.0", runtime="tosa")
    assert table.name == "a_error_b"
    for text in table.to_c(), table.to_mlir():
        assert [line[:2] for line in text.splitlines() if "#error" in line] == ["//"]


@pytest.mark.parametrize("codes", [[128], [-129], [0.5], ["a"]])
def test_evaluate_refuses_what_is_not_a_code(codes):
    with pytest.raises(ks.InputError, match="-128 to 127"):
        make(*KINDS[0]).evaluate(codes)


def test_the_command_writes_what_python_gives(command):
    fields = command("table", "gelu", *INT8, "--output-zero-point", -120, "--out", "build", "--json").json
    table = ks.runtime_table("gelu", ks.Format(8, True, 0.05), ks.Format(8, True, 0.03, -120), runtime="tosa")
    assert fields["entries"] == np.load("build/gelu_table.npy").tolist() == table.entries.tolist()
    assert sorted(fields["files"]) == sorted(map(str, Path("build").glob("gelu*")))
    formats = ["--input", "s16.12", "--output", "s16.12"]
    assert "TFLite int16" in command("table", "gelu", "--runtime", "TFLite", *formats, "--out", "build", "--force").out
    assert not Path("build/gelu_table.mlir").exists()


def test_the_command_keeps_an_edited_file_until_forced(command):
    command("table", "tanh", *INT8, "--out", ".")
    Path("tanh_table.h").write_text("mine")
    assert "--force" in command("table", "tanh", *INT8, "--out", ".").error
    assert Path("tanh_table.h").read_text() == "mine"
    assert command("table", "tanh", *INT8, "--out", ".", "--force", "--shape", 3, 4).status == 0
    assert "tensor<3x4xi8>" in Path("tanh_table.mlir").read_text()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--runtime tflight --input s8.4 --output s8.4", "Did you mean 'tflite'"),
        ("--runtime tosa --input s12.8 --output s12.8", "no table from int12 to int12"),
        ("--runtime tosa --input s8.4 --output s16.8", "no table from int8 to int16"),
        ("--runtime tosa --input u8.4 --output u8.4", "types: int8, int16"),
        ("--runtime tosa --input s8.4", "--output-scale"),
        ("--runtime tosa --input s8.4 --output s8.4 --input-zero-point 3", "one or the other"),
        ("--runtime tosa --input s8.4 --output s8.4 --dtype int16", "is not of --dtype"),
        ("--runtime tosa --dtype int8 --input-scale 0 --output s8.4", "scale=0.0"),
        ("--runtime tosa --dtype int8 --input-scale 1 --input-zero-point 128 --output s8.4", "-128 to 127"),
        ("--runtime tflite --input s16.8 --output s16.8 --rescale", "Leave it out"),
        ("--runtime tflite --input s8.4 --output s8.4 --shape 3", "Only TOSA"),
        ("--runtime tosa --input s8.4 --output s8.4 --shape 0", "shape=0"),
        ("--runtime tosa --input s8.4 --output s8.4 --name ../a", "Try 'a'"),
    ],
)
def test_a_bad_request_gets_one_line_and_no_files(command, words, message):
    assert message in command("table", "gelu", *words.split(), "--out", "build").error
    assert not Path("build").exists()
