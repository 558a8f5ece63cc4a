"""Gradient descent on spline networks. This is the only part of training that needs torch."""
