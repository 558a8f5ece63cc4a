"""How the devices, the goals and a clock stand to one another, by the compiler's own estimates."""

from itertools import permutations

import pytest

import knotsmith as ks
from knotsmith.core import threads


def winner(*arguments, **options):
    return ks.compile(*arguments, **options).candidates[0]


@pytest.mark.parametrize("case", [("erf", "s7.5", "s7.6"), ("elu(x-0.5)", "s9.6", "s9.6")], ids=str)
def test_no_mode_is_beaten_in_both_area_and_delay(case):
    winners = [winner(*case, **options) for options in ({}, {"goal": "speed"}, {"clock": 10})]
    assert not any(a.cost < b.cost and a.delay_ns < b.delay_ns for a, b in permutations(winners, 2))


def test_a_slow_clock_costs_nothing_over_the_default():
    case = "cos(x)", "s11.8", "s11.9"
    assert winner(*case, clock=10).cost <= winner(*case).cost


def test_speed_gains_within_its_limit_on_area(full_annealing):
    small, fast = (winner("atan(x)", "s9.6", "s9.7", goal=goal) for goal in ("area", "speed"))
    assert fast.delay_ns < 0.85 * small.delay_ns
    assert fast.cost < 2 * small.cost


def test_the_number_of_threads_does_not_change_a_design(monkeypatch):
    sources = []
    for count in (1, 4):
        monkeypatch.setattr(threads.os, "cpu_count", lambda count=count: count)
        sources.append(ks.compile("softplus", "s11.7", "u11.8").sources())
    assert sources[0] == sources[1]
