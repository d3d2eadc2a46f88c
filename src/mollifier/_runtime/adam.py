"""Kingma and Ba's update, which both interpreters train by.

Merely creating one of PyTorch's optimisers imports its compiler, which takes longer than a small
model takes to train. The tests hold this to the same steps as `torch.optim.Adam`.
"""

from torch import Tensor

_EPSILON = 1e-8


def adam_ascent(moments: Tensor, gradient: Tensor, step: int, betas: tuple[float, float]) -> Tensor:
    """Update both `moments` in place, and give the move up the gradient at a rate of 1.

    Steps count from 1.
    """
    mean, square = moments
    mean.lerp_(gradient, 1 - betas[0])
    square.lerp_(gradient.square(), 1 - betas[1])
    spread = (square / (1 - betas[1] ** step)).sqrt_().add_(_EPSILON)
    return mean.div(1 - betas[0] ** step).div_(spread)
