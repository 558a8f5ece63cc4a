"""The rules for `clock` and `stages`, which functions, banks and networks share."""

from numbers import Real

from knotsmith.core.errors import InputError, require_integer

MAX_STAGES = 256
MAX_CLOCK = 10_000  # MHz


def checked_clock(clock: object, device: str | None) -> float | None:
    """In MHz. A whole number stays an int, so that files show 100 and not 100.0."""
    if clock is None:
        return None
    if isinstance(clock, bool) or not isinstance(clock, Real) or not 0 < float(clock) <= MAX_CLOCK:
        raise InputError(f"clock={clock!r} is not allowed. Give a rate in MHz, over 0 and up to {MAX_CLOCK:,}.")
    if device == "cpu":
        raise InputError("clock is a circuit's rate, and device 'cpu' is for the C. Leave it out, or choose an FPGA.")
    return int(float(clock)) if float(clock).is_integer() else float(clock)


def checked_stages(stages: object, clock: float | None) -> int | None:
    """None leaves the latency to the clock. Without one it means 0."""
    if stages is None:
        return None if clock else 0
    return require_integer("stages", stages, 0, MAX_STAGES)
