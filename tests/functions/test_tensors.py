import math

import numpy as np
import pytest
import torch
from scipy.special import expit

import knotsmith as ks
from knotsmith.functions import as_target

X = np.linspace(-3, 3, 7)


@pytest.mark.parametrize(
    "silu",
    [
        torch.nn.SiLU(inplace=True),
        torch.nn.functional.silu,
        torch.nn.Sequential(torch.nn.Dropout(), torch.nn.SiLU()),
        lambda x: x * torch.sigmoid(x),
        lambda x: x * x.sigmoid(),
        lambda x: x / (1 + np.exp(-x)),
    ],
)
def test_modules_and_functions_of_tensors_are_targets(silu):
    x = X.copy()
    np.testing.assert_allclose(as_target(silu)(x), X * expit(X), rtol=1e-14)
    assert (x == X).all()


def test_the_user_s_module_keeps_its_mode_and_type():
    model = torch.nn.Linear(1, 1)
    np.testing.assert_allclose(as_target(model)(X), model.weight.item() * X + model.bias.item())
    assert (model.training, model.weight.dtype) == (True, torch.float32)


def test_a_scalar_function_is_not_taken_for_one_of_tensors():
    with pytest.raises(ks.InputError, match="vectorize"):
        as_target(math.sin)(X)
