"""`runtime_table`: from a target and two quantisations to a runtime's table."""

import numpy as np

from knotsmith.accuracy.domain import read_domain
from knotsmith.accuracy.reference import FAITHFUL, NEAREST, Reference
from knotsmith.accuracy.repeats import require_agreement
from knotsmith.accuracy.settled import SETTLED
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.format import Format
from knotsmith.core.names import check_name, default_name
from knotsmith.core.progress import progress
from knotsmith.functions import as_target
from knotsmith.runtimes.interpolation import STEP, best_entries
from knotsmith.runtimes.lookup import TableOperator
from knotsmith.runtimes.table import Errors, RuntimeTable


def runtime_table(
    target: object,
    input: str | Format,
    output: str | Format,
    *,
    runtime: str,
    rescale: bool = False,
    domain: tuple[float, float] | None = None,
    name: str | None = None,
) -> RuntimeTable:
    """The table with the least worst error under a runtime's own lookup, measured on every input code.

    Where the function is 0 at 0, and the table has an entry there, the table gives exactly 0.

    Args:
        target: a catalogue name, a formula, a curve, `(xs, ys)` samples or a callable.
        input, output: such as `Format(8, scale=0.05, zero_point=-3)` or "s16.12". Both are int8, or both int16, or
            for TFLite both uint8. Outputs saturate.
        runtime: "tosa" or "tflite".
        rescale: for TOSA at 16 bits, whether a RESCALE rounds the TABLE's 16.7 result to int16.
        domain: input codes outside it may give any output. Samples and fits bring their own.
        name: starts the names of the files, the C array and the functions; by default made from the target's.
    """
    input, output = (Format.parse(form).require_fixed("A runtime table") for form in (input, output))
    lookup = TableOperator(runtime, input, output, bool(rescale))
    function = as_target(target)
    reference = Reference.of(function, lookup.input, lookup.output, read_domain(domain, function))
    require_agreement(reference, FAITHFUL, "within one output step")
    if lookup.interpolates:
        with progress("Choosing the entries") as advance:
            values = reference.clipped()
            entries = best_entries(values, rounded=not lookup.is_wide, fixed=_origin(lookup, values), advance=advance)
    else:
        entries = np.roll(_nearest(reference), lookup.rotation)
    name = default_name(function.name, "_table") if name is None else check_name(name, "_table")
    return RuntimeTable(function.name, name, lookup, entries, _measure(lookup, entries, reference))


def _origin(lookup: TableOperator, values: Floats) -> dict[int, int]:
    """The entry that keeps f(0) = 0 exact, if there is one. Padding and dead neurons would all collect its error."""
    position, zero = int(lookup.input.zero_point) - lookup.input.min_code, int(lookup.output.zero_point)
    return {position // STEP: zero} if position % STEP == 0 and abs(values[position] - zero) < SETTLED else {}


def _nearest(reference: Reference) -> Ints:
    """Correctly rounded outputs, with ties away from the zero point as in TFLite. The domain's ends extend outwards."""
    allowed, cared = reference.corridor(NEAREST), np.flatnonzero(reference.cared)
    outputs = np.where(reference.values > reference.output.zero_point, allowed.high, allowed.low)
    return outputs[np.clip(np.arange(len(outputs)), cared[0], cared[-1])]


def _measure(lookup: TableOperator, entries: Ints, reference: Reference) -> Errors:
    codes, exact = lookup.input.codes()[reference.cared], reference.clipped()[reference.cared]
    error = np.abs(lookup.run(entries, codes) / lookup.steps_per_code - exact)
    return Errors(
        float(error.max()),
        float(lookup.input.decode(codes[error.argmax()])),
        float(np.sqrt(np.mean(error**2))),
        len(codes),
        int(np.count_nonzero(np.abs(reference.values[reference.cared] - exact) > 1)),
    )
