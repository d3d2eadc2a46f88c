"""Soft unification as a kind of evidence: the prover of chapter 4 of the thesis."""

import copy
import math
from typing import Self

import numpy as np
from torch import nn

from mollifier._runtime.compute import find_device, torch_threads
from mollifier._runtime.deadline import TimeUpError
from mollifier.datalog._evidence.gains import hoped_for
from mollifier.datalog._evidence.protocol import Evidence, Learner, State, Task
from mollifier.datalog._evidence.soft import saving
from mollifier.datalog._evidence.soft.building import build
from mollifier.datalog._evidence.soft.neighbours import Neighbours
from mollifier.datalog._evidence.soft.program import is_searchable
from mollifier.datalog._evidence.soft.scorer import SoftScorer
from mollifier.datalog._evidence.soft.symbols import Symbols
from mollifier.datalog._evidence.soft.training import Trainer
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._graph.query_scores import QueryScores
from mollifier.datalog._graph.ranking import ranks

_MEASUREMENTS = 5  # How many times training validates the parameters. It keeps the best.
_FACTS_TO_MEASURE = 1000  # Enough to know the MRR within about 0.01.
_BETTER_THAN_CHANCE = 0.1  # Training gives up unless ranks are better than a guess's by this share.


class SoftEvidence(Evidence):
    """Learned vectors and rules. Its one feature is the best proof's score, or a sum's logit."""

    name, title, memorises = "soft", "soft unification", True

    def __init__(self, symbols: Symbols, index: Neighbours | None) -> None:
        self.symbols, self._index = symbols, index

    @property
    def default_weights(self) -> dict[str, float]:
        return {"soft unification": 1.0}

    def over(self, graph: Graph) -> SoftScorer:
        return SoftScorer(self.symbols, self.symbols.program.over(graph), self._index)

    def state(self) -> State:
        return saving.describe(self.symbols, self._index)

    @classmethod
    def restore(cls, state: State, reader: nn.Module | None = None) -> Self:
        """A custom `reader` gets its saved weights. Without it, only known phrases have vectors."""
        return cls(saving.rebuild(state, reader), saving.index_in(state))


class SoftLearner(Learner):
    """Trains for a set number of batches, and keeps the parameters that validate best.

    If nobody asked for it, it gives up once it ranks the validation facts no better than chance.
    """

    def __init__(self, task: Task) -> None:
        self._task = task
        self.curve: list[float] = []
        settings, reader = task.settings.soft, copy.deepcopy(task.reader)
        is_alone = task.settings.preset != "default"  # Else the exact solver takes other arities.
        rules = [rule for rule in task.rules if is_alone or is_searchable(rule)]
        with torch_threads(1):
            symbols = build(
                task.graph, rules, task.templates, settings, reader, task.seed, self._out_of_time
            )
        self._trainer = Trainer(
            symbols.to(find_device(task.device)), task.seed, task.workers, task.stop
        )
        rng = np.random.default_rng(task.seed)
        self._valid = rng.permutation(task.valid)[:_FACTS_TO_MEASURE]
        self._true = task.graph.holding(np.concatenate([task.graph.triples, task.valid]))
        self._best: SoftEvidence | None = None
        is_asked = is_alone or task.settings.evidence or task.templates
        self._may_give_up, self._gave_up = not (is_asked or task.graph.is_phrase.any()), False

    @property
    def steps(self) -> int:
        return self._trainer.batches

    def step(self) -> bool:
        if self._gave_up:
            return False
        trainer = self._trainer
        if trainer.done < trainer.batches and not self._owes_measurement():
            trainer.train_batch()
        if self._owes_measurement():
            self._measure()
        return not self._gave_up and (trainer.done < trainer.batches or self._owes_measurement())

    def result(self) -> SoftEvidence:
        return self._best or self._snapshot()

    def describe(self) -> str:
        return SoftEvidence.title

    def state(self) -> State:
        trainer = self._trainer
        progress = {"done": trainer.done, "curve": list(self.curve), "gave_up": self._gave_up}
        parts = {
            "progress": State(progress, {}),
            "now": saving.tensors(trainer.symbols, trainer.index),
            "adam": trainer.adam.state(),
        }
        if self._best is not None:
            parts["best"] = saving.tensors(self._best.symbols, self._best._index)
        return State.nested(parts)

    def resume(self, state: State) -> None:
        trainer, progress = self._trainer, state.details["progress"]
        if not progress["done"]:  # Even its start may have been cut short.
            return
        trainer.done, self.curve = progress["done"], list(progress["curve"])
        self._gave_up = progress["gave_up"]
        trainer.index = saving.load_tensors(trainer.symbols, state.part("now"))
        trainer.adam.resume(state.part("adam"))
        if self.curve:
            best = trainer.symbols.copy()
            self._best = SoftEvidence(best, saving.load_tensors(best, state.part("best")))

    def _snapshot(self) -> SoftEvidence:
        return SoftEvidence(self._trainer.symbols.copy(), self._trainer.fresh_index())

    def _out_of_time(self) -> bool:
        """In any of the processes, all of which must ask."""
        return any(self._task.workers.gather(self._task.stop()))

    def _owes_measurement(self) -> bool:
        """Validation falls after evenly spaced batches, the last batch among them."""
        after = range(self.steps, 0, -max(1, math.ceil(self.steps / _MEASUREMENTS)))
        due = sum(batches <= self._trainer.done for batches in after)
        return len(self._valid) > 0 and len(self.curve) < due

    def _measure(self) -> None:
        """Rank the validation facts and keep the best parameters, unless time runs out first."""
        evidence, task = self._snapshot(), self._task
        symbols = evidence.symbols
        scorer = SoftScorer(symbols, symbols.program, evidence._index, task.stop)

        def scores(direction: int, sources: np.ndarray) -> QueryScores:
            try:
                table = scorer.scores(direction, sources)
            except TimeUpError:  # The other processes still wait for this one's ranks.
                table = np.zeros((len(sources), len(task.graph.entities)), np.float32)
            return QueryScores.of_table(direction, sources, table)

        found = ranks(scores, len(task.graph.entities), self._valid, self._true, task.workers)
        if self._out_of_time():
            return
        self.curve.append(float(np.mean(1 / found)))
        if self.curve[-1] == max(self.curve):
            self._best = evidence
        if self._may_give_up and len(self.curve) == 1:
            gains = 1 - found / self._ranks_by_chance()
            self._gave_up = hoped_for(gains.ravel()) < _BETTER_THAN_CHANCE

    def _ranks_by_chance(self) -> np.ndarray:
        entities = len(self._task.graph.entities)

        def ties(direction: int, sources: np.ndarray) -> QueryScores:
            table = np.zeros((len(sources), entities), np.float32)
            return QueryScores.of_table(direction, sources, table)

        return ranks(ties, entities, self._valid, self._true, self._task.workers)
