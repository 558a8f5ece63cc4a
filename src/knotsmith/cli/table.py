"""`knotsmith table`."""

from pathlib import Path
from typing import Annotated

from knotsmith.cli.formats import read_format
from knotsmith.cli.output import show
from knotsmith.cli.parameters import Reading, Several
from knotsmith.cli.targets import Activation, Columns, Domain, Word, read_target
from knotsmith.core.spelling import UNSTATED


def table(
    target: Word,
    /,
    *,
    runtime: str,
    dtype: str | None = None,
    input_scale: float | None = None,
    input_zero_point: int | None = None,
    output_scale: float | None = None,
    output_zero_point: int | None = None,
    input: str | None = None,
    output: str | None = None,
    rescale: bool = False,
    domain: Domain = None,
    shape: Annotated[tuple[int, ...] | None, Several] = None,
    activation: Activation = None,
    columns: Columns = None,
    spelling: Reading = UNSTATED,
    name: str | None = None,
    out: Path | None = None,
    force: bool = False,
    json: bool = False,
) -> None:
    """Make a function's lookup table for TOSA or TFLite, with the least worst error.

    Example: knotsmith table gelu --runtime tosa --dtype int8 --input-scale 0.05 --output-scale 0.05 --out build/

    Parameters
    ----------
    runtime
        tosa or tflite.
    dtype
        The type on both sides: int8, int16, or for TFLite uint8.
    input_scale
        A code means scale * (code - zero point).
    input_zero_point
        0 by default.
    output_scale
        The value of one output step.
    output_zero_point
        0 by default.
    input
        Instead of a type and a scale, a format such as s16.12.
    output
        Likewise, such as s16.15.
    rescale
        For TOSA's int16 table: a RESCALE rounds the 16.7 result to int16.
    domain
        Inputs outside this range may give any output.
    shape
        The tensor's shape in the TOSA graph, such as 1 64.
    name
        Starts the names of the files, the C array and the functions.
    out
        The folder for the C header, the NumPy array, the JSON and the TOSA graph.
    force
        Replace files that hold something else, such as an earlier result or an edit.
    json
        Print one JSON object, with the entries.
    """
    from knotsmith.runtimes import runtime_table

    made = runtime_table(
        read_target(target, activation=activation, columns=columns, **spelling.given()),
        read_format("input", input, dtype, input_scale, input_zero_point),
        read_format("output", output, dtype, output_scale, output_zero_point),
        runtime=runtime,
        rescale=rescale,
        domain=domain,
        name=name,
    )
    files, ending = [], "Add --out FOLDER to write the table."
    if out is not None:
        made.write(out, shape=shape, overwrite=force)
        files = [str(out / file) for file in made.files(shape)]
        ending = f"Wrote {', '.join(files)}."
    show("\n".join([made.summary(), ending]), made.fields() | {"files": files}, as_json=json)
