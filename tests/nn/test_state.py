import io
import pickle
from copy import deepcopy
from pathlib import Path

import pytest
import safetensors.torch
import torch
from torch import nn

import knotsmith as ks
from knotsmith import InputError
from knotsmith.nn import Compiled, Spline

X = torch.linspace(-6, 6, 60).view(20, 3)


def trained(**options):
    torch.manual_seed(0)
    model = nn.Sequential(Spline(3, init="tanh", **options))
    nn.init.normal_(model[0].offset, std=0.3)
    return model


def through_torch_save(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@pytest.mark.parametrize("store", [through_torch_save, lambda s: safetensors.torch.load(safetensors.torch.save(s))])
@pytest.mark.parametrize(
    "options",
    [{}, {"domain": (-1.1, 3.3)}, {"basis": "bspline"}, {"knots": 9}, {"knots": 19, "ends": "clamped"}],
    ids=str,
)
def test_a_state_brings_its_own_curves_whatever_the_layer_was_built_with(store, options):
    source, target = trained(**options), nn.Sequential(Spline(3))
    parameter = target[0].offset
    target(X).sum().backward()
    target.load_state_dict(store(source.state_dict()))
    assert torch.equal(target(X), source(X))
    assert repr(target) == repr(source)
    assert target[0].offset is parameter
    target(X).sum().backward()


def test_a_state_of_the_first_format_opens():
    layer = Spline()
    grid = torch.tensor([1, 3, 3, -1, 1], dtype=torch.float64)
    layer.load_state_dict({"offset": torch.ones(1, 3), "initial": torch.tensor([[0, 0, 1.0]]), "_extra_state": grid})
    assert layer(torch.tensor([-2, 0.5, 3])).tolist() == [1, 1.5, 4]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("0._extra_state"), "0._extra_state must come with it"),
        (lambda state: state.pop("0.initial"), "0.initial must come with it"),
        (lambda state: state["0._extra_state"][0].add_(1), "newer"),
        (lambda state: state["0._extra_state"].fill_(torch.nan), "damaged"),
        (lambda state: state["0._extra_state"][2].add_(1), "22 knots"),
        (lambda state: state.update({"0.offset": state["0.offset"][:2]}), "has 3 curves"),
        (lambda state: state.update({name: value.half() for name, value in state.items()}), "rounded to torch.float16"),
    ],
)
def test_a_state_that_would_give_another_curve_is_refused_and_changes_nothing(spoil, message):
    state, target = trained(domain=(-1.1, 3.3)).state_dict(), trained()
    spoil(state)
    with pytest.raises(InputError, match=message):
        target.load_state_dict(state, strict=False)
    assert torch.equal(target(X), trained()(X))


def test_the_state_that_the_first_release_saved_gives_its_outputs():
    state = safetensors.torch.load_file(Path(__file__).with_name("state_v1.safetensors"))
    x, hidden, y = (state.pop(name) for name in ("x", "hidden", "y"))
    model = nn.Sequential(Spline(4, groups=2), Spline(), Compiled(ks.compile("x", "s4.1", "s4.1")))
    for _ in range(2):  # as it was saved, then in today's format
        model.load_state_dict(state)
        torch.testing.assert_close((model[:2](x), model(x)), (hidden, y))
        state = model.state_dict()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_a_state_holds_no_float64_and_still_loads_exactly(dtype):
    unit = Compiled(ks.compile("tanh", ks.Format(5, scale=0.1), ks.Format(5, scale=0.07)))
    source = trained(domain=(-1.1, 3.3)).append(unit).to(dtype)
    target = nn.Sequential(Spline(3), Compiled(ks.compile("x", "s4.1", "s4.1"))).to(dtype)
    assert unit.values.dtype == torch.float64
    assert torch.float64 not in {tensor.dtype for tensor in source.state_dict().values()}
    target.load_state_dict(through_torch_save(source.state_dict()))
    assert target[0].domain == (-1.1, 3.3)
    assert all(map(torch.equal, target.buffers(), source.buffers()))


def test_a_layer_on_a_device_without_float64_saves_and_loads(monkeypatch):
    first = trained(knots=9).state_dict(keep_vars=True)  # with a float64 `initial`
    monkeypatch.setattr("knotsmith.nn.spline.widest_float", lambda device: torch.float32)
    model = nn.Sequential(Spline(3))
    model.load_state_dict(first)
    assert {tensor.dtype for tensor in [*model.state_dict().values(), *model.buffers()]} == {torch.float32}
    torch.testing.assert_close(model(X), trained(knots=9)(X))


def test_a_start_beyond_float32_is_kept():
    source, target = Spline(init="exp", basis="linear", domain=(0, 100)), Spline()
    target.load_state_dict(source.state_dict())
    assert torch.equal(target.initial, source.initial)


def test_the_mean_of_several_states_loads():
    states, target = [trained(domain=(-1.1, 3.3)).state_dict()] * 3, nn.Sequential(Spline(3))
    target.load_state_dict({key: sum(state[key] / 3 for state in states) for key in states[0]})
    torch.testing.assert_close(target(X), trained(domain=(-1.1, 3.3))(X))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64], ids=str)
@pytest.mark.parametrize("options", [{"knots": 41}, {"knots": 5}, {"ends": "clamped"}], ids=str)
def test_training_goes_on_after_a_load_with_other_knots_while_an_old_loss_is_alive(options, dtype):
    model, source = trained().to(dtype), trained(**options).to(dtype)
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    old_loss = model(X).sum()
    old_loss.backward()
    model.load_state_dict(source.state_dict())
    for each in model, source:
        each(X).sum().backward()
    optimizer.step()
    assert torch.equal(model[0].offset, source[0].offset - source[0].offset.grad)


@pytest.mark.filterwarnings("ignore:`torch.jit")
@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("build", [Spline, lambda: Compiled(ks.compile("x", "s4.1", "s4.1"))])
def test_scripting_is_refused_with_what_works(build, inside):
    with pytest.raises(InputError, match=r"cannot compile a \w+\. Use torch.export"):
        torch.jit.script(nn.Sequential(nn.Linear(1, 1), build()) if inside else build())


def test_a_state_cast_to_half_precision_loads_on_its_own_grid():
    source, target = trained(domain=(-1.1, 3.3)), nn.Sequential(Spline(3, domain=(-1.1, 3.3)))
    target.load_state_dict({name: value.half() for name, value in source.state_dict().items()}, assign=True)
    torch.testing.assert_close(target(X), source(X), rtol=0, atol=0.05)


def test_a_state_from_before_the_spline_leaves_it_alone():
    model = trained()
    assert len(model.load_state_dict({}, strict=False).missing_keys) == 3
    assert torch.equal(model(X), trained()(X))


@pytest.mark.parametrize("copy", [deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_equal_and_separate_even_if_it_started_from_a_lambda(copy):
    layer = Spline(3, init=lambda x: x**2)
    expected, other = layer(X), copy(layer)
    assert torch.equal(other(X), expected)
    nn.init.ones_(other.offset)
    assert torch.equal(layer(X), expected)


@pytest.mark.parametrize(
    "change",
    [
        lambda layer: layer.offset.data[-1, -1].add_(1),
        lambda layer: layer.initial.numpy().__imul__(2),
        lambda layer: layer.load_state_dict(
            layer.state_dict() | {"_extra_state": Spline(basis="linear").get_extra_state()}
        ),
    ],
)
@pytest.mark.parametrize("rows", [1, 40])
def test_inference_sees_every_change_to_a_wide_layer(change, rows):
    layer, x = Spline(400), torch.full((rows, 400), 3.9)
    size = len(pickle.dumps(layer))
    with torch.inference_mode():
        before = layer(x)
        assert torch.equal(layer(x), before)
    assert len(pickle.dumps(layer)) < size + 100
    change(layer)
    with torch.no_grad():
        after, wide = layer(x), layer(x.double())
    assert not torch.equal(after, before)
    assert torch.equal(after, layer(x))
    assert torch.equal(wide, layer(x.double()))


@pytest.mark.parametrize("init", ["silu", nn.SiLU()], ids=str)
def test_a_layer_built_on_the_meta_device_traces_shapes_and_then_starts_properly(init):
    with torch.device("meta"):
        layer = Spline(3, init=init)
        y = layer(torch.empty(5, 3))
    y.sum().backward()
    assert (y.is_meta, y.shape, layer.offset.grad.shape, layer.initial.is_meta) == (True, (5, 3), (3, 21), True)
    layer.to_empty(device="cpu").reset_parameters()
    assert torch.equal(layer(X), Spline(3, init="silu")(X))


@pytest.mark.parametrize("assign", [False, True])
def test_a_layer_built_on_the_meta_device_loads_a_state(assign):
    source, target = trained(domain=(0, 1), knots=9), nn.Sequential(Spline(3, device="meta"))
    (target if assign else target.to_empty(device="cpu")).load_state_dict(source.state_dict(), assign=assign)
    assert torch.equal(target(X), source(X))
