"""Unifying goals with their nearest facts (equation 4.9).

Distances are handled as *nearness*, the negated square, so that greater is better as with scores.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float32, Int
from scipy.spatial.distance import cdist

from mollifier.datalog._evidence.soft import kernels
from mollifier.datalog._evidence.soft.circuit import Goals, Matches, Node, Picked
from mollifier.datalog._evidence.soft.neighbours import Neighbours, squared_between
from mollifier.datalog._evidence.soft.plan import Mode
from mollifier.datalog._evidence.soft.program import Program
from mollifier.datalog._evidence.soft.tables import Joined, Joiner, best_rows, heaps, int32
from mollifier.datalog._evidence.soft.vectors import Vectors
from mollifier.datalog._settings.soft import SoftSettings

# For each kernel, the negated squared distance at which a unification scores only 1e-30.
_FARTHEST = {"gaussian": -69.0, "laplace": -(69.0**2)}


class Matched(NamedTuple):
    """The rows of a `node`, sorted by goal."""

    goal: Int[np.ndarray, " rows"]
    target: Int[np.ndarray, " rows"]
    node: Node

    def pick(self, rows: Int[np.ndarray, " picked"]) -> "Matched":
        return Matched(self.goal[rows], self.target[rows], Picked(self.node, rows))

    def best_rows(self, count: int, *, ties: bool) -> Int[np.ndarray, " picked"]:
        return best_rows(self.goal, self.node.score, count, ties=ties)


class Matcher:
    """Unifies goals with the facts that are not `hidden`, through each entity's neighbours."""

    def __init__(
        self,
        program: Program,
        settings: SoftSettings,
        vectors: Vectors,
        neighbours: Neighbours,
        hidden: Int[np.ndarray, " facts"],
    ) -> None:
        self.program, self.settings, self.vectors = program, settings, vectors
        entities, self.edges = len(program.graph.entities), program.searched.edges
        self.neighbours = neighbours.fitted(entities, settings.neighbours)
        self.alone = neighbours.fitted(entities, 1)
        fact_score = np.zeros(len(program.searched.triples), np.float32)
        fact_score[hidden] = -np.inf
        self.edge_score = fact_score[self.edges.fact]
        operation = kernels.PLUS if settings.unification == "joint" else kernels.MIN
        self.join = Joiner(operation, _FARTHEST[settings.kernel], settings.sums, entities)

    def match(self, goals: Goals, mode: Mode) -> Matched:
        """Each goal's unifications with facts: the best for each target, or all of them."""
        facts = self._nearest_facts(goals, self.alone if mode.free[goals.side] else self.neighbours)
        goal, fact = facts.group[facts.row], self.edges.fact[facts.right]
        target, nearness = facts.key[facts.row], facts.score
        exact = mode.free[1 - goals.side]
        if goals.is_ground or not exact:
            if goals.targets is None:
                pairs = self._spread(goal, target, nearness)
            else:
                pairs = self._compare(goal, target, nearness, goals.targets[goal], exact)
            goal, fact = goal[pairs.left], fact[pairs.left]
            target, nearness = pairs.key[pairs.row], pairs.score
        score, triples = self.closeness(nearness), self.program.searched.triples
        matches = Matches(score, self.settings, triples, goals, goal, target, fact)
        return Matched(goal, target, matches)

    def nearness(self, left: np.ndarray, right: np.ndarray) -> Float32[np.ndarray, "left right"]:
        """Between predicates. Those of different arities never unify."""
        vectors, arities = self.vectors.predicates.array, self.program.arities
        squared = cdist(vectors[left], vectors[right], "sqeuclidean").astype(np.float32)
        squared[arities[left, None] != arities[right]] = np.inf
        return -squared

    def closeness(self, nearness: np.ndarray) -> np.ndarray:
        return np.exp(-np.sqrt(-nearness) if self.settings.kernel == "laplace" else nearness)

    def _nearest_facts(self, goals: Goals, neighbours: Neighbours) -> Joined:
        """The facts nearest in predicate and source, merged by goal and target."""
        predicates, asked = np.unique(goals.predicates, return_inverse=True)
        relations, run_end = np.arange(self.program.identity + 1), self.program.run_end
        most = min(len(relations) * neighbours.entity.shape[1], len(run_end) // 2 + 1)
        nearness, runs = heaps(len(asked), min(self.settings.nearest_facts or most, most))
        kernels.nearest_runs(
            self.edges,
            run_end,
            self.edge_score,
            self.nearness(predicates, relations),
            neighbours.entity,
            neighbours.score,
            int32(asked),
            int32(goals.sources),
            goals.side,
            self.join.operation,
            nearness,
            runs,
        )
        found = runs >= 0
        ranges = (runs[found], run_end[runs[found]])
        goal = np.nonzero(found)[0]
        return self.join(goal, nearness[found], ranges, self.edges.target, self.edge_score)

    def _spread(self, goal: np.ndarray, target: np.ndarray, nearness: np.ndarray) -> Joined:
        """Offer each fact to its target, and a goal's best facts to their targets' neighbours."""
        entity, score = self.neighbours
        first = target.astype(np.int64) * entity.shape[1]
        last = first + 1
        count = self.settings.spread * self.settings.nearest_facts
        best = best_rows(goal, nearness, count, ties=False)
        last[best] = first[best] + entity.shape[1]
        return self.join(goal, nearness, (first, last), entity.ravel(), score.ravel())

    def _compare(
        self,
        goal: np.ndarray,
        target: np.ndarray,
        nearness: np.ndarray,
        wanted: np.ndarray,
        exact: bool,
    ) -> Joined:
        """Offer each fact to the one target that its goal wants, however far that is."""
        if exact:
            score = np.where(target == wanted, np.float32(0), np.float32(-np.inf))
        else:
            score = -squared_between(self.vectors.entities.array, target, wanted)
        rows = np.arange(len(goal))
        return self.join(goal, nearness, (rows, rows + 1), wanted, score)
