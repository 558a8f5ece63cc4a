"""Learnable spline activations for PyTorch."""

from knotsmith.nn import functional
from knotsmith.nn.regularize import curvature_penalty, damping_penalty, parameter_groups
from knotsmith.nn.replace import replace_activations
from knotsmith.nn.spline import Spline

__all__ = ["Spline", "curvature_penalty", "damping_penalty", "functional", "parameter_groups", "replace_activations"]
