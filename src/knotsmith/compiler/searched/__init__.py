"""Polynomial cores whose segments start anywhere, and are found by a binary search: few bytes on a processor."""

from knotsmith.compiler.searched.space import explore

__all__ = ["explore"]
