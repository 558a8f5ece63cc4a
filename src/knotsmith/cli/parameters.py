"""Kinds of option that several commands have."""

from typing import Annotated

from cyclopts import Parameter

from knotsmith.core.spelling import Spelling

# Takes every word up to the next option, as in --hidden 64 32.
Several = Parameter(consume_multiple=True, show_default=lambda values: " ".join(map(str, values or ())) or "none")
Reading = Annotated[Spelling, Parameter(name="*", group="Reading a table", show_default=False)]
