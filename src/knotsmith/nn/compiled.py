"""A compiled design as a PyTorch activation."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from knotsmith.accuracy.domain import finite
from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError, require_integer
from knotsmith.core.floating import LAYOUTS
from knotsmith.core.target import Target
from knotsmith.functions import as_target
from knotsmith.kernels.reference import widest_float
from knotsmith.nn import float_inputs
from knotsmith.nn.layer import CurveLayer

if TYPE_CHECKING:
    from knotsmith.compiler import Design

MAX_WORDS = 2**26

KEYS = ("values", "slopes", "layout")
_EXACT = (torch.int32, torch.float64)  # of a stored layout


class _Coding(NamedTuple):
    """How an input finds its word in the tables: numbers for one design, or the rows of a unit's `layout`."""

    scale: Any
    zero_point: Any
    min_code: Any
    max_code: Any
    low: Any  # the ends of the domain: codes, or real values for a floating-point input
    high: Any
    rounding: Any  # 0 to nearest, 1 down, or minus the mantissa bits of a floating-point input
    origin: Any  # the place of code 0 in the tables


class Compiled(CurveLayer):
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
    layout: Tensor  # float64: a `_Coding` in each channel's column
    counts: Tensor  # the inputs that saturated, and all inputs
    designs: "tuple[Design, ...] | None" = None  # one for each channel; None once a state brings other tables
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
        self.designs = tuple(listed)
        distinct = dict(zip(listed, targets, strict=True))
        ends = np.cumsum([0, *(1 << design.input.bits for design in distinct)])
        require_words(int(ends[-1]))
        starts = dict(zip(distinct, ends, strict=False))
        values = np.concatenate([design.output.decode(design.evaluate(design.input.codes())) for design in distinct])
        slopes = np.concatenate([_slopes(design, target) for design, target in distinct.items()])
        with np.errstate(over="ignore"):
            narrow = values.astype(np.float32)
        self._hold(
            torch.from_numpy(narrow if np.array_equal(narrow, values, equal_nan=True) else values),
            torch.from_numpy(slopes).float().nan_to_num(),
            torch.from_numpy(np.column_stack([_coding(design, starts[design]) for design in listed])),
        )

    @classmethod
    def from_state(cls, state: dict[str, Tensor]) -> Self:
        """The unit that gave this `state_dict`."""
        unit = cls.__new__(cls)
        CurveLayer.__init__(unit)
        stored = _unpack(state, "")
        if stored.dim is None:
            raise InputError("knotsmith 0.1 saved this unit, without its axis. Build it, then call load_state_dict.")
        unit.dim, unit.inplace = stored.dim, stored.inplace
        unit._hold(stored.values, stored.slopes, stored.layout)
        return unit

    def _hold(self, values: Tensor, slopes: Tensor, layout: Tensor) -> None:
        for name, tensor in zip(KEYS, (values, slopes, layout), strict=True):
            self.register_buffer(name, tensor)
        with torch.inference_mode(False):
            self.register_buffer("counts", torch.from_numpy(np.zeros(2, np.int64)), persistent=False)
        self._read_layout()

    def _read_layout(self) -> None:
        coding = _Coding(*self.layout.cpu().numpy())
        mantissa, exponent = np.frexp(coding.scale)
        self.channels = len(coding.scale)
        self._float_inputs = [layout for layout in LAYOUTS.values() if -layout.mantissa_bits in coding.rounding]
        # Scaling by a power of two loses nothing, so float32 then finds the very code that float64 would.
        self._binary = bool(
            ((mantissa == 0.5) & (abs(exponent) < 100) & (coding.zero_point == 0) & (coding.rounding == 0)).all()
        )

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_floating_point():
            raise InputError(f"The input is {x.dtype}. Give real values as floats; design.evaluate takes codes.")
        shape = self._channel_shape(x)
        if x.is_meta:
            return x.clone()
        if self.values.device != x.device:
            self._move(x.device)
        given = x.to(self.values.device)
        layout = self.layout.view(-1, *shape)
        index, inside = self._locate(given.detach(), layout)
        missing = given.isnan()
        if self.counting:
            self.counts[0] += x.numel() - inside.count_nonzero() - missing.count_nonzero()
            self.counts[1] += x.numel()
        if self._float_inputs:  # Their tables have a word for NaN.
            missing = missing & (_Coding(*layout).rounding >= 0)
        y = _look_up(self.values, index).to(torch.promote_types(x.dtype, torch.float32)).where(~missing, torch.nan)
        if x.requires_grad:
            kept = given.where(inside, 0)
            zero = (kept - kept.detach()) * _look_up(self.slopes, index)  # which carries the gradient
            y = y - (zero.detach() - zero)  # Adding it would lose the sign of a -0.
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

    def _locate(self, x: Tensor, layout: Tensor) -> tuple[Tensor, Tensor]:
        """Each input's place in the tables, and whether it lies in its design's range. This is `Design.__call__`."""
        dtype = torch.promote_types(x.dtype, torch.float32) if self._binary else torch.float64
        coding, origin = _Coding(*layout.to(dtype)), _Coding(*layout).origin.int()  # float32 would round the origin
        steps = x.to(dtype) / coding.scale
        if dtype == torch.float32:
            whole = steps.floor()
            codes = whole + (steps - whole >= 0.5)  # adding the half first would round in float32
        else:
            # Rounding down allows for a quotient that falls just short of a whole number.
            codes = (steps + coding.zero_point + torch.where(coding.rounding == 0, 0.5, coding.rounding * 1e-9)).floor()
        inside = (codes >= coding.low) & (codes <= coding.high)
        for kind in self._float_inputs:
            is_float = coding.rounding == -kind.mantissa_bits
            codes = float_inputs.patterns(x, kind).where(is_float, codes)
            inside = ((steps >= coding.low) & (steps <= coding.high)).where(is_float, inside)
        return codes.nan_to_num(0).maximum(coding.min_code).minimum(coding.max_code).int() + origin, inside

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
            for name in (*KEYS, "counts"):
                setattr(self, name, getattr(self, name).to(device))

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        # Only the device follows: `half()` would round the tables, and `to_empty()` would lose them.
        self._move(fn(self.slopes.new_empty(0)).device)
        return self

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        super()._save_to_state_dict(destination, prefix, keep_vars)
        if not keep_vars:  # tracers need the buffers themselves
            placement = self.layout.new_tensor([[self.dim], [self.inplace]]).expand(2, self.channels)
            # A float64 goes as its bits, which a device without that type can hold too.
            destination[prefix + "layout"] = torch.cat([placement, self.layout]).view(torch.int32)
            if self.values.dtype == torch.float64:
                destination[prefix + "values"] = self.values.view(torch.int32)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *arguments: Any) -> None:
        """Take on the stored designs, whatever their formats."""
        if any(prefix + name in state_dict for name in KEYS):
            stored = _unpack(state_dict, prefix)
            if stored.layout.shape != self.layout.shape:
                raise InputError(
                    f"The stored unit {prefix[:-1]!r} has {stored.layout.shape[-1]} channels, and this one has "
                    f"{self.channels}. Build it with as many designs as were stored."
                )
            is_same = np.array_equal(stored.values, self.values.cpu(), equal_nan=True)
            if not (is_same and torch.equal(stored.layout, self.layout.cpu())):
                self.designs = None
            state_dict = state_dict | {prefix + name: getattr(stored, name) for name in KEYS}
            for name in KEYS:
                setattr(self, name, torch.empty_like(getattr(stored, name), device=self.counts.device))
        super()._load_from_state_dict(state_dict, prefix, *arguments)
        self._move(self.counts.device)
        self._read_layout()


class _StoredUnit(NamedTuple):
    values: Tensor
    slopes: Tensor
    layout: Tensor
    dim: int | None  # None in version 1, whose layout is float64
    inplace: bool


def _unpack(state: dict[str, Tensor], prefix: str) -> _StoredUnit:
    if any(prefix + name not in state for name in KEYS) or state[prefix + "layout"].dtype not in _EXACT:
        raise InputError(
            f"The stored unit {prefix[:-1]!r} lacks one of {', '.join(KEYS)}, or was cast to another dtype. "
            "Load its state as it was saved."
        )
    values, slopes, layout = (state[prefix + name].cpu().clone() for name in KEYS)
    if layout.dtype == torch.float64:
        return _StoredUnit(values, slopes, layout, None, False)
    if values.dtype == torch.int32:
        values = values.view(torch.float64)
    elif values.dtype not in (torch.float32, torch.float64):
        raise InputError(f"The stored unit {prefix[:-1]!r} was cast to {values.dtype}. Load its state as it was saved.")
    dim, inplace = layout.view(torch.float64)[:2, 0].tolist()
    return _StoredUnit(values, slopes, layout.view(torch.float64)[2:].clone(), int(dim), bool(inplace))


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


def _coding(design: "Design", start: int) -> _Coding:
    """For a design whose words lie in the tables from `start`."""
    form, (low, high) = design.input, _span(design)
    if form.floating:
        low, high = finite((low, high), form)
        return _Coding(1, 0, form.min_code, form.max_code, low, high, -form.layout.mantissa_bits, start)
    codes = form.codes()[: design.request.words]
    if not design.request.words:
        codes = codes[(low <= form.decode(codes)) & (form.decode(codes) <= high)]
    ends = form.min_code, form.max_code, codes[0], codes[-1]
    return _Coding(form.scale, form.zero_point, *ends, float(bool(design.request.words)), start - form.min_code)


def _slopes(design: "Design", target: Any) -> Floats:
    """The clipped target's mean slope over the real inputs that each code stands for."""
    form, output = design.input, design.output
    known_x, known_y = np.array(design.errors.trace[:2])
    span = output.extremes
    function = _named(design, known_x, known_y, span) if target is None else as_target(target)
    if function is None:
        known_x, distinct = np.unique(known_x, return_index=True)
        slopes = np.gradient(known_y[distinct], known_x) if len(known_x) > 1 else [0]
        return np.interp(form.decode(form.codes() + (0.5 if design.request.words else 0)), known_x, slopes)
    if form.floating:
        return float_inputs.slopes(lambda x: np.clip(function(x), *span), form.layout)
    edges = form.decode(np.append(form.codes(), form.max_code + 1) - (0 if design.request.words else 0.5))
    # A cell at the end of a domain is cut there, since the target may be undefined beyond.
    edges = np.clip(edges, *_span(design))
    with np.errstate(invalid="ignore"):
        return np.nan_to_num(np.diff(np.clip(function(edges), *span)) / np.diff(edges))


def _named(design: "Design", x: Floats, y: Floats, span: Floats) -> Target | None:
    """The function that the design's target is named after, if it is that function: any callable may be called gelu."""
    with suppress(InputError):
        function = as_target(design.target)
        if np.allclose(np.clip(function(x), *span), y, rtol=0, atol=design.output.step(y) * 1e-3):
            return function
    return None
