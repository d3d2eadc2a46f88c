"""The weights under which each fact was likeliest, given only the facts before it."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array, vstack
from torch import Tensor

from mollifier._runtime.adam import Adam
from mollifier._runtime.compute import to_arrays, torch_threads
from mollifier._runtime.deadline import Deadline
from mollifier._runtime.progress import progress
from mollifier.datalog._graph.matrices import rows_of, spread
from mollifier.datalog._time.links.evidence import CONTEXT, FEATURES, Evidence, Index
from mollifier.datalog._time.links.history import AGE_BANDS, HALF_LIVES, Queries
from mollifier.datalog._time.links.ranking import QUERIES_AT_ONCE, distinct
from mollifier.datalog._time.links.scoring import BY_DIRECTION, Weights, compacted
from mollifier.datalog._time.links.walks import values_at

_MOST_QUERIES = 120_000  # The latest are learned from.
_SAMPLED = 28  # About how many of a query's candidates stand for all of them.
_POOLS = 24  # Weighted sums of a candidate's evidence.
_CHANNELS = 16  # Curves by which evidence fades with age.
_HIDDEN = 16  # Units in the hidden layer.
_BATCH = 256  # Queries.
_EPOCHS = 3
_FEWEST_STEPS = 150
_RATE = 0.03  # The learning rate of the weights that all directions share.
_RATE_BY_DIRECTION = 0.015  # That of each direction's own.
_PENALTY = 1.0  # On the square of a weight's move from its start, against the log-likelihood.


class Examples(NamedTuple):
    evidence: Evidence
    counts: np.ndarray  # How often each cell came true.
    offsets: np.ndarray  # The logarithm of the number of candidates that a cell stands for.

    def at(self, queries: np.ndarray) -> "Examples":
        own = self.evidence
        sizes = own.starts[queries + 1] - own.starts[queries]
        cells = spread(own.starts[queries], own.starts[queries + 1])[1]
        evidence = Evidence(
            own.directions[queries],
            own.context[queries],
            np.append(0, np.cumsum(sizes)),
            own.targets[cells],
            own.features[cells].astype(np.float32),
            own.recent[cells],
        )
        return Examples(evidence, self.counts[cells], self.offsets[cells])


def learn(index: Index, edges: np.ndarray, seed: int, deadline: Deadline) -> Weights | None:
    """From these edges, each as the answer to its query. None if no walk reaches any of them."""
    generator = np.random.default_rng(seed)
    examples = _joined(list(_sampled(index, edges, generator, deadline)))
    queries = np.flatnonzero(np.diff(examples.evidence.starts))
    if not len(queries):
        return None
    start = _start(examples.evidence, index.history.direction_count, generator)
    batches = -(-len(queries) // _BATCH)
    steps = max(_FEWEST_STEPS, _EPOCHS * batches)
    with torch_threads(1), progress("Weighing rules", steps) as advance:
        weights = {f.name: torch.tensor(getattr(start, f.name)) for f in fields(start)}
        firsts = {name: each.clone() for name, each in weights.items()}
        rates = {name: _RATE_BY_DIRECTION if name in BY_DIRECTION else _RATE for name in weights}
        optimiser = Adam({n: w.requires_grad_() for n, w in weights.items()}, rates, (0.9, 0.99))
        for step in range(steps):
            if step >= _FEWEST_STEPS and deadline.is_up(0.7):
                break
            if not step % batches:
                generator.shuffle(queries)
            batch = examples.at(queries[step % batches :: batches])
            penalty = sum((weights[name] - first).square().sum() for name, first in firsts.items())
            loss = _surprise(weights, batch) + _PENALTY / len(queries) * penalty
            optimiser.step(loss, min(1, 2 * (1 - step / steps)))
            advance()
    return Weights(**to_arrays(weights))


def scores(weights: dict[str, Tensor], evidence: Evidence) -> Tensor:
    """`Weights.scores`, with gradients."""
    rows, directions = torch.from_numpy(evidence.rows), torch.from_numpy(evidence.directions)
    columns, recent = compacted(evidence.recent)
    premises, ages = map(torch.from_numpy, np.divmod(columns, AGE_BANDS))
    strengths = weights["premises"].index_select(0, premises) + weights["ages"].index_select(
        0, ages
    )
    channels = _SparseProduct.apply(recent, strengths.exp())
    channels = channels * weights["heads"][directions].exp().index_select(0, rows)
    pooled = torch.from_numpy(evidence.features) @ weights["features"].exp()
    pooled = pooled + channels @ weights["channels"].exp()
    hidden = torch.from_numpy(evidence.context) @ weights["context"] + weights["context_bias"]
    pools = (hidden + weights["kinds"][directions]).tanh() @ weights["pools"] + weights["pool_bias"]
    return ((1 + pooled).log() * pools.index_select(0, rows)).sum(dim=1)


class _SparseProduct(torch.autograd.Function):
    """SciPy multiplies by a sparse table several times as fast as PyTorch does."""

    @staticmethod
    def forward(context: Any, table: csr_array, dense: Tensor) -> Tensor:
        context.table = table
        return torch.from_numpy(table @ dense.detach().numpy())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, torch.from_numpy(context.table.T @ gradients[0].contiguous().numpy())


def _surprise(weights: dict[str, Tensor], batch: Examples) -> Tensor:
    """The loss of a softmax over each query's candidates, for each query."""
    rows, count = torch.from_numpy(batch.evidence.rows), len(batch.evidence.directions)
    found = scores(weights, batch.evidence)
    most = np.maximum.reduceat(found.detach().numpy(), batch.evidence.starts[:-1])
    found = found - torch.from_numpy(most)[rows]
    sums = torch.zeros(count).index_add(0, rows, (found + torch.from_numpy(batch.offsets)).exp())
    return (sums.log().index_select(0, rows) - found) @ torch.from_numpy(batch.counts) / count


def _sampled(
    index: Index, edges: np.ndarray, generator: np.random.Generator, deadline: Deadline
) -> Iterator[Examples]:
    """The latest queries first, each with its true answers and a sample of the other candidates."""
    queries, truth = distinct(index.history, edges)
    ends = range(len(queries.times), max(0, len(queries.times) - _MOST_QUERIES), -QUERIES_AT_ONCE)
    with progress("Gathering evidence", len(ends)) as advance:
        for end in ends:
            some = slice(max(0, end - QUERIES_AT_ONCE), end)
            yield _sample(index, queries.at(some), truth[some], generator)
            advance()
            if deadline.is_up(0.4):
                break


def _sample(
    index: Index, queries: Queries, truth: csr_array, generator: np.random.Generator
) -> Examples:
    walked = index.walked(queries)
    candidates = index.candidates(queries, walked)
    counts, rows = values_at(truth, candidates), rows_of(candidates)
    appeal = candidates.data**0.7  # The likelier a candidate looks, the more it tells.
    chances = np.minimum(1, _SAMPLED * appeal / np.bincount(rows, appeal)[rows])
    chances[counts > 0] = 1
    is_kept = (generator.random(len(rows)) < chances) & (np.bincount(rows, counts)[rows] > 0)
    candidates.data[~is_kept] = 0
    candidates.eliminate_zeros()
    evidence = index.evidence(queries, walked, candidates)
    evidence = evidence._replace(features=evidence.features.astype(np.float16))
    return Examples(evidence, counts[is_kept], -np.log(chances[is_kept]).astype(np.float32))


def _joined(parts: list[Examples]) -> Examples:
    own = [part.evidence for part in parts]
    evidence = Evidence(
        np.concatenate([each.directions for each in own]),
        np.concatenate([each.context for each in own]),
        np.cumsum(np.concatenate([[0], *(np.diff(each.starts) for each in own)])),
        np.concatenate([each.targets for each in own]),
        np.concatenate([each.features for each in own]),
        vstack([each.recent for each in own], format="csr"),
    )
    counts, offsets = zip(*((part.counts, part.offsets) for part in parts), strict=True)
    return Examples(evidence, np.concatenate(counts), np.concatenate(offsets))


def _start(evidence: Evidence, directions: int, generator: np.random.Generator) -> Weights:
    """Each pool starts with a few kinds of evidence, each scaled by its usual size."""
    some = evidence.features[:: 1 + len(evidence.targets) // 50_000].astype(np.float32)
    scales = np.log((some.sum(axis=0) + 1) / (np.square(some).sum(axis=0) + 1))
    normal, inputs = generator.normal, len(CONTEXT) * HALF_LIVES
    arrays = (
        scales[:, None] + normal(-3, 1.5, (FEATURES, _POOLS)),
        normal(-3, 1.5, (_CHANNELS, _POOLS)),
        -0.3 * np.outer(np.arange(AGE_BANDS), generator.random(_CHANNELS)),
        normal(0, 0.1, (directions, _CHANNELS)),
        normal(0, 0.1, (directions, _CHANNELS)),
        np.zeros((directions, _HIDDEN)),
        normal(0, 0.05, (inputs, _HIDDEN)),
        normal(0, 0.1, _HIDDEN),
        normal(0, 0.015, (_HIDDEN, _POOLS)),
        np.full(_POOLS, 0.2),
    )
    return Weights(*(each.astype(np.float32) for each in arrays))
