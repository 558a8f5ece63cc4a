import re
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from knotsmith import InputError
from knotsmith.core.names import check_identifier, check_name, default_name

TAKEN = ["tanh", "expf", "hypot", "square", "output", "Signal", "inherit", "INV", "SB_LUT4", "int8_t", "y1", "x"]
MISSHAPEN = ["2fast", "a b", "*/", "", "../up", "größe", "n" * 65, 7]


@pytest.mark.parametrize("name", [*TAKEN, *MISSHAPEN, "a__b", "end_", "verilator_1"])
def test_a_name_that_some_language_or_library_rejects_is_refused_with_one_that_works(name):
    with pytest.raises(InputError, match="Try '") as error:
        check_name(name)
    check_name(re.search(r"Try '(.*)'", str(error.value))[1])


def test_a_name_is_judged_with_the_suffix_that_it_always_has():
    assert check_name("tanh", "_table") == default_name("tanh", "_table") == "tanh"
    with pytest.raises(InputError, match="single underscores"):
        check_name("tanh_", "_table")


def test_a_saved_name_need_only_be_safe():
    assert list(map(check_identifier, TAKEN)) == TAKEN
    for name in MISSHAPEN:
        with pytest.raises(InputError, match="The name"):
            check_identifier(name)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("gelu", "gelu"),
        ("tanh", "tanh_unit"),
        ("x*sin(x)", "x_sin_x"),
        ("x + sin(x)", "x_plus_sin_x"),
        ("1/x", "unit_1_over_x"),
        ("x**1.5", "x_pow_1p5"),
        ("run 0:1", "run_0_1"),
        ("my-data.csv", "my_data_csv"),
        ("température", "temperature"),
    ],
)
def test_default_names(text, name):
    assert default_name(text) == name


def test_different_formulas_get_different_default_names():
    formulas = [f"x{sign}sin(x)" for sign in ("*", "+", "-", "/", "**", "<", ">", "*-")]
    formulas += ["sin(x)+1", "sin(x+1)", "sin(x)*x", "sin(x*x)", "1/(1+x)", "1/1+x", "1.5*x", "1*5*x", "-x", "x"]
    formulas += ["max(x,1)", "max(x*1)", *("+".join(["sin(x)"] * 9 + [end]) for end in "12"), "α.csv", "β.csv"]  # noqa: RUF001
    assert len({default_name(text) for text in formulas}) == len(formulas)


@given(st.text() | st.text("x+-*/().1_t "), st.sampled_from(["", "_fit", "_table"]))
def test_a_default_name_is_always_legal(text, suffix):
    check_name(default_name(text, suffix), suffix)


@pytest.mark.parametrize("compiler", [pytest.param(cc, marks=pytest.mark.needs(cc)) for cc in ("cc", "avr-gcc")])
def test_every_function_of_the_common_c_headers_is_refused(compiler):
    source = "".join(f"#include <{header}.h>\n" for header in ("math", "stdio", "stdlib", "string"))
    text = subprocess.check_output([compiler, "-std=c99", "-E", "-xc", "-"], input=source, text=True)
    declared = set(re.findall(r"^extern [\w \*]*?\b([a-z]\w*) ?\(", text, re.M))
    assert len(declared) > 100
    assert [name for name in declared if default_name(name) == name] == []
