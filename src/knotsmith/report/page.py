"""A self-contained HTML page. Every string given here is shown as text; only a picture's SVG is markup."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from numbers import Integral, Real
from typing import TYPE_CHECKING, Literal

from knotsmith.core.files import STAMP

if TYPE_CHECKING:
    from jinja2 import Template

MAX_ROWS = 500
_NUMBER_OR_DASH = re.compile(r"[-+−]?\.?\d.{0,18}|\N{EN DASH}")  # short text that starts as a number, such as 12.5%


@dataclass(frozen=True)
class Table:
    """Numbers are formatted and set to the right, None is a dash, and rows in `highlight` stand out."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    caption: str = ""
    highlight: Sequence[int] = ()


@dataclass(frozen=True)
class Picture:
    """`svg` comes from `to_svg` or from another printer that escapes its text."""

    svg: str
    caption: str = ""


@dataclass(frozen=True)
class Facts:
    """Labels with their values."""

    values: Mapping[str, object]


@dataclass(frozen=True)
class Code:
    text: str


Block = str | Table | Picture | Facts | Code


@dataclass(frozen=True)
class Section:
    """A heading over blocks; a plain string is a paragraph."""

    title: str
    blocks: Sequence[Block]


def page(
    title: str,
    verdict: str,
    sections: Sequence[Section],
    *,
    headline: Mapping[str, object] | None = None,
    command: str = "",
    tone: Literal["good", "caution"] = "good",
) -> str:
    """The verdict, then a tile for each headline figure, the sections, and the command that reproduces it all."""
    if command:
        sections = [*sections, Section("Reproduce", [Code(command)])]
    return _template().render(title=title, verdict=verdict, sections=sections, headline=headline or {}, tone=tone)


def _shown(value: object) -> str:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        return f"{float(value):,.0f}" if 1e3 <= abs(float(value)) < 1e9 else f"{float(value):.4g}"
    return str(value)


def _column_classes(table: Table) -> list[str]:
    def is_number(value: object) -> bool:
        return not isinstance(value, bool) and _NUMBER_OR_DASH.fullmatch(_shown(value)) is not None

    columns = range(len(table.header))
    return ["number" if all(is_number(row[c]) for row in table.rows[:MAX_ROWS]) else "text" for c in columns]


def _inline(svg: str) -> str:
    """Inside HTML an SVG needs no prolog and no namespace addresses."""
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)


@cache
def _template() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("knotsmith.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "shown": _shown,
        "column_classes": _column_classes,
        "inline": _inline,
        "kind": lambda block: type(block).__name__,
    }
    return environment.get_template("page.html", globals={"stamp": STAMP, "max_rows": MAX_ROWS})


def card(text: str, svg: str) -> str:
    """For a notebook: a paragraph for each line, then a picture."""
    return "".join(f"<p>{escape(line)}</p>" for line in text.splitlines()) + svg
