"""Train a network with spline activations in several processes: on GPUs where each has one, else on the CPU.

torchrun --standalone --nproc-per-node 2 examples/distributed.py
"""

import os

import torch
import torch.distributed as dist
from torch import nn

import knotsmith as ks

STEPS = 300


def build(device):
    # The meta device allocates nothing, so a large model can be sharded before it takes any memory.
    with torch.device("meta"):
        model = nn.Sequential(nn.Linear(2, 16), ks.nn.Spline(16, init="tanh"), nn.Linear(16, 1))
    for layer in model.to_empty(device=device):
        layer.reset_parameters()
    return model


def main():
    on_gpus = torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"])) if on_gpus else torch.device("cpu")
    if on_gpus:
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if on_gpus else "gloo")
    torch.manual_seed(dist.get_rank())  # each process draws data of its own; the first one's weights go to all

    model = nn.parallel.DistributedDataParallel(build(device))
    optimizer = torch.optim.Adam(ks.nn.parameter_groups(model, lr=0.03))
    for step in range(STEPS + 1):
        x = 4 * torch.rand(256, 2, device=device) - 2
        loss = nn.functional.mse_loss(model(x)[:, 0], torch.sin(3 * x[:, 0]) + x[:, 1].abs())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0 and dist.get_rank() == 0:
            print(f"step {step:3}  loss {loss.item():.4f}")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
