"""`knotsmith compile`: one function, or a whole run by way of `cli.network`."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from knotsmith.cli.network import compile_run
from knotsmith.cli.output import show
from knotsmith.cli.targets import Activation, Columns, Decimal, Domain, Word, read_target
from knotsmith.core.errors import InputError


@Parameter(name="*", group="One function")
@dataclass(frozen=True, kw_only=True)
class FunctionOptions:
    input: str | None = None
    """The input format: s or u, total bits, a dot, fraction bits. s12.8 covers [-8, 8)."""
    output: str | None = None
    """The output format. Outputs saturate."""
    domain: Domain = None
    """Inputs outside this range may give any output."""
    rounding: str = "faithful"
    """faithful (under 1 ULP) or correct (at most half an ULP)."""
    atol: float | None = None
    """An absolute tolerance, instead of a rounding."""
    rtol: float | None = None
    """A relative tolerance, added to --atol."""
    monotone: bool = False
    """Never let the output move against a monotone target."""
    architecture: str = "auto"
    """auto, rom, multipartite, linear, quadratic, cubic, or a textbook plain-linear, plain-quadratic, plain-cubic."""
    reductions: Annotated[bool, Parameter(negative="--no-reductions")] = True
    """Use symmetry, linear parts and flat tails."""
    words: int | None = None
    """Instead of --input: a plain ROM of this many words over --domain."""
    device: str = "lut4"
    """lut4 (iCE40, ECP5), lut6 (Xilinx), asic, blocks (block RAM and DSPs) or cpu (for the C)."""
    goal: str = "area"
    """area or speed."""
    effort: str = "normal"
    """quick, normal, or high, which synthesises the best candidates with Yosys."""


_DEFAULTS = FunctionOptions()
Network = Parameter(group="A whole network")


def compile(
    target: Word,
    /,
    *,
    out: Path = Path("build"),
    name: str | None = None,
    stages: int = 0,
    verify: bool = False,
    synthesize: bool = False,
    activation: Activation = None,
    columns: Columns = None,
    decimal: Decimal = None,
    function: FunctionOptions = _DEFAULTS,
    bits: Annotated[int | None, Network] = None,
    max_loss: Annotated[float | None, Network] = None,
    force: bool = False,
    json: bool = False,
) -> None:
    """Turn a function or a trained network into Verilog, VHDL and C.

    Example: knotsmith compile sigmoid --input s12.8 --output u12.12 --out build/

    Parameters
    ----------
    out
        The folder for the sources, test benches, memory files and report.
    name
        Of the module, the entity and the C function. By default made from the target.
    stages
        Clocks from input to output; 0 is combinational. More stages give a higher clock rate.
    verify
        Also run the printed sources through each simulator and C compiler that is installed.
    synthesize
        Also count cells with Yosys, and time the design with nextpnr.
    bits
        The width of the inputs and the activations; 8 by default.
    max_loss
        Instead of --bits: find the fewest bits whose test error is within this loss of the float model's.
    force
        Replace files that knotsmith did not write, or that were edited since.
    json
        Print one JSON object.
    """
    if activation is None and function == _DEFAULTS and _is_run(target):
        checks: dict[str, Any] = {"verify": verify, "synthesize": synthesize, "force": force, "as_json": json}
        return compile_run(Path(target), out=out, name=name, bits=bits, max_loss=max_loss, stages=stages, **checks)
    if bits is not None or max_loss is not None:
        raise InputError("--bits and --max-loss apply to a whole run. For one function give --input and --output.")
    reading: dict[str, Any] = {"activation": activation, "columns": columns, "decimal": decimal}
    source = read_target(target, **reading)
    if function.output is None or (function.input is None) == (function.words is None):
        raise InputError("Give --output and one of --input and --words, as in --input s12.8 --output s12.8.")

    from knotsmith import compiler

    design = compiler.compile(source, name=name, stages=stages, **asdict(function))
    design = replace(design, command=design.request.command(target, **reading))
    verification = design.verify() if verify else None
    synthesis = design.synthesize() if synthesize else None
    design.write(out, overwrite=force, verification=verification, synthesis=synthesis)
    written = f"Wrote {out / design.name}.v, .vhd, .c and .h, test benches, and {out / 'report.html'}."
    checks = {
        "verification": None if verification is None else asdict(verification),
        "synthesis": synthesis and synthesis.fields(),
    }
    text = "\n".join(str(line) for line in (design, verification, synthesis, written) if line is not None)
    show(text, design.fields() | checks | {"out": str(out)}, as_json=json)


def _is_run(word: str) -> bool:
    if not os.path.isdir(word):  # noqa: PTH112  # Path.is_dir raises on a long formula
        return False
    from knotsmith.training.run import is_run

    return is_run(word)
