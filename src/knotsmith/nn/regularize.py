"""Ways to keep learned curves tame: two penalties, and a slower learning rate for the knots."""

from typing import Any

import torch
from torch import Tensor, nn

from knotsmith.nn.spline import Spline


def damping_penalty(model: nn.Module) -> Tensor:
    """The sum of `Spline.damping_penalty` over every spline in the model; 0 if it has none."""
    return _total([layer.damping_penalty() for layer in _splines(model)])


def curvature_penalty(model: nn.Module) -> Tensor:
    """The sum of `Spline.curvature_penalty` over every spline in the model; 0 if it has none."""
    return _total([layer.curvature_penalty() for layer in _splines(model)])


def parameter_groups(
    model: nn.Module, lr: float, *, knot_lr: float | None = None, knot_weight_decay: float | None = None
) -> list[dict[str, Any]]:
    """Two groups for an optimizer: the other parameters at `lr`, then the control points at `knot_lr`.

    `knot_lr` defaults to a tenth of `lr`, and `knot_weight_decay` to the optimizer's own.
    """
    offsets = {id(parameter) for layer in _splines(model) for parameter in layer.parameters()}
    others = {"params": [p for p in model.parameters() if id(p) not in offsets], "lr": lr}
    knots = {
        "params": [p for p in model.parameters() if id(p) in offsets],
        "lr": lr / 10 if knot_lr is None else knot_lr,
    }
    if knot_weight_decay is not None:
        knots["weight_decay"] = knot_weight_decay
    return [others, knots]


def _splines(model: nn.Module) -> list[Spline]:
    return [module for module in model.modules() if isinstance(module, Spline)]


def _total(terms: list[Tensor]) -> Tensor:
    return sum((term.to(terms[0].device) for term in terms[1:]), terms[0]) if terms else torch.zeros(())
