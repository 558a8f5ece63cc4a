"""Running a finished bank on every code of every channel, against the targets themselves."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knotsmith.accuracy.measurement import CodeErrors, measure
from knotsmith.banks.members import Corridors, Members
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate, with_each_select
from knotsmith.compiler.request import Request
from knotsmith.core.errors import VerificationError

MAX_DETAILED = 16  # channels; of any more, only the worst is described in full


@dataclass(frozen=True)
class ChannelErrors:
    channel: int
    target: str
    errors: CodeErrors


@dataclass(frozen=True)
class BankErrors:
    max_errors_ulp: tuple[float, ...]  # of each channel
    checked: int  # input codes in the domain, over all channels
    saturated: int  # of those, the ones whose exact value is outside the output range
    detailed: tuple[ChannelErrors, ...]

    @classmethod
    def of(cls, members: Members, errors_of: Callable[[int], CodeErrors]) -> "BankErrors":
        """`errors_of` is asked about each channel in turn."""
        worst: list[float] = []
        detailed: list[ChannelErrors] = []
        checked = saturated = 0
        for channel, target in enumerate(members.owners.tolist()):
            errors = errors_of(channel)
            entry = ChannelErrors(channel, members.targets[target].name, errors)
            if members.channels <= MAX_DETAILED:
                detailed.append(entry)
            elif not detailed or errors.max_error_ulp > detailed[0].errors.max_error_ulp:
                detailed = [entry]
            worst.append(errors.max_error_ulp)
            checked, saturated = checked + errors.checked, saturated + errors.saturated
        return cls(tuple(worst), checked, saturated, tuple(detailed))


def check(
    circuit: Circuit, members: Members, corridors: Corridors, request: Request, advance: Callable[[], None]
) -> BankErrors:
    codes = request.input.codes()

    def errors_of(channel: int) -> CodeErrors:
        target = int(members.owners[channel])
        outputs, corridor = evaluate(circuit, with_each_select(codes, np.array([channel])))[:, 0], corridors[target]
        wrong = (outputs < corridor.low) | (outputs > corridor.high)
        wrong[1:] |= corridor.direction * np.diff(outputs) < 0
        if wrong.any():
            raise VerificationError(
                f"Channel {channel} of the bank is not {request.accuracy} at the input code {codes[wrong.argmax()]}. "
                "Please report this as a fault in knotsmith."
            )
        advance()
        return members.annotated(measure(members.reference(target, request), outputs, request.slack), target, request)

    return BankErrors.of(members, errors_of)
