"""Parameters that `fully_shard` has split among processes."""

import sys
from typing import Any

from torch import Tensor


def is_sharded(tensor: object) -> bool:
    module = sys.modules.get("torch.distributed.tensor")  # slow to import, and nothing is sharded without it
    return module is not None and isinstance(tensor, module.DTensor)


def gathered(tensor: Any) -> Tensor:
    """The whole tensor, through which gradients flow back to the parts. If it is sharded, every process must ask."""
    return tensor.full_tensor() if is_sharded(tensor) else tensor
