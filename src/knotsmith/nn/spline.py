"""The learnable activation layer."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from knotsmith.core.errors import InputError, require_integer
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.functions import as_target
from knotsmith.kernels import ops
from knotsmith.kernels.basis import CLAMPED, table_matrix
from knotsmith.kernels.reference import widest_float
from knotsmith.nn.grid import Grid


class Spline(nn.Module):
    """A learnable activation: splines on uniform knots, with straight tails outside the domain."""

    initial: Tensor

    def __init__(
        self,
        channels: int = 1,
        *,
        basis: str = "hermite",
        init: str | Callable[..., Any] = "gelu",
        knots: int = 21,
        domain: tuple[float, float] = (-4, 4),
        dim: int = 1,
        groups: int | None = None,
        ends: str = "natural",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.channels = require_integer("channels", channels, 1, 2**20)
        self.groups = self.channels if groups is None else require_integer("groups", groups, 1, self.channels)
        if self.channels % self.groups:
            raise InputError(f"groups={groups} does not divide {channels} channels. Choose a number that does.")
        self.dim = require_integer("dim", dim, -64, 63)
        self.grid = Grid.checked(basis, ends, knots, domain)
        target = as_target(init)
        self._start = self.grid.sample(target, target.name)
        self.offset = nn.Parameter(torch.empty(self.groups, self._start.shape[1], device=device, dtype=dtype))
        self.register_buffer("initial", torch.empty_like(self.offset, dtype=widest_float(self.offset.device)))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self) -> None:
        self.offset.zero_()
        self.initial.copy_(torch.from_numpy(self._start))

    @property
    def basis(self) -> str:
        return "hermite" if self.grid.basis == CLAMPED else self.grid.basis

    @property
    def knots(self) -> int:
        return self.grid.knots

    @property
    def domain(self) -> tuple[float, float]:
        return self.grid.low, self.grid.high

    @property
    def points(self) -> Tensor:
        return self.initial + self.offset

    def forward(self, x: Tensor) -> Tensor:
        grid = self.grid
        return ops.spline(x, self.points, grid.basis, grid.low, grid.high, self.dim, 0)

    def curve(self, channel: int = 0) -> PiecewisePolynomial:
        group = require_integer("channel", channel, 0, self.channels - 1) * self.groups // self.channels
        return self.grid.curve(self.points[group].detach().cpu().double().numpy())

    def damping_penalty(self) -> Tensor:
        return self.offset.square().sum()

    def curvature_penalty(self) -> Tensor:
        return self.points.diff(n=2).square().sum().to(self.offset.dtype) / self.grid.spacing**3
