"""`knotsmith.compile`: one target goes to the compiler, and several become a bank."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from knotsmith import compiler
from knotsmith.banks.bank import Bank
from knotsmith.banks.check import BankErrors, check
from knotsmith.banks.layout import row_table_bits
from knotsmith.banks.logic import shared_cores
from knotsmith.banks.members import Corridors, Members, is_several
from knotsmith.banks.planning import plan
from knotsmith.banks.separate import multiplexed, own_units
from knotsmith.banks.stand_ins import with_stand_ins
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import tighten, with_each_select
from knotsmith.circuit.timing import delay
from knotsmith.compiler import polynomial
from knotsmith.compiler.clocked import best_for_clock, clocking_of, for_each_goal, logic_cost, without_clock
from knotsmith.compiler.description import CandidateSummary
from knotsmith.compiler.request import MAX_LISTED_BITS, Request
from knotsmith.compiler.search import Candidate, merit
from knotsmith.compiler.winner import laid_out
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError, require_choice, require_integer
from knotsmith.core.format import Format
from knotsmith.core.names import check_name, default_name
from knotsmith.core.options import BankOptions
from knotsmith.core.progress import progress
from knotsmith.functions import read_domain

MAX_CHECKED_CODES = 1 << 31  # channels times input codes

_FEW = 16  # different curves, up to which the coefficients are logic by default
_MAX_AS_LOGIC = 64  # different curves, when logic is asked for
_MAX_SHARED_CODES = 1 << 24  # channels times input codes, for one core with its coefficients as logic
_TABLE_BITS = 10  # up to this many input bits, a plain table for each function may beat a shared polynomial


def compile(
    target: object, input: str | Format | None = None, output: str | Format | None = None, **options: Any
) -> compiler.Design | Bank:
    """A list of targets or a whole `Spline` layer gives a `Bank`, which also takes these:

    memory: "logic" or "ram" for the coefficients; by default logic for up to 16 functions, and a RAM otherwise.
    write_port: lets a chip load other curves into the RAM, as `Bank.reloaded` makes them.
    headroom: with a write port, how many times each segment is halved to leave room for them; 1 by default.
    """
    for_banks = {field.name: options.pop(field.name) for field in fields(BankOptions) if field.name in options}
    if not is_several(target) and BankOptions(**for_banks) == BankOptions():
        return compiler.compile(target, input, output, **options)
    return compile_bank(target, input, output, **for_banks, **options)


compile.__doc__ = f"{compiler.compile.__doc__}\n    {compile.__doc__}"


def compile_bank(
    targets: object,
    input: str | Format | None,
    output: str | Format | None,
    *,
    name: str | None = None,
    domain: tuple[float, float] | None = None,
    stages: int | None = None,
    **options: Any,
) -> Bank:
    chosen = BankOptions(**{f.name: options.pop(f.name) for f in fields(BankOptions) if f.name in options})
    members = Members.read(targets, options.get("interpolation"))
    if input is None or output is None or options.get("words") is not None:
        raise InputError("A bank needs an input and an output format, such as s12.8 and s12.8, and takes no words.")
    wants_ram, headroom = _wants_ram(members, chosen), None
    if chosen.write_port:
        headroom = 1 if chosen.headroom is None else require_integer("headroom", chosen.headroom, 0, 8)
        if stages == 0:
            raise InputError("A write port needs a clock, and stages=0 has none. Give 1 stage or more.")
    request = Request(
        input=Format.parse(input),
        output=Format.parse(output),
        name=_default_name(members) if name is None else check_name(name),
        domain=None if domain is None else read_domain(domain),
        stages=stages,
        **options,
    )
    request.require_series(members.channels)
    with progress(f"Compiling {request.name}") as advance:
        if request.input.bits > MAX_LISTED_BITS or request.input.floating or request.output.floating:
            bank = _of_own_units(members, request, chosen)
        else:
            _require_checkable(members, request)
            # A curve moved at random would not be monotone.
            sized_for = with_stand_ins(members) if chosen.write_port and not request.monotone else members
            corridors = Corridors(sized_for, request, advance, merge=not chosen.write_port)
            if wants_ram or (chosen.memory == "auto" and len(corridors.distinct) > _FEW):
                # Block RAM has a register on its output.
                request = replace(request, stages=1) if stages is None and not request.clock else request
                bank = _in_ram(members, corridors, request, headroom, advance)
            else:
                bank = _in_logic(members, corridors, request, advance)
        bank = replace(bank, clocking=clocking_of(bank.circuit, bank.request, bank.winner.cost))
    if isinstance(targets, list | tuple) and all(isinstance(word, str) for word in targets):
        return replace(bank, command=bank.repeating([target.name for target in members.targets], chosen))
    return bank


def _wants_ram(members: Members, chosen: BankOptions) -> bool:
    require_choice("memory", chosen.memory, ("auto", "logic", "ram"))
    if chosen.write_port and chosen.memory == "logic":
        raise InputError("A write port needs a RAM. Leave out memory='logic', or the write port.")
    if chosen.headroom is not None and not chosen.write_port:
        raise InputError("headroom is for curves that are loaded later. Add write_port=True (--write-port).")
    return bool(chosen.write_port) or chosen.memory == "ram" or (chosen.memory == "auto" and members.has_layer)


def _require_checkable(members: Members, request: Request) -> None:
    if (codes := members.channels << request.input.bits) > MAX_CHECKED_CODES:
        raise InputError(
            f"{members.channels:,} channels of {request.input} have {codes:,} codes, and a bank checks at most "
            f"{MAX_CHECKED_CODES:,}. Use fewer input bits, or several banks."
        )


def _default_name(members: Members) -> str:
    names = [target.name for target in members.targets]
    return default_name(" ".join(names if len(names) <= _FEW and not members.has_layer else names[:1]) + " bank")


def _of_own_units(members: Members, request: Request, chosen: BankOptions) -> Bank:
    """For floating point and wide inputs, where most of a unit is the logic around its core."""
    if members.channels > _FEW or chosen.memory == "ram" or chosen.write_port:
        raise InputError(
            f"From {request.input} to {request.output} a bank has at most {_FEW} channels, and no RAM. For more, use "
            f"fixed-point formats with an input of at most {MAX_LISTED_BITS} bits."
        )
    targets = [target for k, target in enumerate(members.targets) if target not in members.targets[:k]]
    sections = np.array([targets.index(members.targets[k]) for k in members.owners])
    choices = [own_units(targets, each) for each in without_clock(request)]
    found = [multiplexed(units, sections, request) for units in choices]
    best = _best(found, request, lambda circuit: circuit)
    units = next(units for units, candidate in zip(choices, found, strict=True) if candidate is best)
    errors = BankErrors.of(members, lambda k: units[sections[k]].errors)
    return _bank_of(best, sections, errors, request)


def _best(found: list[Candidate], request: Request, finished: Callable[[Circuit], Circuit]) -> Candidate:
    if request.clock:
        return best_for_clock(found, request, finished)[0]
    return min(found, key=lambda candidate: merit(candidate, request.priced))


def _bank_of(found: Candidate, sections: Ints, errors: BankErrors, request: Request) -> Bank:
    """A bank that has no RAM."""
    cost, time = round(found.cost, 1), round(found.delay, 1)
    winner = CandidateSummary(found.architecture, found.reductions, found.summary, cost, time, measured=None)
    rows = tuple(sections.tolist())
    return Bank(request, errors, winner, layout=None, rows=rows, write_port=False, command="", circuit=found.circuit)


def _in_logic(members: Members, corridors: Corridors, request: Request, advance: Callable[[], None]) -> Bank:
    distinct = corridors.distinct
    if len(distinct) > _MAX_AS_LOGIC:
        raise InputError(
            f"{len(distinct):,} different curves are too many for logic, which takes {_MAX_AS_LOGIC}. Use memory='ram'."
        )
    sections = np.searchsorted(distinct, corridors.first_equal[members.owners])
    found: list[Candidate] = []
    if 1 << (request.input.bits + (members.channels - 1).bit_length()) <= _MAX_SHARED_CODES:
        each = [corridors[target] for target in distinct]
        found = for_each_goal(lambda job: shared_cores(each, sections, job, advance), request)
    shared = {candidate.circuit for candidate in found}

    def finished(circuit: Circuit) -> Circuit:
        if circuit not in shared:
            return circuit
        selects = np.arange(circuit.inputs[1].high + 1)
        return laid_out(tighten(circuit, with_each_select(request.input.codes(), selects)), request)

    if not found or request.input.bits <= _TABLE_BITS:
        targets = [members.targets[k] for k in distinct]
        found += [multiplexed(own_units(targets, goal), sections, request) for goal in without_clock(request)]
    best = _best(found, request, finished)
    best = replace(best, circuit=finished(best.circuit))
    errors = check(best.circuit, members, corridors, request, advance)
    return _bank_of(best, sections, errors, request)


def _in_ram(
    members: Members, corridors: Corridors, request: Request, headroom: int | None, advance: Callable[[], None]
) -> Bank:
    """`headroom` is None for a bank with no write port."""
    if request.architecture not in ("auto", *polynomial.NAMES.values()):
        raise InputError(f"A bank in a RAM is linear, quadratic or cubic, and not {request.architecture}. Choose one.")
    job = without_clock(request)[0].job
    # The logic around a RAM is left to synthesis.
    layout, words = plan(corridors, replace(job, device=replace(job.device, lut_inputs=0)), headroom, advance)
    rows = np.searchsorted(corridors.distinct, corridors.first_equal[members.owners])
    words = words[: rows.max() + 1]  # Any others are for stand-ins.
    saved_bits = (members.channels - len(words)) * len(layout.starts) * layout.word_bits
    if headroom is None and saved_bits < row_table_bits(rows):
        # So few curves are equal that a table from channels to rows would take more bits than it saves.
        words, rows = words[rows], np.arange(members.channels)
    writable = headroom is not None
    circuit = layout.circuit(words, rows, request.input, request.output, writable=writable)
    sizes = layout.sizes(request.input).tolist()
    lengths = " to ".join(f"{1 << size:,}" for size in sorted({min(sizes), max(sizes)}))
    winner = CandidateSummary(
        polynomial.NAMES[len(layout.widths) - 1],
        ("saturation",) * layout.clips,
        f"{len(layout.starts):,} segment{'s' * (len(layout.starts) > 1)} of {lengths} codes for each curve",
        round(logic_cost(circuit, request), 1),
        round(delay(circuit), 1),
        measured=None,
    )
    errors = check(circuit, members, corridors, request, advance)
    return Bank(request, errors, winner, layout, tuple(rows.tolist()), write_port=writable, command="", circuit=circuit)
