"""Phrases that messages and summaries share."""

from collections.abc import Sequence


def listed(names: Sequence[str], most: int = 12) -> str:
    """The first few, and a count of the rest."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
