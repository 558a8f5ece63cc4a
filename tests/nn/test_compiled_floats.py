from functools import cache

import numpy as np
import pytest
import torch
from torch import nn

import knotsmith as ks
from knotsmith.nn import Compiled, compile_activations


@cache
def design(*arguments):
    return ks.compile(*arguments, effort="quick")


def awkward_inputs():
    """Every bfloat16, the ties between them and their neighbours, and float16's subnormals."""
    wide = torch.arange(-(2**16), 2**16, dtype=torch.int32).mul(2**15).view(torch.float32).double()
    return torch.cat([wide, wide * (1 + 2**-40), torch.arange(-4096, 4096) * 2.0**-26])


def assert_same(y, expected):
    np.testing.assert_array_equal(y.detach().double(), expected)
    assert np.array_equal(y.signbit()[~y.isnan()], np.signbit(expected)[~np.isnan(expected)])


@pytest.mark.parametrize(
    "request_",
    [
        ("tanh", torch.bfloat16, torch.bfloat16),
        ("relu", torch.float16, "fp16"),
        ("gelu", torch.float8_e4m3fn, "e4m3"),
        ("log", "e5m2", "bf16"),
        ("sigmoid", "e5m2", "u8.8"),
        ("exp", "s8.3", "e5m2"),
    ],
    ids=str,
)
def test_a_unit_gives_the_bits_of_its_design(request_):
    unit, x = Compiled(design(*request_)), awkward_inputs()
    x = x if design(*request_).input.floating else x[~x.isnan()]
    for given in (x, x.float(), x.float().requires_grad_()):
        assert_same(unit(given), design(*request_)(given.detach().double()))


def test_channels_mix_floats_and_fixed_point_and_survive_a_state_dict():
    designs = [design("gelu", "e4m3", "e4m3"), design("tanh", "s6.3", "s6.5"), design("log", "e5m2", "bf16")]
    unit, x = Compiled(designs), torch.linspace(-9, 9, 500)[:, None].expand(-1, 3)
    unit.load_state_dict(unit.state_dict())
    assert unit.designs is not None
    expected = np.column_stack([each(x[:, 0].double()) for each in designs])
    assert_same(Compiled.from_state(unit.state_dict())(x), expected)


@pytest.mark.parametrize(("name", "function"), [("tanh", torch.tanh), ("sigmoid", torch.sigmoid)])
def test_the_gradient_is_the_slope_of_the_target_at_every_size(name, function):
    x = torch.tensor([0, 1e-39, -1e-20, 2**-12, 0.5, -3, 1e30], requires_grad=True)
    (expected,) = torch.autograd.grad(function(x).sum(), x)
    (given,) = torch.autograd.grad(Compiled(design(name, "bf16", "bf16"))(x).sum(), x)
    torch.testing.assert_close(given, expected, rtol=1e-3, atol=0)


def test_a_model_gets_floating_point_units():
    model, x = nn.Sequential(nn.SiLU()), torch.linspace(-4, 4, 33).to(torch.float8_e4m3fn).float()
    compile_activations(model, "e4m3", "e4m3", effort="quick")
    torch.testing.assert_close(model(x), nn.functional.silu(x), rtol=2**-3, atol=0)
    with pytest.raises(ks.InputError, match="not e4m3"):
        ks.compile_network(nn.Sequential(nn.Linear(1, 1), model), x[:, None].numpy())
