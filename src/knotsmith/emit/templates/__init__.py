"""The fixed text around generated code. Nothing is escaped here: callers pass checked names and made comments."""

from collections.abc import Mapping
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


@cache
def _environment(package: str) -> Environment:
    return Environment(
        loader=PackageLoader(package, "."),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def render(template: str, fields: Mapping[str, object], package: str = __name__) -> str:
    return _environment(package).get_template(f"{template}.jinja").render(fields)
