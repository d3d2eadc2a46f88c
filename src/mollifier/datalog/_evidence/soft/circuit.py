"""The record of a search: a tree of tables whose rows are scored from the rows below them.

The search fills these in without gradients. `rescore` then computes the chosen rows again in
PyTorch, touching only the proofs that reach them, and `proofs` lists those proofs.
"""

import heapq
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
import torch
from jaxtyping import Float, Float32, Int
from torch import Tensor

from mollifier.datalog._evidence.soft.plan import Plan
from mollifier.datalog._evidence.soft.tables import Joined
from mollifier.datalog._evidence.soft.vectors import Vectors, closeness, take
from mollifier.datalog._settings.soft import SoftSettings

Places = Int[np.ndarray, " rows"]


class Goals(NamedTuple):
    """Atoms whose argument on one `side` is a source. The other is a target, or to be found."""

    side: int
    predicates: Int[np.ndarray, " goals"]
    sources: Int[np.ndarray, " goals"]
    targets: Int[np.ndarray, " goals"] | None = None

    @property
    def is_ground(self) -> bool:
        return self.targets is not None


class FactUse(NamedTuple):
    """A goal that unified with a stored fact."""

    predicate: int
    arguments: tuple[int, int]
    fact: int


class RuleUse(NamedTuple):
    """A goal's predicate that unified with a rule's head. The uses of the plan's steps follow."""

    predicate: int
    rule: int
    plan: Plan


class Trace(NamedTuple):
    """One proof, as its uses of rules and facts in prefix order."""

    score: float
    uses: tuple[FactUse | RuleUse, ...]


class Node(Protocol):
    @property
    def score(self) -> Float32[np.ndarray, " rows"]: ...

    @property
    def best(self) -> Float32[np.ndarray, " rows"]:
        """The score of each row's best proof."""

    def rescore(self, rows: Places, vectors: Vectors) -> Float[Tensor, " rows"]: ...

    def proofs(self, row: int, limit: int) -> list[Trace]:
        """The best proofs of a row, best first."""


@dataclass(eq=False)
class Matches:
    """Goals unified with facts (equation 4.1): for each row, a goal, its target and a fact."""

    score: np.ndarray
    settings: SoftSettings
    triples: np.ndarray
    goals: Goals
    goal: np.ndarray
    target: np.ndarray
    fact: np.ndarray

    @property
    def best(self) -> np.ndarray:
        return self.score

    def rescore(self, rows: Places, vectors: Vectors) -> Tensor:
        side, predicates, sources, _ = self.goals
        goals, facts = self.goal[rows], self.triples[self.fact[rows]]
        ours = np.concatenate([sources[goals], self.target[rows]])
        theirs = np.concatenate([facts[:, 2 * side], facts[:, 2 - 2 * side]])
        arguments = vectors.entities.between(ours, theirs).view(2, len(rows))
        predicate = vectors.predicates.between(predicates[goals], facts[:, 1])
        if self.settings.unification == "joint":
            return closeness(predicate + arguments.sum(0), self.settings)
        return closeness(torch.maximum(predicate, arguments.amax(0)), self.settings)

    def proofs(self, row: int, limit: int) -> list[Trace]:
        (side, predicates, sources, _), goal = self.goals, self.goal[row]
        source, target = int(sources[goal]), int(self.target[row])
        arguments = (target, source) if side else (source, target)
        use = FactUse(int(predicates[goal]), arguments, int(self.fact[row]))
        return [Trace(float(self.score[row]), (use,))]


@dataclass(eq=False)
class Heads:
    """Goals' predicates unified with rules' heads (equation 4.4), times the rules' weights."""

    score: np.ndarray
    settings: SoftSettings
    predicate: np.ndarray
    head: np.ndarray
    rule: np.ndarray
    plan: Plan

    @property
    def best(self) -> np.ndarray:
        return self.score

    def rescore(self, rows: Places, vectors: Vectors) -> Tensor:
        squared = vectors.predicates.between(self.predicate[rows], self.head[rows])
        return closeness(squared, self.settings) * take(vectors.rule_weights, self.rule[rows])

    def proofs(self, row: int, limit: int) -> list[Trace]:
        use = RuleUse(int(self.predicate[row]), int(self.rule[row]), self.plan)
        return [Trace(float(self.score[row]), (use,))]


@dataclass(eq=False)
class Merged:
    """Rows that gather pairs of a left and a right row: by `and` (equation 4.5), then by `or`.

    With no left table, the right rows are gathered as they are.
    """

    settings: SoftSettings
    left: "Picked | None"
    right: Node
    pairs: Joined

    @cached_property
    def score(self) -> np.ndarray:
        if not self.settings.sums:
            return self.pairs.score
        return np.bincount(self.pairs.row, self.pairs.score).astype(np.float32)

    @cached_property
    def best(self) -> np.ndarray:
        if not self.settings.sums:
            return self.score
        best = np.zeros_like(self.score)
        np.maximum.at(best, self.pairs.row, self._best_of_pairs)
        return best

    def rescore(self, rows: Places, vectors: Vectors) -> Tensor:
        if not self.settings.sums:
            return self._rescore_pairs(rows, vectors)
        wanted, places = np.unique(rows, return_inverse=True)
        place_of_row = np.full(len(self.score), -1)
        place_of_row[wanted] = np.arange(len(wanted))
        owners = place_of_row[self.pairs.row]
        pairs = np.flatnonzero(owners >= 0)
        terms = self._rescore_pairs(pairs, vectors)
        index = torch.as_tensor(owners[pairs], device=terms.device)
        return take(terms.new_zeros(len(wanted)).index_add(0, index, terms), places)

    def proofs(self, row: int, limit: int) -> list[Trace]:
        pairs = np.array([row])
        if self.settings.sums:
            order, starts = self._pairs_by_row
            pairs = order[starts[row] : starts[row + 1]]
            pairs = pairs[np.argsort(-self._best_of_pairs[pairs], kind="stable")]
        found: list[Trace] = []
        for pair in pairs[:limit]:
            if len(found) == limit and self._best_of_pairs[pair] <= found[-1].score:
                break
            more = self._proofs_of_pair(pair, limit)
            found = heapq.nlargest(limit, found + more, key=lambda trace: trace.score)
        return found

    @cached_property
    def _pairs_by_row(self) -> tuple[np.ndarray, np.ndarray]:
        starts = np.concatenate([[0], np.bincount(self.pairs.row).cumsum()])
        return np.argsort(self.pairs.row, kind="stable"), starts

    @cached_property
    def _best_of_pairs(self) -> np.ndarray:
        right = self.right.best[self.pairs.right]
        if self.left is None:
            return right
        conjoin = np.minimum if self.settings.conjunction == "min" else np.multiply
        return conjoin(self.left.best[self.pairs.left], right)

    def _rescore_pairs(self, pairs: Places, vectors: Vectors) -> Tensor:
        right = self.right.rescore(self.pairs.right[pairs], vectors)
        if self.left is None:
            return right
        left = self.left.rescore(self.pairs.left[pairs], vectors)
        return torch.minimum(left, right) if self.settings.conjunction == "min" else left * right

    def _proofs_of_pair(self, pair: int, limit: int) -> list[Trace]:
        rights = self.right.proofs(self.pairs.right[pair], limit)
        if self.left is None:
            return rights
        weakest = self.settings.conjunction == "min"
        return [
            Trace(min(a.score, b.score) if weakest else a.score * b.score, a.uses + b.uses)
            for a, b in itertools.product(self.left.proofs(self.pairs.left[pair], limit), rights)
        ]


@dataclass(eq=False)
class Picked:
    """Some rows of another table, in any order."""

    node: Node
    rows: Places

    @cached_property
    def score(self) -> np.ndarray:
        return self.node.score[self.rows]

    @cached_property
    def best(self) -> np.ndarray:
        return self.node.best[self.rows]

    def rescore(self, rows: Places, vectors: Vectors) -> Tensor:
        return self.node.rescore(self.rows[rows], vectors)

    def proofs(self, row: int, limit: int) -> list[Trace]:
        return self.node.proofs(self.rows[row], limit)


class Stacked:
    """The rows of several tables, one table after another."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.score = np.concatenate([node.score for node in nodes])
        self.offsets = np.cumsum([0, *(len(node.score) for node in nodes)])

    @cached_property
    def best(self) -> np.ndarray:
        return np.concatenate([node.best for node in self.nodes])

    def rescore(self, rows: Places, vectors: Vectors) -> Tensor:
        wanted, places = np.unique(rows, return_inverse=True)
        parts = np.split(wanted, np.searchsorted(wanted, self.offsets[1:-1]))
        scores = [
            node.rescore(part - offset, vectors)
            for node, part, offset in zip(self.nodes, parts, self.offsets, strict=False)
            if len(part)
        ]
        return take(torch.cat(scores or [vectors.rule_weights[:0]]), places)

    def proofs(self, row: int, limit: int) -> list[Trace]:
        part = int(np.searchsorted(self.offsets, row, side="right")) - 1
        return self.nodes[part].proofs(row - self.offsets[part], limit)
