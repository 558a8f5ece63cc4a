import io

import numpy as np
import pytest
import torch
import torch.utils.checkpoint
from scipy.interpolate import CubicSpline
from torch import func, nn
from torch.autograd import gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx

from knotsmith.kernels import ops, reference
from knotsmith.kernels.evaluator import Spec
from knotsmith.kernels.plain import _plain_evaluator, plain_forward
from knotsmith.nn import Spline, curvature_penalty, damping_penalty, functional
from knotsmith.splines.basis import BASES

SPEC = Spec("hermite", -2.0, 2.0, 1)


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def tensors(shape=(4, 3), curves=3, dtype=torch.float64):
    return (1.5 * torch.randn(shape, dtype=dtype)).requires_grad_(), torch.randn(
        curves, 6, dtype=dtype
    ).requires_grad_()


def fused(x, points):
    return ops.spline(x, points, SPEC)


def plain(x, points):
    return plain_forward(x, points, SPEC)


def model():
    network = nn.Sequential(nn.Linear(4, 6), Spline(6, dim=-1), nn.Linear(6, 2), Spline(basis="linear", init="relu"))
    for parameter in network.parameters():
        nn.init.normal_(parameter, std=0.7)
    return network


@pytest.mark.parametrize("basis", BASES)
def test_derivatives_match_finite_differences_to_third_order(basis):
    def spline(x, points):
        return ops.spline(x, points, SPEC._replace(basis=basis))

    def gradients(x, points):
        return torch.autograd.grad(spline(x, points).sin().sum(), (x, points), create_graph=True)

    assert gradcheck(spline, tensors(), check_batched_grad=True, check_forward_ad=True)
    assert gradgradcheck(spline, tensors(), check_fwd_over_rev=True, fast_mode=True)
    assert gradgradcheck(gradients, tensors(), fast_mode=True)


def test_repeated_autograd_gives_scipys_derivatives():
    x, points = torch.linspace(-1.99, 1.99, 50, dtype=torch.float64, requires_grad=True), tensors(curves=1)[1]
    expected, y = CubicSpline(np.linspace(-2, 2, 6), points[0].detach(), bc_type="natural"), fused(x, points)
    for order in (1, 2, 3, 4):
        (y,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        np.testing.assert_allclose(y.detach(), expected(x.detach(), order), atol=1e-11)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_both_operators_pass_opcheck(dtype):
    x, points = tensors((2, 3, 2, 5), dtype=dtype)
    x = x.detach().contiguous(memory_format=torch.channels_last).requires_grad_()
    results = torch.library.opcheck(torch.ops.knotsmith.spline.default, (x, points, *SPEC))
    grad = torch.randn(x.shape, dtype=dtype, requires_grad=True)
    results |= torch.library.opcheck(torch.ops.knotsmith.spline_backward.default, (grad, x, points, *SPEC))
    assert set(results.values()) == {"SUCCESS"}


def test_backward_keeps_only_the_input_the_table_and_the_parameter_itself():
    layer, x, saved = Spline(8), torch.randn(100, 8, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda tensor: saved.append(tensor) or tensor, lambda tensor: tensor):
        layer(x)
    assert [tensor.shape for tensor in saved if tensor is not x and tensor is not layer.offset] == [(8, 22, 4)]


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.needs("g++"))])
def test_a_model_compiles_whole_with_its_penalties(backend):
    network = model()

    def loss(x):
        penalties = curvature_penalty(network) + damping_penalty(network) if backend == "aot_eager" else 0
        return network(x).square().sum() + penalties

    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, dynamic=True, backend=backend)
    for rows in (5, 9):
        x = torch.randn(rows, 4)
        expected, actual = (torch.autograd.grad(run(x), [*network.parameters()]) for run in (loss, compiled))
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-4)


def test_the_functional_form_and_a_transform_compile_whole():
    def both(x, points):
        def spline(x):
            return functional.spline(x, points, domain=(-2, 2))

        return spline(x), func.grad(lambda x: spline(x).sum())(x)

    inputs = [tensor.detach() for tensor in tensors()]
    torch.testing.assert_close(torch.compile(both, fullgraph=True, backend="aot_eager")(*inputs), both(*inputs))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_holds_the_operator_and_survives_saving(strict):
    network, file, x = model(), io.BytesIO(), torch.randn(7, 4)
    program = torch.export.export(network, (x[:3],), dynamic_shapes=[{0: torch.export.Dim("rows")}], strict=strict)
    assert torch.ops.knotsmith.spline.default in [node.target for node in program.graph.nodes]
    torch.export.save(program, file)
    file.seek(0)
    torch.testing.assert_close(torch.export.load(file).module()(x), network(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("exporter", ["dynamo", "torchscript"])
def test_onnxruntime_runs_an_exported_model(exporter, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    network, x, path = model().eval(), 4 * torch.randn(50, 4), tmp_path / "model.onnx"
    x[7, 0] = torch.nan
    if exporter == "torchscript":
        torch.onnx.export(
            network, (x[:3],), path, dynamo=False, input_names=["input"], dynamic_axes={"input": {0: "rows"}}
        )
    else:
        torch.onnx.export(network, (x[:3],), path, verbose=False, dynamic_shapes=[{0: torch.export.Dim("rows")}])
    (y,) = onnxruntime.InferenceSession(path).run(None, {"input": x.numpy()})
    np.testing.assert_allclose(y, network(x).detach(), rtol=1e-4, atol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_tracers_record_the_layer_and_not_one_result():
    network, x = model(), torch.randn(9, 4)
    graphs = [make_fx(network, pre_dispatch=early)(torch.randn(9, 4)) for early in (False, True)]
    for traced in (*graphs, torch.fx.symbolic_trace(network), torch.jit.trace(network, torch.randn(3, 4))):
        torch.testing.assert_close(traced(x), network(x))


@pytest.mark.parametrize("curves", [1, 2, 4])
@pytest.mark.parametrize("dim", [0, 1, -1])
@pytest.mark.parametrize("axes", [(1, None), (None, 0), (2, 1)], ids=str)
def test_vmap_over_inputs_or_control_points_equals_a_loop(curves, dim, axes):
    def both(x, points):
        y, pull_back = func.vjp(lambda *inputs: ops.spline(*inputs, SPEC._replace(dim=dim)), x, points)
        return y, *pull_back(y)

    members = [tensors((4, 4), curves) for _ in range(3)]
    members = [[members[0 if axis is None else i][j] for j, axis in enumerate(axes)] for i in range(3)]
    stacked = [
        parts[0] if axis is None else torch.stack(parts, axis) for *parts, axis in zip(*members, axes, strict=True)
    ]
    expected = [torch.stack(parts) for parts in zip(*(both(*member) for member in members), strict=True)]
    torch.testing.assert_close(list(func.vmap(both, axes)(*stacked)), expected)


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: func.grad(f, (0, 1)),
        lambda f: func.hessian(f, (0, 1)),
        lambda f: func.jacrev(func.jacrev(func.grad(f)), (0, 1)),
        lambda f: func.jacfwd(func.jacfwd(f)),
        lambda f: func.jacrev(func.jacfwd(f), 1),
        func.functionalize,
        lambda f: lambda x, points: torch.autograd.functional.hessian(f, (x, points), vectorize=True),
    ],
)
def test_function_transforms_agree_with_plain_operators(transform):
    inputs = tensors()
    results = [
        transform(lambda *inputs, spline=spline: spline(*inputs).sin().sum())(*inputs) for spline in (fused, plain)
    ]
    torch.testing.assert_close(*results)


def test_a_pullback_can_be_pushed_forward():
    x, points = tensors()
    results = [func.jvp(func.vjp(spline, x, points)[1], (x.cos(),), (x.sin(),)) for spline in (fused, plain)]
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("widest", [torch.float64, torch.float32], ids=["float64", "like MPS"])
def test_a_device_without_kernels_gets_the_same_results_from_plain_operators(monkeypatch, widest):
    x, points = tensors((2, 3, 4, 5), dtype=torch.float32)
    x, grad = x.contiguous(memory_format=torch.channels_last), torch.randn(x.shape)

    def results():
        with torch.autocast("cpu"):
            y = fused(x, points)
        return y, *torch.autograd.grad(y, (x, points), grad)

    expected = results()
    monkeypatch.setattr(reference, "widest_float", lambda device: widest)
    monkeypatch.setattr(ops, "evaluator_for", lambda spec, *_: _plain_evaluator(spec, points))
    torch.testing.assert_close(results(), expected, rtol=1e-5, atol=1e-5)


def test_autocast_leaves_the_table_at_full_precision():
    layer, x = model()[1], torch.randn(50, 6)
    with torch.autocast("cpu"):
        full, half = layer(x), layer(x.bfloat16())
    assert torch.equal(full, layer(x))
    assert torch.equal(half, layer(x.bfloat16().float()).bfloat16())


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_gives_the_same_gradients(reentrant):
    x, points = tensors()
    torch.utils.checkpoint.checkpoint(fused, x, points, use_reentrant=reentrant).sum().backward()
    torch.testing.assert_close((x.grad, points.grad), torch.autograd.grad(plain(x, points).sum(), (x, points)))


def test_a_first_call_in_inference_mode_does_not_spoil_training():
    layer, x = Spline(3, knots=47, domain=(-1, 9)), torch.randn(4, 3)
    with torch.inference_mode():
        expected = layer(x)
    y = layer(x)
    y.sum().backward()
    assert torch.equal(y, expected)
    torch.testing.assert_close(layer.offset.grad.sum(1), torch.full((3,), 4.0))
