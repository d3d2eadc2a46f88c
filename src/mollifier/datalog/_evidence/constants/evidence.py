"""Rules with constants as a kind of evidence. `docs/methods.md` has the method.

The rules are counted in whatever graph is in use, when a relation is first asked about. So there is
nothing to train or save, and a fact that is hidden or removed supports no rule.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from jaxtyping import Float, Int32
from scipy.sparse import csr_array

from mollifier.datalog._evidence.constants.counting import Limits, Rules, Traits
from mollifier.datalog._evidence.protocol import (
    Choice,
    Evidence,
    Kind,
    Learner,
    Part,
    Scorer,
    State,
    Use,
    WeightedRule,
)
from mollifier.datalog._graph.directions import opposite_of, relation_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix, rows_of
from mollifier.datalog._graph.products import max_product
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule, Variable

_NAME = "rules with constants"
_X = Variable("X")
_ENTITIES_KEPT = 1 << 24  # Rows in the cache of rules. Each direction takes a row for each entity.
_LISTED_STRENGTH = 0.25  # `datalog rules` lists no weaker rule, since there can be a million.
_LISTED_FOR_A_HEAD = 5  # Nor does it list more than this many rules with one head.


@dataclass(frozen=True)
class ConstantRules(Evidence):
    name, title = "constants", _NAME

    limits: Limits
    scale: float = 4.0  # Multiplies a strength, so that its weight is regularised as others are.

    @property
    def default_weights(self) -> dict[str, float]:
        return {"a rule about the source": 0.5, "a rule about the candidate": 0.5}

    def over(self, graph: Graph) -> "ConstantScorer":
        return ConstantScorer(self, graph)

    def state(self) -> State:
        return State({"limits": self.limits._asdict(), "scale": self.scale}, {})


class ConstantScorer(Scorer):
    def __init__(self, evidence: ConstantRules, graph: Graph) -> None:
        self._graph, self._limits, self._scale = graph, evidence.limits, evidence.scale
        self._rules = lru_cache(max(4, _ENTITIES_KEPT // max(1, len(graph.entities))))(self._count)

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        tables = [
            max_product(self._traits.held, sources, self._rules(direction).by_body),
            max_product(self._rules(opposite_of(direction)).by_head, sources, self._traits.holders),
        ]
        for table in tables:
            table.data *= self._scale
        return tables

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        """Each feature is one proof, by the strongest rule."""
        held, (near, far) = self._traits.held, (weights * self._scale).tolist()
        own = _row(held, source)[0]
        forwards = self._rules(direction).by_body[own][:, list(candidates)].toarray()
        bodies, backwards = _row(self._rules(opposite_of(direction)).by_head, source)
        found = []
        for candidate, strengths in zip(candidates, forwards.T, strict=True):
            theirs = backwards * np.isin(bodies, _row(held, candidate)[0])
            parts = [
                *self._part(direction, source, candidate, own, strengths, near),
                *self._part(opposite_of(direction), candidate, source, bodies, theirs, far),
            ]
            found.append(parts)
        return found

    def rules(self) -> list[WeightedRule]:
        """A rule's weight is its strength, times about the share of its relation that it gives."""
        return self._listed

    @cached_property
    def _listed(self) -> list[WeightedRule]:
        """Rules that join the same two constants say much the same, so one stands for them all."""
        traits, best = self._traits, dict[tuple[int, int, int], WeightedRule]()
        for direction in np.flatnonzero(self._graph.is_goal.repeat(2)).tolist():
            facts = len(self._graph.facts_of(relation_of(direction)))
            for constant, body, strength in self._strongest(direction):
                key = (relation_of(direction), constant, int(traits.constant[body]))
                weight = strength**2 * float(traits.counted[body]) / facts
                if key not in best or weight > best[key].weight:
                    best[key] = WeightedRule(self._rule(direction, _X, constant, body), weight)
        return list(best.values())

    def _strongest(self, direction: int) -> Iterator[tuple[int, int, float]]:
        """The head's constant, the body and the strength of the best few rules for each head."""
        table = self._rules(direction).by_body
        strong = np.flatnonzero(table.data >= _LISTED_STRENGTH)
        strong = strong[np.lexsort((-table.data[strong], table.indices[strong]))]
        ranks = np.arange(len(strong)) - table.indices[strong].searchsorted(table.indices[strong])
        columns = (table.indices, rows_of(table), table.data)
        return zip(
            *(each[strong[ranks < _LISTED_FOR_A_HEAD]].tolist() for each in columns), strict=True
        )

    def _part(
        self,
        direction: int,
        holder: int,
        constant: int,
        bodies: np.ndarray,
        strengths: np.ndarray,
        weight: float,
    ) -> Iterator[Part]:
        """The proof by the strongest of some rules, unless none has any strength."""
        if strengths.any():
            body = int(bodies[strengths.argmax()])
            rule, ground = (self._rule(direction, term, constant, body) for term in (_X, holder))
            premises = tuple(Derivation(fact, fact) for fact in ground.body)
            proof = Derivation(ground.head, rule=rule, premises=premises)
            yield Part(weight * float(strengths.max()), _NAME, proof)

    def _rule(self, direction: int, holder: Variable | int, constant: int, body: int) -> Rule:
        graph, traits = self._graph, self._traits
        premise = graph.atom(int(traits.direction[body]), holder, int(traits.constant[body]))
        return Rule(graph.atom(direction, holder, constant), (premise,))

    def _count(self, direction: int) -> Rules:
        return Rules.of(self._graph, self._traits, direction, self._limits)

    @cached_property
    def _traits(self) -> Traits:
        return Traits.of(self._graph, self._limits)


def _row(table: csr_array, row: int) -> tuple[np.ndarray, np.ndarray]:
    cells = slice(*table.indptr[row : row + 2])
    return table.indices[cells], table.data[cells]


KIND = Kind(
    lambda task: Choice(Use.ON_TRIAL),
    lambda task: Learner(ConstantRules(Limits())),
    lambda state, reader: ConstantRules(Limits(**state.details["limits"]), state.details["scale"]),
)
