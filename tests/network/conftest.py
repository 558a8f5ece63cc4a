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
