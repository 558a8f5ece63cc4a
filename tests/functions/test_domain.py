import math

import numpy as np
import pytest
import torch

import knotsmith as ks
from knotsmith.functions import read_domain

TAKERS = {
    "fit": lambda domain: ks.fit("tanh", domain, atol=0.1),
    "compile": lambda domain: ks.compile("tanh", "s4.1", "s4.2", domain=domain),
    "table": lambda domain: ks.runtime_table("tanh", "s8.4", "s8.6", runtime="tosa", domain=domain),
    "layer": lambda domain: ks.nn.Spline(domain=domain),
}


@pytest.mark.parametrize(
    ("given", "ends"),
    [
        ([0, "pi/2"], (0, math.pi / 2)),
        (("-2*pi", "2**3"), (-2 * math.pi, 8)),
        (("−1", "log(2)"), (-1, math.log(2))),
        (("-inf", np.inf), (-math.inf, math.inf)),
        (np.array([1, 2], np.int8), (1, 2)),
        (torch.tensor([-1.5, 2]), (-1.5, 2)),
    ],
)
def test_an_end_is_a_number_or_a_constant(given, ends):
    assert read_domain(given) == ends


@pytest.mark.parametrize("taker", TAKERS)
@pytest.mark.parametrize(
    "domain",
    ["12", b"12", {1, 2}, {1: 0, 2: 0}, 3, (1,), (0, 1, 2), (2, 1), (0, np.nan), (0, "2*x"), (0, "0/0"), (0, 1j)],
)
def test_everything_refuses_the_same_domains(taker, domain):
    with pytest.raises(ks.InputError, match="domain="):
        TAKERS[taker](domain)


def test_the_command_reads_constants(command):
    fields = command("fit", "sin", "--domain", "-pi/2", "pi/2", "--atol", 0.1, "--json").json
    assert fields["breakpoints"][:: len(fields["breakpoints"]) - 1] == [-math.pi / 2, math.pi / 2]
    assert "depends on x" in command("fit", "sin", "--domain", 0, "x/2", "--atol", 0.1).error
    assert command("compile", "sin", "--input", "u5.3", "--output", "u5.4", "--domain", 0, "pi/2").out
