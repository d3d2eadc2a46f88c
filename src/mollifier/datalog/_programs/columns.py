"""Compiled loops as PyTorch operations that autograd, `torch.func.grad` and `vmap` can follow.

Every array has a column for each example, and columns do not affect each other. So `vmap` only has
to lay its axis out as more columns.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch
from jaxtyping import Float64
from torch import Tensor

Array = Float64[np.ndarray, "_rows _batch"]


class Loops(Protocol):
    def values(self, leaves: Array) -> Array: ...

    def gradients(self, leaves: Array, to_roots: Array) -> Array: ...

    def by_levels(self, leaves: Tensor) -> Tensor:
        """The `values` by tensor operations, which give second derivatives."""


def by_columns(function: Callable[..., Array], *tensors: Tensor) -> Tensor:
    """A function of arrays, with no gradient."""
    return _Columns.apply(function, *(tensor.detach() for tensor in tensors))


def differentiable(loops: Loops, leaves: Tensor) -> Tensor:
    return _Values.apply(loops, leaves)


def _on_arrays(function: Callable[..., Array], *tensors: Tensor) -> Tensor:
    arrays = (tensor.detach().cpu().double().contiguous().numpy() for tensor in tensors)
    return torch.from_numpy(function(*arrays)).to(tensors[0])


def _mapped(
    operation: Any, info: Any, axes: tuple[int | None, ...], owner: Any, *tensors: Tensor
) -> tuple[Tensor, int]:
    stacked = [
        tensor[..., None].expand(-1, -1, info.batch_size)
        if axis is None
        else tensor.movedim(axis, 2)
        for tensor, axis in zip(tensors, axes[1:], strict=True)
    ]
    result = operation.apply(owner, *(tensor.flatten(1) for tensor in stacked))
    return result.unflatten(1, stacked[0].shape[1:]), 2


class _Columns(torch.autograd.Function):
    @staticmethod
    def forward(*inputs: Any) -> Tensor:
        return _on_arrays(*inputs)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        context.mark_non_differentiable(output)

    @staticmethod
    def vmap(info: Any, axes: Any, *inputs: Any) -> tuple[Tensor, int]:
        return _mapped(_Columns, info, axes, *inputs)


class _Values(torch.autograd.Function):
    @staticmethod
    def forward(loops: Loops, leaves: Tensor) -> Tensor:
        return _on_arrays(loops.values, leaves)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        context.loops = inputs[0]
        context.save_for_backward(*inputs[1:])

    @staticmethod
    def backward(context: Any, to_roots: Tensor) -> tuple[None, Tensor]:
        return None, _Gradients.apply(context.loops, *context.saved_tensors, to_roots)

    @staticmethod
    def vmap(info: Any, axes: Any, *inputs: Any) -> tuple[Tensor, int]:
        return _mapped(_Values, info, axes, *inputs)


class _Gradients(torch.autograd.Function):
    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _Values.setup_context(context, inputs, output)

    @staticmethod
    def forward(loops: Loops, leaves: Tensor, to_roots: Tensor) -> Tensor:
        return _on_arrays(loops.gradients, leaves, to_roots)

    @staticmethod
    def backward(context: Any, to_gradients: Tensor) -> tuple[Tensor | None, ...]:
        def gradients(leaves: Tensor, to_roots: Tensor) -> Tensor:
            return torch.func.vjp(context.loops.by_levels, leaves)[1](to_roots)[0]

        return None, *torch.func.vjp(gradients, *context.saved_tensors)[1](to_gradients)

    @staticmethod
    def vmap(info: Any, axes: Any, *inputs: Any) -> tuple[Tensor, int]:
        return _mapped(_Gradients, info, axes, *inputs)
