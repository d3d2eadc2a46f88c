"""A trained forecast over dated facts or rows: the object that users hold."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from mollifier._runtime import outputs, records, storage
from mollifier._runtime.files import PathLike
from mollifier._runtime.storage import Saved, State
from mollifier._runtime.workers import worker_pool
from mollifier.datalog._answers.answer import Answers, Predictions
from mollifier.datalog._answers.labels import Labels
from mollifier.datalog._graph import editing
from mollifier.datalog._graph.facts import Facts
from mollifier.datalog._graph.index import Graph
from mollifier.datalog._inference.evaluation import Evaluation
from mollifier.datalog._inference.rules import LearnedRules
from mollifier.datalog._language.parser import parse_query
from mollifier.datalog._language.syntax import Atom, span_of
from mollifier.datalog._reading import Source, read_labels, read_names
from mollifier.datalog._reading.queries import DatedQuery
from mollifier.datalog._saving.facts import graph_of, graph_state
from mollifier.datalog._saving.model_file import KIND
from mollifier.datalog._time import events
from mollifier.datalog._time.dates import Date, date_text, day_after, moment
from mollifier.datalog._time.links.forecaster import LinkForecaster, LinkModel
from mollifier.datalog._time.outcomes.examples import OutcomeEvaluation
from mollifier.datalog._time.outcomes.forecaster import OutcomeForecaster, OutcomeModel
from mollifier.datalog._time.questions import ForecastRules, Options, Question, Summary
from mollifier.errors import MollifierError, SourceError

Candidates = PathLike | Iterable[str]

_QUESTIONS_AT_ONCE = 10_000


@dataclass(frozen=True, eq=False)
class Learned:
    """All that a model file keeps beside the facts. It has one of `links` and `outcome`."""

    links: LinkModel | None
    outcome: OutcomeModel | None
    summary: Summary


@dataclass(frozen=True, eq=False, repr=False)
class Forecast:
    """What `train` gives for dated data, and `load` for its file. It never changes.

    Every question has a date, `at`, and is answered from what is dated strictly before that. The
    default is the day after the last fact. `candidates` are the entities that may be listed.
    """

    _learned: Learned
    _graph: Graph
    _labels: Mapping[str, str]

    @property
    def summary(self) -> Summary:
        """What training read, and measured on the latest stretch of time."""
        return self._learned.summary

    @property
    def facts(self) -> Facts:
        """The facts and tables in use, of all dates."""
        return replace(self._graph.facts, labels=self._labels)

    @property
    def outcome(self) -> str | None:
        """The name of the outcome that it forecasts, or None if it forecasts links."""
        return self._learned.outcome.examples.name if self._learned.outcome else None

    def using(
        self,
        *,
        add: Source | None = None,
        graph: Source | None = None,
        labels: PathLike | Mapping[str, str] | None = None,
        remove: Source | None = None,
    ) -> "Forecast":
        """The same forecast, without training again.

        `add` gives rows or dated facts to use beside the model's own, and `graph` others to use in
        their place. `remove` gives facts to leave out, at every date.
        """
        used, names, when = self._graph, dict(self._labels), self._graph.facts.when
        dated = events.of(used.facts)
        if graph is not None:
            used, dated = editing.emptied(used), dated.clear()
        for source in (each for each in (graph, add) if each is not None):
            facts = events.read_like(source, replace(used.facts, when=when))
            if self._learned.links and len(facts) and not events.of(facts)["time"].count():
                raise MollifierError(
                    f"the new facts have no dates. Give them a column {when[0]!r}, or name theirs "
                    "with --when."
                )
            used, dated = editing.added(used, facts), events.joined(dated, events.of(facts))
            names |= facts.labels
        if used is not self._graph:
            used = Graph(replace(used.facts, when=when, events=dated))
        if remove is not None:
            used = events.removed(used, remove)
        return Forecast(self._learned, used, names | read_labels({} if labels is None else labels))

    def ask(
        self,
        query: str | Atom,
        *,
        at: Date | None = None,
        top: int = 5,
        proofs: int = 3,
        candidates: Candidates | None = None,
        min_probability: float = 0.0,
    ) -> Answers:
        """The best answers to a query such as `visits(ann, X)` or `leaves(ann)`, with proofs."""
        own = {"top": top, "proofs": proofs, "min_probability": min_probability}
        [found] = self.ask_many([query], at=at, candidates=candidates, **own)  # type: ignore[arg-type]
        if isinstance(found, MollifierError):
            raise found
        return found

    def ask_many(
        self,
        queries: Iterable[str | Atom | MollifierError],
        *,
        at: Date | None = None,
        top: int = 5,
        proofs: int = 3,
        candidates: Candidates | None = None,
        min_probability: float = 0.0,
    ) -> Iterator[Answers | MollifierError]:
        """What `ask` gives for each query, or the error that it would raise.

        A query may bring its own date as a third argument: `visits(ann, X, '2024-05-01')`.
        """
        options, time = _options(top, proofs, candidates, min_probability), self._time(at)
        waiting = (self._question(query, time) for query in queries)
        while some := list(itertools.islice(waiting, _QUESTIONS_AT_ONCE)):
            found = self._forecaster.ask_many([q for q in some if isinstance(q, Question)], options)
            for each in some:
                answers = next(found) if isinstance(each, Question) else each
                if isinstance(each, Question) and isinstance(answers, MollifierError):
                    answers = SourceError(str(answers), span_of(each.goal))
                yield answers

    def predict(
        self,
        *,
        at: Date | None = None,
        top: int | None = 20,
        relation: str | None = None,
        proofs: int = 3,
        candidates: Candidates | None = None,
        min_probability: float = 0.0,
    ) -> Predictions:
        """What is likeliest to happen next. Of a number, the entities with the highest.

        With `top=None`, all that reach `min_probability`.
        """
        if top is None and not min_probability and self._learned.links:
            raise MollifierError("every link is too many to list. Give top or min_probability.")
        options = _options(top, proofs, candidates, min_probability)
        return Predictions(self._forecaster.predict(self._time(at), relation, options))

    def evaluate(
        self, test: Source, *, known: Iterable[Source] = (), threads: int | None = None
    ) -> Evaluation | OutcomeEvaluation:
        """Forecast each dated fact, or each row of a table of outcomes, from all that came before.

        For links that includes the earlier facts of `test` and `known`. A fact is ranked from both
        ends, and only the other answers of its own date are filtered out.
        """
        forecaster, facts = self._forecaster, self._graph.facts
        sources = [known] if isinstance(known, str | os.PathLike | Facts) else list(known)
        if isinstance(forecaster, OutcomeForecaster):
            if sources:
                raise MollifierError("outcomes are never evidence. Give further rows with --add.")
            return forecaster.evaluate(test)
        tests, *others = (events.of(events.read_like(each, facts)) for each in (test, *sources))
        with worker_pool(threads, distributed=False) as workers:
            return forecaster.evaluate(tests, others, workers)

    def rules(self, *, top: int | None = 100, relation: str | None = None) -> LearnedRules:
        """The weightiest rules, with how often each was right."""
        return ForecastRules(itertools.islice(self._forecaster.rules(relation), top))

    def report(
        self,
        path: PathLike,
        *,
        at: Date | None = None,
        test: Source | None = None,
        known: Iterable[Source] = (),
        top: int = 100,
        threads: int | None = None,
        force: bool = False,
    ) -> None:
        """Write one self-contained HTML page: quality, the likeliest forecasts, and rules."""
        from mollifier.datalog._time.report import page

        sources = [*dict(self._graph.facts.sources), test]
        with outputs.writing(path, outputs.REPORT, sources=sources, force=force) as temporary:
            tested = None if test is None else self.evaluate(test, known=known, threads=threads)
            found, date = list(self.predict(at=at, top=top)), date_text(self._time(at))
            text = page(path, self.facts, self.summary, tested, date, found, self.rules(top=top))
            temporary.write_text(text, encoding="utf-8", errors="backslashreplace")

    def audit(self, **_: object) -> NoReturn:
        """A forecast judges no stored facts."""
        raise MollifierError("a forecast cannot audit. Train a model without --when for that.")

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """Write the model, its facts and its labels as one file, atomically.

        Only with `force` does it replace a file of another kind, and it never replaces a source.
        """
        sources = dict(self._graph.facts.sources)
        outputs.guard(path, outputs.DATALOG_MODEL, sources=sources, force=force)
        facts = graph_state(self._graph, self._labels)
        own = State.nested({"forecast": records.state_of(self._learned)})
        storage.save(path, KIND, facts.details | own.details, facts.tensors | own.tensors)

    def __repr__(self) -> str:
        return f"<Forecast of {self.outcome or 'links'}, over {self._graph.size:,} facts>"

    def __reduce__(self) -> tuple[Any, ...]:
        """Indexes and caches are left behind."""
        return Forecast, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _forecaster(self) -> LinkForecaster | OutcomeForecaster:
        learned, facts, labels = self._learned, self._graph.facts, Labels(self._labels)
        if learned.outcome:
            return OutcomeForecaster(learned.outcome, facts, labels)
        assert learned.links
        return LinkForecaster(learned.links, events.of(facts), labels)

    @cached_property
    def _period(self) -> tuple[float, float]:
        times = self._forecaster.times[np.isfinite(self._forecaster.times)]
        if not len(times):
            raise MollifierError("nothing in use has a date. Give at least one dated row or fact.")
        return float(times.min()), float(times.max())

    def _time(self, at: Date | None) -> float:
        first, last = self._period
        time = day_after(last) if at is None else moment(at)
        if time <= first:
            raise MollifierError(
                f"nothing is dated before {date_text(time)}: the first fact is of "
                f"{date_text(first)}. Ask about a later date."
            )
        return time

    def _question(
        self, query: str | Atom | MollifierError, time: float
    ) -> Question | MollifierError:
        if isinstance(query, MollifierError):
            return query
        try:
            goal = parse_query(query) if isinstance(query, str) else query
        except MollifierError as error:
            return error
        date = goal.date if isinstance(goal, DatedQuery) else None
        if len(goal.arguments) == 3 and isinstance(goal.arguments[2], str):
            date, goal = goal.arguments[2], replace(goal, arguments=goal.arguments[:2])
        try:
            return Question(goal, time if date is None else self._time(date))
        except MollifierError as error:
            return SourceError(str(error), span_of(goal))


def restored(saved: Saved) -> Forecast:
    state = State(saved.details, saved.tensors).part("forecast")
    return Forecast(records.restored(Learned, state), *graph_of(saved))


def _options(top: int | None, proofs: int, candidates: Candidates | None, least: float) -> Options:
    if (top is not None and top < 1) or proofs < 0:
        raise MollifierError(f"top must be 1 or more and proofs 0 or more, not {top} and {proofs}.")
    if not 0 <= least <= 1:
        raise MollifierError("min_probability must be from 0 to 1.")
    if isinstance(candidates, str | os.PathLike):
        candidates = read_names(candidates)
    return Options(top or 1 << 40, proofs, least, None if candidates is None else list(candidates))
