from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from knotsmith import Format
from knotsmith.circuit import graph as g
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.differences import Gap, least_cost
from knotsmith.circuit.graph import Op
from knotsmith.circuit.packing import Packing
from knotsmith.circuit.pipeline import pipeline
from knotsmith.circuit.staging import Stager
from knotsmith.circuit.timing import PLAIN_CHIP, Chip, delay


@pytest.mark.parametrize("seed", range(10))
def test_the_least_cost_is_that_of_trying_every_choice(seed):
    generator, top = np.random.default_rng(seed), 3
    costs = generator.integers(-5, 6, 6)
    gaps = [Gap(0, k, 0) for k in range(1, 6)] + [Gap(k, 0, -top) for k in range(1, 6)]
    gaps += [Gap(*sorted(generator.choice(6, 2, replace=False)), least) for least in (0, 0, 0, 1, 1)]
    every = np.array(list(product([0], *[range(top + 1)] * 5)))
    allowed = every[np.all([every[:, after] - every[:, before] >= least for before, after, least in gaps], axis=0)]
    cheapest = allowed[allowed @ costs == (allowed @ costs).min()]
    assert least_cost(costs, gaps, allowed.min(axis=0)).tolist() == cheapest.min(axis=0).tolist()


@pytest.mark.parametrize("is_solved", [True, False])
@pytest.mark.parametrize("seed", range(4))
def test_a_shorter_period_never_takes_fewer_cells_and_each_is_met(random_circuit, monkeypatch, seed, is_solved):
    if not is_solved:
        monkeypatch.setattr("knotsmith.circuit.staging._MAX_SOLVED", 0)
    circuit, chip = random_circuit(seed, size=40)[0], Chip(control_levels=seed % 2, shares_cells=seed < 3)
    stager = Stager(Packing(circuit), (), chip)
    shortest = stager.shortest(None)
    assert stager.cheapest(shortest - 0.02, None) is None
    counts = []
    for period in np.geomspace(shortest, delay(circuit, chip), 8):
        staging = stager.cheapest(period, None)
        assert staging.period <= period + 1e-6
        again = pipeline(circuit, staging.stages, chip, period=staging.period)
        assert delay(again, chip) <= staging.period + 1e-6
        counts.append(staging.flip_flops)
    assert counts == sorted(counts, reverse=True)
    assert counts[-1] == 0


def test_a_register_costs_a_cell_unless_it_follows_a_look_up_table_that_nothing_else_reads():
    form = Format(16, False)
    x = g.port(form)
    high, low = g.shift(x, -8), g.bits(x, 0, 8)
    total = g.add(g.bits(g.add(high, low), 1, 8), low)
    circuit = Circuit((x,), (total,), (form,), (Format(9, False),))
    stager = Stager(Packing(circuit), (), PLAIN_CHIP)
    valid = 2 + 1
    assert stager.cheapest(stager.shortest(2), 2).flip_flops == valid + 8  # `low` waits for the first sum
    assert stager.cheapest(100, 1).flip_flops == 1 + 1


def test_both_halves_of_a_four_way_choice_share_a_look_up_table_and_a_fence_keeps_them_apart():
    form = Format(10, False)
    x = g.port(form)
    factor, first, second = g.shift(x, -2), g.bits(x, 0), g.bits(x, 1)

    def multiples(**fence):
        halves = g.select(first, factor, g.constant(0)), g.select(first, g.invert(factor), g.shift(factor, 1))
        halves = [replace(half, **fence) for half in halves]
        return Circuit((x,), (g.select(second, *halves),), (form,), (Format(11),))

    assert [node.op for node in Packing(multiples()).merged] == [Op.SELECT] * 2
    assert not Packing(multiples(kept=True)).merged
    assert delay(multiples(kept=True)) > delay(multiples()) + 0.5
