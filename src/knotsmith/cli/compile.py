"""`knotsmith compile`: one function, or a whole trained network."""

import os
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from knotsmith.cli.output import show
from knotsmith.cli.targets import Activation, Columns, Decimal, Domain, Word, read_target
from knotsmith.core.command import command_line
from knotsmith.core.errors import InputError
from knotsmith.core.options import CircuitOptions
from knotsmith.core.ports import PLAIN_PORTS, PortOptions
from knotsmith.core.progress import progress

if TYPE_CHECKING:
    from knotsmith.compiler import Design
    from knotsmith.network import NetworkDesign


@dataclass(frozen=True, kw_only=True)
class _Ports:
    input: str | None = None
    """The input format: s or u, total bits, a dot, fraction bits. s12.8 covers [-8, 8)."""
    output: str | None = None
    """The output format. Outputs saturate."""
    domain: Domain = None
    """Inputs outside this range may give any output."""


@Parameter(name="*", group="One function")
@dataclass(frozen=True, kw_only=True)
class FunctionOptions(CircuitOptions, _Ports):  # in this order, so that the help starts with the ports
    # Declared again only to give them a negative spelling, which no other flag has.
    exact_tails: Annotated[bool, Parameter(negative="--no-exact-tails")] = CircuitOptions.exact_tails
    reductions: Annotated[bool, Parameter(negative="--no-reductions")] = CircuitOptions.reductions


Ports = Annotated[PortOptions, Parameter(name="*", group="Ports")]
_DEFAULTS = FunctionOptions()
_ESTIMATE = "About {lut4:,} LUT4s and {clock_mhz} MHz on an iCE40 HX, by estimate."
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
    ports: Ports = PLAIN_PORTS,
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
        Replace files that hold something else, such as an earlier result or an edit.
    json
        Print one JSON object.
    """
    reading: dict[str, Any] = {"activation": activation, "columns": columns, "decimal": decimal}
    design: Design | NetworkDesign
    estimate = None
    if activation is None and _is_run(target):
        design = replace(_network(target, asdict(function) | reading, name, stages, bits, max_loss), ports=ports)
        options = {"name": name, "bits": bits, "max_loss": max_loss, "stages": stages or None, "out": out}
        options |= ports.changed() | {"verify": verify or None, "synthesize": synthesize or None}
        write = partial(design.write, command=command_line(["compile", Path(target)], options))
        with progress("Building the circuit"):
            estimate = _ESTIMATE.format(**design.estimates)
    elif bits is None and max_loss is None:
        design = _function(target, function, reading, name, stages, ports)
        write = partial(design.write)
    else:
        raise InputError("--bits and --max-loss apply to a whole run. For one function give --input and --output.")
    if verify or synthesize:
        design.require_room(out, overwrite=force)
    verification = design.verify() if verify else None
    synthesis = design.synthesize() if synthesize else None
    write(out, overwrite=force, verification=verification, synthesis=synthesis)
    written = f"Wrote {out / design.name}.v, .vhd, .c and .h, test benches, and {design.report_in(out)}."
    checks = {
        "verification": None if verification is None else asdict(verification),
        "synthesis": synthesis and synthesis.fields(),
    }
    text = "\n".join(str(line) for line in (design, verification, synthesis or estimate, written) if line is not None)
    show(text, design.fields() | checks | {"out": str(out)}, as_json=json)


def _function(
    target: str, options: FunctionOptions, reading: dict[str, Any], name: str | None, stages: int, ports: PortOptions
) -> "Design":
    source = read_target(target, **reading)
    if options.output is None or (options.input is None) == (options.words is None):
        raise InputError("Give --output and one of --input and --words, as in --input s12.8 --output s12.8.")

    from knotsmith import compiler

    design = compiler.compile(source, name=name, stages=stages, **asdict(options), **asdict(ports))
    return replace(design, command=design.request.command(target, **reading))


def _network(
    folder: str, others: dict[str, Any], name: str | None, stages: int, bits: int | None, max_loss: float | None
) -> "NetworkDesign":
    """`others` are the options that only a function takes."""
    if given := [option for option, value in others.items() if value != getattr(_DEFAULTS, option, None)]:
        raise InputError(
            f"--{given[0]} applies to one function, and {folder} is a trained run. Pick a curve with --activation, "
            "such as 0:0, or leave the option out for the whole network, as Verilog, VHDL and C."
        )
    from knotsmith.training.hardware import compile_run
    from knotsmith.training.run import load_run

    return compile_run(load_run(folder), bits, max_loss=max_loss, stages=stages, name=name or "network")


def _is_run(word: str) -> bool:
    if not os.path.isdir(word):  # noqa: PTH112  # Path.is_dir raises on a long formula
        return False
    from knotsmith.training.run import is_run

    return is_run(word)
