"""Activations compared on the equation of examples/physics_informed.py, whose loss holds second derivatives.

Every activation gets the same initial weights, points and learning rates. The residual on unseen points picks the
rate; the known solution only scores it. All seeds train as one batched network.
"""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
import torch
from torch import nn

from knotsmith.nn import Spline, parameter_groups
from knotsmith.study.intervals import paired_ratio
from knotsmith.training.descent.modules import STANDARD_MODULES

EXAMPLE = runpy.run_path(Path(__file__).parents[1] / "examples" / "physics_informed.py")
# A width of 256 gives a standard network the 769 parameters of a spline network of width 32.
ARMS = {name: (name, 32) for name in ("tanh", "relu", "gelu", "catmull-rom", "hermite", "bspline")}
ARMS["tanh-wide"] = ("tanh", 256)
RATES = (0.003, 0.01, 0.03, 0.1)


class Networks(nn.Module):
    """One network for each seed, from (seeds, 1, points) to the same shape."""

    def __init__(self, activation, width, seeds):
        super().__init__()
        start = 2 * torch.rand(3, seeds, width, 1, generator=torch.Generator().manual_seed(0)) - 1
        self.weight, self.bias = nn.Parameter(start[0]), nn.Parameter(start[1])
        self.output, self.offset = nn.Parameter(start[2].mT / width**0.5), nn.Parameter(torch.zeros(seeds, 1, 1))
        standard = STANDARD_MODULES.get(activation)
        self.activation = standard() if standard else Spline(seeds * width, basis=activation)

    def forward(self, x):
        sums = torch.baddbmm(self.bias, self.weight, x)
        return torch.baddbmm(self.offset, self.output, self.activation(sums.flatten(0, 1)[None]).view_as(sums))


def trainer(activation, width, seeds, rate, steps):
    """The networks, and a function that takes one step."""
    networks, generator = Networks(activation, width, seeds), torch.Generator().manual_seed(1)
    optimizer = torch.optim.Adam(parameter_groups(networks, rate), fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)

    def step():
        optimizer.zero_grad()
        x = 2 * torch.rand(seeds, 1, 128, generator=generator) - 1
        EXAMPLE["residual"](networks, x).square().mean(2).sum().backward(inputs=list(networks.parameters()))
        optimizer.step()
        schedule.step()

    return networks, step


def best_errors(activation, width, seeds, steps):
    """Each seed's relative error, at the learning rate with the least residual."""
    x = torch.linspace(-1, 1, 1001).repeat(seeds, 1, 1)
    exact, residuals, errors = EXAMPLE["solution"](x), [], []
    for rate in RATES:
        networks, step = trainer(activation, width, seeds, rate, steps)
        for _ in range(steps):
            step()
        residuals.append(EXAMPLE["residual"](networks, x.clone()).detach().square().mean((1, 2)))
        errors.append((EXAMPLE["trial"](networks, x).detach() - exact).norm(dim=(1, 2)) / exact.norm(dim=(1, 2)))
    return np.array(errors)[np.argmin(residuals, axis=0), range(seeds)]


def milliseconds_per_step():
    steps = [trainer(*arm, seeds=1, rate=0.01, steps=2000)[1] for arm in ARMS.values()]
    times = np.empty((200, len(steps)))
    for turn, arm in np.ndindex(times.shape):
        start = time.perf_counter()
        steps[arm]()
        times[turn, arm] = 1000 * (time.perf_counter() - start)
    return dict(zip(ARMS, np.median(times, axis=0).round(2).tolist(), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--time", action="store_true", help="only time a step of one network")
    options = parser.parse_args()
    torch.set_num_threads(1)
    if options.time:
        print(milliseconds_per_step())
        return
    errors = {name: best_errors(*arm, options.seeds, options.steps) for name, arm in ARMS.items()}
    print("| activation | relative error | against catmull-rom | against tanh |\n|---|---|---|---|")
    for name, error in errors.items():
        ratios = [paired_ratio(error, errors[other], ("better", "worse")) for other in ("catmull-rom", "tanh")]
        cells = " | ".join(f"×{r.estimate:.2g} [{r.low:.2g}, {r.high:.2g}] {r.verdict}" for r in ratios)
        print(f"| {name} | {np.exp(np.log(error).mean()):.1e} | {cells} |")


if __name__ == "__main__":
    main()
