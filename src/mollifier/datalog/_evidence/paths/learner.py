"""Learning the mined rules: what to spend on each relation, and in what order."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mollifier.datalog._evidence import priors
from mollifier.datalog._evidence.paths import mining
from mollifier.datalog._evidence.paths.evidence import MinedRules
from mollifier.datalog._evidence.paths.learning import Effort, Restated, RuleSet, Validation, learn
from mollifier.datalog._evidence.paths.walk import Adjacency
from mollifier.datalog._evidence.protocol import Guiding, State, Task
from mollifier.datalog._graph.directions import backward_of, forward_of, is_backward, relation_of

# These budgets grow with the setting `effort`.
_MOST_EXAMPLES = 3500  # For one direction.
_MOST_ARRIVALS = 11_000_000  # In all the examples of one direction.
_ARRIVALS_PER_QUERY = 12_000  # About half a millisecond.
_ARRIVALS_PER_ROOT = 150  # A small graph's query gets only this times the root of its entities.
_NATS_FOR_AN_EXAMPLE = 1e-6  # What it must take off the whole graph's mean validation loss.

_MOST_VALID = 200  # Validation facts that judge one direction.
_EXAMPLES_IN_A_STEP = 4000  # What each worker follows in one step of training.
_EXAMPLES_IN_A_HURRIED_STEP = 800
_EXAMPLES_TO_START = 100  # What a job costs before its first example, in examples.
_FACTS_INDEXED_FOR_AN_EXAMPLE = 600  # Indexing so many facts takes as long as one example.
_FIRST_LOOK = Effort(length=3, rules=60, examples=120, beam=32, arrivals=_ARRIVALS_PER_QUERY)
_PRIORS = list(priors.DEFAULT_WEIGHTS)[:4]  # Those that are weighed beside the rules.


class _Job(NamedTuple):
    direction: int
    effort: Effort
    thorough: bool = True


class RuleLearner(Guiding):
    """Learns each direction's rules in turn, the largest first.

    When time is limited, a first look at every direction comes before any thorough work.
    """

    def __init__(self, task: Task) -> None:
        graph = task.graph
        self._task, self._adjacency = task, Adjacency.of(graph)
        self._length = task.settings.rule_length or mining.natural_length(graph)
        self._priors = np.zeros((2 * len(graph.relations), len(_PRIORS)), np.float32)
        self._sets, self._finished = dict[int, RuleSet](), set[int]()
        self._pending = self._plan()

    @property
    def steps(self) -> int:
        return len(self._pending)

    def step(self) -> bool:
        jobs = self._pending.pop(0) if self._pending else []
        for job, learned in zip(jobs, self._task.workers.map(self._learn, jobs), strict=True):
            self._sets.pop(job.direction, None)
            self._priors[job.direction] = 0
            if learned is not None:
                self._sets[job.direction], self._priors[job.direction] = learned
            if job.thorough:
                self._finished.add(job.direction)
        return bool(self._pending)

    def result(self) -> MinedRules:
        return MinedRules(dict(sorted(self._sets.items())), self._task.settings.beam)

    def describe(self) -> str:
        return f"mined rules of up to {self._length} steps"

    def other_weights(self) -> Mapping[str, np.ndarray]:
        return dict(zip(_PRIORS, self._priors.T.copy(), strict=True))

    def state(self) -> State:
        details, tensors = self.result().state()
        return State(
            details | {"finished": sorted(self._finished)}, tensors | {"priors": self._priors}
        )

    def resume(self, state: State) -> None:
        self._sets, self._finished = (
            dict(MinedRules.restore(state).sets),
            {*state.details["finished"]},
        )
        self._priors = state.tensors["priors"].copy()
        self._pending = self._plan()

    def _plan(self) -> list[list[_Job]]:
        """The work that is left. Examples are shared by the square root of a relation's size."""
        graph, settings, workers = self._task.graph, self._task.settings, self._task.workers
        sizes = graph.sizes * self._task.is_target
        effort, attention = settings.effort, self._task.attention
        fair = settings.examples * effort * np.sqrt(sizes) / max(1, 2 * np.sqrt(sizes).sum())
        most = np.minimum(sizes, np.ceil(_MOST_EXAMPLES * effort * attention))
        examples = np.minimum(np.ceil(fair), most).astype(int).tolist()
        masks = attention * fair * _FACTS_INDEXED_FOR_AN_EXAMPLE // len(graph.triples)
        efforts = [
            Effort(
                self._length if share == 1 else min(self._length, _FIRST_LOOK.length),
                math.ceil(settings.rules_per_relation * share),
                count,
                settings.beam,
                int(self._arrivals(count) * share**0.5),
                int(indexings),
                bool(spare),
            )
            for share, count, indexings, spare in zip(
                attention.tolist(), examples, masks, attention * fair >= 2 * sizes, strict=True
            )
        ]
        jobs = [
            _Job(direction, efforts[r])
            for r in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
            for direction in (forward_of(r), backward_of(r))
            if direction not in self._finished
        ]
        if not self._task.hurried:
            return _in_steps(jobs, workers.count, _EXAMPLES_IN_A_STEP)
        looks = [
            _Job(job.direction, Effort._make(map(min, job.effort, _FIRST_LOOK)), thorough=False)
            for job in jobs
            if job.direction not in self._sets
        ]
        return _in_steps(looks + jobs, workers.count, _EXAMPLES_IN_A_HURRIED_STEP)

    def _arrivals(self, examples: int) -> int:
        """The budget of each query, in a direction that has so many examples."""
        effort, entities = self._task.settings.effort, len(self._task.graph.entities)
        each = min(_ARRIVALS_PER_QUERY, _ARRIVALS_PER_ROOT * entities**0.5) * effort**0.5
        return int(min(each, _MOST_ARRIVALS * effort**1.5 / max(1, examples)))

    def _learn(self, job: _Job) -> tuple[RuleSet, np.ndarray] | None:
        rng = np.random.default_rng([self._task.seed, job.direction])
        groups = self._groups if job.effort.masks else np.empty(0, int)
        restated = Restated(groups, self._whole_shares[relation_of(job.direction)])
        how = (job.effort, restated, self._validation(job.direction))
        return learn(self._task.graph, self._adjacency, job.direction, *how, rng)

    def _validation(self, direction: int) -> Validation:
        valid, rng = self._task.valid, np.random.default_rng(self._task.seed)
        own = rng.permutation(valid[valid[:, 1] == relation_of(direction)])
        pairs = own[:_MOST_VALID, :: -2 if is_backward(direction) else 2].T
        share = max(1, len(own)) / max(1, 2 * len(valid))
        price = _NATS_FOR_AN_EXAMPLE / self._task.settings.effort**2 / share
        return Validation(np.ascontiguousarray(pairs, np.int32), price)

    @cached_property
    def _groups(self) -> np.ndarray:
        return self._task.restatements.groups(self._task.graph)

    @cached_property
    def _whole_shares(self) -> np.ndarray:
        """Validation facts show how often a relation's facts go missing with their restatements."""
        singles = self._task.restatements.single_share_of(self._task.graph, self._task.valid)
        return np.where(singles > 0, 1 - singles, 0)


def _in_steps(jobs: Sequence[_Job], workers: int, examples: int) -> list[list[_Job]]:
    """Runs of jobs that give every worker about so many examples."""
    steps: list[list[_Job]] = []
    load = 0
    for job in jobs:
        if not steps or (load >= examples * workers and len(steps[-1]) % workers == 0):
            steps.append([])
            load = 0
        steps[-1].append(job)
        load += job.effort.examples + _EXAMPLES_TO_START
    return steps
