"""From a plan to corridors for its cores, and from finished cores to the graph of the output's size."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.graph import Node
from knotsmith.compiler.floating.antilog import Antilog
from knotsmith.compiler.floating.binades import FREE
from knotsmith.compiler.floating.plans import Plan, Sizes
from knotsmith.compiler.floating.rows import Packed, pack
from knotsmith.core.arrays import Bools, Ints


@dataclass(frozen=True, eq=False)
class CoreBinades:
    """The binades that one core serves."""

    name: str
    members: Bools
    logarithmic: Bools  # the members for which it gives a logarithm
    packed: Packed


@dataclass(frozen=True, eq=False)
class Assembly:
    sizes: Sizes
    plan: Plan
    antilog: Antilog | None  # for a plan that has steep binades

    @cached_property
    def adds_input(self) -> Bools:
        sizes, addend = self.sizes, self.plan.addend
        gentle = sizes.active & ~sizes.steep(self.plan)
        adding = sizes.input_helps if addend == "input where it helps" else addend == "input"
        return sizes.constants.adds_input | (gentle & adding)

    @cached_property
    def regions(self) -> list[CoreBinades] | None:
        """None if the antilog unit cannot give some allowed output."""
        sizes, constants, steep = self.sizes, self.sizes.constants, self.sizes.steep(self.plan)
        addend = 0 if sizes.input_shift is None else sizes.input_ranks(sizes.input_shift) * self.adds_input[:, None]
        if self.plan.addend == "exponent":
            addend += (sizes.exponents * sizes.active)[:, None] << sizes.output.layout.mantissa_bits
        low, high = sizes.less(np.asarray(addend))
        groups = {"core": sizes.active & ~steep, "tail": steep} if self.plan.split else {"core": sizes.active}
        regions: list[CoreBinades] = []
        for name, members in groups.items():
            if not members.any():
                continue
            # With steering, the constant binades are guests in the first core.
            guests = constants.found & (self.plan.steered and not regions)
            logarithmic, least, most = steep & members, low.copy(), high.copy()
            least[guests] = most[guests] = constants.values[guests, None]
            if logarithmic.any():
                logarithmic |= guests & ~self.adds_input & (logarithmic == members).all()
                least, most = self._with_logarithms(least, most, logarithmic)
            if (least > most)[members | guests].any():
                return None
            packed = pack(sizes.binades, least, most, members, guests)
            regions.append(CoreBinades(name, members | guests, logarithmic, packed))
        return regions

    def _with_logarithms(self, low: Ints, high: Ints, logarithmic: Bools) -> tuple[Ints, Ints]:
        """Logarithms in those binades. The others share their core, so they get as many guard bits."""
        assert self.antilog
        guard = self.antilog.fraction_bits - self.sizes.output.layout.mantissa_bits
        least, most = self.antilog.logarithms(low, high)
        least = np.where(logarithmic[:, None], least, low << guard)
        most = np.where(logarithmic[:, None], most, ((high + 1) << guard) - 1)
        return np.where(self.sizes.cared, least, -FREE), np.where(self.sizes.cared, most, FREE)

    @property
    def steps(self) -> tuple[str, ...]:
        """The reductions, as the summary names them."""
        sizes, plan = self.sizes, self.plan
        used = {
            "constant binades": (sizes.constants.found & ~sizes.constants.adds_input).any(),
            "binades that follow x": self.adds_input.any(),
            "scaling by the exponent": plan.addend == "exponent",
            "exponential tails": sizes.steep(plan).any(),
        }
        return tuple(step for step, is_used in used.items() if is_used)

    def build(self, cores: Sequence[Circuit]) -> Node:
        """`cores` has a circuit for each region."""
        sizes, binades, constants = self.sizes, self.sizes.binades, self.sizes.constants
        assert self.regions is not None
        # `served` is the binades for which `value` is right so far. Each choice may be anything in the others.
        served = constants.found & (not (self.plan.steered and self.regions))
        # Where the output is only ever x itself, and never x plus something, a choice does in place of an adder.
        only_copies = not (self.adds_input & (~served | (constants.values != 0))).any()
        served = served & ~(self.adds_input & only_copies)
        value = binades.choice(constants.values, served).named("constant", "for the binades that need no core")
        choices = [
            (region.name, region.members, self._core(region, core))
            for region, core in zip(self.regions, cores, strict=True)
        ]
        if sizes.halved.any():
            assert sizes.input_shift is not None
            half = graph.shift(graph.bits(binades.port, 0, binades.mantissa_bits + 1), sizes.input_shift - 1)
            choices.insert(0, ("halved", sizes.halved, half))
        for name, members, option in choices:
            chosen = binades.choice(members, members | served).named(f"is_{name}")
            value, served = graph.select(chosen, option, value).named(f"with_{name}"), served | members
        if self.plan.addend == "exponent":
            exponent = binades.choice(sizes.exponents * sizes.active, served).named("scale")
            value = graph.add(value, graph.shift(exponent, sizes.output.layout.mantissa_bits)).named("scaled")
        if self.adds_input.any():
            assert sizes.input_shift is not None
            follows = binades.choice(self.adds_input, served | self.adds_input).named("follows_x")
            rank = graph.shift(graph.bits(binades.port, 0, binades.form.bits - 1), sizes.input_shift)
            value = graph.select(follows, rank, value) if only_copies else graph.add_if(follows, value, rank)
            value = value.named("with_x")
        return value

    def _core(self, region: CoreBinades, core: Circuit) -> Node:
        binades = self.sizes.binades
        position = graph.concatenate(region.packed.row, binades.mantissa, binades.mantissa_bits)
        (value,) = core.instantiate([position.named(f"{region.name}_input")], f"{region.name}_")
        if not region.logarithmic.any():
            return value
        assert self.antilog
        plain = graph.shift(value, self.sizes.output.layout.mantissa_bits - self.antilog.fraction_bits)
        is_logarithm = binades.choice(region.logarithmic, region.members).named("is_logarithm")
        return graph.select(is_logarithm, self.antilog.build(value, region.name), plain)
