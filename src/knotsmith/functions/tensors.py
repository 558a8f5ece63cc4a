"""A torch module, or a function of tensors, as a function of NumPy arrays. Nothing here imports torch first."""

import sys
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import numpy as np

from knotsmith.core.arrays import Floats


def belongs_to_torch(function: object) -> bool:
    """Whether it is a module or one of torch's own functions. Neither can exist before torch is imported."""
    torch = sys.modules.get("torch")
    if torch is None:
        return False
    return isinstance(function, torch.nn.Module) or str(getattr(function, "__module__", "")).split(".")[0] == "torch"


def on_arrays(function: Callable[[Any], Any], *, copy: bool = True) -> Callable[[Floats], Floats]:
    """Call it on a float64 CPU tensor of the array's shape, leaving the array and torch's random state as they are.

    A module is called through a copy in evaluation mode, so that the user's keeps its mode, type and device.
    `copy=False` is for a caller that has made such a stand-in itself.
    """
    torch = sys.modules["torch"]
    if copy and isinstance(function, torch.nn.Module):
        function = deepcopy(function).cpu().double().eval()

    def evaluate(x: Floats) -> Floats:
        with torch.no_grad(), torch.random.fork_rng(devices=[]):
            return function(torch.from_numpy(np.array(x, dtype=np.float64))).double().numpy()

    return evaluate
