"""Rules mined from the facts, as a kind of evidence."""

import itertools
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
from jaxtyping import Float, Int32

from mollifier.datalog._evidence.paths import proofs
from mollifier.datalog._evidence.paths.fitting import WEIGHTS
from mollifier.datalog._evidence.paths.learning import RuleSet
from mollifier.datalog._evidence.paths.scoring import SUM, accumulate, strongest, terms_of
from mollifier.datalog._evidence.paths.walk import (
    ARRIVAL,
    DAMPING,
    WIDEST_STEP,
    Adjacency,
    Body,
    Frontiers,
    Trie,
    walk,
)
from mollifier.datalog._evidence.protocol import Evidence, Part, Scorer, State, WeightedRule
from mollifier.datalog._graph.index import Graph, group
from mollifier.datalog._graph.tables import Table, sparse_tables
from mollifier.datalog._language.proofs import Derivation

_NAME = "mined rules"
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
        return {"mined rules, pooled": 1.0, "mined rules, as votes": 1.0}

    def over(self, graph: Graph) -> "RuleScorer":
        return RuleScorer(self, graph)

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
        self._adjacency = Adjacency.of(graph, mined.damping, mined.widest_step)
        self._local = threading.local()
        self._trie = cache(lambda direction: Trie.of(self._sets[direction].bodies))
        self._rule = cache(partial(proofs.as_rule, graph))

    def features(self, direction: int, sources: Int32[np.ndarray, " queries"]) -> Sequence[Table]:
        sums, gain = np.empty(0, SUM), 0.0
        if rules := self._sets.get(direction):
            trie, sources = self._trie(direction), np.ascontiguousarray(sources, np.int32)
            sums = accumulate(self._adjacency, trie, rules.weights, sources, self._frontiers)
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
        rules, trie = self._sets[direction], self._trie(direction)
        frontiers = self._frontiers
        arrivals, count = walk(
            self._adjacency, trie, source, -2, -1, frontiers, np.empty(0, ARRIVAL)
        )
        tracer = proofs.Tracer(self._adjacency, source, frontiers)
        arrivals = arrivals[:count][np.isin(arrivals["entity"][:count], candidates, kind="sort")]

        def parts(candidate: int) -> list[Part]:
            own = arrivals[arrivals["entity"] == candidate]
            terms = terms_of(rules, own, weights)
            order = np.argsort(-terms, kind="stable")[: np.count_nonzero(terms > 0)]
            ranked = (
                (float(terms[at]), float(own["mass"][at]), rules.bodies[own["rule"][at]])
                for at in order
            )
            paths = itertools.islice(tracer.heaviest(candidate, ranked), limit)
            shown = [Part(path.weight, _NAME, self._derivation(direction, path)) for path in paths]
            rest = float(terms[order].sum()) - sum(part.weight for part in shown)
            others = [Part(rest, _NAME)] if rest > 1e-5 else []
            return [*shown, *others, Part(float(terms[terms < 0].sum()), _NAME)]

        return [*map(parts, candidates)]

    def promise(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Float[np.ndarray, " queries"]:
        """The strongest new conclusion of the few most useful rules."""
        found = np.zeros(len(sources))
        if rules := self._sets.get(direction):
            best = np.argsort(-rules.weights["use"], kind="stable")[:_RULES_TO_SCREEN]
            trie, strengths = (
                Trie.of([rules.bodies[n] for n in best]),
                rules.weights["strength"][best],
            )
            strongest(self._adjacency, trie, strengths, direction, sources, self._frontiers, found)
        return found

    def rules(self) -> list[WeightedRule]:
        """A rule's weight is its part in proving the facts of its relation, from both ends."""
        use: defaultdict[tuple[int, Body], float] = defaultdict(float)
        for direction, rules in self._sets.items():
            for body, weight in zip(rules.bodies, rules.weights["use"].tolist(), strict=True):
                use[direction & ~1, proofs.forwards(self._graph, direction, body)] += weight / 2
        return [WeightedRule(proofs.as_rule(self._graph, *key), use[key]) for key in use]

    def _derivation(self, direction: int, path: proofs.Path) -> Derivation:
        return proofs.as_derivation(self._graph, direction, self._rule(direction, path.body), path)

    @property
    def _frontiers(self) -> Frontiers:
        """This thread's working memory. It has a cell for every entity, so it is made once."""
        if not hasattr(self._local, "frontiers"):
            longest = max(len(body) for rules in self._sets.values() for body in rules.bodies)
            self._local.frontiers = Frontiers.empty(len(self._graph.entities), longest, self._beam)
        return self._local.frontiers
