"""Number formats: what real value each integer code stands for."""

import math
import re
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError, require_choice, require_integer
from knotsmith.core.floating import LAYOUTS, FloatLayout

MAX_BITS = 63
MAX_FRACTION_BITS = 256

_NUMBER = r"([-+]?[0-9]{1,9})"
# The rounding and overflow modes of an HLS type say how it is assigned to, and not what its codes mean.
_MODES = r"(?:,(?:a[pc]_)?(?:rnd|trn)\w*(?:,(?:a[pc]_)?(?:sat|wrap)\w*(?:,[0-9]+)?)?)?"
_FLOAT_NAMES = {spelling: name for name, layout in LAYOUTS.items() for spelling in (name, layout.dtype)}
_FLOAT_NAMES |= {"half": "fp16", "f16": "fp16", "e4m3fn": "e4m3", "fp8_e4m3": "e4m3", "fp8_e5m2": "e5m2"}


def nearest_codes(values: ArrayLike, scale: ArrayLike, zero_point: ArrayLike, low: ArrayLike, high: ArrayLike) -> Ints:
    """The one rounding of reals to codes: `floor(value / scale + zero_point + 0.5)`, saturated to [low, high].

    A tie goes up, which firmware and hardware can do with one addition. The arguments broadcast.
    """
    with np.errstate(over="ignore"):
        place = np.asarray(values, dtype=np.float64) / np.asarray(scale) + np.asarray(zero_point)
    if np.isnan(place).any():
        raise InputError("NaN has no code in a fixed-point format. Remove or fill the missing values first.")
    # From 2**52 up a float is whole already, and adding a half would round it to an even number.
    place = np.where(np.abs(place) < 2.0**52, np.floor(place + 0.5), place)
    # A float cannot hold the ends of the widest formats, so the clip is finished in integers.
    return np.clip(np.clip(place, -(2.0**62), 2.0**63 - 1024).astype(np.int64), np.asarray(low), np.asarray(high))


@dataclass(frozen=True)
class Format:
    """`bits`-wide integer codes, where a code means `scale * (code - zero_point)`, or is the pattern of a float."""

    bits: int
    signed: bool = True
    scale: float = 1.0
    zero_point: float = 0  # whole, except where a ROM's range does not start on a multiple of its step
    floating: str = ""  # a key of `LAYOUTS`, for a floating-point format

    def __post_init__(self) -> None:
        object.__setattr__(self, "bits", require_integer("bits", self.bits, 1, MAX_BITS))
        if not (
            isinstance(self.scale, Real) and 2.0**-MAX_FRACTION_BITS <= float(self.scale) <= 2.0**MAX_FRACTION_BITS
        ):
            raise InputError(f"scale={self.scale!r} is not allowed. Give the positive value of one step, such as 0.05.")
        if not (isinstance(self.zero_point, Real) and abs(zero := float(self.zero_point)) <= 2**52):
            raise InputError(f"zero_point={self.zero_point!r} is not allowed. Give the code that stands for 0.")
        object.__setattr__(self, "signed", bool(self.signed))
        object.__setattr__(self, "scale", float(self.scale))
        object.__setattr__(self, "zero_point", int(zero) if zero.is_integer() else zero)
        if self.floating:
            require_choice("floating-point format", self.floating, LAYOUTS)
            if (self.bits, self.signed, self.scale, self.zero_point) != (self.layout.bits, False, 1, 0):
                raise InputError(f"{self} has its own width and scale. Write Format.parse({self.floating!r}).")

    @classmethod
    def parse(cls, text: object) -> "Format":
        """Read `s12.8`, an HLS type such as `ap_fixed<12,4>`, or `bf16` or its dtype; a Format passes through."""
        if isinstance(text, Format):
            return text
        word = re.sub(r"\s*([<,>])\s*", r"\1", str(getattr(text, "__name__", text)).strip().lower())
        word = re.sub(r"^(torch|ml_dtypes|numpy|np|jnp)\.", "", word)
        if name := _FLOAT_NAMES.get(word):
            return cls(LAYOUTS[name].bits, signed=False, floating=name)
        if match := re.fullmatch(rf"([su])([0-9]{{1,9}})\.{_NUMBER}", word):
            signed, bits, fraction = match[1] == "s", int(match[2]), int(match[3])
        elif match := re.fullmatch(rf"(?:ap_)?(u?)fixed<{_NUMBER},{_NUMBER}{_MODES}>", word):
            signed, bits, fraction = not match[1], int(match[2]), int(match[2]) - int(match[3])
        elif match := re.fullmatch(rf"ac_fixed<{_NUMBER},{_NUMBER}(?:,(true|false){_MODES})?>", word):
            signed, bits, fraction = match[3] != "false", int(match[1]), int(match[1]) - int(match[2])
        elif match := re.fullmatch(rf"ap_(u?)int<{_NUMBER}>", word):
            signed, bits, fraction = not match[1], int(match[2]), 0
        elif match := re.fullmatch(rf"ac_int<{_NUMBER}(?:,(true|false))?>", word):
            signed, bits, fraction = match[2] != "false", int(match[1]), 0
        elif match := re.fullmatch(rf"q{_NUMBER}\.{_NUMBER}", word):
            whole, fraction = int(match[1]), int(match[2])
            raise InputError(
                f"The format {text!r} has two readings. Write s{whole + fraction}.{fraction} if the {whole} counts "
                f"the sign bit, or s{whole + fraction + 1}.{fraction} if it does not."
            )
        elif match := re.fullmatch(r"(?:(u)(?:int)?|s|i|int)([1-9][0-9]?)(?:_t)?", word):
            head = f"{match[1] or 's'}{match[2]}"
            raise InputError(
                f"The format {text!r} does not give its fraction bits. Write {head}.0 for whole numbers, such as "
                f"ADC counts, or {head}.4 for steps of 1/16."
            )
        elif re.fullmatch(r"(b?float|fp|f|tf)[0-9]*(_\w+)?|double|e[0-9]+m[0-9]+\w*", word):
            raise InputError(
                f"The floating-point format {text!r} is not supported. Use bf16, fp16, "
                "e4m3 (float8_e4m3fn) or e5m2, or fixed point such as s32.16."
            )
        else:
            raise InputError(
                f"Cannot read the format {text!r}. Write s or u, the total bits, a dot and the fraction bits: "
                "s12.8 covers [-8, 8) in steps of 1/256. The floating-point formats are bf16, fp16, e4m3 and e5m2."
            )
        if not 1 <= bits <= MAX_BITS or abs(fraction) > MAX_FRACTION_BITS:
            raise InputError(
                f"The format {text!r} is out of range. Use 1 to {MAX_BITS} bits, "
                f"and -{MAX_FRACTION_BITS} to {MAX_FRACTION_BITS} fraction bits."
            )
        return cls(bits, signed, 2.0**-fraction)

    @property
    def layout(self) -> FloatLayout:
        """Only a floating-point format has one."""
        return LAYOUTS[self.floating]

    def require_fixed(self, user: str) -> "Format":
        """Refuse a floating-point format for something that takes none, such as "A runtime table"."""
        if self.floating:
            raise InputError(f"{user} takes integer or fixed-point formats, not {self}. Use one such as s16.12.")
        return self

    @property
    def min_code(self) -> int:
        return -(1 << (self.bits - 1)) if self.signed else 0

    @property
    def max_code(self) -> int:
        return self.min_code + (1 << self.bits) - 1

    @property
    def fraction_bits(self) -> int | None:
        """None unless this is plain binary fixed point."""
        mantissa, exponent = math.frexp(self.scale)
        return 1 - exponent if mantissa == 0.5 and self.zero_point == 0 and not self.floating else None

    @property
    def extremes(self) -> Floats:
        """The least and the greatest finite value."""
        if self.floating:
            return np.array([-self.layout.largest, self.layout.largest])
        return self.decode([self.min_code, self.max_code])

    def step(self, values: ArrayLike) -> Floats:
        """The ULP at each of these values."""
        return self.layout.step(values) if self.floating else np.full(np.shape(values), self.scale)

    def codes(self) -> Ints:
        """Every code, in ascending order."""
        return np.arange(self.min_code, self.max_code + 1, dtype=np.int64)

    def as_codes(self, codes: ArrayLike) -> Ints:
        """What a user gave as codes, refusing anything else."""
        given = np.asarray(codes)
        wrong = given.ravel()
        if given.dtype.kind in "iuf":
            wrong = given[(given < self.min_code) | (given > self.max_code) | (given != np.floor(given))]
        if wrong.size:
            raise InputError(
                f"{wrong[:1].tolist()[0]!r} is not a code of {self}: those are the integers from {self.min_code} to "
                f"{self.max_code}. For real inputs, call the design or the table itself."
            )
        return given.astype(np.int64)

    def decode(self, codes: ArrayLike) -> Floats:
        """The real values of codes."""
        if self.floating:
            return self.layout.decode(codes)
        return (np.asarray(codes, dtype=np.float64) - self.zero_point) * self.scale

    def encode(self, values: ArrayLike) -> Ints:
        """The nearest codes, by `nearest_codes`; for a floating-point format, as IEEE 754 rounds."""
        if self.floating:
            return self.layout.encode(values)
        return nearest_codes(values, self.scale, self.zero_point, self.min_code, self.max_code)

    def __str__(self) -> str:
        if self.floating:
            return self.floating
        head = f"{'s' if self.signed else 'u'}{self.bits}"
        if self.fraction_bits is not None:
            return f"{head}.{self.fraction_bits}"
        return f"{head} (scale {self.scale:.9g}, zero point {self.zero_point:.9g})"
