"""Running calibration batches through a model to see what reaches each activation. The model is left as it was."""

import inspect
import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from knotsmith.core.errors import InputError
from knotsmith.core.progress import progress
from knotsmith.kernels.internals import leaves, map_tensors
from knotsmith.nn.replace.axes import Watch
from knotsmith.nn.replace.sites import Site

_SAMPLES_PER_CALL = 4096


@dataclass
class Seen:
    """What one activation was given."""

    layouts: set[tuple[int, int] | None] = field(default_factory=set)  # (dim, channels); None where none was found
    bulk: tuple[float, float] = (0.0, 0.0)  # holds 99% of every call's values
    extreme: float = 0.0
    device: torch.device | None = None
    is_output: bool = False
    overwrites: bool = False  # its input
    needs_to_overwrite: bool = False


class _Recorder(nn.Module):
    """Stands in for an activation during calibration."""

    def __init__(self, site: Site, watch: Watch) -> None:
        super().__init__()
        self.activation, self.watch, self.seen = site.original, watch, Seen()
        self.spares_input = True  # as a spline does
        self.results: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        self.watch.paused = True
        axis = self.watch.axes.get(x)
        self._record(x, axis)
        given = x.clone() if self.spares_input else x
        y = self.activation(given)
        self.seen.overwrites |= y is given
        self.results[:] = [y] if y.numel() and y.min() >= 0 and y.max() <= 1 else []
        if axis is not None:
            self.watch.axes[y] = axis
        self.watch.paused = False
        return y

    def _record(self, x: Tensor, axis: int | None) -> None:
        seen = self.seen
        seen.device = x.device
        if axis is None or axis >= x.dim():
            seen.layouts.add(None)
        else:
            seen.layouts.add((-1 if axis == x.dim() - 1 else axis, x.shape[axis]))
        values = x.flatten()
        if not values.numel():
            return
        seen.extreme = max(seen.extreme, values.nan_to_num(0, 0, 0).abs().max().item())
        picks = torch.randint(len(values), (_SAMPLES_PER_CALL,), generator=torch.Generator().manual_seed(0))
        low, high = (values[picks].float().nan_to_num(0, 0, 0).quantile(share).item() for share in (0.005, 0.995))
        seen.bulk = min(seen.bulk[0], low), max(seen.bulk[1], high)


def calibrate(model: nn.Module, sites: list[Site], calibration: Any, max_batches: int) -> tuple[list[Seen], Watch]:
    if any(parameter.is_meta for parameter in model.parameters()):
        raise InputError("A model on the meta device cannot be calibrated. Load its weights, or leave calibration out.")
    watch, modes = Watch(model), [(module, module.training) for module in model.modules()]
    recorders = [_Recorder(site, watch) for site in sites]
    count = 0
    with ExitStack() as stack:
        for module, training in modes:
            stack.callback(setattr, module, "training", training)
        for site, recorder in zip(sites, recorders, strict=True):
            stack.callback(site.put, site.original)
            site.put(recorder)
        model.eval()
        stack.enter_context(torch.no_grad())
        if "torch._dynamo" in sys.modules:  # without it, nothing in the model can be compiled
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        advance = stack.enter_context(progress("Calibrating"))
        for count, batch in enumerate(islice(_batches(model, calibration), max_batches), 1):
            outputs = _run(model, batch, watch)
            memories = {output.untyped_storage().data_ptr() for output in outputs}
            for recorder in recorders:
                recorder.seen.is_output |= any(y.untyped_storage().data_ptr() in memories for y in recorder.results)
                recorder.results.clear()
            if count == 1:
                _find_needed_overwrites(model, batch, watch, [r for r in recorders if r.seen.overwrites], outputs)
            advance()
    if not count:
        raise InputError("calibration holds no batches. Give at least one, or None for shared curves.")
    return [recorder.seen for recorder in recorders], watch


def _find_needed_overwrites(
    model: nn.Module, batch: Any, watch: Watch, suspects: list[_Recorder], spared: list[Tensor]
) -> None:
    """Mark the in-place activations whose overwritten input the model goes on to read, by halving the suspects."""
    if not suspects:
        return
    for recorder in suspects:
        recorder.spares_input = False
    outputs = _run(model, batch, watch)
    for recorder in suspects:
        recorder.spares_input = True
    if len(outputs) == len(spared) and all(map(_alike, outputs, spared)):
        return
    if len(suspects) == 1:
        suspects[0].seen.needs_to_overwrite = True
        return
    for half in suspects[::2], suspects[1::2]:
        _find_needed_overwrites(model, batch, watch, half, spared)


def _alike(a: Tensor, b: Tensor) -> bool:
    return a.shape == b.shape and torch.allclose(a, b, rtol=1e-3, atol=1e-5, equal_nan=True)


def _run(model: nn.Module, batch: Any, watch: Watch) -> list[Tensor]:
    """The tensors that the model returns for a copy of the batch, with the random state left alone."""
    devices = {parameter.device for parameter in model.parameters()}
    device = next(iter(devices)) if len(devices) == 1 else None
    batch = dict(batch) if isinstance(batch, Mapping) else batch
    batch = map_tensors(lambda tensor: tensor.to(device, copy=True), batch)
    with torch.random.fork_rng(devices=[d for d in devices if d.type == "cuda"]), watch:
        if isinstance(batch, dict):
            result = model(**batch) if _takes_keywords(model, batch) else model(batch)
        else:
            # A loader's labels follow the inputs, and the model does not take them.
            result = model(*batch[: _count_inputs(model)]) if isinstance(batch, tuple | list) else model(batch)
    return [leaf for leaf in leaves(result) if isinstance(leaf, Tensor) and leaf.layout == torch.strided]


def _takes_keywords(model: nn.Module, batch: dict[str, Any]) -> bool:
    try:
        inspect.signature(model.forward).bind(**batch)
    except TypeError:
        return False
    return True


def _count_inputs(model: nn.Module) -> int:
    parameters = inspect.signature(getattr(model, "_orig_mod", model).forward).parameters.values()
    return max(sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters), 1)


def _batches(model: nn.Module, calibration: Any) -> Iterable[Any]:
    if isinstance(calibration, Tensor | Mapping):
        return [calibration]
    if isinstance(calibration, str) or not isinstance(calibration, Iterable) or hasattr(calibration, "__array__"):
        raise InputError(
            f"calibration cannot be a {type(calibration).__name__}. "
            "Give a tensor, a dict of the model's arguments, or a list or loader of batches."
        )
    if not (isinstance(calibration, tuple | list) and all(isinstance(item, Tensor) for item in calibration)):
        return calibration
    # Several arguments, or inputs with their labels, are one batch.
    kinds = {(item.shape[1:] if isinstance(calibration, tuple) else item.dim(), item.dtype) for item in calibration}
    return [calibration] if len(kinds) > 1 or (kinds and _count_inputs(model) > 1) else calibration
