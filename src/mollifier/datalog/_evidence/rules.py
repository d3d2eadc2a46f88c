"""Rules mined from the facts, as a kind of evidence. `_paths` holds the machinery."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar, Self

import numpy as np
from jaxtyping import Float, Int32

from mollifier.datalog._evidence.kind import Part, State, Task, WeightedRule
from mollifier.datalog._evidence.priors import FITTED
from mollifier.datalog._graph import Graph, group
from mollifier.datalog._jit import kernel
from mollifier.datalog._paths import mining, proofs
from mollifier.datalog._paths.fitting import WEIGHTS
from mollifier.datalog._paths.learning import Effort, RuleSet, learn
from mollifier.datalog._paths.walk import ARRIVAL, Body, Frontiers, Roads, Trie, walk
from mollifier.datalog._proofs import Derivation

_NAME = "mined rules"
_MOST_EXAMPLES = 6000  # For one direction.
_EXAMPLES_IN_A_STEP = 3000  # For each thread.
_FIRST_LOOK = Effort(length=3, rules=60, examples=120, beam=0)


@dataclass(frozen=True, eq=False)
class MinedRules:
    name: ClassVar[str] = "rules"

    sets: Mapping[int, RuleSet]  # By direction.
    beam: int

    @property
    def usual_weights(self) -> dict[str, float]:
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
            "weights": weights.view(np.float32).reshape(-1, len(WEIGHTS)),
        }
        gains = {str(direction): each.gain for direction, each in sets.items()}
        return State({"beam": self.beam, "gains": gains}, tensors)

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
        return cls(sets, state.details["beam"])


class RuleScorer:
    def __init__(self, mined: MinedRules, graph: Graph) -> None:
        self._sets, self._beam, self._graph = mined.sets, mined.beam, graph
        self._roads = Roads.of(graph)
        self._trie = cache(lambda direction: Trie.of(self._sets[direction].bodies))
        self._rule = cache(partial(proofs.as_rule, graph))

    def features(
        self, direction: int, sources: Int32[np.ndarray, " queries"]
    ) -> Sequence[Float[np.ndarray, "queries entities"]]:
        pooled, votes = np.zeros((2, len(sources), len(self._graph.entities)), np.float32)
        if rules := self._sets.get(direction):
            trie, sources = self._trie(direction), np.ascontiguousarray(sources, np.int32)
            _score(self._roads, trie, rules.weights, sources, self._frontiers(trie), pooled, votes)
            np.log(1 + pooled, out=pooled)  # Several times as quick as `log1p`.
            pooled *= np.float32(rules.gain)
        return [pooled, votes]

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
        frontiers = self._frontiers(trie)
        arrivals, count = walk(self._roads, trie, source, -2, -1, frontiers, np.empty(0, ARRIVAL))
        tracer = proofs.Tracer(self._roads, source, frontiers)
        wanted = np.zeros(len(self._graph.entities), bool)
        wanted[list(candidates)] = True
        arrivals = arrivals[:count][wanted[arrivals["entity"][:count]]]

        def parts(candidate: int) -> list[Part]:
            own = arrivals[arrivals["entity"] == candidate]
            terms = _terms(rules, own, weights)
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

    def rules(self) -> list[WeightedRule]:
        """A rule's weight is its part in proving the facts of its relation, from both ends."""
        use: defaultdict[tuple[int, Body], float] = defaultdict(float)
        for direction, rules in self._sets.items():
            for body, weight in zip(rules.bodies, rules.weights["use"].tolist(), strict=True):
                use[direction & ~1, proofs.forwards(self._graph, direction, body)] += weight / 2
        return [WeightedRule(proofs.as_rule(self._graph, *key), use[key]) for key in use]

    def _derivation(self, direction: int, path: proofs.Path) -> Derivation:
        return proofs.as_derivation(self._graph, direction, self._rule(direction, path.body), path)

    def _frontiers(self, trie: Trie) -> Frontiers:
        return Frontiers.empty(len(self._graph.entities), int(trie.depth.max()), self._beam)


def _terms(rules: RuleSet, arrivals: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each rule's term of one candidate's sum: its part of the pool, and its vote."""
    own, mass = rules.weights[arrivals["rule"]], arrivals["mass"].astype(float)
    pool = own["strength"] * mass
    pooled = rules.gain * np.log1p(pool.sum()) * pool / max(pool.sum(), 1e-300)
    return weights[0] * pooled + weights[1] * own["vote"] * mass / (mass + own["scale"])


@kernel
def _score(
    roads: Roads,
    trie: Trie,
    weights: np.ndarray,
    sources: np.ndarray,
    frontiers: Frontiers,
    pools: np.ndarray,
    votes: np.ndarray,
) -> None:
    arrivals, nothing = np.empty(0, ARRIVAL), np.int64(-2)
    for query in range(len(sources)):
        arrivals, count = walk(
            roads, trie, np.int64(sources[query]), nothing, nothing, frontiers, arrivals
        )
        for arrival in arrivals[:count]:
            rule, entity, mass = (
                weights[np.uint32(arrival.rule)],
                np.uint32(arrival.entity),
                arrival.mass,
            )
            pools[query, entity] += rule.strength * mass
            votes[query, entity] += rule.vote * mass / (mass + rule.scale)


class RuleLearner:
    """Learns each direction's rules in turn, the largest first.

    When time is limited, a first look at every direction comes before any thorough work.
    """

    def __init__(self, task: Task) -> None:
        graph, settings = task.graph, task.settings
        self._task, self._roads, self.curve = task, Roads.of(graph), list[float]()
        self.length = settings.rule_length or mining.natural_length(graph)
        sizes = np.bincount(graph.triples[:, 1], minlength=len(graph.relations)) * graph.is_goal
        fair = settings.examples * np.sqrt(sizes) / max(1, 2 * np.sqrt(sizes).sum())
        examples = np.minimum(np.ceil(fair), np.minimum(sizes, _MOST_EXAMPLES)).astype(int).tolist()
        jobs = [
            (
                2 * r + way,
                Effort(self.length, settings.rules_per_relation, examples[r], settings.beam),
            )
            for r in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
            for way in (0, 1)
        ]
        looks = [(direction, _first_look(effort)) for direction, effort in jobs if task.hurried]
        self._steps = _in_steps(looks + jobs, task.team.threads * task.team.size)
        self._done, self._sets = 0, dict[int, RuleSet]()
        self.priors = np.zeros((2 * len(graph.relations), FITTED), np.float32)

    @property
    def steps(self) -> int:
        return len(self._steps)

    def step(self) -> bool:
        if self._done < len(self._steps):
            jobs = self._steps[self._done]
            for (direction, _), learned in zip(
                jobs, self._task.team.map(self._learn, jobs), strict=True
            ):
                if learned is not None:
                    self._sets[direction], self.priors[direction] = learned
            self._done += 1
        return self._done < len(self._steps)

    def result(self) -> MinedRules:
        return MinedRules(dict(sorted(self._sets.items())), self._task.settings.beam)

    def state(self) -> State:
        details, tensors = self.result().state()
        return State(details | {"done": self._done}, tensors | {"priors": self.priors})

    def resume(self, state: State) -> None:
        self._done, self._sets = state.details["done"], dict(MinedRules.restore(state).sets)
        self.priors = state.tensors["priors"].copy()

    def _learn(self, job: tuple[int, Effort]) -> tuple[RuleSet, np.ndarray] | None:
        direction, effort = job
        rng = np.random.default_rng([self._task.seed, direction])
        return learn(self._task.graph, self._roads, direction, effort, rng)


def _first_look(effort: Effort) -> Effort:
    return Effort(*map(min, effort[:-1], _FIRST_LOOK[:-1]), beam=effort.beam)  # type: ignore[misc]


def _in_steps(jobs: list[tuple[int, Effort]], workers: int) -> list[list[tuple[int, Effort]]]:
    """Runs of jobs that give every worker a few seconds of work."""
    steps: list[list[tuple[int, Effort]]] = []
    load = np.inf
    for job in jobs:
        if load >= _EXAMPLES_IN_A_STEP * workers and (not steps or len(steps[-1]) % workers == 0):
            steps.append([])
            load = 0
        steps[-1].append(job)
        load += job[1].examples + _FIRST_LOOK.examples
    return steps
