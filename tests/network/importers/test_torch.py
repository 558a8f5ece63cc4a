import copy
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn.utils import parametrizations, prune

import knotsmith as ks
from knotsmith.network.floating import CompiledUnit, Maxima
from knotsmith.network.importers import import_model


@pytest.fixture(autouse=True)
def seeded():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        yield


class Forward(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)
        self.register_buffer("sets_the_dtype", torch.zeros(0))

    def forward(self, x):
        return self.function(x, *self.layers)


def checked(model, *shape, tolerance=1e-10):
    """The model's network, which equals it on random rows."""
    x = 2 * torch.randn(40, *shape, dtype=next(iter(model.state_dict().values()), WEIGHT).dtype)
    network = import_model(model, shape).network
    with torch.no_grad():
        expected = model.eval()(x.clone()).reshape(40, -1).double()
    np.testing.assert_allclose(network(x.reshape(40, -1).double().numpy()), expected, tolerance, tolerance)
    return network


def curves(network):
    return [curve for layer in network.layers for curve in getattr(layer, "curves", ())]


ACTIVATIONS = [
    *(nn.CELU(0.5), nn.ELU(inplace=True), nn.GELU(), nn.GELU("tanh"), nn.Hardshrink(), nn.Hardsigmoid()),
    *(nn.Hardswish(), nn.Hardswish(inplace=True), nn.Hardtanh(-0.3, 2), nn.LeakyReLU(0.2, inplace=True)),
    *(nn.LogSigmoid(), nn.Mish(), nn.ReLU(), nn.ReLU6(inplace=True), nn.RReLU(), nn.RReLU(inplace=True), nn.SELU()),
    *(nn.SiLU(inplace=True), nn.Sigmoid(), nn.Softplus(2, 1), nn.Softshrink(), nn.Softsign(), nn.Tanh()),
    *(nn.Tanhshrink(), nn.Threshold(0.1, -2), nn.PReLU(), ks.nn.Spline(init="tanh")),
    Forward(lambda x: 0.5 * x * (1 + torch.tanh(0.8 * (x + 0.044715 * x**3)))),
    Forward(lambda x: torch.where(x > 0, x.square(), torch.sin(x) - 1) / (1 + x.abs())),
    Forward(lambda x: torch.max(x, 0.1 * x).clamp(max=2) + (x > 1).float() + x.long() % 2),
    Forward(lambda x: x.clone().masked_fill_(x < -1, 3).exp().log1p() // 0.25),
    Forward(lambda x: torch.tensor([0.5, 2.0, -1.0]).double()[x.clamp(0, 2).long()]),
]


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_any_run_of_elementwise_operators_is_one_curve_that_the_neurons_share(activation):
    norm = nn.BatchNorm1d(3)
    norm(torch.randn(9, 3) + 1)
    network = checked(nn.Sequential(nn.Linear(4, 3), norm, activation, nn.AlphaDropout(), nn.Linear(3, 2)).double(), 4)
    assert [len(layer) for layer in network.layers] == [3, 2]
    assert len(set(map(id, curves(network)))) == 1


def assigned(x, layer):
    out = torch.ones(len(x), 7, dtype=x.dtype)
    out[:, 1:5] = layer(x)
    alias = out[:, 2:]
    alias.relu_()
    alias[:, 0] += x[:, 3]
    out[:, [0, 5]] = x[:, :2]
    out[:, 3].zero_()
    out[out < -1] = 5
    return out


WEIGHT = torch.linspace(-1, 1, 24, dtype=torch.float64).reshape(2, 3, 4)
LAYOUTS = {
    "in place, through views": (lambda: Forward(assigned, nn.Linear(4, 4)), 4),
    "one module twice": (lambda: Forward(lambda x, f: f(f(x).tanh()) - x, nn.Linear(3, 3)), 3),
    "an activation first and last": (lambda: nn.Sequential(nn.ReLU(True), nn.Linear(3, 2), nn.Sigmoid()), 3),
    "slopes by channel": (lambda: nn.Sequential(nn.Conv1d(2, 3, 2), nn.PReLU(3), nn.Flatten()), 2, 4),
    "linear on the last axis": (lambda: nn.Sequential(nn.Linear(4, 2), nn.ELU(), nn.Flatten(), nn.Linear(6, 1)), 3, 4),
    "maxout": (lambda: Forward(lambda x, f: f(x).view(-1, 2, 3).max(dim=2).values, nn.Linear(3, 6)), 3),
    "extremes": (lambda: Forward(lambda x: torch.minimum(x[:, 0], 2 * x[:, 1]) + x.amin(1) - x.sum(1)), 3),
    "moves": (lambda: Forward(lambda x: torch.stack(x.flip(1).roll(1, 2).chunk(2, 1), 3).repeat(1, 1, 2, 1)), 4, 3),
    "indices": (lambda: Forward(lambda x: x[:, [2, 0]].permute(0, 2, 1).unfold(1, 2, 1)[..., ::2] * 3), 3, 4),
    "pads": (lambda: nn.Sequential(nn.ConstantPad1d((2, -1), 0.5), nn.ReflectionPad1d(1), nn.ZeroPad1d(1)), 2, 3),
    "einsum": (
        lambda: Forward(lambda x: torch.einsum("bgi,goi->bgo", x, WEIGHT) + (WEIGHT[0] @ x[:, 0].T).T[:, None]),
        2,
        4,
    ),
    "matrix by vector": (lambda: Forward(lambda x: 1 - x @ WEIGHT[0, 0] + torch.zeros_like(x[:, 0])), 4),
    "spline function": (lambda: Forward(lambda x: ks.nn.functional.spline(x, WEIGHT.reshape(2, 12))), 4),
    "convolution": (lambda: nn.Conv2d(4, 6, (2, 3), (2, 1), (1, 2), (2, 1), groups=2), 4, 5, 4),
    "same, circular": (lambda: nn.Conv1d(2, 2, 4, padding="same", padding_mode="circular", bias=False), 2, 5),
    "3-D": (lambda: nn.Sequential(nn.Conv3d(1, 2, 2), nn.MaxPool3d(2), nn.AvgPool3d(1)), 1, 3, 3, 5),
    "transposed": (lambda: nn.ConvTranspose2d(4, 2, 3, 2, (1, 0), 1, groups=2, dilation=(1, 2)), 4, 2, 3),
    "upsampling": (lambda: nn.Sequential(nn.Upsample(scale_factor=1.5), nn.PixelShuffle(2)), 4, 2, 3),
    "max pooling": (lambda: nn.MaxPool2d(3, 2, 1, (1, 2), ceil_mode=True), 2, 6, 7),
    "average pooling": (lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True), 2, 6, 5),
    "without the padding": (lambda: nn.AvgPool1d(3, 2, 1, ceil_mode=True, count_include_pad=False), 2, 6),
    "with a divisor": (lambda: nn.AvgPool2d(2, divisor_override=3), 1, 4, 4),
    "adaptive": (lambda: nn.Sequential(nn.AdaptiveAvgPool2d((5, 4)), nn.AdaptiveMaxPool2d((3, 6))), 2, 7, 6),
    "global": (lambda: nn.Sequential(nn.AdaptiveMaxPool1d(3), nn.AdaptiveAvgPool1d(1)), 2, 8),
    "minus infinity": (lambda: nn.Sequential(nn.ConstantPad1d(1, -torch.inf), nn.MaxPool1d(2)), 1, 4),
    "an embedding": (lambda: Forward(lambda x, f: f((x > 0).long() + 2 * (x > 1)), nn.Embedding(4, 3)), 2),
    "a dead branch": (lambda: Forward(lambda x, f: (f(x), 2 * x)[1], nn.LayerNorm(3)), 3),
    "inference mode": (lambda: Forward(torch.inference_mode()(lambda x, f: F.gelu(f(x))), nn.Linear(3, 2)), 3),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_network_equals_the_module(name):
    build, *shape = LAYOUTS[name]
    checked(build().double(), *shape)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("convert", [torch.jit.script, torch.fx.symbolic_trace, lambda m: m.to(torch.bfloat16)])
def test_scripted_traced_and_narrow_models(convert):
    checked(convert(nn.Sequential(nn.Linear(3, 2), nn.Tanh(), nn.Linear(2, 1))), 3, tolerance=0.02)


def test_the_callers_modes_do_not_matter():
    with torch.inference_mode():
        model = nn.Sequential(nn.Linear(3, 2), nn.ReLU(inplace=True))
        with torch.autocast("cpu"):
            network = import_model(model, (3,)).network
    np.testing.assert_array_equal(network.layers[0].weight.toarray(), model[0].weight.detach())


def test_images_may_be_given_to_a_model_that_takes_them_flattened():
    assert import_model(nn.Linear(6, 2), (2, 3)).network.weight_count == 12


@pytest.mark.parametrize("scale", [0.25, torch.tensor(0.25)])
def test_fake_quantisation_is_a_curve(scale):
    zero = 3 if isinstance(scale, float) else torch.tensor(3, dtype=torch.int32)
    checked(Forward(lambda x: torch.fake_quantize_per_tensor_affine(x, scale, zero, 0, 15)), 3)


def test_several_outputs_follow_each_other():
    model = Forward(lambda x: {"a": x[:, 1], "b": (2 * x, None)})
    assert import_model(model, (2,)).network(np.array([[3.0, 4.0]])).tolist() == [[4, 6, 8]]


def test_a_spline_layer_gives_its_own_curves():
    spline = ks.nn.Spline(4, groups=2, dim=-1)
    spline.offset.data.normal_()
    found = curves(checked(nn.Sequential(nn.Linear(3, 4), spline, nn.Linear(4, 1)).double(), 2, 3))
    assert all(isinstance(curve, ks.PiecewisePolynomial) for curve in found)
    assert (len(found), len(set(map(id, found)))) == (8, 2)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "wrap",
    [
        nn.utils.spectral_norm,
        nn.utils.weight_norm,
        parametrizations.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        lambda layer: (layer.register_forward_hook(lambda _, __, y: 2 * y), layer)[1],
    ],
)
def test_reparametrised_layers_compile_and_the_model_is_untouched(wrap):
    model = nn.Sequential(wrap(nn.Linear(4, 4).double()), nn.BatchNorm1d(4).double(), nn.Dropout(), nn.ReLU())
    model(torch.randn(8, 4).double())
    state, attributes, random = copy.deepcopy(model.state_dict()), dict(vars(model[0])), torch.get_rng_state()
    import_model(model, (4,))
    assert all(module.training for module in model.modules())
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert all(value is attributes[name] for name, value in vars(model[0]).items())
    assert torch.equal(random, torch.get_rng_state())
    checked(model, 4)


def test_weights_of_zero_and_the_neurons_behind_them_are_dropped():
    model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)).double()
    model[2].weight.data[:, 1] = model[0].weight.data[0, 0] = 0
    assert checked(model, 3).weight_count == 8 + 6


@pytest.mark.parametrize("last", [nn.Softmax(1), nn.LogSoftmax(-1), Forward(lambda x: x.softmax(1).log().flatten(1))])
def test_a_final_softmax_is_dropped_with_a_note(last):
    layer, x = nn.Linear(3, 4).double(), torch.randn(5, 3).double()
    imported = import_model(nn.Sequential(layer, last), (3,))
    np.testing.assert_allclose(imported.network(x.numpy()), layer(x).detach())
    assert imported.classifier
    assert "softmax is dropped" in imported.notes[0]


def test_one_probability_of_a_softmax_is_not_taken_for_its_score():
    with pytest.raises(ks.InputError, match=r"1 of the 2 results of a softmax.*sigmoid\(b - a\)"):
        import_model(nn.Sequential(nn.Linear(3, 2), Forward(lambda x: x.softmax(1)[:, 1])), (3,))
    layer, x = nn.Linear(3, 2).double(), torch.randn(5, 3).double()
    way_out = import_model(nn.Sequential(layer, Forward(lambda x: (x[:, 1] - x[:, 0]).sigmoid())), (3,))
    np.testing.assert_allclose(way_out.network(x.numpy()), layer(x).softmax(1)[:, 1:].detach())


def test_compiled_units_are_kept_exactly():
    spline = ks.nn.Spline(2)
    spline.offset.data.normal_(0, 0.1)
    model = nn.Sequential(nn.Linear(3, 2), spline, nn.Linear(2, 2), nn.SiLU(inplace=True), nn.Linear(2, 1)).double()
    designs = ks.nn.compile_activations(model, "s6.3", "s6.3", effort="quick").designs
    model.load_state_dict(copy.deepcopy(model.state_dict()))
    units = curves(checked(model, 3))
    assert all(isinstance(unit, CompiledUnit) for unit in units)
    assert [unit.circuit for unit in units] == [design.circuit for design in (*designs["1"], *designs["3"] * 2)]


def test_a_rom_keeps_its_cells():
    design = ks.compile("tanh", words=16, domain=(-3, 3), output="s8.6")
    checked(nn.Sequential(nn.Linear(3, 2), ks.nn.Compiled(design)).double(), 3)


def locked():
    layer = nn.Linear(2, 2)
    layer.lock = threading.Lock()
    return layer


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.LayerNorm(2), r"model\.1 \(LayerNorm\).*Use batch norm"),
        (nn.Softmax(1), r"model\.1 \(Softmax\).*last step"),
        (Forward(lambda x: x.to(torch.float8_e4m3fn).to(x.dtype)), "rounds to torch.float8_e4m3fn"),
        (nn.GLU(), r"model\.1 \(GLU\)"),
        (nn.BatchNorm1d(2, track_running_stats=False), "no statistics"),
        (Forward(lambda x, f: f(x[:, None])[0], nn.LSTM(2, 2, batch_first=True)), r"layers\.0 \(LSTM\).*gates"),
        (Forward(lambda x, f: f(x[:, None])[0], nn.GRU(2, 2, batch_first=True)), r"layers\.0 \(GRU\).*gates"),
        (Forward(lambda x: x[:, :1] * x[:, 1:]), r"\(Forward\), at its operator mul: it combines two"),
        (Forward(lambda x: x[:, None] @ x[..., None]), "as attention does"),
        (Forward(lambda x: x - x.mean(0)), "operator mean: it mixes the rows"),
        (Forward(lambda x: x.flip(0)), "mixes the rows"),
        (Forward(lambda x: x.argmax(1)), "--argmax"),
        (Forward(lambda x: x.max(1).indices), "--argmax"),
        (Forward(lambda x: x if x.sum() > 0 else -x), "torch.where"),
        (Forward(lambda x: x + x[x > 0].sum()), "torch.where"),
        (Forward(lambda x: x + torch.from_numpy(np.sin(x.detach().numpy()))), "outside PyTorch"),
        (Forward(lambda x: F.dropout(x)), "random"),
        (Forward(lambda x: x + torch.randn(2)), "random"),
        (Forward(lambda x: x.view(torch.int32) + 0), "bits"),
        (nn.Linear(3, 1), r"fails in model\.1 \(Linear\) on rows of shape \(6,\)"),
        (ks.nn.Spline(3), "takes 3 channels, but gets 2"),
        (nn.Linear(2, 2, device="meta"), "meta device"),
        (nn.LazyLinear(2), "lazy"),
        (Forward(lambda x: x.cumsum(1)), "operator cumsum: this operator is not supported"),
        (locked(), "Cannot copy"),
    ],
)
def test_what_cannot_be_compiled_is_refused_by_name(layer, message):
    with pytest.raises(ks.InputError, match=message):
        import_model(nn.Sequential(nn.Linear(6, 2), layer, nn.ReLU()), (6,))


STEPS = [
    lambda a, b, f: f(a),
    lambda a, b, f: f(a) - 2 * b,
    lambda a, b, f: a + b,
    lambda a, b, f: a * f.bias + 1,
    lambda a, b, f: a.relu(),
    lambda a, b, f: a * torch.sigmoid(1 - a),
    lambda a, b, f: torch.maximum(a, b),
    lambda a, b, f: torch.minimum(a, b.flip(1)),
    lambda a, b, f: torch.cat([a[:, 1:], b[:, :1]], 1),
    lambda a, b, f: F.pad(a[:, 1:], (1, 0), value=0.5),
    lambda a, b, f: a.mean(1, keepdim=True).expand(-1, 4),
    lambda a, b, f: a * torch.tensor([0, 1, 0, -1]),
]


@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(1, 3), st.integers(1, 9)), min_size=6, max_size=20))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_graph_of_these_steps(steps):
    def graph(x, *layers):
        values = [x]
        for (step, near, far), layer in zip(steps, layers, strict=True):
            values.append(step(values[-near % len(values)], values[-far % len(values)], layer))
        return torch.cat(values[-3:], 1)

    checked(Forward(graph, *(nn.Linear(4, 4) for _ in steps)).double(), 4)


def test_sums_fold_unless_that_makes_more_weights():
    def counts(*layers, shape):
        return [layer.weight.nnz for layer in checked(nn.Sequential(*layers).double(), *shape).layers]

    assert counts(nn.Linear(9, 20), nn.Linear(20, 3), shape=(9,)) == [27]
    assert counts(nn.Linear(3000, 1), nn.Linear(1, 3000), shape=(3000,)) == [3000, 3000]
    assert counts(nn.BatchNorm1d(20_000), nn.Linear(20_000, 1), shape=(20_000,)) == [20_000]


def test_a_deep_residual_stream_stays_linear_in_size():
    def stream(x, *layers):
        for first, second in zip(layers[::2], layers[1::2], strict=True):
            x = x + second(first(x).tanh())
        return x

    model = Forward(stream, *(nn.Linear(8, 8) for _ in range(80))).double()
    assert checked(model, 8).weight_count <= 1.1 * 80 * 64


def test_max_pooling_reads_the_activations_themselves():
    network = checked(nn.Sequential(nn.Conv1d(1, 2, 3), nn.ReLU(), nn.MaxPool1d(2)).double(), 1, 8)
    assert [type(layer) is Maxima for layer in network.layers] == [False, True]


def test_a_huge_convolution_is_refused_before_it_is_expanded():
    with pytest.raises(ks.InputError, match=r"Up to model\.0 \(Conv2d\).*has 118,013,952 weights.*at most"):
        import_model(nn.Sequential(nn.Conv2d(3, 64, 7, 2, 3)), (3, 224, 224))
