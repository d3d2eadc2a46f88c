"""Predictions for a predicate of one argument, by rules that are learned when it is first asked.

The rules are applied to their own conclusions, so `even` follows from every second successor.
"""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mollifier.datalog._exact import Closure, closure
from mollifier.datalog._exact.database import Predicate
from mollifier.datalog._graph.directions import forward_of
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._language.proofs import Derivation
from mollifier.datalog._language.syntax import Rule
from mollifier.datalog._learning.clauses import Refiner
from mollifier.datalog._probability.links import of_rule

_LONGEST_BODY = 3
_WORK = 1e7  # The search's budget for the bodies of each length: a few tenths of a second.
_LEAST_CONFIDENCE = 0.5
_LEAST_SUPPORT = 3  # Stored facts that a rule must prove.
_NEARLY_AS_SURE = 0.8  # A rule must have this share of the best one's confidence.
_MOST_RULES = 10
_MOST_ENTITIES = 5000  # In a larger graph, rules are learned from a sample of the entities.


class UnaryRules(NamedTuple):
    """Each rule with how many entities it covers that have the predicate, and that do not."""

    counts: dict[Rule, tuple[int, int]]
    closure: Closure

    def chance(self, proof: Derivation, missing: float) -> float:
        """That of its weakest rule."""
        counts = (self.counts[step.rule] for step in proof.steps() if step.rule)
        return min(of_rule(stored, unstored, missing) for stored, unstored in counts)


_LEARNED: "WeakKeyDictionary[Graph, dict[int, UnaryRules]]" = WeakKeyDictionary()


def unary_rules(graph: Graph, relation: int) -> UnaryRules:
    learned = _LEARNED.setdefault(graph, {})
    if relation not in learned:
        counts = _learned(graph, relation)
        learned[relation] = UnaryRules(counts, closure(list(counts), graph.facts))
    return learned[relation]


def _learned(graph: Graph, relation: int) -> dict[Rule, tuple[int, int]]:
    """Entities that are not stored to have the predicate count against a rule, as in AMIE."""
    known = {
        Predicate(name, arity): np.column_stack(graph.pairs(forward_of(number))[:arity])
        for number, name in enumerate(graph.relations)
        for arity in [1 if graph.is_unary[number] else 2]
    }
    head = Predicate(graph.relations[relation], 1)
    entities = np.random.default_rng(0).permutation(np.flatnonzero(graph.degrees))[:_MOST_ENTITIES]
    refiner = Refiner(head, entities[:, None], np.isin(entities, known[head]), known)
    found = [
        (each.true / (each.true + each.false + 2), each)
        for length in range(1, _LONGEST_BODY + 1)
        for each in refiner.candidates(length, _WORK, 1 - _LEAST_CONFIDENCE)
        if each.true >= _LEAST_SUPPORT and each.false
    ]
    found.sort(key=lambda pair: (-round(pair[0], 2), len(pair[1].rule.body)))
    sure = [each for share, each in found if share >= _NEARLY_AS_SURE * found[0][0]]
    return {each.rule: (each.true, each.false) for each in sure[:_MOST_RULES]}
