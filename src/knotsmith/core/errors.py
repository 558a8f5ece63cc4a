"""Errors meant for users: each message names the value, the rule and the way out."""

from collections.abc import Collection
from difflib import get_close_matches
from numbers import Integral


class KnotsmithError(Exception):
    """Base of every error that the command prints as one line."""


class InputError(KnotsmithError, ValueError):
    """An argument or a file breaks a rule."""


class InfeasibleError(KnotsmithError, ValueError):
    """The request is well formed, but nothing can meet it."""


class VerificationError(KnotsmithError, RuntimeError):
    """A design disagrees with its target or with one of its own back ends."""


class ToolError(KnotsmithError, RuntimeError):
    """An outside program or an optional package is missing, or failed."""


class UnseenDataWarning(UserWarning):
    """A row holds a label that training never saw, or a number far outside the training range."""


class SaturationWarning(UserWarning):
    """A value left the range that its hardware covers, so the result may be far from the model's."""


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of the choices, and suggest the nearest."""
    if isinstance(value, str) and value in choices:
        return
    nearest = get_close_matches(str(value).lower(), list(choices), n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices)}.")


def require_integer(what: str, value: object, low: int, high: int) -> int:
    """Return the value as an int, or refuse one that is not a whole number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{what}={value!r} is not allowed. Give a whole number from {low:,} to {high:,}.")
    return int(value)
