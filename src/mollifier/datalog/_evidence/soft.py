"""Soft unification as a kind of evidence: the prover of chapter 4 of the thesis."""

import math
from typing import ClassVar, Self

import numpy as np
from torch import nn

from mollifier._compute import find_device, torch_threads
from mollifier.datalog._evidence.kind import State, Task
from mollifier.datalog._graph import Graph
from mollifier.datalog._ranking import ranks
from mollifier.datalog._soft import saving
from mollifier.datalog._soft.building import build
from mollifier.datalog._soft.engine import index_of
from mollifier.datalog._soft.neighbours import Neighbours
from mollifier.datalog._soft.program import is_searchable
from mollifier.datalog._soft.prover import Prover
from mollifier.datalog._soft.scorer import SoftScorer
from mollifier.datalog._soft.symbols import Symbols
from mollifier.datalog._soft.training import Trainer

_BATCHES_IN_A_STEP = 10
_MEASUREMENTS = 6
_FACTS_TO_MEASURE = 1500


class SoftEvidence:
    """Learned vectors and rules. Its one feature is the best proof's score, or a sum's logit."""

    name: ClassVar[str] = "soft"
    gives_proofs: ClassVar[bool] = True

    def __init__(self, symbols: Symbols, index: Neighbours | None) -> None:
        self._symbols, self._index = symbols, index

    @property
    def usual_weights(self) -> dict[str, float]:
        return {"soft unification": 1.0}

    def over(self, graph: Graph) -> SoftScorer:
        return SoftScorer(self._symbols, self._symbols.program.over(graph), self._index)

    def prover(self, graph: Graph) -> Prover:
        """A copy to train further, over `graph`."""
        return Prover._of(self._symbols.copy(), graph)

    def state(self) -> State:
        details, tensors = saving.describe(self._symbols)
        return State(details, tensors | saving.index_arrays("index", self._index))

    @classmethod
    def restore(cls, state: State, reader: nn.Module | None = None) -> Self:
        """A custom `reader` gets its saved weights. Without it, only known phrases have vectors."""
        symbols = saving.rebuild(state.details, state.tensors, reader)
        return cls(symbols, saving.index_from("index", state.tensors))


class SoftLearner:
    """Trains for a set number of batches, and keeps the parameters that validate best."""

    def __init__(self, task: Task) -> None:
        self._task, self.curve = task, list[float]()
        settings = task.settings.soft
        # Beside other evidence, a rule that soft unification cannot take is left to the exact solver.
        rules = [rule for rule in task.rules if is_searchable(rule) or not settings.sums]
        with torch_threads(task.team.threads):
            symbols = build(task.graph, rules, task.templates, settings, task.reader, task.seed)
        self._trainer = Trainer(symbols.to(find_device(task.device)), task.seed, task.team)
        rng = np.random.default_rng(task.seed)
        self._valid = rng.permutation(task.valid)[:_FACTS_TO_MEASURE]
        self._true = task.graph.holding(np.concatenate([task.graph.triples, task.valid]))
        self._best: SoftEvidence | None = None

    @property
    def steps(self) -> int:
        return max(1, math.ceil(self._trainer.batches / _BATCHES_IN_A_STEP))

    def step(self) -> bool:
        trainer = self._trainer
        with torch_threads(self._task.team.threads):
            for _ in range(min(_BATCHES_IN_A_STEP, trainer.batches - trainer.done)):
                trainer.train_batch()
            steps_left = math.ceil((trainer.batches - trainer.done) / _BATCHES_IN_A_STEP)
            if len(self._valid) and steps_left % math.ceil(self.steps / _MEASUREMENTS) == 0:
                self._measure()
        return trainer.done < trainer.batches

    def result(self) -> SoftEvidence:
        return self._best or self._snapshot()

    def state(self) -> State:
        trainer = self._trainer
        tensors = saving.arrays("now", trainer.symbols.state_dict())
        tensors |= saving.arrays("adam", trainer.adam.moments)
        tensors |= saving.index_arrays("index", trainer.index)
        if self._best is not None:
            tensors |= saving.arrays("best", self._best._symbols.state_dict())
            tensors |= saving.index_arrays("best index", self._best._index)
        return State({"done": trainer.done, "curve": list(self.curve)}, tensors)

    def resume(self, state: State) -> None:
        trainer, tensors = self._trainer, state.tensors
        trainer.done, self.curve = state.details["done"], list(state.details["curve"])
        if self.curve:
            trainer.symbols.load_state_dict(saving.tensors("best", tensors))
            self._best = SoftEvidence(
                trainer.symbols.copy(), saving.index_from("best index", tensors)
            )
        trainer.symbols.load_state_dict(saving.tensors("now", tensors))
        for name, moments in saving.tensors("adam", tensors).items():
            trainer.adam.moments[name].copy_(moments)
        trainer.index = saving.index_from("index", tensors)

    def _snapshot(self) -> SoftEvidence:
        symbols = self._trainer.symbols.copy()
        return SoftEvidence(symbols, None if symbols.is_dense else index_of(symbols))

    def _measure(self) -> None:
        evidence = self._snapshot()
        scorer = evidence.over(self._task.graph)
        found = ranks(
            lambda *query: scorer.features(*query)[0], self._valid, self._true, self._task.team
        )
        self.curve.append(float(np.mean(1 / found)))
        if self.curve[-1] == max(self.curve):
            self._best = evidence
