"""The learnable activation layer."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError, require_integer
from knotsmith.fitting import Fit
from knotsmith.functions import as_target
from knotsmith.kernels import internals, ops
from knotsmith.kernels.evaluator import Spec
from knotsmith.kernels.memo import TableMemo
from knotsmith.kernels.reference import widest_float
from knotsmith.nn.functional import require_axis
from knotsmith.nn.grid import as_stored, stored_grid
from knotsmith.nn.layer import CurveLayer
from knotsmith.nn.sharding import gathered, is_sharded
from knotsmith.splines.basis import CLAMPED
from knotsmith.splines.grid import MAX_KNOTS, Grid
from knotsmith.splines.picture import draw_layer
from knotsmith.splines.stored import KEYS, MAX_POINTS, Placement, StoredSpline, encode_extra_state, restore_initial

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Spline(CurveLayer):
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
        inplace: Overwrite the input with the result, as `nn.ReLU(inplace=True)` does. It costs two copies.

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
        inplace: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        self.grid = Grid.checked(basis, ends, knots, domain)
        self.channels = require_integer("channels", channels, 1, MAX_POINTS // self.grid.knots)
        self.groups = self.channels if groups is None else require_integer("groups", groups, 1, self.channels)
        if self.channels % self.groups:
            raise InputError(f"groups={groups} does not divide {channels} channels. Choose a number that does.")
        self.dim, self.inplace = require_integer("dim", dim, -64, 63), bool(inplace)
        target = as_target(init)
        self._start = self.grid.sample(target, target.name)  # what `initial` becomes on leaving the meta device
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
        return self.initial + gathered(self.offset)

    def forward(self, x: Tensor) -> Tensor:
        if self.channels > 1 and isinstance(x, Tensor):  # torch.fx passes a stand-in that has no shape
            require_axis(x, self.dim, self.channels, exactly=True)
        spec = Spec(self.grid.basis, self.grid.low, self.grid.high, self.dim)
        if self.inplace:  # the backward pass needs the input as it was
            return x.copy_(ops.spline(x.clone(), self.offset, spec, self.initial, self._memo))
        return ops.spline(x, self.offset, spec, self.initial, self._memo)

    def extra_repr(self) -> str:
        text = (
            f"{self.channels}, basis={self.basis!r}, knots={self.knots}, domain=({self.grid.low:g}, {self.grid.high:g})"
        )
        text += f", dim={self.dim}" * (self.channels > 1) + f", groups={self.groups}" * (self.groups != self.channels)
        return text + ", ends='clamped'" * (self.ends == "clamped") + ", inplace=True" * self.inplace

    # Looking at the curves

    def curve(self, channel: int = 0) -> Fit:
        """One channel's activation as it stands, as a piecewise polynomial to fit, compile, plot or save."""
        group = require_integer("channel", channel, 0, self.channels - 1) * self.groups // self.channels
        points = _to_numpy(self.initial[group]) + _to_numpy(gathered(self.offset)[group])
        return Fit.of(self.grid.curve(points), "spline")

    def snapshot(self) -> StoredSpline:
        """All the curves as they stand, as NumPy arrays."""
        return StoredSpline(self.grid, _to_numpy(self.initial).copy(), _to_numpy(self.offset).copy(), self._placement())

    def plot(
        self,
        channels: Iterable[int] | None = None,
        *,
        inputs: Any = None,
        change: bool = False,
        axes: "Axes | None" = None,
    ) -> "Axes":
        """Draw the curves over the starting shape, or with `change` their distance from it.

        Many curves become bands, with the three that moved most as lines. `inputs`, a tensor or an array of what the
        layer receives, add a histogram. Without `axes`, it draws on a new pyplot figure.
        """
        if isinstance(channels, str | PathLike):
            raise InputError(f"channels={channels!r} is not a list of numbers. For a file, use plot().figure.savefig.")
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.figure(layout="constrained").add_subplot()
        values = None if inputs is None else _to_numpy(torch.as_tensor(inputs)).ravel()
        draw_layer(axes, self.snapshot(), None if channels is None else list(channels), values, change)
        return axes

    # Penalties

    def damping_penalty(self) -> Tensor:
        """Scardapane's damping: the sum of the control points' squared distances from where they started."""
        return gathered(self.offset).to(self._penalty_dtype()).square().sum()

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
            total = ops.spline(nodes, gathered(self.offset), second, self.initial).square().sum() / 2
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
        self._require_whole()
        transfer, layer = self.grid.transfer(grid), deepcopy(self)
        layer.grid, layer._start = grid, _to_numpy(self.initial) @ transfer
        offset = torch.from_numpy(_to_numpy(self.offset) @ transfer).to(self.offset)
        layer.offset = nn.Parameter(offset, self.offset.requires_grad)
        layer._place(torch.from_numpy(layer._start))
        return layer

    def _require_whole(self) -> None:
        if is_sharded(self.offset):
            raise InputError("A sharded spline cannot change its number of knots. Do that before fully_shard.")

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

    def _placement(self) -> Placement:
        return Placement(self.channels, self.dim, self.inplace)

    def get_extra_state(self) -> Tensor:
        has_values = type(self.initial) is Tensor and not self.initial.is_meta
        initial = _to_numpy(self.initial) if has_values else np.broadcast_to(self._start, self.initial.shape)
        return torch.from_numpy(encode_extra_state(self.grid, self._placement(), initial))

    def set_extra_state(self, state: Tensor) -> None:
        """Take on a stored grid: control points mean nothing on another."""
        grid = stored_grid(state, self.grid)
        if grid.points != self.grid.points:
            self._require_whole()
            zeros = self.offset.new_zeros(self.groups, grid.points)
            # The parameter stays the same object, since an optimizer may hold it. Autograd remembers its old shape
            # while any earlier graph is alive, and only a change of dtype makes it forget.
            self.offset.grad = None
            self.offset.data = zeros.to(torch.float16 if zeros.dtype == torch.float32 else torch.float32)
            self.offset.data = zeros
            self._start = np.zeros((1, grid.points))
            self._place(torch.from_numpy(self._start))
        self.grid = grid

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        # So that a device without float64 can hold the state. The extra state keeps what this rounds away.
        # Tracers ask for `keep_vars`, and need the buffer itself.
        if not keep_vars and self.offset.dtype != torch.float64:
            narrow = self.initial.float()
            if not internals.is_ordinary(narrow) or narrow.isfinite().all():
                destination[prefix + "initial"] = narrow

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        offset_key, initial_key, extra_key = keys = [prefix + name for name in KEYS]
        if missing := [key for key in keys if key not in state_dict]:
            # Even with strict=False, since part of a curve would load as a different curve.
            if len(missing) < len(keys):
                raise InputError(f"The state has only part of a spline: {', '.join(missing)} must come with it.")
            return super()._load_from_state_dict(state_dict, prefix, *arguments)
        initial, extra = state_dict[initial_key], state_dict[extra_key]
        grid = stored_grid(extra, self.grid)
        for key in offset_key, initial_key:
            if state_dict[key].shape != (self.groups, grid.points):
                raise InputError(
                    f"{key} is stored with shape {tuple(state_dict[key].shape)}, but the layer has {self.groups} "
                    f"curves and the stored grid {grid.knots} knots. Build it with the stored channels and groups."
                )
        self.set_extra_state(extra)  # first, since the shapes may change
        super()._load_from_state_dict(state_dict, prefix, *arguments)
        if not initial.is_meta:
            self._start = restore_initial(as_stored(initial), as_stored(extra).ravel())
            exact = torch.from_numpy(self._start).to(widest_float(self.offset.device))
            if self.initial is initial:  # `assign=True` put the state's own tensor here
                self._place(exact)
            else:
                self.initial.copy_(exact)  # in place, since a captured CUDA graph keeps the address


def _to_numpy(tensor: Tensor) -> Floats:
    return gathered(tensor.detach()).cpu().double().numpy()
