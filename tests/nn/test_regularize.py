import numpy as np
import pytest
import torch
from scipy.integrate import quad
from scipy.interpolate import PPoly
from torch import nn

from knotsmith.nn import Spline, curvature_penalty, damping_penalty, parameter_groups


def model(**options):
    torch.manual_seed(0)
    network = nn.Sequential(Spline(2, **options), nn.Linear(2, 2), Spline(**options)).double()
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.1)
    return network


@pytest.mark.parametrize("options", [{}, {"ends": "clamped"}, {"basis": "catmull-rom"}, {"basis": "bspline"}], ids=str)
def test_the_curvature_penalty_is_the_integral_of_the_squared_second_derivative(options):
    network, expected = model(domain=(10, 13), knots=7, **options), 0
    for curve in (network[0].curve(0), network[0].curve(1), network[2].curve()):
        spline = PPoly(curve.coefficients.T[::-1], curve.breakpoints)
        expected += quad(lambda x, spline=spline: spline(x, 2) ** 2, 10, 13, points=curve.breakpoints)[0]
    assert curvature_penalty(network).item() == pytest.approx(expected, rel=1e-10)


def test_the_linear_basis_approaches_the_same_integral():
    layer = Spline(basis="linear", init="sin(x)", domain=(0, np.pi), knots=201)
    assert layer.curvature_penalty().item() == pytest.approx(np.pi / 2, rel=1e-3)


@pytest.mark.parametrize("basis", ["hermite", "linear"])
def test_minimising_curvature_straightens_a_curve(basis):
    layer = Spline(basis=basis, knots=6, init="tanh").double()
    optimizer = torch.optim.LBFGS(layer.parameters(), max_iter=100)
    optimizer.step(lambda: optimizer.zero_grad() or (loss := layer.curvature_penalty()).backward() or loss)
    assert layer.points.diff(n=2).abs().max() < 1e-3


def test_damping_is_the_squared_distance_from_the_start():
    network, start = model(init="tanh"), torch.linspace(-4, 4, 21, dtype=torch.float64).tanh()
    expected = sum((network[i].points - start).square().sum() for i in (0, 2))
    torch.testing.assert_close(damping_penalty(network), expected)


def test_a_model_without_splines_has_no_penalty():
    assert damping_penalty(nn.ReLU()) == curvature_penalty(nn.ReLU()) == 0


def test_weight_decay_pulls_a_curve_to_its_start_and_not_to_zero():
    network, x = model(init="tanh"), torch.linspace(-4, 4, 21, dtype=torch.float64)
    optimizer = torch.optim.AdamW(network.parameters(), lr=0.5, weight_decay=1)
    (0 * network(torch.ones(1, 2, dtype=torch.float64))).sum().backward()
    for _ in range(40):
        optimizer.step()
    torch.testing.assert_close(network[2](x), x.tanh())


def test_parameter_groups_give_the_knots_their_own_settings():
    network = model()
    others, knots = torch.optim.AdamW(parameter_groups(network, 0.01), weight_decay=0.2).param_groups
    assert (others["lr"], knots["lr"], knots["weight_decay"]) == (0.01, 0.001, 0.2)
    assert list(map(id, knots["params"])) == [id(network[0].offset), id(network[2].offset)]
    assert list(map(id, others["params"])) == list(map(id, network[1].parameters()))
    _, knots = parameter_groups(network, 0.01, knot_lr=0.5, knot_weight_decay=0)
    assert (knots["lr"], knots["weight_decay"]) == (0.5, 0)
