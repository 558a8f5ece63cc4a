"""Splines on evenly spaced knots, without PyTorch: their bases, their grids, and how they are stored and drawn."""

from knotsmith.splines.checkpoint import read_curve, read_layer, read_layers
from knotsmith.splines.stored import StoredSpline

__all__ = ["StoredSpline", "read_curve", "read_layer", "read_layers"]
