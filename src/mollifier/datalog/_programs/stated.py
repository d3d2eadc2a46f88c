"""The weights that a layer's program states, of which those written `t(0.5)` are parameters."""

from itertools import accumulate

import torch
from jaxtyping import Float, Int64
from torch import Tensor, nn

from mollifier.datalog._language.syntax import Choice

_NEAREST = 1e-3  # A learned weight starts no nearer to 0 or 1, where it would have no gradient.


class StatedWeights(nn.Module):
    """The options of some choices, one after another.

    A clause's learned weights and its "none of them" are a softmax over what its fixed weights
    leave. So learned weights that start by leaving nothing always do.
    """

    def __init__(self, choices: list[Choice]) -> None:
        super().__init__()
        sizes = [len(choice.probabilities) for choice in choices]
        self.starts = dict(zip(choices, accumulate(sizes, initial=0), strict=False))
        # These are no buffers, so that `.half()` cannot round them and any device can take them.
        self._first = torch.tensor(
            [p for c in choices for p in c.probabilities], dtype=torch.double
        )
        learns = torch.tensor([each for c in choices for each in c.learned], dtype=torch.bool)
        owners, ones = owners_of(sizes), self._first.new_ones(len(choices))
        self._places, self._owners = learns.nonzero()[:, 0], owners[learns]
        self._free = ones.index_add(0, owners, self._first * ~learns, alpha=-1)[self._owners]
        least = _NEAREST * (torch.tensor(sizes) == 1)
        self._none = ones.index_add(0, owners, self._first, alpha=-1).maximum(least)
        logits = self._first[learns].clamp(min=_NEAREST).log().to(torch.get_default_dtype())
        self.logits = nn.Parameter(logits) if len(logits) else None

    def forward(self) -> Float[Tensor, " options"]:
        if self.logits is None:
            return self._first
        odds = self.logits.cpu().double().exp()
        totals = self._none.index_add(0, self._owners, odds)[self._owners]
        return self._first.index_copy(0, self._places, self._free * odds / totals)


def owners_of(sizes: list[int]) -> Int64[Tensor, " options"]:
    """The choice that each option belongs to, for choices with so many options."""
    return torch.repeat_interleave(torch.tensor(sizes, dtype=torch.int64))
