import numpy as np
import pytest
import torch

import knotsmith as ks


@pytest.fixture(scope="session")
def learned():
    """A layer whose curves have each moved away from GELU, as training moves them."""

    def layer(channels, seed=0, spread=0.05, **options):
        spline = ks.nn.Spline(channels, **{"init": "gelu"} | options).double()
        noise = np.random.default_rng(seed).normal(0, spread, spline.offset.shape)
        spline.offset.data += torch.from_numpy(noise)
        return spline

    return layer


@pytest.fixture(scope="session")
def layer_errors():
    """The error in ULPs at every (code, channel), against the layer's own forward pass."""

    def errors(bank, layer):
        codes, output = bank.input.codes()[:, None], bank.output
        with torch.no_grad():
            exact = layer(torch.from_numpy(np.tile(bank.input.decode(codes), layer.channels))).numpy() / output.scale
        outputs = bank.evaluate(codes, select=np.arange(layer.channels))
        return np.abs(outputs - np.clip(exact, output.min_code, output.max_code))

    return errors
