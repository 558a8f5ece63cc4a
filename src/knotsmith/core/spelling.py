"""The options that settle how a table is spelt. They live here so that `--help` lists them without loading pandas."""

from dataclasses import asdict, dataclass
from typing import Any

from knotsmith.core.errors import InputError, require_choice, require_integer

SEPARATORS = {"tab": "\t", ";": ";", "|": "|", ",": ",", "space": " "}
DATE_ORDERS = ("dmy", "mdy", "ymd")
MAX_HEADER_ROW = 1000


@dataclass(frozen=True, kw_only=True)
class Spelling:
    """None is needed unless a file can be read in two ways, and then the refusal names the one to give."""

    decimal: str | None = None
    """The decimal mark, . or , for columns whose numbers leave it in doubt."""
    separator: str | None = None
    """What stands between the cells: , ; | tab or space."""
    header_row: int | None = None
    """The row that holds the column names, counted from 1."""
    no_header: bool = False
    """The table has no row of names. Its columns go by number, from 1."""
    sheet: str | None = None
    """The sheet of a workbook to read. By default the largest visible one."""
    dates: str | None = None
    """The order of day, month and year in dates such as 01/02/2024: dmy, mdy or ymd."""

    def __post_init__(self) -> None:
        for what, value, choices in (
            ("decimal mark", self.decimal, (".", ",")),
            ("separator", self.separator, SEPARATORS),
            ("order of dates", self.dates, DATE_ORDERS),
        ):
            if value is not None:
                require_choice(what, value, choices)
        if self.header_row is not None:
            require_integer("header_row", self.header_row, 1, MAX_HEADER_ROW)
            if self.no_header:
                raise InputError("--header-row and --no-header contradict each other. Give one of them.")

    def given(self) -> dict[str, Any]:
        """The options that were set, for the command that repeats a piece of work."""
        return {name: value for name, value in asdict(self).items() if value}


UNSTATED = Spelling()
