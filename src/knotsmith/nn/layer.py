"""What the learnable and the compiled activation have in common."""

from typing import NoReturn, Self

from torch import nn

from knotsmith.core.errors import InputError
from knotsmith.nn.hugging_face import mark_saved_folders


class CurveLayer(nn.Module):
    """An activation whose curves are part of the model's state."""

    channels: int
    dim: int
    inplace = False

    def __init__(self) -> None:
        super().__init__()
        mark_saved_folders(CurveLayer)

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        mark_saved_folders(CurveLayer)

    def train(self, mode: bool = True) -> Self:
        mark_saved_folders(CurveLayer)  # PEFT is often imported only after the layers are made.
        return super().train(mode)

    def __prepare_scriptable__(self) -> NoReturn:
        raise InputError(
            f"torch.jit.script cannot compile a {type(self).__name__}. "
            "Use torch.export.export, torch.compile or torch.jit.trace, which can."
        )
