"""Rules that the user knows, applied exactly.

A derived answer's feature is log((entities + 1) / answers derived for its query), so rules that
would prove almost anything count for almost nothing.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from jaxtyping import Float, Int32

from mollifier._runtime.progress import log
from mollifier.datalog import _exact
from mollifier.datalog._evidence.protocol import (
    Choice,
    Defining,
    Evidence,
    Kind,
    Learner,
    Part,
    State,
    Task,
    WeightedRule,
)
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.matrices import Matrix, cells, sparse_tables
from mollifier.datalog._language.parser import parse_rules
from mollifier.datalog._language.syntax import Rule, constants_in

# Rules are running away once they derive this many times the stored facts, plus this many more.
_RUNAWAY_FACTOR = 10
_RUNAWAY_FACTS = 2000


@dataclass(frozen=True)
class KnownEvidence(Evidence):
    name, title = "known", "known rules"

    rules: tuple[Rule, ...]
    rounds: int | None  # How deeply rules call rules. With None, until nothing is new.
    max_facts: int

    @classmethod
    def of(cls, task: Task) -> Self:
        """Chain the rules to any depth, unless that runs away.

        Rules with exceptions, like those that `datalog rules` prints, tend to.
        """
        rules, graph, most = tuple(task.rules), task.graph, task.settings.max_facts
        heads = {graph.relation_numbers.get(rule.head.predicate) for rule in rules}
        if heads.isdisjoint(np.unique(graph.triples[:, 1]).tolist()):
            return cls(rules, None, most)  # Definitions of new relations have no exceptions.
        roomy = min(most, _RUNAWAY_FACTS + _RUNAWAY_FACTOR * len(graph.triples))
        try:
            _exact.closure(rules, graph.facts, limit=roomy)
        except _exact.TooManyFacts:
            depth = max(1, task.settings.soft.depth)
            log.warning(
                f"chained freely, the known rules derive more than {roomy:,} facts, so they are "
                f"applied to depth {depth}. --depth raises that."
            )
            return cls(rules, depth, most)
        return cls(rules, None, most)

    @property
    def default_weights(self) -> dict[str, float]:
        return {"known rules": 6.0}

    def over(self, graph: Graph) -> "KnownScorer":
        return KnownScorer(self, graph)

    def state(self) -> State:
        text = "".join(f"{rule}.\n" for rule in self.rules)
        return State({"rules": text, "rounds": self.rounds, "max_facts": self.max_facts}, {})

    @classmethod
    def restore(cls, state: State) -> Self:
        rules = parse_rules(state.details["rules"], "the model's known rules")
        return cls(tuple(rules), state.details["rounds"], state.details["max_facts"])


class KnownScorer(Defining):
    def __init__(self, known: KnownEvidence, graph: Graph) -> None:
        self._graph, self._rules, self._title = graph, known.rules, known.title
        self._closure = _exact.closure(
            known.rules, graph.facts, limit=known.max_facts, rounds=known.rounds
        )
        heads = {rule.head.predicate for rule in known.rules if len(rule.head.arguments) == 2}
        found = [self._triples_of(head) for head in sorted(heads)]
        triples = np.concatenate([np.empty((0, 3), np.int32), *found])
        self._derived = graph.holding(triples[~graph.contains(triples)])
        self.size = len(self._derived.triples)  # How many new facts the rules give.
        self.names = constants_in(known.rules).keys()
        self.defined: Collection[int] = {
            r for r in np.unique(triples[:, 1]).tolist() if not len(graph.facts_of(r))
        }
        self._candidates = np.count_nonzero(graph.degrees) + len(self.names)

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> list[Matrix]:
        rows, derived = self._derived.answers(direction, sources)
        values = np.log((self._candidates + 1) / np.bincount(rows)[rows])
        return [*sparse_tables(rows, derived, [values], (len(sources), len(self._graph.entities)))]

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        """One shallowest derivation carries all of an answer's weight."""
        [table] = self.features(direction, np.array([source], np.int32))
        terms = weights[0] * cells(table, np.zeros(len(candidates), int), np.array(candidates))

        def part(candidate: int, term: float) -> list[Part]:
            goal = self._graph.atom(direction, source, candidate)
            return [Part(term, self._title, self._closure.derivation(goal) if limit else None)]

        return [part(c, t) if t else [] for c, t in zip(candidates, terms.tolist(), strict=True)]

    def derives(self, triples: Int32[np.ndarray, "facts 3"]) -> np.ndarray:
        return self._derived.contains(triples)

    def promise(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Float[np.ndarray, " queries"]:
        return np.isin(sources, self._derived.pairs(direction)[0]) * float(self._candidates) ** 2

    def rules(self) -> list[WeightedRule]:
        return [WeightedRule(rule, 1.0) for rule in self._rules if rule.body]

    def _triples_of(self, predicate: str) -> Int32[np.ndarray, "facts 3"]:
        subjects, objects = self._closure.pairs(predicate)
        relation = np.full_like(subjects, self._graph.relation_numbers[predicate])
        return np.column_stack([subjects, relation, objects])


KIND = Kind(
    lambda task: Choice(),
    lambda task: Learner(KnownEvidence.of(task)),
    lambda state, reader: KnownEvidence.restore(state),
    is_possible=lambda task: bool(task.rules),
)
