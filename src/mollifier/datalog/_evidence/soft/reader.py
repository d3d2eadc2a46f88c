"""Readers, which turn the phrases of mentions into predicates' vectors (§4.3.2).

A reader is any `torch.nn.Module` that maps a list of phrases to a tensor with a row for each.
"""

import re
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn


class MeanOfTokens(nn.Module):
    """Equation 4.13. Tokens that no phrase of training held are left out of the mean."""

    def __init__(self, phrases: Sequence[str], dimension: int) -> None:
        super().__init__()
        vocabulary = sorted({token for phrase in phrases for token in tokens(phrase)})
        self._numbers = {token: number for number, token in enumerate(vocabulary)}
        self.tokens = nn.Parameter(torch.zeros(len(vocabulary), dimension))

    def forward(self, phrases: Sequence[str]) -> Float[Tensor, "phrases dimension"]:
        bags = [[self._numbers[t] for t in tokens(text) if t in self._numbers] for text in phrases]
        sizes = torch.tensor([len(bag) for bag in bags], device=self.tokens.device)
        members = sizes.new_tensor([number for bag in bags for number in bag])
        return nn.functional.embedding_bag(members, self.tokens, sizes.cumsum(0) - sizes)


def tokens(phrase: str) -> list[str]:
    """A phrase's words, in lower case, without the X and Y that stand for its entities.

    A mean forgets order, so where Y comes before X each word is marked as another token.
    """
    words = re.findall(r"\w+", phrase)
    places = [word for word in words if word in ("X", "Y")]
    mark = "←" if places[:1] == ["Y"] else ""
    return [mark + word.casefold() for word in words if word not in ("X", "Y")]
