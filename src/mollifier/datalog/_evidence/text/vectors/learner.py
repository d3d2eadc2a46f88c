"""Encoding the texts, and then fitting the map to the stored facts by a contrastive loss."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mollifier._runtime.adam import Adam
from mollifier._runtime.compute import to_arrays, torch_threads
from mollifier.datalog._evidence.protocol import Learner, State, Task
from mollifier.datalog._evidence.text.neighbours import Neighbours
from mollifier.datalog._evidence.text.vectors import network
from mollifier.datalog._evidence.text.vectors.evidence import SentenceVectors, checksums, sentence
from mollifier.datalog._graph.facts import Triples
from mollifier.datalog._graph.index import by_value

# A step of training is a few seconds' work: it encodes texts, or fits batches.
_TEXTS_IN_A_STEP = 512
_BATCHES_IN_A_STEP = 32
_BATCH = 512  # Facts in a batch, all of one relation.
_STRANGERS = 128  # Random entities that join each batch as further negatives.
_MOST_BATCHES = 400  # They take about 25 seconds.
_MOST_PASSES = 20  # Passes over the facts, which end a small graph's training sooner.
_WARMING = 20  # Batches over which the learning rate rises. It then falls to 0.
_RATES = {
    "linear": 2e-3,
    "outer": 2e-3,
    "shifts": 2e-3,
    "inner": 6e-3,
    "scales": 6e-3,
    "gates": 6e-3,
}


class VectorLearner(Learner):
    def __init__(self, task: Task) -> None:
        assert task.encoder is not None
        self._task, self._encoder, graph = task, task.encoder, task.graph
        self._sentences = [sentence(graph, entity) for entity in graph.entities]
        lengths = np.array([*map(len, self._sentences)])
        # Texts of like length are encoded together, so that little is spent on padding.
        self._order = np.argsort(lengths, kind="stable")[np.count_nonzero(lengths == 0) :]
        self._vectors = np.zeros((len(lengths), self._encoder([""]).shape[1]), np.float16)
        self._batches, self._encoded, self._fitted = _batches(task), 0, 0
        self._fitting: _Fitting | None = None

    @property
    def steps(self) -> int:
        texts, batches = len(self._order) - self._encoded, len(self._batches) - self._fitted
        return math.ceil(texts / _TEXTS_IN_A_STEP) + math.ceil(batches / _BATCHES_IN_A_STEP)

    def step(self) -> bool:
        if len(entities := self._order[self._encoded :][:_TEXTS_IN_A_STEP]):
            with torch_threads(self._task.workers.threads):
                self._vectors[entities] = self._encoder([self._sentences[e] for e in entities])
            self._encoded += len(entities)
            return self.steps > 0
        self._fitting = self._fitting or _Fitting(self._task, self.result())
        with torch_threads(1):  # So that the number of threads does not change the result.
            for batch in self._batches[self._fitted :][:_BATCHES_IN_A_STEP]:
                pace = min((self._fitted + 1) / _WARMING, 1 - self._fitted / len(self._batches))
                rng = np.random.default_rng([self._task.seed, self._fitted])
                self._fitting.adam.step(self._fitting.loss(batch, rng), pace)
                self._fitted += 1
        return self.steps > 0

    def result(self) -> SentenceVectors:
        if self._fitting:
            return replace(self._fitting.start, parameters=to_arrays(self._fitting.parameters))
        graph, vectors = self._task.graph, self._vectors.copy()
        centre = vectors.sum(axis=0, dtype=np.float32) / np.float32(self._encoded + 1)
        plain = SentenceVectors(self._encoder.name, vectors, checksums(graph), centre, {})
        plain = replace(plain, revision=self._encoder.revision, prefix=self._encoder.prefix)
        rng, directions = np.random.default_rng(self._task.seed), 2 * len(graph.relations)
        return replace(
            plain, parameters=network.initial(plain.centred(len(vectors)), directions, rng)
        )

    def describe(self) -> str:
        return f"sentence vectors from {self._encoder.name}"

    def state(self) -> State:
        parts = {"texts": State({"encoded": self._encoded}, {"vectors": self._vectors.copy()})}
        if self._fitting:
            parts["map"] = State({"fitted": self._fitted}, to_arrays(self._fitting.parameters))
            parts["adam"] = self._fitting.adam.state()
        return State.nested(parts)

    def resume(self, state: State) -> None:
        texts, fitted = state.part("texts"), state.part("map")
        self._encoded, self._vectors = texts.details["encoded"], texts.tensors["vectors"].copy()
        if fitted.details:
            self._fitted = fitted.details["fitted"]
            self._fitting = _Fitting(self._task, replace(self.result(), parameters=fitted.tensors))
            self._fitting.adam.resume(state.part("adam"))


class _Fitting:
    """The map's parameters as they are learned, and their loss."""

    def __init__(self, task: Task, start: SentenceVectors) -> None:
        neighbours = Neighbours(task.graph).all
        self.start, self._own = start, start.centred(len(task.graph.entities))
        self._sums, self._counts = neighbours @ self._own, np.diff(neighbours.indptr)
        self.parameters = {
            n: torch.tensor(p, requires_grad=True) for n, p in start.parameters.items()
        }
        self.adam = Adam(self.parameters, _RATES, (0.9, 0.999))

    def loss(self, batch: Triples, rng: np.random.Generator) -> Tensor:
        """The cross-entropy of finding each end of a fact from the other, among the batch's."""
        subjects, relations, objects = batch.T
        strangers, size = rng.integers(len(self._own), size=_STRANGERS), len(batch)
        near = self._places(subjects, objects, strangers, 2 * int(relations[0]))
        far = self._places(objects, subjects, strangers, 2 * int(relations[0]) + 1)
        losses = []
        for asked, offered, answers in [(near, far, objects), (far, near, subjects)]:
            repeated = answers[:, None] == np.append(answers, strangers)
            np.fill_diagonal(repeated, False)
            logits = network.SHARPNESS * asked[:size] @ offered.T
            logits = logits.masked_fill(torch.from_numpy(repeated), -torch.inf)
            losses.append(-logits.log_softmax(1).diagonal().sum())
        return (losses[0] + losses[1]) / _BATCH

    def _places(
        self, ends: np.ndarray, others: np.ndarray, strangers: np.ndarray, direction: int
    ) -> Tensor:
        """The other end is left out of an entity's neighbours, as if the fact were missing."""
        around = (self._sums[ends] - self._own[others]) * (self._counts[ends] > 1)[:, None]
        around = network.unit(np.vstack([around, self._sums[strangers]]))
        inputs = torch.from_numpy(np.hstack([self._own[np.append(ends, strangers)], around]))
        return network.places(self.parameters, *network.shared(self.parameters, inputs), direction)


def _batches(task: Task) -> list[Triples]:
    """Passes over the targets' facts in a random order, with one relation in each batch."""
    rng, triples = np.random.default_rng([task.seed, 1]), task.graph.triples
    triples = triples[task.is_target[triples[:, 1]] & (triples[:, 0] != triples[:, 2])]
    found: list[Triples] = []
    for _ in range(_MOST_PASSES):
        batches = [
            triples[batch]
            for _, own in by_value(triples[:, 1])
            for batch in np.array_split(rng.permutation(own), math.ceil(len(own) / _BATCH))
        ]
        found += [batches[at] for at in rng.permutation(len(batches))]
        if len(found) >= _MOST_BATCHES:
            break
    return found[:_MOST_BATCHES]
