"""Spline evaluation for PyTorch: the bases, the custom op, and one pair of kernels for each kind of device."""
