"""One annealing chain: the network as it stands, and the rule by which it accepts a move."""

import math
import random
from collections.abc import Container

import numpy as np

from knotsmith.area.kernels import screening
from knotsmith.area.kernels.records import SUM, TABLE
from knotsmith.area.parts import MAX_ADDRESS_BITS, Parts, Planes, Singles, Tap, WordTable, tap_array
from knotsmith.area.prices import Fabric
from knotsmith.area.state import State
from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.lanes import LANES
from knotsmith.splines.basis import BASES, table_matrix

SCREENED_GROUPS = 12  # of 64 taps; of a larger pool, each screening takes that many at random
_FEW_INPUTS = 32  # with no more than these, the pool has room for two unread bits of each value, and not just one
_TIE_BREAK = 0.05  # of area for each bit, so that words stay narrow in software, where bits cost nothing
_MODEL_ERROR = 0.2  # a site's model of a change in the loss is trusted to within this share


class Search:
    """It minimises `loss / price + area`, so `price` is the fall in the loss that one unit of area must buy.

    With the `activation` "table" a table may have any taps and any words. With a spline's basis it reads the top bits
    of one value, and its words are samples of such a spline. With "relu" there are no tables, only saturating sums.
    """

    # These come with each `refresh`.
    pool: list[Tap]  # in a random order
    pool_array: Ints
    packed: Planes  # the pool's bits, as `screening.transpose` lays them out
    dice: Singles  # a uniform draw for each row that moves are chosen on

    def __init__(self, state: State, fabric: Fabric, seed: int, activation: str, price: float) -> None:
        self.state, self.fabric, self.prices = state, fabric, fabric.prices
        self.has_tables = activation != "relu"
        self.bases = _sampled_bases(activation) if activation in BASES else {}
        self.random = random.Random(seed)
        self.price = price
        self.temperature = 0.0  # in units of area
        self.limit = math.inf  # no move takes the area above this
        self.held_biases: Container[int] = ()  # the sums whose bias no move changes
        self._list_parts()

    def refresh(self) -> None:
        """Gather the pool of bits that a move may tap. Once for each batch is enough: few moves change them."""
        state, self.pool = self.state, []
        further = 2 if state.inputs <= _FEW_INPUTS else 1
        for index in state.live():
            count = state.width(index)
            if not isinstance(state.parts[index], WordTable):
                count = min(count, state.bits_read(index) + further)
            self.pool += [Tap(index, bit) for bit in range(count)]
        self.random.shuffle(self.pool)
        self.pool_array = tap_array(self.pool)
        self.packed = np.empty((math.ceil(len(self.pool) / LANES), state.rows // 2), np.uint64)
        screening.transpose(state.planes, state.slot, self.pool_array, self.packed)
        # Moves are chosen on the first half of the batch, and judged mostly on the second, so that few fit its noise.
        self.dice = np.random.default_rng(self.random.getrandbits(64)).random(state.rows // 2, np.float32)

    @property
    def rows(self) -> int:
        """Those that moves are chosen on."""
        return len(self.dice)

    def attempt(self, edits: Parts, expected: float = -math.inf) -> bool:
        """Make the edits if the annealing rule allows. A hopeless `expected` rise in the loss saves running them."""
        state = self.state
        growth = state.propose(edits) - state.now.area
        if growth == math.inf or (growth > 0 and state.draft.area > self.limit):
            return False
        allowed = (self.temperature * self.random.expovariate(1) - growth) * self.price
        if expected - _MODEL_ERROR * abs(expected) > allowed:
            return False
        # The move was chosen on the first half of the rows, which therefore flatter it, and count for less.
        if not 0.3 * state.run() + 0.7 * state.second_half_rise() < allowed:
            return False
        state.accept()
        self._list_parts()
        return True

    def any_sum(self) -> int:
        """Drawn at random, with more chance the more addends it has."""
        return self.random.choices(self.sums, cum_weights=self._sum_weights)[0]

    def any_size(self) -> int:
        """A number of taps. On an FPGA it is a LUT's, since a smaller table is no cheaper and a larger much dearer."""
        if self.bases:
            return self.random.randint(3, MAX_ADDRESS_BITS)
        return self.prices.fan_in + (0 if self.fabric.has_luts else self.random.choice((-1, 0, 0, 1)))

    def bit_price(self, taps: int) -> float:
        """Of one more bit in the words of a table that is added to a sum. It varies, so that other widths get tried."""
        area = self.prices.table[taps] + self.prices.adder_bit + _TIE_BREAK
        return area * self.price * self.random.uniform(0.7, 1.3)

    def _list_parts(self) -> None:
        now = self.state.now
        kinds = now.records["kind"][now.order]
        self.tables: list[int] = now.order[kinds == TABLE].tolist()
        self.sums: list[int] = now.order[kinds == SUM].tolist()
        self.windows: list[int] = now.order[(kinds != TABLE) & (now.widths[now.order] > 1)].tolist()
        self._sum_weights = np.cumsum(now.records["count"][self.sums] + 1).tolist()


def _sampled_bases(basis: str) -> dict[int, Floats]:
    """By a table's number of words: each control point's share in each word."""
    bases = {}
    for bits in range(3, MAX_ADDRESS_BITS + 1):
        knots = 2 * bits - 1
        segment, t = np.divmod((np.arange(1 << bits) + 0.5) / (1 << bits) * (knots - 1), 1)
        coefficients = table_matrix(basis, knots)[:, segment.astype(int) + 1]
        bases[1 << bits] = np.einsum("paw,aw->ap", coefficients, np.vander(t, 4, increasing=True))
    return bases
