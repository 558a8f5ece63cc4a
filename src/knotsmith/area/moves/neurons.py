"""Moves that make a hidden sum with its activation: a curve of its top bits, or only its own saturation."""

import math
from collections.abc import Sequence

import numpy as np

from knotsmith.area.kernels import simulation, tabulation
from knotsmith.area.kernels.pricing import free_bias_place
from knotsmith.area.moves.addends import draw_addends, replaced
from knotsmith.area.parts import FULL, MAX_VALUE, WINDOW, Addend, Parts, Shorts, Sum, WordTable, addend_array, top_taps
from knotsmith.area.search import Search
from knotsmith.area.site import AddendOption, Site, TableOption
from knotsmith.core.lanes import LANES

_CLIMB_STEPS = 20
_CLIMB_SHARE = 2  # the climb reads one row in this many
_ONLY_CURVED, _ONLY_STRAIGHT = 0.5, 0.2  # the shares of new sums that are added in just one of the two ways
TOP_PLACE = 10  # the place above a new addend's highest bit


def add_neuron(search: Search) -> bool:
    """Climb to a short sum whose curve would help, starting from the addends that it replaces."""
    index, removed = draw_addends(search, (0, 1, 1, 1, 2))
    site, state = Site.in_sum(search, index, removed), search.state
    start = [addend for j in removed for addend in _behind(search, state.part(index, Sum).addends[j])]
    start = start or _any_addend(site, TOP_PLACE)
    total, bits = np.empty(max(search.rows // _CLIMB_SHARE // LANES, 1) * LANES, np.int16), search.any_size()
    count = np.searchsorted(site.sample.rows, len(total))
    rows, weights = site.sample.rows[:count], site.sample.weights[:count]
    least, best = math.inf, None
    for step in range(_CLIMB_STEPS if start else 0):
        # The first third of the steps try neighbours of the start, and the rest those of the best so far.
        addends = _mutated(site, best.addends if best and 3 * step > _CLIMB_STEPS else start)
        if hidden := windowed(search, addends, total):
            cells = tabulation.cells_of(rows, weights, tabulation.top_bits(total, hidden.bias, bits), 1 << bits)
            widths = sorted(addend.bits + 1 for addend in hidden.addends)
            # Roughly: every addend but the widest takes an adder of its own width.
            area = search.prices.adder_bit * sum(widths[:-1]) + search.prices.term * len(widths)
            if (score := tabulation.ideal_loss(cells) * search.rows / len(total) + search.price * area) < least:
                least, best = score, hidden
    return best is not None and attempt_neuron(site, removed, best, {})


def gather_addends(search: Search) -> bool:
    """Move some or all of a sum's addends into a new neuron."""
    everything = [len(search.state.part(index, Sum).addends) for index in search.sums]
    index, removed = draw_addends(search, (2, 3, 4, 6, max(everything), max(everything)))
    addends = [search.state.part(index, Sum).addends[position] for position in removed]
    hidden = windowed(search, addends, np.empty(search.rows, np.int16))
    return hidden is not None and attempt_neuron(Site.in_sum(search, index, removed), removed, hidden, {})


def attempt_neuron(site: Site, removed: Sequence[int], hidden: Sum, sources: Parts) -> bool:
    """The new sum is added through a curve, or as it is, or both. `sources` are any new parts that it reads."""
    search, state, index = site.search, site.state, site.reader
    inner, curve = state.unused(for_sum=True), state.unused()
    total, planes = state.integers(hidden.addends, search.rows) + np.int16(hidden.bias), state.spare_planes(inner)
    simulation.slice_value(total, planes)
    edits = sources | {inner: hidden}
    added, draw = [], search.random.random() if search.has_tables else 1
    option: AddendOption | TableOption
    if draw > _ONLY_CURVED:
        option = site.added_value(inner, planes, WINDOW - min(hidden.lowest_place, WINDOW - 1))
        added.append(addend := option.addend)
        rest = site.current.copy()  # what is left for a curve to stand in for
        simulation.add_addend(rest, planes, addend.bits, addend.place, -addend.sign)
        site = Site(search, index, site.response, rest)
    if draw < 1 - _ONLY_STRAIGHT:
        option = site.added_table(top_taps(inner, search.any_size()), state.slots_with_spare(inner))
        edits[curve] = option.table
        added.append(Addend(curve, option.table.width, option.place))
    return search.attempt(edits | {index: replaced(search, index, removed, added, option.offset)}, option.rise)


def windowed(search: Search, addends: Sequence[Addend], total: Shorts) -> Sum | None:
    """Shifted and biased so that its usual values fill the window. Leaves them in `total`, less the bias."""
    state, draw = search.state, search.random
    if not addends:
        return None
    mean, spread = tabulation.add_up(state.planes, state.slot, addend_array(addends), total)
    # The window gets 2.5 to 7 standard deviations.
    shift = round(math.log2((FULL + 1) / (max(spread, 1) * draw.uniform(2.5, 7))))
    if min(addend.place for addend in addends) + shift < 0:
        return None
    hidden = Sum(tuple(addend._replace(place=addend.place + shift) for addend in addends), 0)
    if hidden.reach > MAX_VALUE - FULL:
        return None
    if shift:
        mean, spread = tabulation.add_up(state.planes, state.slot, addend_array(hidden.addends), total)
    if hidden.least == 0 and hidden.reach <= FULL and draw.random() < 0.7:
        return hidden  # It fits the window as it is, and so takes no logic to saturate.
    bias = free_bias(search, hidden, FULL / 2 - mean + spread * draw.gauss(0, 0.5))
    return hidden._replace(bias=bias) if abs(bias) <= MAX_VALUE else None


def free_bias(search: Search, hidden: Sum, wanted: float, steps: int = 0) -> int:
    """The nearest bias that needs no adder, since it reaches only the sum's top bits; or one `steps` away from it."""
    grid = 1 << free_bias_place(hidden.reach, search.prices.fan_in)
    return (round(wanted / grid) + steps) * grid


def _behind(search: Search, addend: Addend) -> Sequence[Addend]:
    """What an addend comes from, looking through a table and then through a short sum."""
    state, source = search.state, addend.source
    if isinstance(table := state.parts[source], WordTable) and table.taps:
        source = search.random.choice(table.taps).source
    if isinstance(part := state.parts[source], Sum) and 0 < len(part.addends) < 8:
        return part.addends
    bits = min(state.width(source), 5)
    return [Addend(source, bits, TOP_PLACE - bits)]


def _any_addend(site: Site, top: int) -> list[Addend]:
    """One whose highest bit is near this place, or none."""
    draw = site.search.random
    tap = site.any_tap()
    source = tap.source if tap and draw.random() < 0.4 else draw.randrange(site.state.inputs)
    bits = min(draw.randint(3, 6), site.state.width(source))
    return [Addend(source, bits, max(top - bits + draw.choice((-1, 0, 0, 1)), 0), draw.choice((-1, 1)))]


def _mutated(site: Site, start: Sequence[Addend]) -> list[Addend]:
    """With one addend added, swapped for another or dropped, or with its place or its number of bits changed."""
    draw, addends = site.search.random, list(start)
    position, kind, step = draw.randrange(len(addends)), draw.random(), draw.choice((-1, 1))
    addend = addends[position]
    top = min(addend.place + addend.bits, TOP_PLACE + 1)
    if kind < 0.35 or len(addends) == 1:
        addends += _any_addend(site, top - (len(addends) > 1))
    elif kind < 0.5:
        addends[position : position + 1] = _any_addend(site, top)
    elif kind < 0.6:
        del addends[position]
    elif kind < 0.8:
        addends[position] = addend._replace(place=min(max(addend.place + step, 0), WINDOW + 1 - addend.bits))
    elif 1 <= addend.bits + step <= site.state.width(addend.source) and addend.place >= step:
        addends[position] = addend._replace(bits=addend.bits + step, place=addend.place - step)
    return addends
