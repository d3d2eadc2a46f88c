"""Learning the comparisons, a relation a step, and the kind's entry in the registry."""

import numpy as np

from mollifier.datalog._evidence.protocol import Choice, Kind, Learner, State, Task
from mollifier.datalog._evidence.values import comparisons
from mollifier.datalog._evidence.values.columns import Columns
from mollifier.datalog._evidence.values.evidence import Values


class ValueLearner(Learner):
    def __init__(self, task: Task) -> None:
        self._columns, self._seed = Columns(task.graph), task.seed
        self._relations = np.flatnonzero(task.is_target).tolist()
        self._done, self._found = 0, list[comparisons.Comparison]()

    @property
    def steps(self) -> int:
        return len(self._relations) - self._done

    def step(self) -> bool:
        relation = self._relations[self._done]
        rng = np.random.default_rng([self._seed, relation])
        self._found += comparisons.learn(self._columns, relation, rng)
        self._done += 1
        return self.steps > 0

    def result(self) -> Values:
        used = sorted({name for each in self._found for name in each.ends if name is not None})
        return Values([*self._found], {name: self._columns.scale(name) for name in used})

    def state(self) -> State:
        return State(self.result().state().details | {"done": self._done}, {})

    def resume(self, state: State) -> None:
        self._done, self._found = state.details["done"], [*Values.restored(state).comparisons]


KIND = Kind(
    lambda task: Choice(),
    ValueLearner,
    lambda state, reader: Values.restored(state),
    is_possible=lambda task: bool(task.graph.values),
)
