"""A port's format from the command line: one word such as s12.8, or an integer type with a scale and a zero point."""

import re
from typing import TYPE_CHECKING, Any

from knotsmith.core.errors import InputError

if TYPE_CHECKING:
    from knotsmith.core.format import Format


def with_formats(options: dict[str, Any]) -> dict[str, Any]:
    """The options, with any type, scales and zero points folded into `input` and `output`."""
    options = dict(options)
    dtype = options.pop("dtype", None)
    if dtype is not None and _float_type(dtype):
        for side in "input", "output":
            if _float_type(options.get(side) or dtype) != _float_type(dtype):
                raise InputError(f"--{side} {options[side]} is not of --dtype {dtype}. Change one of them.")
            options[side] = dtype
        dtype = None
    for side in "input", "output":
        quantisation = dtype, options.pop(f"{side}_scale", None), options.pop(f"{side}_zero_point", None)
        if quantisation != (None, None, None):
            options[side] = read_format(side, options.get(side), *quantisation)
    return options


def read_format(side: str, text: str | None, dtype: str | None, scale: float | None, zero: int | None) -> "Format":
    """From `--SIDE`, `--dtype`, `--SIDE-scale` and `--SIDE-zero-point`, where SIDE is input or output."""
    from knotsmith.core.format import Format

    shared, own = dtype and _integer_type(dtype), text and _integer_type(text)
    if dtype is not None and not shared:
        raise InputError(f"Unknown dtype {dtype!r}. Give an integer type, such as int8, uint8 or int16.")
    if text is None or (own and (scale, zero) != (None, None)):
        if not (kind := own or shared) or scale is None:
            raise InputError(
                f"The {side}'s quantisation is missing. Give --dtype and --{side}-scale, or a format: --{side} s16.12."
            )
        form = Format(*kind, scale, zero or 0)
    elif scale is not None or zero is not None:
        raise InputError(
            f"--{side} {text} already sets the {side}'s scale and zero point. Give one or the other, or give a bare "
            f"type, as in --{side} int16."
        )
    else:
        form = Format.parse(text)
    if shared and shared != (form.bits, form.signed):
        raise InputError(f"--{side} {text} is not of --dtype {dtype}. Change one of them.")
    return form


def _float_type(text: str) -> str | None:
    """The short name of a floating-point format, such as bf16."""
    from knotsmith.core.format import Format

    try:
        return Format.parse(text).floating or None
    except InputError:
        return None


def _integer_type(text: str) -> tuple[int, bool] | None:
    """Its bits, and whether it is signed."""
    match = re.fullmatch(r"(uint|int|u|s|i)([1-9][0-9]?)(?:_t)?", text.strip().lower())
    return (int(match[2]), not match[1].startswith("u")) if match else None
