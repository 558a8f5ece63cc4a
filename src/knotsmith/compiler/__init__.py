"""From a target and two formats to a small circuit, checked on every input."""

from knotsmith.compiler.design import Design
from knotsmith.compiler.driver import compile

__all__ = ["Design", "compile"]
