"""Kingma and Ba's optimiser, which both interpreters train by.

Merely creating a `torch.optim.Adam` imports PyTorch's compiler, which takes longer than a small
model takes to train. So this class keeps the state, and calls the function beneath that one.
"""

from collections.abc import Callable, Mapping
from functools import partial

import torch
from torch import Tensor
from torch.optim.adam import adam

from mollifier._runtime.compute import to_arrays
from mollifier._runtime.storage import State
from mollifier._runtime.workers import ALONE, WorkerPool

_EPSILON = 1e-8


class Adam:
    """Moves each named parameter at its own learning rate.

    With `max_norm`, the whole gradient is clipped to that length, and ignored if it is not finite.
    """

    def __init__(
        self,
        parameters: Mapping[str, Tensor],
        rates: Mapping[str, float],
        betas: tuple[float, float],
        max_norm: float | None = None,
    ) -> None:
        self._parameters, self._rates, self._max_norm = parameters, rates, max_norm
        plain = partial(adam, eps=_EPSILON, weight_decay=0.0, amsgrad=False, maximize=False)
        self._update: Callable[..., None] = partial(
            plain, beta1=betas[0], beta2=betas[1], fused=True
        )
        self._state = {
            name: (torch.zeros_like(p), torch.zeros_like(p), p.new_zeros((), dtype=torch.float32))
            for name, p in parameters.items()
        }  # The gradient's running mean and mean square, and the parameter's own count of steps.

    def step(self, loss: Tensor, pace: float = 1.0, workers: WorkerPool = ALONE) -> None:
        """Go down the mean gradient of the processes' losses, at `pace` times each rate.

        A parameter waits, and counts no steps, while its `requires_grad` is off.
        """
        moving = {name: p for name, p in self._parameters.items() if p.requires_grad}
        if not moving or not (loss.requires_grad or workers.size > 1):
            return
        gradients = dict(zip(moving, _gradients(loss, list(moving.values())), strict=True))
        workers.average(gradients.values())
        divisor = None
        if self._max_norm is not None:
            norm = torch.nn.utils.get_total_norm(gradients.values())
            if not norm.isfinite():
                return
            divisor = (norm.float() / self._max_norm).clamp_min(1)
        for rate in {self._rates[name] for name in moving}:
            names = [name for name in moving if self._rates[name] == rate]
            rows = [(moving[name].detach(), gradients[name], *self._state[name]) for name in names]
            *tensors, steps = map(list, zip(*rows, strict=True))
            self._update(*tensors, [], steps, lr=rate * pace, grad_scale=divisor)

    def state(self) -> State:
        """A copy of all that `resume` needs."""
        return State({}, to_arrays(self._tensors()))

    def resume(self, state: State) -> None:
        for name, tensor in self._tensors().items():
            tensor.copy_(torch.tensor(state.tensors[name]))

    def _tensors(self) -> dict[str, Tensor]:
        return {f"{k}/{n}": t for k, row in self._state.items() for n, t in enumerate(row)}


def _gradients(loss: Tensor, parameters: list[Tensor]) -> list[Tensor]:
    """Each is a new tensor, laid out in memory as its parameter is, as the fused update needs."""
    if not loss.requires_grad:
        return [torch.zeros_like(p) for p in parameters]
    found = torch.autograd.grad(loss, parameters, materialize_grads=True)
    return [torch.empty_like(p).copy_(g) for p, g in zip(parameters, found, strict=True)]
