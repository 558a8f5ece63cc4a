"""The curves of a bank: reading them from what users give, and the corridor of each."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import Held, finite, held_outside, read_domain
from knotsmith.accuracy.measurement import CodeErrors
from knotsmith.accuracy.reference import Reference
from knotsmith.compiler.fixed import allowed_outputs
from knotsmith.compiler.request import Request
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InfeasibleError, InputError
from knotsmith.core.target import Target
from knotsmith.functions import Curve, Samples, as_target

MAX_CHANNELS = 1 << 16

_KEPT_BYTES = 1 << 28  # of corridors; any more are computed again when they are needed


def is_several(target: object) -> bool:
    """Whether it is a list of targets or a layer with several curves. A pair of arrays is one target: samples."""
    if _is_layer(target):
        return bool(target.groups > 1)  # type: ignore[attr-defined]
    return isinstance(target, list | tuple) and (len(target) != 2 or any(map(_is_target, target)))


def _is_layer(thing: object) -> bool:
    return callable(getattr(thing, "curve", None)) and hasattr(thing, "groups") and hasattr(thing, "channels")


def _is_target(item: Any) -> bool:
    is_samples = isinstance(item, list | tuple) and len(item) == 2 and all(np.size(part) > 1 for part in item)
    return is_samples or isinstance(item, str) or callable(item) or _is_layer(item)


@dataclass(frozen=True)
class Members:
    """Channel k computes `targets[owners[k]]`. The channels of one group of a layer have one target between them."""

    targets: Sequence[Target]
    owners: Ints
    has_layer: bool

    @classmethod
    def read(cls, given: Any, interpolation: str | None = None) -> "Members":
        """From a target, a layer, or a list of either. A layer adds all its channels, in order."""
        items = given if is_several(given) and not _is_layer(given) else [given]
        channels = sum(item.channels if _is_layer(item) else 1 for item in items)
        if not 1 <= channels <= MAX_CHANNELS:
            raise InputError(f"A bank has 1 to {MAX_CHANNELS:,} channels, and these targets make {channels:,}.")
        targets: list[Target] = []
        owners: list[int] = []
        for item in items:
            run = item.channels // item.groups if _is_layer(item) else 1
            try:
                new = _curves(item, run) if _is_layer(item) else [as_target(item)]
            except InputError as error:
                raise InputError(f"Channel {len(owners)}: {error}") from error
            owners += np.repeat(np.arange(len(new)) + len(targets), run).tolist()
            targets += new
        if interpolation is not None:  # With no samples among them, the first target's refusal says so.
            applies = [isinstance(target, Samples) for target in targets]
            targets = [
                as_target(target, interpolation) if is_samples or not any(applies) else target
                for target, is_samples in zip(targets, applies, strict=True)
            ]
        return cls(targets, np.array(owners), any(map(_is_layer, items)))

    @property
    def channels(self) -> int:
        return len(self.owners)

    def first_channel(self, target: int) -> int:
        return int(np.searchsorted(self.owners, target))

    def prepared(self, target: int, request: Request) -> tuple[Target, Request]:
        """As for a single unit: without a domain, samples and fits hold their end values."""
        function = self.targets[target]
        if request.domain is None and (own := read_domain(None, function)):
            held = held_outside(function, request.input)
            return (held, request) if held else (function, replace(request, domain=own))
        return function, request

    def reference(self, target: int, request: Request) -> Reference:
        function, request = self.prepared(target, request)
        return Reference.of(function, request.input, request.output, request.domain)

    def annotated(self, errors: CodeErrors, target: int, request: Request) -> CodeErrors:
        """With what a single unit reports of samples and fits."""
        function, given = self.prepared(target, request)[0], self.targets[target]
        held = finite(function.ends, request.input) if isinstance(function, Held) else None
        return replace(errors, held=held, note=given.readings_note() if isinstance(given, Samples) else None)


def _curves(layer: Any, run: int) -> list[Target]:
    return [Curve(layer.curve(channel), "spline") for channel in range(0, layer.channels, run)]


class Corridors:
    """The corridor of each target, kept in few bytes. `distinct` lists the first of each set of equal ones.

    Without `merge` all count as different, as they must where other curves will take their places.
    """

    def __init__(self, members: Members, request: Request, advance: Callable[[], None], *, merge: bool = True) -> None:
        self._members, self._request = members, request
        self._kept: dict[int, tuple[np.ndarray, np.ndarray, int]] = {}
        firsts: dict[bytes | int, int] = {}
        self.first_equal = np.empty(len(members.targets), np.int64)
        self.saturates = False
        room, output = _KEPT_BYTES, request.output
        for target in range(len(members.targets)):
            corridor = self._compute(target)
            low, width = _compact(corridor.low), _compact(corridor.high - corridor.low)
            key = _digest(corridor) if merge else target
            self.first_equal[target] = firsts.setdefault(key, target)
            if firsts[key] == target and (room := room - low.nbytes - width.nbytes) >= 0:
                self._kept[target] = low, width, corridor.direction
            clipped = (corridor.low == output.max_code) | (corridor.high == output.min_code)
            self.saturates |= int(np.count_nonzero(clipped)) > 2
            advance()
        self.distinct = list(firsts.values())

    def __getitem__(self, target: int) -> Corridor:
        if (kept := self._kept.get(int(self.first_equal[target]))) is None:
            return self._compute(target)
        low = kept[0].astype(np.int64)
        return Corridor(low, low + kept[1], kept[2])

    def _compute(self, target: int) -> Corridor:
        try:
            return allowed_outputs(self._members.reference(target, self._request), self._request)
        except InfeasibleError as error:
            raise InfeasibleError(f"Channel {self._members.first_channel(target)}: {error}") from error


def _digest(corridor: Corridor) -> bytes:
    return hashlib.sha256(corridor.low.tobytes() + corridor.high.tobytes() + bytes([corridor.direction + 1])).digest()


def _compact(values: Ints) -> np.ndarray:
    reach = max(int(values.max()), ~int(values.min()))
    return values.astype(np.min_scalar_type(~reach))
