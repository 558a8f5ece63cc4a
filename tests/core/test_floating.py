import ml_dtypes
import numpy as np
import pytest

from knotsmith import Format

TYPES = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}


@pytest.mark.parametrize("name", TYPES)
def test_a_format_has_the_names_and_the_limits_of_its_dtype(name):
    dtype, form = TYPES[name], Format.parse(name)
    spellings = dtype, np.dtype(dtype), dtype.__name__, f"torch.{dtype.__name__}", name.upper()
    assert {Format.parse(spelling) for spelling in spellings} == {form}
    assert str(form) == name
    limits = ml_dtypes.finfo(dtype)
    assert form.extremes.tolist() == [float(limits.min), float(limits.max)]
    assert form.step([0, 1]).tolist() == [float(limits.smallest_subnormal), float(limits.eps)]


@pytest.mark.parametrize("name", TYPES)
def test_every_pattern_decodes_as_its_dtype_reads_it(name):
    form = Format.parse(name)
    patterns = np.arange(1 << form.bits, dtype=f"u{form.bits // 8}")
    with np.errstate(invalid="ignore"):  # a signalling NaN
        expected = patterns.view(TYPES[name]).astype(np.float64)
    assert np.array_equal(form.decode(patterns), expected, equal_nan=True)
    assert np.array_equal(np.signbit(form.decode(patterns)), np.signbit(expected))


@pytest.mark.parametrize("name", TYPES)
def test_encoding_rounds_as_a_cast_does(name):
    form = Format.parse(name)
    numbers = form.decode(form.layout.ascending())
    numbers = numbers[np.isfinite(numbers)]
    ties = ((numbers[:-1] + numbers[1:]) / 2).astype(np.float32)
    x = np.concatenate(
        [numbers.astype(np.float32), ties, *(np.nextafter(ties, end) for end in np.float32([-9e9, 9e9]))]
    )
    assert np.array_equal(form.encode(x), x.astype(TYPES[name]).view(f"u{form.bits // 8}"))
    assert np.isnan(form.decode(form.encode(np.nan)))


def test_encoding_rounds_once_and_overflows_as_the_format_can():
    assert Format.parse("bf16").encode([1 + 2**-8 + 2**-40, 1e39, -np.inf]).tolist() == [0x3F81, 0x7F80, 0xFF80]
    assert Format.parse("e4m3").encode([1e3, -np.inf]).tolist() == [0x7E, 0xFE]
