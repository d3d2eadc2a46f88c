"""A query's candidates, set against one another."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from mollifier.datalog._graph.batches import batch_size
from mollifier.datalog._scoring.score import Score, as_logits, log_total


class QueryScores(NamedTuple):
    """One query's candidates. Stored answers take no part: their sums and logits are −∞."""

    direction: int
    source: int
    sums: Float[np.ndarray, " entities"]
    logits: Float[np.ndarray, " entities"]
    normaliser: float | None

    def scores(self, candidates: np.ndarray | slice) -> np.ndarray:
        sums = self.sums[candidates].astype(float)
        return np.maximum(sums, 0) if self.normaliser is None else np.exp(sums - self.normaliser)

    def best(self, count: int) -> np.ndarray:
        """The leading candidates, best first, with ties in the order of their numbers."""
        cut = np.partition(self.sums, -count)[-count] if count < len(self.sums) else -np.inf
        leading = np.flatnonzero((self.sums >= cut) & (self.sums > -np.inf))
        return leading[np.argsort(-self.sums[leading], kind="stable")[:count]]


def contests(
    score: Score, direction: int, sources: list[int] | np.ndarray
) -> Iterator[QueryScores]:
    """One for each source, scored a batch at a time."""
    size = batch_size(len(score.graph.entities))
    for first in range(0, len(sources), size):
        batch = np.array(sources[first : first + size], np.int32)
        for source, sums in zip(batch.tolist(), score.sums(direction, batch), strict=True):
            sums[score.graph.targets(direction, source)] = -np.inf
            if score.recipe.softmax:
                yield QueryScores(direction, source, sums, sums, log_total(sums))
            else:
                logits = np.where(sums > -np.inf, as_logits(sums), sums)
                yield QueryScores(direction, source, sums, logits, None)
