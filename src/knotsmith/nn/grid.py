"""A layer's grid and starting shape, read from the tensors of a state dict."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from knotsmith.core.errors import InputError
from knotsmith.nn.sharding import gathered
from knotsmith.splines.grid import Grid
from knotsmith.splines.stored import decode_extra_state, grid_fields, is_exact


def as_stored(tensor: Tensor) -> NDArray[Any]:
    """As an array of the same dtype, which tells whether the tensor was rounded."""
    tensor = gathered(tensor.detach()).cpu()
    if tensor.dtype != torch.bfloat16:
        return tensor.numpy()
    from ml_dtypes import bfloat16  # here, since it takes longer to import than NumPy and pandas together

    return tensor.view(torch.int16).numpy().view(bfloat16)


def stored_grid(extra: Tensor, current: Grid) -> Grid:
    """The grid in a layer's extra state. One that was rounded, as by `half()`, can only confirm the current grid."""
    numbers = as_stored(extra).ravel()
    if is_exact(numbers):
        return decode_extra_state(numbers)[0]
    expected = torch.tensor(grid_fields(current), dtype=torch.float64, device="cpu").to(extra.dtype)
    found = extra.flatten()[1 : 1 + len(expected)].cpu()
    if torch.equal(found, expected):
        return current
    raise InputError(
        f"The stored spline grid {found.tolist()} was rounded to {extra.dtype}, and differs from this layer's. "
        "Build the layer with the stored basis, knots and domain."
    )
