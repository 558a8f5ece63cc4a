"""Running calibration batches through a model to see what reaches each activation. The model is left as it was."""

import inspect
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from knotsmith.core.errors import InputError
from knotsmith.core.progress import progress
from knotsmith.kernels.internals import leaves, map_tensors
from knotsmith.nn.replace.axes import Watch
from knotsmith.nn.replace.sites import CallSite

_SAMPLES_PER_CALL = 4096


@dataclass
class Seen:
    """What one activation was given."""

    layouts: set[tuple[int, int] | None] = field(default_factory=set)  # (dim, channels); None where none was found
    bulk: tuple[float, float] = (0.0, 0.0)  # holds 99% of every call's values
    extreme: float = 0.0
    device: torch.device | None = None
    is_output: bool = False


class _Recorder(nn.Module):
    """Stands in for an activation during calibration."""

    def __init__(self, site: CallSite, watch: Watch) -> None:
        super().__init__()
        self.activation, self.watch, self.seen = site.original, watch, Seen()
        self.results: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        self.watch.paused = True
        axis = self.watch.axes.get(x)
        self._record(x, axis)
        y = self.activation(x)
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
        if not x.numel():
            return
        seen.extreme = max(seen.extreme, x.nan_to_num(0, 0, 0).abs().max().item())
        values = sample_values(x).nan_to_num(0, 0, 0)
        low, high = (values.quantile(share).item() for share in (0.005, 0.995))
        seen.bulk = min(seen.bulk[0], low), max(seen.bulk[1], high)


def calibrate(model: nn.Module, sites: list[CallSite], calibration: Any, max_batches: int) -> tuple[list[Seen], Watch]:
    if any(parameter.is_meta for parameter in model.parameters()):
        raise InputError("A model on the meta device cannot be calibrated. Load its weights, or leave calibration out.")
    watch = Watch(model)
    recorders = [_Recorder(site, watch) for site in sites]
    with evaluating(model), progress("Calibrating") as advance, ExitStack() as stack:
        for site, recorder in zip(sites, recorders, strict=True):
            stack.callback(site.put, site.original)
            site.put(recorder)
        for batch in read_batches(model, calibration, max_batches):
            memories = {output.untyped_storage().data_ptr() for output in run_batch(model, batch, watch)}
            for recorder in recorders:
                recorder.seen.is_output |= any(y.untyped_storage().data_ptr() in memories for y in recorder.results)
                recorder.results.clear()
            advance()
    return [recorder.seen for recorder in recorders], watch


def sample_values(x: Tensor) -> Tensor:
    """A few thousand of its elements in float32, the same ones at every call."""
    if not x.numel():
        return x.new_empty(0, dtype=torch.float32)
    picks = torch.randint(x.numel(), (_SAMPLES_PER_CALL,), generator=torch.Generator().manual_seed(0))
    return x.flatten()[picks].float()


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Evaluation mode, without gradients or compiled code. Each module gets its own mode back."""
    with ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        model.eval()
        stack.enter_context(torch.no_grad())
        if "torch._dynamo" in sys.modules:  # without it, nothing in the model can be compiled
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        yield


def read_batches(model: nn.Module, calibration: Any, limit: int) -> Iterator[Any]:
    is_empty = True
    for batch in islice(_batches(model, calibration), limit):
        is_empty = False
        yield batch
    if is_empty:
        raise InputError("calibration holds no batches. Give at least one, or None for shared curves.")


def run_batch(model: nn.Module, batch: Any, watch: Watch | None = None) -> list[Tensor]:
    """The tensors that the model returns for a copy of the batch, with the random state left alone."""
    devices = {parameter.device for parameter in model.parameters()}
    device = next(iter(devices)) if len(devices) == 1 else None
    batch = dict(batch) if isinstance(batch, Mapping) else batch
    batch = map_tensors(lambda tensor: tensor.to(device, copy=True), batch)
    with torch.random.fork_rng(devices=[d for d in devices if d.type == "cuda"]), watch or nullcontext():
        try:
            result = _call(model, batch)
        except (AttributeError, TypeError) as error:
            if any(isinstance(leaf, Tensor) for leaf in leaves(batch)):
                raise
            raise InputError(
                f"The model cannot take the batch {batch!r:.60}, which holds no tensor. "
                'Give it what the model takes: for text, tokenizer(text, return_tensors="pt").'
            ) from error
    return [leaf for leaf in leaves(result) if isinstance(leaf, Tensor) and leaf.layout == torch.strided]


def _call(model: nn.Module, batch: Any) -> Any:
    if isinstance(batch, dict):
        return model(**batch) if _takes_keywords(model, batch) else model(batch)
    # A loader's labels follow the inputs, and the model does not take them.
    return model(*batch[: _count_inputs(model)]) if isinstance(batch, tuple | list) else model(batch)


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
