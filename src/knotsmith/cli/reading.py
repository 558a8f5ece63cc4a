"""The options of every command that reads a table."""

from typing import Annotated

from cyclopts import Parameter

from knotsmith.core.spelling import Spelling

Reading = Annotated[Spelling, Parameter(name="*", group="Reading a table", show_default=False)]
