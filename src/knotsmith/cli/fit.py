"""`knotsmith fit`."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from knotsmith.cli.inputs import read_array
from knotsmith.cli.output import show
from knotsmith.cli.parameters import Reading, Several
from knotsmith.cli.targets import Activation, Columns, Domain, Interpolation, Word, read_target
from knotsmith.core.errors import InputError, require_choice
from knotsmith.core.files import write_file
from knotsmith.core.spelling import UNSTATED

if TYPE_CHECKING:
    from knotsmith.fitting import Fit


def fit(
    target: Word,
    /,
    *,
    domain: Domain = None,
    atol: Annotated[list[float] | None, Several] = None,
    rtol: Annotated[list[float] | None, Several] = None,
    segments: Annotated[list[int] | None, Several] = None,
    degree: int = 1,
    jumps: bool = False,
    objective: Literal["max", "l2"] = "max",
    inputs: Path | None = None,
    activation: Activation = None,
    columns: Columns = None,
    spelling: Reading = UNSTATED,
    interpolation: Interpolation = None,
    out: Path | None = None,
    name: str | None = None,
    c_type: Literal["double", "float"] = "double",
    force: bool = False,
    json: bool = False,
) -> None:
    """Split a function into the fewest segments that meet a tolerance, and prove the bound.

    Example: knotsmith fit sigmoid --domain -5 5 --atol 1e-3 --out sigmoid.json
    A sweep: knotsmith fit sigmoid --domain -5 5 --atol 1e-2 1e-3 1e-4

    Args:
        domain: The two ends, which may be -inf and inf. Samples and curves bring their own.
        atol: The absolute tolerance. Several values make a sweep.
        rtol: The relative tolerance. Several values make a sweep.
        segments: A count to get the least error from. Several values make a sweep.
        degree: Of each segment, 0 to 3.
        jumps: Allow jumps at the breakpoints.
        objective: With --segments, the error to minimise: the worst, or the mean square.
        inputs: For --objective l2, a .npy array of real inputs to weigh the error by.
        out: A .json, .csv, .c, .svg, .png or .html file, or a folder for all of them. A sweep writes a .csv.
        name: Of the C function, and of the files in a folder.
        c_type: The C function's type.
        force: Replace files that hold something else, such as an earlier result or an edit.
        json: Print one JSON object.
    """
    from knotsmith import fitting
    from knotsmith.fitting.result import SUFFIXES

    choices: list[Any] = [values or [None] for values in (atol, rtol, segments)]
    requests = list(product(*choices))
    if out and len(requests) > 1 and out.suffix.lower() != ".csv":
        raise InputError(f"A sweep saves one table, and {out} is not a .csv file. Name one, or fit one tolerance.")
    if out and out.suffix and not out.is_dir():
        require_choice("kind of file", out.suffix.lower(), SUFFIXES)
    function = read_target(
        target, activation=activation, columns=columns, **spelling.given(), interpolation=interpolation
    )
    weights = read_array(inputs) if inputs else None
    curves = [
        fitting.fit(
            function,
            domain,
            atol=absolute,
            rtol=relative,
            segments=count,
            degree=degree,
            continuous=not jumps,
            objective=objective,
            inputs=weights,
        )
        for absolute, relative, count in requests
    ]
    if len(curves) > 1:
        _show_sweep(curves, out, force, json)
        return
    (curve,) = curves
    written = [str(path) for path in curve.write(out, name=name, c_type=c_type, overwrite=force)] if out else []
    text = f"{curve.summary()}\nwrote {', '.join(written)}" if out else str(curve)
    show(text, curve.fields() | {"files": written}, as_json=json)


def _show_sweep(curves: list["Fit"], out: Path | None, force: bool, json: bool) -> None:
    from knotsmith.fitting.export import aligned, csv_text

    fits = [curve.fields() for curve in curves]
    header = ["atol", "rtol", "segments", "max_error", "worst_x", "status", "optimal"]
    rows = [[fields[key] for key in header] for fields in fits]
    if out:
        write_file(out, csv_text(header, rows), overwrite=force)
    cells = [[f"{value:.4g}" if isinstance(value, float) else str(value).lower() for value in row] for row in rows]
    show("\n".join(aligned([header, *cells])), {"fits": fits}, as_json=json)
