"""CPU time and peak memory of importing wide and deep models, at a tenth of the limit and near it.

python benchmarks/importing.py
"""

import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import torch
from torch import nn

from knotsmith.network.importers import import_model


class Block(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def block():
    return Block(nn.Linear(12, 12), nn.GELU(), nn.Linear(12, 12))


# Each has about 6,000 n weights. They give the layers, and the shape of a row.
MODELS = {
    "wide": lambda n: ([nn.Linear(6000 * n, 1)], (6000 * n,)),
    "batch norm": lambda n: ([nn.BatchNorm1d(6000 * n), nn.Linear(6000 * n, 1)], (6000 * n,)),
    "residual": lambda n: ([block() for _ in range(19 * n)], (12,)),
    "convolution": lambda n: ([nn.Conv1d(2, 4, 5), nn.ReLU(), nn.MaxPool1d(2)], (2, 140 * n)),
}


def measured(model, shape):
    start = time.process_time()
    weights = import_model(model, shape).network.weight_count
    seconds = time.process_time() - start
    tracemalloc.start()
    import_model(model, shape)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return weights, f"{seconds:.2f} s, {peak / 1e6:.0f} MB"


def main():
    warnings.simplefilter("ignore")
    print("| model | weights | from PyTorch | from ONNX |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        for name, build in MODELS.items():
            for size in (1, 10):
                layers, shape = build(size)
                model = nn.Sequential(*layers).eval()
                for buffer in model.buffers():
                    buffer.copy_(torch.rand(buffer.shape) + 0.5)
                torch.onnx.export(model, (torch.zeros(1, *shape),), path, dynamo=False)
                if (name, size) == ("wide", 1):  # loads the libraries
                    import_model(model, shape), import_model(path)
                (weights, from_torch), (_, from_onnx) = measured(model, shape), measured(path, shape)
                print(f"| {name} | {weights:,} | {from_torch} | {from_onnx} |", flush=True)


if __name__ == "__main__":
    main()
