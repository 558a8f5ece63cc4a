import copy
import io
import subprocess
import sys
from functools import cache

import numpy as np
import pytest
import torch
from safetensors.torch import load, save
from scipy import special
from torch import nn

import knotsmith as ks
from knotsmith.nn import Compiled, compile_activations

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
REQUESTS = {
    "binary": {"target": "gelu", "input": "s12.8", "output": "s12.8"},
    "scaled": {"target": "tanh", "input": ks.Format(8, True, 0.03, -7), "output": ks.Format(8, False, 0.009, 121)},
    "rom": {"target": "sigmoid", "output": "u8.8", "words": 50, "domain": (-5, 4)},
    "domain": {"target": "log", "input": "s8.4", "output": "s8.5", "domain": (0.5, 6)},
    "wide": {"target": "exp", "input": "u4.2", "output": "u32.26"},
}


@cache
def design(kind):
    return ks.compile(**REQUESTS[kind], effort="quick")


def awkward_inputs(form):
    """Every code, every boundary between codes and its float32 neighbours, and inputs far outside."""
    x = torch.tensor(form.decode(np.arange(form.min_code - 3, form.max_code + 3, 0.5)))
    beside = [x.float().nextafter(torch.tensor(end)) for end in (-np.inf, np.inf)]
    return torch.cat([x, *beside, torch.tensor([-np.inf, -1e30, -0.0, 1e-40, 1e30, np.inf])])


def gradient(unit, x):
    x = torch.as_tensor(x).clone().requires_grad_()
    return torch.autograd.grad(unit(x).sum(), x)[0].numpy()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kind", REQUESTS)
def test_the_output_is_the_design_s_bit_for_bit(kind, dtype, device):
    x, unit = awkward_inputs(design(kind).input).to(dtype), Compiled(design(kind)).to(dtype)
    expected = torch.tensor(design(kind)(x.double().numpy())).to(dtype)
    for wants_gradient in False, True:
        y = unit(x.to(device, copy=True).requires_grad_(wants_gradient))
        assert (y.dtype, y.device.type) == (dtype, device)
        assert torch.equal(y.cpu(), expected)


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_each_channel_runs_its_own_design_and_formats(dim):
    designs = [design(kind) for kind in (*REQUESTS, "binary")]
    x = 4 * torch.randn(6, 6, 6, generator=torch.Generator().manual_seed(0), dtype=torch.float64).transpose(0, 2)
    y = Compiled(designs, dim=dim)(x)
    for channel, own in enumerate(designs):
        assert np.array_equal(y.select(dim, channel), own(x.select(dim, channel)))
    with pytest.raises(ks.InputError, match=r"6 channels .* shape \(5, 5\)"):
        Compiled(designs, dim=dim)(torch.zeros(5, 5))


def test_odd_tensors_behave_as_in_a_built_in_activation():
    unit = Compiled(design("binary"))
    for x in torch.ones(()), torch.ones(0, 3), torch.ones(1).expand(2, 3), torch.ones(2, device="meta"):
        assert unit(x).shape == x.shape
    image = torch.ones(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert unit(image).stride() == image.stride()
    x = torch.tensor([np.nan, np.inf, -np.inf, 1.0])
    assert unit(x).isnan().tolist() == [True, False, False, False]
    assert (gradient(unit, x) != 0).tolist() == [False, False, False, True]
    with pytest.raises(ks.InputError, match=r"design\.evaluate"):
        unit(torch.arange(3))


def test_the_gradient_is_the_target_s_slope_and_zero_where_either_side_saturates():
    x = np.arange(-8, 8, 1 / 256)[:-1]
    slope = special.ndtr(x) + x * np.exp(-x * x / 2) / np.sqrt(2 * np.pi)
    assert gradient(Compiled(design("binary")), x) == pytest.approx(slope, abs=1e-5)
    assert not gradient(Compiled(design("binary")), [-8.01, 8.0, 100.0]).any()
    assert gradient(Compiled(design("domain")), [-1, 0.3, 0.5, 2, 7]) == pytest.approx([0, 0, 2, 0.5, 0], rel=0.04)
    clipped = ks.compile("exp", "s8.4", "u8.6", effort="quick")
    assert gradient(Compiled(clipped), [0.0, 2.0]) == pytest.approx([1, 0], rel=1e-3)


def test_a_function_that_only_has_a_known_name_gets_its_own_slope(tmp_path):
    def gelu(x):
        return np.sin(x)

    made, x = ks.compile(gelu, "s12.9", "s10.8", effort="quick"), np.arange(-3.9, 3.9, 0.01)
    assert gradient(Compiled(made), x) == pytest.approx(np.cos(x), abs=2e-3)
    x = np.arange(-3.5, 3.5, 1 / 512)
    assert gradient(Compiled(made, targets=gelu), x) == pytest.approx(np.cos(x), abs=1e-6)


def test_inputs_beyond_the_samples_hold_count_as_saturated_and_have_no_slope():
    unit = Compiled(ks.compile(([-1, 1], [-2, 2]), "s6.3", "s6.3", effort="quick"))
    x = torch.tensor([-3.0, 0.5, 2, 3], requires_grad=True)
    (y := unit(x)).sum().backward()
    assert (y.tolist(), x.grad.tolist(), unit.saturated_share) == ([-2, 1, 2, 2], [0, 2, 0, 0], 0.75)


def test_saturated_inputs_are_counted_until_reset():
    with torch.inference_mode():
        unit = Compiled(design("binary"))
        assert unit.saturated_share == 0
        unit(torch.tensor([-8.001, 7.997, 0, np.nan]))  # the first two still round to a code
    unit(torch.tensor([-8.003, 7.999, np.inf, 1]))
    assert unit.saturated_share == 3 / 8
    unit.reset_counts()
    unit(torch.tensor([9.0, 1]))
    assert unit.saturated_share == 1 / 2
    rom = Compiled(design("rom"))
    rom(torch.tensor([-5.01, -5, 3.99, 4.01]))
    assert rom.saturated_share == 1 / 2


@pytest.mark.parametrize("kind", ["scaled", "rom", "wide"])
def test_a_stored_state_brings_its_own_design(kind):
    source, unit = Compiled(design(kind)), Compiled(design("binary"))
    unit.load_state_dict(load(save(source.state_dict())))
    pickled = io.BytesIO()
    torch.save(source.state_dict(), pickled)
    with torch.device("meta"):
        empty = Compiled(design("binary"))
    empty.to_empty(device="cpu").load_state_dict(torch.load(io.BytesIO(pickled.getvalue())), assign=True)
    x = awkward_inputs(design(kind).input)
    for other in unit, empty, copy.deepcopy(source).half().to("meta").to_empty(device="cpu"):
        assert torch.equal(other(x), source(x))
        assert np.array_equal(gradient(other, x), gradient(source, x))


def test_a_state_that_would_load_as_another_function_is_refused():
    unit, state = Compiled(design("binary")), Compiled(design("scaled")).state_dict()
    for damaged, message in [
        ({name: tensor.half() for name, tensor in state.items()}, "cast"),
        ({"values": state["values"]}, "lacks"),
        (Compiled([design("scaled")] * 2).state_dict(), "2 channels"),
    ]:
        with pytest.raises(ks.InputError, match=message):
            unit.load_state_dict(damaged, strict=False)
    assert unit(torch.tensor(3.0)).item() == design("binary")(3.0)


@pytest.mark.parametrize("arguments", [{"designs": "gelu"}, {"designs": []}, {"designs": None}])
def test_only_designs_are_taken(arguments):
    with pytest.raises(ks.InputError, match=r"knotsmith\.compile"):
        Compiled(**arguments)


def test_torch_compile_takes_it_as_one_graph():
    unit, x = Compiled(design("scaled")), torch.linspace(-6, 6, 101)
    traced = torch.compile(copy.deepcopy(unit), fullgraph=True, backend="aot_eager")
    assert np.array_equal(gradient(traced, x), gradient(unit, x))
    assert traced.saturated_share == unit.saturated_share > 0
    assert torch.equal(traced(x), unit(x))


def test_function_transforms_work_once_counting_is_off():
    unit, x = Compiled(design("binary")), torch.linspace(-9, 9, 19)
    unit.counting = False
    assert np.array_equal(torch.func.vmap(torch.func.grad(unit))(x), gradient(unit, x))


def test_the_layers_import_without_flint():
    code = "import sys; sys.modules['flint'] = None; from knotsmith.nn import Compiled, compile_activations"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_activations_and_splines_are_swapped_for_units_within_their_error():
    torch.manual_seed(0)
    spline = ks.nn.Spline(4, groups=2, dim=-1)
    nn.init.normal_(spline.offset, std=0.1)
    prelu = nn.PReLU(4)
    prelu.weight.data = torch.tensor([0.1, -0.3, 0.1, 0.5])
    model = nn.Sequential(nn.GELU(), spline, nn.GELU(), prelu, nn.RReLU(), nn.Tanh())
    originals = list(model)
    made = compile_activations(model, "s7.4", "s8.4", exclude="5", effort="quick")
    assert set(made.units) == {"0", "1", "2", "3"}
    assert [str(item) for item in made.skipped] == ["4: RReLU is random in training", "5: Tanh is excluded"]
    assert made.designs["0"] == made.designs["2"]
    assert [len(set(made.designs[name])) for name in "13"] == [2, 3]
    x = torch.arange(-4, 4, 1 / 16)[:, None].expand(-1, 4)
    for name, unit in made.units.items():
        assert model[int(name)] is unit
        assert (unit(x) - originals[int(name)](x)).abs().max() < 1 / 16
    made.reset_counts()
    model[0](torch.tensor([9.0]))
    model[2](torch.zeros(3))
    assert made.saturated_share == 1 / 4
    assert "0: GELU, s7.4 -> s8.4" in repr(made)


def test_an_in_place_activation_still_overwrites_its_input():
    model, x = nn.Sequential(nn.ReLU(inplace=True)), torch.tensor([-1.0, 1.3], requires_grad=True)
    compile_activations(model, "s4.1", "s4.1")
    model(hidden := x * 1)
    assert hidden.tolist() == [0, 1.5]
    assert torch.autograd.grad(hidden.sum(), x)[0].tolist() == [0, 1]


def test_a_transformer_s_fused_inference_path_does_not_bypass_the_unit():
    layer = nn.TransformerEncoderLayer(8, 2, 16, activation="gelu", batch_first=True).eval()
    made = compile_activations(layer, "s6.3", "s6.3", effort="quick")
    with torch.no_grad():
        layer(torch.zeros(1, 3, 8))
    assert made.units["activation"].counts[1] == 3 * 16


def test_a_failed_swap_leaves_the_model_as_it_was():
    class Root(nn.Module):
        def forward(self, x):
            return x.sqrt()

    model = nn.Sequential(nn.ReLU(), Root())
    with pytest.raises(ks.InfeasibleError, match="Root is undefined"):
        compile_activations(model, "s4.1", "s4.1")
    assert isinstance(model[0], nn.ReLU)
    with pytest.raises(ks.InputError, match="no activation"):
        compile_activations(nn.Sequential(nn.Linear(2, 2)), "s4.1", "s4.1")


def test_fine_tuning_through_a_coarse_unit_recovers_accuracy():
    torch.manual_seed(0)
    x, unseen = torch.randn(2, 1024, 3)
    model = nn.Sequential(nn.Linear(3, 24), nn.SiLU(), nn.Linear(24, 1))

    def loss(x):
        return (model(x)[:, 0] - x[:, 0].sin() - x[:, 1] * x[:, 2]).square().mean()

    def train(parameters):
        optimizer = torch.optim.Adam(parameters, 0.02)
        for _ in range(300):
            optimizer.zero_grad()
            loss(x).backward()
            optimizer.step()
        return loss(unseen).item()

    in_float = train(model.parameters())
    compile_activations(model, "s6.4", "s7.5", effort="quick")  # inputs saturate at 2
    swapped = loss(unseen).item()
    tuned = train(model[0].parameters())  # only the layer that the gradient must reach through the unit
    assert swapped > 10 * in_float
    assert tuned - in_float < 0.2 * (swapped - in_float)
