"""Learnable spline activations for PyTorch."""

from knotsmith.nn import functional
from knotsmith.nn.compiled import Compiled
from knotsmith.nn.regularize import curvature_penalty, damping_penalty, parameter_groups
from knotsmith.nn.replace.splines import replace_activations
from knotsmith.nn.replace.units import compile_activations
from knotsmith.nn.spline import Spline

__all__ = [
    "Compiled",
    "Spline",
    "compile_activations",
    "curvature_penalty",
    "damping_penalty",
    "functional",
    "parameter_groups",
    "replace_activations",
]
