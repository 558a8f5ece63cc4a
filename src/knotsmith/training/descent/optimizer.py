"""AdamW over one flat vector, with a learning rate and a weight decay for each member of a stack of networks.

`torch.optim` takes one rate for a whole tensor. With a group for each member's part of each tensor, a step of the
default network takes about twice as long.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor, nn

_BETA1, _BETA2, _EPSILON = 0.9, 0.99, 1e-6
_AVERAGING = 0.99  # The running average of the parameters keeps this much of itself at each step.


class Group(NamedTuple):
    parameter: nn.Parameter  # its values lie member by member
    rates: Tensor  # (members,)
    decays: Tensor  # (members,)
    smoother: Tensor | None = None  # a further decay, of `parameter @ smoother`


class FlatAdamW:
    def __init__(self, groups: Sequence[Group]) -> None:
        self.parameters = [group.parameter for group in groups]
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.values = nn.utils.parameters_to_vector(self.parameters).detach()
        nn.utils.vector_to_parameters(self.values, self.parameters)  # Every parameter becomes a view of the vector.
        self.average = self.values.clone()
        self.steps = 0
        self._rates = torch.cat([_for_each_value(group.rates, group.parameter) for group in groups])
        self._decays = torch.cat([_for_each_value(group.decays, group.parameter) for group in groups])
        self._mean, self._square, self._update = (torch.zeros_like(self.values) for _ in range(3))
        self._smoothed = [
            (update.view_as(group.parameter), group.parameter.detach(), group.smoother)
            for group, update in zip(groups, self._update.split(self.sizes), strict=True)
            if group.smoother is not None
        ]

    def step(self, loss: Tensor, schedule: float) -> None:
        """Descend on the loss, at `schedule` times each learning rate."""
        gradient = torch.cat([part.reshape(-1) for part in torch.autograd.grad(loss, self.parameters)])
        gradient += 1e-15  # Else the moments of a knot that no row reaches decay into denormal numbers, which are slow.
        self.steps += 1
        self._mean.lerp_(gradient, 1 - _BETA1)
        self._square.lerp_(gradient.square_(), 1 - _BETA2)
        bias_correction = (1 - _BETA2**self.steps) ** 0.5 / (1 - _BETA1**self.steps)
        torch.mul(self.values, self._decays, out=self._update)
        for update, parameter, smoother in self._smoothed:
            update.addmm_(parameter, smoother)
        self._update.addcdiv_(self._mean, self._square.sqrt().add_(_EPSILON), value=bias_correction)
        self.values.addcmul_(self._update, self._rates, value=-schedule)
        # At first the average follows closely, so that it soon forgets the random start.
        self.average.lerp_(self.values, max(1 - _AVERAGING, 10 / (self.steps + 9)))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Inside the block the parameters hold their running average."""
        current = self.values.clone()
        self.values.copy_(self.average)
        try:
            yield
        finally:
            self.values.copy_(current)


def _for_each_value(by_member: Tensor, parameter: Tensor) -> Tensor:
    return by_member.repeat_interleave(parameter.numel() // len(by_member))
