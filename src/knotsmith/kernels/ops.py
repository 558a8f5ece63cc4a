"""The operators `knotsmith::spline` and `knotsmith::spline_backward`, and the choice of route to their kernels.

A spline's derivative is a spline, so the derivatives of both operators are written with the same two, to any order.

| route | taken |
|---|---|
| `_FusedSpline`, or the kernels alone if no gradient is wanted | by ordinary tensors in eager mode |
| plain operators | in ONNX export, and under the transforms that take no custom operator |
| the operators inside `_Forward` and `_Backward` | under other transforms, or where `internals` cannot tell |
| the operators | under tracers, dispatch modes and tensor subclasses |
"""

from typing import Any

import torch
from torch import Tensor

from knotsmith.core.errors import InputError
from knotsmith.kernels.devices import evaluator_for, require_usable
from knotsmith.kernels.evaluator import Spec
from knotsmith.kernels.internals import (
    bare_apply,
    is_eager,
    is_ordinary,
    may_be_transformed,
    rules_out_custom_operators,
)
from knotsmith.kernels.memo import TableMemo
from knotsmith.kernels.plain import plain_backward, plain_forward


def spline(x: Tensor, points: Tensor, spec: Spec, base: Tensor | None = None, memo: TableMemo | None = None) -> Tensor:
    """The curves with control points `points`, or `base + points`, at `x`. `base` is a constant."""
    if is_ordinary(x) and is_ordinary(points) and is_eager() and (base is None or _is_constant(base, points)):
        if torch.is_grad_enabled() and (x.requires_grad or points.requires_grad):
            return _apply_fused(x, points, (spec, base))
        return evaluator_for(spec, x, points, base is not None).evaluate(x, points, base, memo)[0]
    points = _add(base, points)
    if _needs_plain_operators():
        return plain_forward(x, points, spec)
    return _Forward.apply(x, points, *spec) if may_be_transformed() else _FORWARD(x, points, *spec)


def spline_backward(grad: Tensor, x: Tensor, points: Tensor, spec: Spec) -> tuple[Tensor, Tensor]:
    """The gradients of `x` and of `points`, themselves differentiable."""
    if _needs_plain_operators():
        return plain_backward(grad, x, points, spec)
    return _Backward.apply(grad, x, points, *spec) if may_be_transformed() else _BACKWARD(grad, x, points, *spec)


def _add(base: Tensor | None, points: Tensor) -> Tensor:
    return points if base is None else base + points


# Routes


def _is_constant(base: Tensor, points: Tensor) -> bool:
    """Whether the kernels can add it to `points` themselves."""
    return is_ordinary(base) and not base.requires_grad and base.shape == points.shape and base.device == points.device


def _needs_plain_operators() -> bool:
    return torch.onnx.is_in_onnx_export() or rules_out_custom_operators()  # ONNX knows no custom operator


class _FusedSpline(torch.autograd.Function):
    """The usual route: one autograd node and no dispatcher, since on small tensors those cost more than the kernels."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, points: Tensor, constants: tuple[Spec, Tensor | None]) -> Tensor:
        spec, base = ctx.constants = constants
        evaluator = ctx.evaluator = evaluator_for(spec, x, points, base is not None)
        y, table = evaluator.evaluate(x, points, base)
        ctx.save_for_backward(x, table, points)  # a layer's `points` is its parameter, so it takes no more memory
        return y

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, table, points = ctx.saved_tensors
        if not torch.is_grad_enabled() and is_ordinary(grad) and is_eager():
            return *ctx.evaluator.backward(grad, x, table, points), None
        spec, base = ctx.constants
        return *spline_backward(grad, x, _add(base, points), spec), None


_apply_fused = bare_apply(_FusedSpline)  # `torch.func` never takes this route


# Kernels


def _fake_forward(x: Tensor, points: Tensor, *spec: Any) -> Tensor:
    require_usable(x, points)
    return torch.empty_like(x)


def _forward(x: Tensor, points: Tensor, *spec: Any) -> Tensor:
    return evaluator_for(Spec(*spec), x, points).evaluate(x, points)[0]


def _backward(grad: Tensor, x: Tensor, points: Tensor, *spec: Any) -> tuple[Tensor, Tensor]:
    if grad.shape != x.shape or grad.device != x.device:
        raise InputError(f"The gradient must match the input's shape {tuple(x.shape)} and device {x.device}.")
    evaluator = evaluator_for(Spec(*spec), x, points)
    return evaluator.backward(grad, x, evaluator.tabulate(points, x), points)


# Derivatives


class _Forward(torch.autograd.Function):
    """`torch.func` takes derivatives from a Function only; the operator registers the same ones."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, points: Tensor, *spec: Any) -> Tensor:
        return _FORWARD(x, points, *spec)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*inputs[: -len(_NO_GRADIENTS)])
        ctx.spec = Spec(*inputs[-len(_NO_GRADIENTS) :])

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, points = ctx.saved_tensors
        return *spline_backward(grad, x, points, ctx.spec), *_NO_GRADIENTS


class _Backward(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(grad: Tensor, x: Tensor, points: Tensor, *spec: Any) -> tuple[Tensor, Tensor]:
        return _BACKWARD(grad, x, points, *spec)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        _Forward.setup_context(ctx, inputs, output)
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, of_x: Tensor | None, of_points: Tensor | None) -> tuple[Tensor | None, ...]:
        grad, x, points = ctx.saved_tensors
        to_grad = to_x = to_points = None
        if of_x is not None:  # grad_x = grad * slope(x, points)
            slope = ctx.spec._replace(order=ctx.spec.order + 1)
            to_grad = of_x * spline(x, points, slope)
            to_x, to_points = spline_backward(of_x * grad, x, points, slope)
        if of_points is not None:  # <grad_points, of_points> = <grad, spline(x, of_points)>
            to_grad = _add(to_grad, spline(x, of_points, ctx.spec))
            to_x = _add(to_x, spline_backward(grad, x, of_points, ctx.spec)[0])
        return to_grad, to_x, to_points, *_NO_GRADIENTS


# Batching


def _batch(operator: Any, size: int, axes: tuple[int | None, ...], arguments: tuple[Any, ...]) -> list[Tensor]:
    """Run an operator once for a whole batch, by giving every member curves of its own. The batch comes out first."""
    spec = Spec(*arguments[-len(_NO_GRADIENTS) :])
    *elements, points = (
        tensor.expand(size, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
        for tensor, axis in zip(arguments[: -len(spec)], axes, strict=False)
    )
    shared = points.shape[1] == 1
    dim = 0 if shared else spec.dim % (elements[0].dim() - 1)
    if not shared:
        elements = [tensor.movedim(0, dim).flatten(dim, dim + 1) for tensor in elements]
    results = operator(*elements, points.flatten(0, 1), *spec._replace(dim=dim))
    first, *others = results if isinstance(results, tuple) else [results]
    first = first if shared else first.unflatten(dim, (size, -1)).movedim(dim, 0)
    return [first, *(other.reshape(points.shape) for other in others)]


def _batch_forward(info: Any, axes: tuple[int | None, ...], x: Tensor, points: Tensor, *spec: Any) -> Any:
    if axes[0] is None or axes[1] is not None:
        return _batch(_FORWARD, info.batch_size, axes, (x, points, *spec))[0], 0
    dim = Spec(*spec).dim
    return _FORWARD(x.movedim(axes[0], 0), points, *Spec(*spec)._replace(dim=dim + (dim >= 0))), 0


def _batch_backward(info: Any, axes: tuple[int | None, ...], *arguments: Any) -> Any:
    return tuple(_batch(_BACKWARD, info.batch_size, axes, arguments)), (0, 0)


# Registration. `torch.library.custom_op` would import the compiler on first use, which takes seconds.

_NO_GRADIENTS = (None,) * len(Spec._fields)
_SPEC = "str basis, float low, float high, int dim, int order"
_LIBRARY = torch.library.Library("knotsmith", "DEF")


def _define(schema: str, kernel: Any, fake: Any, derivatives: Any, batch: Any) -> Any:
    name = _LIBRARY.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    _LIBRARY.impl(name, kernel, "CompositeExplicitAutograd")
    operator = getattr(torch.ops.knotsmith, name).default
    torch.library.register_fake(operator, fake, lib=_LIBRARY)
    torch.library.register_autograd(
        operator, derivatives.backward, setup_context=derivatives.setup_context, lib=_LIBRARY
    )
    torch.library.register_vmap(operator, batch, lib=_LIBRARY)
    return operator


_FORWARD = _define(
    f"spline(Tensor x, Tensor points, {_SPEC}) -> Tensor", _forward, _fake_forward, _Forward, _batch_forward
)
_BACKWARD = _define(
    f"spline_backward(Tensor grad, Tensor x, Tensor points, {_SPEC}) -> (Tensor, Tensor)",
    _backward,
    lambda grad, x, points, *_: (torch.empty_like(x), points.new_empty(points.shape)),
    _Backward,
    _batch_backward,
)
