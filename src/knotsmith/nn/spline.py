"""The learnable activation layer."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError, require_integer
from knotsmith.fitting import Fit
from knotsmith.functions import as_target
from knotsmith.kernels import ops
from knotsmith.kernels.evaluator import Spec
from knotsmith.kernels.memo import TableMemo
from knotsmith.kernels.reference import widest_float
from knotsmith.nn.functional import require_axis
from knotsmith.splines.basis import CLAMPED
from knotsmith.splines.grid import MAX_KNOTS, Grid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_POINTS = 2**26


class Spline(nn.Module):
    """A learnable activation: splines on evenly spaced knots, with straight tails outside the domain.

    Args:
        channels: The size of the input along `dim`. 1 shares one curve among all elements, whatever the shape.
        basis: "hermite" (C2), "catmull-rom" (C1), "bspline" (C2) or "linear".
        init: The starting shape: a catalogue name, a formula, a curve, a module, or a NumPy or PyTorch function.
        knots: How many, counting both ends of the domain.
        domain: The first and the last knot.
        dim: The channel axis.
        groups: How many curves, each for an equal run of consecutive channels. By default each channel has its own.
        ends: "natural" has no curvature at the ends; "clamped", for "hermite", learns the two end slopes instead.

    The control points are the constant `initial` plus the parameter `offset`, which starts at zero. So weight decay
    pulls a curve toward its starting shape.
    """

    initial: Tensor  # (groups, points), in float64 whatever the layer's dtype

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
        self.grid = Grid.checked(basis, ends, knots, domain)
        self.channels = require_integer("channels", channels, 1, _MAX_POINTS // self.grid.knots)
        self.groups = self.channels if groups is None else require_integer("groups", groups, 1, self.channels)
        if self.channels % self.groups:
            raise InputError(f"groups={groups} does not divide {channels} channels. Choose a number that does.")
        self.dim = require_integer("dim", dim, -64, 63)
        self._start = _sample(self.grid, init)  # what `initial` becomes on leaving the meta device
        self.offset = nn.Parameter(torch.zeros(self.groups, self.grid.points, device=device, dtype=dtype))
        self._memo = TableMemo()
        self.register_buffer("initial", None)
        self._place(torch.from_numpy(self._start))

    @property
    def basis(self) -> str:
        return "hermite" if self.grid.basis == CLAMPED else self.grid.basis

    @property
    def ends(self) -> str:
        return "clamped" if self.grid.basis == CLAMPED else "natural"

    @property
    def knots(self) -> int:
        return self.grid.knots

    @property
    def domain(self) -> tuple[float, float]:
        return self.grid.low, self.grid.high

    @property
    def points(self) -> Tensor:
        """The control points, as `functional.spline` takes them."""
        return self.initial + self.offset

    def forward(self, x: Tensor) -> Tensor:
        if self.channels > 1 and isinstance(x, Tensor):  # torch.fx passes a stand-in that has no shape
            require_axis(x, self.dim, self.channels, exactly=True)
        grid = self.grid
        return ops.spline(x, self.offset, Spec(grid.basis, grid.low, grid.high, self.dim), self.initial, self._memo)

    def extra_repr(self) -> str:
        text = (
            f"{self.channels}, basis={self.basis!r}, knots={self.knots}, domain=({self.grid.low:g}, {self.grid.high:g})"
        )
        text += f", dim={self.dim}" * (self.channels > 1) + f", groups={self.groups}" * (self.groups != self.channels)
        return text + ", ends='clamped'" * (self.ends == "clamped")

    # Looking at the curves

    def curve(self, channel: int = 0) -> Fit:
        """One channel's activation as it stands, as a piecewise polynomial to fit, compile, plot or save."""
        group = require_integer("channel", channel, 0, self.channels - 1) * self.groups // self.channels
        return Fit.of(self.grid.curve(_to_numpy(self.initial[group]) + _to_numpy(self.offset[group])), "spline")

    def plot(self, channels: Iterable[int] | None = None, *, axes: "Axes | None" = None) -> "Axes":
        """Draw the curves, by default up to 32 of them, over the starting shape. Without `axes`, on a pyplot figure."""
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.figure(layout="constrained").add_subplot()
        channels = list(range(0, self.channels, self.channels // self.groups)[:32] if channels is None else channels)
        margin = (self.grid.high - self.grid.low) / 10
        x = np.linspace(self.grid.low - margin, self.grid.high + margin, max(481, 4 * self.knots))
        axes.plot(x, self.grid.curve(_to_numpy(self.initial[0]))(x), "--", color="0.4", label="initial")
        for channel in channels:
            axes.plot(x, self.curve(channel)(x), linewidth=1.2, label=f"channel {channel}" * (len(channels) <= 8))
        axes.axvspan(*self.domain, color="0.5", alpha=0.08, linewidth=0)
        axes.set(xlabel="input", ylabel="output")
        axes.legend(frameon=False)
        return axes

    # Penalties

    def damping_penalty(self) -> Tensor:
        """Scardapane's damping: the sum of the control points' squared distances from where they started."""
        return self.offset.to(self._penalty_dtype()).square().sum()

    def curvature_penalty(self) -> Tensor:
        """The integral of the squared second derivative, summed over the curves.

        The linear basis has none, so each change of slope counts as spread over one knot spacing.
        """
        dtype, segments = self._penalty_dtype(), self.knots - 1
        if self.basis == "linear":
            total = self.points.diff(n=2).square().sum().to(dtype)
        else:
            # Two Gauss points a segment integrate a quadratic exactly. Here the knots are one unit apart.
            middles = torch.arange(segments, dtype=dtype, device=self.offset.device) + 0.5
            nodes = torch.cat([middles - 12**-0.5, middles + 12**-0.5]).expand(self.groups, -1)
            second = Spec(self.grid.basis, 0.0, float(segments), dim=0, order=2)
            total = ops.spline(nodes, self.offset, second, self.initial).square().sum() / 2
        return total / self.grid.spacing**3

    def _penalty_dtype(self) -> torch.dtype:
        return torch.promote_types(self.offset.dtype, torch.float32)

    # New knots for the same curves

    def refined(self, factor: int = 2) -> Self:
        """A copy with every segment split into `factor`. Give its new parameter to the optimizer.

        The curves are kept exactly, except that Catmull-Rom's become the closest that the new knots allow.
        """
        factor = require_integer("factor", factor, 1, (MAX_KNOTS - 1) // (self.knots - 1))
        return self._copied_onto(Grid(self.grid.basis, (self.knots - 1) * factor + 1, *self.domain))

    def widened(self, domain: tuple[float, float]) -> Self:
        """A copy with knots added at the same spacing until they cover `domain`. Give its parameter to the optimizer.

        The curves are kept exactly, except that clamped ones become the closest that are C2 at the old ends.
        """
        return self._copied_onto(self.grid.covering(domain))

    def _copied_onto(self, grid: Grid) -> Self:
        transfer, layer = self.grid.transfer(grid), deepcopy(self)
        layer.grid, layer._start = grid, _to_numpy(self.initial) @ transfer
        offset = torch.from_numpy(_to_numpy(self.offset) @ transfer).to(self.offset)
        layer.offset = nn.Parameter(offset, self.offset.requires_grad)
        layer._place(torch.from_numpy(layer._start))
        return layer

    # Moving and storing

    def reset_parameters(self) -> None:
        """Return to the starting shape."""
        nn.init.zeros_(self.offset)

    def _place(self, initial: Tensor) -> None:
        """Set `initial`, beside `offset` and at full precision."""
        device = self.offset.device
        initial = torch.from_numpy(self._start) if initial.is_meta else initial
        self.initial = initial.expand(self.offset.shape).to(device, widest_float(device), copy=True).contiguous()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # `half()` would round the starting shape, and `to_empty()` would lose it.
        initial, self._buffers["initial"] = self.initial, None
        try:
            return super()._apply(fn, recurse)
        finally:
            self.initial = initial
            if initial.device != self.offset.device:
                self._place(initial)

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.grid.encode(), dtype=torch.float64, device="cpu")

    def set_extra_state(self, state: Tensor) -> None:
        """Take on a stored grid: control points mean nothing on another."""
        grid = self._stored_grid(state)
        if grid.points != self.grid.points:
            self.offset.data, self.offset.grad = self.offset.new_zeros(self.groups, grid.points), None
            self._start = np.zeros((1, grid.points))
            self._place(torch.from_numpy(self._start))
        self.grid = grid

    def _stored_grid(self, state: Tensor) -> Grid:
        if state.dtype == torch.float64:
            return Grid.decode(state.flatten().tolist())
        if torch.equal(state.cpu(), self.get_extra_state().to(state.dtype)):
            return self.grid
        raise InputError(
            f"The stored spline grid {state.tolist()} was rounded to {state.dtype}, and differs from this layer's. "
            "Build the layer with the stored basis, knots and domain."
        )

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        names = [prefix + name for name in ("offset", "initial", "_extra_state")]
        if missing := [name for name in names if name not in state_dict]:
            # Even with strict=False, since part of a curve would load as a different curve.
            if len(missing) < len(names):
                raise InputError(f"The state has only part of a spline: {', '.join(missing)} must come with it.")
            return super()._load_from_state_dict(state_dict, prefix, *arguments)
        grid = self._stored_grid(state_dict[names[2]])
        for name in names[:2]:
            if state_dict[name].shape != (self.groups, grid.points):
                raise InputError(
                    f"{name} is stored with shape {tuple(state_dict[name].shape)}, but the layer has {self.groups} "
                    f"curves and the stored grid {grid.knots} knots. Build it with the stored channels and groups."
                )
        self.set_extra_state(state_dict[names[2]])  # first, since the shapes may change
        super()._load_from_state_dict(state_dict, prefix, *arguments)
        if not self.initial.is_meta:
            self._start = _to_numpy(self.initial)
        if self.initial.dtype != widest_float(self.initial.device):
            self._place(self.initial)


def _sample(grid: Grid, init: str | Callable[..., Any]) -> Floats:
    target = as_target(init)
    return grid.sample(target, target.name)


def _to_numpy(tensor: Tensor) -> Floats:
    return tensor.detach().cpu().double().numpy()
