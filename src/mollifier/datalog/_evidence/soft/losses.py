"""Training losses: how well hidden facts are proved, against negative answers."""

from functools import cached_property

import numpy as np
import torch
from jaxtyping import Bool, Float, Int32
from torch import Tensor

from mollifier.datalog._evidence.soft.engine import Engine, Queries
from mollifier.datalog._evidence.soft.tables import places_in_groups
from mollifier.datalog._evidence.soft.vectors import take
from mollifier.datalog._graph.index import Graph, both_ways

_NEVER = -1e4  # The logit of an entity that is not a candidate.


class FactLookup:
    """Finds rows of (direction, source, target) among a graph's facts."""

    def __init__(self, graph: Graph) -> None:
        self.entities, edges = len(graph.entities), graph.edges
        self._sizes = (self.entities, 2 * len(graph.relations), self.entities)
        sources = np.arange(self.entities).repeat(np.diff(edges.start))
        keys = np.ravel_multi_index((sources, edges.direction, edges.target), self._sizes)
        self._keys, self._facts = np.append(keys, np.iinfo(np.int64).max), np.append(edges.fact, -1)

    @cached_property
    def table(self) -> Bool[np.ndarray, "directions sources targets"]:
        """Whether each row is a fact, as a full table. Only the dense path can afford it."""
        table = np.zeros(self._sizes, bool)
        table.flat[self._keys[:-1]] = True
        return table.swapaxes(0, 1)

    def fact(self, direction: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Each fact's number, or −1. The arguments broadcast."""
        keys = np.ravel_multi_index((source, direction, target), self._sizes)
        places = np.searchsorted(self._keys, keys)
        return np.where(self._keys[places] == keys, self._facts[places], -1)

    def holds(self, *columns: np.ndarray) -> Bool[np.ndarray, "..."]:
        return self.fact(*columns) >= 0


def loss(
    engine: Engine,
    triples: Int32[np.ndarray, "facts 3"],
    stored: FactLookup,
    rng: np.random.Generator,
) -> Float[Tensor, ""]:
    """The mean loss of asking for each fact's object, and for its subject."""
    queries = both_ways(triples)
    if engine.settings.negatives:
        return _against_samples(engine, queries, stored, rng)
    logits = (_all_logits if engine.is_dense else _hardest_logits)(engine, queries, stored)
    return (logits.logsumexp(1) - logits[:, 0]).sum() / len(queries)


def _against_samples(
    engine: Engine, queries: Queries, stored: FactLookup, rng: np.random.Generator
) -> Tensor:
    """Equation 4.7. A sum of proofs is taken as odds."""
    facts = len(queries) // 2
    corrupted = queries[rng.integers(len(queries), size=facts * engine.settings.negatives)]
    corrupted[:, 2] = rng.integers(stored.entities, size=len(corrupted))
    scores = engine.ground(np.concatenate([queries, corrupted[~stored.holds(*corrupted.T)]]))
    chance = scores / (1 + scores) if engine.settings.sums else scores
    true, false = chance[: len(queries)], chance[len(queries) :]
    return -((true + 1e-9).log().sum() / 2 + (1 - false + 1e-6).log().sum()) / facts


def _all_logits(engine: Engine, queries: Queries, stored: FactLookup) -> Float[Tensor, "queries _"]:
    """The right answer's logit, then those of all entities that are not stored answers."""
    logits = engine.symbols.logits(engine.candidates(queries))
    directions, sources, targets = queries.T[:, :, None]
    entities = np.arange(stored.entities)
    true = stored.table[directions[:, 0], sources[:, 0]] | (entities == targets)
    own = logits.gather(1, torch.as_tensor(targets, device=logits.device).long())
    negatives = logits.masked_fill(torch.as_tensor(true, device=logits.device), _NEVER)
    return torch.cat([own, negatives], 1)


def _hardest_logits(
    engine: Engine, queries: Queries, stored: FactLookup
) -> Float[Tensor, "queries _"]:
    """The right answer's logit, then those of the highest-scoring negatives in the search."""
    width = 1 + min(engine.settings.rivals or stored.entities, stored.entities)
    cells, scores, proved = [], [], np.zeros(len(queries), bool)
    for asked, answers in engine.solve(queries[:, :2]):
        directions, sources, targets = queries[asked].T[:, answers.goal]
        is_right = answers.target == targets
        is_wrong = ~(is_right | stored.holds(directions, sources, answers.target))
        right = np.flatnonzero(is_right)
        negatives = np.flatnonzero(is_wrong)
        negatives = negatives[answers.pick(negatives).best_rows(width - 1, ties=False)]
        goals = answers.goal[negatives]
        columns = 1 + places_in_groups(goals)
        cells += [asked[answers.goal[right]] * width, asked[goals] * width + columns]
        scores.append(answers.node.rescore(np.concatenate([right, negatives]), engine.vectors))
        proved[asked[answers.goal[right]]] = True
    # An answer beyond the search's reach is proved on its own, so that it has a gradient.
    cells.append(np.flatnonzero(~proved) * width)
    scores.append(engine.ground(queries[~proved]))
    found = torch.cat(scores)
    index = torch.as_tensor(np.concatenate(cells), device=found.device)
    table = found.new_zeros(len(queries) * width).index_add(0, index, found).view(-1, width)
    logits = engine.symbols.logits(table)
    if engine.settings.sums:  # Entities without a proof compete too, each with a logit of 0.
        return torch.nn.functional.pad(logits, (0, 1), value=np.log1p(stored.entities + 1 - width))
    return take(logits, np.flatnonzero(table[:, 0].detach().cpu() > 0))
