"""The layer as users run it on a GPU."""

import copy
from contextlib import nullcontext

import pytest
import torch

import knotsmith as ks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def trained(channels, **options):
    torch.manual_seed(0)
    layer = ks.nn.Spline(channels, **options)
    torch.nn.init.normal_(layer.offset, std=0.1)
    return layer.cuda()


def passes(layer, x):
    x = x.detach().requires_grad_()
    y = layer(x)
    return y.detach(), *torch.autograd.grad(y.float().square().sum(), [x, *layer.parameters()])


@pytest.mark.parametrize("shape", [(300, 24), (5, 24, 9, 9)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
def test_the_gpu_agrees_with_the_cpu(shape, dtype):
    layer, x = trained(24).to(dtype), torch.randn(shape, dtype=dtype)
    tolerance = 4 * max(torch.finfo(dtype).eps, 1e-5)
    for ours, theirs in zip(passes(layer, x.cuda()), passes(copy.deepcopy(layer).cpu(), x), strict=True):
        torch.testing.assert_close(ours.cpu(), theirs, rtol=tolerance, atol=tolerance * theirs.abs().max().item())


@pytest.mark.parametrize(
    ("shape", "groups", "view"),
    [
        pytest.param((2048, 24, 9, 9), 1, lambda x: x, id="one curve"),
        pytest.param((20000, 24), 2, lambda x: x, id="few curves in many parts"),
        pytest.param((40, 24, 3), 12, lambda x: x, id="short runs"),
        pytest.param((5, 9, 9, 24), 24, lambda x: x.permute(0, 3, 1, 2), id="channels last"),
        pytest.param((300, 48), 24, lambda x: x[:, ::2], id="gaps"),
        pytest.param((7201,), 24, lambda x: x[1:].view(300, 24), id="off alignment"),
        pytest.param((0, 24), 24, lambda x: x, id="empty"),
    ],
)
@pytest.mark.parametrize("offloaded", [False, True])
def test_any_layout_agrees_with_the_cpu_on_first_and_later_calls(shape, groups, view, offloaded):
    layer = trained(24, groups=groups)
    for _ in range(2):
        x = torch.randn(shape)
        with torch.autograd.graph.save_on_cpu(pin_memory=True) if offloaded else nullcontext():
            results = passes(layer, view(x.cuda()))
        for ours, theirs in zip(results, passes(copy.deepcopy(layer).cpu(), view(x)), strict=True):
            torch.testing.assert_close(ours.cpu(), theirs, rtol=1e-4, atol=1e-4 * theirs.norm().item())


def test_broadcast_and_second_gradients_agree_with_the_cpu():
    def gradients(layer, x):
        x = x.detach().requires_grad_()
        (slope,) = torch.autograd.grad(layer(x).sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum() + layer(x).sum(), [x, layer.offset])

    layer, x = trained(24), torch.randn(300, 24)
    expected = gradients(copy.deepcopy(layer).cpu(), x)
    torch.testing.assert_close(gradients(layer, x.cuda()), expected, rtol=1e-3, atol=1e-3, check_device=False)


def test_the_fused_kernels_run_and_nothing_waits_for_the_device():
    layer, x = trained(64), torch.randn(512, 64, device="cuda")
    expected = passes(layer, x)
    torch.cuda.set_sync_debug_mode("error")
    torch.use_deterministic_algorithms(True)
    try:
        results = passes(layer, x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(results, expected, rtol=0, atol=0)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        passes(layer, x)
        torch.cuda.synchronize()
    names = [event.name for event in profile.events()]
    assert names.count("spline_program") == names.count("product_program") == 2


def test_a_cuda_graph_replays_with_new_inputs_and_parameters():
    layer, x = trained(64), torch.randn(512, 64, device="cuda")
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.synchronize()
        passes(layer, x)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = passes(layer, x)
    x.normal_()
    torch.nn.init.normal_(layer.offset)
    graph.replay()
    torch.testing.assert_close(results, passes(layer, x), rtol=0, atol=0)


@pytest.mark.parametrize(("mode", "knots"), [("default", 18), ("reduce-overhead", 19)])
def test_a_layer_first_called_under_torch_compile(mode, knots):
    layer = trained(64, knots=knots)  # knots that no other test has, so that nothing is cached for them
    compiled = torch.compile(layer, fullgraph=True, mode=mode)
    for _ in range(4):
        x = torch.randn(512, 64, device="cuda")
        torch.compiler.cudagraph_mark_step_begin()
        results = [result.clone() for result in passes(compiled, x)]
        torch.testing.assert_close(results, list(passes(layer, x)), rtol=1e-4, atol=1e-4)


def test_replaced_activations_train_under_autocast():
    torch.manual_seed(0)
    model = torch.nn.TransformerEncoderLayer(32, 4, 64, dropout=0, activation="gelu", batch_first=True).cuda()
    x = torch.randn(8, 10, 32)
    before = model(x.cuda())
    ks.nn.replace_activations(model, calibration=x)
    torch.testing.assert_close(model(x.cuda()), before, rtol=0, atol=2e-3)
    with torch.autocast("cuda", torch.bfloat16):
        model(x.cuda())[..., 0].sum().backward()
    assert model.activation.offset.grad.abs().sum(1).all()
