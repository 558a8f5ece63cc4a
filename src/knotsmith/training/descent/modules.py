"""A trained network as ordinary PyTorch modules."""

import torch
from torch import nn

from knotsmith.nn import Spline
from knotsmith.training.perceptron import Perceptron

STANDARD_MODULES = {"tanh": nn.Tanh, "relu": nn.ReLU, "gelu": nn.GELU, "silu": nn.SiLU, "sigmoid": nn.Sigmoid}


def to_torch(network: Perceptron) -> nn.Sequential:
    """Linear layers and activations that give the same outputs, in float32."""
    modules: list[nn.Module] = []
    for layer in network.layers:
        linear = nn.Linear(1, 1, device="meta")  # On the meta device it draws nothing from the global generator.
        linear.out_features, linear.in_features = layer.weight.shape
        linear.weight, linear.bias = (nn.Parameter(torch.tensor(array)) for array in (layer.weight, layer.bias))
        modules.append(linear)
        if layer.points is not None:
            ends = network.knots[0], network.knots[-1]
            spline = Spline(len(layer.bias), basis=network.activation, knots=len(network.knots), domain=ends, dim=-1)
            spline.initial.copy_(torch.tensor(layer.points))
            modules.append(spline)
        elif layer is not network.layers[-1]:
            modules.append(STANDARD_MODULES[network.activation]())
    return nn.Sequential(*modules).eval()
