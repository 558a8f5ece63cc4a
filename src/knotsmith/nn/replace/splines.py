"""Swapping a model's activations for splines that start as the functions they replace."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import nn

from knotsmith.core.errors import InputError, require_integer
from knotsmith.nn.replace.calibration import Seen, calibrate
from knotsmith.nn.replace.knots import choose_grid
from knotsmith.nn.replace.sites import CallSite, find_sites, match_sites, mend_transformers, nearest_parameter
from knotsmith.nn.spline import Spline
from knotsmith.splines.grid import Grid

_UNCALIBRATED = Seen({None}, bulk=(-4, 4), extreme=16)


@dataclass(frozen=True)
class Replaced:
    name: str
    original: str
    spline: Spline
    error: float  # the largest sampled |spline - original| / max(1, |original|) at the start

    def __str__(self) -> str:
        spline = self.spline
        curves = "one curve" if spline.channels == 1 else f"{spline.channels} curves on dim {spline.dim}"
        grid = f"{spline.basis}, {spline.knots} knots on [{spline.domain[0]:g}, {spline.domain[1]:g}]"
        return (
            f"{self.name}: {self.original} -> {curves}, {grid}{', in place' * spline.inplace}, error {self.error:.1e}"
        )


@dataclass(frozen=True)
class Skipped:
    name: str
    original: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name or '(the model)'}: {self.original} {self.reason}"


@dataclass(frozen=True, repr=False)
class Replacements:
    """What `replace_activations` replaced, and what it left."""

    replaced: tuple[Replaced, ...]
    skipped: tuple[Skipped, ...]

    def __repr__(self) -> str:
        lines = [f"Replaced {len(self.replaced)}", *(f"  {item}" for item in self.replaced)]
        if self.skipped:
            lines += [f"Left {len(self.skipped)}", *(f"  {item}" for item in self.skipped)]
        return "\n".join(lines)


def replace_activations(
    model: nn.Module,
    calibration: Any = None,
    *,
    per_channel: bool = True,
    basis: str | None = None,
    knots: int | None = None,
    tolerance: float = 1e-3,
    exclude: str | Sequence[str] = (),
    max_batches: int = 32,
) -> Replacements:
    """Replace the model's activations in place with `Spline` layers, and report on each. Make the optimizer after.

    `calibration` is a batch, or a list or loader of them; a batch is a tensor, a dict of keyword arguments, or a
    tuple that starts with the model's inputs. It shows each activation's channel axis and range. Without it, each
    activation gets one curve. `basis` and `knots` are chosen to start within `tolerance` unless they are given.
    `exclude` holds names or shell patterns of activations to leave. After an error the model is unchanged.
    """
    check_model(model)
    Grid.checked("linear" if basis is None else basis, "natural", 21 if knots is None else knots, (0, 1))
    require_integer("max_batches", max_batches, 1, 10**9)
    if not isinstance(tolerance, Real) or not 0 < tolerance < 1:
        raise InputError(f"tolerance={tolerance!r} is not allowed. Give a number between 0 and 1, such as 1e-3.")
    sites = find_sites(model)
    excluded = match_sites(sites, exclude)
    sightings, bare_calls = [_UNCALIBRATED] * len(sites), []
    if calibration is not None:
        sightings, watch = calibrate(model, sites, calibration, max_batches)
        bare_calls = list(watch.bare_calls)

    swaps, skipped = {}, []
    for site, seen in zip(sites, sightings, strict=True):
        outcome = "is excluded" if site in excluded else _start(model, site, seen, per_channel, tolerance, basis, knots)
        if isinstance(outcome, str):
            skipped.append(Skipped(site.name, site.kind, outcome))
        else:
            swaps[site] = outcome
    for name, function, place in bare_calls:
        skipped.append(Skipped(name, function, f"is called as a function at {place}; hold it in a module instead"))
    for name, module in model.named_modules():
        if isinstance(module, nn.RNNBase | nn.RNNCellBase):
            skipped.append(Skipped(name, type(module).__name__, "has its activations inside one fused operator"))
        elif isinstance(module, torch.jit.ScriptModule) and not any(name.startswith(f"{s.name}.") for s in skipped):
            skipped.append(Skipped(name, "TorchScript", "cannot be changed; replace before scripting"))
    for site, replaced in swaps.items():
        site.put(replaced.spline)
    mend_transformers(model)
    return Replacements(tuple(swaps.values()), tuple(skipped))


def check_model(model: object) -> None:
    if not isinstance(model, nn.Module) or isinstance(model, torch.jit.ScriptModule):
        raise InputError(f"The model cannot be a {type(model).__name__}. Give a torch.nn.Module that is not scripted.")
    if any(isinstance(module, nn.parallel.DistributedDataParallel) for module in model.modules()):
        raise InputError("DistributedDataParallel would not train the new splines. Replace first, then wrap the model.")
    if not model._modules and any(site.original is model for site in find_sites(nn.Sequential(model))):
        raise InputError(f"The model is itself an activation. Use Spline(init={type(model).__name__}()) instead.")


def _start(
    model: nn.Module,
    site: CallSite,
    seen: Seen,
    per_channel: bool,
    tolerance: float,
    basis: str | None,
    knots: int | None,
) -> Replaced | str:
    """The spline for a site, or the reason to leave it."""
    if site.function is None:
        return site.obstacle
    if not seen.layouts:
        return "was not called by the calibration batches"
    probe = site.function(np.linspace(-16, 16, 257))
    if not np.isfinite(probe).all():
        return "is not finite everywhere"
    if seen.is_output and probe.min() >= 0 and probe.max() <= 1:
        return "gives the model's probabilities, which a spline would not keep in [0, 1]"

    # Processes that calibrate on different data must still agree: their control points are averaged, their grids not.
    alone = not (torch.distributed.is_available() and torch.distributed.is_initialized())
    ranges = seen if alone or torch.distributed.get_world_size() == 1 else _UNCALIBRATED
    grid, error = choose_grid(site.function, ranges.bulk, ranges.extreme, tolerance, basis, knots)
    if not error <= tolerance and basis is None and knots is None:
        return f"is {error:.1e} from the closest spline found; raise tolerance to replace it"

    (layout, *others) = seen.layouts
    dim, channels = layout if layout and per_channel and not others else (1, 1)
    if site.leak and len(site.leak.slopes) > 1:
        dim, channels = site.leak.dim, len(site.leak.slopes)
    like = nearest_parameter(site.parent, model)
    spline = Spline(
        channels,
        basis=grid.basis,
        init=site.function,
        knots=grid.knots,
        domain=(grid.low, grid.high),
        dim=dim,
        inplace=site.overwrites,
        device=seen.device or (None if like is None else like.device),
        dtype=None if like is None or like.dtype.itemsize < 2 else like.dtype,
    )
    if site.leak:
        below_zero = spline.initial.new_tensor(grid.sample(lambda x: np.minimum(x, 0), "PReLU"))
        spline.initial += site.leak.slopes[:, None].to(spline.initial) * below_zero
    return Replaced(site.name, site.kind, spline.train(site.parent.training), error)
