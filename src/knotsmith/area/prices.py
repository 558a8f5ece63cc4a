"""What each piece of a network costs on each kind of device. `benchmarks/area.py` checks these by synthesis."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from knotsmith.area.parts import MAX_ADDRESS_BITS
from knotsmith.network.firmware.flash import FIXED_BYTES, NEURON_BYTES, TERM_BYTES, WORD_BYTES


@dataclass(frozen=True, kw_only=True)
class Tariff:
    """Prices in the device's own unit."""

    fan_in: int  # the address bits of a usual table
    table: tuple[float, ...] = (0,) * (MAX_ADDRESS_BITS + 1)  # a bit of the words, by how many taps it depends on
    mux: float = 0  # if not 0, a table of over four taps is priced as tables of four, and these between them
    adder_bit: float = 0  # a bit at which both operands have one
    carry_bit: float = 0  # a bit that only the carry reaches
    borrow_bit: float = 0  # the same in a subtractor
    carry_in: float = 0  # bringing a signal into the foot of a carry chain
    inverter: float = 0  # on a bit that goes into a carry chain, or to an output
    clip: float = 0  # a bit of a saturated sum
    compare_bit: float = 0  # a bit of a comparison, which only `argmax` makes
    bias: float = 0  # a constant that joins a table's words
    part: float = 0  # the last three are for software, which pays for each neuron, term and word, and not for bits
    term: float = 0
    word: float = 0

    @cached_property
    def record(self) -> np.ndarray:
        """As kernels read them."""
        kinds = {"fan_in": "i4", "table": f"{len(self.table)}f4"}
        layout = [(field.name, kinds.get(field.name, "f4")) for field in fields(self)]
        return np.array([tuple(getattr(self, name) for name, _ in layout)], layout)


@dataclass(frozen=True)
class Fabric:
    """What `device` chooses."""

    unit: str
    prices: Tariff
    cell: float = 1  # about how many units do the work of one look-up table; the search scales its steps by this
    fixed: float = 0  # units that any network takes
    has_luts: bool = True
    is_software: bool = False


_ICE40 = Tariff(
    fan_in=4,
    table=(0, 1, 1, 1, 1, 3, 7),
    mux=0.8,
    adder_bit=1,
    carry_bit=1,
    borrow_bit=1,
    carry_in=1,
    inverter=1,
    clip=1,
    compare_bit=1.1,
    bias=2.5,
)
_LUT6 = Tariff(fan_in=6, table=(0, 1, 1, 1, 1, 1, 1), adder_bit=1, borrow_bit=0.5, clip=1, compare_bit=0.45, bias=1.5)
_GATES = Tariff(
    fan_in=3,
    table=(0, 1, 1, 2.4, 5.2, 11, 22),
    adder_bit=4.2,
    carry_bit=1,
    borrow_bit=1.5,
    carry_in=3,
    clip=2,
    compare_bit=2.2,
    bias=5,
)
_BYTES = Tariff(fan_in=4, part=NEURON_BYTES, term=TERM_BYTES, word=WORD_BYTES)

FABRICS = {
    "lut4": Fabric("iCE40 logic cells", _ICE40, fixed=2),  # the cells that give 0 and 1
    "lut6": Fabric("Xilinx LUTs", _LUT6),
    "asic": Fabric("gates", _GATES, cell=3, has_luts=False),
    "cpu": Fabric("bytes of flash", _BYTES, cell=8, fixed=FIXED_BYTES, has_luts=False, is_software=True),
}
