"""The registry's entry for soft unification. PyTorch is imported only if the kind is used."""

from typing import Any

from mollifier.datalog._evidence.protocol import Choice, Evidence, Kind, Learner, State, Task, Use
from mollifier.datalog._evidence.soft.cost import worth_trying


def _choose(task: Task) -> Choice | None:
    graph = task.graph
    if task.templates or graph.is_phrase.any():
        return Choice(reason=f"{'templates' if task.templates else 'mentions'} were given")
    return Choice(Use.IF_TIME, "the graph is small and dense") if worth_trying(task) else None


def _learner(task: Task) -> Learner:
    from mollifier.datalog._evidence.soft.evidence import SoftLearner

    return SoftLearner(task)


def _restore(state: State, reader: Any) -> Evidence:
    from mollifier.datalog._evidence.soft.evidence import SoftEvidence

    return SoftEvidence.restore(state, reader)


KIND = Kind(_choose, _learner, _restore)
