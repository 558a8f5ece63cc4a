"""Splines on evenly spaced knots, without PyTorch: their bases, their grids, and how they are stored."""
