"""`knotsmith compile`: one function, or a whole trained network."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from knotsmith.cli.bank import NO_BANK, BankRequest, MoreWords, bank_targets, compile_bank
from knotsmith.cli.formats import with_formats
from knotsmith.cli.network import NetworkArguments, is_network, network_design
from knotsmith.cli.output import show
from knotsmith.cli.parameters import Reading
from knotsmith.cli.targets import Activation, Columns, Domain, Word, read_target
from knotsmith.core.command import command_line, flag
from knotsmith.core.errors import InputError
from knotsmith.core.options import CircuitOptions
from knotsmith.core.ports import PLAIN_PORTS, PortOptions
from knotsmith.core.progress import progress
from knotsmith.core.spelling import UNSTATED

if TYPE_CHECKING:
    from knotsmith.banks import Bank
    from knotsmith.compiler import Design
    from knotsmith.network.design import NetworkDesign


@dataclass(frozen=True, kw_only=True)
class _Formats:
    input: str | None = None
    """The input format: s or u, total bits, a dot, fraction bits. s12.8 covers [-8, 8). Or bf16, fp16, e4m3, e5m2."""
    output: str | None = None
    """The output format. Outputs saturate."""
    dtype: str | None = None
    """The type on both sides: bf16, or int8 with scales. For two types write --input int32 --output int8."""
    input_scale: float | None = None
    """With a type, a code means scale * (code - zero point)."""
    input_zero_point: int | None = None
    """0 by default."""
    output_scale: float | None = None
    """The value of one output step."""
    output_zero_point: int | None = None
    """0 by default."""
    domain: Domain = None
    """Inputs outside this range may give any output."""


@Parameter(name="*", group="One function")
@dataclass(frozen=True, kw_only=True)
class FunctionOptions(CircuitOptions, _Formats):  # in this order, so that the help starts with the formats
    device: str | None = None  # type: ignore[assignment]
    """lut4 (iCE40, ECP5), lut6 (Xilinx), asic, blocks (block RAM and DSPs) or cpu (for the C). By default the one that
    a run was trained for, or else lut4."""
    # Declared again only to give them a negative spelling, which no other flag has.
    exact_tails: Annotated[bool, Parameter(negative="--no-exact-tails")] = CircuitOptions.exact_tails
    reductions: Annotated[bool, Parameter(negative="--no-reductions")] = CircuitOptions.reductions


Ports = Annotated[PortOptions, Parameter(name="*", group="Ports")]
_DEFAULTS = FunctionOptions()
_NETWORK_DEFAULTS = NetworkArguments()


def compile(
    target: Word,
    /,
    *more: MoreWords,
    out: Path = Path("build"),
    name: str | None = None,
    clock: float | None = None,
    stages: int | None = None,
    verify: bool = False,
    synthesize: bool = False,
    activation: Activation = None,
    columns: Columns = None,
    spelling: Reading = UNSTATED,
    ports: Ports = PLAIN_PORTS,
    function: FunctionOptions = _DEFAULTS,
    bank: BankRequest = NO_BANK,
    network: NetworkArguments = _NETWORK_DEFAULTS,
    force: bool = False,
    json: bool = False,
) -> None:
    """Turn a function, a bank of them or a trained network into Verilog, VHDL and C.

    Example: knotsmith compile sigmoid --input s12.8 --output u12.12 --out build/
    A bank: knotsmith compile gelu silu sigmoid tanh --input s16.12 --output s16.12

    Parameters
    ----------
    out
        The folder for the sources, test benches, memory files and report.
    name
        Of the module, the entity and the C function. By default made from the target.
    clock
        In MHz. Gives the smallest design found, flip-flops included, that meets it by the delay model of an iCE40 HX.
    stages
        Clocks from input to output. By default as many as --clock needs; without that 0, which is combinational, or
        1 for a bank in a RAM.
    verify
        Also run the printed sources through each simulator and C compiler that is installed.
    synthesize
        Also count cells with Yosys, and time the design with nextpnr.
    force
        Replace files that hold something else, such as an earlier result or an edit.
    json
        Print one JSON object.
    """
    reading: dict[str, Any] = {"activation": activation, "columns": columns, **spelling.given()}
    common = _given(name=name, clock=clock, stages=stages, device=function.device) | ports.changed()
    design: Design | Bank | NetworkDesign
    command = estimate = ""  # A function and a bank know their own command, and their summary has their estimates.
    if activation is None and not more and (network.calibration or is_network(target)):
        _refuse_function_options(target, _changed(function) | _changed(bank) | _given(columns=columns))
        design = network_design(Path(target), network, spelling, **common)
        checks = _given(verify=verify or None, synthesize=synthesize or None)
        command = command_line(["compile", Path(target)], network.given() | reading | common | {"out": out} | checks)
        estimate = _estimated_rate(design)
    elif network.given():
        raise InputError(
            f"{flag(next(iter(network.given())))} applies to a whole run or an .onnx file. For one "
            "function give --input and --output."
        )
    elif (targets := bank_targets((target, *more), bank, reading)) is not None:
        design = compile_bank((target, *more), targets, bank, reading, common | with_formats(_changed(function)), out)
    else:
        design = _function(target, function, reading, common)
    if verify or synthesize:
        design.require_room(out, overwrite=force)
    verification = design.verify() if verify else None
    synthesis = design.synthesize() if synthesize else None
    design.write(out, overwrite=force, command=command, verification=verification, synthesis=synthesis)
    written = f"Wrote {out / design.name}.v, .vhd, .c and .h, test benches, and {design.report_in(out)}."
    lines = [str(line) for line in (design, verification, synthesis or estimate or None, written) if line is not None]
    results = {
        "verification": None if verification is None else asdict(verification),
        "synthesis": synthesis and synthesis.fields(),
        "out": str(out),
    }
    show("\n".join(lines), design.fields() | results, as_json=json)


def _estimated_rate(design: "NetworkDesign") -> str:
    """Empty where there is no rate to give, or where the summary has it."""
    with progress("Building the circuit"):
        rate = design.estimates["clock_mhz"]
    return "" if design.device == "cpu" or design.clocking else f"About {rate} MHz on an iCE40 HX, by estimate."


def _function(target: str, options: FunctionOptions, reading: dict[str, Any], common: dict[str, Any]) -> "Design":
    source = read_target(target, **reading)
    chosen = with_formats(asdict(replace(options, device=CircuitOptions.device)))
    if chosen["input"] is not None and options.words is not None:
        raise InputError("--words makes a ROM whose input is an address. Leave out --input, or --words.")
    if chosen["output"] is None or (chosen["input"] is None and options.words is None):
        raise InputError(
            f"The format of the {'output' if chosen['input'] or options.words else 'input'} is missing. Give both, as "
            "in --input s12.8 --output s12.8 (12 bits, 8 of them after the point) or --input bf16 --output bf16."
        )

    from knotsmith import compiler

    design = compiler.compile(source, **chosen | common)
    return replace(design, command=design.request.command(target, **reading))


def _given(**options: Any) -> dict[str, Any]:
    return {option: value for option, value in options.items() if value is not None}


def _changed(options: FunctionOptions | BankRequest) -> dict[str, Any]:
    defaults = asdict(type(options)())
    return {option: value for option, value in asdict(options).items() if value != defaults[option]}


def _refuse_function_options(path: str, given: dict[str, Any]) -> None:
    if misplaced := [option for option in given if option != "device"]:
        raise InputError(
            f"{flag(misplaced[0])} applies to one function, and {path} is a whole network. "
            "Leave the option out, or pick one of a run's curves with --activation, such as 0:0."
        )
