"""`compile`: from a target and two formats to a checked design."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from knotsmith.accuracy.domain import finite, held_outside, read_domain
from knotsmith.accuracy.measurement import CodeErrors
from knotsmith.compiler import fixed, floating, sized_rom, wide
from knotsmith.compiler.design import Design
from knotsmith.compiler.request import MAX_LISTED_BITS, Request
from knotsmith.compiler.search import Candidate
from knotsmith.core.errors import InputError
from knotsmith.core.format import Format
from knotsmith.core.names import check_name, default_name
from knotsmith.core.progress import progress
from knotsmith.core.target import Target
from knotsmith.functions import Samples, as_target

# One kind of unit. It returns the candidates, with the checked winner first, and that winner's errors.
Solver = Callable[[Target, Request, Callable[[], None]], tuple[list[Candidate], CodeErrors]]


def compile(
    target: object,
    input: str | Format | None = None,
    output: str | Format | None = None,
    *,
    name: str | None = None,
    domain: tuple[float, float] | None = None,
    **options: Any,
) -> Design:
    """Find a small circuit for a function, and check it against the function on every input code.

    Args:
        target: a catalogue name, a formula, a curve, `(xs, ys)` samples or a callable.
        input, output: formats such as "s12.8", "bf16", "fp16", "e4m3" or "e5m2". Fixed-point outputs saturate.
        name: of the module, the entity and the C function; by default made from the target's.
        domain: input codes outside it may give any output. Without it, samples and fits hold their end values.
        rounding: "faithful", under 1 ULP, or "correct", at most half an ULP.
        atol, rtol: instead of a rounding, `|y - f| <= atol + rtol * |f|`.
        interpolation: what samples mean between their rows: "linear", the default, or "monotone-cubic".
        monotone: the output never moves against a monotone target.
        exact_tails: a value under 1/8 ULP gives 0, and a tail within 1/8 ULP of a code gives that code.
        flush_subnormals: floating-point formats read and give zero in place of subnormals.
        architecture: "auto", "rom", "multipartite", "linear", "quadratic" or "cubic"; "searched-linear",
            "searched-quadratic" or "searched-cubic"; or a textbook "plain-linear", "plain-quadratic" or "plain-cubic".
        reductions: whether to use symmetry, linear parts and flat tails.
        words: instead of `input`, a plain ROM of this many words, each for an equal cell of `domain`.
        device: "lut4", "lut6", "asic", "blocks" (block RAM and DSPs) or "cpu".
        goal: "area", which for "cpu" is bytes of flash, or "speed".
        effort: "quick", "normal", or "high", which also needs Yosys.
        clock: in MHz. Gives the smallest design found, flip-flops included, that meets it by the delay model of an
            iCE40 HX; with goal="speed", the one of least latency.
        stages: clocks from input to output; by default 0, which is combinational, or as many as `clock` needs.
        interface, lanes: "plain" or "axis" (AXI4-Stream) ports, around this many copies.
    """
    function, words = as_target(target, options.get("interpolation")), options.get("words")
    note = function.readings_note() if isinstance(function, Samples) else None
    is_targets_domain, domain = domain is None, read_domain(domain, function)
    if output is None or (input is None) == (words is None):
        raise InputError(
            "Give an output format and either an input format or words, as in input='s12.8', output='s12.8'."
        )
    request = Request(
        input=sized_rom.address_format(words, domain) if input is None else Format.parse(input),
        output=Format.parse(output),
        name=default_name(function.name) if name is None else check_name(name),
        domain=domain,
        **options,
    )
    request.require_series(1)
    held = None
    # Only a domain that the user gives makes don't-cares. Past a table's own rows, the output holds its end values.
    if is_targets_domain and not words and (holding := held_outside(function, request.input)):
        function, held, request = holding, finite(holding.ends, request.input), replace(request, domain=None)
    with progress(f"Compiling {request.name}") as advance:
        found, errors = _solver(request)(function, request, advance)
    command = request.command(function.name) if isinstance(target, str) else ""
    return Design.of(function.name, request, found, replace(errors, held=held, note=note), command)


def _solver(request: Request) -> Solver:
    if request.input.floating or request.output.floating:
        return floating.solve
    if request.input.bits > MAX_LISTED_BITS:
        return wide.solve
    return sized_rom.solve if request.words else fixed.solve
