"""Symbols' vectors at one moment, and how close they are."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor, nn

from mollifier.datalog._settings.soft import SoftSettings

_TABLE_LIMIT = 400  # Up to this many symbols, computing all distances beats picking out pairs.


class Space:
    """Vectors, and the squared distances between them."""

    def __init__(self, vectors: Float[Tensor, "symbols dimension"]) -> None:
        self.vectors = vectors

    @cached_property
    def array(self) -> Float[np.ndarray, "symbols dimension"]:
        return self.vectors.detach().float().cpu().contiguous().numpy()

    @cached_property
    def table(self) -> Float[Tensor, "symbols symbols"]:
        return squared_distances(self.vectors, self.vectors).clone().fill_diagonal_(0)

    def between(
        self, left: Int[np.ndarray, " pairs"], right: Int[np.ndarray, " pairs"]
    ) -> Float[Tensor, " pairs"]:
        count = len(self.vectors)
        pairs = left.astype(np.int64) * count + right
        if count <= _TABLE_LIMIT:
            return take(self.table.flatten(), pairs)
        distinct, places = np.unique(np.where(left == right, 0, pairs), return_inverse=True)
        ends = torch.as_tensor(np.stack(np.divmod(distinct, count)), device=self.vectors.device)
        first, second = nn.functional.embedding(ends, self._gathered, sparse=True)
        return take((first - second).square().sum(1), places)

    @cached_property
    def _gathered(self) -> Tensor:
        return _OneDenseGradient.apply(self.vectors)


class Vectors:
    """The parameters at one moment, numbered as some program numbers its symbols."""

    def __init__(self, entities: Tensor, predicates: Tensor, rule_weights: Tensor) -> None:
        self.entities = Space(entities)
        self.predicates = Space(predicates)
        self.rule_weights = rule_weights


def squared_distances(left: Tensor, right: Tensor) -> Float[Tensor, "left right"]:
    """In double precision, since the difference of two large sums loses digits."""
    first, second = left.double(), right.double()
    lengths = first.square().sum(1, keepdim=True) + second.square().sum(1)
    return torch.addmm(lengths, first, second.T, alpha=-2).clamp_min(0).to(left.dtype)


def closeness(squared: Tensor, settings: SoftSettings) -> Tensor:
    """Equation 4.3, or the Laplace kernel that the thesis's experiments used."""
    if settings.kernel == "laplace":
        return (-squared.clamp_min(1e-30).sqrt()).exp()  # A root has no gradient at 0.
    return (-squared).exp()


def take(values: Tensor, rows: Int[np.ndarray, " rows"]) -> Tensor:
    """`values[rows]`, with a gradient that does not depend on how threads interleave."""
    return values.index_select(0, torch.as_tensor(rows, device=values.device))


class _OneDenseGradient(torch.autograd.Function):
    """Lets many small lookups add up sparse gradients, and hands the optimiser a dense one."""

    @staticmethod
    def forward(context: Any, vectors: Tensor) -> Tensor:
        return vectors.view_as(vectors)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Tensor:
        return gradients[0].to_dense()
