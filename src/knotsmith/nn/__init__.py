"""Learnable spline activations for PyTorch."""

from knotsmith.nn import functional
from knotsmith.nn.compiled import Compiled
from knotsmith.nn.pictures import plot_activations
from knotsmith.nn.regularize import curvature_penalty, damping_penalty, parameter_groups
from knotsmith.nn.replace.splines import replace_activations
from knotsmith.nn.replace.units import compile_activations
from knotsmith.nn.spline import Spline
from knotsmith.nn.storage import from_pretrained, load, save

__all__ = [
    "Compiled",
    "Spline",
    "compile_activations",
    "curvature_penalty",
    "damping_penalty",
    "from_pretrained",
    "functional",
    "load",
    "parameter_groups",
    "plot_activations",
    "replace_activations",
    "save",
]
