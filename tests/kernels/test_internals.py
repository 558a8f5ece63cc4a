"""The layers on a PyTorch or a Triton whose private parts have changed."""

import subprocess
import sys
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

from knotsmith.core.errors import ToolError
from knotsmith.kernels import internals

WITHOUT_PRIVATE_PARTS = """
import pytest, torch
from unittest.mock import patch
with patch("pkgutil.resolve_name", side_effect=AttributeError):
    from knotsmith.kernels import internals
with patch("ctypes.CDLL", side_effect=OSError):
    assert not internals.is_eager() and internals.parallel_for() is None
from knotsmith.kernels.evaluator import Spec
from knotsmith.kernels.plain import plain_forward
from knotsmith.nn import Spline
layer, x = Spline(3, dim=-1), torch.randn(5, 3, requires_grad=True)
def results(f):
    y = f(x)
    return y, torch.autograd.grad(y.sum(), (x, layer.offset)), torch.func.vmap(torch.func.jacrev(f))(x)
plain = lambda x: plain_forward(x, layer.points, Spec("hermite", -4, 4, -1))
torch.testing.assert_close(results(layer), results(plain))
with pytest.raises(NotImplementedError):
    torch.func.jvp(layer, (x,), (x,))
"""


def test_this_pytorch_has_the_private_parts_that_keep_a_small_call_quick():
    assert internals.is_eager()
    assert internals.is_ordinary(torch.ones(1))
    assert internals.parallel_for()


def test_without_them_a_layer_gives_the_same_values_and_gradients():
    subprocess.run([sys.executable, "-c", WITHOUT_PRIVATE_PARTS], check=True)


def test_without_them_importing_a_module_names_the_way_out(monkeypatch):
    monkeypatch.delattr("torch.utils._python_dispatch.TorchDispatchMode")
    with pytest.raises(ToolError, match="export the model to ONNX"):
        internals.dispatch_mode()


@pytest.mark.parametrize("changed", [False, True])
def test_a_gpu_program_goes_back_to_tritons_launcher_if_the_direct_call_has_changed(monkeypatch, changed):
    launch = pytest.importorskip("knotsmith.kernels.gpu.launch")
    calls, x = [], torch.ones(1)
    run = (lambda: None) if changed else lambda *arguments: calls.append(arguments)
    kernel = SimpleNamespace(run=run, function="code", packed_metadata="metadata")
    program = {(2, 1, 1): lambda *arguments, **options: calls.append(arguments) or kernel}
    monkeypatch.setattr(launch, "current_gpu", lambda: 0)
    monkeypatch.setattr(internals, "_current_stream", lambda device: "stream")
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    start = launch.GpuLaunch(program, device=0, grid=(2, 1, 1), warps=4, numbers=(7,))
    start(x, None)
    start(x, None)
    direct = 2, 1, 1, "stream", "code", "metadata", None, None, None, x.data_ptr(), None, 7
    assert calls == [(x, None, 7), (x, None, 7) if changed else direct]
