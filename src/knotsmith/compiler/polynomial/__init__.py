"""Piecewise linear, quadratic and cubic cores: a segment selector, coefficient tables and a Horner datapath."""

from knotsmith.compiler.polynomial.space import MAX_SEGMENTS, NAMES, explore

__all__ = ["MAX_SEGMENTS", "NAMES", "explore"]
