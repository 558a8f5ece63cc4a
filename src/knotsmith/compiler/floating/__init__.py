"""Units with a floating-point input or output: ordinary cores, behind logic that sorts the inputs by exponent."""

from knotsmith.compiler.floating.solver import solve

__all__ = ["solve"]
