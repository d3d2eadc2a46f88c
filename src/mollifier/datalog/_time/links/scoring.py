"""A candidate's score, as a sum that can be shared out exactly among the facts behind it.

Evidence flows into a few *pools*, each of which adds `weight * log(1 + its evidence)` to the score.
So a tenth fact of one kind adds less than the first, and a faint kind counts where strong ones are
lacking. Within a pool evidence adds up, which gives each fact its share. A pool's weight depends on
the query, but not on the candidate.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float32
from scipy.sparse import csr_array

from mollifier.datalog._time.links.evidence import Evidence
from mollifier.datalog._time.links.history import AGE_BANDS


@dataclass(frozen=True, eq=False)
class Weights:
    """The first five are logarithms, as evidence is never negative.

    One fact between the source and a candidate has a strength in each *channel*: the product of
    those of its direction, of the direction that is asked for, and of its age.
    """

    features: Float32[np.ndarray, "features pools"]
    channels: Float32[np.ndarray, "channels pools"]
    ages: Float32[np.ndarray, "bands channels"]
    premises: Float32[np.ndarray, "directions channels"]
    heads: Float32[np.ndarray, "directions channels"]
    # A small network gives each pool's weight, from the query's direction and its context.
    kinds: Float32[np.ndarray, "directions hidden"]
    context: Float32[np.ndarray, "context hidden"]
    context_bias: Float32[np.ndarray, " hidden"]
    pools: Float32[np.ndarray, "hidden pools"]
    pool_bias: Float32[np.ndarray, " pools"]

    def widened(self, directions: int) -> "Weights":
        """A relation that training never saw gets the weights that all started from."""
        more = ((0, directions - len(self.heads)), (0, 0))
        own = {name: np.pad(getattr(self, name), more) for name in BY_DIRECTION}
        return replace(self, **own)

    def pool_weights(self, directions: np.ndarray, context: np.ndarray) -> np.ndarray:
        hidden = np.tanh(context @ self.context + self.context_bias + self.kinds[directions])
        return hidden @ self.pools + self.pool_bias

    def strengths(self, columns: np.ndarray) -> Float32[np.ndarray, "columns channels"]:
        """Of facts in these columns of `Evidence.recent`, before the head has its say."""
        return np.exp(self.premises[columns // AGE_BANDS] + self.ages[columns % AGE_BANDS])

    def pooled(self, evidence: Evidence) -> Float32[np.ndarray, "cells pools"]:
        columns, recent = compacted(evidence.recent)
        channels = recent @ self.strengths(columns)
        channels *= np.exp(self.heads[evidence.directions])[evidence.rows]
        return evidence.features @ np.exp(self.features) + channels @ np.exp(self.channels)

    def scores(self, evidence: Evidence) -> Float32[np.ndarray, " cells"]:
        weights = self.pool_weights(evidence.directions, evidence.context)
        return np.einsum("cp,cp->c", np.log(1 + self.pooled(evidence)), weights[evidence.rows])

    def terms(self, evidence: Evidence, cell: int) -> "Terms":
        query = int(np.searchsorted(evidence.starts, cell, side="right")) - 1
        direction, recent = evidence.directions[query], evidence.recent
        columns = recent.indices[recent.indptr[cell] : recent.indptr[cell + 1]]
        facts = self.strengths(columns) * np.exp(self.heads[direction]) @ np.exp(self.channels)
        features = evidence.features[cell, :, None] * np.exp(self.features)
        pooled = np.maximum(features.sum(axis=0, dtype=float) + facts.sum(axis=0), 1e-30)
        worth = self.pool_weights(direction, evidence.context[query]) * np.log1p(pooled) / pooled
        return Terms(features @ worth, facts @ worth)


BY_DIRECTION = ("premises", "heads", "kinds")


class Terms(NamedTuple):
    """What each of a cell's features, and each of its recent facts, adds to its score."""

    features: np.ndarray
    facts: np.ndarray


def compacted(table: csr_array) -> tuple[np.ndarray, csr_array]:
    """The columns that are in use, and the table of those alone."""
    is_used = np.zeros(table.shape[1], bool)
    is_used[table.indices] = True
    places = (np.cumsum(is_used, dtype=np.int32) - 1)[table.indices]
    columns = np.flatnonzero(is_used)
    return columns, csr_array((table.data, places, table.indptr), (table.shape[0], len(columns)))


def normalisers(scores: np.ndarray, evidence: Evidence) -> np.ndarray:
    """For each query, the logarithm of the sum of its cells' exponentials, and of one more.

    The one more is a candidate with no evidence, whose score is 0.
    """
    rows, most = evidence.rows, np.zeros(len(evidence.directions))
    np.maximum.at(most, rows, scores.astype(float))
    return most + np.log(np.exp(-most) + np.bincount(rows, np.exp(scores - most[rows]), len(most)))
