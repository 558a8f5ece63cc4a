import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from knotsmith import Format, InputError


@pytest.mark.parametrize(
    ("text", "canonical", "low", "high"),
    [
        ("s12.8", "s12.8", -8, 8 - 2**-8),
        (" U8.8 ", "u8.8", 0, 255 / 256),
        ("ap_fixed<12, 4>", "s12.8", -8, 8 - 2**-8),
        ("ap_ufixed<4,-2>", "u4.6", 0, 15 / 64),
        ("ap_fixed<12,4,AP_RND,AP_SAT>", "s12.8", -8, 8 - 2**-8),
        ("ap_ufixed< 8, 0, AP_TRN_ZERO, AP_WRAP_SM, 1 >", "u8.8", 0, 255 / 256),
        ("fixed<12,4,RND_CONV>", "s12.8", -8, 8 - 2**-8),
        ("ac_fixed<8,0,false,AC_RND,AC_SAT>", "u8.8", 0, 255 / 256),
        ("ap_int<8>", "s8.0", -128, 127),
        ("ap_uint<8>", "u8.0", 0, 255),
        ("ac_int<8, false>", "u8.0", 0, 255),
        ("s4.-2", "s4.-2", -32, 28),
    ],
)
def test_a_format_covers_its_range(text, canonical, low, high):
    form = Format.parse(text)
    assert str(form) == canonical
    assert form.decode(form.codes()[[0, -1]]).tolist() == [low, high]


@pytest.mark.parametrize("text", ["ap_fixed<12,4,8>", "ap_fixed<12,4,false>", "ap_int<8,4>", "s1 2.8"])
def test_an_unknown_argument_of_a_type_is_not_skipped(text):
    with pytest.raises(InputError, match="Cannot read"):
        Format.parse(text)


def test_q_notation_shows_both_readings():
    with pytest.raises(InputError, match=r"s12\.8 .* s13\.8"):
        Format.parse("Q4.8")


@pytest.mark.parametrize(("text", "whole"), [("u12", "u12.0"), ("uint8_t", "u8.0"), ("INT16", "s16.0")])
def test_an_integer_type_is_told_its_format(text, whole):
    with pytest.raises(InputError, match=f"Write {whole} for whole"):
        Format.parse(text)


@given(st.one_of(st.text(), st.from_regex(r"[suq]-?\d{1,12}\.-?\d{1,12}|ap_u?fixed<-?\d+,-?\d+>", fullmatch=True)))
def test_any_text_gives_a_format_or_a_clear_error(text):
    try:
        form = Format.parse(text)
    except InputError:
        return
    assert Format.parse(str(form)) == form


def test_encoding_rounds_ties_up_and_saturates():
    assert Format.parse("s4.1").encode([0.25, 0.75, -0.25, -0.75, -np.inf, 99]).tolist() == [1, 2, 0, -1, -8, 7]
    assert Format.parse("s63.0").encode([2**52 + 1])[0] == 2**52 + 1
    assert Format(8, False, 0.1, 3).encode([0, 0.2]).tolist() == [3, 5]
    assert Format.parse("u63.0").encode([1e300])[0] > 2**63 - 2048
    assert Format.parse("s63.0").encode([1e300])[0] == 2**62 - 1
    with pytest.raises(InputError, match="NaN"):
        Format.parse("s4.1").encode([np.nan])


@pytest.mark.parametrize("fields", [{"bits": 64}, {"scale": 0}, {"scale": "1"}, {"zero_point": float("nan")}])
def test_a_bad_field_is_named(fields):
    with pytest.raises(InputError, match=next(iter(fields))):
        Format(**{"bits": 8, **fields})
