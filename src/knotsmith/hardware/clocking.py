"""Meeting a clock: how finely a circuit is split, and how many stages it gets."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import NamedTuple

from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.expansion import expanded
from knotsmith.circuit.packing import Packing
from knotsmith.circuit.pipeline import block_rams
from knotsmith.circuit.splitting import GRAINS, split
from knotsmith.circuit.staging import Stager, Staging
from knotsmith.circuit.timing import PLAIN_CHIP, Chip
from knotsmith.core.clock import MAX_CLOCK, MAX_STAGES
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.ports import PortOptions

_FLIP_FLOP_GATES = 5  # with its enable
_LEAST_SPLIT_COST = 2  # cells, which take a carry out of one adder and into the next
_CLOSE = 1.02  # periods that differ by less are not told apart


@dataclass(frozen=True)
class Clocking:
    """How a design meets its clock. It is saved, so that a design that is opened again has the same registers."""

    clock: float  # asked for, in MHz
    stages: int
    split: int  # 0 leaves all logic whole, and any other number is a place in `GRAINS`, from 1
    period_ns: float  # by the delay model
    size: float  # of one copy, flip-flops included: logic cells, or gates for an ASIC

    def __post_init__(self) -> None:
        is_known = 0 <= self.stages <= MAX_STAGES and 0 <= self.split <= len(GRAINS)
        if not (is_known and 0 < self.clock <= MAX_CLOCK and self.period_ns >= 1000 / MAX_CLOCK and self.size >= 0):
            raise ValueError("the clocking is not one that a design can have")

    def sentence(self, device: str) -> str:
        latency = f"latency {self.stages}" if self.stages else "no register of its own"
        unit = "gates" if device == "asic" else "logic cells"
        return (
            f"It meets {self.clock:g} MHz with {latency}, in about {self.size:,.0f} {unit}"
            f"{', flip-flops included' * bool(self.stages)}. The estimated clock is "
            f"{max(1000 // self.period_ns, self.clock):g} MHz on an iCE40 HX"
            f"{', the only chip that the delay model knows: confirm it with your own tools' * (device != 'lut4')}."
        )

    def facts(self) -> dict[str, object]:
        """For a report's headline."""
        return {"Clock asked for (MHz)": self.clock}


def clock_fields(clocking: Clocking | None) -> dict[str, object]:
    """For design.json."""
    return {"clock": clocking and clocking.clock, "clocking": clocking and asdict(clocking)}


def chip_for(circuit: Circuit, device: str, ports: PortOptions) -> Chip:
    is_serial_network = ports.serial and not circuit.channels
    return Chip(
        hard_blocks=device == "blocks",
        shares_cells=device != "asic",
        copies=1 if is_serial_network else ports.lanes,
        # A stream's handshake is one LUT deep, and serial ports add two.
        control_levels=(ports.interface == "axis") + 2 * ports.serial,
    )


def in_pieces(circuit: Circuit, level: int, chip: Chip) -> Circuit:
    """The graph in which registers are placed, for a `Clocking.split` of `level`."""
    circuit = expanded(circuit)
    return split(circuit, GRAINS[level - 1], hard_blocks=chip.hard_blocks) if level else circuit


@dataclass
class _Splitting:
    """One circuit at one grain."""

    level: int  # as `Clocking.split`
    circuit: Circuit
    logic: float  # its size without registers
    chip: Chip
    stages: int | None

    @cached_property
    def stager(self) -> Stager:
        # A combinational design has its large tables as logic, even where there is block RAM.
        rams = block_rams(self.circuit, self.chip if self.stages != 0 else PLAIN_CHIP)
        return Stager(Packing(self.circuit), rams, self.chip)


class Fitted(NamedTuple):
    """One way to meet a clock."""

    splitting: _Splitting
    staging: Staging

    @property
    def size(self) -> float:
        price = 1 if self.splitting.chip.shares_cells else _FLIP_FLOP_GATES
        return round(self.splitting.logic + price * self.staging.flip_flops, 1)

    def rank(self, *, soonest: bool = False) -> tuple[float, ...]:
        """Lower is better: the smallest first, or the one with the fewest stages."""
        return self.staging.stages * soonest, self.size, self.staging.stages, self.staging.period

    def clocking(self, clock: float) -> Clocking:
        """Of the placements that are equally small, the fastest, which leaves the router the most room."""
        stager, best = self.splitting.stager, self.staging
        short = stager.shortest(best.stages)  # The bisection is between this period and the best one's.
        while best.period > short * _CLOSE:
            middle = (short + best.period) / 2
            found = stager.cheapest(middle, best.stages)
            short, best = (short, found) if found and found.flip_flops <= best.flip_flops else (middle, best)
        return Clocking(clock, best.stages, self.splitting.level, round(best.period, 7), self.size)


class Clocker:
    """The ways in which one circuit can be clocked. They do not depend on the rate, so a higher one is never smaller.

    `stages` is None where the latency is free. `price` gives a circuit's size without registers, which is taken to be
    at least `least`.
    """

    def __init__(
        self, circuit: Circuit, chip: Chip, stages: int | None, price: Callable[[Circuit], float], least: float = 0
    ) -> None:
        self._circuit, self._chip, self.stages, self._price = expanded(circuit), chip, stages, price
        self._splittings = [_Splitting(0, self._circuit, max(price(circuit), least), chip, stages)]

    def best(self, clock: float, *, soonest: bool = False, limit: float = math.inf) -> Fitted | None:
        """The smallest way, or with `soonest` the one of fewest stages. Logic over `limit` in size is not tried."""
        found: list[Fitted] = []
        for splitting in self._each_splitting():
            if splitting.logic > limit:
                break
            latency = splitting.stager.fewest_stages(1000 / clock) if soonest and self.stages is None else self.stages
            if staging := splitting.stager.cheapest(1000 / clock, latency):
                found.append(Fitted(splitting, staging))
                if not staging.stages:  # Splitting only adds logic, and there is no register to save.
                    break
                limit = limit if soonest else min(limit, found[-1].size)
        return min(found, key=lambda fitted: fitted.rank(soonest=soonest), default=None)

    def clocking(self, clock: float, *, soonest: bool = False) -> Clocking:
        """The best way, or a refusal."""
        if fitted := self.best(clock, soonest=soonest):
            return fitted.clocking(clock)
        raise too_fast(clock, [self])

    def shortest(self) -> float:
        """The shortest clock period of any way."""
        return min(splitting.stager.shortest(self.stages) for splitting in self._each_splitting())

    def _each_splitting(self) -> Iterator[_Splitting]:
        """From whole to the finest, without repeats. Each is made when it is first needed."""
        yield from list(self._splittings)
        for level in range(self._splittings[-1].level + 1, len(GRAINS) + 1):
            coarser, circuit = self._splittings[-1], in_pieces(self._circuit, level, self._chip)
            if len(circuit.nodes) != len(coarser.circuit.nodes):
                # Splitting never saves logic: any saving that the prices show, synthesis finds in the whole as well.
                logic = max(self._price(circuit), coarser.logic + _LEAST_SPLIT_COST)
                self._splittings.append(_Splitting(level, circuit, logic, self._chip, self.stages))
                yield self._splittings[-1]


def too_fast(clock: float, tried: Sequence[Clocker]) -> InfeasibleError:
    """The refusal of a clock that none of these meets."""
    period, stages = min(clocker.shortest() for clocker in tried), tried[0].stages
    if period == math.inf:
        return InfeasibleError(
            f"clock={clock:g} cannot be met with stages={stages}, which are too few for a register to follow each "
            "memory. Leave out stages."
        )
    rate = math.floor(1000 / period) or math.floor(1e6 / period) / 1000  # whole MHz, or to a kHz if under 1
    return InfeasibleError(
        f"clock={clock:g} cannot be met{f' with stages={stages}' * (stages is not None)}: the fastest design found "
        f"reaches {rate:g} MHz, by the delay model of an iCE40 HX. Ask for {rate:g} or less, or "
        + ("give --stages in place of --clock on a faster chip." if stages is None else "leave out stages.")
    )
