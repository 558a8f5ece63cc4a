import copy
import io

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional as F

import knotsmith as ks
from knotsmith.nn import Spline, replace_activations


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def mlp(activation):
    return nn.Sequential(nn.Linear(6, 10), activation, nn.Linear(10, 3))


class Custom(nn.Module):
    """Runs `function(self, *inputs)` over the given submodules."""

    def __init__(self, function, **modules):
        super().__init__()
        self.function = function
        for name, module in modules.items():
            setattr(self, name, module)

    def forward(self, x):
        return self.function(self, x)


def names(items):
    return [item.name for item in items]


@pytest.mark.parametrize(
    "activation",
    [
        *(nn.GELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Tanh(), nn.Sigmoid(), nn.ELU(), nn.SELU()),
        *(nn.CELU(2.0), nn.Softplus(3), nn.Softsign(), nn.Hardswish(), nn.LogSigmoid(), nn.SiLU(inplace=True)),
        Custom(lambda _, x: x * torch.sigmoid(1.702 * x)),
        Custom(lambda m, x: x * m.gate(x), gate=nn.Sigmoid()),
    ],
    ids=lambda module: type(module).__name__,
)
@pytest.mark.parametrize("spread", [0.01, 1, 10])
def test_a_curved_activation_starts_within_the_tolerance(activation, spread):
    model, x = mlp(activation), spread * torch.randn(200, 6)
    report = replace_activations(model, calibration=x)
    assert (names(report.replaced), report.skipped) == (["1"], ())
    inputs = torch.cat([model[0](x).detach(), torch.linspace(-8, 8, 1001)[:, None].expand(-1, 10)])
    exact = activation(inputs.clone())
    worst = ((model[1](inputs) - exact).abs() / exact.abs().clamp(min=1)).max()
    assert worst <= 1.02 * report.replaced[0].error + 1e-5
    assert report.replaced[0].error <= 1e-3


@pytest.mark.parametrize(
    "activation",
    [
        *(nn.ReLU(inplace=True), nn.LeakyReLU(0.2), nn.ReLU6(), nn.Hardtanh(-0.3, 0.7), nn.Hardsigmoid()),
        *(nn.Softshrink(0.4), nn.PReLU(), nn.PReLU(10), Custom(lambda _, x: x.clamp(0, 100))),
    ],
    ids=lambda module: type(module).__name__,
)
@pytest.mark.parametrize("spread", [0, 1, 300])
def test_relu_and_its_kin_start_exactly_everywhere(activation, spread):
    model = mlp(activation).double()
    for parameter in activation.parameters():
        nn.init.normal_(parameter)
    replace_activations(model, calibration=spread * torch.randn(50, 6, dtype=torch.float64))
    x = torch.randn(500, 10, dtype=torch.float64) * torch.logspace(-2, 3, 500)[:, None]
    assert (model[1].basis, model[1].channels, model[1].knots) == ("linear", 10, 21)
    torch.testing.assert_close(model[1](x), activation(x.clone()), rtol=1e-10, atol=1e-10)


def test_relu_keeps_every_bit_and_its_knots_follow_the_data():
    model, x = mlp(nn.ReLU()), 40 * torch.randn(300, 6)
    before = model(x)
    replace_activations(model, calibration=x)
    assert torch.equal(model(x), before)
    low, high = model[1].domain
    inputs = model[0](x)
    assert ((inputs > low) & (inputs < high)).float().mean() > 0.98
    assert high - low < 3 * (inputs.max() - inputs.min())


@pytest.mark.parametrize("value", [0.0, 3.0, float("nan"), float("inf")])
def test_a_constant_calibration_input_gives_a_sound_curve(value):
    model = mlp(nn.GELU())
    replace_activations(model, calibration=torch.full((4, 6), value))
    x = 2 * torch.randn(100, 10)
    torch.testing.assert_close(model[1](x), F.gelu(x), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("before", "layer", "expected"),
    [
        (lambda m, x: m.layer(x), nn.Conv2d(8, 8, 1), (1, 8)),
        (lambda m, x: m.layer(x), nn.Linear(8, 8), (-1, 8)),
        (lambda m, x: m.layer(x.contiguous(memory_format=torch.channels_last)), nn.Conv2d(8, 8, 1), (1, 8)),
        (lambda m, x: m.layer(x).permute(0, 2, 1, 3), nn.Conv2d(8, 8, 1), (2, 8)),
        (lambda m, x: m.layer(x).flatten(2).transpose(1, 2).contiguous(), nn.Conv2d(8, 8, 1), (-1, 8)),
        (lambda m, x: x + F.dropout(m.layer(x)), nn.BatchNorm2d(8), (1, 8)),
        (lambda m, x: m.layer(x).mean((2, 3)), nn.Conv2d(8, 8, 1), (-1, 8)),
        (lambda m, x: m.layer(x).chunk(2, -1)[1], nn.Linear(8, 16), (-1, 8)),
        (lambda m, x: x @ m.layer.weight.T, nn.Linear(8, 8), (-1, 8)),
        (lambda m, x: m.layer(x) @ m.layer(x).mT, nn.Linear(8, 8), (1, 1)),
        (lambda m, x: m.layer(x).flatten(1), nn.Conv2d(8, 8, 1), (1, 1)),
        (lambda m, x: x, nn.Linear(8, 8), (1, 1)),
    ],
)
def test_the_channel_axis_is_found_when_every_axis_has_the_same_length(before, layer, expected):
    model = Custom(lambda m, x: m.act(before(m, x)), layer=layer, act=nn.ReLU())
    replace_activations(model, calibration=torch.randn(8, 8, 8, 8))
    assert (model.act.dim, model.act.channels) == expected
    assert len(model(torch.randn(3, 8, 5, 8))) == 3


def test_a_module_called_at_two_widths_gets_one_curve():
    def bottleneck(m, x):
        y = m.wide(m.relu(m.norm(m.narrow(x))))
        y += x
        return m.relu(y)

    layers = {"narrow": nn.Conv2d(16, 4, 1), "norm": nn.BatchNorm2d(4), "wide": nn.Conv2d(4, 16, 1)}
    model, x = Custom(bottleneck, relu=nn.ReLU(inplace=True), **layers), torch.randn(2, 16, 5, 5)
    before = copy.deepcopy(model)
    replace_activations(model, calibration=x)
    assert model.relu.channels == 1
    assert all(module.training for module in model.modules())
    torch.testing.assert_close(model.norm.state_dict(), before.norm.state_dict(), rtol=0, atol=0)
    assert torch.equal(model(x), before(x))


def test_a_module_held_in_two_places_gets_curves_for_each():
    act = nn.GELU()
    model = nn.Sequential(nn.Linear(6, 10), act, nn.Linear(10, 4), act, nn.Linear(4, 1))
    replace_activations(model, calibration=torch.randn(9, 6))
    assert [getattr(module, "channels", 0) for module in model] == [0, 10, 0, 4, 0]


def test_a_dropout_beside_an_activation_is_kept():
    model = mlp(Custom(lambda m, x: m.drop(m.act(x)), act=nn.ReLU(), drop=nn.Dropout())).eval()
    assert names(replace_activations(model, calibration=torch.randn(9, 6)).replaced) == ["1.act"]


@pytest.mark.filterwarnings("ignore:.*nested.tensor")
@pytest.mark.parametrize("activation", ["relu", "gelu", nn.GELU(), lambda x: F.silu(x)])
def test_torch_transformers_keep_their_splines_in_inference_and_in_copies(activation):
    model = nn.Transformer(8, 2, 2, 2, 12, dropout=0, activation=activation, batch_first=True)
    source, target, padding = torch.randn(3, 5, 8), torch.randn(3, 4, 8), torch.arange(5).expand(3, 5) > 3
    masks = {"src_key_padding_mask": padding, "memory_key_padding_mask": padding}
    before = model(source, target, **masks)
    report = replace_activations(model, calibration=(source, target))
    assert ([item.spline.channels for item in report.replaced], report.skipped) == ([12] * 4, ())
    torch.testing.assert_close(model(source, target, **masks), before, rtol=0, atol=2e-3)
    for item in report.replaced:
        nn.init.normal_(item.spline.offset)
    trained = model(source, target, **masks)
    assert (trained - before).abs().max() > 0.1
    with torch.no_grad():
        torch.testing.assert_close(copy.deepcopy(model).eval()(source, target, **masks), trained, rtol=0, atol=1e-4)


@pytest.mark.parametrize("family", ["gpt2", "bert", "llama"])
def test_hugging_face_models(family):
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config = transformers.AutoConfig.for_model(family, vocab_size=50, initializer_range=0.3, **sizes)
    model = transformers.AutoModel.from_config(config).eval()
    batch = transformers.BatchEncoding({"input_ids": torch.randint(50, (2, 64))})
    before = model(**batch).last_hidden_state
    report = replace_activations(model, calibration=[batch])
    assert [(item.spline.dim, item.spline.channels) for item in report.replaced[:2]] == [(-1, 64)] * 2
    assert not report.skipped
    torch.testing.assert_close(model(**batch).last_hidden_state, before, rtol=0, atol=1e-2)
    model(torch.randint(50, (3, 7))).last_hidden_state[..., 0].sum().backward()
    assert all(item.spline.offset.grad.any() for item in report.replaced[:2])


def test_what_cannot_be_replaced_is_left_and_reported():
    def forward(m, x):
        x = m.step(m.noisy(F.gelu(m.good(m.linear(x)))))
        m.in_place(x := m.memory(x)[0])
        return m.head(m.soft(x)).squeeze()

    model = Custom(
        forward,
        linear=nn.Linear(6, 6),
        good=nn.ReLU(inplace=True),
        noisy=nn.RReLU(),
        step=nn.Threshold(0.1, 5),
        memory=nn.GRU(6, 6),
        in_place=nn.ReLU(inplace=True),
        soft=nn.Softmax(-1),
        head=nn.Sigmoid(),
        unused=nn.Tanh(),
    )
    x = torch.randn(20, 6)
    before = model.eval()(x)
    report = replace_activations(model, calibration=x)
    assert names(report.replaced) == ["good", "in_place"]
    reasons = {item.name: item.reason for item in report.skipped}
    expected = {"noisy": "random", "step": "closest spline", "head": "probabilities"}
    expected |= {"unused": "not called", "": "function at test_replace.py:", "memory": "fused"}
    assert reasons.keys() == expected.keys()
    assert all(words in reasons[name] for name, words in expected.items())
    assert "(the model): gelu is called as a function" in str(report)
    assert torch.equal(model(x), before)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: x.split(5),
        lambda x: (x, torch.zeros(len(x), 3)),
        lambda x: iter([{"input": x}]),
        lambda x: torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, x), batch_size=8),
        lambda x: iter(lambda: x, None),
    ],
    ids=["tensor", "batches", "with labels", "keywords", "loader", "endless"],
)
def test_each_form_of_calibration(wrap):
    model = mlp(nn.ReLU())
    replace_activations(model, calibration=wrap(torch.randn(20, 6)))
    assert model[1].channels == 10


def test_options_and_a_second_call():
    model = nn.Sequential(mlp(nn.ReLU()), nn.Tanh(), nn.Linear(3, 3), nn.GELU()).bfloat16()
    x = torch.randn(9, 6, dtype=torch.bfloat16)
    first = replace_activations(model, x, basis="bspline", knots=9, per_channel=False, exclude=["0", "[3]"])
    assert (names(first.replaced), names(first.skipped)) == (["1"], ["0.1", "3"])
    assert (model[1].basis, model[1].knots, model[1].channels) == ("bspline", 9, 1)
    assert model[1].offset.dtype == torch.bfloat16
    second = replace_activations(model)
    assert [(item.name, item.spline.channels) for item in second.replaced] == [("0.1", 1), ("3", 1)]
    assert not replace_activations(model).replaced


def test_a_checkpoint_loads_into_a_model_calibrated_on_other_data():
    model, fresh, x = mlp(nn.Tanh()), mlp(nn.Tanh()), torch.randn(30, 6)
    replace_activations(model, calibration=30 * x)
    replace_activations(fresh, calibration=x)
    nn.init.normal_(model[1].offset)
    assert fresh[1].domain != model[1].domain
    fresh.load_state_dict(model.state_dict())
    assert torch.equal(fresh(x), model(x))
    torch.save(model, io.BytesIO())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"calibration": []}, "no batches"),
        ({"calibration": np.zeros((2, 6))}, "cannot be a ndarray"),
        ({"calibration": ["some text"]}, "holds no tensor"),
        ({"basis": "cubic"}, "Unknown basis"),
        ({"knots": 1}, "knots=1"),
        ({"tolerance": 0}, "tolerance=0"),
        ({"exclude": "act"}, "matches no activation"),
        ({"model": nn.ReLU()}, "itself an activation"),
        ({"model": mlp(nn.ReLU()).to("meta"), "calibration": torch.zeros(2, 6)}, "meta device"),
        ({"model": "gpt2"}, "cannot be a str"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(ks.InputError, match=message):
        replace_activations(**{"model": mlp(nn.ReLU())} | arguments)


def test_training_leaves_a_curve_alone_where_no_input_has_been():
    model, far = nn.Sequential(nn.GELU()), torch.tensor([-9.0, -3, 3, 9])
    replace_activations(model)
    before, optimizer = model(far), torch.optim.Adam(model.parameters(), lr=0.1)
    model(torch.linspace(-1, 1, 50)).sum().backward()
    optimizer.step()
    assert model[0].offset.any()
    assert torch.equal(model(far), before)


def test_a_failed_calibration_leaves_the_model_and_the_random_state_alone():
    model = mlp(act := nn.GELU())
    batches = [torch.randn(4, 6), torch.randn(4, 7)]
    state = torch.get_rng_state()
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        replace_activations(model, calibration=batches)
    assert model[1] is act
    assert act.training
    assert not any(isinstance(module, Spline) for module in model.modules())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(
    "activation",
    [nn.ReLU(inplace=True), nn.SiLU(inplace=True), Custom(lambda _, x: x.clamp_(-1, 1)), torch.relu_],
    ids=["ReLU", "SiLU", "own", "function"],
)
def test_an_activation_that_overwrites_its_input_still_does(activation, calibrated):
    def forward(m, x):
        y = m.a(h := m.linear(x))
        return h if m.training else y  # calibration never sees that `h` is read again

    model, x = Custom(forward, linear=nn.Linear(4, 4), a=activation), torch.randn(50, 4)
    original = copy.deepcopy(model)
    assert names(replace_activations(model, x if calibrated else None).replaced) == ["a"]
    torch.testing.assert_close(model(x), original(x), rtol=0, atol=2e-3)
    for each in model, original:
        each(x).mean().backward()
    torch.testing.assert_close(model.linear.weight.grad, original.linear.weight.grad, rtol=0, atol=2e-3)
    assert model.a.offset.grad.any()


def prelu_with(forward, channels):
    module = type("OwnPReLU", (nn.PReLU,), {"forward": forward} if forward else {})(channels)
    nn.init.normal_(module.weight)
    return module


@pytest.mark.parametrize("channels", [1, 5])
@pytest.mark.parametrize(
    "forward",
    [
        None,
        lambda m, x: F.prelu(x, m.weight.abs()),
        lambda m, x: F.prelu(x.transpose(1, -1), m.weight).transpose(1, -1),
        lambda m, x: torch.where(x < 0, x * m.weight[:, None, None], x),
    ],
    ids=["plain", "other slopes", "channels last", "images only"],
)
def test_a_subclass_of_prelu_keeps_what_its_forward_does(forward, channels):
    model, x = nn.Sequential(prelu_with(forward, channels)), torch.randn(3, 5, 5, 5)
    before = model(x)
    assert names(replace_activations(model).replaced) == ["0"]
    torch.testing.assert_close(model(x), before)


def test_activations_with_parameters_or_side_effects_are_replaced_or_reported():
    def capped(m, x):
        return F.prelu(x, m.weight).clamp(max=6)

    beta = nn.Parameter(torch.tensor(1.3))
    model = nn.Sequential(
        prelu_with(capped, 1),
        prelu_with(capped, 5),
        Custom(lambda m, x: x * torch.sigmoid(m.beta * x), beta=beta),
        Custom(lambda m, x: x.mul_(2).tanh()),
        Custom(lambda m, x: m.beta * m.inner(x), beta=beta, inner=nn.GELU()),
        nn.utils.parametrize.register_parametrization(nn.PReLU(5), "weight", nn.Identity()),
    )
    x = 3 * torch.randn(40, 5)
    before = model(x)
    report = replace_activations(model)
    assert names(report.replaced) == ["0", "4.inner", "5"]
    assert names(report.skipped) == ["1", "2", "3"]
    torch.testing.assert_close(model(x), before, rtol=0, atol=3e-3)
