"""A range of x as users give it: two ends, each a number or a constant such as "pi/2"."""

import math
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from knotsmith.core.errors import InputError
from knotsmith.functions.floats import values
from knotsmith.functions.parser import parse

Domain = tuple[float, float]


def read_domain(domain: Any) -> Domain:
    """The two ends, in ascending order. Either may be infinite."""
    try:
        # Each of these unpacks into two things that are not two ends: "12" would become (1, 2).
        if isinstance(domain, str | bytes | bytearray | Set | Mapping):
            raise TypeError
        low, high = map(read_number, domain)
    except InputError as error:
        raise InputError(f"domain={domain!r} has an end that is not a number. {error}") from None
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"domain={domain!r} is not a pair of numbers. Give its two ends, such as (-8, 8).") from None
    if not low < high:
        raise InputError(f"domain=({low:g}, {high:g}) is empty. Give two numbers in ascending order, such as (-8, 8).")
    return low, high


def read_number(number: Any) -> float:
    """A number; or text for one, which may be `inf` or a formula without x, such as `-pi/2`."""
    if not isinstance(number, str):
        return float(number)
    try:
        return float(number.replace("−", "-").replace("∞", "inf"))
    except ValueError:
        program = parse(number)
    if any(instruction.op == "x" for instruction in program):
        raise InputError(f"{number!r} depends on x. Give a constant, such as 1.5 or pi/2.")
    with np.errstate(all="ignore"):
        value = float(values(program, np.zeros(()))[-1])
    if math.isnan(value):
        raise InputError(f"{number!r} is undefined. Give a constant, such as 1.5 or pi/2.")
    return value
