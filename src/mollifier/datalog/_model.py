"""A trained prover over a graph: the one object that users hold."""

import contextlib
import heapq
import itertools
import math
import os
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mollifier._runtime import outputs
from mollifier._runtime.files import PathLike
from mollifier._runtime.workers import ALONE, WorkerPool, worker_pool
from mollifier.datalog._answers.answer import Answers, Predictions
from mollifier.datalog._answers.doubt import Doubts
from mollifier.datalog._answers.labels import Labels
from mollifier.datalog._evidence.protocol import Extensible
from mollifier.datalog._graph import editing
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference import doubts, evaluation, prediction, rule_counts
from mollifier.datalog._inference.answering import Answerer, Options
from mollifier.datalog._inference.asking import ask_many
from mollifier.datalog._inference.cell_answers import Cell, CellAnswerer, reserved_relations
from mollifier.datalog._inference.compound.answering import Asker
from mollifier.datalog._inference.compound.evaluation import QueryEvaluation, evaluate_queries
from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._inference.queries import Vocabulary
from mollifier.datalog._inference.rules import LearnedRules, RuleLister
from mollifier.datalog._language.syntax import Atom
from mollifier.datalog._output.report import Subject, write_report
from mollifier.datalog._probability.links import Probabilities
from mollifier.datalog._reading import Source, kept_apart, read, read_false, read_labels, read_names
from mollifier.datalog._saving import model_file
from mollifier.datalog._scoring.score import Score
from mollifier.datalog._training import probabilities
from mollifier.datalog._training.learned import Learned, Summary
from mollifier.errors import MollifierError

if TYPE_CHECKING:
    from mollifier.datalog._cells.columns import CellModels, Cells
    from mollifier.datalog._cells.slips import Audit
    from mollifier.datalog._prover import Prover

Candidates = PathLike | Iterable[str]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """What `train` and `load` return. It never changes: `using` gives a new one.

    Several methods take `missing`, the number of facts that the graph is taken to lack;
    `candidates`, the entities that may be answers; and `min_probability`.
    """

    _learned: Learned
    _graph: Graph
    _labels: Mapping[str, str]
    _cell_models: "CellModels | None" = None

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
        return self._facts

    @property
    def entities(self) -> Sequence[str]:
        """The names of the columns of `scores`."""
        return self._graph.entities

    @property
    def prover(self) -> "Prover":
        """A copy of the soft prover, as a `torch.nn.Module` to train further."""
        from mollifier.datalog._prover import prover_of  # Only this needs PyTorch.

        return prover_of(self._learned.weights.evidence, self._graph)

    def using(
        self,
        *,
        add: Source | None = None,
        graph: Source | None = None,
        labels: PathLike | Mapping[str, str] | None = None,
        remove: Source | None = None,
        negatives: Source | None = None,
    ) -> "Model":
        """The same prover, without training again.

        `add` gives facts to use beside the model's own, `graph` facts to use in their place,
        `remove` facts to leave out, and `negatives` facts that are never to be predicted.
        """
        used, learned, names = self._graph, self._learned, dict(self._labels)
        if graph is not None:
            used = editing.emptied(used)
            learned = replace(learned, summary=replace(learned.summary, other_graph=True))
        denied = None if negatives is None else read([], negatives=negatives)
        for source in (each for each in (graph, add, denied) if each is not None):
            facts = kept_apart(
                read(source, like=used.facts), used.entities if source is add else ()
            )
            used = editing.added(used, facts)
            names = {**names, **facts.labels} if facts.tables else {**facts.labels, **names}
        if remove is not None:
            used = editing.removed(used, read_false(remove))
        if not (used.size or used.values):
            raise MollifierError("there are no facts to use. Give a file with at least one.")
        evidence = [
            kind.extended(used) if isinstance(kind, Extensible) else kind
            for kind in learned.weights.evidence
        ]
        learned = replace(learned, weights=replace(learned.weights, evidence=evidence))
        names |= read_labels({} if labels is None else labels)
        return Model(learned, used, names, self._cell_models)

    def ask(
        self,
        query: str | Atom,
        *,
        top: int = 5,
        proofs: int = 3,
        new: bool = False,
        missing: float | None = None,
        candidates: Candidates | None = None,
        min_probability: float = 0.0,
    ) -> Answers:
        """The best answers to a query such as `locatedIn(ghana, X)`, each with its best proofs.

        `new` leaves out stored facts. A query without a variable gets one answer, about that
        fact; with `new`, a stored one is judged by the rest of the graph. `?(ghana, africa)` asks
        which relation joins a pair. A rule or a body with several goals gives `bindings`.
        """
        options = self._options(top, proofs, new, missing, candidates, min_probability)
        [found] = ask_many(self._answerer, self._vocabulary, [query], options, ALONE)
        if isinstance(found, MollifierError):
            raise found
        return found

    def ask_many(
        self,
        queries: Iterable[str | Atom | MollifierError],
        *,
        top: int = 5,
        proofs: int = 3,
        new: bool = False,
        missing: float | None = None,
        candidates: Candidates | None = None,
        min_probability: float = 0.0,
        threads: int | None = None,
    ) -> Iterator[Answers | MollifierError]:
        """What `ask` gives for each query, or the error that it would raise.

        Facts to check are scored together, which is many times as quick as one by one.
        """
        options = self._options(top, proofs, new, missing, candidates, min_probability)
        with worker_pool(threads, distributed=False) as workers:
            yield from ask_many(self._answerer, self._vocabulary, queries, options, workers)

    def scores(self, queries: Iterable[str]) -> Float[np.ndarray, "queries entities"]:
        """Every entity's score for each query, as `ask` would give it."""
        asked, score = [(self._vocabulary.completion(q), q) for q in queries], self._score
        table = np.zeros((len(asked), len(self.entities)))
        for row, ((direction, source), query) in zip(table, asked, strict=True):
            if isinstance(self._vocabulary.query(query, as_cell=True), Cell):
                for answer in self.ask(query, top=len(self.entities), proofs=0):
                    row[self._graph.entity_numbers[answer.entity]] = answer.score
                continue
            scores = score.queries(direction, np.array([source], np.int32))
            row[:] = score.scores(scores.everyone(0), scores.normalisers[0])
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
        with self._workers(threads, distributed) as workers:
            return evaluation.evaluate(self._score, tests, others, workers)

    def evaluate_queries(self, path: PathLike, *, missing: float | None = None) -> QueryEvaluation:
        """Rank the answers to queries with several goals, from a file of JSON Lines.

        A line has a `query` of one variable, the `easy` answers to leave out, the `hard` ones to
        rank, and perhaps a `shape` to report it under.
        """
        asker, rate = Asker(self._answerer, self._vocabulary), self._options(1, 0, missing=missing)
        entities = int(np.count_nonzero(self._score.present))
        return evaluate_queries(path, lambda query: asker.scores(query, rate.missing), entities)

    def predict(
        self,
        *,
        top: int | None = 20,
        relation: str | None = None,
        proofs: int = 3,
        missing: float | None = None,
        candidates: Candidates | None = None,
        min_probability: float = 0.0,
        threads: int | None = None,
        distributed: bool = False,
    ) -> Predictions:
        """The missing facts of highest probability, in the targets or in one relation.

        With `top=None`, all that reach `min_probability`. If `relation` holds numbers or dates,
        estimates of the missing ones, the surest first.
        """
        if top is None and not min_probability:
            raise MollifierError(
                "every candidate is too many to list. Give top or min_probability."
            )
        options = self._options(top, proofs, False, missing, candidates, min_probability)
        cells = self._vocabulary.cells
        if cells and relation is not None and (column := self._vocabulary.column(relation)):
            return Predictions(cells.predict([column], options, is_named=True))
        links = self._links(relation)
        with self._workers(threads, distributed) as workers:
            found = prediction.predict(self._answerer, links, options, workers) if links else ()
            if cells and relation is None:
                targets = [self._graph.relations[each] for each in self._learned.targets]
                columns = [name for name in cells.relations if name in targets or not targets]
                of_cells = cells.predict(columns, options, is_named=False)
                both = heapq.merge(found, of_cells, key=lambda answer: -answer.probability)
                found = itertools.islice(both, options.top)
        return Predictions(found)

    def audit(
        self,
        *,
        top: int | None = 20,
        relation: str | None = None,
        proofs: int = 1,
        threads: int | None = None,
        distributed: bool = False,
    ) -> Doubts:
        """Stored facts and cells as the rest of the data judges them, the most doubtful first.

        With `top=None`, all of them. `proofs` are those of the answers that are offered instead.
        """
        options, cells = self._options(top, proofs), self._audit
        columns = cells.relations if cells else []
        if relation in columns and relation not in self._graph.relation_numbers:
            columns, links = [relation], []
        else:
            named = self._learned.targets if relation is None else self._relations(relation)
            names = {self._graph.relations[each] for each in named}
            columns, links = [c for c in columns if c in names or not names], self._links(relation)
        of_cells, of_links = doubts.of_cells(cells, columns, options) if cells else [], []
        if links:
            with self._workers(threads, distributed) as workers:
                of_links = doubts.of_links(self._answerer, cells, links, options, workers)
        return Doubts(doubts.merged(of_cells, of_links, options.top))

    def rules(self, *, top: int | None = 100, relation: str | None = None) -> LearnedRules:
        """The weightiest rules, of all relations or of one, with their counts in the facts."""
        if relation is not None:
            column, names = self._vocabulary.column(relation), self._vocabulary.relations
            relation = column or self._graph.relations[names.number(relation)]
        return LearnedRules(itertools.islice(self._rules(relation), top))

    def report(
        self,
        path: PathLike,
        *,
        test: Source | None = None,
        known: Iterable[Source] = (),
        top: int = 100,
        missing: float | None = None,
        threads: int | None = None,
        force: bool = False,
    ) -> None:
        """Write one self-contained HTML page: quality, empty cells, predictions, doubts and rules.

        The lists hold what reaches a chance of 10%, up to a multiple of `top`, and the `top`
        leading predictions have proofs. `force` is as for `save`.
        """
        outputs.guard(path, outputs.REPORT, sources=dict(self._graph.facts.sources), force=force)
        options = self._options(top, 3, missing=missing)
        tested = None if test is None else self.evaluate(test, known=known, threads=threads)
        parts = (self.facts, self._learned, self._answerer, self._links(None), self._rules)
        subject = Subject(*parts, lambda most: self.audit(top=most, threads=threads))
        with worker_pool(threads, distributed=False) as workers:
            write_report(path, subject, tested, options, workers)

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model, its facts and its labels as one file, atomically.

        Only with `force` does it replace a file of another kind, and it never replaces a source.
        """
        sources = dict(self._graph.facts.sources)
        outputs.guard(path, outputs.DATALOG_MODEL, sources=sources, force=force)
        fitted = self._learned.probability or self._answerer.probabilities.fitted
        learned = replace(self._learned, probability=fitted)
        model_file.save(
            path, model_file.Contents(learned, self._graph, self._labels, self._cell_models)
        )

    def __repr__(self) -> str:
        kinds = ", ".join(kind.name for kind in self._learned.weights.evidence)
        return f"<Model of {self._graph.size:,} facts; evidence: {kinds}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Indexes and caches are left behind."""
        return Model, tuple(getattr(self, field.name) for field in fields(self))

    @contextlib.contextmanager
    def _workers(self, threads: int | None, distributed: bool) -> Iterator[WorkerPool]:
        """One machine may hold an older copy of the model."""
        with worker_pool(threads, distributed) as workers:
            workers.agree((repr(self), zlib.crc32(self._learned.weights.table.tobytes())))
            yield workers

    def _options(
        self,
        top: int | None,
        proofs: int,
        new: bool = False,
        missing: float | None = None,
        candidates: Candidates | None = None,
        least: float = 0.0,
    ) -> Options:
        if (top is not None and top < 1) or proofs < 0:
            raise MollifierError(
                f"top must be 1 or more and proofs 0 or more, not {top} and {proofs}."
            )
        if not 0 <= least <= 1 or not (missing is None or 0 < missing < math.inf):
            raise MollifierError("min_probability must be from 0 to 1, and missing above 0.")
        rate = self._answerer.probabilities.fitted.assumed
        if missing is not None:
            stored = int(self._graph.sizes[self._relations(None)].sum())
            rate = missing / max(1, stored)
        if isinstance(candidates, str | os.PathLike):
            candidates = read_names(candidates)
        among = None if candidates is None else self._vocabulary.candidates(candidates)
        return Options(top or 1 << 40, proofs, rate, new, least, among)

    def _relations(self, name: str | None) -> list[int]:
        if name is not None:
            return [self._vocabulary.goal(name)]
        return np.flatnonzero(self._graph.among_goals(self._learned.targets)).tolist()

    def _links(self, name: str | None) -> list[int]:
        """Those of the relations that no column's model answers for."""
        names = self._graph.relations
        return [each for each in self._relations(name) if not self._vocabulary.column(names[each])]

    @cached_property
    def _cells(self) -> "Cells":
        from mollifier.datalog._cells.columns import Cells  # A graph alone opens without Polars.

        return Cells(self._graph.facts, self._cell_models).over(
            self._graph.facts, labels=self._labels
        )

    @cached_property
    def _audit(self) -> "Audit | None":
        if not (self._graph.values or self._graph.tables):
            return None
        from mollifier.datalog._cells.slips import Audit  # A graph alone opens without Polars.

        return Audit(self._cells)

    @cached_property
    def _facts(self) -> Facts:
        return replace(self._graph.sorted_facts(), labels=self._labels)

    @cached_property
    def _score(self) -> Score:
        return Score(self._learned.weights, self._graph)

    @cached_property
    def _rules(self) -> RuleLister:
        counter = rule_counts.counter(self._graph.facts, self._learned.settings.max_facts)
        return RuleLister(self._score, counter, self._vocabulary.cells, Labels(self._labels))

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        if not (self._graph.values or self._graph.tables):
            return Vocabulary(self._score, self._labels)
        reserved = reserved_relations(self._learned, self._graph)
        return Vocabulary(
            self._score, self._labels, CellAnswerer(self._cells, self._graph, reserved)
        )

    @cached_property
    def _answerer(self) -> Answerer:
        fitted = self._learned.probability or probabilities.fit_afterwards(self._score)
        return Answerer(Probabilities(fitted, self._score), Labels(self._labels))
