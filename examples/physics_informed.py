"""Solve -u'' = f on [-1, 1], with u = 0 at both ends, by training a network on the equation alone.

The loss holds the network's second derivative, which is continuous only if the activation is C2.
Run: python examples/physics_informed.py [hermite | bspline | catmull-rom]
"""

import sys

import torch
from torch import nn

import knotsmith as ks


def solution(x):
    return torch.sin(torch.pi * x) + 0.3 * torch.sin(3 * torch.pi * x)


def source(x):
    return torch.pi**2 * (torch.sin(torch.pi * x) + 2.7 * torch.sin(3 * torch.pi * x))


def trial(network, x):
    return (1 - x**2) * network(x)  # zero at both ends, whatever the network does


def residual(network, x):
    x = x.requires_grad_()
    (slope,) = torch.autograd.grad(trial(network, x).sum(), x, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), x, create_graph=True)
    return curvature + source(x)


def solve(basis="hermite", steps=2000):
    """Train, and return the error relative to the known solution."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(1, 32), ks.nn.Spline(32, basis=basis), nn.Linear(32, 1))
    optimizer = torch.optim.Adam(ks.nn.parameter_groups(network, lr=0.01))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        residual(network, 2 * torch.rand(128, 1) - 1).square().mean().backward()
        optimizer.step()
        schedule.step()
    x = torch.linspace(-1, 1, 1001)[:, None]
    with torch.no_grad():
        return float((trial(network, x) - solution(x)).norm() / solution(x).norm())


if __name__ == "__main__":
    print(f"relative error: {solve(*sys.argv[1:2]):.1e}")
