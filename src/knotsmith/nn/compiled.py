"""A compiled design as a PyTorch activation."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError, require_integer
from knotsmith.core.target import Target
from knotsmith.functions import as_target
from knotsmith.kernels.reference import widest_float

if TYPE_CHECKING:
    from knotsmith.compiler import Design

MAX_WORDS = 2**26

_STATE = ("values", "slopes", "layout")


class Compiled(nn.Module):
    """Runs compiled designs bit for bit: the result is `design(x)`, in the input's dtype.

    The gradient passes straight through the rounding: it is the target's slope, and 0 where either side saturates.

    Args:
        designs: What `knotsmith.compile` gave, or a list with one for each channel. Their formats may differ.
        dim: The channel axis.
        targets: What was compiled, one or a list, for its exact slope. Names and formulas need none, and for others
            the slope otherwise comes from the few hundred exact values that a design keeps.
        inplace: Overwrite the input.
    """

    values: Tensor  # the real output at every code of each distinct design, end to end
    slopes: Tensor  # likewise
    layout: Tensor  # (8, channels) in float64: see `_layout`
    counts: Tensor  # the inputs that saturated, and all inputs
    counting = True  # turn it off for `torch.func`, whose transforms may change no buffer

    def __init__(
        self, designs: "Design | Sequence[Design]", *, dim: int = 1, targets: Any = None, inplace: bool = False
    ) -> None:
        from knotsmith.compiler import Design

        super().__init__()
        listed = list(designs) if isinstance(designs, Sequence) else [designs]
        if not listed or not all(isinstance(design, Design) for design in listed):
            raise InputError(f"Cannot run {designs!r:.80}. Give what knotsmith.compile returns, or a list of those.")
        targets = targets if isinstance(targets, list) else [targets] * len(listed)
        if len(targets) != len(listed):
            raise InputError(f"There are {len(listed)} designs and {len(targets)} targets. Give one target for each.")
        self.dim, self.inplace = require_integer("dim", dim, -64, 63), inplace
        distinct = dict(zip(listed, targets, strict=True))
        ends = np.cumsum([0, *(1 << design.input.bits for design in distinct)])
        require_words(int(ends[-1]))
        starts = dict(zip(distinct, ends, strict=False))
        values = np.concatenate([design.output.decode(design.evaluate(design.input.codes())) for design in distinct])
        slopes = np.concatenate([_slopes(design, target) for design, target in distinct.items()])
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        self.register_buffer("values", torch.from_numpy(narrow if np.array_equal(narrow, values) else values))
        self.register_buffer("slopes", torch.from_numpy(slopes).float().nan_to_num())
        layout = np.column_stack([_layout(design, starts[design]) for design in listed])
        self.register_buffer("layout", torch.from_numpy(layout))
        with torch.inference_mode(False):
            self.register_buffer("counts", torch.from_numpy(np.zeros(2, np.int64)), persistent=False)
        self._read_layout()

    def _read_layout(self) -> None:
        scale, zero_point, *_, floors, _ = self.layout.cpu().numpy()
        mantissa, exponent = np.frexp(scale)
        self.channels, self._floors = len(scale), bool(floors.any())
        # Scaling by a power of two loses nothing, so float32 then finds the very code that float64 would.
        self._binary = bool(((mantissa == 0.5) & (abs(exponent) < 100) & (zero_point == 0)).all()) and not self._floors

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_floating_point():
            raise InputError(f"The input is {x.dtype}. Give real values as floats; design.evaluate takes codes.")
        shape = self._channel_shape(x)
        if x.is_meta:
            return x.clone()
        if self.values.device != x.device:
            self._move(x.device)
        given = x.to(self.values.device)
        index, inside = self._locate(given.detach(), shape)
        missing = given.isnan()
        if self.counting:
            self.counts[0] += x.numel() - inside.count_nonzero() - missing.count_nonzero()
            self.counts[1] += x.numel()
        y = _look_up(self.values, index).to(torch.promote_types(x.dtype, torch.float32)).where(~missing, torch.nan)
        if x.requires_grad:
            kept = given.where(inside, 0)
            y = y.addcmul(kept - kept.detach(), _look_up(self.slopes, index))  # adds 0, and carries the gradient
        return x.copy_(y) if self.inplace else y.to(x.device, x.dtype)

    def _channel_shape(self, x: Tensor) -> list[int]:
        """The shape in which one value for each channel broadcasts against x."""
        shape = [1] * x.dim()
        if self.channels > 1:
            if not -x.dim() <= self.dim < x.dim() or x.shape[self.dim] != self.channels:
                raise InputError(
                    f"There are designs for {self.channels} channels along dim={self.dim}, but the input has shape "
                    f"{tuple(x.shape)}. Set dim to the channel axis, or give one design for all channels."
                )
            shape[self.dim] = self.channels
        return shape

    def _locate(self, x: Tensor, shape: list[int]) -> tuple[Tensor, Tensor]:
        """Each input's place in the tables, and whether it lies in its design's range. This is `Design.__call__`."""
        dtype = torch.promote_types(x.dtype, torch.float32) if self._binary else torch.float64
        scale, zero_point, least, most, first, last, floors = self.layout[:7].to(dtype).view(7, *shape)
        origin = self.layout[7].view(shape)
        steps = x.to(dtype) / scale
        if dtype == torch.float32:
            whole = steps.floor()
            codes = whole + (steps - whole >= 0.5)  # adding the half first would round in float32
        else:
            codes = (steps + zero_point + torch.where(floors == 0, 0.5, floors * 1e-9)).floor()
        inside = (codes >= first) & (codes <= last)
        return codes.nan_to_num(0).maximum(least).minimum(most).int() + origin.int(), inside

    @property
    def saturated_share(self) -> float:
        """Of the inputs since `reset_counts`, the share outside the input format or the design's domain."""
        saturated, seen = self.counts.tolist()
        return saturated / max(seen, 1)

    def reset_counts(self) -> None:
        self.counts.zero_()

    def extra_repr(self) -> str:
        channels = f"{self.channels} channels, dim={self.dim}, " * (self.channels > 1)
        return f"{channels}{len(self.values):,} codes{', inplace=True' * self.inplace}"

    # Moving and storing

    def _move(self, device: torch.device) -> None:
        """The tables stay on the CPU for a device that has no float64, or no memory."""
        if device.type == "meta" or widest_float(device) != torch.float64:
            device = torch.device("cpu")
        with torch.inference_mode(False):
            for name in (*_STATE, "counts"):
                setattr(self, name, getattr(self, name).to(device))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Only the device follows: `half()` would round the tables, and `to_empty()` would lose them.
        self._move(fn(self.slopes.new_empty(0)).device)
        return self

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """Take on the stored designs, whatever their formats."""
        stored = {name: state_dict[prefix + name] for name in _STATE if prefix + name in state_dict}
        if stored:
            if len(stored) < len(_STATE) or stored["layout"].dtype != torch.float64:
                raise InputError(
                    f"The stored unit {prefix[:-1]!r} lacks one of {', '.join(_STATE)}, or was cast to another dtype. "
                    "Load its state as it was saved."
                )
            if stored["layout"].shape != self.layout.shape:
                raise InputError(
                    f"The stored unit {prefix[:-1]!r} has {stored['layout'].shape[-1]} channels, and this one has "
                    f"{self.channels}. Build it with as many designs as were stored."
                )
            for name, tensor in stored.items():
                setattr(self, name, torch.empty_like(tensor, device=self.counts.device))
        super()._load_from_state_dict(state_dict, prefix, *arguments)
        self._move(self.counts.device)
        self._read_layout()


def require_words(count: int) -> None:
    if count > MAX_WORDS:
        raise InputError(
            f"The designs have {count:,} input codes in all, and one module holds {MAX_WORDS:,}. "
            "Use fewer input bits, or share designs among channels."
        )


def _look_up(table: Tensor, index: Tensor) -> Tensor:
    """`table[index]` for a dense index, in its memory order, and five times as fast on a CPU."""
    return table.index_select(0, index.as_strided([index.numel()], [1])).as_strided(index.shape, index.stride())


def _span(design: "Design") -> tuple[float, float]:
    """The inputs on which the design follows its target."""
    return design.request.domain or design.errors.held or (-np.inf, np.inf)


def _layout(design: "Design", start: int) -> list[float]:
    """Scale, zero point, the format's two ends, the domain's two ends, whether inputs floor, and where code 0 is."""
    form, (low, high) = design.input, _span(design)
    codes = form.codes()[: design.request.words]
    if not design.request.words:
        codes = codes[(low <= form.decode(codes)) & (form.decode(codes) <= high)]
    ends = [form.min_code, form.max_code, codes[0], codes[-1]]
    return [form.scale, form.zero_point, *ends, float(bool(design.request.words)), start - form.min_code]


def _slopes(design: "Design", target: Any) -> Floats:
    """The clipped target's mean slope over the real inputs that each code stands for."""
    form, output = design.input, design.output
    edges = form.decode(np.append(form.codes(), form.max_code + 1) - (0 if design.request.words else 0.5))
    known_x, known_y = np.array(design.errors.trace[:2])
    span = output.decode([output.min_code, output.max_code])
    function = _named(design, known_x, known_y, span) if target is None else as_target(target)
    if function is None:
        slopes = np.gradient(known_y, known_x) if len(known_x) > 1 else [0]
        return np.interp(edges[:-1] + form.scale / 2, known_x, slopes)
    # A cell at the end of a domain is cut there, since the target may be undefined beyond.
    edges = np.clip(edges, *_span(design))
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.diff(np.clip(function(edges), *span)) / np.diff(edges))


def _named(design: "Design", x: Floats, y: Floats, span: Floats) -> Target | None:
    """The function that the design's target is named after, if it is that function: any callable may be called gelu."""
    with suppress(InputError):
        function = as_target(design.target)
        if np.allclose(np.clip(function(x), *span), y, rtol=0, atol=design.output.scale * 1e-3):
            return function
    return None
