"""Adam with clipping, over all of a sketch's weights as one flat vector."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mollifier._runtime.adam import adam_ascent

BETAS = (0.9, 0.95)


class Adam:
    """`groups` are as `Sketch.parameter_groups` gives them."""

    def __init__(self, groups: Sequence[dict[str, Any]]) -> None:
        self.parameters: list[Tensor] = [group["params"][0] for group in groups]
        self.sizes = [parameter.numel() for parameter in self.parameters]
        rates = [torch.full_like(group["params"][0], group["lr"]).flatten() for group in groups]
        self.rates = torch.cat(rates)
        self.moments = self.rates.new_zeros(2, len(self.rates))
        self.steps = 0

    def step(self, loss: Tensor) -> None:
        """Go down the gradient of `loss`, clipped to a norm of 1, unless it is not finite."""
        if not loss.requires_grad:
            return
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        gradient = torch.cat([part.flatten() for part in parts])
        norm = gradient.norm()
        if not norm.isfinite():
            return
        gradient /= norm.clamp_min(1)
        self.steps += 1
        change = self.rates * adam_ascent(self.moments, gradient, self.steps, BETAS)
        with torch.no_grad():
            for parameter, part in zip(self.parameters, change.split(self.sizes), strict=True):
                parameter -= part.view_as(parameter)
