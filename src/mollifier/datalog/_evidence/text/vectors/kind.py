"""When sentence vectors take part."""

from mollifier.datalog._evidence.protocol import Choice, Kind, Learner, Task, Use
from mollifier.datalog._evidence.text.vectors.evidence import SentenceVectors, sentence


def _learner(task: Task) -> Learner:
    from mollifier.datalog._evidence.text.vectors.learner import VectorLearner  # It needs PyTorch.

    return VectorLearner(task)


def _is_possible(task: Task) -> bool:
    graph = task.graph
    return task.encoder is not None and any(sentence(graph, each) for each in graph.entities)


KIND = Kind(
    lambda task: Choice(Use.ON_TRIAL),
    _learner,
    lambda state, reader: SentenceVectors.restore(state),
    _is_possible,
)
