"""Learning the mined rules: what to spend on each relation, and in what order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mollifier.datalog._evidence.paths import mining
from mollifier.datalog._evidence.paths.evidence import MinedRules
from mollifier.datalog._evidence.paths.learning import Effort, RuleSet, learn
from mollifier.datalog._evidence.paths.walk import Adjacency
from mollifier.datalog._evidence.priors import FITTED
from mollifier.datalog._evidence.protocol import State, Task

_MOST_EXAMPLES = 6000  # For one direction.
_EXAMPLES_IN_A_STEP, _EXAMPLES_IN_A_HURRIED_STEP = 4000, 800  # For each worker.
_EXAMPLES_TO_START = 100  # What a job costs before its first example, in examples.
_FIRST_LOOK = Effort(length=3, rules=60, examples=120, beam=32, blanks=False)


class _Job(NamedTuple):
    direction: int
    effort: Effort
    thorough: bool = True


class RuleLearner:
    """Learns each direction's rules in turn, the largest first.

    When time is limited, a first look at every direction comes before any thorough work.
    """

    def __init__(self, task: Task) -> None:
        graph = task.graph
        self._task, self._adjacency, self.curve = task, Adjacency.of(graph), list[float]()
        self.length = task.settings.rule_length or mining.natural_length(graph)
        self.priors = np.zeros((2 * len(graph.relations), FITTED), np.float32)
        self._sets, self._finished = dict[int, RuleSet](), set[int]()
        self._pending = self._plan()

    @property
    def steps(self) -> int:
        return len(self._pending)

    def step(self) -> bool:
        jobs = self._pending.pop(0) if self._pending else []
        for job, learned in zip(jobs, self._task.workers.map(self._learn, jobs), strict=True):
            self._sets.pop(job.direction, None)
            self.priors[job.direction] = 0
            if learned is not None:
                self._sets[job.direction], self.priors[job.direction] = learned
            if job.thorough:
                self._finished.add(job.direction)
        return bool(self._pending)

    def result(self) -> MinedRules:
        return MinedRules(dict(sorted(self._sets.items())), self._task.settings.beam)

    def state(self) -> State:
        details, tensors = self.result().state()
        return State(
            details | {"finished": sorted(self._finished)}, tensors | {"priors": self.priors}
        )

    def resume(self, state: State) -> None:
        self._sets, self._finished = (
            dict(MinedRules.restore(state).sets),
            {*state.details["finished"]},
        )
        self.priors = state.tensors["priors"].copy()
        self._pending = self._plan()

    def _plan(self) -> list[list[_Job]]:
        """The work that is left. Examples are shared by the square root of a relation's size."""
        graph, settings, workers = self._task.graph, self._task.settings, self._task.workers
        sizes = np.bincount(graph.triples[:, 1], minlength=len(graph.relations)) * graph.is_goal
        fair = settings.examples * np.sqrt(sizes) / max(1, 2 * np.sqrt(sizes).sum())
        examples = np.minimum(np.ceil(fair), np.minimum(sizes, _MOST_EXAMPLES)).astype(int).tolist()
        spare = 4 * len(graph.triples) <= settings.examples  # Each fact can serve twice each way.
        usual = Effort(self.length, settings.rules_per_relation, 0, settings.beam, spare)
        jobs = [
            _Job(direction, usual._replace(examples=examples[r]))
            for r in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
            for direction in (2 * r, 2 * r + 1)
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

    def _learn(self, job: _Job) -> tuple[RuleSet, np.ndarray] | None:
        rng = np.random.default_rng([self._task.seed, job.direction])
        return learn(self._task.graph, self._adjacency, job.direction, job.effort, rng)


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
