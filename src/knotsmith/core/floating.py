"""Floating-point formats of 8 and 16 bits. A code is the bit pattern: a sign, an exponent, then a mantissa.

Below the sign, a pattern is its **rank**: how many of the format's numbers lie between 0 and its value. One step of
rank is one ULP at any size, so on ranks the accuracy of a float is stated just as that of an integer is.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats, Ints


@dataclass(frozen=True)
class FloatLayout:
    dtype: str  # as NumPy, ml_dtypes and PyTorch name it
    exponent_bits: int
    mantissa_bits: int
    has_infinity: bool = True

    @property
    def bits(self) -> int:
        return 1 + self.exponent_bits + self.mantissa_bits

    @property
    def sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def least_exponent(self) -> int:
        """That of the smallest normal number, whose step the subnormals share."""
        return 2 - (1 << (self.exponent_bits - 1))

    @property
    def top_rank(self) -> int:
        """That of infinity, or without one, of the largest number. Every higher pattern is a NaN."""
        return self.sign_bit - (1 << self.mantissa_bits if self.has_infinity else 2)

    @property
    def quiet_nan(self) -> int:
        """The bits that every quiet NaN has."""
        return self.top_rank | (1 << (self.mantissa_bits - 1) if self.has_infinity else 1)

    @property
    def largest(self) -> float:
        return float(self.at_rank(self.top_rank - self.has_infinity))

    def step(self, values: ArrayLike) -> Floats:
        """The ULP at each value."""
        return np.ldexp(1.0, self._exponent(np.abs(np.asarray(values, dtype=np.float64))) - self.mantissa_bits)

    def rank(self, values: ArrayLike) -> Floats:
        """Signed, linear between the format's numbers, and saturating. NaN stays NaN."""
        size = np.minimum(np.abs(np.asarray(values, dtype=np.float64)), self.at_rank(self.top_rank))
        exponent = self._exponent(size)
        below = (exponent - self.least_exponent) << self.mantissa_bits
        return np.copysign(np.ldexp(size, self.mantissa_bits - exponent) + below, values)

    def at_rank(self, ranks: ArrayLike) -> Floats:
        """The inverse of `rank`. For infinity's rank it gives the power of two at which the format overflows."""
        size = np.abs(np.asarray(ranks, dtype=np.float64))
        binade = np.maximum(np.nan_to_num(size).astype(np.int64) >> self.mantissa_bits, 1) - 1
        significand = size - (binade << self.mantissa_bits)
        return np.copysign(np.ldexp(significand, binade + self.least_exponent - self.mantissa_bits), ranks)

    def _exponent(self, size: Floats) -> Ints:
        return np.frexp(np.fmax(size, 2.0**self.least_exponent))[1].astype(np.int64) - 1

    def decode(self, codes: ArrayLike) -> Floats:
        patterns = np.asarray(codes).astype(np.int64)
        ranks = patterns & (self.sign_bit - 1)
        sizes = np.where(ranks > self.top_rank, np.nan, self.at_rank(ranks))
        if self.has_infinity:
            sizes = np.where(ranks == self.top_rank, np.inf, sizes)
        return np.where(patterns & self.sign_bit, -sizes, sizes)

    def encode(self, values: ArrayLike) -> Ints:
        """To nearest, ties to even. A cast would round a float64 twice, and would turn e4m3's overflow into NaN."""
        ranks = self.rank(values)
        sizes = np.where(np.isnan(ranks), self.quiet_nan, np.rint(np.abs(ranks))).astype(np.int64)
        return sizes + self.sign_bit * np.signbit(ranks)

    def ascending(self) -> Ints:
        """The codes that are not NaN, by value: from minus infinity, through -0 and +0, to infinity."""
        sizes = np.arange(self.top_rank + 1)
        return np.concatenate([self.sign_bit + sizes[::-1], sizes])


LAYOUTS = {
    "bf16": FloatLayout("bfloat16", 8, 7),
    "fp16": FloatLayout("float16", 5, 10),
    "e4m3": FloatLayout("float8_e4m3fn", 4, 3, has_infinity=False),
    "e5m2": FloatLayout("float8_e5m2", 5, 2),
}
