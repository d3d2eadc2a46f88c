"""Rules mined from the facts, as a kind of evidence."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Self, TypeVar

import numpy as np
from jaxtyping import Float, Int32

from mollifier.datalog._evidence.paths import proofs
from mollifier.datalog._evidence.paths.fitting import WEIGHTS
from mollifier.datalog._evidence.paths.learning import RuleSet
from mollifier.datalog._evidence.paths.scoring import SUM, accumulate, strongest, terms_of
from mollifier.datalog._evidence.paths.variants import Variants
from mollifier.datalog._evidence.paths.walk import (
    WIDEST_STEP,
    Adjacency,
    Body,
    Frontiers,
)
from mollifier.datalog._evidence.protocol import Evidence, Part, Scorer, State, WeightedRule
from mollifier.datalog._graph.index import DAMPING, Graph, group
from mollifier.datalog._graph.matrices import Matrix, sparse_tables
from mollifier.datalog._language.proofs import Derivation

Result = TypeVar("Result")

_NAME = "mined rules"
POOLED = "mined rules, pooled"
_RULES_TO_SCREEN = 12  # The most useful few find most of what all do, at a fraction of the cost.


@dataclass(frozen=True, eq=False)
class MinedRules(Evidence):
    name, title = "rules", _NAME

    sets: Mapping[int, RuleSet]  # By direction.
    beam: int
    damping: float = DAMPING
    widest_step: int = WIDEST_STEP

    @property
    def default_weights(self) -> dict[str, float]:
        return {POOLED: 1.0, "mined rules, as votes": 1.0}

    def over(self, graph: Graph) -> "RuleScorer":
        return RuleScorer(self, graph)

    def abridged(self) -> "MinedRules":
        return replace(
            self, sets={way: own.most_useful(_RULES_TO_SCREEN) for way, own in self.sets.items()}
        )

    def state(self) -> State:
        sets = dict(sorted(self.sets.items()))
        bodies = [body for each in sets.values() for body in each.bodies]
        weights = np.concatenate([np.empty(0, WEIGHTS), *(each.weights for each in sets.values())])
        tensors = {
            "directions": np.repeat([*sets], [len(each.bodies) for each in sets.values()]).astype(
                np.int32
            ),
            "lengths": np.array([*map(len, bodies)], np.int32),
            "steps": np.array([*itertools.chain(*bodies)], np.int32),
            "weights": weights.view(np.float32).reshape(-1, WEIGHTS.itemsize // 4),
        }
        gains = {str(direction): each.gain for direction, each in sets.items()}
        walk = {"beam": self.beam, "damping": self.damping, "widest_step": self.widest_step}
        return State({"gains": gains, **walk}, tensors)

    @classmethod
    def restore(cls, state: State) -> Self:
        tensors, steps = state.tensors, iter(state.tensors["steps"].tolist())
        bodies = [tuple(itertools.islice(steps, length)) for length in tensors["lengths"].tolist()]
        weights, places = tensors["weights"].ravel().view(WEIGHTS), group(tensors["directions"], 0)
        gains = {int(direction): gain for direction, gain in state.details["gains"].items()}
        sets = {
            direction: RuleSet(
                [bodies[at] for at in places[direction]], weights[places[direction]], gain
            )
            for direction, gain in gains.items()
        }
        return cls(sets, *(state.details[key] for key in ("beam", "damping", "widest_step")))


class RuleScorer(Scorer):
    def __init__(self, mined: MinedRules, graph: Graph) -> None:
        self._sets, self._beam, self._graph = mined.sets, mined.beam, graph
        self._damping, self._widest_step = mined.damping, mined.widest_step
        self._local = threading.local()
        self._rule = cache(partial(proofs.as_rule, graph))

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Matrix]:
        sums, gain = np.empty(0, SUM), 0.0
        if rules := self._sets.get(direction):
            trie, sources = self._sets[direction].trie, np.ascontiguousarray(sources, np.int32)
            sums = self._walked(
                lambda edges: accumulate(edges, trie, rules.weights, sources, self._frontiers)
            )
            gain = rules.gain
        pooled = gain * np.log(1 + sums["pool"])  # Several times as quick as `log1p`.
        shape = (len(sources), len(self._graph.entities))
        return sparse_tables(sums["query"], sums["entity"], [pooled, sums["votes"]], shape)

    def explain(
        self,
        direction: int,
        source: int,
        candidates: Sequence[int],
        weights: Float[np.ndarray, " features"],
        limit: int,
    ) -> list[list[Part]]:
        if direction not in self._sets:
            return [[] for _ in candidates]
        trie, targets = self._sets[direction].trie, np.array(candidates, np.int32)

        def tally(edges: Adjacency) -> tuple[np.ndarray, proofs.Tracer]:
            unweighted, frontiers = edges._replace(damping=0.0), self._frontiers
            found = proofs.tally(edges, unweighted, trie, source, targets, frontiers)
            return found, proofs.Tracer(edges, source, frontiers)  # It needs no other edges.

        tallies, tracer = self._walked(tally)
        return [
            self._parts(direction, candidate, tallies[own], weights, tracer, limit)
            for candidate, own in zip(
                candidates, group(tallies["place"], len(targets)), strict=False
            )
        ]

    def promise(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Float[np.ndarray, " queries"]:
        """The strongest new conclusion of the few most useful rules."""
        if not (rules := self._sets.get(direction)):
            return np.zeros(len(sources))
        best = rules.most_useful(_RULES_TO_SCREEN)
        trie, strengths = best.trie, best.weights["strength"].copy()

        def search(edges: Adjacency) -> np.ndarray:
            found = np.zeros(len(sources))
            strongest(edges, trie, strengths, direction, sources, self._frontiers, found)
            return found

        return self._walked(search)

    def rules(self) -> list[WeightedRule]:
        """One rule of each family, weighing the family's part in proving its relation's facts."""
        return self._listed

    @cached_property
    def _listed(self) -> list[WeightedRule]:
        uses: defaultdict[int, defaultdict[Body, float]] = defaultdict(lambda: defaultdict(float))
        for direction, rules in self._sets.items():
            for body, weight in zip(rules.bodies, rules.weights["use"].tolist(), strict=True):
                uses[direction & ~1][proofs.forwards(self._graph, direction, body)] += weight / 2
        return [
            WeightedRule(self._rule(head, min(family, key=len)), sum(map(use.__getitem__, family)))
            for head, use in uses.items()
            for family in self._variants.families(
                sorted(use, key=use.__getitem__, reverse=True), self._variants.is_symmetric(head)
            )
        ]

    def _parts(
        self,
        direction: int,
        candidate: int,
        tallies: np.ndarray,
        weights: Float[np.ndarray, " features"],
        tracer: proofs.Tracer,
        limit: int,
    ) -> list[Part]:
        """The heaviest paths, then the rest of each family of rules, then all that is against."""
        rules = self._sets[direction]
        terms = terms_of(rules, tallies, weights)
        order = np.argsort(-terms, kind="stable")[: np.count_nonzero(terms > 0)]
        ranked = {
            rules.bodies[rule]: proofs.Term(term, mass, round(paths), rules.bodies[rule])
            for term, (_, rule, mass, paths) in zip(
                terms[order].tolist(), tallies[order].tolist(), strict=True
            )
        }
        shown = list(itertools.islice(tracer.heaviest(candidate, iter(ranked.values())), limit))

        def example(body: Body) -> Derivation:
            return self._derivation(
                direction, next(tracer.heaviest(candidate, iter([ranked[body]])))
            )

        parts = []
        for family in self._variants.families(ranked):
            first = min(family, key=len)
            whole = Part(
                0, _NAME, rule=self._rule(direction, first), example=partial(example, first)
            )
            own = [path for path in shown if path.body in family]
            parts += [
                whole._replace(weight=path.weight, derivation=self._derivation(direction, path))
                for path in own
            ]
            if others := sum(ranked[body].paths for body in family) - len(own):
                rest = sum(ranked[body].weight for body in family) - sum(p.weight for p in own)
                parts.append(whole._replace(weight=max(rest, 0), proofs=others))
        return [*parts, Part(float(terms[terms < 0].sum()), _NAME)]

    def _derivation(self, direction: int, path: proofs.Path) -> Derivation:
        return proofs.as_derivation(self._graph, direction, self._rule(direction, path.body), path)

    @cached_property
    def _variants(self) -> Variants:
        return Variants(self._graph)

    def _walked(self, walk: Callable[[Adjacency], Result]) -> Result:
        damping, widest = self._damping, self._widest_step
        return self._graph.searched(
            damping, lambda edges, weight: walk(Adjacency.over(edges, weight, damping, widest))
        )

    @property
    def _frontiers(self) -> Frontiers:
        """This thread's working memory. It has a cell for every entity, so it is made once."""
        if not hasattr(self._local, "frontiers"):
            longest = max(len(body) for rules in self._sets.values() for body in rules.bodies)
            self._local.frontiers = Frontiers.empty(len(self._graph.entities), longest, self._beam)
        return self._local.frontiers
