"""A bank that is each function's own unit behind a multiplexer. It works in any format that one function can have."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from knotsmith import compiler
from knotsmith.banks.choosing import Chooser, bank_circuit
from knotsmith.circuit import graph
from knotsmith.circuit.evaluate import evaluate, with_each_select
from knotsmith.circuit.timing import delay
from knotsmith.compiler.cost import parts_of
from knotsmith.compiler.request import Request
from knotsmith.compiler.search import Candidate
from knotsmith.compiler.winner import laid_out
from knotsmith.core.arrays import Ints
from knotsmith.core.errors import VerificationError
from knotsmith.core.target import Target

SEPARATE = "separate"  # the architecture's name


def own_units(targets: Sequence[Target], request: Request) -> list[compiler.Design]:
    # The targets have their interpolation already, and only the whole bank has channels to step through.
    options = {field.name: getattr(request, field.name) for field in fields(request)}
    options.update(interpolation=None, serial=False)
    return [compiler.compile(target, **options) for target in targets]


def multiplexed(units: Sequence[compiler.Design], sections: Ints, request: Request) -> Candidate:
    """Channel k is `units[sections[k]]`, on every code that the unit's own test bench has."""
    chooser, x = Chooser(sections), graph.port(request.input)
    y = chooser.choose([unit.circuit.instantiate([x], f"f{k}_")[0] for k, unit in enumerate(units)], "selected")
    circuit = laid_out(bank_circuit(x, chooser.select, y, request.input, request.output, len(sections)), request)
    for channel, unit in enumerate(units[section] for section in sections):
        codes = unit.input.codes() if unit.hardware.test_codes is None else unit.hardware.test_codes[:, 0]
        if (evaluate(circuit, with_each_select(codes, np.array([channel])))[:, 0] != unit.evaluate(codes)).any():
            raise VerificationError(
                f"Channel {channel} of the bank differs from its own unit. Please report this as a fault in knotsmith."
            )
    summary = f"{' or '.join(dict.fromkeys(unit.architecture for unit in units))} units behind a multiplexer"
    return Candidate(
        SEPARATE, (), summary, request.priced.cost(parts_of(circuit, request.priced)), delay(circuit), circuit
    )
