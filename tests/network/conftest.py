import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch import nn

import knotsmith as ks


@pytest.fixture(scope="session")
def rows():
    """Two smooth features, a count, a flag off the integers, a constant, and one with wild outliers."""
    random = np.random.default_rng(0)
    smooth, count, flag = random.normal(size=(2, 1200)), random.integers(0, 12, 1200), random.integers(0, 2, 1200)
    return np.stack([*smooth, count, 2.0 * flag - 0.7, np.full(1200, 3.0), random.standard_t(3, 1200)], axis=1)


@pytest.fixture(scope="session")
def model(rows):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        spline = ks.nn.Spline(5, init="tanh", domain=(-1, 1), knots=7)
        spline.offset.data.normal_(0, 0.05)
        inner = nn.Sequential(nn.Linear(5, 4), nn.ReLU(), nn.Dropout(), nn.BatchNorm1d(4, momentum=1))
        model = nn.Sequential(nn.Linear(6, 5), nn.BatchNorm1d(5, momentum=1), spline, inner, nn.Linear(4, 3)).double()
        model[3][2].eval()
        model(torch.tensor(rows))
    return model.eval().requires_grad_(False)


@pytest.fixture(scope="session")
def design(model, rows):
    return ks.compile_network(model, calibration=rows[:1000], stages=3, input_names=[*"abcde", "<b>\n*/ \\"])


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(5, 4), nn.Linear(9, 2)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 3), act, nn.Linear(3, 4)) for act in (nn.ReLU(), nn.GELU())
        )

    def forward(self, x):
        h = self.first(x)
        for block in self.blocks:
            h = h + block(h)
        return self.last(torch.cat([h * torch.sigmoid(h), x], dim=1))


class Convolution1d(nn.Module):
    def __init__(self):
        super().__init__()
        self.wide = nn.Conv1d(2, 4, 3, padding=2, dilation=2, groups=2)
        self.narrow, self.last = nn.Conv1d(4, 2, 3, stride=2), nn.Linear(2, 2)

    def forward(self, x):
        h = nn.functional.max_pool1d(self.wide(x), 2).relu()
        return self.last(self.narrow(h).tanh().mean(dim=2))


class Convolution2d(nn.Module):
    def __init__(self):
        super().__init__()
        first = nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU(inplace=True), nn.MaxPool2d(2)
        self.features = nn.Sequential(*first, nn.Conv2d(2, 3, 2), nn.Hardswish(), nn.AvgPool2d((1, 2)))
        self.last = nn.Linear(6, 3)

    def forward(self, x):
        return self.last(self.features(x).view(x.size(0), -1))


SMALL_MODELS = {"residual": (Residual, (5,)), "cnn1d": (Convolution1d, (2, 10)), "cnn2d": (Convolution2d, (1, 6, 6))}


class SmallModel(NamedTuple):
    module: nn.Module
    rows: np.ndarray  # float32, in the module's own shape
    onnx: Path


@pytest.fixture(scope="session", params=SMALL_MODELS)
def small_model(request, tmp_path_factory):
    """A residual MLP, a 1-D CNN and a 2-D CNN, each as a module and as an ONNX file with an open batch size."""
    build, shape = SMALL_MODELS[request.param]
    path = tmp_path_factory.mktemp("models") / f"{request.param}.onnx"
    with torch.random.fork_rng(), warnings.catch_warnings(action="ignore"):
        torch.manual_seed(0)
        module, x = build(), torch.randn(300, *shape)
        module(2 * x + 1)  # gives batch norm some statistics
        module.eval().requires_grad_(False)
        torch.onnx.export(module, (x[:1],), path, dynamo=False, input_names=["x"], dynamic_axes={"x": {0: "batch"}})
    return SmallModel(module, x.numpy(), path)
