"""Two gloo processes on loopback. Run as a script, this file is one of them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn

import knotsmith as ks
from knotsmith.nn.sharding import gathered

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")


def build(seed):
    torch.manual_seed(seed)
    shared = ks.nn.Spline(basis="bspline", init="tanh")
    model = nn.Sequential(nn.Conv1d(3, 8, 1), ks.nn.Spline(8), shared, nn.Linear(5, 4), shared)
    for layer in model[1], shared:
        nn.init.normal_(layer.offset, std=0.1)
    return model


def gradients(model, part):
    x = torch.randn(16, 3, 5, generator=torch.Generator().manual_seed(7))
    # Two forward passes before one backward: the second's buffer broadcast must not spoil what the first saved.
    (model(x[part]).square().mean() + model(-x[part]).mean()).backward()
    return [parameter.grad for parameter in model.parameters()]


def work(folder):
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    averaged = gradients(nn.parallel.DistributedDataParallel(build(seed=rank)), slice(rank, None, 2))
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 1))
    ks.nn.replace_activations(model, calibration=100**rank * torch.randn(9, 3))
    nn.parallel.DistributedDataParallel(model)
    torch.save([averaged, model[1](torch.linspace(-3, 3, 8).view(2, 4)).detach()], Path(folder, f"{rank}.pt"))
    torch.save(sharded_results(folder), Path(folder, f"sharded{rank}.pt"))
    dist.destroy_process_group()


def looks_and_penalties(model, x):
    """What a training loop asks of its splines between passes."""
    results = []
    for _ in range(2):
        penalty = ks.nn.curvature_penalty(model) + ks.nn.damping_penalty(model)
        (model(x).square().mean() + penalty + ks.nn.curvature_penalty(model)).backward()
        results += [penalty.detach(), model[1].points.detach(), torch.tensor(model[1].curve(7)([-1, 0.3]))]
    return [*results, *(gathered(layer.offset.grad) for layer in model[1:3])]


def three_layers():
    model = build(seed=0)[:4]
    model[2] = model[2].refined()
    return model, torch.randn(4, 3, 5)


def sharded_results(folder):
    from torch.distributed.fsdp import fully_shard

    model, x = three_layers()
    fully_shard(model[1])  # one layer as a unit of its own, and one that the root holds
    fully_shard(model)
    results = looks_and_penalties(model, x)
    ks.nn.save(model, Path(folder, "sharded.safetensors"))
    model.load_state_dict(model.state_dict())
    with pytest.raises(ks.InputError, match="before fully_shard"):
        model[1].refined()
    return results


def torchrun(script, *arguments):
    meeting = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, "-m", "torch.distributed.run", *meeting, "--nproc-per-node=2", script, *arguments]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    torchrun(__file__, folder)
    return folder


@pytest.fixture(scope="module")
def results(folder):
    return [torch.load(folder / f"{rank}.pt", weights_only=True) for rank in range(2)]


def test_gradients_equal_a_single_process(results):
    for averaged, _ in results:
        torch.testing.assert_close(averaged, gradients(build(seed=0), slice(None)), rtol=1e-5, atol=1e-7)


def test_processes_that_calibrate_on_different_data_start_as_the_same_function(results):
    for _, values in results:
        torch.testing.assert_close(values, torch.linspace(-3, 3, 8).view(2, 4).relu())


def test_sharded_splines_give_the_penalties_curves_and_gradients_of_whole_ones(folder):
    expected = looks_and_penalties(*three_layers())
    for rank in range(2):
        torch.testing.assert_close(torch.load(folder / f"sharded{rank}.pt", weights_only=True), expected)


def test_a_sharded_model_is_saved_whole(folder):
    (model, x), fresh = three_layers(), nn.Sequential(nn.Conv1d(3, 8, 1), nn.GELU(), nn.Tanh(), nn.Linear(5, 4))
    assert torch.equal(ks.nn.load(fresh, folder / "sharded.safetensors")(x), model(x))


def test_a_layer_built_on_the_meta_device_comes_to_life():
    with torch.device("meta"):
        layer = ks.nn.Spline(8, init="silu")
        assert layer(torch.empty(4, 8, 3)).shape == (4, 8, 3)
    assert all(tensor.is_meta for tensor in [*layer.parameters(), *layer.buffers()])
    layer.to_empty(device="cpu").reset_parameters()
    x = torch.randn(4, 8, 3)
    assert torch.equal(layer(x), ks.nn.Spline(8, init="silu")(x))


def test_the_torchrun_example_learns():
    printed = torchrun(Path(__file__).parents[2] / "examples" / "distributed.py")
    losses = [float(line.split()[-1]) for line in printed.splitlines() if line.startswith("step")]
    assert losses[-1] < losses[0] / 20


if __name__ == "__main__":
    work(sys.argv[1])
