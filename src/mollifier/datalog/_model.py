"""A trained prover over a graph: the one object that users hold."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mollifier._runtime.files import PathLike
from mollifier._runtime.workers import worker_pool
from mollifier.datalog import _model_file
from mollifier.datalog._answers.answer import Answer, Answers
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference import evaluation, prediction
from mollifier.datalog._inference.answering import Answerer
from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._inference.queries import Vocabulary
from mollifier.datalog._inference.rules import LearnedRule, list_rules
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._model_file import Learned, Summary
from mollifier.datalog._reading import Source, read, read_labels
from mollifier.datalog._scoring.query_scores import contests
from mollifier.datalog._scoring.score import Score
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from torch import nn

    from mollifier.datalog._prover import Prover


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` and `load` return. It never changes: `using` gives a new one."""

    _learned: Learned
    _graph: Graph
    _labels: Mapping[str, str]

    @property
    def summary(self) -> Summary:
        """What training read, chose and measured."""
        return self._learned.summary

    @property
    def settings(self) -> dict[str, Any]:
        """Every setting, under the name that `train` takes it by."""
        return self._learned.settings.flat()

    @property
    def facts(self) -> Facts:
        """The facts in use."""
        return self._graph.facts

    @property
    def entities(self) -> Sequence[str]:
        """The names of the columns of `scores`."""
        return self._graph.entities

    @property
    def prover(self) -> "Prover":
        """A copy of the soft prover, as a `torch.nn.Module` to train further."""
        for kind in self._learned.recipe.evidence:
            if hasattr(kind, "prover"):
                return kind.prover(self._graph)
        raise MollifierError("this model has no soft prover. Train it with templates, or as gntp.")

    def using(
        self,
        *,
        add: Source | None = None,
        graph: Source | None = None,
        labels: PathLike | Mapping[str, str] | None = None,
    ) -> "Model":
        """The same prover, without training again.

        `add` gives facts to use beside the model's own, and `graph` facts to use in their place.
        """
        used = self._graph
        if graph is not None:
            used = _with_facts(used.holding(used.triples[:0]), read(graph))
        if add is not None:
            used = _with_facts(used, read(add))
        names = {**self._labels, **read_labels({} if labels is None else labels)}
        return replace(self, _graph=used, _labels=names)

    def ask(
        self, query: str | Atom, *, top: int = 5, proofs: int = 3, new: bool = False
    ) -> Answers:
        """The best answers to a query such as `locatedIn(ghana, X)`, each with its best proofs.

        `new` leaves out stored facts. A query without a variable gets one answer, about that
        fact; with `new`, a stored one is judged by the rest of the graph.
        """
        _check_counts(top, proofs)
        asked = self._vocabulary.query(query)
        if asked.target is None:
            return self._answerer.ask(asked, top, proofs, new)
        return Answers([self._answerer.check(*asked[:2], asked.target, proofs, new)])

    def scores(self, queries: Iterable[str]) -> Float[np.ndarray, "queries entities"]:
        """Every entity's score for each query, as `ask` would give it."""
        asked = [self._vocabulary.query(query) for query in queries]
        table = np.empty((len(asked), len(self.entities)))
        for row, (direction, source, _) in zip(table, asked, strict=True):
            [contest] = contests(self._score, direction, [source])
            row[:] = contest.scores(slice(None))
            row[self._graph.targets(direction, source)] = 1
        return table

    def evaluate(
        self,
        test: Source,
        *,
        known: Iterable[Source] = (),
        threads: int | None = None,
        distributed: bool = False,
    ) -> Evaluation:
        """Rank each test fact's subject and object against all entities, with ties at their mean.

        The facts in use, the test facts and each source in `known` are filtered out.
        """
        sources = [known] if isinstance(known, str | os.PathLike | Facts) else known
        tests, others = read(test), [read(source) for source in sources]
        with worker_pool(threads, distributed) as workers:
            return evaluation.evaluate(self._score, tests, others, workers)

    def predict(
        self,
        *,
        top: int = 20,
        relation: str | None = None,
        proofs: int = 3,
        threads: int | None = None,
        distributed: bool = False,
    ) -> Iterator[Answer]:
        """The missing facts of highest probability, in the whole graph or in one relation."""
        _check_counts(top, proofs)
        relations = np.flatnonzero(self._graph.is_goal).tolist()
        if relation is not None:
            relations = [self._vocabulary.goal(relation)]
        with worker_pool(threads, distributed) as workers:
            return prediction.predict(self._answerer, relations, top, proofs, workers)

    def rules(self, *, top: int | None = 100, relation: str | None = None) -> list[LearnedRule]:
        """The weightiest rules, of all relations or of one, with their counts in the facts."""
        if relation is not None:
            relation = self._graph.relations[self._vocabulary.relations.number(relation)]
        rules = list_rules(self._score, relation, self._learned.settings.max_facts, self._labels)
        return list(itertools.islice(rules, top))

    def report(
        self,
        path: PathLike,
        *,
        test: Source | None = None,
        known: Iterable[Source] = (),
        top: int = 100,
    ) -> None:
        """Write one self-contained HTML page about the model."""
        from mollifier.datalog._output.report import write_report

        write_report(self, path, test=test, known=known, top=top)

    def save(self, path: PathLike) -> None:
        """Write the model, its facts and its labels as one file, atomically."""
        _model_file.save(path, self._learned, self._graph, self._labels)

    def __repr__(self) -> str:
        kinds = ", ".join(kind.name for kind in self._learned.recipe.evidence)
        return f"<Model of {len(self.facts):,} facts; evidence: {kinds}>"

    @cached_property
    def _score(self) -> Score:
        return Score(self._learned.recipe, self._graph)

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self._score, self._labels)

    @cached_property
    def _answerer(self) -> Answerer:
        return Answerer(self._score, self._learned.calibration, self._labels)


def load(path: PathLike, *, reader: "nn.Module | None" = None) -> Model:
    """Open a saved model. If it was trained with a custom `reader` of mentions, give one again."""
    return Model(*_model_file.load(path, reader))


def _with_facts(graph: Graph, facts: Facts) -> Graph:
    for name in set(facts.relations) & set(graph.relations):
        if (name in facts.unary) != (name in graph.facts.unary):
            raise MollifierError(f"{name!r} has another number of arguments in the model's facts.")
    wider = graph.naming(facts.entities, facts.relations, facts.unary, facts.phrases)
    triples = wider.numbered(facts)
    if not len(triples) + len(graph.triples):
        raise MollifierError("there are no facts to use. Give a file with at least one.")
    return wider.holding(np.concatenate([graph.triples, triples[~wider.contains(triples)]]))


def _check_counts(top: int, proofs: int) -> None:
    if top < 1 or proofs < 0:
        raise MollifierError(f"top must be 1 or more and proofs 0 or more, not {top} and {proofs}.")
