"""A ROM of a chosen size over a chosen range, whose words each serve a whole cell of real inputs."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.domain import Held
from knotsmith.accuracy.measurement import CodeErrors, measure
from knotsmith.accuracy.reference import FAITHFUL, Reference
from knotsmith.accuracy.repeats import require_agreement
from knotsmith.compiler.fixed import monotone_part
from knotsmith.compiler.request import Request
from knotsmith.compiler.search import Candidate, candidates
from knotsmith.compiler.winner import choose
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InfeasibleError, InputError, require_integer
from knotsmith.core.format import Format
from knotsmith.core.target import Target
from knotsmith.report import decimate

MAX_WORDS = 1 << 16
_POINTS = 65  # in each cell, both edges included


def solve(target: Target, request: Request, advance: Callable[[], None]) -> tuple[list[Candidate], CodeErrors]:
    assert request.words
    assert request.domain
    input, output = request.input, request.output
    target = Held(target, request.domain)  # The first address's value can round to just outside the range.
    x, values = _cell_values(target, input, output, request.words)
    reference = Reference.of(target, input, output, (x[0, 0], x[-1, 0]))
    require_agreement(reference, FAITHFUL, "within one output step")
    corridor = _cell_corridor(values, input)
    corridor = monotone_part(corridor, reference) if request.monotone else corridor
    job = replace(request.job, architectures=["rom"], reductions=False)
    found, outputs = choose(candidates(corridor, job, advance), corridor, request, advance)
    x, values, held = x.ravel(), values.ravel(), np.repeat(outputs[: request.words], _POINTS)
    kept = decimate(held - values, bins=600)
    trace = [series.tolist() for series in (x[kept], output.decode(values[kept]), output.decode(held[kept]))]
    between = float(np.abs(held - values).max())
    return found, replace(measure(reference, outputs, None), between_ulp=between, trace=trace)


def address_format(words: object, domain: tuple[float, float] | None) -> Format:
    """The address is the cell's number: from the middle, in two's complement, if 2**n words lie evenly about 0."""
    words = require_integer("words", words, 2, MAX_WORDS)
    if domain is None or not math.isfinite(domain[1] - domain[0]):
        raise InputError(f"words={words} needs a finite range to cover. Add a domain, such as domain=(-5, 5).")
    low, high = domain
    bits, step = max((words - 1).bit_length(), 2), (high - low) / words
    if low == -high and words == 1 << bits:
        return Format(bits, True, step)
    return Format(bits, False, step, -low / step)


def addresses(x: Floats, input: Format) -> Ints:
    """The cell that each real input falls in. One that rounding leaves a hair under an edge counts as on it."""
    return input.encode(input.decode(np.floor(x / input.scale + input.zero_point + 1e-9)))


def caveat(request: Request, errors: CodeErrors) -> str:
    assert errors.between_ulp is not None
    origin, step = float(request.input.decode(0)), request.output.scale
    shifted = f"(x {'-' if origin > 0 else '+'} {abs(origin):.9g})" if origin else "x"
    return (
        f"The address is floor({shifted} / {request.input.scale:.9g}). The worst error is "
        f"{errors.max_error_ulp * step:.3g} on the addresses and "
        f"{errors.between_ulp * step:.3g} between them (sampled)."
    )


def _cell_values(target: Target, input: Format, output: Format, words: int) -> tuple[Floats, Floats]:
    """Real inputs across each cell, and the clipped target there in output codes; both (words, points)."""
    x = input.decode(input.codes()[:words, None] + np.linspace(0, 1 - 2.0**-30, _POINTS))
    values = np.clip(target(x) / output.scale + output.zero_point, output.min_code, output.max_code)
    if np.isnan(values).any():
        raise InfeasibleError(
            f"{target.name} is undefined at x = {x[np.isnan(values)][0]:g}. Choose a domain on which it is defined."
        )
    return x, values


def _cell_corridor(values: Floats, input: Format) -> Corridor:
    """The middle of a cell's values gives it the least worst error. Addresses past the last word repeat it."""
    words: Ints = np.rint((values.min(axis=1) + values.max(axis=1)) / 2).astype(np.int64)
    words = np.pad(words, (0, (1 << input.bits) - len(words)), "edge")
    return Corridor(words, words)
